//! Ops that rank the elements along one axis: extremes with their positions, sorts and searches.

use super::arrange::same_type;
use super::axes;
use super::pointwise::{as_tensor, result_type};
use super::view::unreshaped;
use crate::builder::Twins;
use crate::gradient::{Gradients, NoGradient, Site};
use crate::handles::aten;
use crate::shape;
use crate::{
    Arg, Args, Builder, Call, DType, Family, Graph, Node, OpDef, Result, TensorType, Types, Value, Values, args, check,
};

pub(super) fn definitions() -> Vec<OpDef> {
    let position_of = |signature, extreme| {
        OpDef::composite(signature, move |b, call| {
            let (x, keep) = (call.operand(), call.flag("keepdim"));
            if call.has("dim") {
                return Ok(b.call(extreme, args![x, call.arg("dim"), keep])?[1]);
            }
            let flat = b.reshape(x, [b.ty(x).numel()])?;
            let position = b.call(extreme, args![flat, 0])?[1];
            b.reshape(position, vec![1; if keep { b.rank(x) } else { 0 }])
        })
    };
    vec![
        extreme(
            "aten.max.dim(Tensor self, int dim, bool keepdim=false)",
            ["ArgMaxWithValue", "aclnnMaxDim"],
            "aten.amax",
        ),
        extreme(
            "aten.min.dim(Tensor self, int dim, bool keepdim=false)",
            ["ArgMinWithValue", "aclnnMinDim"],
            "aten.amin",
        ),
        position_of("aten.argmax(Tensor self, int? dim, bool keepdim=false)", "aten.max.dim"),
        position_of("aten.argmin(Tensor self, int? dim, bool keepdim=false)", "aten.min.dim"),
        along_axis(
            "aten.sort{default,stable}(Tensor self, int dim=-1, bool descending=false, bool? stable)",
            |g, call| Ok(with_positions(same_type(g, call)?)),
            lower_sort,
        )
        .normalized(|b, call| Ok(normalize(b, call)?.or(sorted_as_floats(b, call)?)))
        .gradients(|s| sent_back(s, "aten.scatter")),
        along_axis(
            "aten.topk(Tensor self, int k, int dim=-1, bool largest=true, bool sorted=true)",
            infer_topk,
            lower_topk,
        )
        .gradients(|s| sent_back(s, "aten.scatter")),
        OpDef::primitive(
            "aten.searchsorted{Tensor,Scalar}(Tensor sorted_sequence, Operand self, bool out_int32=false, \
             bool right=false, str? side, Tensor? sorter)",
            |g, call| {
                let dtype = if call.flag("out_int32") { DType::I32 } else { DType::I64 };
                Ok(g.ty(call.tensor("self")).with_dtype(dtype))
            },
            |b, call, types| lower_search(b, call, &types[0]),
        )
        .normalized(normalize_search)
        .without_gradient(NoGradient::GivesNoFloats),
        OpDef::composite(
            "aten.bucketize{Tensor,Scalar}(Operand self, Tensor boundaries, bool out_int32=false, bool right=false)",
            |b, call| {
                let [values, boundaries, narrow, right] =
                    ["self", "boundaries", "out_int32", "right"].map(|n| call.arg(n));
                b.op("aten.searchsorted", args![boundaries, values, narrow, right])
            },
        ),
    ]
}

/// A stable order also serves a sort that asks for none.
fn lower_sort(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let descending = call.arg("descending");
    if b.uses_aclnn() {
        return b.ascend_many("aclnnSort", args![call.operand(), true, call.arg("dim"), descending], types);
    }
    along_last_axis(b, call, "Sort", &types[0], |x| args![x; axis = -1, descending = &descending, stable = true])
}

/// Only the AI CPU sorts integers. A router's choices of experts are small, so float32 holds them.
fn sorted_as_floats(b: &mut Builder, call: &Call) -> Result<Option<Values>> {
    let source = unreshaped(b, call.operand());
    let holds_positions = |topk: &Node| {
        b.dtype(topk.operand()).is_float()
            && b.ty(topk.operand()).shape.iter().all(|&size| size <= 1 << f32::MANTISSA_DIGITS)
    };
    let producer = b.producer(source);
    if !(producer.is(aten::Topk) && b.dtype(source) == DType::I64 && holds_positions(producer)) {
        return Ok(None);
    }
    let floats = b.cast(call.operand(), DType::F32)?;
    let sorted = b.call("aten.sort", args![floats, call.arg("dim"), call.arg("descending")])?;
    Ok(Some([b.cast(sorted[0], DType::I64)?, sorted[1]].into()))
}

fn lower_topk(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let (count, largest) = (call.int("k"), call.arg("largest"));
    if b.uses_aclnn() {
        return b.ascend_many("aclnnTopk", args![call.operand(), count, call.arg("dim"), largest, true], types);
    }
    along_last_axis(b, call, "TopKV2", &types[0], |x| args![x, [count]; dim = -1, largest = &largest, sorted = true])
}

fn lower_search(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let (sorted, values, right) = (call.operand(), call.arg("self"), call.arg("right"));
    if b.uses_aclnn() {
        return b.ascend(
            "aclnnSearchSorted",
            args![sorted, values; outInt32 = call.arg("out_int32"), right = right],
            ty,
        );
    }
    b.ascend("SearchSorted", args![sorted, values; dtype = ty.dtype, right = right], ty)
}

pub(super) fn along_axis(
    signature: &'static str,
    infer: impl Fn(&Graph, &Call) -> Result<Types> + Send + Sync + 'static,
    lower: impl Fn(&mut Builder, &Call, &Types) -> Result<Values> + Send + Sync + 'static,
) -> OpDef {
    OpDef::primitive(signature, infer, lower).normalized(normalize).family(Family::AlongAxis)
}

