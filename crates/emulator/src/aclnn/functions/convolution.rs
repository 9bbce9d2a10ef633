//! Convolutions and their gradients.
//!
//! On a 910B every operand goes to a blocked format and every result comes back, on every call, unless the convolution
//! is one matrix product. A 950 convolves as the tensors are.

use super::matmul::cube_precision;
use super::prelude::*;
use super::reduce::reduce;

functions! {
    aclnnConvolution(
        x: In[FLOATS], weight: In[FLOATS], bias: Option<In>[FLOATS], stride: Ints, padding: Ints, dilation: Ints,
        transposed: bool, extra: Ints, groups: i64, out: Out[FLOATS], math: i8,
    ) |b| {
        let settings = Settings { stride, padding, dilation, extra: transposed.then_some(extra), groups, math };
        Convolution::new(b, x, weight, &settings)?.forward(x, weight, present(bias), out)
    };
    aclnnConvDepthwise2d(
        x: In[FLOATS], weight: In[FLOATS], _kernel: Ints, bias: Option<In>[FLOATS], stride: Ints, padding: Ints,
        dilation: Ints, out: Out[FLOATS], math: i8,
    ) |b| {
        let settings = Settings { stride, padding, dilation, extra: None, groups: dims::<4>("x", x)?[1] as i64, math };
        Convolution::new(b, x, weight, &settings)?.forward(x, weight, present(bias), out)
    };
    aclnnConvolutionBackward(
        grad: In[FLOATS], x: In[FLOATS], weight: In[FLOATS], _bias_sizes: Option<Ints>, stride: Ints, padding: Ints,
        dilation: Ints, transposed: bool, extra: Ints, groups: i32, mask: Bools, math: i8,
        dx: Option<Out>[FLOATS], dweight: Option<Out>[FLOATS], dbias: Option<Out>[FLOATS],
    ) |b| {
        let (extra, groups) = (transposed.then_some(extra), groups.into());
        let settings = Settings { stride, padding, dilation, extra, groups, math };
        Convolution::new(b, x, weight, &settings)?.backward([grad, x, weight], wanted(mask, [dx, dweight, dbias])?)
    };
}

struct Settings<'a> {
    stride: &'a [i64],
    padding: &'a [i64],
    dilation: &'a [i64],
    /// The output padding of a transposed convolution, and `None` for any other.
    extra: Option<&'a [i64]>,
    groups: i64,
    math: i8,
}

/// A convolution of one axis is one of two whose height is 1.
#[derive(Clone)]
struct Convolution<'b> {
    b: &'b Builder,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    /// Before and after each axis.
    pads: Vec<usize>,
    extra: Option<Vec<usize>>,
    groups: usize,
    /// The shape of the forward result, as the client has it.
    y: Vec<usize>,
    dtype: DType,
    hf32: bool,
    flops: usize,
    /// The formats of feature maps and of filters on the cube.
    formats: [Format; 2],
}

impl<'b> Convolution<'b> {
    fn new(b: &'b Builder, x: &Value, weight: &Value, settings: &Settings) -> Result<Self> {
        check!((3..=5).contains(&x.rank()) && weight.rank() == x.rank(), "x and weight must both have 3, 4 or 5 axes");
        check_channels_first("x", x)?;
        check_channels_first("weight", weight)?;
        let (space, window, count) = (&x.shape[2..], &weight.shape[2..], x.rank() - 2);
        let (strides, dilations) =
            (per_axis("stride", settings.stride, count)?, per_axis("dilation", settings.dilation, count)?);
        let pads = match settings.padding {
            pairs if pairs.len() == 2 * count => sizes(pairs)?,
            both => per_axis("padding", both, count)?.into_iter().flat_map(|pad| [pad; 2]).collect(),
        };
        let extra = settings.extra.map(|extra| per_axis("outputPadding", extra, count)).transpose()?;
        let groups = sizes(&[settings.groups])?[0];
        let are_positive = groups > 0 && ![&strides[..], &dilations, window].concat().contains(&0);
        check!(are_positive, "groups, strides, dilations and the filter's sizes must be positive");
        let (wide, narrow) = (weight.shape[0], weight.shape[1] * groups);
        let (inputs, outputs) = if extra.is_some() { (wide, narrow) } else { (narrow, wide) };
        check!(x.shape[1] == inputs && wide.is_multiple_of(groups), "the weight in {groups} groups does not fit x");

        let mut y = vec![x.shape[0], outputs];
        for axis in 0..count {
            let (span, pad) = ((window[axis] - 1) * dilations[axis] + 1, pads[2 * axis] + pads[2 * axis + 1]);
            let size = match &extra {
                Some(extra) => (space[axis].saturating_sub(1) * strides[axis] + span + extra[axis]).checked_sub(pad),
                None => (space[axis] + pad).checked_sub(span).map(|reach| reach / strides[axis] + 1),
            };
            y.push(size.ok_or_else(|| invalid!("the filter does not fit into the padded input"))?);
        }
        let is_simple =
            extra.is_none() && groups == 1 && pads.iter().all(|&pad| pad == 0) && dilations.iter().all(|&it| it == 1);
        let is_pointwise =
            count == 3 && window == [1; 3] && strides == [1; 3] && space.iter().product::<usize>() < 65535;
        let formats = match count {
            _ if b.on_950() || (is_simple && (space == window || is_pointwise)) => [Format::ND; 2],
            3 => [Format::NDC1HWC0, Format::FRACTAL_Z_3D],
            _ => [Format::NC1HWC0, Format::FRACTAL_Z],
        };
        let results: usize = if extra.is_some() { x.len() } else { y.iter().product() };
        let flops = results.saturating_mul(2 * weight.shape[1..].iter().product::<usize>());
        let (dtype, hf32) = cube_precision(promote(x.dtype, weight.dtype), settings.math)?;
        Ok(Self { b, strides, dilations, pads, extra, groups, y, dtype, hf32, flops, formats })
    }

