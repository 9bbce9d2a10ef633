//! Products of float matrices on aclnn, which reads a transposed factor through its strides at no cost.

use super::matmul::{BATCHED_KERNEL_RANK, with_one_batch_axis};
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Result, TensorType, Value, args};

/// An operand of `prim.matmul` as it is stored.
#[derive(Clone, Copy)]
struct Factor {
    stored: Value,
    is_transposed: bool,
}

impl Factor {
    fn batch(self, b: &Builder) -> Shape {
        b.shape(self.stored)[..b.rank(self.stored) - 2].into()
    }

    /// With other batch axes, which hold as many matrices.
    fn regrouped(self, b: &mut Builder, batch: &[i64]) -> Result<Self> {
        let edges = &b.shape(self.stored)[b.rank(self.stored) - 2..];
        Ok(Self { stored: b.reshape(self.stored, [batch, edges].concat())?, ..self })
    }

    /// What the function is given.
    fn view(self, b: &mut Builder) -> Result<Value> {
        if self.is_transposed { transposed_view(b, self.stored) } else { Ok(self.stored) }
    }
}

/// `stored` with its last two axes swapped, by strides alone.
pub(super) fn transposed_view(b: &mut Builder, stored: Value) -> Result<Value> {
    let (mut shape, last) = (b.shape(stored), b.rank(stored) - 1);
    let mut strides = shape::strides(&shape);
    shape.swap(last - 1, last);
    strides.swap(last - 1, last);
    b.strided(stored, &shape, &strides, 0)
}

/// Lowers a `prim.matmul` whose depth is not zero.
pub(super) fn lower(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let factor = |name, flag| Factor { stored: call.tensor(name), is_transposed: call.flag(flag) };
    let (left, right) = (factor("left", "transpose_left"), factor("right", "transpose_right"));
    let is_one_product =
        shape::numel(&right.batch(b)) == 1 && (!left.is_transposed || shape::numel(&left.batch(b)) == 1);
    let bias = call.optional("bias", Call::tensor);
    // The kernel adds a bias only to one product, and in the factors' dtype.
    let own_bias = bias.filter(|_| is_one_product && ty.dtype == b.dtype(left.stored));
    let later_bias = bias.filter(|_| own_bias.is_none());
    let computed = if later_bias.is_some() { ty.with_dtype(DType::F32) } else { ty.clone() };
    let y = if is_one_product {
        single(b, [left, right], own_bias, &computed)?
    } else {
        batched(b, [left, right], &computed)?
    };
    let y = b.reshape(y, &ty.shape)?;
    let y = later_bias.map_or(Ok(y), |bias| b.add(y, bias))?;
    b.cast(y, ty.dtype)
}

/// A batch that shares one right matrix is one tall matrix.
fn single(b: &mut Builder, [left, right]: [Factor; 2], bias: Option<Value>, ty: &TensorType) -> Result<Value> {
    let (width, columns) = (b.shape(left.stored)[b.rank(left.stored) - 1], ty.shape[ty.rank() - 1]);
    let tall = Factor { stored: b.reshape(left.stored, [-1, width])?, ..left };
    let (left, right) = (tall.view(b)?, right.regrouped(b, &[])?.view(b)?);
    let matrix = ty.with_shape([ty.numel() / columns, columns]);
    match bias.map(|bias| b.cast(bias, ty.dtype)).transpose()? {
        Some(bias) => b.ascend("aclnnAddmm", args![bias, left, right], &matrix),
        None => b.ascend("aclnnMm", args![left, right], &matrix),
    }
}

fn batched(b: &mut Builder, factors: [Factor; 2], ty: &TensorType) -> Result<Value> {
    let (batch, edges) = ty.shape.split_at(ty.rank() - 2);
    let count = shape::numel(batch);
    let is_whole_or_single = |b: &Builder, factor: Factor| [1, count].contains(&shape::numel(&factor.batch(b)));
    let broadcasts = !factors.iter().all(|&factor| is_whole_or_single(b, factor));
    // This function is not known to write a wider dtype.
    if broadcasts && ty.rank() <= BATCHED_KERNEL_RANK && ty.dtype == b.dtype(factors[0].stored) {
        let [left, right] = factors.map(|factor| factor.view(b));
        return b.ascend("aclnnMatmul", args![left?, right?], ty);
    }
    let [left, right] = factors.map(|factor| {
        if is_whole_or_single(b, factor) {
            return factor.regrouped(b, &[shape::numel(&factor.batch(b))])?.view(b);
        }
        Factor { stored: with_one_batch_axis(b, factor.stored, batch)?, ..factor }.view(b)
    });
    b.ascend("aclnnBatchMatMul", args![left?, right?], &ty.with_shape([count, edges[0], edges[1]]))
}
