//! Gives each `prim.attention` to the fused kernel. One that the kernel cannot take is written out, with a warning.

mod band;
mod heads;
mod kernel;
pub(super) mod mask;
mod masking;

use jumar_ir::handles::{ascend, group, prim};
use jumar_ir::{Builder, Call, DType, Graph, Target, Value, Values, call};
use rustc_hash::FxHashMap;

use self::masking::Masking;
use crate::Result;
use crate::toolbox::readers::Readers;

/// With fewer keys, a row's scores are smaller than its statistic in the kernel.
const FEWEST_KEYS: i64 = 8;
const MAX_BATCH: i64 = 2_000_000;
const MAX_HEADS: i64 = 256;
const MAX_POSITIONS: i64 = 1_000_000;

/// The arguments of `prim.attention`.
#[derive(Clone, Copy)]
pub(super) struct Attention {
    pub(super) qkv: [Value; 3],
    /// The batch, heads, rows and columns of the scores.
    pub(super) scores: [i64; 4],
    pub(super) bias: Option<Value>,
    pub(super) hidden: Option<Value>,
    pub(super) empty: Option<Value>,
    pub(super) bits: Option<Value>,
    pub(super) scale: f64,
    pub(super) p: f64,
    pub(super) is_causal: bool,
}

/// The form of the fused kernel that a target has.
#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    /// aclnn's, which also has float32, biases and bands.
    Function,
    Operator,
}

impl Kernel {
    fn of(target: &Target) -> Option<Self> {
        if target.has(ascend::AclnnFlashAttentionScore) || target.has(ascend::AclnnFlashAttentionScoreV4) {
            return Some(Self::Function);
        }
        target.has(ascend::FlashAttentionScore).then_some(Self::Operator)
    }

    fn max_features(self) -> i64 {
        match self {
            Self::Function => 768,
            Self::Operator => 512,
        }
    }
}

impl Attention {
    fn of(g: &Graph, call: &Call) -> Option<Self> {
        let it = call.view(group::Attention)?;
        let (q, k) = (g.shape(it.query()), g.shape(it.key()));
        Some(Self {
            qkv: [it.query(), it.key(), it.value()],
            scores: [q[0], q[1], q[2], k[2]],
            bias: it.bias(),
            hidden: it.hidden(),
            empty: it.empty(),
            bits: it.dropout_mask(),
            scale: it.scale(),
            p: it.p(),
            is_causal: it.is_causal(),
        })
    }

    /// Why the target's kernel cannot give its result, if so.
    pub(super) fn refusal(&self, g: &Graph, target: &Target) -> Option<String> {
        self.plan(g, target).err()
    }

    fn plan(&self, g: &Graph, target: &Target) -> std::result::Result<(Kernel, Masking), String> {
        let kernel = Kernel::of(target).ok_or("the installed CANN has no kernel for it")?;
        let ([batch, heads, rows, columns], [q, _, v]) = (self.scores, self.qkv.map(|x| g.ty(x)));
        let limits = [
            (batch, MAX_BATCH, "sequences"),
            (heads, MAX_HEADS, "heads"),
            (rows.max(columns), MAX_POSITIONS, "positions"),
            (q.shape[q.rank() - 1].max(v.shape[v.rank() - 1]), kernel.max_features(), "features in a head"),
        ];
        if let Some((size, most, what)) = limits.into_iter().find(|(size, most, _)| size > most) {
            return Err(format!("it has {size} {what}, and the kernel takes {most}"));
        }
        let is_operator = kernel == Kernel::Operator;
        let faults = [
            (q.numel() == 0 || v.numel() == 0, "it has no elements"),
            (self.p >= 1.0, "it drops every weight"),
            (is_operator && q.dtype == DType::F32, "aclop's kernel has no float32"),
            (is_operator && self.bits.is_some() && columns % 8 != 0, "aclop's dropout needs a multiple of 8 keys"),
        ];
        match faults.into_iter().find(|(holds, _)| *holds) {
            Some((_, fault)) => Err(fault.to_owned()),
            None => Ok((kernel, Masking::of(g, self, kernel)?)),
        }
    }

    /// Over very few keys the kernel saves no memory, and is less exact than the steps. That outweighs its one launch in
    /// float32, and where it would need more launches to pad the heads.
    fn is_better_in_steps(&self, g: &Graph) -> bool {
        let q = g.ty(self.qkv[0]);
        self.scores[3] < FEWEST_KEYS && (q.dtype == DType::F32 || q.shape[3] % 16 != 0)
    }

