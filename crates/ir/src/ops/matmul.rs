//! Products of matrices.

use super::nn::arguments::{masked, ranked, typed, zeros};
use crate::facts::Autocast;
use crate::gradient::{Gradients, Site, Term};
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, TensorType, Types, Value, Values, args, check};

/// The highest rank that the batched kernels take.
pub(super) const BATCHED_KERNEL_RANK: usize = 6;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "prim.matmul(Tensor left, Tensor right, Tensor? bias, bool transpose_left=false, \
             bool transpose_right=false, ScalarType? dtype)",
            infer,
            lower,
        )
        .normalized(|b, call| {
            if call.optional("dtype", Call::dtype) == Some(b.dtype(call.operand())) {
                call.set("dtype", None::<DType>)?;
            }
            Ok(None)
        })
        .family(Family::MatMul)
        .gradients(gradients)
        .autocast(Autocast::Narrow),
        OpDef::composite("aten.mm{default,dtype}(Tensor self, Tensor mat2, ScalarType? out_dtype)", |b, call| {
            product(b, call, 2)
        }),
        OpDef::composite("aten.bmm{default,dtype}(Tensor self, Tensor mat2, ScalarType? out_dtype)", |b, call| {
            product(b, call, 3)
        }),
        OpDef::composite(
            "aten.addmm(Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1)",
            |b, call| product_plus(b, call, ["mat1", "mat2"], 2),
        ),
        OpDef::composite(
            "aten.baddbmm(Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1)",
            |b, call| product_plus(b, call, ["batch1", "batch2"], 3),
        ),
        OpDef::composite("aten.matmul(Tensor self, Tensor other)", |b, call| {
            let matrices = Matrices::new(b, call)?;
            let y = b.matmul(matrices.left, matrices.right)?;
            b.reshape(y, matrices.result)
        }),
        OpDef::composite("aten.matmul_backward(Tensor grad, Tensor self, Tensor other, bool[] mask)", backward)
            .backward(),
    ]
}

/// Two operands of `rank` axes that multiply without broadcasting.
fn factors(g: &Graph, call: &Call, [first, second]: [&str; 2], rank: usize) -> Result<(Value, Value)> {
    let (left, right) = (g.ty(ranked(g, call, first, rank..=rank)?), g.ty(call.tensor(second)));
    let fits = right.rank() == rank && left.shape[..rank - 2] == right.shape[..rank - 2];
    check!(fits && left.shape[rank - 1] == right.shape[rank - 2], second, "is {right}, which cannot multiply {left}");
    check!(left.dtype == right.dtype, second, "must be {}, not {}", left.dtype, right.dtype);
    Ok((call.tensor(first), call.tensor(second)))
}

fn product(b: &mut Builder, call: &Call, rank: usize) -> Result<Value> {
    let (left, right) = factors(b, call, ["self", "mat2"], rank)?;
    b.op("prim.matmul", args![left, right; dtype = call.arg("out_dtype")])
}

/// `beta * self + alpha * product`. A vector along the columns is added inside the kernel.
fn product_plus(b: &mut Builder, call: &Call, names: [&str; 2], rank: usize) -> Result<Value> {
    let ((left, right), addend) = (factors(b, call, names, rank)?, call.tensor("self"));
    let (mut result, columns, dtype) = (b.shape(left), b.shape(right)[rank - 1], b.dtype(left));
    result[rank - 1] = columns;
    let fits = shape::broadcast("self", &result, &b.shape(addend))? == result;
    check!(fits && b.dtype(addend) == dtype, "self", "is {}, which does not fit {dtype} {result:?}", b.ty(addend));
    let (beta, alpha) = (call.float("beta"), call.float("alpha"));
    if (beta, alpha) == (1.0, 1.0) && b.ty(addend).numel() == columns && b.shape(addend).last() == Some(&columns) {
        let bias = b.reshape(addend, [columns])?;
        return b.op("prim.matmul", args![left, right, bias]);
    }
    // A float16 product may overflow where the result does not. Bfloat16 has float32's range, and to write float32 the
    // cube unit would have to multiply in it.
    let wide = if dtype == DType::F16 { DType::F32 } else { dtype };
    let y = b.op("prim.matmul", args![left, right; dtype = wide])?;
    let mut y = b.mul(y, call.scalar("alpha"))?;
    // With a beta of zero not even a NaN in `self` may show.
    if beta != 0.0 {
        y = b.op("aten.add", args![y, addend, call.scalar("beta")])?;
    }
    b.cast(y, dtype)
}

/// The operands of `aten.matmul` as matrices, and the shape of its result.
struct Matrices {
    left: Value,
    right: Value,
    /// The shape of the product of the two.
    product: Shape,
    result: Shape,
}

