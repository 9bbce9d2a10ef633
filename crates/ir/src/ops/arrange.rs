//! Ops that join, repeat, reverse or blank a tensor's elements.

use super::axes::{self, DEVICE_RANK};
use crate::builder::Twins;
use crate::facts::{Autocast, OnInfinity};
use crate::gradient::{Gradients, Site};
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive("aten.cat(Tensor[] tensors, int dim=0)", infer_cat, |b, call, types| {
            lower_cat(b, call.tensors("tensors"), call.int("dim") as usize, &types[0])
        })
        .normalized(normalize_cat)
        .family(Family::Concat)
        .gradients(cat_gradients)
        .autocast(Autocast::Follow),
        OpDef::composite("aten.stack(Tensor[] tensors, int dim=0)", |b, call| {
            let raise = |part| b.op("aten.unsqueeze", args![part, call.arg("dim")]);
            let parts = call.operands().map(raise).collect::<Result<Vec<_>>>()?;
            b.op("aten.cat", args![parts, call.arg("dim")])
        }),
        OpDef::primitive("aten.repeat(Tensor self, int[] repeats)", infer_repeat, |b, call, types| {
            b.either(["Tile", "aclnnRepeat"], args![call.operand(), call.arg("repeats")], &types[0])
        })
        .normalized(normalize_repeat)
        .gradients(repeat_gradients)
        .autocast(Autocast::FollowFirst),
        OpDef::primitive("aten.flip(Tensor self, int[] dims)", same_type, |b, call, types| {
            b.either(["ReverseV2", "aclnnFlip"], args![call.operand(), call.arg("dims")], &types[0])
        })
        .normalized(|b, call| {
            let size = b.shape(call.operand());
            let mut dims = shape::wrap_axes("dims", &call.ints("dims"), size.len())?;
            dims.retain(|axis| size.get(*axis as usize).is_some_and(|&size| size > 1));
            dims.sort_unstable();
            call.set("dims", &dims)?;
            Ok(dims.is_empty().then(|| call.operand().into()))
        })
        .gradient_by("aten.flip")
        .autocast(Autocast::FollowFirst),
        OpDef::composite("aten.roll(Tensor self, int[] shifts, int[] dims=[])", roll),
        triangle("aten.tril(Tensor self, int diagonal=0)", ["Tril", "aclnnTril"]),
        triangle("aten.triu(Tensor self, int diagonal=0)", ["Triu", "aclnnTriu"]),
    ]
}

/// The shape rule of an op whose result is like its first operand.
pub(super) fn same_type(g: &Graph, call: &Call) -> Result<TensorType> {
    Ok(g.ty(call.operand()).clone())
}

fn normalize_cat(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let mut parts = call.tensors("tensors");
    check!(!parts.is_empty(), "tensors", "must not be empty");
    let dtype = parts.iter().map(|&part| b.dtype(part)).fold(DType::Bool, DType::promote);
    // PyTorch lets an empty vector stand beside tensors of any shape.
    parts.retain(|&part| b.shape(part)[..] != [0]);
    let Some(&first) = parts.first() else { return Ok(Some(b.full([0], 0, dtype)?.into())) };
    check!(b.rank(first) > 0, "tensors", "must have an axis to be joined along");
    let axis = shape::wrap_axis("dim", call.int("dim"), b.rank(first))?;
    let others = |part| shape::reduced(&b.shape(part), &[axis as i64], true);
    if let Some(&odd) = parts.iter().find(|&&part| others(part) != others(first)) {
        let reason = format!("holds {} and {}, which differ outside axis {axis}", b.ty(first), b.ty(odd));
        return Err(crate::Error::argument("tensors", reason));
    }
    parts.retain(|&part| b.shape(part)[axis] > 0);
    if parts.len() < 2 {
        return Ok(Some(b.cast(parts.first().copied().unwrap_or(first), dtype)?.into()));
    }
    call.set("tensors", parts.into_iter().map(|part| b.cast(part, dtype)).collect::<Result<Vec<_>>>()?)?;
    call.set("dim", axis)?;
    Ok(None)
}

fn infer_cat(g: &Graph, call: &Call) -> Result<TensorType> {
    let (first, axis) = (g.ty(call.operand()), call.int("dim") as usize);
    let total = call.operands().map(|part| g.ty(part).shape[axis]).fold(0, i64::saturating_add);
    Ok(first.with_shape(axes::resized(&first.shape, axis, total)))
}

