//! What each node needs in padding lanes, and what it leaves there.
//!
//! Any real element may be Inf, NaN, zero or huge. Padding must still change no real result, and on a chip with an
//! overflow flag it must not set that flag where the real lanes would not.

use jumar_ir::handles::{ascend, vendor};
use jumar_ir::{Arg, Call, Chip, DType, Family, Format, Graph, Node, PaddingRule, TensorType};

use super::lanes::{Lanes, Tolerance};
use super::lanewise::Lanewise;

/// The worst that `node` accepts in the padding of the tensor that it reads at `slot`.
pub(super) fn tolerated(graph: &Graph, node: &Node, slot: usize, chip: &Chip) -> Tolerance {
    let is_float = || node.operands().nth(slot).is_some_and(|operand| graph.dtype(operand).is_float());
    match node.op().padding_rule() {
        // A view of the whole storage turns padding into elements.
        _ if node.family() == Family::Reshape && node.types[0].numel() > graph.ty(node.operand()).numel() => {
            Tolerance::of_output(graph.ty(node.operand()).format)
        }
        PaddingRule::MatMul if slot == 0 => Tolerance::Fractions,
        PaddingRule::Masks => Tolerance::Small,
        PaddingRule::Sums if gives_a_filter_for_each_channel(node, slot) && !chip.capabilities().saturates => {
            Tolerance::Anything
        }
        PaddingRule::Unknown | PaddingRule::Sums | PaddingRule::MatMul => Tolerance::Zero,
        PaddingRule::Moves => Tolerance::Anything,
        // The rest keep each lane to itself, so only the flag can tell what they meet.
        _ if !chip.capabilities().saturates || !is_float() => Tolerance::Anything,
        _ if Lanewise::of(node).is_some_and(|op| op.is_finite_on_small_lanes(graph)) => Tolerance::SmallIfFinite,
        _ => Tolerance::ZeroIfFinite,
    }
}

/// Whether the tensor at `slot` is a convolution's gradient, each channel of which reaches only its own filter's.
fn gives_a_filter_for_each_channel(node: &Node, slot: usize) -> bool {
    let is_dense = node.view(ascend::Conv2DBackpropFilter).is_some_and(|op| op.groups().is_none_or(|it| it == 1));
    is_dense && slot + 1 == node.operands().count()
}

/// Whether `node` accepts `lanes` there. Every node accepts zeros, which is what most padding holds.
pub(super) fn accepts(graph: &Graph, node: &Node, slot: usize, lanes: Lanes, chip: &Chip) -> bool {
    lanes == Lanes::Zero || tolerated(graph, node, slot, chip).admits(lanes)
}

/// Whether even zeros in its padding may set the chip's overflow flag, as in a logarithm.
pub(super) fn may_set_the_flag(node: &Node, chip: &Chip) -> bool {
    chip.capabilities().saturates
        && match node.op().padding_rule() {
            PaddingRule::Unknown | PaddingRule::Dirties => true,
            _ => Lanewise::of(node).is_some_and(|op| op.overflows_on_zeros()),
        }
}

/// What `node` leaves in its result of type `ty`, stored in `format`. An operand is `None` if it is plain.
pub(super) fn result(node: &Node, operands: &[Option<Lanes>], ty: &TensorType, format: Format, chip: &Chip) -> Lanes {
    let is_padded = ty.with_format(format).is_padded();
    if is_padded { left(node, operands, ty, chip) } else { Lanes::Zero }.or_as_stated(ty)
}

fn left(node: &Node, operands: &[Option<Lanes>], ty: &TensorType, chip: &Chip) -> Lanes {
    if let Some(op) = Lanewise::of(node) {
        return op.leaves(operands);
    }
    let found = operands.iter().flatten().copied().fold(Lanes::Zero, Lanes::join);
    match (node.op().padding_rule(), found) {
        (PaddingRule::Moves, _) => found,
        (PaddingRule::Masks, _) => Lanes::Fractions,
        (PaddingRule::Sums | PaddingRule::MatMul, _) => left_by_product(node, found, ty, chip),
        (PaddingRule::KeepsZero, Lanes::Zero) => Lanes::Zero,
        (PaddingRule::Normalizes | PaddingRule::Rescales, _) if divides_by_zero(node) => Lanes::Junk,
        // One element that is not finite spoils the statistics, and so the whole of each real channel.
        (PaddingRule::Normalizes, Lanes::ZeroIfFinite) if ty.rank() > 1 && !chip.capabilities().saturates => {
            Lanes::Zero
        }
        (PaddingRule::Normalizes | PaddingRule::Rescales, _) if found.is_zero_if_finite() => found,
        _ => Lanes::Junk,
    }
}

/// The padding of one operand meets the real elements of the other, which may be Inf.
fn left_by_product(node: &Node, found: Lanes, ty: &TensorType, chip: &Chip) -> Lanes {
    let is_matmul = node.family() == Family::MatMul;
    let has_padded_rows = || ty.shape.iter().rev().nth(1).is_some_and(|rows| rows % Format::lanes(DType::F16) != 0);
    // A bias is added to every stored row.
    let is_zero = found == Lanes::Zero && !(adds_bias(node) && has_padded_rows());
    match (is_zero, chip.capabilities().saturates) {
        (true, true) => Lanes::Zero,
        (true, false) => Lanes::ZeroIfFinite,
        (false, true) if is_matmul => Lanes::any_finite(ty.dtype),
        (false, true) => found,
        (false, false) => Lanes::Junk,
    }
}

/// Whether it is a matrix product with a bias, on the device or on the host.
pub(super) fn adds_bias(call: &Call) -> bool {
    call.view(vendor::MatMul).and_then(|product| product.bias()).is_some_and(|bias| bias != Arg::None)
}

/// Whether a norm has nothing to add to the variance of a padded channel, which is zero.
fn divides_by_zero(norm: &Call) -> bool {
    let epsilon = norm.view(vendor::BatchNorm).and_then(|norm| norm.epsilon());
    epsilon.is_some_and(|epsilon| !(f32::MIN_POSITIVE..=f32::MAX).contains(&(epsilon as f32)))
}
