//! Matrix products.

use super::prelude::*;

functions! {
    aclnnMm(x: In[FLOATS], y: In[FLOATS], out: Out[FLOATS], cube_math: i8) |b| mm(b, x, y, out, cube_math);
}

/// What `cubeMathType` makes of operands of `dtype`: the dtype on the cube, and whether float32 drops to HF32.
pub(super) fn cube_precision(dtype: DType, cube_math: i8) -> Result<(DType, bool)> {
    check!((0..=4).contains(&cube_math), "cubeMathType is {cube_math}, but must be 0 to 4");
    Ok((if cube_math == 2 && dtype == Float32 { Float16 } else { dtype }, matches!(cube_math, 1 | 3)))
}

/// An operand for the cube, which reads a matrix whose last two axes are swapped where it lies.
fn operand(b: &Builder, x: &Value, dtype: DType) -> Value {
    let swap = |x: &Value| x.swapped(x.rank() - 2, x.rank() - 1);
    if swap(x).is_dense() { swap(&b.cast(&swap(x), dtype)) } else { b.dense(&b.cast(x, dtype)) }
}

fn mm(b: &Builder, x: &Value, y: &Value, out: &Value, cube_math: i8) -> Result {
    let (&[rows, depth], &[other_depth, columns]) = (&x.shape[..], &y.shape[..]) else {
        return Err(invalid!("the operands must be matrices"));
    };
    check!(depth == other_depth, "the operands cannot be multiplied");
    let (dtype, hf32) = cube_precision(promote(x.dtype, y.dtype), cube_math)?;
    let product = b.kernel("MatMul", &[&operand(b, x, dtype), &operand(b, y, dtype)]).following_strides(true);
    // The cube sums in float32, and can write that.
    let result_dtype = if out.dtype == Float32 { Float32 } else { dtype };
    b.give(&product.flops(2 * rows * columns * depth).hf32(hf32).result(result_dtype, &[rows, columns])?, out)
}
