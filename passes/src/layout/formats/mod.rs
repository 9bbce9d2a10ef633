//! Gives every value a storage format, and converts between them as seldom as possible.

mod cut;
mod lanes;
mod lanewise;
mod layout;
mod offers;
mod padding;
mod problem;
mod reason;
mod selectors;
mod storage;
#[cfg(test)]
mod tests;

use jumar_ir::{
    Dialect, Family, Format, FormatRule, Graph, NodeId, Rewriter, Stage, Target, Types, Value, ValueMap, Values,
};
use smallvec::SmallVec;

use self::lanes::{Lanes, Tolerance};
use self::layout::{Layout, Way};
use self::problem::Problem;
use crate::Result;
use crate::toolbox::conversion::convert;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let mut problem = Problem::new(graph, target.chip);
    problem.offer_blocked_layouts(target.has_kernels());
    let blocked = problem.solve();
    apply(&problem, &blocked)
}

/// Blocks only what has no plain kernel.
pub(crate) fn run_naively(graph: &Graph, target: &Target) -> Result<Graph> {
    apply(&Problem::new(graph, target.chip), &vec![false; graph.node_count()])
}

/// Rewrites the graph with the nodes marked in `blocked` in their blocked layouts.
fn apply(problem: &Problem, blocked: &[bool]) -> Result<Graph> {
    let graph = problem.graph;
    let mut rewriter = Rewriter::new(graph);
    let mut copies = Copies { problem, made: ValueMap::new(graph), lanes: ValueMap::new(graph) };
    for (id, node) in graph.nodes() {
        let choice = &problem.choices[id.index()];
        match node.family() {
            Family::Conversion => {}
            Family::Input | Family::Constant => {
                copies.lanes[id.result(0)] = Lanes::Zero.or_as_stated(&node.types[0]);
                rewriter.keep(id)?;
            }
            _ => {
                let layout = choice.blocked.as_ref().filter(|_| blocked[id.index()]).unwrap_or(&choice.default);
                emit(&mut rewriter, &mut copies, id, layout)?;
            }
        }
    }
    Ok(rewriter.finish_with(|rewriter, position| {
        let output = &graph.outputs()[position];
        copies
            .get(rewriter, output.value, output.format, Tolerance::of_output(output.format), output.stage)
            .map(|(copy, _)| copy)
    })?)
}

fn emit(rewriter: &mut Rewriter, copies: &mut Copies, id: NodeId, layout: &Layout) -> Result<()> {
    let node = rewriter.old().node(id);
    let mut call = node.call.clone();
    let (graph, chip) = (copies.problem.graph, &copies.problem.chip);
    let mut found = SmallVec::<[_; 8]>::new();
    for (slot, (operand, &format)) in call.operands_mut().zip(&layout.formats).enumerate() {
        let (copy, lanes) =
            copies.get(rewriter, *operand, format, padding::tolerated(graph, node, slot, chip), node.stage)?;
        *operand = copy;
        found.push((format != Format::Plain).then_some(lanes));
    }
    // The selectors know a plain scalar beside a blocked tensor only as the second operand.
    if node.op().format_rule() == FormatRule::Arithmetic && matches!(found[..], [None, Some(_)]) {
        let operands: Values = call.operands().collect();
        call.operands_mut().zip(operands.into_iter().rev()).for_each(|(operand, other)| *operand = other);
    }
    let mut types = Types::new();
    for (result, &format) in graph.results(id).zip(&layout.formats[found.len()..]) {
        copies.lanes[result] = padding::result(node, &found, graph.ty(result), format, chip);
        let mut ty = graph.ty(result).with_format(format);
        ty.padding = copies.lanes[result].padding(format);
        types.push(ty);
    }
    rewriter.adopt(id);
    let results = match layout.way {
        Way::OnStorage => storage::emit(rewriter, call, &types)?,
        Way::Generated => {
            for operand in call.operands_mut() {
                *operand = convert(rewriter, *operand, Format::Plain)?;
            }
            let plain = rewriter.emit(call, node.types.clone())?[0];
            convert(rewriter, plain, types[0].format)?.into()
        }
        Way::Native if node.op().dialect() == Dialect::Aten => rewriter.apply(call)?,
        Way::Native => rewriter.emit(call, types)?,
    };
    rewriter.replace(id, results);
    Ok(())
}

/// The converted copies of each tensor, made when first wanted.
struct Copies<'p> {
    problem: &'p Problem<'p>,
    made: ValueMap<SmallVec<[Value; 2]>>,
    /// What the padding of each tensor holds as its node gives it. That of a copy is zero.
    lanes: ValueMap<Lanes>,
}

impl Copies<'_> {
    /// The old graph's `value` in `format`, with nothing worse than `tolerated` in its padding, for a node of `stage`.
    fn get(
        &mut self,
        rewriter: &mut Rewriter,
        value: Value,
        format: Format,
        tolerated: Tolerance,
        stage: Stage,
    ) -> jumar_ir::Result<(Value, Lanes)> {
        let source = self.problem.tensors[self.problem.tensor_of(value)].value;
        let native = rewriter.mapped(source);
        if rewriter.ty(native).format == format && tolerated.admits(self.lanes[source]) {
            return Ok((native, self.lanes[source]));
        }
        let latest = self.made[source].iter().rfind(|&&copy| rewriter.ty(copy).format == format);
        if let Some(&copy) = latest.filter(|&&copy| rewriter.producer(copy).stage <= stage) {
            return Ok((copy, Lanes::Zero));
        }
        // Every way leads through plain, which also clears the padding.
        let from = if format == Format::Plain {
            native
        } else {
            self.get(rewriter, source, Format::Plain, tolerated, stage)?.0
        };
        rewriter.adopt(source.node());
        rewriter.set_stage(stage);
        let copy = convert(rewriter, from, format)?;
        self.made[source].push(copy);
        Ok((copy, Lanes::Zero))
    }
}
