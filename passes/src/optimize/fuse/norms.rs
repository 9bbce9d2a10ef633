//! Gives layer norms and RMS norms the work around them: casts, which their kernels do anyway, and residual sums.
//!
//! aclnn's grid sampling takes its casts in the same way.

use jumar_ir::handles::{View, ascend, aten, group, prim};
use jumar_ir::{Builder, Call, DEVICE_RANK, DType, Family, Graph, NodeId, Result, Target, Value, Values, call};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::optimize::peephole::{aten_producer, need};
use crate::optimize::simplify::before_widening;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    if !graph.nodes().any(|(_, node)| node.op().is_norm() || node.is(group::GridSample)) {
        return Ok(graph.clone());
    }
    let outputs: FxHashSet<_> = graph.outputs().iter().map(|output| output.value).collect();
    let mut done: FxHashMap<NodeId, Values> = FxHashMap::default();
    // A generated kernel takes the sum anyway, and is freer to choose without the vendor's fused op.
    let takes_sums = !target.has_kernels();
    let has_add_layer_norm = takes_sums && (target.has(ascend::AclnnAddLayerNorm) || target.has(ascend::AddLayerNorm));
    let has_add_rms_norm = takes_sums && target.has(ascend::AclnnAddRmsNorm);
    graph.rewrite(|b, id, call| {
        if let Some(sample) = call.view(group::GridSample).filter(|_| target.has(ascend::AclnnGridSampler2DBackward)) {
            let is_bilinear = sample.interpolation_mode() == 0 && b.rank(sample.input()) == 4;
            let dtype = need!(before_widening(b, sample.input()).map(|x| b.dtype(x)).filter(|_| is_bilinear));
            let is_unread = |result| graph.users(result).next().is_none() && !outputs.contains(&result);
            let stays_narrow = |result| is_unread(result) || narrowed_to(graph, &outputs, result, 0) == Some(dtype);
            return if graph.results(id).all(stays_narrow) { Ok(wholly_in(b, call, dtype)?) } else { Ok(None) };
        }
        if let Some(norm) = call.view(group::Norm) {
            let narrow = narrowed_to(graph, &outputs, id.result(0), 0);
            let narrowed = narrow.map(|dtype| on_narrow_operands(b, norm, dtype)).transpose()?.flatten();
            return Ok(done.remove(&id).or(narrowed));
        }
        if let Some((norm_id, weight, eps)) = has_add_rms_norm.then(|| rms_norm_of_sum(graph, id)).flatten() {
            let ([x, other], weight) = ([0, 1].map(|at| call.operands().nth(at)), b.mapped(weight));
            let results = b.make_all(call!(prim::AddRmsNorm(x, other, weight, eps)))?;
            done.insert(norm_id, results[..2].into());
            return Ok(Some(results[2].into()));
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

/// The results of a call whose operands were all widened from `dtype`, computed without that.
fn wholly_in(b: &mut Builder, call: &Call, dtype: DType) -> Result<Option<Values>> {
    let (mut narrow, wide) = (call.clone(), b.dtype(call.operand()));
    for operand in narrow.operands_mut() {
        let source = need!(before_widening(b, *operand).filter(|&x| b.dtype(x) == dtype));
        *operand = b.reshape(source, b.shape(*operand))?;
    }
    b.apply(narrow)?.into_iter().map(|result| b.cast(result, wide)).collect::<Result<_>>().map(Some)
}

/// The readers of `id` in its own stage, if it is a sum of two tensors of one shape that a norm's kernel could make.
fn readers_of_sum(graph: &Graph, id: NodeId) -> Option<impl Iterator<Item = NodeId>> {
    let (sum, stage) = (graph.node(id).view(aten::Add)?, graph.node(id).stage);
    let ty = graph.ty(id.result(0));
    let is_plain_sum = sum.alpha() == 1.0 && sum.operands().filter(|&x| graph.ty(x).shape == ty.shape).count() == 2;
    let fits = is_plain_sum && (2..=DEVICE_RANK).contains(&ty.rank()) && ty.numel() > 0;
    fits.then(|| graph.users(id.result(0)).filter(move |&user| graph.node(user).stage == stage))
}

/// Whether `parameter` is a vector that is there when `sum` runs.
fn is_ready(graph: &Graph, parameter: Value, sum: NodeId) -> bool {
    graph.rank(parameter) == 1 && parameter.node() < sum && graph.producer(parameter).stage <= graph.node(sum).stage
}

/// A layer norm along the last axis of the sum `id`, which could run where the sum does.
fn norm_of_sum(graph: &Graph, id: NodeId) -> Option<(NodeId, View<prim::LayerNorm, &Call>)> {
    readers_of_sum(graph, id)?.find_map(|user| {
        let norm = graph.node(user).view(prim::LayerNorm)?;
        (is_ready(graph, norm.weight(), id) && is_ready(graph, norm.bias(), id)).then_some((user, norm))
    })
}

/// Likewise an RMS norm, with its weight and epsilon. The kernel has one dtype, so a sum that widens an addend is
/// cheaper on its own.
fn rms_norm_of_sum(graph: &Graph, id: NodeId) -> Option<(NodeId, Value, f64)> {
    readers_of_sum(graph, id)?.find_map(|user| {
        let (norm, dtype) = (graph.node(user).view(prim::RmsNorm)?, graph.dtype(id.result(0)));
        let mut weights = [Some(norm.weight()), before_widening(graph, norm.weight())].into_iter().flatten();
        let weight = weights.find(|&weight| graph.dtype(weight) == dtype && is_ready(graph, weight, id))?;
        let widens = graph.node(id).operands().any(|addend| before_widening(graph, addend).is_some());
        (norm.operand() == id.result(0) && !widens).then_some((user, weight, norm.eps()))
    })
}
