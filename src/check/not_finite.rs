//! Traces a NaN among the outputs back to where it arose.

use std::collections::HashSet;

use jumar_ir::{Dialect, Family, Graph, Literal, Value};
use jumar_passes::{Command, Program};

use super::{Fault, Finding};
use crate::Tensors;
use crate::executor::{all_commands, listing, located};

/// Which values hold a NaN, and which an infinity. One that reaches no output, as under a mask, is no fault.
pub(super) struct Tracker<'a> {
    graph: &'a Graph,
    nans: HashSet<Value>,
    infinities: HashSet<Value>,
}

impl<'a> Tracker<'a> {
    pub fn new(graph: &'a Graph, inputs: &Tensors) -> Self {
        let mut tracker = Self { graph, nans: HashSet::new(), infinities: HashSet::new() };
        for (id, node) in graph.nodes() {
            let known = match node.family() {
                Family::Input => inputs.get(node.origin.name()),
                Family::Constant => Some(node.literal("value")),
                _ => None,
            };
            known.into_iter().for_each(|tensor| tracker.note(id.result(0), tensor));
        }
        tracker
    }

    pub fn record(&mut self, command: &Command, results: &[(usize, Literal)]) {
        if self.graph.node(command.node).op() == command.op {
            results.iter().for_each(|(position, tensor)| self.note(command.node.result(*position), tensor));
        }
    }

    fn note(&mut self, value: Value, tensor: &Literal) {
        let holds = |is_wanted: fn(f64) -> bool| tensor.elements().any(|element| is_wanted(element.as_f64()));
        self.nans.extend(holds(f64::is_nan).then_some(value));
        self.infinities.extend(holds(f64::is_infinite).then_some(value));
    }

    pub fn finding(&self, program: &Program) -> Option<Finding> {
        let traced = |output: &jumar_ir::Output| Some((self.source_of(output.value, &self.nans)?, output.name.clone()));
        let (nan, output) = self.graph.outputs().iter().filter_map(traced).min()?;
        let command_of = |value: Value| {
            all_commands(program)
                .find(|command| command.node == value.node() && command.op == self.graph.producer(value).op())
        };
        let node = self.graph.producer(nan);
        let mut detail = format!("the NaN in output `{output}` starts here");
        if let Some(infinity) = node.operands().find_map(|operand| self.source_of(operand, &self.infinities)) {
            let given = || format!("%{}", self.graph.producer(infinity).origin.name());
            detail +=
                &format!(", from an infinity that starts in {}", command_of(infinity).map_or_else(given, located));
        }
        let op = command_of(nan).map_or_else(|| node.op().name().to_owned(), listing);
        Some(Finding::new(Fault::Nan, &node.origin, op, detail))
    }

    /// Follows marked values back from `value`, to the one whose operands are all unmarked.
    fn source_of(&self, value: Value, marked: &HashSet<Value>) -> Option<Value> {
        let if_marked = |value: Value| Some(self.under_views(value)).filter(|value| marked.contains(value));
        let earlier = |&value: &Value| self.graph.producer(value).operands().filter_map(if_marked).min();
        std::iter::successors(if_marked(value), earlier).last()
    }

    fn under_views(&self, value: Value) -> Value {
        let viewed = |&value: &Value| {
            let node = self.graph.producer(value);
            node.operands().next().filter(|_| node.op().dialect() == Dialect::Core)
        };
        std::iter::successors(Some(value), viewed).last().unwrap_or(value)
    }
}
