//! Chooses a term for each class, and builds the choice.
//!
//! egg's extractor prices trees, and so pays for a shared transpose once for each reader. Here a class's price is that of
//! the set of terms that it needs.

use egg::Id;
use jumar_ir::{NodeId, Result, Rewriter, Value, shape};
use rustc_hash::FxHashMap;

use super::absorb::matrix_swap;
use super::saturate::{MAX_TERMS, Saturated, has_axes};
use super::term::{EGraph, Head, Term, rename_axes};

/// A form of a region that moves fewer bytes than the one in the graph.
pub(super) struct Choice<'g> {
    region: Saturated<'g>,
    terms: FxHashMap<Id, Term>,
    built: FxHashMap<Id, Value>,
}

/// Bytes moved come first. On a tie a sunk form wins, so that readers of one class agree on the frame of its op.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    bytes: u64,
    unsunk_ops: usize,
    terms: usize,
}

impl Cost {
    fn of(egraph: &EGraph, term: &Term, class: Id) -> Self {
        let operand = || &egraph[term.operands[0]].data.shape;
        let (moves, unsunk) = match &term.head {
            Head::Permute(order) => (!shape::keeps_element_order(operand(), order), false),
            Head::Op { frame, .. } => (true, frame.is_sorted()),
            Head::Leaf(_) | Head::Lift(_) | Head::Factor | Head::TurnedFactor => (false, false),
        };
        Self { bytes: if moves { egraph[class].data.bytes() } else { 0 }, unsunk_ops: unsunk.into(), terms: 1 }
    }

    fn plus(self, other: Self) -> Self {
        let (bytes, unsunk_ops) = (self.bytes + other.bytes, self.unsunk_ops + other.unsunk_ops);
        Self { bytes, unsunk_ops, terms: self.terms + other.terms }
    }
}

/// A set of terms, by position.
#[derive(Clone, Copy, Default)]
struct TermSet([u64; MAX_TERMS / 64]);

impl TermSet {
    /// Adds the terms of `other`, and shows `on_new` those that were missing.
    fn absorb(&mut self, other: &Self, mut on_new: impl FnMut(usize)) {
        for (word, (own, other)) in self.0.iter_mut().zip(other.0).enumerate() {
            let mut new = other & !*own;
            *own |= other;
            while new != 0 {
                on_new(64 * word + new.trailing_zeros() as usize);
                new &= new - 1;
            }
        }
    }
}

/// For each class, the cost of its cheapest term so far, that term's position, and all that it needs.
type Prices = FxHashMap<Id, (Cost, usize, TermSet)>;

pub(super) fn cheaper(region: Saturated<'_>) -> Option<Choice<'_>> {
    let egraph = &region.egraph;
    let best = cheapest_terms(egraph)?;
    // The classes chose one by one, so price what the roots need together.
    let mut terms = FxHashMap::default();
    let mut bytes = 0;
    for &root in region.roots.values() {
        bytes += collect(egraph, &best, egraph.find(root), &mut terms, 0)?;
    }
    let before: u64 = region.original.iter().map(|(term, class)| Cost::of(egraph, term, *class).bytes).sum();
    (bytes < before).then(|| Choice { region, terms, built: FxHashMap::default() })
}

fn cheapest_terms<'e>(egraph: &'e EGraph) -> Option<FxHashMap<Id, &'e Term>> {
    let mut terms: Vec<_> = egraph.classes().flat_map(|class| class.iter().map(|term| (term, class.id))).collect();
    if terms.len() > MAX_TERMS {
        return None;
    }
    // Readers after what they read, so that a few sweeps settle the prices.
    terms.sort_by_cached_key(|&(term, class)| (latest_node(egraph, class), class, term));
    let own: Vec<_> = terms.iter().map(|&(term, class)| Cost::of(egraph, term, class)).collect();
    let mut best = Prices::default();
    let mut changed_at = vec![0; egraph.nodes().len()];
    let mut priced_at = vec![0; terms.len()];
    let mut clock = 1;
    loop {
        let start = clock;
        for (position, &(term, class)) in terms.iter().enumerate() {
            let is_stale = term.operands.iter().any(|&operand| changed_at[usize::from(operand)] >= priced_at[position]);
            if !is_stale && priced_at[position] > 0 {
                continue;
            }
            priced_at[position] = clock;
            let Some((cost, needs)) = price(term, position, &own, &best) else { continue };
            if best.get(&class).is_none_or(|(known, ..)| cost < *known) {
                best.insert(class, (cost, position, needs));
                changed_at[usize::from(class)] = clock;
                clock += 1;
            }
        }
        if clock == start {
            return Some(best.into_iter().map(|(class, (_, position, _))| (class, terms[position].0)).collect());
        }
    }
}