pub(super) fn normalize(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    axes::wrap_dim(b, call)?;
    // PyTorch gives a scalar back even for a `k` of 0.
    if b.rank(call.operand()) == 0 && call.has("k") && call.int("k") == 0 {
        call.set("k", 1)?;
    }
    axes::without_scalars(b, call, &[])
}

/// The types of some values and of their positions.
pub(super) fn with_positions(ty: TensorType) -> Types {
    [ty.with_dtype(ty.dtype), ty.with_dtype(DType::I64)].into_iter().collect()
}

/// Adds a vendor op that gives values and int32 positions, and widens the positions.
pub(super) fn values_and_positions(b: &mut Builder, op_type: &str, args: Args, ty: &TensorType) -> Result<Values> {
    let results = b.ascend_many(op_type, args, &[ty.clone(), ty.with_dtype(DType::I32)])?;
    Ok([results[0], b.cast(results[1], DType::I64)?].into())
}

/// The AI Core sorts only along the last axis.
fn along_last_axis(
    b: &mut Builder,
    call: &Call,
    op_type: &str,
    ty: &TensorType,
    args: impl Fn(Value) -> Args,
) -> Result<Values> {
    let (axis, mut swapped) = (call.int("dim"), ty.clone());
    swapped.shape.swap(axis as usize, ty.rank() - 1);
    let x = b.transpose(call.operand(), axis, -1)?;
    values_and_positions(b, op_type, args(x), &swapped)?.into_iter().map(|y| b.transpose(y, axis, -1)).collect()
}

fn infer_topk(g: &Graph, call: &Call) -> Result<Types> {
    let (ty, axis, count) = (g.ty(call.operand()), call.int("dim") as usize, call.int("k"));
    check!((0..=ty.shape[axis]).contains(&count), "k", "must be in [0, {}], not {count}", ty.shape[axis]);
    Ok(with_positions(ty.with_shape(axes::resized(&ty.shape, axis, count))))
}

/// Its node always keeps the axis.
fn extreme(signature: &'static str, twins: Twins, values_only: &'static str) -> OpDef {
    let infer = |g: &Graph, call: &Call| {
        let (ty, axis) = (g.ty(call.operand()), call.int("dim") as usize);
        check!(ty.shape[axis] > 0, "dim", "names an axis of size 0 in {ty}");
        Ok(with_positions(ty.with_shape(axes::resized(&ty.shape, axis, 1))))
    };
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        let (x, axis) = (call.operand(), call.int("dim"));
        if !b.is_read(1) {
            return Ok([b.op(values_only, args![x, axis, true])?; 2].into());
        }
        // No kernel takes bytes, and float16 holds them all.
        let x = if b.dtype(x) == DType::U8 { b.cast(x, DType::F16)? } else { x };
        if b.uses_aclnn() {
            let results =
                b.ascend_many(twins[1], args![x, axis, true], &with_positions(types[0].with_dtype(b.dtype(x))))?;
            return Ok([b.cast(results[0], types[0].dtype)?, results[1]].into());
        }
        let computed = [types[1].with_dtype(DType::I32), types[0].with_dtype(b.dtype(x))];
        let results = b.ascend_many(twins[0], args![x; dimension = axis, keep_dims = true], &computed)?;
        Ok([b.cast(results[1], types[0].dtype)?, b.cast(results[0], DType::I64)?].into())
    };
    along_axis(signature, infer, lower)
        .normalized(|b, call| {
            if call.flag("keepdim") {
                return normalize(b, call);
            }
            let dropped = shape::reduced(&b.shape(call.operand()), &[axes::dim_of(b, call)? as i64], false);
            call.set("keepdim", true)?;
            b.apply(call.clone())?.into_iter().map(|y| b.reshape(y, &dropped)).collect::<Result<_>>().map(Some)
        })
        .gradients(|s| sent_back(s, "aten.scatter"))
}

fn normalize_search(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (mut sequence, dtype) = (call.operand(), result_type(b, call.args().take(2)));
    let values = as_tensor(b, call.arg("self"), dtype)?;
    let (rows, sought) = (b.shape(sequence), b.shape(values));
    let fits = rows.len() == 1
        || (rows.len() == sought.len() && rows.split_last().map(|s| s.1) == sought.split_last().map(|s| s.1));
    check!(!rows.is_empty() && fits, "self", "has shape {sought:?}, whose rows are not those of {rows:?}");
    if rows.contains(&0) {
        return Ok(Some(b.full(sought, 0, if call.flag("out_int32") { DType::I32 } else { DType::I64 })?.into()));
    }
    if call.has("sorter") {
        sequence = b.op("aten.gather", args![sequence, -1, call.arg("sorter")])?;
    }
    call.set("right", call.flag("right") || call.optional("side", Call::str) == Some("right"))?;
    call.set("sorted_sequence", b.cast(sequence, dtype)?)?;
    call.set("self", values)?;
    ["side", "sorter"].into_iter().try_for_each(|name| call.set(name, Arg::None))?;
    axes::without_scalars(b, call, &sought)
}

/// The op that reverses the order of numbers of `dtype` without an overflow, and is its own inverse.
pub(super) fn reversing_op(dtype: DType) -> &'static str {
    if dtype.is_float() { "aten.neg" } else { "aten.bitwise_not" }
}

/// Sends the gradient of each value to the position that it came from, by the op `scatter`.
pub(super) fn sent_back<'s>(s: &'s Site<'s>, scatter: &str) -> Gradients<'s> {
    s.call_many(scatter, args![s.x().zeros(), s.arg("dim"), s.result(1), s.grad()])
}
