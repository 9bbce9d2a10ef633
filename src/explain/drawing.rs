//! A graph as rows in the order of execution, which the script joins with an arc for each operand. Unlike a drawing in
//! two dimensions, that stays readable at thousands of nodes.

use jumar_ir::{Dialect, Family, Graph, Node, NodeId};

use super::html::Text;

/// A statement may hold a large literal.
const MOST_CHARACTERS_SHOWN: usize = 800;

/// Rows have the ids `{prefix}-{index of the node}`. `notes` gives further lines of a node's details.
pub(super) fn draw(graph: &Graph, prefix: &str, notes: impl Fn(NodeId) -> Vec<String>) -> String {
    let (text, names) = (format!("{graph:#}"), graph.value_names());
    let statements: Vec<_> = text.lines().filter(|line| line.starts_with('%')).collect();
    let row = |id: NodeId| {
        let (node, index) = (graph.node(id), id.index());
        let name = names[index].first().map_or("_", String::as_str);
        let types: Vec<_> = node.types.iter().map(ToString::to_string).collect();
        let operands: Vec<_> = node.operands().map(|operand| operand.node().index().to_string()).collect();
        let source = node.origin.source().map(|source| format!(", at {source}")).unwrap_or_default();
        let mut details = vec![shortened(statements[index]), format!("{} stage{source}", node.stage.name())];
        details.extend(notes(id));
        format!(
            r#"<li id="{prefix}-{index}" class="{} {} {}" data-origin="{}" data-operands="{}" title="{}"><b>{}</b> <span>%{}</span> <i>{}</i></li>"#,
            node.types.first().map(|ty| ty.format).unwrap_or_default(),
            kind(node),
            node.stage.name(),
            Text(node.origin.name()),
            operands.join(" "),
            Text(details.join("\n")),
            Text(node.op().op_type()),
            Text(name),
            Text(types.join(", ")),
        )
    };
    let rows: String = row_order(graph).into_iter().map(row).collect();
    format!(r#"<div class="graph" id="{prefix}" tabindex="0"><svg></svg><ol>{rows}</ol></div>"#)
}

fn shortened(statement: &str) -> String {
    match statement.char_indices().nth(MOST_CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{} ...", &statement[..end]),
        None => statement.to_owned(),
    }
}

/// Inputs and constants stand just above their first reader, so that a network's weights do not bury its start.
fn row_order(graph: &Graph) -> Vec<NodeId> {
    let ids = || graph.nodes().map(|(id, _)| id);
    let computed = ids().filter(|&id| !matches!(graph.node(id).family(), Family::Input | Family::Constant));
    let with_operands = computed.flat_map(|id| graph.node(id).operands().map(|operand| operand.node()).chain([id]));
    let mut is_placed = vec![false; graph.node_count()];
    with_operands.chain(ids()).filter(|id| !std::mem::replace(&mut is_placed[id.index()], true)).collect()
}

fn kind(node: &Node) -> &'static str {
    match node.family() {
        _ if node.op().dialect() == Dialect::Core => "free",
        Family::Conversion | Family::Permute => "move",
        _ => "work",
    }
}
