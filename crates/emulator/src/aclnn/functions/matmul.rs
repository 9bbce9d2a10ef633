//! Matrix products.

use super::prelude::*;

functions! {
    aclnnMm(x: In[FLOATS], y: In[FLOATS], out: Out[FLOATS], math: i8) |b| of_rank(b, 2, [x, y], math, out);
    aclnnBatchMatMul(x: In[FLOATS], y: In[FLOATS], out: Out[FLOATS], math: i8) |b| of_rank(b, 3, [x, y], math, out);
    aclnnMatmul(x: In[FLOATS], y: In[FLOATS], out: Out[FLOATS], math: i8) |b| matmul(b, x, y, math, out);
    aclnnMatmulWeightNz(x: In[FLOATS], y: In[FLOATS | NZ], out: Out[FLOATS], math: i8) |b| matmul(b, x, y, math, out);
    aclnnMv(x: In[FLOATS], y: In[FLOATS], out: Out[FLOATS], math: i8) |b| {
        check!(x.rank() == 2 && y.rank() == 1, "it takes a matrix and a vector");
        matmul(b, x, y, math, out)
    };
    aclnnDot(x: In[FLOATS | I8 | U8 | I32], y: In, out: Out) |b| {
        check!(x.rank() == 1 && x.shape == y.shape && x.dtype == y.dtype, "it takes two vectors of one size and dtype");
        b.give(&b.kernel("Dot", &[x, y]).result(x.dtype, &[])?, out)
    };

    aclnnAddmm(z: In[FLOATS], x: In[FLOATS], y: In[FLOATS], beta: Scalar, alpha: Scalar, out: Out[FLOATS], math: i8)
        |b| add_product(b, [z, x, y], 2, [beta, alpha], math, out);
    aclnnInplaceAddmm(z: InOut[FLOATS], x: In[FLOATS], y: In[FLOATS], beta: Scalar, alpha: Scalar, math: i8)
        |b| add_product(b, [z, x, y], 2, [beta, alpha], math, z);
    aclnnBaddbmm(z: In[FLOATS], x: In[FLOATS], y: In[FLOATS], beta: Scalar, alpha: Scalar, out: Out[FLOATS], math: i8)
        |b| add_product(b, [z, x, y], 3, [beta, alpha], math, out);
    aclnnAddbmm(z: In[FLOATS], x: In[FLOATS], y: In[FLOATS], beta: Scalar, alpha: Scalar, out: Out[FLOATS], math: i8)
        |b| add_batch_sum(b, [z, x, y], [beta, alpha], math, out);
    aclnnAddmv(z: In, x: In, y: In, alpha: Scalar, beta: Scalar, out: Out, math: i8) |b| {
        check!(
            z.rank() <= 1 && y.rank() == 1 && out.rank() == 1,
            "the addend, the vector and the output have one axis"
        );
        let column = |it: &Value| it.unsqueezed(it.rank());
        add_product(b, [&column(z), x, &column(y)], 2, [beta, alpha], math, &column(out))
    };
    aclnnAddr(z: In, x: In, y: In, beta: Option<Scalar>, alpha: Option<Scalar>, out: Out)
        |b| add_outer(b, [z, x, y], [beta, alpha], out);
    aclnnInplaceAddr(z: InOut, x: In, y: In, beta: Option<Scalar>, alpha: Option<Scalar>)
        |b| add_outer(b, [z, x, y], [beta, alpha], z);

    aclnnFusedMatmul(
        x: In[FLOATS], y: In[FLOATS], bias: Option<In>[FLOATS], z: Option<In>[FLOATS], then: Text, math: i8,
        out: Out[FLOATS],
    ) on Only950 |b| with_epilogue(b, [x, y], [bias, z], then, math, out);
}

/// What `cubeMathType` makes of operands of `dtype`: the dtype on the cube, and whether float32 drops to HF32.
pub(super) fn cube_precision(dtype: DType, math: i8) -> Result<(DType, bool)> {
    check!((0..=4).contains(&math), "cubeMathType is {math}, but must be 0 to 4");
    Ok((if math == 2 && dtype == Float32 { Float16 } else { floating(dtype) }, matches!(math, 1 | 3)))
}

/// An operand for the cube, which reads a matrix whose last two axes are swapped where it lies.
pub(super) fn operand(b: &Builder, x: &Value, dtype: DType) -> Value {
    let is_swapped = !x.is_dense() && x.transposed().is_dense();
    if is_swapped { b.cast(&x.transposed(), dtype).transposed() } else { b.dense(&b.cast(x, dtype)) }
}

/// The products of matrices whose other axes broadcast. The cube sums in float32, and writes that if `out` is such.
pub(super) fn product(b: &Builder, [x, y]: [&Value; 2], bias: Option<&Value>, math: i8, out: DType) -> Result<Value> {
    let ([x_batch @ .., rows, depth], [y_batch @ .., other_depth, columns]) = (&x.shape[..], &y.shape[..]) else {
        return Err(invalid!("the operands must be matrices"));
    };
    check!(depth == other_depth, "the operands cannot be multiplied");
    let shape = [broadcast(&[x_batch, y_batch])?, vec![*rows, *columns]].concat();
    let (dtype, hf32) = cube_precision(promote(x.dtype, y.dtype), math)?;
    let step = b.kernel("BatchMatMulV2", &[&operand(b, x, dtype), &operand(b, y, dtype)]).following_strides(true);
    let step = step.named(if shape.len() == 2 { "MatMul" } else { "BatchMatMul" }).hf32(hf32);
    let flops = shape.iter().fold(2 * depth, |flops, size| flops.saturating_mul(*size));
    step.input(bias.map(|bias| b.dense(bias)).as_ref())
        .flops(flops)
        .result(if out == Float32 { out } else { dtype }, &shape)
}

