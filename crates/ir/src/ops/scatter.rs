//! Ops that write elements at positions that a tensor holds.

use super::arrange::same_type;
use super::axes;
use super::gather::{self, Selection};
use super::order::reversing_op;
use super::pointwise::as_tensor;
use super::reduce::Factor;
use crate::gradient::{Gradients, Site, Term};
use crate::shape::{self, Shape};
use crate::{Arg, Builder, Call, DType, OpDef, Result, Scalar, TensorType, Value, Values, args, check, refuse};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.scatter{src,value,reduce,value_reduce}(Tensor self, int dim, Tensor index, Operand src, str? reduce)",
            same_type,
            |b, call, types| lower_scatter(b, call, &types[0]),
        )
        .normalized(normalize_scatter)
        .gradients(scatter_gradients),
        OpDef::composite("aten.scatter_add(Tensor self, int dim, Tensor index, Tensor src)", |b, call| {
            b.op("aten.scatter", args![call.operand(), call.arg("dim"), call.arg("index"), call.arg("src"), "add"])
        }),
        OpDef::composite(
            "aten.scatter_reduce{two}(Tensor self, int dim, Tensor index, Tensor src, str reduce, bool include_self=true)",
            scatter_reduce,
        ),
        OpDef::primitive(
            "aten.index_add(Tensor self, int dim, Tensor index, Tensor source, Scalar alpha=1)",
            same_type,
            |b, call, types| lower_index_add(b, call, &types[0]),
        )
        .normalized(normalize_slices)
        .gradients(|s| vec![s.grad(), s.none(), source_gradient(s).scaled(s.float("alpha"))]),
        OpDef::primitive("aten.index_copy(Tensor self, int dim, Tensor index, Tensor source)", same_type, {
            |b, call, _| lower_index_copy(b, call)
        })
        .normalized(normalize_slices)
        .gradients(|s| {
            let kept = s.backward_first("aten.index_copy", args![s.grad(); source = s.term("source").zeros()]);
            vec![kept, s.none(), source_gradient(s)]
        }),
        OpDef::composite("aten.index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=false)", put),
        OpDef::composite(
            "aten._unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=false)",
            put,
        ),
    ]
}

fn normalize_scatter(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (x, reached) = (call.operand(), b.shape(call.tensor("index")));
    if reached.contains(&0) {
        return Ok(Some(x.into()));
    }
    gather::normalize_element_index(b, call)?;
    let reduce = call.optional("reduce", Call::str);
    let is_known = reduce.is_none_or(|name| ["add", "multiply", "amax", "amin"].contains(&name));
    check!(is_known, "reduce", "must be add, multiply, amax or amin, not {}", reduce.unwrap_or_default());
    let src = as_tensor(b, call.arg("src"), b.dtype(x))?;
    let (own, reached) = (b.shape(src), shape::with_rank(&reached, 1));
    let covers = own.len() == reached.len() && own.iter().zip(&reached).all(|(own, reached)| own >= reached);
    check!(covers || own.is_empty(), "src", "has shape {own:?}, which does not cover the index's {reached:?}");
    call.set("src", if covers { gather::corner(b, src, &reached)? } else { b.expand(src, &reached)? })?;
    axes::without_scalars(b, call, &b.shape(x))
}

fn lower_scatter(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let reduction = match call.optional("reduce", Call::str) {
        Some(extreme @ ("amax" | "amin")) if b.uses_aclnn() => {
            return extreme_by_sorting(b, call, extreme == "amax", ty);
        }
        Some("amax") => return lower_extreme(b, call, "UnsortedSegmentMax", f64::NEG_INFINITY, ty),
        Some("amin") => return lower_extreme(b, call, "UnsortedSegmentMin", f64::INFINITY, ty),
        Some("add") => "add",
        Some(_) => "mul",
        None => "none",
    };
    let [x, index, src] = ["self", "index", "src"].map(|name| call.arg(name));
    if b.uses_aclnn() {
        let code = ["none", "add", "mul"].iter().position(|&name| name == reduction);
        return b.ascend("aclnnScatter", args![x, index, src, call.arg("dim"), code], ty);
    }
    b.ascend("ScatterElements", args![x, index, src; axis = call.arg("dim"), reduction = reduction], ty)
}

