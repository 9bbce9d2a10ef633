//! Ops that give a tensor's elements another shape, order or dtype.

use super::axes::DEVICE_RANK;
use super::precision::lacks_integer_instructions;
use crate::facts::Autocast;
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.view(Tensor self, int[] size)",
            |g, call| Ok(g.ty(call.operand()).with_shape(call.ints("size"))),
            |b, call, types| b.reinterpret(call.operand(), 0, types[0].clone()),
        )
        .normalized(normalize_view)
        .family(Family::Reshape)
        .derivative(|x, _, grad| grad.with("view", x.shape()))
        .autocast(Autocast::Follow),
        OpDef::primitive(
            "aten.permute(Tensor self, int[] dims)",
            |g, call| {
                Ok(g.ty(call.operand()).with_shape(shape::permuted(&g.shape(call.operand()), &call.ints("dims"))))
            },
            |b, call, types| lower_permute(b, call.operand(), &call.ints("dims"), &types[0]),
        )
        .normalized(normalize_permute)
        .family(Family::Permute)
        .gradients(|s| vec![s.grad().with("permute", shape::inverse(&s.ints("dims")))])
        .autocast(Autocast::Follow),
        OpDef::composite("aten.transpose{int}(Tensor self, int dim0, int dim1)", |b, call| {
            let rank = b.rank(call.operand());
            let mut order: Shape = (0..rank.max(1) as i64).collect();
            order.swap(
                shape::wrap_axis("dim0", call.int("dim0"), rank)?,
                shape::wrap_axis("dim1", call.int("dim1"), rank)?,
            );
            b.permute(call.operand(), &order[..rank])
        }),
        OpDef::composite("aten.t(Tensor self)", |b, call| {
            let rank = b.rank(call.operand());
            check!(rank <= 2, "self", "must have at most 2 axes, not {rank}");
            b.transpose(call.operand(), 0, -1)
        }),
        OpDef::primitive(
            "aten._to_copy(Tensor self, ScalarType? dtype)",
            |g, call| Ok(g.ty(call.operand()).with_dtype(call.dtype("dtype"))),
            |b, call, types| lower_cast(b, call.operand(), &types[0]),
        )
        .normalized(|b, call| {
            let changes = call.optional("dtype", Call::dtype).is_some_and(|dtype| dtype != b.dtype(call.operand()));
            Ok((!changes).then(|| call.operand().into()))
        })
        .family(Family::Cast)
        // Every gradient is cast to the dtype of its value.
        .derivative(|_, _, grad| grad)
        .autocast(Autocast::Follow),
    ]
}

fn lower_cast(b: &mut Builder, mut x: Value, ty: &TensorType) -> Result<Value> {
    if b.uses_aclnn() {
        return b.ascend("aclnnCast", args![x], ty);
    }
    // These casts would pass through float16.
    match (b.dtype(x), ty.dtype) {
        (DType::I64, DType::Bool) if lacks_integer_instructions(b) => return b.op("aten.ne", args![x, 0]),
        (DType::I32 | DType::I64, DType::U8) if lacks_integer_instructions(b) => {
            let narrow = b.cast(x, DType::I32)?;
            x = b.op("aten.bitwise_and", args![narrow, 255])?;
        }
        _ => {}
    }
    let args = args![x; dst_type = ty.dtype.acl_code()];
    if ty.dtype == DType::Bool && !b.runs_on_core("Cast", args.clone(), std::slice::from_ref(ty)) {
        return b.ascend("NotEqual", args![x, 0], ty);
    }
    b.ascend("Cast", args, ty)
}

fn normalize_view(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (from, mut size) = (b.shape(call.operand()), call.ints("size"));
    let count = shape::numel(&from);
    if let Some(free) = size.iter().position(|&size| size == -1) {
        size[free] = 1;
        size[free] = count.checked_div(shape::numel(&size)).unwrap_or(-1);
    }
    let fits = size.iter().all(|&size| size >= 0) && shape::numel(&size) == count;
    check!(fits, "size", "is {:?}, which does not hold the {count} elements of {from:?}", call.ints("size"));
    call.set("size", &size)?;
    Ok((size == from).then(|| call.operand().into()))
}

fn normalize_permute(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (rank, dims) = (b.rank(call.operand()), call.ints("dims"));
    check!(dims.len() == rank, "dims", "must name each of the {rank} axes, not {dims:?}");
    let order = shape::wrap_axes("dims", &dims, rank)?;
    call.set("dims", &order)?;
    Ok(order.is_sorted().then(|| call.operand().into()))
}

fn lower_permute(b: &mut Builder, x: Value, order: &[i64], ty: &TensorType) -> Result<Value> {
    let (merged, order) = shape::coalesce(&b.shape(x), order);
    if order.is_sorted() {
        return b.reinterpret(x, 0, ty.clone());
    }
    let x = b.reshape(x, &merged)?;
    let moved = if merged.len() > DEVICE_RANK {
        permute_in_steps(b, x, &order)?
    } else if b.uses_aclnn() {
        b.copy_of_view(x, &shape::permuted(&merged, &order), &shape::permuted(&shape::strides(&merged), &order), 0)?
    } else {
        b.ascend("Transpose", args![x, &order], &ty.with_shape(shape::permuted(&merged, &order)))?
    };
    b.reinterpret(moved, 0, ty.clone())
}

/// Three axes and the gaps around them are within the device's rank. Once in place they merge, which leaves fewer.
fn permute_in_steps(b: &mut Builder, x: Value, order: &[i64]) -> Result<Value> {
    let mut first = Shape::from(order);
    first[3..].sort_unstable();
    let partly = b.permute(x, &first)?;
    b.permute(partly, shape::permuted(&shape::inverse(&first), order))
}

/// The tensor that `x` is, before any reshapes.
pub(super) fn unreshaped(g: &Graph, mut x: Value) -> Value {
    while g.producer(x).family() == Family::Reshape {
        x = g.producer(x).operand();
    }
    x
}
