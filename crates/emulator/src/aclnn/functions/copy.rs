//! Copies and casts.

use super::prelude::*;

functions! {
    aclnnInplaceCopy(out: InOut, source: In) |b| copy(b, source, out);
    aclnnCast(x: In, dtype: DType, out: Out) |b| b.give(&b.cast(x, dtype), out);
}

fn copy(b: &Builder, source: &Value, out: &Value) -> Result {
    let source = b.cast(&b.dense(source), out.dtype);
    b.give(&b.broadcast(&source, &out.shape)?, out)
}
