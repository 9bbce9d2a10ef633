//! Looking rows up in a table.

use super::arguments::{floating, joined, ranked, zeros};
use crate::{Builder, Call, DType, Graph, OpDef, Result, TensorType, Value, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=false, \
             bool sparse=false)",
            |b, call| {
                let (weight, indices) = (ranked(b, call, "weight", 2..=2)?, flat_indices(b, call)?);
                let [padding, by_frequency] = ["padding_idx", "scale_grad_by_freq"].map(|name| call.arg(name));
                let rows = b.op("prim.embedding", args![weight, indices, padding, by_frequency])?;
                b.reshape(rows, joined(&b.shape(call.tensor("indices")), &b.shape(weight)[1..]))
            },
        ),
        // An `index_select` of rows that remembers the two arguments that only its gradient reads.
        OpDef::primitive(
            "prim.embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=false)",
            |g, call| {
                let (table, indices) = (ranked(g, call, "weight", 2..=2)?, g.ty(call.tensor("indices")));
                Ok(g.ty(table).with_shape([indices.numel(), g.shape(table)[1]]))
            },
            |b, call, types| {
                let indices = flat_indices(b, call)?;
                if b.uses_aclnn() {
                    return b.ascend("aclnnEmbedding", args![call.operand(), indices], &types[0]);
                }
                b.op("aten.index_select", args![call.operand(), 0, indices])
            },
        )
        .gradients(|s| s.backward("prim.embedding_backward", args![s.grad(); num_weights = s.x().shape()[0]])),
        OpDef::composite(
            "aten.embedding_dense_backward(Tensor grad_output, Tensor indices, int num_weights, int padding_idx, \
             bool scale_grad_by_freq)",
            backward,
        )
        .backward(),
        OpDef::primitive(
            "prim.embedding_backward(Tensor grad_output, Tensor indices, int num_weights, int padding_idx, \
             bool scale_grad_by_freq)",
            infer_backward,
            |b, call, types| {
                if b.ty(call.operand()).numel() == 0 {
                    return zeros(b, &types[0]);
                }
                let (grad, indices) = (b.cast(call.operand(), DType::F32)?, call.tensor("indices"));
                if b.uses_aclnn() {
                    let (grad, indices) = (b.reshape(grad, [-1, types[0].shape[1]])?, b.reshape(indices, [-1])?);
                    let [rows, padding, by_frequency] =
                        ["num_weights", "padding_idx", "scale_grad_by_freq"].map(|n| call.arg(n));
                    return b.ascend(
                        "aclnnEmbeddingDenseBackward",
                        args![grad, indices, rows, padding, by_frequency],
                        &types[0],
                    );
                }
                let args = args![grad, indices;
                    num_weights = call.int("num_weights"), padding_idx = call.int("padding_idx"),
                    scale_grad_by_freq = call.flag("scale_grad_by_freq"),
                ];
                b.ascend("EmbeddingDenseGrad", args, &types[0])
            },
        )
        .backward(),
    ]
}

fn flat_indices(b: &mut Builder, call: &Call) -> Result<Value> {
    let (indices, ty) = (call.tensor("indices"), b.ty(call.tensor("indices")));
    check!(matches!(ty.dtype, DType::I32 | DType::I64), "indices", "must be int32 or int64, not {}", ty.dtype);
    b.reshape(indices, [ty.numel()])
}

fn infer_backward(g: &Graph, call: &Call) -> Result<TensorType> {
    let (grad, indices, rows) =
        (g.ty(floating(g, call, "grad_output")?), g.shape(call.tensor("indices")), call.int("num_weights"));
    let fits = grad.shape.split_last().is_some_and(|(_, leading)| *leading == indices[..]);
    check!(fits, "grad_output", "must have a row for each of the indices {indices:?}, but is {grad}");
    check!(rows >= 0, "num_weights", "must not be negative, not {rows}");
    Ok(TensorType::new(DType::F32, [rows, grad.shape[indices.len()]]))
}

fn backward(b: &mut Builder, call: &Call) -> Result<Value> {
    let (width, indices) = (infer_backward(b, call)?.shape[1], flat_indices(b, call)?);
    let grad = b.reshape(call.operand(), [b.shape(indices)[0], width])?;
    let [rows, padding, by_frequency] = ["num_weights", "padding_idx", "scale_grad_by_freq"].map(|name| call.arg(name));
    let table = b.op("prim.embedding_backward", args![grad, indices, rows, padding, by_frequency])?;
    b.cast(table, b.dtype(grad))
}
