//! What lowering would make of an ATen call, for passes that choose between calls.

use std::ops::Add;

use jumar_ir::{Builder, Call, Dialect, Format, Graph, InputKind, Interface, Target, TensorType, Value};
use rustc_hash::FxHashMap;

use super::{Cost, is_on_ai_cpu};

/// The AI CPU is far slower than the roofline says, so its commands are compared first.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
struct Price {
    ai_cpu_commands: usize,
    seconds: f64,
}

impl Price {
    /// Of a call that the chip cannot run.
    const REFUSED: Self = Self { ai_cpu_commands: usize::MAX, seconds: f64::INFINITY };
}

impl Add for Price {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let ai_cpu_commands = self.ai_cpu_commands.saturating_add(other.ai_cpu_commands);
        Self { ai_cpu_commands, seconds: self.seconds + other.seconds }
    }
}

/// Prices calls by lowering each distinct one once, on plain operands, into a graph of its own.
pub(crate) struct Prices {
    lowered: Builder,
    /// An input of `lowered` for each position and type of operand, so that calls which differ only in values are equal.
    stand_ins: FxHashMap<(usize, TensorType), Value>,
    known: FxHashMap<(Interface, Call), Price>,
}

impl Prices {
    pub(crate) fn new(target: &Target) -> Self {
        let mut lowered = Builder::new();
        lowered.lower_for(*target);
        Self { lowered, stand_ins: FxHashMap::default(), known: FxHashMap::default() }
    }

    /// Whether `new` lowers to commands that cost no more than those of the calls `old`. All read values of `graph`.
    pub(crate) fn is_no_dearer(&mut self, graph: &Graph, new: &Call, old: &[&Call]) -> bool {
        let usual = self.lowered.interface();
        let before = old.iter().fold(Price::default(), |sum, call| sum + self.of(graph, call, usual));
        self.of(graph, new, usual) <= before
    }

    /// Whether `call` has fewer commands for the AI CPU on aclnn than on aclop.
    pub(crate) fn aclnn_spares_the_ai_cpu(&mut self, graph: &Graph, call: &Call) -> bool {
        let on_aclop = self.of(graph, call, Interface::Aclop).ai_cpu_commands;
        on_aclop > 0 && self.of(graph, call, Interface::Aclnn).ai_cpu_commands < on_aclop
    }

    fn of(&mut self, graph: &Graph, call: &Call, interface: Interface) -> Price {
        let mut call = call.clone();
        for (position, operand) in call.operands_mut().enumerate() {
            *operand = self.stand_in(position, graph.ty(*operand));
        }
        let key = (interface, call);
        if let Some(&price) = self.known.get(&key) {
            return price;
        }
        let usual = self.lowered.interface();
        self.lowered.prefer(interface);
        let price = self.lower(key.1.clone());
        self.lowered.prefer(usual);
        self.known.insert(key, price);
        price
    }

    fn stand_in(&mut self, position: usize, ty: &TensorType) -> Value {
        *self.stand_ins.entry((position, ty.with_format(Format::Plain))).or_insert_with_key(|(_, ty)| {
            let name = self.lowered.node_count().to_string();
            self.lowered.input(&name, InputKind::Data, ty.clone()).expect("the name is new, and the type is a value's")
        })
    }

    fn lower(&mut self, call: Call) -> Price {
        let first = self.lowered.node_count();
        if self.lowered.apply(call).is_err() {
            return Price::REFUSED;
        }
        let (graph, chip) = (&self.lowered, self.lowered.target().chip);
        let added = graph.nodes().rev().take(graph.node_count() - first).map(|(_, node)| node);
        let prices = added.filter(|node| node.op().dialect() == Dialect::Ascend).map(|node| Price {
            ai_cpu_commands: is_on_ai_cpu(graph, node, &chip).into(),
            seconds: Cost::of(graph, node, &chip).seconds,
        });
        prices.fold(Price::default(), Add::add)
    }
}
