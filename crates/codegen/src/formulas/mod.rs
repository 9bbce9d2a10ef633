//! What each vendor op computes, element by element. An op without a formula is never part of a group.

mod activations;
mod arithmetic;
mod movement;
mod norms;
mod piecewise;
mod pooling;
mod reductions;

use std::sync::LazyLock;

use jumar_ir::Op;
use rustc_hash::FxHashMap;

use crate::refusal::Result;
use crate::site::Site;
use crate::term::Term;

pub(crate) type Formula = fn(&Site<'_>) -> Result<()>;

/// Each formula, after the op types that it serves.
type Table = &'static [(&'static str, Formula)];

pub(crate) fn of(op: Op) -> Option<Formula> {
    static BY_NAME: LazyLock<FxHashMap<&str, Formula>> = LazyLock::new(|| all().collect());
    op.interface().and_then(|_| BY_NAME.get(op.op_type()).copied())
}

fn all() -> impl Iterator<Item = (&'static str, Formula)> {
    let tables = [activations::TABLE, arithmetic::TABLE, movement::TABLE, norms::TABLE, reductions::TABLE];
    tables.into_iter().chain([piecewise::TABLE, pooling::TABLE]).flat_map(named)
}

fn named(table: Table) -> impl Iterator<Item = (&'static str, Formula)> {
    table.iter().flat_map(|&(names, formula)| names.split(' ').map(move |name| (name, formula)))
}

pub(crate) fn is_piecewise(op: Op) -> bool {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| named(piecewise::TABLE).map(|(name, _)| name).collect());
    op.interface().is_some() && NAMES.contains(&op.op_type())
}

/// An op that computes each element from those of its first `N` inputs.
fn each<'t, const N: usize>(s: &'t Site<'t>, element: impl FnOnce([Term<'t>; N]) -> Term<'t>) -> Result<()> {
    let space = s.over_result()?;
    space.give(0, element(space.inputs()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_formula_is_the_only_one_of_a_vendor_op() {
        let mut seen = std::collections::BTreeSet::new();
        for (name, _) in super::all() {
            assert!(jumar_ir::Op::find(&format!("ascend.{name}")).is_ok() && seen.insert(name), "{name}");
        }
    }
}
