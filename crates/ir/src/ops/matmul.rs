//! Products of matrices.

use crate::shape::{self, Shape};
use crate::{Builder, Call, Family, Graph, OpDef, Result, TensorType, Types, Value, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "prim.matmul(Tensor left, Tensor right, Tensor? bias, bool transpose_left=false, \
             bool transpose_right=false, ScalarType? dtype)",
            infer,
            lower,
        )
        .family(Family::MatMul),
        OpDef::composite("aten.mm(Tensor self, Tensor mat2)", |b, call| product_of_rank(b, call, 2)),
        OpDef::composite("aten.bmm(Tensor self, Tensor mat2)", |b, call| product_of_rank(b, call, 3)),
    ]
}

fn product_of_rank(b: &mut Builder, call: &Call, rank: usize) -> Result<Value> {
    let [left, right] = ["self", "mat2"].map(|name| b.ty(call.tensor(name)));
    check!(left.rank() == rank, "self", "must have {rank} axes, but is {left}");
    let fits = right.rank() == rank && left.shape[..rank - 2] == right.shape[..rank - 2];
    check!(fits && left.shape[rank - 1] == right.shape[rank - 2], "mat2", "is {right}, which cannot multiply {left}");
    check!(left.dtype == right.dtype, "mat2", "must be {}, not {}", left.dtype, right.dtype);
    b.matmul(call.tensor("self"), call.tensor("mat2"))
}

/// The batch, rows and columns of an operand after its flag is applied.
fn matrix(g: &Graph, call: &Call, name: &str, flag: &str) -> Result<(Shape, i64, i64)> {
    let ty = g.ty(call.tensor(name));
    check!(ty.rank() >= 2, name, "must have at least 2 axes, but is {ty}");
    let (batch, edges) = ty.shape.split_at(ty.rank() - 2);
    let flipped = usize::from(call.flag(flag));
    Ok((batch.into(), edges[flipped], edges[1 - flipped]))
}

/// Batch axes broadcast, `bias` is a vector along the columns, and `dtype` asks for a result wider than the operands.
fn infer(g: &Graph, call: &Call) -> Result<TensorType> {
    let (left_batch, rows, depth) = matrix(g, call, "left", "transpose_left")?;
    let (right_batch, right_depth, columns) = matrix(g, call, "right", "transpose_right")?;
    let [dtype, right_dtype] = ["left", "right"].map(|name| g.dtype(call.tensor(name)));
    check!(depth == right_depth, "right", "must have {depth} rows, not {right_depth}");
    check!(dtype == right_dtype, "right", "must be {dtype}, not {right_dtype}");
    if let Some(bias) = call.optional("bias", Call::tensor) {
        check!(g.shape(bias)[..] == [columns], "bias", "must have shape [{columns}], but is {}", g.ty(bias));
    }
    let mut result = shape::broadcast("right", &left_batch, &right_batch)?;
    result.extend([rows, columns]);
    Ok(TensorType::new(call.optional("dtype", Call::dtype).unwrap_or(dtype), result))
}

fn lower(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let (left, right, bias) = (call.tensor("left"), call.tensor("right"), call.arg("bias"));
    let (first, second) = (call.flag("transpose_left"), call.flag("transpose_right"));
    if types[0].rank() == 2 {
        b.ascend("MatMulV2", args![left, right, bias; transpose_x1 = first, transpose_x2 = second], &types[0])
    } else {
        b.ascend("BatchMatMul", args![left, right; adj_x1 = first, adj_x2 = second], &types[0])
    }
}
