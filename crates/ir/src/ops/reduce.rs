//! Reductions over any set of axes.

use super::axes::{self, DEVICE_RANK};
use crate::builder::Twins;
use crate::facts::{Autocast, OnInfinity};
use crate::gradient::{Site, Term};
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, Scalar, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    let of_everything = |signature, op| {
        OpDef::composite(signature, move |b, call| {
            let x = if call.has("dtype") { b.cast(call.operand(), call.dtype("dtype"))? } else { call.operand() };
            b.op(op, if call.has("dtype") { args![x; dtype = call.arg("dtype")] } else { args![x] })
        })
    };
    vec![
        reduction("aten.sum.dim_IntList(Tensor self, int[]? dim, bool keepdim=false, ScalarType? dtype)", Kind::Sum)
            .rounds_once(),
        reduction("aten.mean.dim(Tensor self, int[]? dim, bool keepdim=false, ScalarType? dtype)", Kind::Mean)
            .autocast(Autocast::FollowFirst)
            .rounds_once(),
        reduction("aten.prod.dim_int(Tensor self, int[]? dim, bool keepdim=false, ScalarType? dtype)", Kind::Product),
        reduction("aten.amax(Tensor self, int[]? dim, bool keepdim=false)", Kind::Max)
            .autocast(Autocast::FollowFirst)
            .on_infinity(OnInfinity::Picks),
        reduction("aten.amin(Tensor self, int[]? dim, bool keepdim=false)", Kind::Min)
            .autocast(Autocast::FollowFirst)
            .on_infinity(OnInfinity::Picks),
        of_everything("aten.sum(Tensor self, ScalarType? dtype)", "aten.sum.dim_IntList"),
        of_everything("aten.mean(Tensor self, ScalarType? dtype)", "aten.mean.dim"),
        of_everything("aten.prod(Tensor self, ScalarType? dtype)", "aten.prod.dim_int"),
        of_everything("aten.max(Tensor self)", "aten.amax"),
        of_everything("aten.min(Tensor self)", "aten.amin"),
        OpDef::composite("aten.any{default,dim,dims}(Tensor self, int[]? dim, bool keepdim=false)", |b, call| {
            quantify(b, call, "aten.amax", false)
        }),
        OpDef::composite("aten.all{default,dim,dims}(Tensor self, int[]? dim, bool keepdim=false)", |b, call| {
            quantify(b, call, "aten.amin", true)
        }),
        OpDef::composite("aten.var{correction}(Tensor self, int[]? dim, float? correction, bool keepdim=false)", {
            |b, call| Ok(moments(b, call)?[0])
        }),
        OpDef::composite(
            "aten.var_mean{correction}(Tensor self, int[]? dim, float? correction, bool keepdim=false)",
            moments,
        ),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Sum,
    Mean,
    Product,
    Max,
    Min,
}

impl Kind {
    fn twins(self, dtype: DType) -> Twins {
        match self {
            Self::Sum => ["ReduceSum", "aclnnReduceSum"],
            Self::Mean => ["ReduceMean", "aclnnMean"],
            Self::Product => ["ReduceProd", "aclnnProdDim"],
            Self::Max if dtype == DType::Bool => ["ReduceAny", "aclnnAny"],
            Self::Min if dtype == DType::Bool => ["ReduceAll", "aclnnAll"],
            Self::Max => ["ReduceMax", "aclnnAmax"],
            Self::Min => ["ReduceMin", "aclnnAmin"],
        }
    }

    /// The result for no elements, if there is one.
    fn of_nothing(self) -> Option<Scalar> {
        match self {
            Self::Sum => Some(0.into()),
            Self::Mean => Some(f64::NAN.into()),
            Self::Product => Some(1.into()),
            Self::Max | Self::Min => None,
        }
    }
}

fn reduction(signature: &'static str, kind: Kind) -> OpDef {
    OpDef::primitive(
        signature,
        |g, call| Ok(reduced_type(g, call, &call.ints("dim"))),
        move |b, call, types| lower(b, call, &types[0], kind),
    )
    .normalized(move |b, call| normalize(b, call, kind))
    .family(Family::Reduce)
    .gradients(move |s| vec![gradient(s, kind)])
}

