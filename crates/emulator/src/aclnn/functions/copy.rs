//! Copies, casts and changes of format.

use super::prelude::*;

const CONVERTED: Accepted = FLOATS | I8 | U8 | I32;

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
    let is_fractal_or_plain = |it: &Value| !it.is_blocked() || it.format == Format::FRACTAL_NZ;
    check!(!b.on_950() || [x, out].into_iter().all(is_fractal_or_plain), "a 950's only blocked format is FRACTAL_NZ");
    b.give(x, out)
}
