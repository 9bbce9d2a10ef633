//! Has a convolution's input gradient written in parts, where it is only read in parts, as after a concat of channels.
//!
//! A slice of plain channels has gaps, so the vendor's kernels would first copy it.

use jumar_ir::handles::{aten, group, prim};
use jumar_ir::{Chip, Graph, Target, Value, shape};

/// Below this size the copies take less than the launches for the parts.
const LEAST_BYTES: u64 = 8 << 20;

/// `slice(input_grad(dy, w), channels) = input_grad(dy, slice(w, channels))`
pub(super) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    let gradients = graph.nodes().filter(|(_, node)| node.is(prim::ConvolutionInputGrad)).map(|(id, _)| id.result(0));
    let gradients = gradients.filter(|_| !target.chip.capabilities().convolves_in_blocks);
    let sliced = Vec::from_iter(gradients.filter(|&gradient| is_worth_splitting(graph, gradient, &target.chip)));
    if sliced.is_empty() {
        return Ok(graph.clone());
    }
    Ok(graph.rewrite(|b, id, call| {
        let Some(slice) = graph.node(id).view(group::Range).filter(|it| sliced.contains(&it.operand())) else {
            return Ok(None);
        };
        let Some(whole) = b.producer(call.operand()).view(prim::ConvolutionInputGrad).map(|it| it.owned()) else {
            return Ok(None);
        };
        let weight = b.slice(whole.weight(), 1, slice.start(), slice.end())?;
        let part = whole.with(prim::ConvolutionInputGrad::weight, weight)?;
        b.apply(part.with(prim::ConvolutionInputGrad::input_size, graph.shape(id.result(0)))?.into()).map(Some)
    })?)
}

/// Whether only slices of its channels read `gradient`, no channel twice, and each keeps the cube unit busy while it
/// reads the result's gradient again.
fn is_worth_splitting(graph: &Graph, gradient: Value, chip: &Chip) -> bool {
    let (ty, node) = (graph.ty(gradient), graph.producer(gradient));
    let Some(convolution) = node.view(prim::ConvolutionInputGrad).filter(|it| it.groups() == 1) else { return false };
    let taps = shape::numel(&graph.shape(convolution.weight())[2..]);
    let is_bound_by_cube = |channels: i64| (channels * taps) as f64 >= 2.0 * chip.cube_flops / chip.memory_bandwidth;
    let channels = graph.users(gradient).map(|user| {
        let slice = Some(graph.node(user)).filter(|it| it.is(aten::Slice))?.view(group::Range)?;
        let channels = slice.end() - slice.start();
        (slice.dim() == 1 && slice.step() == 1 && is_bound_by_cube(channels)).then_some(channels)
    });
    ty.shape[0] > 1
        && ty.bytes() >= LEAST_BYTES
        && channels.sum::<Option<i64>>().is_some_and(|channels| channels <= ty.shape[1])
        && graph.outputs().iter().all(|output| output.value != gradient)
}
