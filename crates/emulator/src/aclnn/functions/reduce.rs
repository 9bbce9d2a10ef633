//! Reductions.

use super::prelude::*;

functions! {
    aclnnReduceSum(x: In, dims: Ints, keep: bool, dtype: DType, out: Out) |b| sum(b, x, dims, keep, dtype, out);
}

fn sum(b: &Builder, x: &Value, dims: &[i64], keep: bool, dtype: DType, out: &Value) -> Result {
    let axes = if dims.is_empty() { (0..x.rank()).collect() } else { axes(dims, x.rank())? };
    let sum = b.kernel("ReduceSum", &[&b.cast(x, dtype)]).sizes(&axes).attr("keep_dims", keep);
    b.give(&sum.following_strides(b.on_950()).result(dtype, &reduced(&x.shape, &axes, keep))?, out)
}
