//! Products of integer matrices. The AI Core's kernel takes them through float32, so they are multiplied and summed
//! element by element.

use crate::{Builder, Call, DType, Result, TensorType, Value, args, refuse};

/// The most products that are held at once, unless the result itself is larger.
const PRODUCTS_AT_ONCE: i64 = 1 << 24;
const MOST_PIECES: i64 = 256;

/// Lowers a `prim.matmul` whose depth is not zero.
pub(super) fn lower(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let dtype = ty.dtype.promote(DType::I32);
    // As `[.., rows, depth, 1]` and `[.., 1, depth, columns]`.
    let mut factor = |name, flag, new_axis: i64| {
        let wide = b.cast(call.tensor(name), dtype)?;
        let upright = if call.flag(flag) { b.transpose(wide, -2, -1)? } else { wide };
        b.op("aten.unsqueeze", args![upright, new_axis])
    };
    let (left, right) = (factor("left", "transpose_left", -1)?, factor("right", "transpose_right", -3)?);
    let (depth, piece) = (b.shape(left)[b.rank(left) - 2], (PRODUCTS_AT_ONCE / ty.numel()).max(1));
    if depth > piece * MOST_PIECES {
        refuse!("the device has no exact kernel for integer matrices, and {ty} at depth {depth} is too large without");
    }
    let mut total = call.optional("bias", Call::tensor).map(|bias| b.cast(bias, dtype)).transpose()?;
    for start in (0..depth).step_by(piece as usize) {
        let mut part = |x| b.slice(x, b.rank(x) - 2, start, depth.min(start + piece));
        let (left, right) = (part(left)?, part(right)?);
        let products = b.mul(left, right)?;
        let sum = b.op("aten.sum.dim_IntList", args![products, [-2], false, dtype])?;
        total = Some(total.map_or(Ok(sum), |earlier| b.add(sum, earlier))?);
    }
    b.op("aten._to_copy", args![total, ty.dtype])
}
