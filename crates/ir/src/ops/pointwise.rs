//! What all elementwise ops share: PyTorch's type promotion and broadcasting, and operands fit for the device.

use super::axes::{self, DEVICE_RANK};
use super::precision::is_half;
use crate::builder::Twins;
use crate::facts::Autocast;
use crate::handles::ascend;
use crate::shape::{self, Shape};
use crate::{Arg, Args, Builder, Call, DType, Family, Graph, OpDef, Result, Scalar, TensorType, Value, Values, check};

/// The operand that selects rather than computes, and so takes no part in promotion.
const CONDITION: &str = "condition";

/// How an op chooses the dtype that it computes in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Promotion {
    /// The operands' common dtype.
    Common,
    /// The common dtype, or float32 in place of an integer one.
    Float,
    /// The common dtype, with a bool result.
    Comparison,
    /// The common dtype, which must be an integer one or bool.
    Bits,
}

/// An elementwise primitive. `lower` gets operands of one dtype, of which the first is a tensor.
pub(super) fn pointwise(
    signature: &'static str,
    promotion: Promotion,
    lower: impl Fn(&mut Builder, &Call, &TensorType) -> Result<Value> + Send + Sync + 'static,
) -> OpDef {
    OpDef::primitive(
        signature,
        move |g, call| infer(g, call, promotion),
        move |b, call, types| {
            let (call, ty) = align(b, call, &types[0])?;
            let result = lower(b, &call, &ty)?;
            let result = b.expand(result, &ty.shape)?;
            b.reshape(result, &types[0].shape)
        },
    )
    .normalized(move |b, call| promote(b, call, promotion))
    .family(Family::Elementwise)
    .autocast(Autocast::Follow)
}

/// An elementwise primitive that is one vendor op on the same operands.
pub(super) fn direct(signature: &'static str, promotion: Promotion, twins: Twins) -> OpDef {
    pointwise(signature, promotion, move |b, call, ty| b.either(twins, operands(call), ty))
}

/// The operands of a call, as the inputs of a vendor op.
pub(super) fn operands(call: &Call) -> Args {
    Args::new(promoted_names(call).map(|name| call.arg(name)).collect(), Vec::new())
}

/// Like [`operands`], for aclnn's sum, product and quotient. Their kernels widen a 16-bit operand beside a float32 one.
pub(super) fn unwidened_operands(b: &Builder, call: &Call) -> Args {
    let mut given = operands(call);
    let source = |operand: &Arg| {
        let cast = b.producer(operand.as_value()?).view(ascend::AclnnCast)?;
        Some(cast.operand()).filter(|&source| is_half(b.dtype(source)))
    };
    if b.uses_aclnn() && call.operands().filter(|&operand| b.dtype(operand) == DType::F32).count() == 2 {
        let widened = given.positional.iter_mut().filter_map(|operand| Some((source(operand)?, operand)));
        if let Some((source, operand)) = widened.max_by_key(|(source, _)| b.ty(*source).numel()) {
            *operand = source.into();
        }
    }
    given
}

/// PyTorch's `result_type`: a tensor with axes outranks one without, which outranks a number, unless the lesser is
/// of a higher kind (bool, integer, float).
pub(super) fn result_type(g: &Graph, operands: impl IntoIterator<Item = Arg>) -> DType {
    let mut by_priority = [None::<DType>; 3];
    for operand in operands {
        let (priority, dtype) = match operand {
            Arg::Value(value) => (usize::from(g.rank(value) == 0), g.dtype(value)),
            Arg::Scalar(number) => (2, number.dtype()),
            _ => continue,
        };
        by_priority[priority] = Some(by_priority[priority].map_or(dtype, |known| known.promote(dtype)));
    }
    let kind = |dtype: DType| u8::from(dtype != DType::Bool) + u8::from(dtype.is_float());
    let combine = |greater, lesser| if kind(lesser) > kind(greater) { lesser } else { greater };
    by_priority.into_iter().flatten().reduce(combine).unwrap_or(DType::F32)
}

/// `number` as the kind of number that `dtype` holds, at full precision.
pub(super) fn of_kind(number: Scalar, dtype: DType) -> Scalar {
    match dtype {
        DType::Bool => Scalar::Bool(number.as_f64() != 0.0),
        _ if dtype.is_float() => Scalar::Float(number.as_f64()),
        _ => Scalar::Int(number.as_i64()),
    }
}

/// A tensor or a number as a tensor of `dtype`.
pub(super) fn as_tensor(b: &mut Builder, operand: Arg, dtype: DType) -> Result<Value> {
    match operand.as_value() {
        Some(tensor) => b.cast(tensor, dtype),
        None => b.full([], operand.as_scalar().unwrap_or(Scalar::Int(0)), dtype),
    }
}

