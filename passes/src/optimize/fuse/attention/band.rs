//! Proves that a mask shows each row only keys near its own position, so that the kernel can skip the other blocks.

use jumar_ir::handles::{aten, family, group};
use jumar_ir::{Arg, DType, Graph, Node, Value, shape};

/// How many ops are searched.
const MAX_DEPTH: usize = 12;
/// No sum of a few numbers this large overflows a dtype that [`Positions`] follows.
const LARGEST_OFFSET: f64 = 1e6;

/// The scores whose column, less their row, lies in `least..=most`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Band {
    pub(super) least: Option<i64>,
    pub(super) most: Option<i64>,
    /// Whether the set that it bounds is all of it.
    pub(super) is_exact: bool,
}

impl Band {
    pub(super) const ALL: Self = Self { least: None, most: None, is_exact: true };
    pub(super) const CAUSAL: Self = Self { most: Some(0), ..Self::ALL };
    pub(super) const UNKNOWN: Self = Self { is_exact: false, ..Self::ALL };

    pub(super) fn and(self, other: Self) -> Self {
        let most = self.most.into_iter().chain(other.most).min();
        Self { least: self.least.max(other.least), most, is_exact: self.is_exact && other.is_exact }
    }

    /// Bounds the scores, of these rows and columns, where `mask` is zero or false.
    pub(super) fn of_zeros(g: &Graph, mask: Value, size: [i64; 2]) -> Self {
        Search { g, size }.band(mask, false, 0)
    }
}

struct Search<'g> {
    g: &'g Graph,
    size: [i64; 2],
}

impl Search<'_> {
    /// Bounds the places where `mask` is not zero, or where it is zero, as `truth` says.
    fn band(&self, mask: Value, truth: bool, depth: usize) -> Band {
        if let Some(number) = uniform(self.g, mask) {
            return if (number != 0.0) == truth { Band::ALL } else { Band::UNKNOWN };
        }
        // A mask that is broadcast along rows or columns has other diagonals than the scores.
        let is_whole = self.g.shape(mask).ends_with(&self.size) && depth < MAX_DEPTH;
        is_whole.then(|| self.through_producer(mask, truth, depth)).flatten().unwrap_or(Band::UNKNOWN)
    }

    fn through_producer(&self, mask: Value, truth: bool, depth: usize) -> Option<Band> {
        let (g, node) = (self.g, self.g.producer(mask));
        let (of, is_bool) = (|operand, truth| self.band(operand, truth, depth + 1), g.dtype(mask) == DType::Bool);
        if node.is(family::Cast) {
            // Narrowing may turn a small number into zero.
            let is_large = |x| uniform(g, x).is_some_and(|number| number == 0.0 || number.abs() >= 1.0);
            let choice = g.producer(node.operand()).view(aten::Where);
            let keeps_zeros = is_bool
                || g.dtype(mask).holds(g.dtype(node.operand()))
                || (g.dtype(mask).is_float() && choice.is_some_and(|it| is_large(it.self_()) && is_large(it.other())));
            return keeps_zeros.then(|| of(node.operand(), truth));
        }
        if node.is(family::Reshape | family::Broadcast) {
            return Some(of(node.operand(), truth));
        }
        if is_bool && node.is(aten::BitwiseNot) {
            return Some(of(node.operand(), !truth));
        }
        if is_bool && (if truth { node.is(aten::BitwiseAnd) } else { node.is(aten::BitwiseOr) }) {
            let start = if node.operands().count() == 2 { Band::ALL } else { Band::UNKNOWN };
            return Some(node.operands().map(|operand| of(operand, truth)).fold(start, Band::and));
        }
        if let Some(choice) = node.view(aten::Where) {
            // A branch that never has the wanted truth leaves the places of the other.
            let fails = |branch| uniform(g, branch).is_some_and(|number| (number != 0.0) != truth);
            let ways = [(true, choice.self_(), choice.other()), (false, choice.other(), choice.self_())];
            let (condition, branch, _) = ways.into_iter().find(|&(_, _, other)| fails(other))?;
            return Some(of(choice.condition(), condition).and(of(branch, truth)));
        }
        if let Some(kept) = triangle(g, mask) {
            let is_full = uniform(g, node.operand()).is_some_and(|number| number != 0.0);
            return if truth { Some(kept.and(of(node.operand(), true))) } else { is_full.then(|| outside(kept)) };
        }
        self.through_comparison(node, truth, depth)
    }

    /// For a mask that compares another with zero, or rows with columns.
    fn through_comparison(&self, node: &Node, truth: bool, depth: usize) -> Option<Band> {
        let (g, comparison) = (self.g, node.view(group::Comparison)?);
        let (left, right) = (comparison.self_(), comparison.other());
        if let Some(tested) = left.as_value().filter(|_| right.as_scalar().is_some_and(|it| it.as_f64() == 0.0)) {
            let is_positive = node.is(aten::Gt)
                && triangle(g, tested).is_some()
                && uniform(g, g.producer(tested).operand()).is_some_and(|number| number > 0.0);
            if is_positive || node.is(aten::Eq | aten::Ne) {
                return Some(self.band(tested, truth != node.is(aten::Eq), depth + 1));
            }
        }
        let difference = Positions::of(g, &left, 0)?.plus(Positions::of(g, &right, 0)?, -1);
        // The comparison holds where `sign * difference <= bound`.
        let ways = [node.is(aten::Le), node.is(aten::Lt), node.is(aten::Ge), node.is(aten::Gt)];
        let (sign, bound) = [(1, 0), (1, -1), (-1, 0), (-1, -1)][ways.iter().position(|&is| is)?];
        let bound = bound - sign * difference.start;
        let holds = match (sign * difference.by_row, sign * difference.by_column) {
            (-1, 1) => Band { most: Some(bound), ..Band::ALL },
            (1, -1) => Band { least: Some(-bound), ..Band::ALL },
            _ => return None,
        };
        Some(if truth { holds } else { outside(holds) })
    }
}

