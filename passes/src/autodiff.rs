//! Reverse-mode differentiation: one walk from the last node to the first, with the rule in each op's definition.

use jumar_ir::{
    Arg, Builder, Error, Family, Graph, InputKind, Node, NodeId, Origin, Output, Rewriter, Stage, Target, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::cleanup::dead_code;

/// Gives a forward graph its backward stage, made of the ops that PyTorch's autograd would call.
///
/// The stage takes an input `grad_y` for each output `y` named in `of`, and gives an output `grad_x` for each input `x`
/// named in `wrt`, unless no gradient reaches it. An empty list stands for all that hold floats and take no part in an
/// update.
///
/// ```
/// let graph: jumar_ir::Graph = "jir 1
///     %x = input : f32[4]
///     %y = aten.relu(%x)
///     output %y"
///     .parse()?;
/// let both_ways = jumar_passes::differentiate(&graph, &["y"], &["x"])?;
/// assert!(both_ways.to_string().contains("%grad_x = aten.threshold_backward(%grad_y, %y"));
/// # Ok::<(), jumar_passes::Error>(())
/// ```
pub fn differentiate(graph: &Graph, of: &[&str], wrt: &[&str]) -> Result<Graph> {
    if let Some(late) = graph.outputs().iter().find(|output| output.stage > Stage::Forward) {
        let stage = if late.stage == Stage::Backward { "a backward" } else { "an update" };
        return Err(Error::Invalid(format!("the graph already has {stage} stage")).into());
    }
    let updated: FxHashSet<_> = graph.outputs().iter().filter_map(|output| output.updates).collect();
    let outputs = graph.outputs().iter().map(|output| (&*output.name, output.value, output.updates.is_none()));
    let inputs = graph.inputs().iter().map(|&x| (graph.producer(x).origin.name(), x, !updated.contains(&x)));
    let (of, wrt) = (select(graph, "output", outputs, of)?, select(graph, "input", inputs, wrt)?);

    let mut walk = Walk::new(graph, &wrt)?;
    for &(name, value) in &of {
        let seed = walk.builder.input(
            &gradient_name(name),
            InputKind::Data,
            graph.ty(value).with_dtype(graph.dtype(value)),
        )?;
        walk.builder.set_origin(Origin::new(gradient_name(graph.producer(value).origin.name())));
        walk.accumulate(value, seed)?;
    }
    for (id, node) in graph.nodes().rev() {
        walk.step_back(id).map_err(|fault| node.blame(fault))?;
    }
    for &(name, input) in &wrt {
        if let Some(&gradient) = walk.gradients.get(&input) {
            walk.builder.output(Output::new(gradient_name(name), gradient))?;
        }
    }
    // Rules give every operand's gradient, wanted or not.
    dead_code::run(&walk.builder.finish(), &Target::default())
}

fn gradient_name(name: &str) -> String {
    format!("grad_{name}")
}

/// The candidates that are `named`, or if none is, those of floats that are marked as usual.
fn select<'g>(
    graph: &Graph,
    kind: &str,
    candidates: impl Iterator<Item = (&'g str, Value, bool)>,
    named: &[&'g str],
) -> Result<Vec<(&'g str, Value)>, Error> {
    if named.is_empty() {
        let usual = candidates.filter(|&(_, value, is_usual)| is_usual && graph.dtype(value).is_float());
        let usual: Vec<_> = usual.map(|(name, value, _)| (name, value)).collect();
        return if usual.is_empty() {
            Err(Error::Invalid(format!("the graph has no {kind} of floats")))
        } else {
            Ok(usual)
        };
    }
    let by_name: FxHashMap<_, _> = candidates.map(|(name, value, _)| (name, value)).collect();
    let find = |&name: &&'g str| match by_name.get(name) {
        Some(&value) if graph.dtype(value).is_float() => Ok((name, value)),
        Some(&value) => Err(Error::Invalid(format!("{kind} `{name}` is {}, which has no gradient", graph.ty(value)))),
        None => Err(Error::Invalid(format!("the graph has no {kind} called `{name}`"))),
    };
    named.iter().map(find).collect()
}

struct Walk<'g> {
    forward: &'g Graph,
    /// It starts as a copy of the forward graph, so a value means the same in both.
    builder: Builder,
    /// The floats that depend on an input whose gradient is wanted.
    active: FxHashSet<Value>,
    gradients: FxHashMap<Value, Value>,
}

