//! Vector norms, variances and the logarithm of a sum of exponentials.

use super::prelude::*;
use super::reduce::{reduce, reduction};
use crate::kernels::compute::floats;

functions! {
    aclnnNorm(x: In[FLOATS], order: Scalar, dims: Ints, keep: bool, out: Out[FLOATS])
        |b| b.give(&norm(b, x, order, dims, keep, out.dtype)?, out);
    aclnnLinalgVectorNorm(x: In[FLOATS], order: Scalar, dims: Ints, keep: bool, dtype: DType, out: Out[FLOATS]) |b| {
        check!(promote(x.dtype, dtype) == dtype, "the norm of {} cannot be taken in {dtype}", x.dtype);
        b.give(&norm(b, x, order, dims, keep, dtype)?, out)
    };
    aclnnRenorm(x: In[FLOATS], order: Scalar, dim: i64, limit: Scalar, out: Out)
        |b| renorm(b, x, order, dim, limit, out);
    aclnnInplaceRenorm(x: InOut[FLOATS], order: Scalar, dim: i64, limit: Scalar) |b| renorm(b, x, order, dim, limit, x);

    aclnnVarCorrection(x: In[FLOATS], dims: Option<Ints>, correction: i64, keep: bool, out: Out)
        |b| spread(b, x, dims, Spread { correction, keep, root: false }, &[out]);
    aclnnVarMean(x: In[FLOATS], dims: Option<Ints>, correction: i64, keep: bool, out: Out, mean: Out)
        |b| spread(b, x, dims, Spread { correction, keep, root: false }, &[out, mean]);
    aclnnStd(x: In[FLOATS], dims: Option<Ints>, correction: i64, keep: bool, out: Out)
        |b| spread(b, x, dims, Spread { correction, keep, root: true }, &[out]);
    aclnnStdMeanCorrection(x: In[FLOATS], dims: Option<Ints>, correction: i64, keep: bool, out: Out, mean: Out)
        |b| spread(b, x, dims, Spread { correction, keep, root: true }, &[out, mean]);

    aclnnLogSumExp(x: In[FLOATS | INTEGERS | BOOL], dims: Ints, keep: bool, out: Out[FLOATS])
        |b| log_sum_exp(b, &b.dense(&b.cast(x, floating(x.dtype))), dims, keep, out);
}

pub(super) fn norm(b: &Builder, x: &Value, order: Scalar, dims: &[i64], keep: bool, dtype: DType) -> Result<Value> {
    let (x, (axes, shape)) = (b.dense(x), reduction(x, dims, keep)?);
    b.fused_one("LpNormV2", || {
        let powers =
            b.kernel("LpNormReduceV2", &[&x]).attr("p", order).attr("axes", &axes[..]).result(dtype, &shape)?;
        b.kernel("LpNormUpdateV2", &[&powers]).attr("p", order).like(&powers)
    })
}

/// Scales each slice along `dim` whose norm is above the limit down to that.
fn renorm(b: &Builder, x: &Value, order: Scalar, dim: i64, limit: Scalar, out: &Value) -> Result {
    check!(x.rank() >= 2 && order.float > 0.0 && limit.float >= 0.0, "it takes two axes, p > 0 and maxNorm >= 0");
    let (x, kept, limit) = (b.dense(x), axis(dim, x.rank())? as i64, limit.float as f32);
    let others: Vec<_> = (0..x.rank() as i64).filter(|axis| *axis != kept).collect();
    let factors = b.fused_one("Renorm", || {
        let norms = norm(b, &x, order, &others, true, x.dtype)?;
        b.own("", &[&norms], move |call| floats(call, |[it]| if it > limit { limit / (it + 1e-7) } else { 1.0 }))
            .like(&norms)
    })?;
    b.give(&b.map("Mul", &[&x, &b.broadcast(&factors, &x.shape)?])?, out)
}

struct Spread {
    correction: i64,
    keep: bool,
    /// Whether it is the deviation, and not the variance.
    root: bool,
}

/// `outs` takes the spread, and then, if wanted, the mean. A 910B broadcasts the mean between two kernels.
fn spread(b: &Builder, x: &Value, dims: Option<&[i64]>, spread: Spread, outs: &[&Value]) -> Result {
    let (x, dims) = (b.dense(x), dims.unwrap_or_default());
    let (axes, shape) = reduction(&x, dims, spread.keep)?;
    let compute = || {
        let mean = reduce(b, "ReduceMean", &x, dims, true)?;
        let step = b.kernel("ReduceStdV2Update", &[&x, &b.broadcast(&mean, &x.shape)?]).attr("dim", &axes[..]);
        let result = step.attr("if_std", spread.root).attr("correction", spread.correction).result(x.dtype, &shape)?;
        Ok([result, b.reshape(&mean, &shape)?][..outs.len()].to_vec())
    };
    let results = if b.on_950() { b.fused("ReduceVar", compute) } else { compute() }?;
    b.give_all(&results, outs)
}

/// The vendor takes the maximum out first, unless that is infinite.
fn log_sum_exp(b: &Builder, x: &Value, dims: &[i64], keep: bool, out: &Value) -> Result {
    let peak = reduce(b, "ReduceMax", x, dims, true)?;
    let (infinity, zero) = (constant(f64::INFINITY, x.dtype), constant(0.0, x.dtype));
    let is_infinite = b.kernel("Equal", &[&b.map("Abs", &[&peak])?, &infinity]).elementwise(Bool)?;
    let peak = b.map("MaskedFill", &[&peak, &is_infinite, &zero])?;
    let rest = reduce(b, "ReduceLogSumExp", &b.map("Sub", &[x, &peak])?, dims, keep)?;
    b.give(&b.map("Add", &[&rest, &b.reshape(&peak, &rest.shape)?])?, out)
}
