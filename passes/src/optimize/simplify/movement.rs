//! Rules for ops that only move data.

use jumar_ir::handles::{aten, family, prim};
use jumar_ir::{Call, Result, Value, call};

use crate::optimize::peephole::{Peephole, need};

/// Joins of more parts stay nested, so that a long chain of them takes linear time.
const MAX_MERGED_PARTS: usize = 32;

/// `view(view(x)) = view(x)`
pub(crate) fn merge_views(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let inner = need!(p.made_by(call.operand(), family::Reshape));
    p.reshape(inner.operand(), &need!(call.view(family::Reshape)).size()).map(Some)
}

/// `view(cast(view(x))) = view(cast(x))`
pub(crate) fn merge_views_across_cast(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let cast = need!(p.made_by(call.operand(), family::Cast).filter(|_| p.is_private(call.operand())));
    let inner = need!(p.made_by(cast.operand(), family::Reshape));
    let cast = p.apply_to(&cast, inner.operand())?;
    p.reshape(cast, &need!(call.view(family::Reshape)).size()).map(Some)
}

/// `expand(expand(x)) = expand(x)`
pub(super) fn merge_expands(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let inner = need!(p.made_by(call.operand(), family::Broadcast));
    p.expand(inner.operand(), &need!(call.view(family::Broadcast)).size()).map(Some)
}

/// `move(full(c)) = full(c)`
pub(super) fn refill(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let mut fill = need!(p.made_by(call.operand(), family::Fill));
    let moved = p.builder().apply(call.clone())?[0];
    fill.set(family::Fill::size, p.shape(moved))?;
    p.apply(fill).map(Some)
}

/// `cat(cat(a, b), c) = cat(a, b, c)`
pub(super) fn merge_concats(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (axis, mut parts) = (need!(call.view(family::Concat)).dim(), Vec::new());
    for part in call.operands() {
        match p.made_by(part, family::Concat).filter(|inner| inner.dim() == axis && p.is_private(part)) {
            Some(inner) => parts.extend(inner.operands()),
            None => parts.push(part),
        }
    }
    need!(if parts.len() > call.operands().count() && parts.len() <= MAX_MERGED_PARTS);
    p.make(call!(aten::Cat(parts, axis))).map(Some)
}

/// `spread(a, i..j) + spread(b, j..k) = spread(cat(a, b), i..k)`, where `spread` is the gradient of a slice.
pub(super) fn join_slices(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let add = need!(call.view(aten::Add).filter(|add| add.alpha() == 1.0));
    let spread = |addend| p.made_by(addend, aten::SliceBackward).filter(|spread| spread.step() == 1);
    let mut spreads = [need!(spread(add.self_())), need!(add.other().as_value().and_then(spread))];
    spreads.sort_by_key(|spread| spread.start());
    let [first, second] = spreads;
    let are_alike = first.input_sizes() == second.input_sizes() && first.dim() == second.dim();
    need!(if are_alike && first.end() == second.start());
    let joined = p.make(call!(aten::Cat(vec![first.operand(), second.operand()], first.dim())))?;
    let whole = first.with(aten::SliceBackward::end, second.end())?;
    p.apply_to(&whole, joined).map(Some)
}

/// `channel_sum(max_pool_backward(g)) = channel_sum(g)`, since each element of `g` goes to one place in its channel. A
/// dilated window may lie wholly in the padding.
pub(super) fn sum_before_unpooling(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if call.is(prim::ChannelSum));
    let unpooled = need!(p.made_by(call.operand(), prim::MaxPoolBackward));
    need!(if unpooled.dilation().is_none_or(|steps| steps.iter().all(|&step| step == 1)));
    p.apply_to(call, unpooled.operand()).map(Some)
}
