//! Normalisation over trailing axes: layer norm and RMS norm.

use super::arguments::{floating, joined, masked, parameter_or, typed, zeros};
use crate::ascend::is_tiled_layer_norm;
use crate::facts::Autocast;
use crate::{
    Args, Builder, Call, DType, Engine, Graph, OpDef, Result, Shape, TensorType, Types, Value, Values, args, check,
    shape,
};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps)",
            |b, call| {
                let (x, normalized) = (call.operand(), normalized_shape(b, call)?);
                let weight = parameter_or(b, call, "weight", &normalized, 1.0)?;
                let bias = parameter_or(b, call, "bias", &normalized, 0.0)?;
                b.call("prim.layer_norm", args![x, weight, bias, call.float("eps")])
            },
        ),
        OpDef::composite(
            "aten.native_layer_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor mean, \
             Tensor rstd, Tensor? weight, Tensor? bias, bool[] output_mask)",
            layer_backward,
        )
        .backward(),
        // Normalises the axes that `weight` has. The parameters, and the mean and inverse deviation that it gives after
        // y, are float32 whatever the input is.
        OpDef::primitive(
            "prim.layer_norm(Tensor input, Tensor weight, Tensor bias, float eps)",
            |g, call| {
                let norm = Norm::new(g, call)?;
                typed(g, call, "bias", &norm.parameter)?;
                Ok(vec![norm.input, norm.statistic.clone(), norm.statistic])
            },
            lower_layer,
        )
        .gradients(|s| s.backward("prim.layer_norm_backward", args![s.grad(); mean = s.result(1), rstd = s.result(2)]))
        .autocast(Autocast::FollowFirst)
        .norm(),
        OpDef::primitive(
            "prim.layer_norm_backward(Tensor grad_out, Tensor input, Tensor rstd, Tensor mean, Tensor weight)",
            |g, call| {
                let norm = Norm::of_backward(g, call)?;
                typed(g, call, "mean", &norm.statistic)?;
                Ok(vec![norm.input, norm.parameter.clone(), norm.parameter])
            },
            lower_layer_backward,
        )
        .backward()
        .norm(),
        OpDef::composite(
            "aten._fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps)",
            |b, call| {
                let weight = parameter_or(b, call, "weight", &normalized_shape(b, call)?, 1.0)?;
                let eps = call.optional("eps", Call::float).unwrap_or(f32::EPSILON.into());
                b.call("prim.rms_norm", args![call.operand(), weight, eps])
            },
        ),
        OpDef::composite(
            "aten._fused_rms_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor rstd, \
             Tensor? weight, bool[] output_mask)",
            |b, call| {
                let weight = parameter_or(b, call, "weight", &normalized_shape(b, call)?, 1.0)?;
                let grads = b.call(
                    "prim.rms_norm_backward",
                    args![call.operand(), call.arg("input"), call.arg("rstd"), weight],
                )?;
                narrowed(b, call, &grads)
            },
        )
        .backward(),
        OpDef::primitive(
            "prim.rms_norm(Tensor input, Tensor weight, float eps)",
            |g, call| Norm::new(g, call).map(|norm| vec![norm.input, norm.statistic]),
            |b, call, types| {
                let args = args![call.operand(), call.tensor("weight"); epsilon = call.float("eps")];
                b.ascend_many(if b.uses_aclnn() { "aclnnRmsNorm" } else { "RmsNorm" }, args, types)
            },
        )
        .gradients(|s| s.backward("prim.rms_norm_backward", args![s.grad(); rstd = s.result(1)]))
        .autocast(Autocast::FollowFirst)
        .norm(),
        OpDef::primitive(
            "prim.rms_norm_backward(Tensor grad_out, Tensor input, Tensor rstd, Tensor weight)",
            |g, call| Norm::of_backward(g, call).map(|norm| vec![norm.input, norm.parameter]),
            lower_rms_backward,
        )
        .backward()
        .norm(),
    ]
}

