//! Weight normalisation: a direction `v` scaled to the length `g` for each index along `dim`.

use super::arguments::{floating, typed};
use crate::{Builder, Call, DType, OpDef, Result, Shape, Value, Values, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite("aten._weight_norm_interface(Tensor v, Tensor g, int dim=0)", forward),
        OpDef::composite(
            "aten._weight_norm_interface_backward(Tensor grad_w, Tensor saved_v, Tensor saved_g, Tensor saved_norms, \
             int dim)",
            backward,
        )
        .backward(),
    ]
}

/// The direction and the length in float32, and the axes that a length spans.
fn operands(b: &mut Builder, call: &Call, [direction, length]: [&str; 2]) -> Result<(Value, Value, Shape)> {
    let (v, g) = (floating(b, call, direction)?, floating(b, call, length)?);
    let kept = shape::wrap_axis("dim", call.int("dim"), b.rank(v))? as i64;
    let axes: Shape = (0..b.rank(v) as i64).filter(|&axis| axis != kept).collect();
    let lengths = shape::reduced(&b.shape(v), &axes, true);
    check!(b.shape(g) == lengths, length, "must have shape {lengths:?}, but is {}", b.ty(g));
    Ok((b.cast(v, DType::F32)?, b.cast(g, DType::F32)?, axes))
}

fn forward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (v, g, axes) = operands(b, call, ["v", "g"])?;
    let squares = b.mul(v, v)?;
    let sums = b.sum(squares, axes, true)?;
    let norms = b.op("aten.sqrt", args![sums])?;
    let factors = b.div(g, norms)?;
    let weight = b.mul(v, factors)?;
    Ok([b.cast(weight, b.dtype(call.operand()))?, norms].into())
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (v, g, axes) = operands(b, call, ["saved_v", "saved_g"])?;
    let grad = b.cast(typed(b, call, "grad_w", b.ty(call.tensor("saved_v")))?, DType::F32)?;
    let norms = b.cast(call.tensor("saved_norms"), DType::F32)?;
    let (unit, factors) = (b.div(v, norms)?, b.div(g, norms)?);
    let products = b.mul(grad, unit)?;
    let length_grad = b.sum(products, axes, true)?;
    let along_direction = b.mul(unit, length_grad)?;
    let across = b.sub(grad, along_direction)?;
    let grads = [(b.mul(across, factors)?, "saved_v"), (length_grad, "saved_g")];
    grads.into_iter().map(|(grad, name)| b.cast(grad, b.dtype(call.tensor(name)))).collect()
}
