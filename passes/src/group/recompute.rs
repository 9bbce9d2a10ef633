//! Has a kernel compute an operand again where that moves fewer bytes than reading it.
//!
//! A ReLU's gradient then finds its mask from the batch norm's input, which it reads anyway, and a value that all its
//! readers compute is never written. A large tensor is newly saved for a later stage only in the place of one twice its size.

use std::collections::VecDeque;

use jumar_ir::{InputKind, NodeId, Stage, Value, ValueMap};

use super::NEGLIGIBLE;
use super::flow::Flow;
use super::unit::{MOST_TENSORS, Outline, Unit};
use crate::cost::LAUNCH_SECONDS;

/// The most commands that are repeated for one operand, and how many choices of them are tried.
const MOST_BORROWED: usize = 8;
const MOST_CHOICES: usize = 12;
/// The part of a kernel's time that this must save. Else each layer's kernel may repeat all the layers before it.
const LEAST_GAIN: f64 = 0.03;

struct Ledger<'f> {
    flow: &'f Flow<'f>,
    units: &'f mut [Unit],
    owners: Vec<Option<usize>>,
    /// How many units and outputs read each value.
    reads: ValueMap<usize>,
    /// The inputs that may be gone by a later stage.
    is_fleeting: ValueMap<bool>,
}

pub(super) fn run(flow: &Flow<'_>, units: &mut [Unit]) {
    let graph = flow.graph;
    let (owners, reads, is_fleeting) = (vec![None; graph.node_count()], ValueMap::new(graph), ValueMap::new(graph));
    let mut ledger = Ledger { flow, units, owners, reads, is_fleeting };
    for (at, unit) in ledger.units.iter().enumerate() {
        unit.members.iter().for_each(|id| ledger.owners[id.index()] = Some(at));
        unit.outline.operands.iter().for_each(|&operand| ledger.reads[operand] += 1);
    }
    for output in graph.outputs() {
        ledger.reads[flow.root(output.value)] += 1;
        output.updates.into_iter().for_each(|input| ledger.is_fleeting[input] = true);
    }
    for &input in graph.inputs() {
        ledger.is_fleeting[input] |= graph.producer(input).input_kind() == Some(InputKind::Transient);
    }
    for at in 0..ledger.units.len() {
        ledger.try_reading(at);
        let mut tried = Vec::new();
        // What a unit comes to read in an operand's place is tried in turn.
        while ledger.units[at].members.iter().all(|&id| flow.is_fusable(id))
            && tried.len() < 2 * MOST_TENSORS
            && let Some(&operand) = ledger.units[at].outline.operands.iter().find(|it| !tried.contains(*it))
        {
            tried.push(operand);
            ledger.try_operand(at, operand);
        }
    }
}

