//! Rules for elementwise ops.

use jumar_ir::handles::{aten, family, group};
use jumar_ir::{Call, DType, Family, Result, Shape, Value, call, shape};

use crate::optimize::peephole::{Peephole, need};

/// `op(expand(x), y) = expand(op(x, y))`, and likewise for a filled tensor, which becomes a number where one may stand.
pub(super) fn broadcast_implicitly(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if call.operands().any(|x| matches!(p.producer(x).family(), Family::Broadcast | Family::Fill)));
    let broadcast = |whole: Shape, x| shape::broadcast("operand", &whole, &p.shape(x));
    let whole = call.operands().try_fold(Shape::new(), broadcast)?;
    let mut lean = call.clone();
    for operand in lean.operands_mut() {
        // An expand to less than the whole is cheap, and may be what lets the op run in a blocked format.
        if let Some(expand) = p.made_by(*operand, family::Broadcast).filter(|_| p.shape(*operand) == whole) {
            *operand = expand.operand();
        } else if let Some(mut fill) = p.made_by(*operand, family::Fill).filter(|_| p.rank(*operand) > 0) {
            fill.set(family::Fill::size, Shape::new())?;
            *operand = p.apply(fill)?;
        }
    }
    fill_as_number(p, &mut lean)?;
    need!(if lean != *call);
    let result = p.apply(lean)?;
    p.expand(result, &whole).map(Some)
}

fn fill_as_number(p: &Peephole, call: &mut Call) -> Result<()> {
    use group::PrefersNumber;
    let Some(mut op) = call.view_mut(PrefersNumber) else { return Ok(()) };
    let number = |tensor: Value| {
        let fill = p.made_by(tensor, family::Fill)?;
        fill.dtype().is_float().then(|| fill.fill_value().rounded_to(fill.dtype()))
    };
    let Some(other) = op.other().as_value() else { return Ok(()) };
    if let Some(number) = number(other) {
        op.set(PrefersNumber::other, number)?;
    } else if let Some(number) = number(op.self_()).filter(|_| op.commutes()) {
        op.set(PrefersNumber::self_, other)?;
        op.set(PrefersNumber::other, number)?;
    }
    Ok(())
}

/// `x - 0 = x * 1 = x / 1 = x ^ 1 = x`, and `x + 0 = x` for integers. In floats that turns -0 into 0, which `1 / x` and
/// `atan2` can tell apart.
pub(super) fn drop_neutral(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let number = need!(call.args().nth(1).and_then(|other| other.as_scalar())).as_f64();
    let adds_nothing = |term: f64| term == 0.0 && (term.is_sign_negative() || !p.dtype(call.operand()).is_float());
    let is_neutral = if let Some(add) = call.view(aten::Add) {
        adds_nothing(number * add.alpha())
    } else if let Some(sub) = call.view(aten::Sub) {
        adds_nothing(-number * sub.alpha())
    } else {
        call.is(aten::Mul | aten::Div | aten::Pow) && number == 1.0
    };
    Ok(is_neutral.then(|| call.operand()))
}

/// `(x * a) * b = x * (a * b)` for numbers up to 1 in size, whose product the dtype can hold. With a larger one, either
/// side could overflow or vanish where the other does not.
pub(super) fn merge_factors(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let outer = need!(call.view(aten::Mul));
    need!(if p.dtype(outer.self_()).is_float() && p.is_private(outer.self_()));
    let inner = need!(p.made_by(outer.self_(), aten::Mul));
    let (first, second) = (need!(inner.other().as_scalar()).as_f64(), need!(outer.other().as_scalar()).as_f64());
    let smallest_normal = if p.dtype(call.operand()) == DType::F16 { 6.2e-5 } else { 1.2e-38 };
    need!(if first.abs() <= 1.0 && second.abs() <= 1.0 && (first * second).abs() >= smallest_normal);
    p.make(call!(aten::Mul(inner.operand(), first * second))).map(Some)
}
