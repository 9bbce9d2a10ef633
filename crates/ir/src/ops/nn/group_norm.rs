//! Group normalisation, written with layer norm's primitives.

use super::arguments::{along_channels, floating, parameter, parameter_or, typed, zeros};
use super::layer_norm::narrowed;
use crate::{Builder, Call, DType, OpDef, Result, Value, Values, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, \
             float eps)",
            forward,
        ),
        OpDef::composite(
            "aten.native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, \
             int N, int C, int HxW, int group, bool[] output_mask)",
            backward,
        )
        .backward(),
    ]
}

/// A group norm is a layer norm of `[N, groups, rest]` without parameters, then a scale and a shift for each channel.
struct Groups {
    /// The input as `[N, groups, rest]`, in float32.
    x: Value,
    /// `[N, C, HxW]`.
    by_channel: [i64; 3],
    ones: Value,
}

impl Groups {
    fn new(b: &mut Builder, call: &Call) -> Result<Self> {
        let (x, [batch, channels, plane, groups]) =
            (floating(b, call, "input")?, ["N", "C", "HxW", "group"].map(|n| call.int(n)));
        let by_channel = [batch, channels, plane];
        let fits = by_channel.iter().all(|&size| size >= 0) && shape::numel(&by_channel) == b.ty(x).numel();
        check!(fits, "input", "is {}, which is not N, C and HxW of {by_channel:?}", b.ty(x));
        check!(groups > 0 && channels % groups == 0, "group", "must divide the {channels} channels, not {groups}");
        let (wide, rest) = (b.cast(x, DType::F32)?, (channels / groups).saturating_mul(plane));
        Ok(Self { x: b.reshape(wide, [batch, groups, rest])?, by_channel, ones: b.full([rest], 1.0, DType::F32)? })
    }

    /// `x` by channel, times the weight if there is one.
    fn weighted(&self, b: &mut Builder, call: &Call, x: Value) -> Result<Value> {
        let x = b.reshape(x, self.by_channel)?;
        let Some(weight) = parameter(b, call, "weight", &self.by_channel[1..2])? else { return Ok(x) };
        let weight = along_channels(b, weight, 3)?;
        b.mul(x, weight)
    }
}

fn forward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (groups, input) = (Groups::new(b, call)?, b.ty(call.operand()).clone());
    let no_bias = zeros(b, &b.ty(groups.ones).clone())?;
    let normed = b.call("prim.layer_norm", args![groups.x, groups.ones, no_bias, call.float("eps")])?;
    let mut y = groups.weighted(b, call, normed[0])?;
    if let Some(bias) = parameter(b, call, "bias", &groups.by_channel[1..2])? {
        let bias = along_channels(b, bias, 3)?;
        y = b.add(y, bias)?;
    }
    let (y, each_group) = (b.reshape(y, &input.shape)?, [call.int("N"), call.int("group")]);
    Ok([b.cast(y, input.dtype)?, b.reshape(normed[1], each_group)?, b.reshape(normed[2], each_group)?][..].into())
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (groups, input) = (Groups::new(b, call)?, b.ty(call.tensor("input")).clone());
    let mut statistic = |name| {
        let wide = parameter_or(b, call, name, &[call.int("N"), call.int("group")], 0.0)?;
        b.reshape(wide, [call.int("N"), call.int("group"), 1])
    };
    let (mean, rstd) = (statistic("mean")?, statistic("rstd")?);
    let grad = b.cast(typed(b, call, "grad_out", &input)?, DType::F32)?;
    let (grad, weighted) = (b.reshape(grad, groups.by_channel)?, groups.weighted(b, call, grad)?);
    let weighted = b.reshape(weighted, b.shape(groups.x))?;
    let input_grad = b.op("prim.layer_norm_backward", args![weighted, groups.x, rstd, mean, groups.ones])?;
    let centred = b.sub(groups.x, mean)?;
    let normed = b.mul(centred, rstd)?;
    let normed = b.reshape(normed, groups.by_channel)?;
    let products = b.mul(grad, normed)?;
    let grads = [b.reshape(input_grad, input.shape)?, b.sum(products, [0, 2], false)?, b.sum(grad, [0, 2], false)?];
    narrowed(b, call, &grads)
}
