//! Sums, differences, products and quotients.

use super::prelude::*;

functions! {
    aclnnAdd(x: In, other: In, alpha: Scalar, out: Out) |b| add(b, x, other, alpha, out);
    aclnnInplaceAdd(x: InOut, other: In, alpha: Scalar) |b| add(b, x, other, alpha, x);
    aclnnAdds(x: In, other: Scalar, alpha: Scalar, out: Out) |b| add(b, x, &other.to(other.meeting(x.dtype)), alpha, out);
    aclnnInplaceAdds(x: InOut, other: Scalar, alpha: Scalar) |b| add(b, x, &other.to(other.meeting(x.dtype)), alpha, x);
}

fn add(b: &Builder, x: &Value, other: &Value, alpha: Scalar, out: &Value) -> Result {
    let dtype = promote(x.dtype, other.dtype);
    let sum = if alpha.float == 1.0 {
        // The kernel takes a 16-bit float beside a float32, and the 950's follows strides.
        let mixes = dtype == Float32 && has(FLOATS, x.dtype) && has(FLOATS, other.dtype);
        let [x, other] = [x, other].map(|term| if mixes { term.clone() } else { b.cast(term, dtype) });
        b.kernel("Add", &[&x, &other]).following_strides(b.on_950()).elementwise(dtype)?
    } else {
        b.map("AxpyV2", &[&b.cast(x, dtype), &b.cast(other, dtype), &alpha.unrounded(dtype)])?
    };
    b.give_promoted(&sum, out)
}
