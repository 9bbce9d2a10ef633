//! Fills, and tensors made from a few numbers.

use super::prelude::*;

functions! {
    aclnnInplaceFillScalar(out: InOut, value: Scalar) |b| fill(b, &value.to(out.dtype), out);
}

fn fill(b: &Builder, value: &Value, out: &Value) -> Result {
    b.give(&b.kernel("Fill", &[]).sizes(&out.shape).input(value).like(out)?, out)
}
