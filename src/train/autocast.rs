//! Mixed precision, as a rewrite of a float32 graph.
//!
//! Matrix products and convolutions are narrowed. Ops that lose nothing by it take what they are given, and every other
//! op gets its operands back in the dtype that the graph stated, so an op that is not known here is safe.

use jumar_ir::{Call, DType, Dialect, Family, Graph, Result, Rewriter};

/// Elementwise ops whose range or slope is too great for 16 bits. PyTorch's autocast widens them too.
const NEED_RANGE: &str = "aten.acos aten.asin aten.cosh aten.erfinv aten.exp aten.expm1 aten.log aten.log10 aten.log1p \
    aten.log2 aten.pow aten.reciprocal aten.rsqrt aten.sinh aten.softplus aten.tan";

/// Ops whose first operand may be narrow while the others stay as they are. Their kernels accumulate in float32.
const TAKE_NARROW_INPUT: &str = "aten.amax aten.amin aten.detach aten.flip aten.mean.dim aten.repeat aten.split_with_sizes \
    prim.apply_dropout prim.avg_pool prim.batch_norm prim.batch_norm_infer prim.layer_norm prim.max_pool prim.pad \
    prim.resize prim.rms_norm";

pub(super) fn autocast(graph: &Graph, narrow: DType) -> Result<Graph> {
    let mut b = Rewriter::new(graph);
    for (id, node) in graph.nodes() {
        if node.op().dialect() == Dialect::Core {
            b.keep(id)?;
            continue;
        }
        let mut call = b.enter(id);
        let rule = Rule::of(&call);
        for (position, (operand, stated)) in call.operands_mut().zip(node.operands()).enumerate() {
            let dtype = match (rule, graph.dtype(stated)) {
                (Rule::Narrow, DType::F32) => narrow,
                (Rule::Follow, _) => continue,
                (Rule::FollowFirst, _) if position == 0 => continue,
                (_, stated) => stated,
            };
            *operand = b.cast(*operand, dtype)?;
        }
        let results = match node.op().dialect() {
            Dialect::Aten => b.apply(call),
            _ => b.emit(call, node.types.clone()),
        }?;
        b.replace(id, results);
    }
    b.finish_with(|b, position| {
        let stated = graph.outputs()[position].value;
        let value = b.mapped(stated);
        b.adopt(stated.node());
        b.cast(value, graph.dtype(stated))
    })
}

#[derive(Clone, Copy)]
enum Rule {
    Narrow,
    /// Takes its operands as they come, and promotes them if they differ.
    Follow,
    FollowFirst,
    AsStated,
}

impl Rule {
    fn of(call: &Call) -> Self {
        let is_among = |names: &str| names.split_whitespace().any(|name| name == call.op().name());
        let is_built_in = ["aten.", "prim."].iter().any(|prefix| call.op().name().starts_with(prefix));
        match call.op().family() {
            _ if !is_built_in || is_among(NEED_RANGE) => Self::AsStated,
            _ if is_among(TAKE_NARROW_INPUT) => Self::FollowFirst,
            Family::MatMul | Family::Convolution => Self::Narrow,
            Family::Elementwise
            | Family::Reshape
            | Family::Permute
            | Family::Broadcast
            | Family::Slice
            | Family::Concat
            | Family::Cast => Self::Follow,
            _ => Self::AsStated,
        }
    }
}