/// A scatter's kernel cannot keep an extreme, so each element becomes a segment: itself, and whatever is sent to it.
/// Gives all the values, and the segment of each.
fn in_segments(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<(Value, Value)> {
    let own = b.op("aten.arange", args![ty.numel()])?;
    let numbered = b.reshape(own, &ty.shape)?;
    let targets = b.op("aten.gather", args![numbered, call.arg("dim"), call.arg("index")])?;
    let mut joined = |parts: [Value; 2]| {
        let flat = [b.reshape(parts[0], [-1])?, b.reshape(parts[1], [-1])?];
        b.cat(&flat, 0)
    };
    Ok((joined([call.operand(), call.tensor("src")])?, joined([own, targets])?))
}

/// Sorted by value and then by segment, each segment ends with its largest value, or with NaN.
fn extreme_by_sorting(b: &mut Builder, call: &Call, is_largest: bool, ty: &TensorType) -> Result<Value> {
    let (values, segments) = in_segments(b, call, ty)?;
    let keys = if is_largest { values } else { b.op(reversing_op(ty.dtype), args![values])? };
    let by_value = b.call("aten.sort", args![keys])?[1];
    let segments = b.op("aten.index_select", args![segments, 0, by_value])?;
    let (by_segment, own) = (b.call("aten.sort", args![segments])?, b.op("aten.arange", args![ty.numel()])?);
    let ends = b.op("aten.searchsorted", args![by_segment[0], own; right = true])?;
    let lasts = b.sub(ends, 1)?;
    let pick = |positions, from| b.op("aten.index_select", args![from, 0, positions]);
    let extremes = [by_segment[1], by_value, values].into_iter().try_fold(lasts, pick)?;
    b.reshape(extremes, &ty.shape)
}

fn lower_extreme(b: &mut Builder, call: &Call, op_type: &str, neutral: f64, ty: &TensorType) -> Result<Value> {
    let (values, segments) = in_segments(b, call, ty)?;
    let flat = ty.with_shape([ty.numel()]);
    let mut extremes = b.ascend(op_type, args![values, segments, [ty.numel()]], &flat)?;
    let has_infinities = ty.dtype.is_float() && !b.target().chip.capabilities().saturates;
    if has_infinities {
        // The kernel starts from the last finite number, which a segment of nothing but `neutral` would keep.
        let counts = b.op("aten.ne", args![values, neutral]).and_then(|counts| b.cast(counts, DType::F32))?;
        let counted =
            b.ascend("UnsortedSegmentMax", args![counts, segments, [ty.numel()]], &flat.with_dtype(DType::F32))?;
        let has_any = b.op("aten.gt", args![counted, 0])?;
        extremes = b.op("aten.where.Scalar", args![has_any, extremes, neutral])?;
    }
    b.reshape(extremes, &ty.shape)
}

fn scatter_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, y, grad), src, dim, index) = (s.usual(), s.term("src"), &s.arg("dim"), &s.arg("index"));
    let gather = |from: Term<'s>| s.call("aten.gather", args![from, dim, index]);
    let combine = |into: Term<'s>, values: Term<'s>, how: Option<&str>| {
        s.call("aten.scatter", args![into, dim, index, values, how])
    };
    let [of_self, of_src] = match s.optional("reduce", |call, name| call.str(name)) {
        None => [combine(grad, s.lift(0), None), gather(grad)],
        Some("add") => [grad, gather(grad)],
        Some("multiply") => {
            let (own, sent) = (Factor::new(x), Factor::new(src));
            let scaled = grad * combine(own.nonzero, sent.nonzero, Some("multiply"));
            let zeros = combine(own.is_zero, sent.is_zero, Some("add"));
            [own.gradient(scaled, zeros), sent.gradient(gather(scaled), gather(zeros))]
        }
        Some(_extreme) => {
            let [own, sent] = [x.with("eq", y), src.with("eq", gather(y))].map(|wins| wins.cast(x.dtype()));
            let share = grad / combine(own, sent, Some("add"));
            [share * own, gather(share) * sent]
        }
    };
    vec![of_self, s.none(), of_src]
}

fn scatter_reduce(b: &mut Builder, call: &Call) -> Result<Value> {
    let (mut x, src, name) = (call.operand(), call.arg("src"), call.str("reduce"));
    let scatter = |b: &mut Builder, into: Value, src: &Arg, reduce: Option<&str>| {
        b.op("aten.scatter", args![into, call.arg("dim"), call.arg("index"), src, reduce])
    };
    // For an extreme, any one of the values sent to an element is a neutral start.
    let (reduce, neutral) = match name {
        "sum" | "mean" => ("add", 0.into()),
        "prod" => ("multiply", 1.into()),
        // That would give the value a second share of the gradient.
        "amax" if b.dtype(x).is_float() => (name, f64::NEG_INFINITY.into()),
        "amin" if b.dtype(x).is_float() => (name, f64::INFINITY.into()),
        _ => (name, src.clone()),
    };
    let includes_self = call.flag("include_self");
    if !includes_self {
        x = scatter(b, x, &neutral, None)?;
    }
    let reduced = scatter(b, x, &src, Some(reduce))?;
    if name != "mean" {
        return Ok(reduced);
    }
    let counts = b.full(b.shape(x), includes_self, DType::I32)?;
    let counts = scatter(b, counts, &1.into(), Some("add"))?;
    let counts = b.op("aten.clamp_min", args![counts, 1])?;
    let mean = b.op(if b.dtype(x).is_float() { "aten.div" } else { "aten.floor_divide" }, args![reduced, counts])?;
    b.cast(mean, b.dtype(x))
}