    /// A feature map or, as `kind` 1, a filter, as the cube takes it.
    fn take(&self, x: &Value, kind: usize) -> Result<Value> {
        let x = self.b.cast(x, self.dtype);
        self.b.convert(&self.b.reshape(&x, &lifted(&x.shape))?, self.formats[kind])
    }

    fn give(&self, result: &Value, out: &Value) -> Result {
        expect("the output", &Value { shape: lifted(&out.shape), ..out.clone() }, &result.shape)?;
        self.b.give_reshaped(&self.b.convert(result, Format::ND)?, out)
    }

    /// Starts a kernel, given its op types for two and for three axes.
    fn kernel(&self, [planar, volumetric]: [&'static str; 2]) -> Step<'b> {
        let (op, rank) = if self.strides.len() == 3 { (volumetric, 5) } else { (planar, 4) };
        let step = self.b.kernel(op, &[]).flops(self.flops).hf32(self.hf32).writing(self.formats[0]);
        let step = step.attr("strides", &left_padded(&self.strides, rank, 1)[..]).attr("groups", self.groups);
        let step = step.attr("dilations", &left_padded(&self.dilations, rank, 1)[..]).attr("data_format", "NCHW");
        let extra = left_padded(self.extra.as_deref().unwrap_or_default(), rank, 0);
        step.attr("pads", &left_padded(&self.pads, 2 * (rank - 2), 0)[..]).attr("output_padding", &extra[..])
    }

    fn forward(&self, x: &Value, weight: &Value, bias: Option<&Value>, out: &Value) -> Result {
        bias.map_or(Ok(()), |bias| expect("bias", bias, &self.y[1..2]))?;
        if x.is_empty() || out.is_empty() {
            return super::create::fill(self.b, &constant(0.0, out.dtype), out);
        }
        let shape = lifted(&self.y);
        let step = match self.extra {
            Some(_) => self.kernel(["Conv2DTranspose", "Conv3DTranspose"]).sizes(&shape),
            None => self.kernel(["Conv2D", "Conv3D"]),
        };
        self.give(
            &step.input(&self.take(x, 0)?).input(&self.take(weight, 1)?).input(bias).result(self.dtype, &shape)?,
            out,
        )
    }

    /// All three inputs are converted, whichever gradients are wanted.
    fn backward(&self, [grad, x, weight]: [&Value; 3], outs: [Option<&Value>; 3]) -> Result {
        let (b, [dx, dweight, dbias]) = (self.b, outs);
        expect("gradOutput", grad, &self.y)?;
        if grad.is_empty() || x.is_empty() {
            return outs
                .into_iter()
                .flatten()
                .try_for_each(|out| super::create::fill(b, &constant(0.0, out.dtype), out));
        }
        if let Some(dbias) = dbias {
            b.give(&reduce(b, "ReduceSum", grad, &all_but_channels(grad), false)?, dbias)?;
        }
        let (trimmed, grad) = self.without_idle_places(grad);
        trimmed.gradients([&grad, x, weight], dx, dweight)
    }

    /// Output padding of a whole stride or more, which a dilation allows, adds places that no input reaches.
    fn without_idle_places(&self, grad: &Value) -> (Self, Value) {
        let (mut trimmed, mut grad) = (self.clone(), grad.clone());
        for (axis, extra) in self.extra.iter().flatten().enumerate() {
            let (idle, pad) = (extra - extra % self.strides[axis], self.pads[2 * axis + 1]);
            trimmed.pads[2 * axis + 1] = pad.saturating_sub(idle);
            grad = grad.narrowed(2 + axis, 0, grad.shape[2 + axis].saturating_sub(idle.saturating_sub(pad)));
        }
        (trimmed, grad)
    }

    fn gradients(&self, [grad, x, weight]: [&Value; 3], dx: Option<&Value>, dweight: Option<&Value>) -> Result {
        let (grad, x, weight) = (self.take(grad, 0)?, self.take(x, 0)?, self.take(weight, 1)?);
        if let Some(dx) = dx {
            let step = match self.extra {
                Some(_) => self.kernel(["Conv2D", "Conv3D"]).input(&grad).input(&weight),
                None => self
                    .kernel(["Conv2DBackpropInput", "Conv3DBackpropInput"])
                    .sizes(&x.shape)
                    .input(&weight)
                    .input(&grad),
            };
            // A newer kernel for large, shallow volumes writes plain data.
            let is_newer = matches!(x.shape[..], [_, _, ..=85, h, w] if h * w >= 5500) && has(HALVES, self.dtype);
            self.give(&if is_newer { step.writing(Format::ND) } else { step }.like(&x)?, dx)?;
        }
        let Some(dweight) = dweight else { return Ok(()) };
        let (larger, smaller) = if self.extra.is_some() { (&grad, &x) } else { (&x, &grad) };
        let step = self.kernel(["Conv2DBackpropFilter", "Conv3DBackpropFilter"]).writing(self.formats[1]);
        self.give(&step.input(larger).sizes(&weight.shape).input(smaller).result(Float32, &weight.shape)?, dweight)
    }
}

fn lifted(shape: &[usize]) -> Vec<usize> {
    if let [batch, channels, len] = *shape { vec![batch, channels, 1, len] } else { shape.to_vec() }
}