/// Casts the operands to the dtype that the op computes in.
pub(super) fn promote(b: &mut Builder, call: &mut Call, promotion: Promotion) -> Result<Option<Values>> {
    let names: Vec<_> = promoted_names(call).collect();
    let common = result_type(b, names.iter().map(|name| call.arg(name)));
    let dtype = if promotion == Promotion::Float && !common.is_float() { DType::F32 } else { common };
    check!(promotion != Promotion::Bits || !dtype.is_float(), names[0], "must hold integers or bools, not {dtype}");
    for (position, name) in names.into_iter().enumerate() {
        let operand: Arg = match call.arg(name) {
            Arg::Scalar(number) if position > 0 => of_kind(number, dtype).into(),
            operand => as_tensor(b, operand, dtype)?.into(),
        };
        call.set(name, operand)?;
    }
    Ok(None)
}

/// Like [`promote`], for a product or a quotient: a scalar on the right scales 16-bit floats in float32, as in PyTorch.
pub(super) fn promote_scaling(b: &mut Builder, call: &mut Call, promotion: Promotion) -> Result<Option<Values>> {
    let dtype = result_type(b, call.args().take(2));
    let would_round = |&factor: &Value| is_half(dtype) && !dtype.holds(b.dtype(factor));
    let Some(factor) = call.arg("other").as_value().filter(would_round) else { return promote(b, call, promotion) };
    if let Some(number) = known_number(b, factor) {
        call.set("other", number)?;
    } else if widen_for_scalar(b, call)?.is_some() {
        let wide = b.apply(call.clone())?[0];
        return Ok(Some(b.cast(wide, dtype)?.into()));
    }
    promote(b, call, promotion)
}

/// If a call would give 16-bit floats and `other` has one element, makes it a float32 call and returns that 16-bit dtype.
pub(super) fn widen_for_scalar(b: &mut Builder, call: &mut Call) -> Result<Option<DType>> {
    let (dtype, factor) = (result_type(b, call.args().take(2)), call.arg("other").as_value());
    if !is_half(dtype) || factor.is_some_and(|factor| b.ty(factor).numel() != 1) {
        return Ok(None);
    }
    let narrow = as_tensor(b, call.arg("self"), dtype)?;
    call.set("self", b.cast(narrow, DType::F32)?)?;
    if let Some(factor) = factor {
        call.set("other", b.cast(factor, DType::F32)?)?;
    }
    Ok(Some(dtype))
}

/// The number in a tensor without axes, if the graph holds it.
fn known_number(g: &Graph, x: Value) -> Option<Scalar> {
    let node = Some(g.producer(x)).filter(|_| g.rank(x) == 0)?;
    match node.family() {
        Family::Constant => node.literal("value").elements().next(),
        Family::Fill if node.has("fill_value") => Some(node.scalar("fill_value").rounded_to(g.dtype(x))),
        _ => None,
    }
}

fn promoted_names(call: &Call) -> impl Iterator<Item = &'static str> {
    let given =
        call.op().params().iter().zip(call.args()).filter(|(param, arg)| param.is_tensor() && *arg != Arg::None);
    given.map(|(param, _)| param.name).filter(|&name| name != CONDITION)
}

fn infer(g: &Graph, call: &Call, promotion: Promotion) -> Result<TensorType> {
    let (mut result, mut dtype) = (Shape::new(), DType::Bool);
    for (param, arg) in call.op().params().iter().zip(call.args()) {
        let Some(ty) = arg.as_value().map(|operand| g.ty(operand)) else { continue };
        result = shape::broadcast(param.name, &result, &ty.shape)?;
        if param.name == CONDITION {
            check!(ty.dtype == DType::Bool, CONDITION, "must be bool, not {}", ty.dtype);
        } else if promotion != Promotion::Comparison {
            dtype = ty.dtype;
        }
    }
    Ok(TensorType::new(dtype, result))
}

/// Merges axes past the device's rank, and gives a feature map's broadcast operands the shapes with which it can stay
/// blocked: its own rank, or none for one element.
fn align(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<(Call, TensorType)> {
    let mut call = call.clone();
    if ty.rank() > DEVICE_RANK {
        let shapes: Vec<Shape> = call.operands().map(|x| shape::with_rank(&b.shape(x), ty.rank())).collect();
        let runs = axes::runs(&ty.shape, |axis| shapes.iter().map(|shape| shape[axis] == 1).collect::<Vec<_>>());
        for (operand, shape) in call.operands_mut().zip(&shapes) {
            *operand = b.reshape(*operand, axes::merged(shape, &runs))?;
        }
        return Ok((call, ty.with_shape(axes::merged(&ty.shape, &runs))));
    }
    if matches!(ty.rank(), 4 | 5) && !b.uses_aclnn() {
        for operand in call.operands_mut() {
            let is_number = b.ty(*operand).numel() == 1 && ty.numel() > 1;
            let shape = if is_number { Shape::new() } else { shape::with_rank(&b.shape(*operand), ty.rank()) };
            *operand = b.reshape(*operand, shape)?;
        }
    }
    Ok((call, ty.clone()))
}
