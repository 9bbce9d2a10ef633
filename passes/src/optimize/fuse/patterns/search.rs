//! Matching a pattern against a graph.
//!
//! Matching looks through casts between floats, which autocast and autograd scatter through an expression, but never
//! through a narrowing that is widened again.

use jumar_ir::handles::family;
use jumar_ir::{Arg, Graph, Scalar, Value};

use super::found::{Match, Name};
use super::pattern::Pattern;
use crate::optimize::peephole::operand_of;

/// A value with more readers is not searched to the end, which keeps matching linear.
const MAX_READERS: usize = 8;

impl Pattern {
    /// The first way to match `root` that `accepts` agrees to.
    pub(super) fn find(&self, graph: &Graph, root: Value, accepts: &dyn Fn(&Match) -> bool) -> Option<Match> {
        let mut search = Search { graph, goals: vec![(self, root.into())], found: Match::default(), accepts };
        search.solve().then_some(search.found)
    }
}

/// A depth-first search, as deep as the pattern is large.
struct Search<'a> {
    graph: &'a Graph,
    goals: Vec<(&'a Pattern, Arg)>,
    found: Match,
    accepts: &'a dyn Fn(&Match) -> bool,
}

impl<'a> Search<'a> {
    /// Meets every goal, or fails and leaves the goals and the match as they were.
    fn solve(&mut self) -> bool {
        let Some((pattern, arg)) = self.goals.pop() else {
            let ty = |(name, arg): &(_, Arg)| Some((*name, self.graph.ty(arg.as_value()?).clone()));
            self.found.inner_types = self.found.inner.iter().filter_map(ty).collect();
            return (self.accepts)(&self.found);
        };
        let bound = (self.found.inputs.len(), self.found.inner.len());
        let solved = self.meet(pattern, &arg);
        if !solved {
            self.found.inputs.truncate(bound.0);
            self.found.inner.truncate(bound.1);
            self.goals.push((pattern, arg));
        }
        solved
    }

    fn solve_with(&mut self, goals: impl DoubleEndedIterator<Item = (&'a Pattern, Arg)>) -> bool {
        let pending = self.goals.len();
        self.goals.extend(goals.rev());
        self.solve() || {
            self.goals.truncate(pending);
            false
        }
    }

    fn meet(&mut self, pattern: &'a Pattern, arg: &Arg) -> bool {
        let graph = self.graph;
        let through = |look: fn(&Graph, Value) -> Value| arg.as_value().map_or(arg.clone(), |x| look(graph, x).into());
        match pattern {
            Pattern::Without(name, inner) => {
                self.bind(*name, Arg::None, |found| &mut found.inner)
                    && self.solve_with([(&**inner, arg.clone())].into_iter())
            }
            Pattern::Is(wanted) => is_close(&constant(graph, arg), wanted) && self.solve(),
            Pattern::Input(name) => self.bind(*name, through(before_upcast), |found| &mut found.inputs) && self.solve(),
            Pattern::Named(name, inner) => {
                self.bind(*name, through(before_casts), |found| &mut found.inner)
                    && self.solve_with([(&**inner, arg.clone())].into_iter())
            }
            Pattern::Rebatched(inner) => {
                let look =
                    if matches!(**inner, Pattern::Input(_)) { before_rebatching } else { before_cast_and_rebatching };
                self.solve_with([(&**inner, through(look))].into_iter())
            }
            Pattern::Either(both) => both.iter().any(|one| self.solve_with([(one, arg.clone())].into_iter())),
            Pattern::ReadBy(both) => {
                let direct = || arg.values().flat_map(|value| graph.users(value)).take(MAX_READERS);
                let views = direct().filter(|&reader| graph.node(reader).is(family::Reshape));
                direct().chain(views.flat_map(|view| graph.users(view.result(0))).take(MAX_READERS)).any(|reader| {
                    self.solve_with([(&both[0], arg.clone()), (&both[1], reader.result(0).into())].into_iter())
                })
            }
            Pattern::Op(op, position, patterns) => {
                let Some(value) = through(before_casts).as_value().filter(|value| value.position() == *position) else {
                    return false;
                };
                let node = graph.producer(value);
                if node.op() != *op {
                    return false;
                }
                // A list of tensors stands for its items.
                let mut args = Vec::new();
                for arg in node.args() {
                    match arg {
                        Arg::Values(_) => args.extend(arg.values().map(Arg::from)),
                        _ => args.push(arg),
                    }
                }
                if args.len() < patterns.len() {
                    return false;
                }
                self.solve_with(patterns.iter().zip(args.clone())) || {
                    node.commutes() && {
                        args.swap(0, 1);
                        self.solve_with(patterns.iter().zip(args))
                    }
                }
            }
        }
    }

    fn bind(&mut self, name: Name, arg: Arg, list: fn(&mut Match) -> &mut Vec<(Name, Arg)>) -> bool {
        if let Some(known) = self.found.binding(name) {
            return *known == arg;
        }
        list(&mut self.found).push((name, arg));
        true
    }
}

/// The operand of a cast between floats, if the cast widens or narrows as asked.
fn before_cast(graph: &Graph, value: Value, widens: bool) -> Option<Value> {
    let source = operand_of(graph, value, family::Cast)?;
    let (from, to) = (graph.dtype(source), graph.dtype(value));
    (from.is_float() && to.is_float() && if widens { to.holds(from) } else { from.holds(to) }).then_some(source)
}

fn before_upcast(graph: &Graph, value: Value) -> Value {
    before_cast(graph, value, true).unwrap_or(value)
}

fn before_casts(graph: &Graph, value: Value) -> Value {
    before_cast(graph, value, true).or_else(|| before_cast(graph, value, false)).unwrap_or(value)
}

fn before_rebatching(graph: &Graph, value: Value) -> Value {
    let matrix = |x: Value| graph.ty(x).shape.last_chunk::<2>();
    operand_of(graph, value, family::Reshape).filter(|&source| matrix(source) == matrix(value)).unwrap_or(value)
}

fn before_cast_and_rebatching(graph: &Graph, value: Value) -> Value {
    let uncast = before_casts(graph, value);
    let source = before_rebatching(graph, uncast);
    let has_two_casts = uncast != value && graph.producer(source).is(family::Cast);
    if source == uncast || has_two_casts { value } else { source }
}

/// The number that a tensor is filled with, or else the argument itself.
fn constant(graph: &Graph, arg: &Arg) -> Arg {
    let fill = arg.as_value().and_then(|value| graph.producer(value).view(family::Fill));
    fill.map_or_else(|| arg.clone(), |fill| fill.fill_value().into())
}

/// Users write constants such as √(2/π) to as many digits as float32 needs.
fn is_close(arg: &Arg, wanted: &Arg) -> bool {
    match (arg.as_scalar().map(Scalar::as_f64), wanted.as_scalar().map(Scalar::as_f64)) {
        (Some(number), Some(wanted)) => number == wanted || (number / wanted - 1.0).abs() <= 1e-7,
        _ => arg == wanted,
    }
}
