//! Takes a group apart after its reductions, where two commands are faster than one.
//!
//! A kernel that goes on with a reduction's result leaves each reduction to one core, so a batch norm of few channels
//! leaves cores idle. Merging cannot see that, since it never has the finished halves to compare with.

use jumar_ir::{NodeId, Value};

use super::NEGLIGIBLE;
use super::flow::Flow;
use super::unit::{Outline, Unit};

pub(super) fn run(flow: &Flow<'_>, units: Vec<Unit>) -> Vec<Unit> {
    let mut parts = Vec::with_capacity(units.len());
    for unit in units {
        match halves(flow, &unit).filter(|[early, late]| early.seconds + late.seconds < unit.seconds) {
            Some(halves) => {
                flow.note_apart(
                    halves.each_ref().map(Unit::last),
                    "one kernel would leave cores idle in its reduction",
                );
                parts.extend(halves);
            }
            None => parts.push(unit),
        }
    }
    parts
}

/// The first gives all that is small. The second computes again what it needs of the rest.
fn halves(flow: &Flow<'_>, unit: &Unit) -> Option<[Unit; 2]> {
    let largest = unit.outline.operands.iter().map(|&it| flow.bytes(it)).max().filter(|_| unit.reduces)?;
    let is_small = |id: &NodeId| flow.graph.results(*id).all(|it| flow.bytes(it) * NEGLIGIBLE <= largest);
    let small = unit.members.iter().filter(|id| is_small(id)).flat_map(|&id| flow.graph.results(id)).collect();
    let needed = Outline::new(flow, small, |id| unit.holds(id)).nodes;
    let (early, late): (Vec<_>, Vec<_>) = unit.members.iter().partition(|id| needed.binary_search(id).is_ok());
    if early.is_empty() || late.is_empty() {
        return None;
    }
    let is_result = |value: Value| unit.outline.results.contains(&value);
    let repeated = early.iter().copied().filter(|id| !is_small(id)).chain(unit.borrowed.iter().copied());
    let late = Unit::new(flow, late, repeated.collect(), is_result).ok()?;
    let is_needed = |value: Value| is_result(value) || late.outline.operands.contains(&value);
    let early = Unit::new(flow, early, unit.borrowed.clone(), is_needed).ok()?;
    let is_at_hand = |it: &Value| unit.outline.operands.contains(it) || early.outline.results.contains(it);
    // A value that is computed twice may differ in its last digit, and then equal nothing.
    let is_sound = !late.compares_tensors && [&early, &late].iter().flat_map(|it| &it.outline.operands).all(is_at_hand);
    is_sound.then_some([early, late])
}
