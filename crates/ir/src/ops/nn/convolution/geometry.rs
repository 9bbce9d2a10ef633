//! The shapes of a convolution, and PyTorch's checks on them.

use super::super::arguments::{joined, per_axis};
use super::super::window::Window;
use crate::{Call, Result, Shape, check};

/// A convolution whose arguments fit each other.
#[derive(Clone)]
pub struct Geometry {
    pub input: Shape,
    pub weight: Shape,
    pub output: Shape,
    pub window: Window,
    pub groups: i64,
    /// The output padding, if the convolution is transposed.
    pub transposed: Option<Shape>,
}

impl Geometry {
    /// Reads `stride`, `padding`, `dilation` and `groups`, and `transposed` and `output_padding` if the op has them.
    pub fn new(call: &Call, input: Shape, weight: Shape) -> Result<Self> {
        check!((3..=5).contains(&weight.len()), "weight", "must have 3 to 5 axes, not shape {weight:?}");
        check!(weight.iter().all(|&size| size > 0), "weight", "must not be empty, but has shape {weight:?}");
        let fits = input.len() == weight.len() && input[0] >= 0 && input[1..].iter().all(|&size| size > 0);
        check!(fits, "input", "must have {} axes, none empty but the batch, not shape {input:?}", weight.len());
        let (window, groups) = (Window::of_convolution(call, &weight[2..])?, call.int("groups"));
        check!(groups > 0 && weight[0] % groups == 0, "groups", "must divide the weight's {}, not {groups}", weight[0]);
        let is_transposed = call.has("transposed") && call.flag("transposed");
        let (reads, writes) =
            if is_transposed { (weight[0], weight[1] * groups) } else { (weight[1] * groups, weight[0]) };
        check!(input[1] == reads, "input", "must have {reads} channels for the weight {weight:?}, not {}", input[1]);
        let transposed = is_transposed.then(|| per_axis(call, "output_padding", input.len() - 2, 0)).transpose()?;
        let spatial = match &transposed {
            Some(output_padding) => spread(&window, &input[2..], output_padding)?,
            None => window.places("weight", &input[2..])?,
        };
        Ok(Self { output: joined(&[input[0], writes], &spatial), input, weight, window, groups, transposed })
    }

    /// The plain convolution whose input gradient a transposed one is.
    pub fn untransposed(&self) -> Self {
        Self { input: self.output.clone(), output: self.input.clone(), transposed: None, ..self.clone() }
    }

    /// Whether each channel has one 2-D filter of its own. The depthwise kernels take no more than one.
    pub fn is_depthwise(&self) -> bool {
        self.transposed.is_none() && self.weight.len() == 4 && self.weight[..2] == [self.groups, 1]
    }
}

/// The spatial shape of a transposed convolution's output.
fn spread(window: &Window, input: &[i64], output_padding: &[i64]) -> Result<Shape> {
    let along = |(axis, &size): (usize, &i64)| {
        let (stride, extra) = (window.stride[axis], output_padding[axis]);
        let is_small = extra < stride.max(window.dilation[axis]);
        check!(is_small, "output_padding", "must be below the stride or the dilation, not {output_padding:?}");
        let reach = (size - 1).saturating_mul(stride).saturating_add(window.span(axis)).saturating_add(extra);
        check!(reach > 2 * window.padding[axis], "padding", "is {:?}, which leaves no output", window.padding);
        Ok(reach - 2 * window.padding[axis])
    };
    input.iter().enumerate().map(along).collect()
}
