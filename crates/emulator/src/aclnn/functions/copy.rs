//! Copies, casts and changes of format.

use super::prelude::*;

functions! {
    aclnnInplaceCopy(out: InOut, source: In) |b| copy(b, source, out);
    aclnnCast(x: In, dtype: DType, out: Out) |b| b.give(&b.cast(x, dtype), out);
    aclnnNpuFormatCast(x: In[CONVERTED | BLOCKED], out: Out[CONVERTED | BLOCKED]) |b| format_cast(b, x, out);
}

fn copy(b: &Builder, source: &Value, out: &Value) -> Result {
    let source = b.cast(&b.dense(source), out.dtype);
    b.give(&b.broadcast(&source, &out.shape)?, out)
}

fn format_cast(b: &Builder, x: &Value, out: &Value) -> Result {
    check!(x.dtype == out.dtype, "the output must have the input's dtype");
    // torch_npu names a plain tensor's format by its rank.
    let target = if x.format == Format::FRACTAL_NZ && !out.is_blocked() { Format::ND } else { out.format };
    check!(is_conversion(x.format, target, x.rank()), "there is no conversion between these formats");
    let is_fractal_or_plain = |it: &Value| !it.is_blocked() || it.format == Format::FRACTAL_NZ;
    check!(!b.on_950() || [x, out].into_iter().all(is_fractal_or_plain), "a 950's only blocked format is FRACTAL_NZ");
    b.give(x, out)
}