/// The complement of a band that has one end.
fn outside(band: Band) -> Band {
    Band {
        least: band.most.map(|most| most.saturating_add(1)),
        most: band.least.map(|it| it.saturating_sub(1)),
        ..band
    }
}

/// What `tril` or `triu` keeps.
fn triangle(g: &Graph, mask: Value) -> Option<Band> {
    let node = g.producer(mask);
    let lower = node.view(aten::Tril).map(|it| Band { most: Some(it.diagonal()), ..Band::ALL });
    lower.or(node.view(aten::Triu).map(|it| Band { least: Some(it.diagonal()), ..Band::ALL }))
}

fn uniform(g: &Graph, x: Value) -> Option<f64> {
    g.producer(x).view(family::Fill).map(|fill| fill.fill_value().rounded_to(g.dtype(x)).as_f64())
}

/// Integers that are `start + by_row * row + by_column * column`, along a tensor's last two axes.
#[derive(Clone, Copy, Default)]
struct Positions {
    start: i64,
    by_row: i64,
    by_column: i64,
}

impl Positions {
    fn of(g: &Graph, operand: &Arg, depth: usize) -> Option<Self> {
        let whole = |number: f64| (number.fract() == 0.0 && number.abs() <= LARGEST_OFFSET).then_some(number as i64);
        let Some(x) = operand.as_value() else {
            return Some(Self { start: whole(operand.as_scalar()?.as_f64())?, ..Self::default() });
        };
        let node =
            Some(g.producer(x)).filter(|_| depth < MAX_DEPTH && matches!(g.dtype(x), DType::I32 | DType::I64))?;
        let of = |operand: Value| Self::of(g, &operand.into(), depth + 1);
        if let Some(range) = node.view(aten::Arange).filter(|range| range.step() == 1.0) {
            // One number is broadcast, and does not count up.
            return Some(Self { start: whole(range.start())?, by_row: 0, by_column: (g.ty(x).numel() > 1).into() });
        }
        if let Some(sum) = node.view(group::Arithmetic).filter(|_| node.is(aten::Add | aten::Sub)) {
            let sign = if node.is(aten::Add) { 1 } else { -1 };
            let other = Self::of(g, &sum.other(), depth + 1).filter(|_| sum.alpha() == Some(1.0))?;
            return Some(of(sum.self_())?.plus(other, sign));
        }
        let inner = node.is(family::Cast | family::Reshape | family::Broadcast).then(|| of(node.operand()))??;
        let (before, after) = (g.shape(node.operand()), g.shape(x));
        let last_two = |size: &[i64]| [2, 1].map(|back| size.len().checked_sub(back).map_or(1, |axis| size[axis]));
        if !node.is(family::Reshape) || last_two(&before) == last_two(&after) {
            return Some(inner);
        }
        // One line of numbers may turn from a row into a column.
        let length = shape::numel(&after);
        let turns = last_two(&before)[1] == length && last_two(&after)[0] == length;
        turns.then_some(Self { by_row: inner.by_column, by_column: 0, ..inner })
    }

    fn plus(self, other: Self, sign: i64) -> Self {
        Self {
            start: self.start + sign * other.start,
            by_row: self.by_row + sign * other.by_row,
            by_column: self.by_column + sign * other.by_column,
        }
    }
}
