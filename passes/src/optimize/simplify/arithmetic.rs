//! Rules for elementwise ops.

use jumar_ir::{Arg, Call, DType, Family, Result, Shape, Value, args, shape};

use crate::optimize::peephole::{Peephole, need};

/// `op(expand(x), y) = expand(op(x, y))`, and likewise for a filled tensor, which becomes a number where one may stand.
pub(super) fn broadcast_implicitly(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if call.operands().any(|x| matches!(p.producer(x).family(), Family::Broadcast | Family::Fill)));
    let whole = call.operands().try_fold(Shape::new(), |whole, x| shape::broadcast("other", &whole, &p.shape(x)))?;
    let mut lean = call.clone();
    for operand in lean.operands_mut() {
        // An expand to less than the whole is cheap, and may be what lets the op run in a blocked format.
        if let Some(expand) = p.made_by(*operand, Family::Broadcast).filter(|_| p.shape(*operand) == whole) {
            *operand = expand.operand();
        } else if let Some(mut fill) = p.made_by(*operand, Family::Fill).filter(|_| p.rank(*operand) > 0) {
            fill.set("size", Shape::new())?;
            *operand = p.apply(fill)?;
        }
    }
    fill_as_number(p, &mut lean)?;
    need!(if lean != *call);
    let result = p.apply(lean)?;
    p.expand(result, &whole).map(Some)
}

fn fill_as_number(p: &Peephole, call: &mut Call) -> Result<()> {
    if !call.op().prefers_number() {
        return Ok(());
    }
    let number = |arg: Arg| {
        let fill = p.made_by(arg.as_value()?, Family::Fill)?;
        fill.dtype("dtype").is_float().then(|| fill.scalar("fill_value").rounded_to(fill.dtype("dtype")))
    };
    if let Some(number) = number(call.arg("other")) {
        call.set("other", number)?;
    } else if let (Some(number), Some(other)) = (number(call.arg("self")), call.arg("other").as_value())
        && call.commutes()
    {
        call.set("self", other)?;
        call.set("other", number)?;
    }
    Ok(())
}

/// `x - 0 = x * 1 = x / 1 = x ^ 1 = x`, and `x + 0 = x` for integers. In floats that turns -0 into 0, which `1 / x` and
/// `atan2` can tell apart.
pub(super) fn drop_neutral(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let number = need!(call.args().nth(1).and_then(|other| other.as_scalar())).as_f64();
    let adds_nothing = |term: f64| term == 0.0 && (term.is_sign_negative() || !p.dtype(call.operand()).is_float());
    let is_neutral = match call.op().name() {
        "aten.add" => adds_nothing(number * call.float("alpha")),
        "aten.sub" => adds_nothing(-number * call.float("alpha")),
        "aten.mul" | "aten.div" | "aten.pow" => number == 1.0,
        _ => false,
    };
    Ok(is_neutral.then(|| call.operand()))
}

/// `(x * a) * b = x * (a * b)` for numbers up to 1 in size, whose product the dtype can hold. With a larger one, either
/// side could overflow or vanish where the other does not.
pub(super) fn merge_factors(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let factor = |call: &Call| call.arg("other").as_scalar().map(|number| number.as_f64());
    need!(if call.op().name() == "aten.mul" && p.dtype(call.operand()).is_float() && p.is_private(call.operand()));
    let inner = need!(p.made_by_op(call.operand(), "aten.mul"));
    let (first, second) = (need!(factor(&inner)), need!(factor(call)));
    let smallest_normal = if p.dtype(call.operand()) == DType::F16 { 6.2e-5 } else { 1.2e-38 };
    need!(if first.abs() <= 1.0 && second.abs() <= 1.0 && (first * second).abs() >= smallest_normal);
    p.op("aten.mul", args![inner.operand(), first * second]).map(Some)
}
