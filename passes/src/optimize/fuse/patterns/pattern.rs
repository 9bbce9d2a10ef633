//! Patterns over ATen nodes, written as the arithmetic that they match.
//!
//! Matching looks through casts between floats, which autocast and autograd scatter through an expression, but never
//! through a narrowing that is widened again.

use std::ops::{Add, Div, Mul};

use jumar_ir::{Arg, DType, Family, Graph, Scalar, Value};

use crate::optimize::peephole::{aten_producer, operand_of};

#[derive(Clone)]
pub(super) enum Pattern {
    /// Anything, and the same thing wherever the name stands. The fused op may read it.
    Input(&'static str),
    /// An argument, or the number that a tensor is filled with.
    Is(Arg),
    /// An op whose leading arguments match.
    Op(&'static str, Vec<Pattern>),
    /// A value that the fused op no longer needs, named so that it can be checked.
    Named(&'static str, Box<Pattern>),
    Either(Box<[Pattern; 2]>),
    /// A value that matches the first, and of which some reader matches the second.
    ReadBy(Box<[Pattern; 2]>),
    /// A match in which no part binds this name, so that an optional step is left out everywhere or nowhere.
    Without(&'static str, Box<Pattern>),
}

pub(super) fn input(name: &'static str) -> Pattern {
    Pattern::Input(name)
}

pub(super) fn is(arg: impl Into<Arg>) -> Pattern {
    Pattern::Is(arg.into())
}

pub(super) fn op<const N: usize>(name: &'static str, args: [Pattern; N]) -> Pattern {
    Pattern::Op(name, args.into())
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        is(number)
    }
}

impl<T: Into<Pattern>> Add<T> for Pattern {
    type Output = Self;

    fn add(self, other: T) -> Self {
        op("aten.add", [self, other.into(), is(1)])
    }
}

impl<T: Into<Pattern>> Mul<T> for Pattern {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        op("aten.mul", [self, other.into()])
    }
}

impl<T: Into<Pattern>> Div<T> for Pattern {
    type Output = Self;

    fn div(self, other: T) -> Self {
        op("aten.div", [self, other.into()])
    }
}

impl Pattern {
    pub(super) fn pow(self, exponent: f64) -> Self {
        op("aten.pow", [self, exponent.into()])
    }

    pub(super) fn named(self, name: &'static str) -> Self {
        Self::Named(name, Box::new(self))
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self::Either(Box::new([self, other]))
    }

    /// This, with or without `step` after it.
    pub(super) fn perhaps(self, step: impl FnOnce(Self) -> Self) -> Self {
        step(self.clone()).or(self)
    }

    pub(super) fn without(self, names: &[&'static str]) -> Self {
        names.iter().fold(self, |pattern, name| Self::Without(name, Box::new(pattern)))
    }

    pub(super) fn read_by(self, reader: Self) -> Self {
        Self::ReadBy(Box::new([self, reader]))
    }

    /// Whether a node of the op called `name` could be the pattern's last.
    pub(super) fn could_end_in(&self, name: &str) -> bool {
        match self {
            Self::Op(own, _) => *own == name,
            Self::Named(_, inner) => inner.could_end_in(name),
            Self::Either(both) => both.iter().any(|one| one.could_end_in(name)),
            _ => false,
        }
    }

    /// The first way to match `root` that `accepts` agrees to.
    pub(super) fn find(&self, graph: &Graph, root: Value, accepts: &dyn Fn(&Match) -> bool) -> Option<Match> {
        let mut search = Search { graph, goals: vec![(self, root.into())], found: Match::default(), accepts };
        search.solve().then_some(search.found)
    }
}

/// What the names of a pattern stand for.
#[derive(Default, Clone)]
pub(super) struct Match {
    pub(super) inputs: Vec<(&'static str, Arg)>,
    /// Values of the graph that was searched, and the names that are left out.
    inner: Vec<(&'static str, Arg)>,
    inner_dtypes: Vec<(&'static str, DType)>,
}

impl Match {
    pub(super) fn get(&self, name: &str) -> Option<&Arg> {
        self.binding(name).filter(|arg| **arg != Arg::None)
    }

    /// A value that the fused op no longer needs, in the graph that was searched, and its dtype.
    pub(super) fn inner(&self, name: &str) -> Option<(Value, DType)> {
        Some((self.tensor(name)?, self.inner_dtypes.iter().find(|(own, _)| *own == name)?.1))
    }

    pub(super) fn inner_dtype(&self, name: &str) -> Option<DType> {
        self.inner(name).map(|(_, dtype)| dtype)
    }

    /// Moves the inputs to the graph that is being built.
    pub(super) fn map_inputs(&mut self, mapped: impl Fn(Value) -> Value) {
        for (_, arg) in &mut self.inputs {
            *arg = arg.as_value().map_or(arg.clone(), |input| mapped(input).into());
        }
    }

    /// A tensor whose presence the fusion has checked.
    pub(super) fn accepted(&self, name: &str) -> Value {
        self.tensor(name).expect("the fusion accepts only matches with this tensor")
    }

    fn binding(&self, name: &str) -> Option<&Arg> {
        self.inputs.iter().chain(&self.inner).find(|(own, _)| *own == name).map(|(_, arg)| arg)
    }

    pub(super) fn tensor(&self, name: &str) -> Option<Value> {
        self.get(name)?.as_value()
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_scalar().map(Scalar::as_f64)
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
            let dtype = |(name, arg): &(_, Arg)| Some((*name, self.graph.dtype(arg.as_value()?)));
            self.found.inner_dtypes = self.found.inner.iter().filter_map(dtype).collect();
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
                self.bind(name, Arg::None, |found| &mut found.inner)
                    && self.solve_with([(&**inner, arg.clone())].into_iter())
            }
            Pattern::Is(wanted) => is_close(&constant(graph, arg), wanted) && self.solve(),
            Pattern::Input(name) => {
                self.bind(name, through(before_widening), |found| &mut found.inputs) && self.solve()
            }
            Pattern::Named(name, inner) => {
                self.bind(name, through(before_casts), |found| &mut found.inner)
                    && self.solve_with([(&**inner, arg.clone())].into_iter())
            }
            Pattern::Either(both) => both.iter().any(|one| self.solve_with([(one, arg.clone())].into_iter())),
            Pattern::ReadBy(both) => {
                arg.values().flat_map(|value| graph.users(value)).take(MAX_READERS).any(|reader| {
                    self.solve_with([(&both[0], arg.clone()), (&both[1], reader.result(0).into())].into_iter())
                })
            }
            Pattern::Op(name, patterns) => {
                let Some(value) = through(before_casts).as_value().filter(|value| value.position() == 0) else {
                    return false;
                };
                let node = graph.producer(value);
                if node.op().name() != *name {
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

    fn bind(&mut self, name: &'static str, arg: Arg, list: fn(&mut Match) -> &mut Vec<(&'static str, Arg)>) -> bool {
        if let Some(known) = self.found.binding(name) {
            return *known == arg;
        }
        list(&mut self.found).push((name, arg));
        true
    }
}

/// A value with more readers is not searched to the end, which keeps matching linear.
const MAX_READERS: usize = 8;

/// The operand of a cast between floats, if the cast widens or narrows as asked.
fn before_cast(graph: &Graph, value: Value, widens: bool) -> Option<Value> {
    let source = operand_of(graph, value, Family::Cast)?;
    let (from, to) = (graph.dtype(source), graph.dtype(value));
    (from.is_float() && to.is_float() && if widens { to.holds(from) } else { from.holds(to) }).then_some(source)
}

fn before_widening(graph: &Graph, value: Value) -> Value {
    before_cast(graph, value, true).unwrap_or(value)
}

fn before_casts(graph: &Graph, value: Value) -> Value {
    before_cast(graph, value, true).or_else(|| before_cast(graph, value, false)).unwrap_or(value)
}

/// The number that a tensor is filled with, or else the argument itself.
pub(super) fn constant(graph: &Graph, arg: &Arg) -> Arg {
    let fill =
        arg.as_value().and_then(|value| aten_producer(graph, value)).filter(|node| node.family() == Family::Fill);
    fill.map_or_else(|| arg.clone(), |fill| fill.arg("fill_value"))
}

/// Users write constants such as √(2/π) to as many digits as float32 needs.
fn is_close(arg: &Arg, wanted: &Arg) -> bool {
    match (arg.as_scalar().map(Scalar::as_f64), wanted.as_scalar().map(Scalar::as_f64)) {
        (Some(number), Some(wanted)) => number == wanted || (number / wanted - 1.0).abs() <= 1e-7,
        _ => arg == wanted,
    }
}
