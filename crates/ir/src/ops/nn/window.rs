//! The window that convolutions and pools slide over their spatial axes.

use super::arguments::{joined, per_axis};
use crate::{Args, Call, Result, Shape, check};

/// A sliding window, with an entry for each spatial axis in every list.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub kernel: Shape,
    pub stride: Shape,
    pub padding: Shape,
    pub dilation: Shape,
    /// Whether a last window that hangs over the padding still counts.
    pub ceil_mode: bool,
}

impl Window {
    /// The window of a convolution with a filter of the spatial shape `kernel`.
    pub fn of_convolution(call: &Call, kernel: &[i64]) -> Result<Self> {
        Ok(Self {
            kernel: kernel.into(),
            stride: per_axis(call, "stride", kernel.len(), 1)?,
            padding: per_axis(call, "padding", kernel.len(), 0)?,
            dilation: per_axis(call, "dilation", kernel.len(), 1)?,
            ceil_mode: false,
        })
    }

    /// The window of a pool over the spatial shape `input`. It has `ceil_mode` only where that changes the result.
    pub fn of_pool(call: &Call, input: &[i64]) -> Result<Self> {
        let axes = input.len();
        let kernel = per_axis(call, "kernel_size", axes, 1)?;
        let stride = if call.ints("stride").is_empty() { kernel.clone() } else { per_axis(call, "stride", axes, 1)? };
        let padding = per_axis(call, "padding", axes, 0)?;
        let fits = padding.iter().zip(&kernel).all(|(padding, kernel)| *padding <= kernel / 2);
        check!(fits, "padding", "must be at most half of the kernel {kernel:?}, not {padding:?}");
        let dilation = if call.has("dilation") { per_axis(call, "dilation", axes, 1)? } else { vec![1; axes].into() };
        let floored = Self { kernel, stride, padding, dilation, ceil_mode: false };
        let asked = Self { ceil_mode: call.flag("ceil_mode"), ..floored.clone() };
        let places = asked.places("kernel_size", input)?;
        Ok(if floored.places("kernel_size", input).is_ok_and(|same| same == places) { floored } else { asked })
    }

    /// Adds the window to the arguments of a pooling primitive.
    pub fn with_pool_args(&self, mut args: Args) -> Args {
        let lists = [("kernel_size", &self.kernel), ("stride", &self.stride), ("padding", &self.padding)];
        args.named.extend(lists.map(|(name, list)| (name.into(), list.into())));
        args.named.push(("ceil_mode".into(), self.ceil_mode.into()));
        if self.is_dilated() {
            args.named.push(("dilation".into(), (&self.dilation).into()));
        }
        args
    }

    /// Whether it skips elements.
    pub fn is_dilated(&self) -> bool {
        self.dilation.iter().any(|&dilation| dilation > 1)
    }

    /// How many elements along `axis` lie from its first tap to its last.
    pub fn span(&self, axis: usize) -> i64 {
        self.dilation[axis].saturating_mul(self.kernel[axis] - 1).saturating_add(1)
    }

    /// How many places it takes along each axis of `input`. If it has none, the argument `blamed` is at fault.
    pub fn places(&self, blamed: &str, input: &[i64]) -> Result<Shape> {
        let along = |(axis, &size): (usize, &i64)| {
            let (stride, padding, span) = (self.stride[axis], self.padding[axis], self.span(axis));
            let padded = size + 2 * padding;
            let room = (padded + if self.ceil_mode { stride - 1 } else { 0 }) - span;
            check!(room >= 0, blamed, "spans {span} elements, more than the {padded} of the padded input");
            let last = room / stride;
            Ok(if self.ceil_mode && last * stride >= size + padding { last } else { last + 1 })
        };
        input.iter().enumerate().map(along).collect()
    }

    /// The positions along `axis`, padding included, that it covers at `place`.
    pub fn covered(&self, axis: usize, place: i64) -> impl Iterator<Item = i64> + use<> {
        let (start, dilation) = (place * self.stride[axis] - self.padding[axis], self.dilation[axis]);
        (0..self.kernel[axis]).map(move |tap| start + tap * dilation)
    }

    /// The vendor's `pads`: before and after each axis.
    pub fn pads(&self) -> Shape {
        self.padding.iter().flat_map(|&padding| [padding; 2]).collect()
    }

    /// The vendor's `data_format`.
    pub fn data_format(&self) -> &'static str {
        if self.kernel.len() == 3 { "NCDHW" } else { "NCHW" }
    }
}

/// A list for the spatial axes as the vendor wants it, with ones for the batch and the channels.
pub fn channels_first(spatial: &[i64]) -> Shape {
    joined(&[1, 1], spatial)
}