impl Ledger<'_> {
    /// Has a unit read what it computes again, where that is the faster after all.
    fn try_reading(&mut self, at: usize) {
        for id in self.units[at].borrowed.clone().into_iter().rev() {
            let unit = &self.units[at];
            if unit.outline.nodes.contains(&id) {
                let borrowed = unit.borrowed.iter().copied().filter(|&other| other != id).collect();
                self.borrow(at, borrowed, None);
            }
        }
    }

    /// Tries the operand's maker, then that with the makers of its own large operands, and so on.
    fn try_operand(&mut self, at: usize, operand: Value) {
        let (flow, unit) = (self.flow, &self.units[at]);
        let size = flow.bytes(operand);
        let is_large = move |value: &Value| flow.bytes(*value) * NEGLIGIBLE > size;
        let is_largest = unit.outline.operands.iter().all(|&other| size * NEGLIGIBLE > flow.bytes(other));
        if !is_largest || !flow.is_fusable(operand.node()) || !unit.outline.operands.contains(&operand) {
            return;
        }
        let traffic =
            |outline: &Outline| outline.operands.iter().copied().filter(is_large).map(|it| flow.bytes(it)).sum::<u64>();
        let allowed = traffic(&unit.outline) + if self.reads[operand] == 1 { size } else { 0 };
        let mut choices = VecDeque::from([vec![operand.node()]]);
        for _ in 0..MOST_CHOICES {
            let (unit, Some(choice)) = (&self.units[at], choices.pop_front()) else { return };
            let borrowed = [&unit.borrowed[..], &choice].concat();
            let holds = |id| unit.members.binary_search(&id).is_ok() || borrowed.contains(&id);
            let outline = Outline::new(flow, unit.outline.results.clone(), holds);
            let added =
                outline.operands.iter().copied().filter(|it| is_large(it) && !unit.outline.operands.contains(it));
            for maker in added.map(Value::node).filter(|&id| flow.is_fusable(id) && choice.len() < MOST_BORROWED) {
                choices.push_back([&choice[..], &[maker]].concat());
            }
            if traffic(&outline) < allowed && self.borrow(at, borrowed, Some(operand)) {
                return;
            }
        }
    }

    /// Has a unit compute `borrowed` again, if it and the units that it reads from are then faster.
    fn borrow(&mut self, at: usize, borrowed: Vec<NodeId>, spared: Option<Value>) -> bool {
        let (flow, old, size) = (self.flow, &self.units[at], spared.map_or(0, |it| self.flow.bytes(it)));
        let Ok(new) = Unit::new(flow, old.members.clone(), borrowed, |result| self.reads[result] > 0) else {
            return false;
        };
        let stage = flow.graph.node(old.last()).stage;
        let is_at_hand = |&operand: &Value| {
            let maker = flow.graph.producer(operand);
            let stays = [stage, Stage::Load].contains(&maker.stage) || maker.input_kind().is_some();
            let is_narrower =
                2 * flow.bytes(operand) <= size && maker.input_kind().is_none() && !flow.is_output[operand];
            old.outline.operands.contains(&operand)
                || is_narrower
                || (stays && !self.is_fleeting[operand])
                || flow.bytes(operand) * NEGLIGIBLE <= size
        };
        // A value that is computed twice may differ in its last digit, and then equal nothing.
        if new.compares_tensors || !new.outline.operands.iter().all(is_at_hand) {
            return false;
        }
        let is_copied = |operand: &&Value| self.is_fleeting[**operand] && !old.outline.operands.contains(operand);
        let copying = new.outline.operands.iter().filter(is_copied).count() as f64 * LAUNCH_SECONDS;
        let mut changes = vec![(at, new)];
        let reads = |changes: &[(usize, Unit)], value: Value| {
            let count = |unit: &Unit| usize::from(unit.outline.operands.contains(&value));
            changes.iter().fold(self.reads[value], |reads, (at, new)| reads + count(new) - count(&self.units[*at]))
        };
        for operand in [&old.outline.operands[..], &changes[0].1.outline.operands].concat() {
            let Some(maker) = self.owners[operand.node().index()] else { continue };
            let unit = &self.units[maker];
            let is_settled = unit.outline.results.contains(&operand) == (reads(&changes[..1], operand) > 0);
            if is_settled || changes.iter().any(|change| change.0 == maker) {
                continue;
            }
            match Unit::new(flow, unit.members.clone(), unit.borrowed.clone(), |it| reads(&changes[..1], it) > 0) {
                Ok(new) if new.outline.operands.iter().all(|it| unit.outline.operands.contains(it)) => {
                    changes.push((maker, new))
                }
                _ => return false,
            }
        }
        let gain = changes.iter().map(|(at, new)| self.units[*at].seconds - new.seconds).sum::<f64>() - copying;
        // The last reader to do without a value is spared its writing, and the others have a share in that.
        let may_follow = |&it: &Value| {
            self.reads[it] > 1 && !flow.is_output[it] && flow.readers[it].iter().all(|&reader| flow.is_fusable(reader))
        };
        let share = spared.filter(may_follow).map_or(0.0, |it| size as f64 / self.reads[it] as f64);
        if gain + share / flow.chip.memory_bandwidth <= LEAST_GAIN * old.seconds {
            return false;
        }
        for (at, new) in changes {
            new.outline.operands.iter().for_each(|&operand| self.reads[operand] += 1);
            let old = std::mem::replace(&mut self.units[at], new);
            old.outline.operands.iter().for_each(|&operand| self.reads[operand] -= 1);
        }
        true
    }
}