/// The cost and the set of a term with all that its operands need, if each operand has a choice yet.
fn price(term: &Term, position: usize, own: &[Cost], best: &Prices) -> Option<(Cost, TermSet)> {
    let (mut cost, mut needs) = (Cost::default(), TermSet::default());
    for (index, operand) in term.operands.iter().enumerate() {
        let (operand_cost, _, operand_needs) = best.get(operand)?;
        if index == 0 {
            (cost, needs) = (*operand_cost, *operand_needs);
        } else {
            needs.absorb(operand_needs, |new| cost = cost.plus(own[new]));
        }
    }
    needs.0[position / 64] |= 1 << (position % 64);
    Some((cost.plus(own[position]), needs))
}

/// The node whose value a class holds, in some order of axes.
fn latest_node(egraph: &EGraph, class: Id) -> Option<NodeId> {
    let own = |class: Id| {
        egraph[class].iter().find_map(|term| if let Head::Op { node, .. } = term.head { Some(node) } else { None })
    };
    own(class).or_else(|| egraph[class].iter().find_map(|term| own(*term.operands.first()?)))
}

/// Adds what `class` needs to `terms`, and gives the bytes of what was new. Gives nothing if the choice has a cycle.
fn collect(
    egraph: &EGraph,
    best: &FxHashMap<Id, &Term>,
    class: Id,
    terms: &mut FxHashMap<Id, Term>,
    depth: usize,
) -> Option<u64> {
    if terms.contains_key(&class) {
        return Some(0);
    }
    let term = *best.get(&class).filter(|_| depth < best.len())?;
    let mut bytes = Cost::of(egraph, term, class).bytes;
    for &operand in &term.operands {
        bytes += collect(egraph, best, operand, terms, depth + 1)?;
    }
    terms.insert(class, term.clone());
    Some(bytes)
}

impl Choice<'_> {
    pub(super) fn members(&self) -> &[NodeId] {
        self.region.members
    }

    /// Builds the value of a member, if anything outside the region reads it.
    pub(super) fn replace(&mut self, rewriter: &mut Rewriter, member: NodeId) -> Result<()> {
        if let Some(&root) = self.region.roots.get(&member) {
            let value = self.build(rewriter, self.region.egraph.find(root), member)?;
            rewriter.replace(member, value.into());
        }
        Ok(())
    }

    /// An op keeps its own origin and stage, and a transpose takes those of its `reader`.
    fn build(&mut self, rewriter: &mut Rewriter, class: Id, reader: NodeId) -> Result<Value> {
        let (graph, term) = (rewriter.old(), self.terms[&class].clone());
        let in_time = |value: &&Value| rewriter.producer(**value).stage <= graph.node(reader).stage;
        if let Some(&value) = self.built.get(&class).filter(in_time) {
            return Ok(value);
        }
        let owner = if let Head::Op { node, .. } = term.head { node } else { reader };
        let operands: Vec<_> = term.operands.iter().map(|&x| self.build(rewriter, x, owner)).collect::<Result<_>>()?;
        rewriter.adopt(owner);
        let value = match &term.head {
            Head::Leaf(value) => rewriter.mapped(*value),
            Head::Lift(_) => rewriter.reshape(operands[0], &self.region.egraph[class].data.shape)?,
            Head::Permute(order) => rewriter.permute(operands[0], order)?,
            Head::Factor => operands[0],
            Head::TurnedFactor => rewriter.permute(operands[0], matrix_swap(self.region.egraph[class].data.rank()))?,
            Head::Op { node, frame } => {
                let (mut call, mut operands) = (graph.node(*node).call.clone(), operands.into_iter());
                for operand in call.operands_mut() {
                    let built = has_axes(graph, *operand).then(|| operands.next()).flatten();
                    *operand = built.unwrap_or_else(|| rewriter.mapped(*operand));
                }
                rename_axes(&mut call, frame)?;
                rewriter.apply(call)?[0]
            }
        };
        self.built.insert(class, value);
        Ok(value)
    }
}