fn reduced_type(g: &Graph, call: &Call, axes: &[i64]) -> TensorType {
    let ty = g.ty(call.operand());
    ty.with_shape(shape::reduced(&ty.shape, axes, call.flag("keepdim")))
}

/// The sorted axes that a call reduces. None, or an empty list, means all.
fn axes_of(g: &Graph, call: &Call) -> Result<Shape> {
    let rank = g.rank(call.operand());
    let named = shape::wrap_axes("dim", &call.optional("dim", Call::ints).unwrap_or_default(), rank)?;
    Ok((0..rank as i64).filter(|axis| named.is_empty() || named.contains(axis)).collect())
}

/// The dtype in which PyTorch adds or multiplies the elements of a call's operand.
pub(super) fn accumulated_dtype(g: &Graph, call: &Call) -> DType {
    let own = g.dtype(call.operand());
    call.optional("dtype", Call::dtype).unwrap_or(if own.is_float() { own } else { DType::I64 })
}

fn normalize(b: &mut Builder, call: &mut Call, kind: Kind) -> Result<Option<Values>> {
    let (axes, mut x) = (axes_of(b, call)?, call.operand());
    let count = shape::numel(&shape::permuted(&b.shape(x), &axes));
    if kind.of_nothing().is_some() {
        let dtype = accumulated_dtype(b, call);
        check!(kind != Kind::Mean || dtype.is_float(), "self", "must hold floats, not {dtype}");
        // A count fits int32, which unlike int64 every chip adds on its AI Core.
        if kind == Kind::Sum && b.dtype(x) == DType::Bool && dtype == DType::I64 && count <= i32::MAX.into() {
            call.set("dtype", DType::I32)?;
            let narrow = b.apply(call.clone())?[0];
            return Ok(Some(b.cast(narrow, dtype)?.into()));
        }
        x = b.cast(x, dtype)?;
        call.set("self", x)?;
        call.set("dtype", (!dtype.is_float()).then_some(dtype))?;
    }
    call.set("dim", &axes)?;
    let ty = reduced_type(b, call, &axes);
    let result = match (count, kind.of_nothing()) {
        (0, Some(neutral)) => b.full(&ty.shape, neutral, ty.dtype)?,
        (1, _) => b.reshape(x, &ty.shape)?,
        _ => {
            check!(count > 0, "dim", "names an axis of size 0 in {}", b.ty(x));
            return Ok(None);
        }
    };
    Ok(Some(result.into()))
}

fn lower(b: &mut Builder, call: &Call, ty: &TensorType, kind: Kind) -> Result<Value> {
    let (x, axes, twins) = (call.operand(), call.ints("dim"), kind.twins(ty.dtype));
    if kind == Kind::Product && b.uses_aclnn() {
        return product_on_aclnn(b, x, &axes, ty);
    }
    if b.rank(x) <= DEVICE_RANK {
        // A feature map stays blocked only if it keeps its rank.
        let keep = call.flag("keepdim") || (matches!(b.rank(x), 4 | 5) && !b.uses_aclnn());
        let computed = ty.with_shape(shape::reduced(&b.shape(x), &axes, keep));
        let result = b.either(twins, args![x, axes, keep], &computed)?;
        return b.reshape(result, &ty.shape);
    }
    let is_reduced = |axis: usize| axes.contains(&(axis as i64));
    let runs = axes::runs(&b.shape(x), is_reduced);
    let merged = axes::merged(&b.shape(x), &runs);
    let axes: Shape = (0..runs.len() as i64).filter(|&run| is_reduced(runs[run as usize].start)).collect();
    let (x, fewer) = (b.reshape(x, &merged)?, ty.with_shape(shape::reduced(&merged, &axes, false)));
    let result = b.either(twins, args![x, axes, false], &fewer)?;
    b.reshape(result, &ty.shape)
}

