//! Saves a cross entropy's 16-bit logits and two numbers for each row, in place of its float32 log-probabilities.
//!
//! Generated kernels then compute the log-probabilities in both stages, and never write them.

use jumar_ir::handles::{View, aten, prim};
use jumar_ir::{Builder, Call, DType, Graph, NodeId, Stage, Value, call};
use rustc_hash::FxHashMap;

use crate::Result;

/// With fewer, the log-probabilities are small beside the activations.
const LEAST_CLASSES: i64 = 1024;
/// Classes are compared as float32.
const MOST_EXACT_CLASSES: i64 = 1 << 24;

/// What gives the log-probabilities again.
struct Rows {
    logits: Value,
    peak: Value,
    log_sum: Value,
}

impl Rows {
    fn of(b: &mut Builder, logits: Value) -> jumar_ir::Result<Self> {
        let wide = b.cast(logits, DType::F32)?;
        let peak = b.make(call!(aten::Amax(wide, [1], true)))?;
        let shifted = b.sub(wide, peak)?;
        let powers = b.make(call!(aten::Exp(shifted)))?;
        let sum = b.sum(powers, [1], true)?;
        Ok(Self { logits, peak, log_sum: b.make(call!(aten::Log(sum)))? })
    }

    fn log_probabilities(&self, b: &mut Builder) -> jumar_ir::Result<Value> {
        let wide = b.cast(self.logits, DType::F32)?;
        let shifted = b.sub(wide, self.peak)?;
        b.sub(shifted, self.log_sum)
    }
}

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    if !graph.nodes().any(|(id, _)| narrow_logits(graph, id).is_some()) {
        return Ok(graph.clone());
    }
    let mut replaced = FxHashMap::default();
    graph.rewrite(|b, id, call| {
        let node = graph.node(id);
        if let Some(logits) = narrow_logits(graph, id).map(|logits| b.mapped(logits)) {
            let rows = replaced.entry(id).or_insert(Rows::of(b, logits)?);
            return Ok(Some(rows.log_probabilities(b)?.into()));
        }
        let gradient = Some(node).filter(|node| node.is(prim::CrossEntropyBackward));
        let Some(rows) = gradient.and_then(|node| replaced.get(&node.operand().node())) else { return Ok(None) };
        b.set_origin(node.origin.clone().recomputed());
        let again = rows.log_probabilities(b)?;
        b.adopt(id);
        let Some(gradient) = call.view(prim::CrossEntropyBackward) else { return Ok(None) };
        let is_unweighted = b.producer(gradient.weight()).view(aten::Full).is_some_and(|it| it.fill_value() == 1.0);
        if is_unweighted && b.shape(again)[1] <= MOST_EXACT_CLASSES {
            return Ok(Some(elementwise_gradient(b, again, gradient)?.into()));
        }
        Ok(Some(b.apply(gradient.with(prim::CrossEntropyBackward::self_, again)?.into())?))
    })
}

/// With no class's weight to look up there is no sum over a row, so the gradient can take the memory of the logits.
fn elementwise_gradient(
    b: &mut Builder,
    logs: Value,
    gradient: View<prim::CrossEntropyBackward, &Call>,
) -> jumar_ir::Result<Value> {
    let (rows, classes) = (b.shape(logs)[0], b.shape(logs)[1]);
    let target = b.reshape(gradient.target(), [rows, 1])?;
    let is_ignored = b.make(call!(aten::Eq(target, gradient.ignore_index())))?;
    let of_rows = b.expand(gradient.grad_output(), [rows])?;
    let of_rows = b.reshape(of_rows, [rows, 1])?;
    let factor = b.make(call!(aten::MaskedFill(of_rows, is_ignored, 0.0)))?;
    let (target, numbers) = (b.cast(target, DType::F32)?, b.make(call!(aten::Arange(0, classes, 1, DType::F32)))?);
    let is_target = b.make(call!(aten::Eq(numbers, target)))?;
    let (probabilities, wanted) = (b.make(call!(aten::Exp(logs)))?, b.cast(is_target, DType::F32)?);
    let excess = b.sub(probabilities, wanted)?;
    b.mul(excess, factor)
}

/// The logits before their upcast, if the node is a log-softmax that only a loss and its gradient read.
fn narrow_logits(graph: &Graph, id: NodeId) -> Option<Value> {
    let (node, result) = (graph.node(id), id.result(0));
    let is_of_rows = node.view(aten::LogSoftmax).is_some_and(|it| it.dim() == 1) && node.types[0].rank() == 2;
    let is_large = || node.types[0].dtype == DType::F32 && node.types[0].shape[1] >= LEAST_CLASSES;
    if !is_of_rows || node.stage != Stage::Forward || !is_large() {
        return None;
    }
    let readers = || graph.users(result).map(|reader| graph.node(reader));
    let is_loss_only = readers().all(|reader| reader.is(prim::NllLoss | prim::CrossEntropyBackward))
        && readers().any(|reader| reader.stage == Stage::Backward)
        && graph.outputs().iter().all(|output| output.value != result);
    let cast = Some(graph.producer(node.operand())).filter(|it| is_loss_only && it.is(aten::ToCopy))?;
    Some(cast.operand()).filter(|&logits| matches!(graph.dtype(logits), DType::F16 | DType::BF16))
}
