//! What each node needs in padding lanes, and what it leaves there.

use jumar_ir::{Arg, Call, Chip, Family, Format, Generation, Graph, Node, Padding, PaddingRule, Scalar, TensorType};
use smallvec::SmallVec;

/// The worst that `node` accepts in the padding of the tensor that it reads at `slot`.
pub(super) fn tolerated(graph: &Graph, node: &Node, slot: usize) -> Padding {
    match node.op().padding_rule() {
        // A view of the whole storage turns padding into elements.
        _ if node.family() == Family::Reshape && node.types[0].numel() > graph.ty(node.operand()).numel() => {
            Padding::Zero
        }
        PaddingRule::MatMul if slot == 0 => Padding::Finite,
        PaddingRule::Masks => Padding::Finite,
        PaddingRule::Unknown | PaddingRule::Sums | PaddingRule::MatMul => Padding::Zero,
        _ => Padding::Junk,
    }
}

/// `ty` in `format`, as `call` leaves it. Each of `operands` is what a tensor's padding holds, or `None` for a plain one.
pub(super) fn result(
    call: &Call,
    operands: &[Option<Padding>],
    ty: &TensorType,
    format: Format,
    chip: &Chip,
) -> TensorType {
    let mut result = ty.with_format(format);
    if result.is_padded() {
        result.padding = left(call, operands, chip);
    }
    result
}

fn left(call: &Call, operands: &[Option<Padding>], chip: &Chip) -> Padding {
    let worst = operands.iter().flatten().copied().max().unwrap_or(Padding::Zero);
    match call.op().padding_rule() {
        PaddingRule::Sums => Padding::Zero,
        PaddingRule::Masks => Padding::Finite,
        PaddingRule::MatMul | PaddingRule::Moves => worst,
        _ if matches!(call.op().family(), Family::Elementwise | Family::Cast) => left_lanewise(call, operands, chip),
        PaddingRule::KeepsZero if worst == Padding::Zero => Padding::Zero,
        _ => Padding::Junk,
    }
}

/// Finite junk that is computed on again may overflow, unless the chip saturates.
fn left_lanewise(call: &Call, operands: &[Option<Padding>], chip: &Chip) -> Padding {
    let host = |arg: &Arg| if let Arg::Literal(literal) = arg { literal.elements().next() } else { None };
    let known = || call.known_args().map(|(_, arg)| arg);
    let numbers: SmallVec<[f64; 2]> = known().filter_map(host).map(Scalar::as_f64).collect();
    let attrs = known().filter_map(Arg::as_scalar).map(Scalar::as_f64);
    let is_finite = numbers.iter().copied().chain(attrs).all(f64::is_finite);
    let has = |padding| operands.contains(&Some(padding));
    let all_zero = operands.iter().all(|&operand| operand == Some(Padding::Zero));
    let only_scales = call.op().family() == Family::Cast || call.op().padding_rule() == PaddingRule::Product;
    match (call.op().padding_rule(), &numbers[..]) {
        (PaddingRule::Clamps, &[low, high]) if all_zero && low <= 0.0 && high >= 0.0 => Padding::Zero,
        _ if !is_finite || has(Padding::Junk) => Padding::Junk,
        (PaddingRule::Product, _) if has(Padding::Zero) => Padding::Zero,
        (PaddingRule::Quotient, &[divisor]) if all_zero && divisor != 0.0 && call.arg("x1").as_value().is_some() => {
            Padding::Zero
        }
        (PaddingRule::KeepsZero, _) if all_zero && numbers.iter().all(|&number| number == 0.0) => Padding::Zero,
        (PaddingRule::KeepsZero | PaddingRule::Clamps | PaddingRule::Shifts, _) if all_zero => Padding::Finite,
        _ if only_scales && chip.generation == Generation::Ascend910 => Padding::Finite,
        _ => Padding::Junk,
    }
}
