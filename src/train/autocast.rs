//! Mixed precision, as a rewrite of a float32 graph.
//!
//! Each op's definition declares its [`Autocast`] class. Matrix products and convolutions are narrowed, ops that lose
//! nothing by it take what they are given, and every other op gets its operands back in the dtype that the graph stated.

use jumar_ir::{Autocast, DType, Dialect, Graph, Result, Rewriter};

pub(super) fn autocast(graph: &Graph, narrow: DType) -> Result<Graph> {
    let mut b = Rewriter::new(graph);
    for (id, node) in graph.nodes() {
        if node.op().dialect() == Dialect::Core {
            b.keep(id)?;
            continue;
        }
        let mut call = b.enter(id);
        for (position, (operand, stated)) in call.operands_mut().zip(node.operands()).enumerate() {
            let dtype = match (node.op().autocast(), graph.dtype(stated)) {
                (Autocast::Narrow, DType::F32) => narrow,
                (Autocast::Follow, _) => continue,
                (Autocast::FollowFirst, _) if position == 0 => continue,
                (_, stated) => stated,
            };
            *operand = b.cast(*operand, dtype)?;
        }
        let results = match node.op().dialect() {
            Dialect::Aten => b.apply(call),
            _ => b.emit(call, node.types.clone()),
        }?;
        b.replace(id, results);
    }
    b.finish_with(|b, position| {
        let stated = graph.outputs()[position].value;
        let value = b.mapped(stated);
        b.adopt(stated.node());
        b.cast(value, graph.dtype(stated))
    })
}
