//! A graph as rows in the order of execution, with an arc for each operand. Unlike a drawing in two dimensions, that
//! stays readable at thousands of nodes.

use jumar_ir::{Dialect, Family, Graph, Node, NodeId};

use super::html::Text;

/// Pixels. The style sheet gives rows the same height.
const ROW_HEIGHT: usize = 20;
const GUTTER: f64 = 84.0;

/// Rows have the ids `{prefix}-{index of the node}`.
pub(super) fn draw(graph: &Graph, prefix: &str) -> String {
    let (order, names) = (row_order(graph), graph.value_names());
    let mut heights = vec![0; graph.node_count()];
    for (row, id) in order.iter().enumerate() {
        heights[id.index()] = row * ROW_HEIGHT + ROW_HEIGHT / 2;
    }
    let (mut rows, mut arcs) = (String::new(), String::new());
    for &id in &order {
        let (node, index) = (graph.node(id), id.index());
        let operands: Vec<_> =
            node.operands().map(|it| format!("%{}", names[it.node().index()][it.position()])).collect();
        let types: Vec<_> = node.types.iter().map(ToString::to_string).collect();
        let (name, types) = (names[index].first().map_or("_", String::as_str), types.join(", "));
        let source = node.origin.source().map(|source| format!("\nat {source}")).unwrap_or_default();
        let details =
            format!("%{name} = {}({}) : {types}\n{} stage{source}", node.op(), operands.join(", "), node.stage.name());
        let format = node.types.first().map(|ty| ty.format).unwrap_or_default();
        rows += &format!(
            r#"<li id="{prefix}-{index}" class="{format} {} {}" data-origin="{}" title="{}"><b>{}</b> %{} <i>{}</i></li>"#,
            kind(node),
            node.stage.name(),
            Text(node.origin.name()),
            Text(details),
            Text(node.op().op_type()),
            Text(name),
            Text(types),
        );
        for operand in node.operands() {
            let (from, format) = (operand.node().index(), graph.ty(operand).format);
            let (top, bottom) = (heights[from], heights[index]);
            let reach = GUTTER - (8.0 + 10.0 * (bottom.abs_diff(top) as f64 / ROW_HEIGHT as f64).log2()).min(GUTTER);
            arcs += &format!(
                r#"<path class="{format}" data-ends="{from} {index}" d="M{GUTTER} {top}C{reach:.0} {top} {reach:.0} {bottom} {GUTTER} {bottom}"/>"#
            );
        }
    }
    let height = order.len() * ROW_HEIGHT;
    format!(
        r#"<div class="graph" id="{prefix}"><svg width="{GUTTER}" height="{height}">{arcs}</svg><ol>{rows}</ol></div>"#
    )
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