fn check_ranks(rank: usize, [x, y]: [&Value; 2]) -> Result {
    check!(x.rank() == rank && y.rank() == rank, "the operands must have {rank} axes");
    Ok(())
}

fn of_rank(b: &Builder, rank: usize, operands: [&Value; 2], math: i8, out: &Value) -> Result {
    check_ranks(rank, operands)?;
    b.give(&product(b, operands, None, math, out.dtype)?, out)
}

/// A vector on the left is a row, and on the right a column.
fn matmul(b: &Builder, x: &Value, y: &Value, math: i8, out: &Value) -> Result {
    let left = if x.rank() == 1 { x.unsqueezed(0) } else { x.clone() };
    let right = if y.rank() == 1 { y.unsqueezed(1) } else { y.clone() };
    let result = product(b, [&left, &right], None, math, out.dtype)?;
    let added = [(x, result.rank() - 2), (y, result.rank() - 1)].into_iter().filter(|(it, _)| it.rank() == 1);
    let shape = reduced(&result.shape, &added.map(|(_, axis)| axis).collect::<Vec<_>>(), false);
    b.give(&b.reshape(&result, &shape)?, out)
}

/// `beta * z + alpha * term`, in which a `beta` of zero hides even a NaN.
fn blend(b: &Builder, z: &Value, term: &Value, [beta, alpha]: [Scalar; 2]) -> Result<Value> {
    let dtype = if beta.float == 0.0 { term.dtype } else { promote(z.dtype, term.dtype) };
    let scaled = |x: &Value, factor: Scalar| match factor.float {
        1.0 => Ok(b.cast(x, dtype)),
        _ => b.map("Mul", &[&b.cast(x, dtype), &factor.unrounded(dtype)]),
    };
    match (beta.float, alpha.float) {
        (0.0, _) => scaled(term, alpha),
        (_, 1.0) => b.map("Add", &[&scaled(z, beta)?, &b.cast(term, dtype)]),
        _ => b.map("AxpyV2", &[&scaled(z, beta)?, &b.cast(term, dtype), &alpha.unrounded(dtype)]),
    }
}

/// Only a row that is added as it is can be the cube's bias.
fn add_product(
    b: &Builder,
    [z, x, y]: [&Value; 3],
    rank: usize,
    factors: [Scalar; 2],
    math: i8,
    out: &Value,
) -> Result {
    check_ranks(rank, [x, y])?;
    b.broadcast(z, &out.shape)?;
    let is_row = z.shape.last() == Some(&z.len()) && z.shape.last() == y.shape.last();
    if is_row && factors.iter().all(|factor| factor.float == 1.0) {
        return b.give(&product(b, [x, y], Some(z), math, out.dtype)?, out);
    }
    b.give(&blend(b, z, &product(b, [x, y], None, math, x.dtype)?, factors)?, out)
}

fn add_batch_sum(b: &Builder, [z, x, y]: [&Value; 3], factors: [Scalar; 2], math: i8, out: &Value) -> Result {
    check_ranks(3, [x, y])?;
    let total = super::reduce::reduce(b, "ReduceSum", &product(b, [x, y], None, math, x.dtype)?, &[0], false)?;
    b.give(&blend(b, z, &total, factors)?, out)
}

fn add_outer(b: &Builder, [z, x, y]: [&Value; 3], factors: [Option<Scalar>; 2], out: &Value) -> Result {
    check_ranks(1, [x, y])?;
    let dtype = promote(z.dtype, promote(x.dtype, y.dtype));
    let outer = b.map("Mul", &[&b.cast(x, dtype).unsqueezed(1), &b.cast(y, dtype)])?;
    b.give(&blend(b, z, &outer, factors.map(|factor| factor.unwrap_or(Scalar::from(1))))?, out)
}

fn with_epilogue(
    b: &Builder,
    operands: [&Value; 2],
    [bias, z]: [Option<&Value>; 2],
    then: &str,
    math: i8,
    out: &Value,
) -> Result {
    check_ranks(2, operands)?;
    check!(bias.is_none() || !then.starts_with("gelu"), "a matmul with a GELU takes no bias");
    let ([x, y], z) = (operands.map(|it| operand(b, it, it.dtype)), z.map(|z| b.dense(z)));
    let result = b.fused_one("FusedMatMul", || {
        let y = product(b, [&x, &y], bias, math, out.dtype)?;
        match (then, &z) {
            ("" | "16cast32", None) => Ok(y),
            ("add", Some(z)) => b.map("Add", &[&y, z]),
            ("mul", Some(z)) => b.map("Mul", &[&y, z]),
            ("relu", None) => b.map("Relu", &[&y]),
            ("gelu_tanh" | "gelu_erf", None) => super::activation::gelu_of(b, &y, (then == "gelu_tanh").into()),
            _ => Err(invalid!("fusedOpType {then:?} is unknown, or does not go with this x3")),
        }
    });
    b.give(&result?, out)
}