impl Matrices {
    fn new(b: &mut Builder, call: &Call) -> Result<Self> {
        let any_rank = || 1..=TensorType::MAX_RANK;
        let (left, right) = (ranked(b, call, "self", any_rank())?, ranked(b, call, "other", any_rank())?);
        let (mut left_shape, mut right_shape) = (shape::with_rank(&b.shape(left), 2), b.shape(right));
        right_shape.resize(right_shape.len().max(2), 1);
        let (left_batch, &[rows, depth]) = left_shape.split_last_chunk().expect("it has two axes");
        let (right_batch, &[right_depth, columns]) = right_shape.split_last_chunk().expect("it has two axes");
        let fits = depth == right_depth && b.dtype(left) == b.dtype(right);
        check!(fits, "other", "is {}, which cannot multiply {}", b.ty(right), b.ty(left));
        let mut result = shape::broadcast("other", left_batch, right_batch)?;
        let mut product = result.clone();
        product.extend([rows, columns]);
        result.extend((b.rank(left) > 1).then_some(rows).into_iter().chain((b.rank(right) > 1).then_some(columns)));
        // A batch that shares one right matrix is one tall matrix.
        if right_batch.is_empty() {
            let rows = shape::numel(left_batch) * rows;
            (left_shape, product) = ([rows, depth][..].into(), [rows, columns][..].into());
        }
        Ok(Self { left: b.reshape(left, left_shape)?, right: b.reshape(right, right_shape)?, product, result })
    }
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let Matrices { left, right, product, result } = Matrices::new(b, call)?;
    let grad = b.reshape(typed(b, call, "grad", &b.ty(left).with_shape(result))?, &product)?;
    masked(b, call, "mask", 2, |b, position| {
        let (name, matrix, args) = match position {
            0 => ("self", left, args![grad, right; transpose_right = true]),
            _ => ("other", right, args![left, grad; transpose_left = true]),
        };
        let (batched, own) = (b.op("prim.matmul", args)?, shape::with_rank(&b.shape(matrix), product.len()));
        let broadcast: Shape =
            (0..).zip(own.iter().zip(&b.shape(batched))).filter(|(_, (a, b))| a != b).map(|(axis, _)| axis).collect();
        let summed = b.sum(batched, broadcast, true)?;
        b.reshape(summed, b.shape(call.tensor(name)))
    })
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
    check!(dtype != DType::Bool, "left", "must hold numbers, not {dtype}");
    if let Some(bias) = call.optional("bias", Call::tensor) {
        check!(g.shape(bias)[..] == [columns], "bias", "must have shape [{columns}], but is {}", g.ty(bias));
    }
    let wide = call.optional("dtype", Call::dtype).unwrap_or(dtype);
    check!(wide.holds(dtype), "dtype", "must be at least as wide as {dtype}, not {wide}");
    let mut result = shape::broadcast("right", &left_batch, &right_batch)?;
    result.extend([rows, columns]);
    Ok(TensorType::new(wide, result))
}

fn lower(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let (ty, mut left, mut right) = (&types[0], call.tensor("left"), call.tensor("right"));
    let bias = call.optional("bias", Call::tensor);
    if b.ty(left).numel() == 0 {
        let Some(bias) = bias else { return zeros(b, ty) };
        let bias = b.cast(bias, ty.dtype)?;
        return b.expand(bias, &ty.shape);
    }
    if !b.dtype(left).is_float() {
        return super::integer_matmul::lower(b, call, ty);
    }
    if b.uses_aclnn() {
        return super::matmul_aclnn::lower(b, call, ty);
    }
    // The cube unit has no bfloat16 bias.
    let bias =
        bias.map(|bias| b.cast(bias, if ty.dtype == DType::BF16 { DType::F32 } else { ty.dtype })).transpose()?;
    let mut computed = ty.clone();
    if ty.rank() > BATCHED_KERNEL_RANK {
        let (batch, edges) = ty.shape.split_at(ty.rank() - 2);
        (left, right) = (with_one_batch_axis(b, left, batch)?, with_one_batch_axis(b, right, batch)?);
        computed = ty.with_shape([shape::numel(batch), edges[0], edges[1]]);
    }
    let (first, second) = (call.flag("transpose_left"), call.flag("transpose_right"));
    let (op_type, args) = match (ty.rank(), bias) {
        (2, _) => ("MatMulV2", args![left, right, bias; transpose_x1 = first, transpose_x2 = second]),
        (_, None) => ("BatchMatMul", args![left, right; adj_x1 = first, adj_x2 = second]),
        _ => ("BatchMatMulV2", args![left, right, bias; adj_x1 = first, adj_x2 = second]),
    };
    let y = b.ascend(op_type, args, &computed)?;
    b.reshape(y, &ty.shape)
}

pub(super) fn with_one_batch_axis(b: &mut Builder, x: Value, batch: &[i64]) -> Result<Value> {
    let edges = Shape::from(&b.shape(x)[b.rank(x) - 2..]);
    let whole = b.expand(x, [batch, &edges].concat())?;
    b.reshape(whole, [shape::numel(batch), edges[0], edges[1]])
}

fn gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((left, _, wide), right) = (s.usual(), s.term("right"));
    let (grad, flips_left, flips_right) =
        (wide.cast(left.dtype()), s.flag("transpose_left"), s.flag("transpose_right"));
    let product = |(a, flips_a): (Term, bool), (b, flips_b): (Term, bool)| {
        s.call("prim.matmul", args![a, b, None::<Value>, flips_a, flips_b])
    };
    vec![
        if flips_left {
            product((right, flips_right), (grad, true))
        } else {
            product((grad, false), (right, !flips_right))
        },
        if flips_right {
            product((grad, true), (left, flips_left))
        } else {
            product((left, !flips_left), (grad, false))
        },
        wide,
    ]
}
