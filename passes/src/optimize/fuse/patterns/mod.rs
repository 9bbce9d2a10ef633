//! Replaces expressions that users write by hand, and the gradients that autograd makes of them, with fused ops.
//!
//! Each value of an expression is matched and rebuilt on its own, from the expression's inputs, and `cse` then merges
//! the copies. So every replacement is right by itself, whichever of the others are found.

mod attention;
mod cross_entropy;
mod found;
mod gelu;
mod pattern;
mod pooling;
mod rms_norm;
mod rotary;
mod search;
mod swiglu;

use std::sync::LazyLock;

use jumar_ir::handles::aten;
use jumar_ir::{Builder, Graph, NodeId, Op, Rewriter, Target, TensorType, Value};
use rustc_hash::FxHashMap;

use self::found::{Match, Name, REMOVED};
use self::pattern::Pattern;
use crate::Result;
use crate::toolbox::liveness::live_nodes_reading;

/// One value of an expression, and how to compute it instead.
struct Fusion {
    pattern: Pattern,
    /// Whether a match of a value of this type has the shapes and arguments that the fused op needs.
    accepts: fn(&Graph, &Match, &TensorType, &Target) -> bool,
    /// Builds the value from the match's inputs, in any float dtype.
    build: fn(&mut Builder, &Match, &TensorType, &Target) -> jumar_ir::Result<Value>,
}

static FUSIONS: LazyLock<Vec<Fusion>> = LazyLock::new(|| {
    [
        attention::fusions(),
        cross_entropy::fusions(),
        gelu::fusions(),
        pooling::fusions(),
        rms_norm::fusions(),
        rotary::fusions(),
        swiglu::fusions(),
    ]
    .into_iter()
    .flatten()
    .collect()
});

type Plan = FxHashMap<NodeId, (&'static Fusion, Match)>;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let mut plan = find(graph, target);
    let mut live = live_nodes(graph, &plan);
    // Giving up one fusion can bring back a value that another was to remove. Past that, a fusion is still right.
    for _ in 0..2 {
        let planned = plan.len();
        plan.retain(|_, (_, found)| found.inner(REMOVED).is_none_or(|(removed, _)| !live[removed.node().index()]));
        if plan.len() == planned {
            break;
        }
        live = live_nodes(graph, &plan);
    }
    let changes_nothing = plan.is_empty() && !live.contains(&false);
    let may_warn = || graph.nodes().any(|(_, node)| node.is(aten::Softmax));
    if changes_nothing && !may_warn() {
        return Ok(graph.clone());
    }
    let mut rewriter = Rewriter::new(graph);
    for (id, node) in graph.nodes().filter(|(id, _)| live[id.index()]) {
        let Some((fusion, mut found)) = plan.remove(&id) else {
            attention::warn_if_left(&mut rewriter, graph, id, target);
            rewriter.keep(id)?;
            continue;
        };
        found.map_inputs(|input| rewriter.mapped(input));
        rewriter.adopt(id);
        let value = (fusion.build)(&mut rewriter, &found, &node.types[0], target)?;
        let value = rewriter.cast(value, node.types[0].dtype)?;
        rewriter.replace(id, value.into());
    }
    Ok(rewriter.finish()?)
}

fn find(graph: &Graph, target: &Target) -> Plan {
    let mut plan = Plan::default();
    let mut by_last_op: FxHashMap<Op, Vec<&Fusion>> = FxHashMap::default();
    for (id, node) in graph.nodes() {
        let [ty] = &node.types[..] else { continue };
        if !ty.dtype.is_float() || ty.numel() == 0 {
            continue;
        }
        let is_ready = |input: Value| input.node() < id && graph.producer(input).stage <= node.stage;
        let could_match = || FUSIONS.iter().filter(|fusion| fusion.pattern.could_end_in(node.op())).collect();
        let matched = by_last_op.entry(node.op()).or_insert_with(could_match).iter().find_map(|&fusion| {
            let accepts = |found: &Match| inputs(found).all(is_ready) && (fusion.accepts)(graph, found, ty, target);
            Some((fusion, fusion.pattern.find(graph, id.result(0), &accepts)?))
        });
        plan.extend(matched.map(|matched| (id, matched)));
    }
    plan
}

fn inputs(found: &Match) -> impl Iterator<Item = Value> {
    found.inputs.iter().flat_map(|(_, arg)| arg.values())
}

/// For each node, whether the graph still needs it once the plan is carried out.
fn live_nodes(graph: &Graph, plan: &Plan) -> Vec<bool> {
    live_nodes_reading(graph, |id| plan.get(&id).map(|(_, found)| inputs(found)))
}

/// The tensors of a match, in the widest of their dtypes and `ty`'s.
fn promoted<const N: usize>(
    b: &mut Builder,
    found: &Match,
    names: [Name; N],
    ty: &TensorType,
) -> jumar_ir::Result<[Value; N]> {
    let mut tensors = names.map(|name| found.accepted(name));
    let dtype = tensors.iter().fold(ty.dtype, |widest, &tensor| widest.promote(b.dtype(tensor)));
    for tensor in &mut tensors {
        *tensor = b.cast(*tensor, dtype)?;
    }
    Ok(tensors)
}

/// Whether each name that the match has stands for a tensor of floats of this shape.
fn have_shape(graph: &Graph, found: &Match, names: &[Name], shape: &[i64]) -> bool {
    let fits = |tensor: Value| graph.ty(tensor).shape[..] == *shape && graph.dtype(tensor).is_float();
    names.iter().filter_map(|&name| found.get(name)).all(|arg| arg.as_value().is_some_and(fits))
}
