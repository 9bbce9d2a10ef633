//! Gives layer norms and RMS norms the work around them: casts, which their kernels do anyway, and residual sums.

use jumar_ir::handles::{View, ascend, aten, group, prim};
use jumar_ir::{Builder, Call, DEVICE_RANK, DType, Family, Graph, NodeId, Result, Target, Value, Values, call};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::optimize::peephole::{aten_producer, need};
use crate::optimize::simplify::before_widening;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    if !graph.nodes().any(|(_, node)| node.op().is_norm()) {
        return Ok(graph.clone());
    }
    let outputs: FxHashSet<_> = graph.outputs().iter().map(|output| output.value).collect();
    let mut done: FxHashMap<NodeId, Values> = FxHashMap::default();
    let has_add_layer_norm = target.has(ascend::AclnnAddLayerNorm) || target.has(ascend::AddLayerNorm);
    graph.rewrite(|b, id, call| {
        if let Some(norm) = call.view(group::Norm) {
            let narrow = narrowed_to(graph, &outputs, id.result(0), 0);
            let narrowed = narrow.map(|dtype| on_narrow_operands(b, norm, dtype)).transpose()?.flatten();
            return Ok(done.remove(&id).or(narrowed));
        }
        let Some((norm_id, norm)) = has_add_layer_norm.then(|| norm_of_sum(graph, id)).flatten() else {
            return Ok(None);
        };
        // The kernel widens one addend itself.
        let mut addends: Values = call.operands().collect();
        addends.sort_by_key(|&addend| before_widening(b, addend).is_some());
        let shape = b.shape(addends[1]);
        let other = before_widening(b, addends[1]).unwrap_or(addends[1]);
        let other = b.reshape(other, shape)?;
        let [weight, bias] = [norm.weight(), norm.bias()].map(|parameter| b.mapped(parameter));
        let results = b.make_all(call!(prim::AddLayerNorm(addends[0], other, weight, bias, norm.eps())))?;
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
fn on_narrow_operands(b: &mut Builder, norm: View<group::Norm, &Call>, dtype: DType) -> Result<Option<Values>> {
    let (mut narrow, wide) = (norm.owned(), b.ty(norm.input()).clone());
    let mut narrowed = |widened: Value| {
        let source = before_widening(b, widened).filter(|&x| b.dtype(x) == dtype);
        source.map(|source| b.reshape(source, &wide.shape)).transpose()
    };
    narrow.set(group::Norm::input, need!(narrowed(norm.input())?))?;
    if let Some(gradient) = norm.grad_out() {
        narrow.set(group::Norm::grad_out, need!(narrowed(gradient)?))?;
    }
    let mut results = b.apply(narrow.into())?;
    results[0] = b.cast(results[0], wide.dtype)?;
    Ok(Some(results))
}

/// If `id` is a sum of two tensors of one shape, a layer norm along its last axis which could run where the sum does.
fn norm_of_sum(graph: &Graph, id: NodeId) -> Option<(NodeId, View<prim::LayerNorm, &Call>)> {
    let (sum, stage) = (graph.node(id).view(aten::Add)?, graph.node(id).stage);
    let ty = graph.ty(id.result(0));
    let is_plain_sum = sum.alpha() == 1.0 && sum.operands().filter(|&x| graph.ty(x).shape == ty.shape).count() == 2;
    let is_ready = |x: Value| x.node() < id && graph.producer(x).stage <= stage;
    let fitting_norm = |user: NodeId| {
        let norm = graph.node(user).view(prim::LayerNorm).filter(|_| graph.node(user).stage == stage)?;
        (graph.rank(norm.weight()) == 1 && is_ready(norm.weight()) && is_ready(norm.bias())).then_some((user, norm))
    };
    let norm = graph.users(id.result(0)).find_map(fitting_norm);
    norm.filter(|_| is_plain_sum && (2..=DEVICE_RANK).contains(&ty.rank()) && ty.numel() > 0)
}