/// The function takes one axis, so the reduced ones are merged into one.
fn product_on_aclnn(b: &mut Builder, x: Value, axes: &[i64], ty: &TensorType) -> Result<Value> {
    let x = if let [axis] = *axes {
        b.reshape(x, axes::around(&b.shape(x), axis as usize))?
    } else {
        let order: Shape =
            (0..b.rank(x) as i64).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
        let gathered = b.permute(x, order)?;
        b.reshape(gathered, [ty.numel(), -1, 1])?
    };
    let products = b.ascend("aclnnProdDim", args![x, 1, true], &ty.with_shape(axes::resized(&b.shape(x), 1, 1)))?;
    b.reshape(products, &ty.shape)
}

fn gradient<'s>(s: &'s Site<'s>, kind: Kind) -> Term<'s> {
    let ((x, y, grad), axes) = (s.usual(), s.ints("dim"));
    let kept: Shape = shape::reduced(&x.shape(), &axes, true);
    let (y, grad) = (y.with("view", &kept), grad.with("view", &kept));
    match kind {
        Kind::Sum => grad.with("expand", x.shape()),
        Kind::Mean => (grad / shape::numel(&shape::permuted(&x.shape(), &axes))).with("expand", x.shape()),
        Kind::Max | Kind::Min => {
            let is_extreme = x.with("eq", y).cast(x.dtype());
            grad / is_extreme.sum(&axes) * is_extreme
        }
        Kind::Product => {
            let factor = Factor::new(x);
            let product = s.call("aten.prod.dim_int", args![factor.nonzero, &axes, true]);
            factor.gradient(grad * product, factor.is_zero.sum(&axes))
        }
    }
}

/// A factor of a product, with its zeros set apart so that nothing is divided by them.
pub(super) struct Factor<'s> {
    pub is_zero: Term<'s>,
    pub nonzero: Term<'s>,
}

impl<'s> Factor<'s> {
    pub fn new(x: Term<'s>) -> Self {
        let is_zero = x.with("eq", 0).cast(x.dtype());
        Self { is_zero, nonzero: x + is_zero }
    }

    /// `scaled` is the product's gradient times all its nonzero factors, and `zeros` counts the others.
    pub fn gradient(&self, scaled: Term<'s>, zeros: Term<'s>) -> Term<'s> {
        zeros.with("eq", self.is_zero).select(scaled / self.nonzero, 0)
    }
}

/// `any` or `all`. Unlike in other reductions an empty list of axes means none, and bytes stay bytes.
fn quantify(b: &mut Builder, call: &Call, extreme: &str, of_nothing: bool) -> Result<Value> {
    let (x, axes) = (call.operand(), axes_of(b, call)?);
    let truths = b.cast(x, DType::Bool)?;
    let result = if call.optional("dim", Call::ints).is_some_and(|named| named.is_empty()) {
        truths
    } else if b.ty(x).numel() == 0 {
        b.full(reduced_type(b, call, &axes).shape, of_nothing, DType::Bool)?
    } else {
        b.op(extreme, args![truths, axes, call.arg("keepdim")])?
    };
    b.cast(result, if b.dtype(x) == DType::U8 { DType::U8 } else { DType::Bool })
}

/// The variance and the mean, in two passes in float32.
fn moments(b: &mut Builder, call: &Call) -> Result<Values> {
    let axes = axes_of(b, call)?;
    let ty = reduced_type(b, call, &axes);
    check!(ty.dtype.is_float(), "self", "must hold floats, not {}", ty.dtype);
    let x = b.cast(call.operand(), DType::F32)?;
    let count = shape::numel(&shape::permuted(&b.shape(x), &axes)) as f64;
    let mean = b.op("aten.mean.dim", args![x, &axes, true])?;
    let deviation = b.sub(x, mean)?;
    let squares = b.op("aten.pow", args![deviation, 2])?;
    let total = b.sum(squares, &axes, call.flag("keepdim"))?;
    let variance = b.div(total, (count - call.optional("correction", Call::float).unwrap_or(1.0)).max(0.0))?;
    let mean = b.reshape(mean, &ty.shape)?;
    [variance, mean].into_iter().map(|moment| b.cast(moment, ty.dtype)).collect()
}
