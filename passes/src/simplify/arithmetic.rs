//! Rules for elementwise ops.

use jumar_ir::{Arg, Call, DType, Family, Result, Shape, Value, args, shape};

use super::casts::rounded;
use crate::peephole::{Peephole, need};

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
    let commutes = match call.op().name() {
        "aten.mul" => true,
        "aten.add" => call.float("alpha") == 1.0,
        "aten.sub" | "aten.div" => false,
        _ => return Ok(()),
    };
    let number = |arg: Arg| {
        let fill = p.made_by(arg.as_value()?, Family::Fill)?;
        fill.dtype("dtype").is_float().then(|| rounded(fill.scalar("fill_value"), fill.dtype("dtype")))
    };
    if let Some(number) = number(call.arg("other")) {
        call.set("other", number)?;
    } else if let (Some(number), Some(other)) = (number(call.arg("self")), call.arg("other").as_value())
        && commutes
    {
        call.set("self", other)?;
        call.set("other", number)?;
    }
    Ok(())
}

/// `x + 0 = x - 0 = x * 1 = x / 1 = x ^ 1 = x`. Only the sign of a zero can differ.
pub(super) fn drop_neutral(_: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let neutral = match call.op().name() {
        "aten.add" | "aten.sub" if call.float("alpha").is_finite() => 0.0,
        "aten.mul" | "aten.div" | "aten.pow" => 1.0,
        _ => return Ok(None),
    };
    Ok(call
        .args()
        .nth(1)
        .and_then(|other| other.as_scalar())
        .filter(|number| number.as_f64() == neutral)
        .map(|_| call.operand()))
}

/// `(x * a) * b = x * (a * b)` for numbers whose product the dtype can hold.
pub(super) fn merge_factors(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let factor = |call: &Call| call.arg("other").as_scalar().map(|number| number.as_f64());
    need!(if call.op().name() == "aten.mul" && p.dtype(call.operand()).is_float() && p.is_private(call.operand()));
    let inner = need!(p.made_by_op(call.operand(), "aten.mul"));
    let product = need!(factor(&inner)) * need!(factor(call));
    let normal = if p.dtype(call.operand()) == DType::F16 { 6.2e-5..6.5e4 } else { 1.2e-38..3.3e38 };
    need!(if normal.contains(&product.abs()));
    p.op("aten.mul", args![inner.operand(), product]).map(Some)
}