    /// Adds `prim.attention`, or with a gradient `prim.attention_backward`.
    pub(super) fn add(&self, b: &mut Builder, dy: Option<Value>) -> jumar_ir::Result<Values> {
        let Self { qkv: [q, k, v], bias, hidden, empty, bits, scale, p, is_causal, .. } = *self;
        match dy {
            None => b.make_all(call!(prim::Attention(q, k, v, bias, hidden, empty, bits, scale, p, is_causal))),
            Some(dy) => {
                b.make_all(call!(prim::AttentionBackward(q, k, v, bias, hidden, empty, bits, scale, p, is_causal, dy)))
            }
        }
    }

    fn in_steps(&self, b: &mut Builder, backward: Option<(Value, bool)>) -> jumar_ir::Result<Values> {
        let Self { qkv: [q, k, v], bias, hidden, empty, bits, scale, p, is_causal, .. } = *self;
        match backward {
            None => b.make_all(call!(prim::AttentionInSteps(q, k, v, bias, hidden, empty, bits, scale, p, is_causal))),
            Some((dy, bias_grad)) => b.make_all(call!(prim::AttentionBackwardInSteps(
                q, k, v, bias, hidden, empty, bits, scale, p, is_causal, dy, bias_grad
            ))),
        }
    }
}

/// Says why attention stays in steps, unless the chip has no other way.
pub(super) fn warn(b: &mut Builder, target: &Target, reason: &str) {
    b.note_unfused(reason);
    if Kernel::of(&Target::new(target.chip)).is_some() {
        b.warn("attention", &format!("it is not fused, and so stores its scores, because {reason}"));
    }
}

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    if !graph.nodes().any(|(_, node)| node.is(group::Attention)) {
        return Ok(graph.clone());
    }
    // The sums over repeated heads that a kernel has already made.
    let (readers, mut summed) = (Readers::of(graph), FxHashMap::default());
    graph.rewrite(|b, id, call| {
        if let Some(sum) = summed.remove(&id) {
            let sum = b.reshape(sum, graph.shape(id.result(0)))?;
            return Ok(Some(b.cast(sum, graph.dtype(id.result(0)))?.into()));
        }
        let Some(mut attention) = Attention::of(b, call).filter(|_| readers.is_live(id)) else { return Ok(None) };
        let backward = call.view(prim::AttentionBackward).map(|it| (it.grad_output(), it.bias_grad()));
        if attention.is_better_in_steps(b) {
            b.note_unfused("over so few keys the kernel saves no memory, and is less exact");
            return Ok(Some(attention.in_steps(b, backward)?));
        }
        let plan = match backward {
            Some((_, true)) => Err("the kernel gives no gradient for its mask".to_owned()),
            _ => attention.plan(b, target),
        };
        let (kernel, masking) = match plan {
            Ok(plan) => plan,
            Err(reason) => {
                warn(b, target, &reason);
                return Ok(Some(attention.in_steps(b, backward)?));
            }
        };
        let repeat = heads::Repeat::of(b, attention.qkv);
        let Some((dy, _)) = backward else {
            attention.qkv = repeat.map_or(Ok(attention.qkv), |repeat| repeat.undone(b, attention.qkv))?;
            return Ok(Some(kernel::output(b, &attention, kernel, masking)?.into()));
        };
        let grouped = repeat.and_then(|repeat| {
            let [keys, values] = [1, 2].map(|position| repeat.sum_of(graph, &readers, id.result(position)));
            Some((repeat, [keys?, values?]))
        });
        if let Some((repeat, _)) = grouped {
            attention.qkv = repeat.undone(b, attention.qkv)?;
        }
        let mut gradients = kernel::gradients(b, &attention, kernel, masking, dy)?;
        for (position, sum) in grouped.into_iter().flat_map(|(_, sums)| [1, 2].into_iter().zip(sums)) {
            summed.extend(sum.map(|sum| (sum, gradients[position])));
            // Only the way to that sum reads it, and nothing reads that way any more.
            let ty = &graph.node(id).types[position];
            gradients[position] = b.full(&ty.shape, 0.0, ty.dtype)?;
        }
        let dtype = b.dtype(dy);
        Ok(Some(gradients.into_iter().chain([b.full([0], 0.0, dtype)?]).collect()))
    })
}
