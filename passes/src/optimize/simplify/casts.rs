//! Rules for casts. A narrowing that is widened again stays, since that is how a user quantises.

use jumar_ir::handles::{aten, family};
use jumar_ir::{Call, DType, Graph, Result, Stage, Value};

use crate::optimize::peephole::{Peephole, need, operand_of, with_operand};

fn widens(from: DType, to: DType) -> bool {
    from.is_float() && from != to && to.holds(from)
}

/// The narrower floats that `value` holds, perhaps in another shape.
pub(crate) fn before_widening(graph: &Graph, value: Value) -> Option<Value> {
    let cast = operand_of(graph, value, family::Reshape).unwrap_or(value);
    operand_of(graph, cast, family::Cast).filter(|&source| widens(graph.dtype(source), graph.dtype(value)))
}

/// `call` on what its operands were widened from, if all were widened from `dtype`.
fn on_narrow_operands(p: &mut Peephole, call: &Call, dtype: DType) -> Result<Option<Value>> {
    need!(if call.operands().all(|operand| before_widening(p, operand).is_some_and(|x| p.dtype(x) == dtype)));
    let mut call = call.clone();
    for operand in call.operands_mut() {
        let (source, shape) = (need!(before_widening(p, *operand)), p.shape(*operand));
        *operand = p.reshape(source, &shape)?;
    }
    p.apply(call).map(Some)
}

/// `cast(widen(x)) = cast(x)`, unless only the AI CPU has that cast.
pub(super) fn merge_casts(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let dtype = need!(call.view(family::Cast)).dtype();
    let (source, shape) = (need!(before_widening(p, call.operand())), p.shape(call.operand()));
    let source = p.reshape(source, &shape)?;
    need!(if p.is_no_dearer(&with_operand(call, source), &[call]));
    p.cast(source, dtype).map(Some)
}

/// `cast(full(c)) = full(c)` between floats.
pub(super) fn cast_fill(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let mut fill = need!(p.made_by(call.operand(), family::Fill));
    let dtype = need!(call.view(family::Cast)).dtype();
    need!(if fill.dtype().is_float() && dtype.is_float());
    fill.set(family::Fill::fill_value, fill.fill_value().rounded_to(fill.dtype()))?;
    fill.set(family::Fill::dtype, dtype)?;
    p.apply(fill).map(Some)
}

/// `cast(move(x)) = move(cast(x))` where that moves or casts fewer bytes, or is free and lets the cast meet its source.
pub(super) fn cast_before_moving(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (moved, dtype) = (call.operand(), need!(call.view(family::Cast)).dtype());
    let permutes_less = p.producer(moved).is(family::Permute) && widens(dtype, p.dtype(moved));
    need!(if (permutes_less || p.producer(moved).is(family::Reshape | family::Broadcast)) && p.is_private(moved));
    let movement = p.producer(moved).call.clone();
    let cast = p.cast(movement.operand(), dtype)?;
    p.apply_to(&movement, cast).map(Some)
}

/// `move(widen(x)) = widen(move(x))`
pub(super) fn widen_after_moving(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (wide, narrow) = (p.dtype(call.operand()), p.dtype(need!(before_widening(p, call.operand()))));
    need!(if call.operands().all(|operand| p.is_private(operand)));
    let moved = need!(on_narrow_operands(p, call, narrow)?);
    p.cast(moved, wide).map(Some)
}

/// `narrow(op(widen(x))) = op(x)` for ops whose 16-bit kernels round only once.
pub(super) fn compute_narrow(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (wide, dtype) = (call.operand(), need!(call.view(family::Cast)).dtype());
    need!(if p.producer(wide).rounds_once() && p.is_private(wide));
    let op = p.producer(wide).call.clone();
    // Subtracting a row's maximum in float16 can set the 910A's overflow flag, which counts in the backward stage.
    need!(if !op.is(aten::Softmax) || dtype != DType::F16 || p.stage() != Stage::Backward);
    // A number would be rounded on its way in.
    need!(if op.args().filter_map(|arg| arg.as_scalar()).all(|n| n.rounded_to(dtype).as_f64() == n.as_f64()));
    on_narrow_operands(p, &op, dtype)
}

/// `widen(narrow(x)) = x` if `x` is the float32 gradient of a narrow convolution's weight or bias. That narrowing is
/// there only because ATen gives a gradient the dtype of its operands.
pub(super) fn keep_accumulator(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let accumulator = need!(operand_of(p, call.operand(), family::Cast));
    let sum = p.producer(operand_of(p, accumulator, family::Reshape).unwrap_or(accumulator));
    need!(if sum.op().gives_accumulator());
    let dtype = need!(call.view(family::Cast)).dtype();
    let is_round_trip = p.dtype(accumulator) == dtype && p.dtype(sum.operand()) == p.dtype(call.operand());
    Ok(is_round_trip.then_some(accumulator))
}
