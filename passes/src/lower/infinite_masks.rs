//! Keeps the -inf of a float16 mask on a chip that saturates.
//!
//! There -inf becomes -65504, so a softmax could not tell it from the lowest finite level, and a row that is wholly
//! hidden would attend to everything. So the steps from the mask to whatever weighs or compares it get a float32 twin,
//! which rounds as float16 does.

use jumar_ir::handles::{aten, family, group};
use jumar_ir::{
    Builder, Call, DType, Dialect, Family, Graph, Node, OnInfinity, Result, Scalar, Target, Value, ValueMap, call,
};

use crate::cleanup::dead_code;
use crate::toolbox::numbers::LARGEST_FLOAT16;

/// From this magnitude on, a number rounds to infinity in float16.
const FLOAT16_OVERFLOW: f64 = 65520.0;

/// What the graph's own numbers put into a value.
#[derive(Clone, Copy, Default)]
struct Masking {
    /// The lowest level that they give it, or zero.
    level: f64,
    /// Whether a float16 value on the way to it holds -inf in PyTorch.
    saturates: bool,
}

pub(super) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    let masking = masking(graph);
    let reads_saturated =
        |node: &Node| step(graph, node) == Some(OnInfinity::Reads) && node.operands().any(|x| masking[x].saturates);
    if !graph.nodes().any(|(_, node)| reads_saturated(node)) {
        return Ok(graph.clone());
    }
    let mut twins = ValueMap::<Option<Value>>::new(graph);
    let exact = graph.rewrite(|b, id, call| {
        let (node, is_reader) = (graph.node(id), reads_saturated(graph.node(id)));
        if !is_reader && !graph.results(id).any(|result| masking[result].saturates) {
            return Ok(None);
        }
        let operands: Vec<_> = node.operands().map(|operand| twins[operand]).collect();
        let (twin, dtype) = (in_float32(b, call, &operands)?, node.types[0].dtype);
        if is_reader {
            return b.cast(twin, dtype).map(|result| Some(result.into()));
        }
        let rounds = dtype == DType::F16 && step(graph, node) == Some(OnInfinity::Computes);
        twins[id.result(0)] = Some(if rounds { rounded_to_float16(b, twin)? } else { twin });
        Ok(None)
    })?;
    // Twins that nothing reads are dropped, and so are the float16 steps, which would set the overflow flag.
    dead_code::run(&exact, target)
}

/// What a node does with a mask in its operands.
fn step(graph: &Graph, node: &Node) -> Option<OnInfinity> {
    use Family::{Broadcast, Cast, Concat, Fill, Permute, Reshape, Slice};
    let step = match node.family() {
        _ if node.op().dialect() != Dialect::Aten => return None,
        Broadcast | Concat | Fill | Permute | Reshape | Slice => OnInfinity::Picks,
        Cast => OnInfinity::Computes,
        _ => node.op().on_infinity()?,
    };
    let floats = if step == OnInfinity::Reads { graph.dtype(node.operand()) } else { node.types[0].dtype };
    matches!(floats, DType::F16 | DType::F32).then_some(step)
}

fn masking(graph: &Graph) -> ValueMap<Masking> {
    let mut masking = ValueMap::<Masking>::new(graph);
    for (id, node) in graph.nodes().filter(|(_, node)| step(graph, node).is_some_and(|step| step != OnInfinity::Reads))
    {
        let level = lowest_level(node, &masking);
        let overflows = node.types[0].dtype == DType::F16 && level <= -FLOAT16_OVERFLOW;
        let saturates = overflows || node.operands().any(|operand| masking[operand].saturates);
        masking[id.result(0)] = Masking { level, saturates };
    }
    masking
}

fn lowest_level(node: &Node, masking: &ValueMap<Masking>) -> f64 {
    let level = if let Some(fill) = node.view(family::Fill) {
        fill.fill_value().as_f64()
    } else if let Some(op) = node.view(group::Arithmetic) {
        let (own, number) = (masking[op.self_()].level, op.other().as_scalar().map(Scalar::as_f64));
        let other = number.or(op.other().as_value().map(|x| masking[x].level)).unwrap_or(0.0);
        match op.alpha() {
            Some(alpha) if op.is(aten::Sub) => own - alpha * other,
            Some(alpha) => own + alpha * other,
            None if op.is(aten::Div) => own / number.unwrap_or(1.0),
            // A mask of zeros and ones, times a level.
            None if own == 0.0 => other,
            None => own * number.unwrap_or(1.0),
        }
    } else {
        node.operands().map(|operand| masking[operand].level).fold(0.0, f64::min)
    };
    level.min(0.0)
}

/// The call on its operands' twins, or on the operands widened where they have none.
fn in_float32(b: &mut Builder, call: &Call, twins: &[Option<Value>]) -> Result<Value> {
    let mut wide = call.clone();
    for (operand, twin) in wide.operands_mut().zip(twins) {
        if b.dtype(*operand).is_float() {
            *operand = twin.map_or_else(|| b.cast(*operand, DType::F32), Ok)?;
        }
    }
    if call.is(family::Cast) {
        return b.cast(wide.operand(), DType::F32);
    }
    if let Some(mut fill) = wide.view_mut(family::Fill) {
        fill.set(family::Fill::fill_value, fill.fill_value().rounded_to(fill.dtype()))?;
        fill.set(family::Fill::dtype, DType::F32)?;
    } else if !call.op().scales() {
        wide.replace_known(|param, arg| {
            let number = arg.as_scalar().filter(|_| param.is_tensor())?;
            Some(number.rounded_to(b.dtype(call.operand())).into())
        });
    }
    Ok(b.apply(wide)?[0])
}

/// The float32 that holds what `x` would be in float16, made without an overflow.
fn rounded_to_float16(b: &mut Builder, x: Value) -> Result<Value> {
    let bounded = b.make(call!(aten::Clamp(x, -LARGEST_FLOAT16, LARGEST_FLOAT16)))?;
    let narrow = b.cast(bounded, DType::F16)?;
    let (finite, infinite) = (b.cast(narrow, DType::F32)?, b.mul(x, f64::INFINITY)?);
    let magnitude = b.make(call!(aten::Abs(x)))?;
    let fits = b.make(call!(aten::Lt(magnitude, FLOAT16_OVERFLOW)))?;
    b.make(call!(aten::Where(fits, finite, infinite)))
}
