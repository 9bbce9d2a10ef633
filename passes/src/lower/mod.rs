//! Replaces each ATen op with the vendor's ops, and lists every one that cannot be replaced.

mod infinite_masks;
mod interfaces;
mod masked_poles;
mod retired;

use jumar_ir::handles::ascend;
use jumar_ir::{Builder, Call, Dialect, Format, Graph, InputKind, NodeId, Op, Target, Value, ValueMap, Values};

use crate::toolbox::conversion::convert;
use crate::{Error, Result};

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    require_formats(graph, target)?;
    let graph = &graph.ungrouped()?;
    let saturates = target.chip.capabilities().saturates;
    let graph =
        &if saturates { infinite_masks::run(&masked_poles::run(graph, target)?, target)? } else { graph.clone() };
    let mut is_read = ValueMap::new(graph);
    let operands = graph.nodes().flat_map(|(_, node)| node.operands());
    operands.chain(graph.outputs().iter().map(|output| output.value)).for_each(|value| is_read[value] = true);
    let (interfaces, mut refusals) = (interfaces::choose(graph, target)?, Vec::new());
    let lowered = graph.rewrite(|b, id, call| {
        if call.op().dialect() != Dialect::Aten {
            return retired::reissue(b, graph.node(id), call, target);
        }
        let unread: Vec<_> = graph.results(id).filter(|&result| !is_read[result]).map(Value::position).collect();
        b.lower_for(*target);
        b.prefer(interfaces[id.index()]);
        let results = lower_node(b, call.clone(), &unread).or_else(|refusal| {
            refusals.push(refusal);
            stand_ins(b, graph, id)
        });
        results.map(Some)
    })?;
    // A composite op is several nodes, which may all fail alike.
    refusals.dedup_by_key(|refusal| refusal.to_string());
    if refusals.is_empty() { Ok(lowered) } else { Err(Error::Unsupported(refusals)) }
}

/// Only aclop converts to and from the blocked formats that the caller may ask for.
fn require_formats(graph: &Graph, target: &Target) -> Result<()> {
    let given = graph.inputs().iter().map(|&input| (input, graph.ty(input).format));
    let mut stated = given.chain(graph.outputs().iter().map(|output| (output.value, output.format)));
    match stated.find(|&(_, format)| format != Format::Plain) {
        Some((value, format)) if !Op::from(ascend::TransData).runs_on(&target.chip) => {
            let lack = format!("the {:#} has no kernel for {format}; give and take plain tensors", target.chip);
            Err(graph.producer(value).blame(jumar_ir::Error::unsupported(lack)).into())
        }
        _ => Ok(()),
    }
}

/// Lowerings see only plain tensors. Format propagation removes the conversions that it does not need.
fn lower_node(b: &mut Builder, mut call: Call, unread: &[usize]) -> jumar_ir::Result<Values> {
    for operand in call.operands_mut() {
        *operand = convert(b, *operand, Format::Plain)?;
    }
    b.apply_for_readers(call, unread)
}

/// Values of the right types, so that the nodes after a refused one are still tried.
fn stand_ins(b: &mut Builder, graph: &Graph, id: NodeId) -> jumar_ir::Result<Values> {
    graph.results(id).map(|result| b.input(&format!("{result:?}"), InputKind::Data, graph.ty(result).clone())).collect()
}