impl<'g> Walk<'g> {
    fn new(forward: &'g Graph, wrt: &[(&str, Value)]) -> Result<Self, Error> {
        let mut active: FxHashSet<_> = wrt.iter().map(|&(_, input)| input).collect();
        let mut copy = Rewriter::new(forward);
        for (id, node) in forward.nodes() {
            copy.keep(id)?;
            if !node.op().detaches() && node.operands().any(|operand| active.contains(&operand)) {
                active.extend(forward.results(id).filter(|&result| forward.dtype(result).is_float()));
            }
        }
        let mut builder = copy.into_builder();
        builder.set_stage(Stage::Forward);
        forward.outputs().iter().try_for_each(|output| builder.output(output.clone()))?;
        builder.set_stage(Stage::Backward);
        builder.set_origin(Origin::new("gradient"));
        Ok(Self { forward, builder, active, gradients: FxHashMap::default() })
    }

    /// Passes the gradients of a node's results on to its operands.
    fn step_back(&mut self, id: NodeId) -> Result<(), Error> {
        let (node, results) = (self.forward.node(id), self.forward.results(id).collect::<Vec<_>>());
        let incoming: Vec<_> = results.iter().map(|result| self.gradients.get(result).copied()).collect();
        if node.operands().next().is_none() || incoming.iter().all(Option::is_none) {
            return Ok(());
        }
        let first = node.operands().find(|operand| self.active.contains(operand)).unwrap_or(results[0]);
        let origin = Origin::new(gradient_name(self.forward.producer(first).origin.name()));
        let origin = node.origin.module().into_iter().fold(origin, Origin::in_module);
        self.builder.set_origin(node.origin.source().into_iter().fold(origin, Origin::at));

        let outgoing = self.builder.pull_back(self.forward, id, &incoming, &|value| self.active.contains(&value))?;
        for (operand, gradient) in tensor_arguments(node).zip(outgoing) {
            if let Some((operand, gradient)) = operand.zip(gradient) {
                self.accumulate(operand, gradient)?;
            }
        }
        Ok(())
    }

    fn accumulate(&mut self, value: Value, gradient: Value) -> Result<(), Error> {
        if self.active.contains(&value) {
            let mut total = fit(&mut self.builder, gradient, value)?;
            if let Some(&earlier) = self.gradients.get(&value) {
                total = self.builder.add(earlier, total)?;
            }
            self.gradients.insert(value, total);
        }
        Ok(())
    }
}

/// The places for which a rule gives a gradient: each parameter that takes a tensor, and each element of a list.
fn tensor_arguments(node: &Node) -> impl Iterator<Item = Option<Value>> {
    let arguments = node.op().params().iter().zip(node.args()).filter(|(param, _)| param.is_tensor());
    arguments.flat_map(|(_, arg)| if let Arg::Values(values) = arg { values } else { vec![arg.as_value()] })
}

/// Gives a gradient the type of its value, by summing over the axes along which that was broadcast.
fn fit(b: &mut Builder, mut gradient: Value, value: Value) -> Result<Value, Error> {
    let (given, wanted) = (b.shape(gradient), b.shape(value));
    if given != wanted {
        let padded = jumar_ir::shape::with_rank(&wanted, given.len());
        let axes: Vec<i64> = (0..given.len()).filter(|&axis| padded[axis] != given[axis]).map(|a| a as i64).collect();
        if padded.len() != given.len() || axes.iter().any(|&axis| padded[axis as usize] != 1) {
            return Err(Error::Invalid(format!("its gradient rule gave {} for {}", b.ty(gradient), b.ty(value))));
        }
        gradient = b.sum(gradient, axes, true)?;
        gradient = b.reshape(gradient, wanted)?;
    }
    // A weight's gradient comes from its kernel in float32, and need not pass through the narrow copy's dtype.
    let narrowed = Some(b.producer(gradient)).filter(|node| node.family() == Family::Cast).map(|cast| cast.operand());
    b.cast(narrowed.filter(|&wide| b.dtype(wide) == b.dtype(value)).unwrap_or(gradient), b.dtype(value))
}