/// The types that a norm's primitives work with.
struct Norm {
    input: TensorType,
    parameter: TensorType,
    statistic: TensorType,
}

impl Norm {
    fn new(g: &Graph, call: &Call) -> Result<Self> {
        let (input, weight) = (g.ty(floating(g, call, "input")?), g.ty(call.tensor("weight")));
        let fits = weight.dtype == DType::F32 && weight.rank() > 0 && input.shape.ends_with(&weight.shape);
        check!(fits, "weight", "must be float32 with the last axes of {input}, not {weight}");
        let statistic = joined(&input.shape[..input.rank() - weight.rank()], &vec![1; weight.rank()]);
        Ok(Self { input: input.clone(), parameter: weight.clone(), statistic: weight.with_shape(statistic) })
    }

    fn of_backward(g: &Graph, call: &Call) -> Result<Self> {
        let norm = Self::new(g, call)?;
        typed(g, call, "grad_out", &norm.input)?;
        typed(g, call, "rstd", &norm.statistic)?;
        Ok(norm)
    }
}

fn normalized_shape(g: &Graph, call: &Call) -> Result<Shape> {
    let (input, normalized) = (g.shape(call.tensor("input")), call.ints("normalized_shape"));
    let fits = !normalized.is_empty() && input.ends_with(&normalized);
    check!(fits, "normalized_shape", "must be the last axes of {input:?}, not {normalized:?}");
    Ok(normalized)
}

/// The gradients that are asked for, those of the parameters in the weight's dtype.
pub(super) fn narrowed(b: &mut Builder, call: &Call, grads: &[Value]) -> Result<Values> {
    let input_dtype = b.dtype(call.tensor("input"));
    let given = ["weight", "bias"].into_iter().find(|name| call.has(name));
    let parameter_dtype = given.map_or(input_dtype, |name| b.dtype(call.tensor(name)));
    masked(b, call, "output_mask", grads.len(), |b, at| {
        b.cast(grads[at], if at == 0 { input_dtype } else { parameter_dtype })
    })
}

fn layer_backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let weight = parameter_or(b, call, "weight", &normalized_shape(b, call)?, 1.0)?;
    let (mean, rstd) = (b.cast(call.tensor("mean"), DType::F32)?, b.cast(call.tensor("rstd"), DType::F32)?);
    let grads = b.call("prim.layer_norm_backward", args![call.operand(), call.tensor("input"), rstd, mean, weight])?;
    narrowed(b, call, &grads)
}

fn lower_layer(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    if types[0].numel() == 0 {
        return types.iter().zip([0.0, 0.0, f64::NAN]).map(|(ty, fill)| b.full(&ty.shape, fill, ty.dtype)).collect();
    }
    let [x, weight, bias] = ["input", "weight", "bias"].map(|name| call.tensor(name));
    if b.uses_aclnn() {
        return b.ascend_many("aclnnLayerNorm", args![x, weight, bias, b.shape(weight), call.float("eps")], types);
    }
    let (x, eps) = (b.reshape(x, issued_shape(b, call, &types[0]))?, call.float("eps"));
    let first = b.rank(x) - b.rank(weight);
    let args = args![x, weight, bias; begin_norm_axis = first, begin_params_axis = first, epsilon = eps];
    let issued: Types = types.iter().map(|ty| ty.with_shape(issued_shape(b, call, ty))).collect();
    let results = b.ascend_many("LayerNormV3", args, &issued)?;
    results.into_iter().zip(types).map(|(result, ty)| b.reshape(result, &ty.shape)).collect()
}

/// The shape in which a layer norm's kernel gets its data or a statistic. For whole tiles the kernels take one dtype,
/// which would round the parameters and statistics of 16-bit data, so that goes as `[rows, 1, H]`.
fn issued_shape(g: &Graph, call: &Call, ty: &TensorType) -> Shape {
    let (x, weight) = (g.ty(call.tensor("input")), g.ty(call.tensor("weight")));
    match ty.shape.split_last() {
        Some((&last, rows)) if x.dtype != weight.dtype && is_tiled_layer_norm(&x.shape, &weight.shape) => {
            [shape::numel(rows), 1, last][..].into()
        }
        _ => ty.shape.clone(),
    }
}

