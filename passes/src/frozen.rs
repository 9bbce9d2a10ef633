//! Splits off what a graph computes from frozen weights alone, so that it can run once for many calls.
//!
//! The split comes after formats are chosen, so that conversions go too, and before kernels are generated, which would
//! fuse a weight's cast into its reader.

use jumar_ir::{Family, Graph, InputKind, NodeId, Output, Rewriter, Stage, Target, Value, ValueMap};

use crate::cleanup::{common_subexpressions, dead_code};
use crate::toolbox::constants::{constant_nodes, grows_little};
use crate::toolbox::views::Views;
use crate::{Pipeline, Program, Result};

/// The passes of which the last comes before the split. The first cannot be switched off.
const LAYOUT_PASSES: [&str; 4] = ["propagate-formats", "permute-weights", "merge-moves", "hoist-constants"];

impl Pipeline {
    /// Compiles a graph whose inputs at the positions `frozen` never change, and a second program if there is anything
    /// to prepare from them. That one has the same inputs. Its outputs are the first one's further inputs, in order.
    #[doc(hidden)]
    pub fn compile_frozen(
        &self,
        graph: &Graph,
        target: &Target,
        frozen: &[usize],
    ) -> Result<(Program, Option<Program>)> {
        let names = Vec::from_iter(self.passes().iter().map(|pass| pass.name()));
        let Some(last) = names.iter().rposition(|name| LAYOUT_PASSES.contains(name)).filter(|_| !frozen.is_empty())
        else {
            return Ok((self.compile(graph, target)?, None));
        };
        let (early, late) = (self.clone().only(&names[..=last])?, self.clone().only(&names[last + 1..])?);
        let graph = early.run(graph, target, |_, _| {})?;
        // A checkpoint repeats the work on a weight, and one copy serves both.
        let is_fixed = fixed_nodes(&graph, frozen);
        let graph = common_subexpressions::merge(&graph, |id| is_fixed[id.index()], |_, _| true)?;
        let is_fixed = fixed_nodes(&graph, frozen);
        let prepared = prepared_values(&graph, &is_fixed);
        if prepared.is_empty() {
            return Ok((late.compile(&graph, target)?, None));
        }
        let mut without_kernels = *target;
        without_kernels.generate_kernels = false;
        let main = dead_code::run(&reading(&graph, &prepared)?, target)?;
        let preparation = dead_code::run(&computing(&graph, &is_fixed, &prepared)?, target)?;
        Ok((late.compile(&main, target)?, Some(late.compile(&preparation, &without_kernels)?)))
    }
}

/// For each node, whether it depends on frozen inputs and constants alone.
fn fixed_nodes(graph: &Graph, frozen: &[usize]) -> Vec<bool> {
    let mut is_fixed = constant_nodes(graph);
    frozen.iter().for_each(|&position| is_fixed[graph.inputs()[position].node().index()] = true);
    for (id, node) in graph.nodes().filter(|(_, node)| node.family() != Family::Input && !node.op().has_effect()) {
        let reads_only_fixed = node.operands().all(|operand| is_fixed[operand.node().index()]);
        is_fixed[id.index()] |= reads_only_fixed && (Views::is_view(node) || grows_little(graph, node));
    }
    is_fixed
}

/// The fixed values, computed from some frozen input, that the rest of the graph reads.
fn prepared_values(graph: &Graph, is_fixed: &[bool]) -> Vec<Value> {
    let (views, is_constant) = (Views::new(graph), constant_nodes(graph));
    let by_nodes = graph.nodes().filter(|(id, _)| !is_fixed[id.index()]).flat_map(|(_, node)| node.operands());
    let read = by_nodes.chain(graph.outputs().iter().map(|output| output.value)).map(|value| views.root(value));
    let is_computed = |id: NodeId| !is_constant[id.index()] && graph.node(id).family() != Family::Input;
    let mut prepared = Vec::from_iter(read.filter(|root| is_fixed[root.node().index()] && is_computed(root.node())));
    prepared.sort_unstable();
    prepared.dedup();
    prepared
}

/// No tensor of a framework has a name with a dot.
fn name_of(position: usize) -> String {
    format!("prepared.{position}")
}

/// The graph with an input in the place of each prepared value.
fn reading(graph: &Graph, prepared: &[Value]) -> Result<Graph> {
    let (mut rewriter, mut given) = (Rewriter::new(graph), ValueMap::<Option<Value>>::new(graph));
    graph.inputs().iter().try_for_each(|input| rewriter.keep(input.node()))?;
    for (position, &value) in prepared.iter().enumerate() {
        given[value] = Some(rewriter.input(&name_of(position), InputKind::Parameter, graph.ty(value).clone())?);
    }
    for (id, _) in graph.nodes().filter(|(_, node)| node.family() != Family::Input) {
        rewriter.keep(id)?;
        rewriter.replace(id, graph.results(id).map(|old| given[old].unwrap_or(rewriter.mapped(old))).collect());
    }
    Ok(rewriter.finish()?)
}

/// A graph of one stage whose outputs are the prepared values.
fn computing(graph: &Graph, is_fixed: &[bool], prepared: &[Value]) -> Result<Graph> {
    let mut rewriter = Rewriter::new(graph);
    for (id, node) in graph.nodes().filter(|(id, node)| is_fixed[id.index()] || node.family() == Family::Input) {
        rewriter.keep_in(id, node.stage.min(Stage::Forward))?;
    }
    let values = Vec::from_iter(prepared.iter().map(|&value| rewriter.mapped(value)));
    let mut builder = rewriter.into_builder();
    for (position, value) in values.into_iter().enumerate() {
        let format = builder.ty(value).format;
        builder.output(Output::new(name_of(position), value).in_format(format))?;
    }
    Ok(builder.finish())
}
