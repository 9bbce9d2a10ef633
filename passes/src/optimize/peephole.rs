//! One sweep of local rules over the ATen nodes of a graph.
//!
//! A rule sees a call whose operands are already rewritten, and what it adds meets the rules in turn, so one sweep is enough.

use std::ops::Deref;

use jumar_ir::handles::{Draft, Handle, OpSet, View, aten, family, prim};
use jumar_ir::{Builder, Call, DType, Dialect, Family, Graph, Node, NodeId, Result, Rewriter, Target, Value, call};
use rustc_hash::FxHashSet;

use crate::cost::Prices;
use crate::toolbox::readers::Readers;

/// Gives the value that replaces a call, or nothing.
pub(crate) type Rule = fn(&mut Peephole<'_>, &Call) -> Result<Option<Value>>;

/// Rules call rules only this deep, which keeps the sweep linear however long a chain is.
const MAX_DEPTH: usize = 8;

/// The graph being built, as rules see it.
pub(crate) struct Peephole<'g> {
    rewriter: Rewriter<'g>,
    rules_for: fn(Family) -> &'static [Rule],
    /// Values that more than one node may come to read.
    shared: FxHashSet<Value>,
    prices: Prices,
    depth: usize,
    /// The old node that the rules are at, if the target generates kernels.
    fusing: Option<NodeId>,
}

/// Offers each ATen node with one result to the rules for its family, and drops the nodes that were dead already.
pub(crate) fn sweep(graph: &Graph, target: &Target, rules_for: fn(Family) -> &'static [Rule]) -> Result<Graph> {
    let readers = Readers::of(graph);
    let (rewriter, prices) = (Rewriter::new(graph), Prices::new(target));
    let mut p = Peephole { rewriter, rules_for, shared: FxHashSet::default(), prices, depth: 0, fusing: None };
    for (id, node) in graph.nodes().filter(|(id, _)| readers.is_live(*id)) {
        let mut replacement = None;
        if node.op().dialect() == Dialect::Aten && node.types.len() == 1 && !rules_for(node.family()).is_empty() {
            let call = p.rewriter.enter(id);
            p.fusing = target.has_kernels().then_some(id);
            // An operand that the caller gives in a blocked format cannot stand for a plain result.
            replacement = p.try_rules(&call)?.filter(|&value| *p.ty(value) == node.types[0]);
        }
        match replacement {
            Some(value) => p.rewriter.replace(id, value.into()),
            None => p.rewriter.keep(id)?,
        }
        for result in graph.results(id).filter(|&result| readers.count(result) > 1) {
            p.share(p.rewriter.mapped(result));
        }
    }
    p.rewriter.finish()
}

impl Peephole<'_> {
    /// The call that gives `value`, if its op is one of `handle`'s.
    pub(crate) fn made_by<H: Handle>(&self, value: Value, handle: H) -> Option<View<H>> {
        self.producer(value).view(handle).map(|call| call.owned())
    }

    /// Whether only the call at hand needs `value`, so that computing something else in its place repeats no work.
    pub(crate) fn is_private(&self, value: Value) -> bool {
        !self.shared.contains(&value) && self.producer(value).stage == self.stage()
    }

    /// Whether all that read the node at hand, or a view of it, are ops whose generated kernels could compute it.
    pub(crate) fn may_join_its_readers(&self) -> bool {
        let (old, mut pending) = (self.rewriter.old(), Vec::from_iter(self.fusing));
        let mut has_reader = false;
        while let Some(id) = pending.pop() {
            for (reader, node) in old.users(id.result(0)).map(|reader| (reader, old.node(reader))) {
                match node.family() {
                    Family::Reshape => pending.push(reader),
                    Family::Elementwise => has_reader = true,
                    _ if node.op().is_norm() || node.is(aten::Softmax | aten::LogSoftmax | prim::Rotary) => {
                        has_reader = true
                    }
                    _ => return false,
                }
            }
        }
        has_reader
    }

    /// Whether lowering makes `new` no dearer than the calls `old` together.
    pub(crate) fn is_no_dearer(&mut self, new: &Call, old: &[&Call]) -> bool {
        self.prices.is_no_dearer(&self.rewriter, new, old)
    }

    /// Adds a call, or what the rules make of it.
    pub(crate) fn apply(&mut self, call: impl Into<Call>) -> Result<Value> {
        let call = call.into();
        match self.try_rules(&call)? {
            Some(value) => Ok(value),
            None => Ok(self.rewriter.apply(call)?[0]),
        }
    }

    pub(crate) fn make(&mut self, draft: Draft) -> Result<Value> {
        self.apply(draft.bind()?)
    }

    /// Adds `call` with `operand` for its first tensor.
    pub(crate) fn apply_to(&mut self, call: &Call, operand: Value) -> Result<Value> {
        self.apply(with_operand(call, operand))
    }

    pub(crate) fn reshape(&mut self, x: Value, shape: &[i64]) -> Result<Value> {
        if self.ty(x).shape[..] == *shape { Ok(x) } else { self.make(call!(aten::View(x, shape))) }
    }

    pub(crate) fn expand(&mut self, x: Value, shape: &[i64]) -> Result<Value> {
        if self.ty(x).shape[..] == *shape { Ok(x) } else { self.make(call!(aten::Expand(x, shape))) }
    }

    pub(crate) fn permute(&mut self, x: Value, order: &[i64]) -> Result<Value> {
        if order.is_sorted() { Ok(x) } else { self.make(call!(aten::Permute(x, order))) }
    }

    pub(crate) fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.make(call!(aten::ToCopy(x, dtype))) }
    }

    /// The builder itself, which applies no rules.
    pub(crate) fn builder(&mut self) -> &mut Builder {
        &mut self.rewriter
    }

    fn try_rules(&mut self, call: &Call) -> Result<Option<Value>> {
        if self.depth == MAX_DEPTH {
            return Ok(None);
        }
        self.depth += 1;
        let found = (self.rules_for)(call.op().family()).iter().find_map(|rule| rule(self, call).transpose());
        self.depth -= 1;
        found.transpose()
    }

    /// Rules look through nodes that only move data, so the readers of such a node become readers of its operand.
    fn share(&mut self, mut value: Value) {
        use family::{Broadcast, Cast, Permute, Reshape};
        while self.shared.insert(value)
            && let Some(operand) = operand_of(self, value, Reshape | Permute | Cast | Broadcast)
        {
            value = operand;
        }
    }
}

impl Deref for Peephole<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.rewriter
    }
}

/// The node that gives `value`, if it is of the ATen dialect. Vendor ops have families too, but other arguments.
pub(crate) fn aten_producer(graph: &Graph, value: Value) -> Option<&Node> {
    Some(graph.producer(value)).filter(|node| node.op().dialect() == Dialect::Aten)
}

/// What one of `ops` made `value` from.
pub(crate) fn operand_of(graph: &Graph, value: Value, ops: impl OpSet) -> Option<Value> {
    Some(graph.producer(value)).filter(|node| node.is(ops)).map(|node| node.operand())
}

/// `call` with `operand` for its first tensor.
pub(crate) fn with_operand(call: &Call, operand: Value) -> Call {
    let mut call = call.clone();
    call.operands_mut().take(1).for_each(|first| *first = operand);
    call
}

/// Ends a rule without a match unless the option holds a value, or the condition holds.
macro_rules! need {
    (if $condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Ok(None);
        }
    };
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
pub(crate) use need;
