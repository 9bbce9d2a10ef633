//! Puts a region into an e-graph, and adds every way to sink its transposes.

use egg::Id;
use jumar_ir::handles::family;
use jumar_ir::{Graph, NodeId, Shape, Value, shape};
use rustc_hash::FxHashMap;

use super::absorb::matrix_swap;
use super::term::{EGraph, Head, Term, Typing, result_order};
use crate::toolbox::readers::Readers;

/// Saturation stops here. No bound is a time, so the same graph always gives the same program.
pub(super) const MAX_TERMS: usize = 1024;
const MAX_ITERATIONS: usize = 6;

/// Each gives classes that equal a term.
const RULES: [fn(&mut EGraph, &Term) -> Vec<Id>; 3] = [compose, sink, absorb];

pub(super) struct Saturated<'g> {
    pub(super) egraph: EGraph<'g>,
    pub(super) members: &'g [NodeId],
    /// The class of each member that something outside the region reads.
    pub(super) roots: FxHashMap<NodeId, Id>,
    /// The region as it stands, a term for each node.
    pub(super) original: Vec<(Term, Id)>,
}

/// `permute(permute(x, p), q) = permute(x, p·q)`, which is `x` if the two cancel.
fn compose(egraph: &mut EGraph, term: &Term) -> Vec<Id> {
    let Head::Permute(q) = &term.head else { return Vec::new() };
    let inner = permutations(egraph, term.operands[0]);
    inner.into_iter().map(|(x, p)| permute(egraph, x, shape::permuted(&p, q))).collect()
}

/// `op(permute(x, p), y) = permute(op(x, permute(y, p⁻¹)), p)`, with the op's axes renamed.
fn sink(egraph: &mut EGraph, term: &Term) -> Vec<Id> {
    let Head::Op { node, frame } = &term.head else { return Vec::new() };
    // Every frame is reached from the op's own, because its operands' permutations compose.
    if !frame.is_sorted() {
        return Vec::new();
    }
    let mut orders: Vec<Shape> = term.operands.iter().flat_map(|&x| permutations(egraph, x)).map(|(_, p)| p).collect();
    orders.sort_unstable();
    orders.dedup();
    let sunk = |p: Shape| {
        let operands: Vec<_> = term.operands.iter().map(|&y| permute(egraph, y, shape::inverse(&p))).collect();
        let after = result_order(egraph.analysis.0.node(*node), &p);
        let op = egraph.add(Term::new(Head::Op { node: *node, frame: p }, operands));
        permute(egraph, op, after)
    };
    orders.into_iter().map(sunk).collect()
}

/// `factor(xᵀ) = turned_factor(x)`
fn absorb(egraph: &mut EGraph, term: &Term) -> Vec<Id> {
    if term.head != Head::Factor {
        return Vec::new();
    }
    let swap = matrix_swap(egraph[term.operands[0]].data.rank());
    let turned = permutations(egraph, term.operands[0]).into_iter().filter(|(_, p)| *p == swap);
    turned.map(|(x, _)| egraph.add(Term::new(Head::TurnedFactor, [x]))).collect()
}

/// Each `(x, p)` for which the class holds `permute(x, p)`.
fn permutations(egraph: &EGraph, class: Id) -> Vec<(Id, Shape)> {
    let parts =
        |term: &Term| if let Head::Permute(p) = &term.head { Some((term.operands[0], p.clone())) } else { None };
    egraph[class].iter().filter_map(parts).collect()
}

/// The class of `permute(x, order)`. Cancelling at once lets one iteration sink a transpose through a whole chain.
fn permute(egraph: &mut EGraph, x: Id, order: Shape) -> Id {
    if order.is_sorted() {
        return x;
    }
    let undone = permutations(egraph, x).into_iter().find(|(_, p)| shape::permuted(p, &order).is_sorted());
    let permuted = egraph.add(Term::new(Head::Permute(order), [x]));
    if let Some((source, _)) = undone {
        egraph.union(permuted, source);
    }
    permuted
}

pub(super) fn run<'g>(graph: &'g Graph, readers: &Readers, members: &'g [NodeId]) -> Saturated<'g> {
    let egraph = EGraph::new(Typing(graph));
    let mut region = Saturated { egraph, members, roots: FxHashMap::default(), original: Vec::new() };
    region.load(graph, readers);
    let egraph = &mut region.egraph;
    for _ in 0..MAX_ITERATIONS {
        let mut grew = false;
        // In the order of their making, which for the region's own terms is that of execution.
        for index in 0..egraph.nodes().len() {
            let term = egraph.nodes()[index].clone();
            for rule in RULES {
                if egraph.total_size() < MAX_TERMS / 2 {
                    rule(egraph, &term).into_iter().for_each(|equal| grew |= egraph.union(Id::from(index), equal));
                }
            }
        }
        egraph.rebuild();
        if !grew {
            break;
        }
    }
    region
}

impl Saturated<'_> {
    fn load(&mut self, graph: &Graph, readers: &Readers) {
        let mut classes: FxHashMap<Value, Id> = FxHashMap::default();
        for &id in self.members {
            let (node, result) = (graph.node(id), id.result(0));
            let rank = node.operands().map(|operand| graph.rank(operand)).max().unwrap_or(0);
            let mut operands = Vec::new();
            for operand in node.operands().filter(|&operand| has_axes(graph, operand)) {
                let class = *classes.entry(operand).or_insert_with(|| self.add(Term::new(Head::Leaf(operand), [])));
                let is_short = graph.rank(operand) < rank;
                operands.push(if is_short { self.add(Term::new(Head::Lift(rank), [class])) } else { class });
            }
            let head = match node.view(family::Permute) {
                Some(permute) => Head::Permute(permute.dims()),
                None => Head::Op { node: id, frame: (0..rank as i64).collect() },
            };
            let class = self.add(Term::new(head, operands));
            classes.insert(result, class);
            self.add_root(graph, readers, id, class);
        }
    }

    /// Makes the class of a member a root if anything outside the region reads it.
    fn add_root(&mut self, graph: &Graph, readers: &Readers, member: NodeId, class: Id) {
        let result = member.result(0);
        let users = graph.users(result).filter(|&user| readers.is_live(user));
        let (inside, outside): (Vec<_>, Vec<_>) = users.partition(|user| self.members.binary_search(user).is_ok());
        let is_output = inside.len() + outside.len() < readers.count(result);
        // A result of rank 0 is no term to its readers, so it is built as if they were outside.
        let is_needed_whole = is_output || !has_axes(graph, result);
        if is_needed_whole || !outside.is_empty() {
            let is_only_multiplied =
                !is_needed_whole && outside.iter().all(|&user| graph.node(user).is(family::MatMul));
            let is_factor = is_only_multiplied && graph.rank(result) >= 2;
            let root = if is_factor { self.add(Term::new(Head::Factor, [class])) } else { class };
            self.roots.insert(member, root);
        }
    }

    fn add(&mut self, term: Term) -> Id {
        self.egraph.lookup(term.clone()).unwrap_or_else(|| {
            let class = self.egraph.add(term.clone());
            self.original.push((term, class));
            class
        })
    }
}

/// A tensor of rank 0 is the same in every frame, so it stays an argument of its op and is no term.
pub(super) fn has_axes(graph: &Graph, value: Value) -> bool {
    graph.rank(value) > 0
}