fn lower_cat(b: &mut Builder, parts: Vec<Value>, axis: usize, ty: &TensorType) -> Result<Value> {
    if ty.rank() <= DEVICE_RANK && b.uses_aclnn() {
        return b.ascend("aclnnCat", args![&parts[..], axis], ty);
    }
    if ty.rank() <= DEVICE_RANK {
        return b.ascend("ConcatD", args![&parts[..]; concat_dim = axis, N = parts.len()], ty);
    }
    let parts = parts.into_iter().map(|part| b.reshape(part, axes::around(&b.shape(part), axis)));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let joined = b.cat(&parts, 1)?;
    b.reshape(joined, &ty.shape)
}

fn cat_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let axis = s.int("dim") as usize;
    let sizes: Shape = s.operands().map(|part| s.lift(part).shape()[axis]).collect();
    s.call_many("aten.split_with_sizes", args![s.grad(), sizes, axis])
}

fn infer_repeat(g: &Graph, call: &Call) -> Result<TensorType> {
    let ty = g.ty(call.operand());
    let sizes = ty.shape.iter().zip(call.ints("repeats")).map(|(size, times)| size.saturating_mul(times));
    Ok(ty.with_shape(sizes.collect::<Shape>()))
}

fn normalize_repeat(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (from, repeats) = (b.shape(call.operand()), call.ints("repeats"));
    let fits = repeats.len() >= from.len() && repeats.iter().all(|&times| times >= 0);
    check!(fits, "repeats", "must give a count for each axis of {from:?}, not {repeats:?}");
    let from = shape::with_rank(&from, repeats.len());
    let x = b.reshape(call.operand(), &from)?;
    call.set("self", x)?;
    let only_broadcasts = from.iter().zip(&repeats).all(|(&size, &times)| size == 1 || times == 1);
    only_broadcasts.then(|| Ok(b.expand(x, infer_repeat(b, call)?.shape)?.into())).transpose()
}

/// Sums the copies, one axis at a time.
fn repeat_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let summed = s.ints("repeats").iter().enumerate().fold(s.grad(), |grad, (axis, &times)| {
        let (mut copies, mut folded) = (grad.shape(), grad.shape());
        folded[axis] = s.x().shape()[axis];
        copies.insert(axis + 1, folded[axis]);
        copies[axis] = times;
        grad.with("view", copies).sum(&[axis as i64]).with("view", folded)
    });
    vec![summed]
}

fn roll(b: &mut Builder, call: &Call) -> Result<Value> {
    let (mut x, shifts, mut dims) = (call.operand(), call.ints("shifts"), call.ints("dims"));
    let whole = b.shape(x);
    if dims.is_empty() || whole.is_empty() {
        (x, dims) = (b.reshape(x, [shape::numel(&whole)])?, Shape::from(&[0][..]));
    }
    check!(shifts.len() == dims.len(), "shifts", "must have {} entries, not {}", dims.len(), shifts.len());
    for (shift, dim) in shifts.into_iter().zip(dims) {
        let axis = shape::wrap_axis("dims", dim, b.rank(x))?;
        let size = b.shape(x)[axis];
        let moved = shift.rem_euclid(size.max(1));
        let parts = b.call("aten.split_with_sizes", args![x, [size - moved, moved], axis])?;
        x = b.cat(&[parts[1], parts[0]], axis)?;
    }
    b.reshape(x, whole)
}

fn triangle(signature: &'static str, twins: Twins) -> OpDef {
    let infer = |g: &Graph, call: &Call| {
        check!(g.rank(call.operand()) >= 2, "self", "must have at least 2 axes, but is {}", g.ty(call.operand()));
        same_type(g, call)
    };
    OpDef::primitive(signature, infer, move |b, call, types| {
        let (rows, columns) = (types[0].shape[types[0].rank() - 2], types[0].shape[types[0].rank() - 1]);
        b.either(twins, args![call.operand(); diagonal = call.int("diagonal").clamp(-rows, columns)], &types[0])
    })
    .gradients(|s| s.backward(s.op().name(), args![s.grad()]))
    .on_infinity(OnInfinity::Picks)
}
