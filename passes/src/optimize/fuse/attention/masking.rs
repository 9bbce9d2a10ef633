//! How attention's masks reach the kernel, which takes a mask of hidden scores, a band that holds the others, and a shift.

use jumar_ir::handles::family;
use jumar_ir::{Builder, DType, Graph, Result, Value, call, shape};

use super::band::Band;
use super::mask::{self, Levels};
use super::{Attention, Kernel};
use crate::toolbox::numbers::rounded;

/// A level below this leaves its scores no weight, however it is rounded.
const HIDING_LEVEL: f64 = -1e3;
/// A shift stays above the lowest float32, which the kernel puts for a hidden score.
const LOWEST_SHIFT: f64 = -1e38;

#[derive(Clone, Copy)]
pub(super) struct Masking {
    /// Whether the bias is added. Otherwise it only hides scores.
    pub(super) shifts: bool,
    /// Whether the bias may hold -inf.
    pub(super) bias_has_infinity: bool,
    band: Band,
}

/// The kernel's arguments.
#[derive(Clone, Copy)]
pub(super) struct Masks {
    pub(super) hidden: Option<Value>,
    pub(super) shift: Option<Value>,
    pub(super) before: Option<i64>,
    pub(super) after: Option<i64>,
}

impl Masking {
    pub(super) fn of(g: &Graph, attention: &Attention, kernel: Kernel) -> std::result::Result<Self, String> {
        let (q, [.., rows, columns]) = (g.ty(attention.qkv[0]), attention.scores);
        let levels = Levels::of(g, attention.bias);
        let bias_has_infinity = levels.is_none_or(|levels| levels.infinite);
        // The kernel has one way to hide a score, so a finite level must be the only one.
        let has_other_level = bias_has_infinity || attention.hidden.is_some() || attention.is_causal;
        let only_hides = |levels: Levels| {
            levels.finite.is_none() || (!has_other_level && levels.only_hide(q, DType::F32, DType::F32))
        };
        let shifts = !levels.is_some_and(only_hides);
        if let Some(bias) = attention.bias.filter(|_| shifts) {
            if kernel == Kernel::Operator {
                return Err("its mask may add a bias, and only aclnn's kernel supports that".to_owned());
            }
            let survives = |level: f64| level < HIDING_LEVEL && rounded(level, q.dtype).is_finite();
            let would_round = !q.dtype.holds(narrowest_dtype(g, bias));
            let still_hides = levels.is_some_and(|levels| levels.finite.is_none_or(survives));
            if would_round && !still_hides {
                let (own, dtype) = (g.dtype(bias), q.dtype);
                return Err(format!("the kernel would round its {own} mask to {dtype}; give the mask that dtype"));
            }
        }

        let zeros_of = |mask: Option<Value>| mask.map_or(Band::ALL, |mask| Band::of_zeros(g, mask, [rows, columns]));
        let by_bias = if shifts { Band::UNKNOWN } else { zeros_of(attention.bias) };
        let band =
            by_bias.and(zeros_of(attention.hidden)).and(if attention.is_causal { Band::CAUSAL } else { Band::ALL });
        let has_diagonal =
            band.least.is_none_or(|least| least <= 0 && rows <= columns) && band.most.is_none_or(|it| it >= 0);
        // A row that a finite level hides wholly attends to every key, in the band or not.
        let may_leave_band = !shifts && levels.is_some_and(|levels| levels.finite.is_some()) && !band.is_exact;
        let is_used = kernel == Kernel::Function && has_diagonal && !may_leave_band;
        Ok(Self { shifts, bias_has_infinity, band: if is_used { band } else { Band::UNKNOWN } })
    }

    /// Whether every row is known to see some key.
    pub(super) fn shows_a_key(&self) -> bool {
        self.band.is_exact
    }

    pub(super) fn build(&self, b: &mut Builder, attention: &Attention) -> Result<Masks> {
        let scores @ [batch, heads, rows, columns] = attention.scores;
        let before = self.band.least.filter(|&least| least > -rows).map(|least| -least);
        let after = self.band.most.filter(|&most| most < columns);
        if self.band == Band::CAUSAL {
            return Ok(Masks { hidden: None, shift: None, before, after });
        }
        let (mut by_bias, mut shift) = (None, None);
        match attention.bias {
            Some(bias) if self.shifts => {
                let (mut added, dtype) = (bias, b.dtype(attention.qkv[0]));
                if self.bias_has_infinity {
                    let infinite = b.make(call!(aten::Eq(bias, f64::NEG_INFINITY)))?;
                    (by_bias, added) = (Some(infinite), b.make(call!(aten::MaskedFill(bias, infinite, 0.0)))?);
                }
                added = b.cast(added, dtype)?;
                if dtype == DType::F32 {
                    added = b.make(call!(aten::Clamp(added, LOWEST_SHIFT)))?;
                }
                let own = shape::with_rank(&b.shape(bias), 4);
                let size = if own[2] == 1 { [batch, heads, 1, columns] } else { [own[0], heads, rows, columns] };
                shift = Some(b.expand(added, size)?);
            }
            Some(bias) => by_bias = Some(b.make(call!(aten::Lt(bias, 0.0)))?),
            None => {}
        }
        let mut hidden = mask::union(b, [by_bias, attention.hidden])?;
        if attention.is_causal {
            let all = b.full([rows, columns], true, DType::Bool)?;
            let future = b.make(call!(aten::Triu(all, 1)))?;
            hidden = mask::union(b, [hidden, Some(future)])?;
        }
        let hidden = hidden.map(|hidden| mask::for_scores(b, scores, hidden)).transpose()?;
        Ok(Masks { hidden, shift, before, after })
    }
}

/// The dtype that `x` had before it was widened.
fn narrowest_dtype(g: &Graph, x: Value) -> DType {
    let (node, own) = (g.producer(x), g.dtype(x));
    node.is(family::Cast).then(|| g.dtype(node.operand())).filter(|&before| own.holds(before)).unwrap_or(own)
}
