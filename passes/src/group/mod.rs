//! Gathers vector commands into groups, each of which runs as one generated kernel, wherever that is modelled as faster.

pub(crate) mod activations;
pub(crate) mod batch;
mod copies;
mod flow;
mod merge;
mod order;
mod plans;
mod reason;
mod recompute;
mod split;
mod unit;

use jumar_ir::{Family, Graph, Property, Rewriter, Target, Value, ValueMap};

use self::flow::Flow;
use self::unit::Unit;
use crate::Result;
use crate::cleanup::dead_code;

/// A tensor this many times smaller than another is nothing beside it.
const NEGLIGIBLE: u64 = 16;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    if !applies(graph, target) {
        return Ok(graph.clone());
    }
    let flow = Flow::new(graph, target.chip);
    let mut units = merge::run(&flow);
    recompute::run(&flow, &mut units);
    let whole = units.len();
    units = split::run(&flow, units);
    if units.len() > whole {
        recompute::run(&flow, &mut units);
    }
    let units = merge::leftovers(&flow, units);
    dead_code::run(&rebuilt(&flow, &units)?.with_missed_fusions(flow.missed.take()), target)
}

/// Merging reorders commands, which those with an effect do not allow. Tokens keep foreign ones in order.
fn applies(graph: &Graph, target: &Target) -> bool {
    target.has_kernels() && !graph.nodes().any(|(_, node)| node.op().has_property(Property::HasEffect))
}

fn rebuilt(flow: &Flow<'_>, units: &[Unit]) -> Result<Graph> {
    let (graph, mut rewriter, mut is_kept) = (flow.graph, Rewriter::new(flow.graph), ValueMap::<bool>::new(flow.graph));
    let mut keep_views = |rewriter: &mut Rewriter<'_>, value: Value| {
        let missing = flow.aliases(value).take_while(|&alias| !std::mem::replace(&mut is_kept[alias], true));
        Vec::from_iter(missing).into_iter().rev().try_for_each(|alias| rewriter.keep(alias.node()))
    };
    let is_given = |family| matches!(family, Family::Input | Family::Constant);
    graph.nodes().filter(|(_, node)| is_given(node.family())).try_for_each(|(id, _)| rewriter.keep(id))?;
    for unit in units.iter().filter(|unit| !unit.outline.results.is_empty()) {
        let (last, outline) = (unit.last(), &unit.outline);
        if !unit.is_generated {
            graph.node(last).operands().try_for_each(|operand| keep_views(&mut rewriter, operand))?;
            rewriter.keep(last)?;
            continue;
        }
        let body = outline.body(graph)?;
        let operands = Vec::from_iter(outline.operands.iter().map(|&operand| rewriter.mapped(operand)));
        rewriter.adopt(last);
        let results = rewriter.group(&operands, body)?;
        for &id in &unit.members {
            // Nothing reads the others.
            let new = |old| results[outline.results.iter().position(|&result| result == old).unwrap_or(0)];
            rewriter.replace(id, graph.results(id).map(new).collect());
        }
    }
    graph.outputs().iter().try_for_each(|output| keep_views(&mut rewriter, output.value))?;
    Ok(rewriter.finish()?)
}
