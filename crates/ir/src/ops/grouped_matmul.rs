//! Products of groups of rows with a matrix for each, as in a mixture of experts. The groups' ends stay on the device.

use super::matmul_aclnn::transposed_view;
use super::nn::arguments::{floating, ranked};
use crate::facts::Autocast;
use crate::handles::aten;
use crate::{Builder, Call, DType, Graph, OpDef, Result, TensorType, Value, args, check, refuse};

const FUNCTION: &str = "aclnnGroupedMatmulV4";
const MAX_GROUPS: i64 = 1024;
const MAX_WIDTH: i64 = 65535;
/// The function's `groupType`.
const CUTS_ROWS: i64 = 0;
const CUTS_DEPTH: i64 = 2;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // Rows past the last end get no particular value.
        OpDef::primitive(
            "prim.grouped_matmul(Tensor rows, Tensor matrices, Tensor ends, bool transpose=false)",
            infer_matmul,
            |b, call, types| {
                let stored = call.tensor("matrices");
                let matrices = if call.flag("transpose") { transposed_view(b, stored)? } else { stored };
                lower(b, call, [call.operand(), matrices], CUTS_ROWS, &types[0])
            },
        )
        .gradients(|s| {
            let (rows, grad, ends, is_transposed) = (s.term("rows"), s.grad(), s.arg("ends"), s.flag("transpose"));
            let [left, right] = if is_transposed { [grad, rows] } else { [rows, grad] };
            let of_rows = s.call("prim.grouped_matmul", args![grad, s.term("matrices"), &ends, !is_transposed]);
            vec![of_rows, s.call("prim.grouped_outer", args![left, right, &ends]), s.none()]
        })
        .autocast(Autocast::Narrow),
        // For each group, the transpose of its left rows times its right ones.
        OpDef::primitive(
            "prim.grouped_outer(Tensor left, Tensor right, Tensor ends)",
            infer_outer,
            |b, call, types| {
                let left = transposed_view(b, call.operand())?;
                lower(b, call, [left, call.tensor("right")], CUTS_DEPTH, &types[0])
            },
        )
        .gradients(|s| {
            let by = |other, transpose| {
                s.call("prim.grouped_matmul", args![s.term(other), s.grad(), s.arg("ends"), transpose])
            };
            vec![by("right", true), by("left", false), s.none()]
        })
        .autocast(Autocast::Narrow),
        OpDef::composite(
            "aten._grouped_mm(Tensor self, Tensor mat2, Tensor? offs, Tensor? bias, ScalarType? out_dtype)",
            grouped_mm,
        ),
    ]
}

fn grouped_mm(b: &mut Builder, call: &Call) -> Result<Value> {
    let (left, right) = (ranked(b, call, "self", 2..=3)?, ranked(b, call, "mat2", 2..=3)?);
    check!(!call.has("bias"), "bias", "must be left out, as in PyTorch");
    let dtype = b.dtype(left);
    check!(call.optional("out_dtype", Call::dtype).is_none_or(|own| own == dtype), "out_dtype", "must be {dtype}");
    let ranks = (b.rank(left), b.rank(right));
    check!(call.has("offs") != (ranks == (3, 3)), "offs", "must be given if, and only if, a factor has two axes");
    let by_rows = |b: &mut Builder, rows: Value, matrices: Value, transpose: bool| {
        let (stored, is_transposed) = stored_matrices(b, matrices);
        b.op("prim.grouped_matmul", args![rows, stored, call.arg("offs"), is_transposed != transpose])
    };
    match ranks {
        (2, 3) => by_rows(b, left, right, false),
        (2, _) => {
            let left = b.transpose(left, 0, 1)?;
            b.op("prim.grouped_outer", args![left, right, call.arg("offs")])
        }
        (_, 2) => {
            let rows = b.transpose(right, 0, 1)?;
            let product = by_rows(b, rows, left, true)?;
            b.transpose(product, 0, 1)
        }
        _ => b.op("aten.bmm", args![left, right]),
    }
}

/// The matrices before any transposes, which the kernel does for nothing, and whether those come to one.
fn stored_matrices(g: &Graph, mut matrices: Value) -> (Value, bool) {
    let mut is_transposed = false;
    while g.producer(matrices).view(aten::Permute).is_some_and(|permute| permute.dims()[..] == [0, 2, 1]) {
        (matrices, is_transposed) = (g.producer(matrices).operand(), !is_transposed);
    }
    (matrices, is_transposed)
}

/// The first factor's type, the second's, and the number of groups.
fn factors<'g>(
    g: &'g Graph,
    call: &Call,
    [first, second]: [&str; 2],
    rank: usize,
) -> Result<(&'g TensorType, &'g TensorType, i64)> {
    floating(g, call, first)?;
    let (left, right) = (g.ty(ranked(g, call, first, 2..=2)?), g.ty(ranked(g, call, second, rank..=rank)?));
    let ends = g.ty(ranked(g, call, "ends", 1..=1)?);
    check!(left.dtype == right.dtype, second, "must be {}, not {}", left.dtype, right.dtype);
    check!(matches!(ends.dtype, DType::I32 | DType::I64), "ends", "must hold int32 or int64, not {}", ends.dtype);
    Ok((left, right, ends.shape[0]))
}

fn infer_matmul(g: &Graph, call: &Call) -> Result<TensorType> {
    let (rows, matrices, groups) = factors(g, call, ["rows", "matrices"], 3)?;
    let flipped = usize::from(call.flag("transpose"));
    let fits = matrices.shape[0] == groups && matrices.shape[1 + flipped] == rows.shape[1];
    check!(fits, "matrices", "is {matrices}, which cannot multiply {groups} groups of {rows}");
    Ok(rows.with_shape([rows.shape[0], matrices.shape[2 - flipped]]))
}

fn infer_outer(g: &Graph, call: &Call) -> Result<TensorType> {
    let (left, right, groups) = factors(g, call, ["left", "right"], 2)?;
    check!(left.shape[0] == right.shape[0], "right", "is {right}, which has not the rows of {left}");
    Ok(left.with_shape([groups, left.shape[1], right.shape[1]]))
}

fn lower(b: &mut Builder, call: &Call, [left, right]: [Value; 2], cut: i64, ty: &TensorType) -> Result<Value> {
    if b.ty(left).numel() == 0 || b.ty(right).numel() == 0 {
        return b.full(&ty.shape, 0, ty.dtype);
    }
    if !b.uses_aclnn() {
        refuse!("only aclnn has a grouped matmul");
    }
    let groups = b.shape(call.tensor("ends"))[0];
    if groups > MAX_GROUPS {
        refuse!("it has {groups} groups, and the kernel takes {MAX_GROUPS}");
    }
    let mut widths =
        call.operands().filter(|&factor| b.rank(factor) > 1).map(|factor| b.shape(factor)[b.rank(factor) - 1]);
    if let Some(width) = widths.find(|&width| width > MAX_WIDTH) {
        refuse!("a factor's rows have {width} elements, and the kernel takes {MAX_WIDTH}");
    }
    let ends = b.cast(call.tensor("ends"), DType::I64)?;
    b.ascend(FUNCTION, args![left, right, ends; groupType = cut], ty)
}
