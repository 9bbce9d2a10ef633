//! Ops that are a view, a broadcast or nothing at all, since values never change and have no strides.

use super::arrange::same_type;
use super::axes::{self, DEVICE_RANK};
use crate::facts::Autocast;
use crate::gradient::NoGradient;
use crate::shape::{self, Shape};
use crate::{Builder, Call, Family, OpDef, Result, TensorType, Value, Values, args, check};

const IDENTITIES: [&str; 5] = [
    "aten.clone(Tensor self)",
    "aten.alias(Tensor self)",
    "aten.contiguous(Tensor self)",
    "aten.lift_fresh(Tensor self)",
    "aten.lift_fresh_copy(Tensor self)",
];

const RESHAPES: [&str; 3] = [
    "aten._unsafe_view(Tensor self, int[] size)",
    "aten.reshape(Tensor self, int[] size)",
    "aten._reshape_alias(Tensor self, int[] size, int[] stride)",
];

pub(super) fn definitions() -> Vec<OpDef> {
    let mut definitions = vec![
        // A node only so that differentiation can stop at it.
        OpDef::primitive("aten.detach(Tensor self)", same_type, |_, call, _| Ok(call.operand()))
            .without_gradient(NoGradient::Detaches)
            .autocast(Autocast::FollowFirst),
        OpDef::composite("aten.unsqueeze(Tensor self, int dim)", |b, call| {
            let mut size = b.shape(call.operand());
            size.insert(shape::wrap_axis("dim", call.int("dim"), size.len() + 1)?, 1);
            b.reshape(call.operand(), size)
        }),
        OpDef::composite("aten.squeeze{default,dim,dims}(Tensor self, int[]? dim)", |b, call| {
            let size = b.shape(call.operand());
            let named = call.optional("dim", Call::ints).unwrap_or_else(|| (0..size.len() as i64).collect());
            let mut dropped = shape::wrap_axes("dim", &named, size.len())?;
            dropped.retain(|axis| size.get(*axis as usize) == Some(&1));
            b.reshape(call.operand(), shape::reduced(&size, &dropped, false))
        }),
        OpDef::composite("aten.copy(Tensor self, Tensor src, bool non_blocking=false)", |b, call| {
            let converted = b.cast(call.tensor("src"), b.dtype(call.operand()))?;
            b.expand(converted, b.shape(call.operand()))
        }),
        OpDef::primitive(
            "aten.expand(Tensor self, int[] size, bool implicit=false)",
            |g, call| Ok(g.ty(call.operand()).with_shape(call.ints("size"))),
            |b, call, types| lower_expand(b, call.operand(), &types[0]),
        )
        .normalized(normalize_expand)
        .family(Family::Broadcast)
        // Every gradient is summed to the shape of its value.
        .derivative(|_, _, grad| grad)
        .autocast(Autocast::Follow),
    ];
    definitions.extend(IDENTITIES.map(|signature| OpDef::composite(signature, |_, call| Ok(call.operand()))));
    definitions.extend(
        RESHAPES.map(|signature| OpDef::composite(signature, |b, call| b.reshape(call.operand(), call.ints("size")))),
    );
    definitions
}

fn normalize_expand(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (from, given) = (b.shape(call.operand()), call.ints("size"));
    let aligned = shape::with_rank(&from, given.len());
    let size: Shape = given.iter().zip(&aligned).map(|(&size, &own)| if size == -1 { own } else { size }).collect();
    let fits =
        size.len() >= from.len() && size.iter().zip(&aligned).all(|(&to, &own)| own == to || (own == 1 && to >= 0));
    check!(fits, "size", "is {given:?}, to which {from:?} does not broadcast");
    call.set("size", &size)?;
    call.set("implicit", false)?;
    (size == aligned).then(|| Ok(b.reshape(call.operand(), size)?.into())).transpose()
}

fn lower_expand(b: &mut Builder, x: Value, ty: &TensorType) -> Result<Value> {
    let (mut from, mut to) = (shape::with_rank(&b.shape(x), ty.rank()), ty.shape.clone());
    if ty.rank() > DEVICE_RANK {
        let runs = axes::runs(&to, |axis| from[axis] == 1);
        (from, to) = (axes::merged(&from, &runs), axes::merged(&to, &runs));
    }
    let x = b.reshape(x, &from)?;
    let expanded = if to.len() > DEVICE_RANK {
        // The first two runs merge once they are full, which leaves fewer.
        let partly = b.expand(x, [&to[..2], &from[2..]].concat())?;
        b.expand(partly, &to)?
    } else if b.uses_aclnn() {
        let strides: Shape =
            shape::strides(&from).into_iter().zip(&from).map(|(step, &size)| step * i64::from(size > 1)).collect();
        b.copy_of_view(x, &to, &strides, 0)?
    } else {
        b.ascend("BroadcastTo", args![x, &to], &ty.with_shape(&to))?
    };
    b.reshape(expanded, &ty.shape)
}
