//! Copies the small inputs that a later stage needs, so that a batch can take the copies.

use jumar_ir::handles::ascend;
use jumar_ir::{Family, Graph, InputKind, NodeId, Op, Rewriter, Stage, Target, Value, ValueMap, call};

use super::batch::MOST_BYTES;
use super::flow::Flow;
use crate::Result;

/// With a command for each small input that a later stage needs a copy of. The memory plan would launch each alone.
pub(super) fn with_copies(flow: &Flow<'_>, target: &Target) -> Result<Graph> {
    let graph = flow.graph;
    let is_late = |id: NodeId| graph.node(id).stage > Stage::Forward;
    let needs_copy = |&input: &Value| {
        let (node, ty) = (graph.producer(input), graph.ty(input));
        (node.stage, node.input_kind()) == (Stage::Forward, Some(InputKind::Transient))
            && ty.dtype.is_float()
            && ty.format == jumar_ir::Format::Plain
            && (1..=MOST_BYTES / 2).contains(&ty.bytes())
            && flow.readers[input].iter().any(|&reader| is_late(reader))
    };
    if graph.inputs().iter().copied().filter(needs_copy).count() < 2 || !target.has(Op::from(ascend::AclnnInplaceCopy))
    {
        return Ok(graph.clone());
    }
    let (mut rewriter, mut copies) = (Rewriter::new(graph), ValueMap::<Option<Value>>::new(graph));
    for (id, node) in graph.nodes() {
        let mut call = node.call.clone();
        let reads_copy = node.operands().any(|operand| copies[operand].is_some());
        call.operands_mut().for_each(|operand| *operand = copies[*operand].unwrap_or(rewriter.mapped(*operand)));
        rewriter.adopt(id);
        if reads_copy && flow.is_step(id) && is_late(id) {
            let results = rewriter.emit(call, node.types.clone())?;
            rewriter.replace(id, results);
            continue;
        }
        rewriter.keep(id)?;
        if node.family() == Family::Input && needs_copy(&id.result(0)) {
            let call = call!(ascend::AclnnInplaceCopy(rewriter.mapped(id.result(0)))).bind()?;
            copies[id.result(0)] = Some(rewriter.emit(call, node.types.clone())?[0]);
        } else if reads_copy && !flow.is_step(id) {
            copies[id.result(0)] = Some(rewriter.emit(call, node.types.clone())?[0]);
        }
    }
    Ok(rewriter.finish()?)
}
