//! Why a conversion is in a program.

use jumar_ir::{Family, Format, Graph, Node, NodeId, Padding, Value};

use super::layout::Site;
use crate::program::Program;
use crate::toolbox::views::Views;

impl Program {
    /// Why a node of [`Program::graph`] converts its operand, or `None` if it is no conversion.
    pub fn conversion_reason(&self, id: NodeId) -> Option<String> {
        let (graph, node) = (&self.graph, self.graph.node(id));
        if node.family() != Family::Conversion {
            return None;
        }
        let (source, from, to) = (Views::viewed(graph, node.operand()), graph.ty(node.operand()), node.types[0].format);
        let producer = graph.producer(source);
        let readers = readers(graph, id.result(0));
        let blocked = from.format.max(to);
        // What keeps the op on the plain side of the conversion there.
        let stays_plain = |id: NodeId, slot: usize| {
            let op = op_type(graph.node(id));
            match Site::new(graph, graph.node(id)).layout_with(slot, blocked, &self.chip) {
                Some(_) => format!("running {op} in {blocked} would move more bytes elsewhere"),
                None => format!("{op} has no {blocked} kernel for these shapes"),
            }
        };
        let is_reconverted = |&(reader, _): &(NodeId, usize)| graph.node(reader).family() == Family::Conversion;
        Some(if to != Format::Plain {
            let wanted = readers.first().map_or("the caller", |&(reader, _)| op_type(graph.node(reader)));
            let given = match producer.family() {
                Family::Input => format!("the caller gives %{} plain", producer.origin.name()),
                Family::Constant => "a constant is stored plain".to_owned(),
                Family::Conversion => "every way between blocked tensors leads through plain".to_owned(),
                _ => stays_plain(source.node(), producer.operands().count() + source.position()),
            };
            format!("{wanted} takes {to}, and {given}")
        } else {
            let wanted = match readers.iter().find(|reader| !is_reconverted(reader)) {
                Some(&(reader, slot)) => stays_plain(reader, slot),
                None if readers.is_empty() => "the caller takes it plain".to_owned(),
                None if from.padding != Padding::Zero => "its padding must be cleared for the next op".to_owned(),
                None => "the next op takes another blocked format or shape".to_owned(),
            };
            let giver = if producer.family() == Family::Input { "the caller" } else { op_type(producer) };
            format!("{giver} gives {blocked}, and {wanted}")
        })
    }
}

#[expect(clippy::disallowed_methods, reason = "the name is only shown")]
fn op_type(node: &Node) -> &'static str {
    node.op().op_type()
}

/// The commands that read `value` or a view of it, each with the slot in which it does.
fn readers(graph: &Graph, value: Value) -> Vec<(NodeId, usize)> {
    let (mut readers, mut views) = (Vec::new(), vec![value]);
    while let Some(view) = views.pop() {
        for user in graph.users(view) {
            if Views::is_view(graph.node(user)) {
                views.push(user.result(0));
            } else {
                readers
                    .extend(graph.node(user).operands().position(|operand| operand == view).map(|slot| (user, slot)));
            }
        }
    }
    readers.sort_unstable();
    readers
}
