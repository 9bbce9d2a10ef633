//! Gives layer norms and RMS norms the work around them: casts, which their kernels do anyway, and residual sums.

use jumar_ir::{
    Builder, Call, DEVICE_RANK, DType, Family, Graph, Node, NodeId, Op, Result, Target, Value, Values, args,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::optimize::peephole::aten_producer;
use crate::optimize::simplify::before_widening;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    if !graph.nodes().any(|(_, node)| node.op().is_norm()) {
        return Ok(graph.clone());
    }
    let outputs: FxHashSet<_> = graph.outputs().iter().map(|output| output.value).collect();
    let mut done: FxHashMap<NodeId, Values> = FxHashMap::default();
    let has_add_layer_norm = Op::find("ascend.AddLayerNorm")?.runs_on(&target.chip);
    graph.rewrite(|b, id, call| {
        if call.op().is_norm() {
            let narrow = narrowed_to(graph, &outputs, id.result(0), 0);
            let narrowed = narrow.map(|dtype| on_narrow_operands(b, call, dtype)).transpose()?.flatten();
            return Ok(done.remove(&id).or(narrowed));
        }
        let has_kernel = has_add_layer_norm && call.op().name() == "aten.add";
        let Some((norm_id, norm)) = has_kernel.then(|| norm_of_sum(graph, id)).flatten() else { return Ok(None) };
        // The kernel widens one addend itself.
        let mut addends = [call.tensor("self"), call.tensor("other")];
        addends.sort_by_key(|&addend| before_widening(b, addend).is_some());
        let shape = b.shape(addends[1]);
        let other = before_widening(b, addends[1]).unwrap_or(addends[1]);
        let other = b.reshape(other, shape)?;
        let [weight, bias] = ["weight", "bias"].map(|name| b.mapped(norm.tensor(name)));
        let results = b.call("prim.add_layer_norm", args![addends[0], other, weight, bias, norm.arg("eps")])?;
        done.insert(norm_id, results[..3].into());
        Ok(Some(results[3].into()))
    })
}

/// The dtype that every reader of `value` casts it to, perhaps after a view or a permutation.
fn narrowed_to(graph: &Graph, outputs: &FxHashSet<Value>, value: Value, depth: usize) -> Option<DType> {
    let mut dtypes = graph.users(value).map(|user| {
        let reader = aten_producer(graph, user.result(0))?;
        match reader.family() {
            Family::Cast => Some(reader.types[0].dtype),
            Family::Reshape | Family::Permute if depth < 2 => narrowed_to(graph, outputs, user.result(0), depth + 1),
            _ => None,
        }
    });
    let first = dtypes.next()?;
    first.filter(|_| !outputs.contains(&value) && dtypes.all(|dtype| dtype == first))
}

/// The results of a norm whose input, and gradient if it has one, were widened from `dtype`, computed without that.
fn on_narrow_operands(b: &mut Builder, call: &Call, dtype: DType) -> Result<Option<Values>> {
    let (mut narrow, wide) = (call.clone(), b.ty(call.tensor("input")).clone());
    for name in ["input", "grad_out"].into_iter().filter(|name| call.has(name)) {
        let Some(source) = before_widening(b, call.tensor(name)).filter(|&x| b.dtype(x) == dtype) else {
            return Ok(None);
        };
        narrow.set(name, b.reshape(source, &wide.shape)?)?;
    }
    let mut results = b.apply(narrow)?;
    results[0] = b.cast(results[0], wide.dtype)?;
    Ok(Some(results))
}

/// A layer norm along the last axis of the sum `id`, which could run where the sum does.
fn norm_of_sum(graph: &Graph, id: NodeId) -> Option<(NodeId, &Node)> {
    let (sum, ty) = (graph.node(id), graph.ty(id.result(0)));
    let is_plain_sum = sum.float("alpha") == 1.0 && sum.operands().filter(|&x| graph.shape(x) == ty.shape).count() == 2;
    let is_ready = |x: Value| x.node() < id && graph.producer(x).stage <= sum.stage;
    let fits = |norm: &Node| {
        norm.op().name() == "prim.layer_norm"
            && norm.stage == sum.stage
            && graph.rank(norm.tensor("weight")) == 1
            && norm.operands().skip(1).all(is_ready)
    };
    let norm = graph.users(id.result(0)).map(|user| (user, graph.node(user))).find(|(_, norm)| fits(norm));
    norm.filter(|_| is_plain_sum && (2..=DEVICE_RANK).contains(&ty.rank()) && ty.numel() > 0)
}
