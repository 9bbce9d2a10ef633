//! The gradient of a max pool whose windows are two elements long on each axis, and cover the input once.
//!
//! A tile cannot be interleaved along its rows. But two neighbours of 16 bits are one 32-bit word, of which at most one
//! half is set, so the kernel computes those words.

use jumar_ir::{DType, Shape, shape};

use super::Table;
use crate::expr::{Expr, Unary};
use crate::refusal::{Refusal, Result};
use crate::site::Site;
use crate::term::{Condition, Term};

/// The most elements of a map for which float32 finds every coordinate of a position.
const LARGEST_MAP: i64 = 1 << 21;
const HALF_WORD: f64 = 65536.0;

pub(super) const TABLE: Table = &[("aclnnMaxPool2dWithIndicesBackward aclnnMaxPool3dWithArgmaxBackward", unpool)];

/// It counts on each index to lie in its own window.
fn unpool(s: &Site<'_>) -> Result<()> {
    let (small, large) = (&s.input_type(0)?.shape, &s.types[0]);
    let is_all =
        |name: &str, value: i64| s.list(name).is_ok_and(|it| !it.is_empty() && it.iter().all(|&it| it == value));
    let is_tiling = is_all("kernelSize", 2) && is_all("stride", 2) && is_all("padding", 0) && is_all("dilation", 1);
    let doubles = small.iter().zip(&large.shape).skip(2).all(|(&small, &large)| large == 2 * small);
    let has_both_leading_axes = large.rank() == 2 + s.list("kernelSize")?.len() && large.rank() > 3;
    if !is_tiling || !doubles || !has_both_leading_axes || shape::numel(&large.shape[2..]) > LARGEST_MAP {
        return Err(Refusal::Op);
    } else if !matches!(large.dtype, DType::F16 | DType::BF16) {
        return Err(Refusal::Type);
    }
    let (space, strides, last) = (s.over_input(0)?, shape::strides(&large.shape), large.rank() - 1);
    let (dy, index) = (space.input(0)?, space.integers_along(2, &space.others(&[]))?);
    let bits = dy.with(Expr::Bits(dy.with(Expr::Narrow(dy.id, large.dtype)).id));
    let half = index * 0.5;
    let word = half.apply(Unary::Floor).eq(half).pick(bits.lt(0.0).pick(bits + HALF_WORD, bits), bits * HALF_WORD);

    let mut words = vec![(0, word)];
    for &stride in &strides[2..last] {
        let is_first = is_even(s, index, stride);
        let both =
            |(offset, word)| [(offset, is_first.pick(word, 0.0)), (offset + stride / 2, is_first.pick(0.0, word))];
        words = words.into_iter().flat_map(both).collect();
    }
    let in_words = |(axis, &stride): (usize, &i64)| if axis < 2 { stride / 2 } else { stride };
    space.give_words(&words, &strides.iter().enumerate().map(in_words).collect::<Shape>());
    Ok(())
}

/// Whether the coordinate of `index` along an axis with this stride is even.
fn is_even<'t>(s: &Site<'t>, index: Term<'t>, stride: i64) -> Condition<'t> {
    let pairs = (index + 0.5) * s.argument(0.5 / stride as f64);
    (pairs - pairs.apply(Unary::Floor)).lt(0.5)
}
