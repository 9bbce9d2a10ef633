//! Keeps the -inf of a float16 mask on a chip that saturates.
//!
//! There -inf becomes -65504, so a softmax could not tell it from the lowest finite level, and a row that is wholly
//! hidden would attend to everything. So the steps from the mask to whatever weighs or compares it get a float32 twin,
//! which rounds as float16 does.

use jumar_ir::{
    Arg, Builder, Call, DType, Dialect, Family, Graph, Node, OnInfinity, Result, Target, Value, ValueMap, args,
};

use crate::cleanup::dead_code;

const LARGEST_FLOAT16: f64 = 65504.0;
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

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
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
    let number = |name| node.arg(name).as_scalar().map(|number| number.as_f64());
    let level = |name| number(name).or(node.arg(name).as_value().map(|x| masking[x].level)).unwrap_or(0.0);
    let lowest = match node.op().name() {
        _ if node.family() == Family::Fill => number("fill_value").unwrap_or(0.0),
        "aten.add" => level("self") + node.float("alpha") * level("other"),
        "aten.sub" => level("self") - node.float("alpha") * level("other"),
        // A mask of zeros and ones, times a level.
        "aten.mul" if level("self") == 0.0 => level("other"),
        "aten.mul" => level("self") * number("other").unwrap_or(1.0),
        "aten.div" => level("self") / number("other").unwrap_or(1.0),
        _ => node.operands().map(|operand| masking[operand].level).fold(0.0, f64::min),
    };
    lowest.min(0.0)
}

/// The call on its operands' twins, or on the operands widened where they have none.
fn in_float32(b: &mut Builder, call: &Call, twins: &[Option<Value>]) -> Result<Value> {
    let mut wide = call.clone();
    for (operand, twin) in wide.operands_mut().zip(twins) {
        if b.dtype(*operand).is_float() {
            *operand = twin.map_or_else(|| b.cast(*operand, DType::F32), Ok)?;
        }
    }
    match call.op().family() {
        Family::Cast => return b.cast(wide.operand(), DType::F32),
        Family::Fill => {
            wide.set("fill_value", call.scalar("fill_value").rounded_to(call.dtype("dtype")))?;
            wide.set("dtype", DType::F32)?;
        }
        _ if call.op().scales() => {}
        _ => {
            for (param, arg) in call.known_args().filter(|(param, _)| param.is_tensor()) {
                if let Arg::Scalar(number) = *arg {
                    wide.set(param.name, number.rounded_to(b.dtype(call.operand())))?;
                }
            }
        }
    }
    Ok(b.apply(wide)?[0])
}

/// The float32 that holds what `x` would be in float16, made without an overflow.
fn rounded_to_float16(b: &mut Builder, x: Value) -> Result<Value> {
    let bounded = b.op("aten.clamp", args![x, -LARGEST_FLOAT16, LARGEST_FLOAT16])?;
    let narrow = b.cast(bounded, DType::F16)?;
    let (finite, infinite) = (b.cast(narrow, DType::F32)?, b.mul(x, f64::INFINITY)?);
    let magnitude = b.op("aten.abs", args![x])?;
    let fits = b.op("aten.lt", args![magnitude, FLOAT16_OVERFLOW])?;
    b.op("aten.where", args![fits, finite, infinite])
}