/// One kernel where the chip has it, and otherwise its two halves.
fn lower_layer_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    if types[0].numel() == 0 {
        return types.iter().map(|ty| zeros(b, ty)).collect();
    }
    if b.uses_aclnn() {
        let [grad, x, mean, rstd, weight] =
            ["grad_out", "input", "mean", "rstd", "weight"].map(|name| call.tensor(name));
        // The bias is not read, and has the weight's type.
        let args = args![grad, x, mean, rstd, weight, weight, b.shape(weight), &[true; 3][..]];
        return b.ascend_many("aclnnLayerNormBackward", args, types);
    }
    let args = Args::of(call);
    if b.engine_for("LayerNormGradV3", args.clone(), types) == Some(Engine::AiCore) {
        return b.ascend_many("LayerNormGradV3", args, types);
    }
    let mut issued = |name| b.reshape(call.tensor(name), issued_shape(b, call, b.ty(call.tensor(name))));
    let (grad, x, rstd, mean) = (issued("grad_out")?, issued("input")?, issued("rstd")?, issued("mean")?);
    let (args, data) = (args![grad, x, rstd, mean, call.tensor("weight")], types[0].with_shape(b.shape(x)));
    let first = b.ascend_many("LayerNormXBackpropV3", args, &[data.clone(), data.with_dtype(DType::F32)])?;
    let args = args![grad, first[1]; shape_gamma = &types[1].shape];
    let sums = b.ascend_many("LayerNormBetaGammaBackpropV2", args, &types[1..])?;
    Ok([b.reshape(first[0], &types[0].shape)?, sums[0], sums[1]][..].into())
}

fn lower_rms_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    if types[0].numel() == 0 {
        return types.iter().map(|ty| zeros(b, ty)).collect();
    }
    if !b.uses_aclnn() {
        return b.ascend_many("RmsNormGrad", Args::of(call), types);
    }
    // The function needs an axis of rows.
    let (rows, width) = (types[0].numel() / types[1].numel(), types[1].numel());
    let mut flat = |name, shape: &[i64]| b.reshape(call.tensor(name), shape);
    let (grad, x) = (flat("grad_out", &[rows, width])?, flat("input", &[rows, width])?);
    let (rstd, weight) = (flat("rstd", &[rows, 1])?, flat("weight", &[width])?);
    let grads = if b.target().has_kernels() && types[0].dtype == DType::F32 && width > WIDEST_FUSED_ROW {
        rms_backward_in_steps(b, [grad, x, rstd, weight])?
    } else {
        let types = [types[0].with_shape([rows, width]), types[1].with_shape([width])];
        b.ascend_many("aclnnRmsNormGrad", args![grad, x, rstd, weight], &types)?
    };
    grads.into_iter().zip(types).map(|(grad, ty)| b.reshape(grad, &ty.shape)).collect()
}

/// A generated kernel holds no wider float32 row of an RMS norm's gradient beside those of its neighbours.
const WIDEST_FUSED_ROW: i64 = 2560;

/// For two generated kernels: one sums each row, and the other, which needs no whole row, does the rest.
fn rms_backward_in_steps(b: &mut Builder, [grad, x, rstd, weight]: [Value; 4]) -> Result<Values> {
    let (normed, weighted) = (b.mul(x, rstd)?, b.mul(grad, weight)?);
    let slope = b.mul(weighted, normed).and_then(|products| b.op("aten.mean.dim", args![products, [1], true]))?;
    let across = b.mul(normed, slope).and_then(|along| b.sub(weighted, along))?;
    let input_grad = b.mul(across, rstd)?;
    Ok([input_grad, b.mul(grad, normed).and_then(|products| b.sum(products, [0], false))?].into())
}
