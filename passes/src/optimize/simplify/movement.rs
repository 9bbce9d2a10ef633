//! Rules for ops that only move data.

use jumar_ir::{Call, Family, Result, Value, args};

use crate::optimize::peephole::{Peephole, need};

/// Joins of more parts stay nested, so that a long chain of them takes linear time.
const MAX_MERGED_PARTS: usize = 32;

/// `view(view(x)) = view(x)`
pub(crate) fn merge_views(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let inner = need!(p.made_by(call.operand(), Family::Reshape));
    p.reshape(inner.operand(), &call.ints("size")).map(Some)
}

/// `view(cast(view(x))) = view(cast(x))`
pub(crate) fn merge_views_across_cast(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let cast = need!(p.made_by(call.operand(), Family::Cast).filter(|_| p.is_private(call.operand())));
    let inner = need!(p.made_by(cast.operand(), Family::Reshape));
    let cast = p.apply_to(&cast, inner.operand())?;
    p.reshape(cast, &call.ints("size")).map(Some)
}

/// `expand(expand(x)) = expand(x)`
pub(super) fn merge_expands(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let inner = need!(p.made_by(call.operand(), Family::Broadcast));
    p.expand(inner.operand(), &call.ints("size")).map(Some)
}

/// `move(full(c)) = full(c)`
pub(super) fn refill(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let mut fill = need!(p.made_by(call.operand(), Family::Fill));
    let moved = p.builder().apply(call.clone())?[0];
    fill.set("size", p.shape(moved))?;
    p.apply(fill).map(Some)
}

/// `cat(cat(a, b), c) = cat(a, b, c)`
pub(super) fn merge_concats(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let mut parts = Vec::new();
    for part in call.operands() {
        match p.made_by(part, Family::Concat).filter(|inner| inner.int("dim") == call.int("dim") && p.is_private(part))
        {
            Some(inner) => parts.extend(inner.operands()),
            None => parts.push(part),
        }
    }
    need!(if parts.len() > call.operands().count() && parts.len() <= MAX_MERGED_PARTS);
    p.op("aten.cat", args![parts, call.arg("dim")]).map(Some)
}

/// `spread(a, i..j) + spread(b, j..k) = spread(cat(a, b), i..k)`, where `spread` is the gradient of a slice.
pub(super) fn join_slices(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if call.op().name() == "aten.add" && call.float("alpha") == 1.0);
    let spread = |name| p.made_by_op(call.arg(name).as_value()?, "aten.slice_backward").filter(|s| s.int("step") == 1);
    let mut spreads = [need!(spread("self")), need!(spread("other"))];
    spreads.sort_by_key(|spread| spread.int("start"));
    let [mut first, second] = spreads;
    let alike = ["input_sizes", "dim"].iter().all(|name| first.arg(name) == second.arg(name));
    need!(if alike && first.int("end") == second.int("start"));
    let joined = p.op("aten.cat", args![vec![first.operand(), second.operand()], first.arg("dim")])?;
    first.set("end", second.arg("end"))?;
    p.apply_to(&first, joined).map(Some)
}