fn normalize_slices(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (x, source) = (call.operand(), call.tensor("source"));
    gather::normalize_index_vector(b, call)?;
    if let Some(results) = axes::without_scalars(b, call, &b.shape(x))? {
        return Ok(Some(results));
    }
    let expected = gather::selected_type(b, call);
    check!(b.ty(source).with_shape(b.shape(source)) == expected, "source", "must be {expected}, not {}", b.ty(source));
    Ok((expected.numel() == 0).then(|| x.into()))
}

fn source_gradient<'s>(s: &'s Site<'s>) -> Term<'s> {
    s.backward_first("aten.index_select", args![s.grad()])
}

fn lower_index_add(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let (mut x, mut source, mut alpha) = (call.operand(), call.tensor("source"), Some(call.scalar("alpha")));
    // The AI Core takes no `alpha` for integers, and adds bytes in float16.
    if matches!(ty.dtype, DType::U8 | DType::I32 | DType::I64) {
        let dtype = ty.dtype.promote(DType::I32);
        (x, source) = (b.cast(x, dtype)?, b.cast(source, dtype)?);
        if let Some(factor) = alpha.take().map(Scalar::as_i64).filter(|&factor| factor != 1) {
            source = b.mul(source, factor)?;
        }
    }
    let (index, axis) = (call.arg("index"), call.arg("dim"));
    let args = if b.uses_aclnn() {
        args![x, index, source, axis, alpha.unwrap_or(Scalar::Int(1))]
    } else {
        args![x, index, source, alpha; axis = axis]
    };
    let sums = b.either(["InplaceIndexAdd", "aclnnIndexAdd"], args, &ty.with_dtype(b.dtype(x)))?;
    b.cast(sums, ty.dtype)
}

fn lower_index_copy(b: &mut Builder, call: &Call) -> Result<Value> {
    let axis = call.int("dim");
    if b.uses_aclnn() {
        let args = args![call.operand(), call.arg("index"), call.arg("source"), axis];
        return b.ascend("aclnnInplaceIndexCopy", args, &b.ty(call.operand()).clone());
    }
    let (rows, source) = (b.transpose(call.operand(), 0, axis)?, b.transpose(call.tensor("source"), 0, axis)?);
    let (index, ty) = (b.reshape(call.tensor("index"), [-1, 1])?, b.ty(rows).with_shape(b.shape(rows)));
    let updated = b.ascend("ScatterNdUpdate", args![rows, index, source; use_locking = false], &ty)?;
    b.transpose(updated, 0, axis)
}

fn put(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, indices) = (call.operand(), &call.indices("indices")[..]);
    let values = b.cast(call.tensor("values"), b.dtype(x))?;
    // PyTorch drops leading axes of size 1 from the values.
    let values = b.reshape(values, b.shape(values).into_iter().skip_while(|&size| size == 1).collect::<Shape>())?;
    if let [gaps @ .., Some(mask)] = indices
        && gaps.iter().all(Option::is_none)
        && matches!(b.dtype(*mask), DType::Bool | DType::U8)
    {
        return put_under_mask(b, call, *mask, gaps.len(), values);
    }
    let Selection { order, table, axis, positions, shape } = Selection::new(b, x, indices)?;
    let values = b.expand(values, &shape)?;
    let slices = b.reshape(values, axes::resized(&b.shape(table), axis, b.ty(positions).numel()))?;
    let op = if call.flag("accumulate") { "aten.index_add" } else { "aten.index_copy" };
    let updated = b.op(op, args![table, axis, positions, slices])?;
    let updated = b.reshape(updated, shape::permuted(&b.shape(x), &order))?;
    b.permute(updated, shape::inverse(&order))
}

/// `x[mask] = values` with the mask's first axis at `axis`, where the values are the same for all that it selects.
fn put_under_mask(b: &mut Builder, call: &Call, mask: Value, axis: usize, mut values: Value) -> Result<Value> {
    let (x, covered) = (call.operand(), b.shape(mask));
    let whole = b.shape(x);
    let fits = whole.get(axis..axis + covered.len()) == Some(&covered[..]);
    check!(fits, "indices", "holds a mask of shape {covered:?}, which does not match {whole:?}");
    let trailing = whole.len() - axis - covered.len();
    if b.rank(values) > trailing {
        refuse!("assigning a value for each element under a mask has a shape that depends on the data");
    }
    let mask = b.cast(mask, DType::Bool)?;
    let mask = b.reshape(mask, [&covered[..], &vec![1; trailing]].concat())?;
    if call.flag("accumulate") {
        values = b.add(x, values)?;
    }
    let updated = b.op("aten.where", args![mask, values, x])?;
    b.expand(updated, whole)
}
