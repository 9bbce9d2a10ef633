//! Factorisations, solvers, cross products and distances. The first two kinds run on the AI CPU.

use super::prelude::*;

/// The mode of a QR factorisation whose Q is square.
const COMPLETE: i64 = 1;

functions! {
    aclnnInverse(x: In[REALS], out: Out[REALS])
        |b| b.give(&b.kernel("MatrixInverse", &[&squares(b, x)?]).on_ai_cpu(true).result(solved_in(x), &x.shape)?, out);
    aclnnSlogdet(x: In[REALS], sign: Out[REALS], log: Out[REALS]) |b| {
        let step = b.kernel("LogMatrixDeterminant", &[&squares(b, x)?]).on_ai_cpu(true);
        b.give_all(&step.results([(solved_in(x), &x.shape[..x.rank() - 2]); 2])?, &[sign, log])
    };
    aclnnTriangularSolve(
        rhs: In[REALS], matrix: In[REALS], upper: bool, transposed: bool, has_unit_diagonal: bool, out: Out[REALS],
        copy: Out[REALS],
    ) |b| {
        let given = b.broadcast(&squares(b, matrix)?, &copy.shape)?;
        let mut matrix = given.clone();
        if has_unit_diagonal {
            let size = given.shape[given.rank() - 1];
            let eye = b.kernel("Eye", &[]).attr("num_rows", size).attr("num_columns", size).result(Bool, &[size; 2])?;
            matrix = b.map("MaskedFill", &[&given, &eye, &constant(1.0, given.dtype)])?;
        }
        let step = b.kernel("MatrixTriangularSolve", &[&matrix, &b.broadcast(rhs, &out.shape)?]).on_ai_cpu(true);
        b.give(&step.attr("lower", !upper).attr("adjoint", transposed).result(matrix.dtype, &out.shape)?, out)?;
        b.give(&given, copy)
    };
    aclnnLinalgQr(x: In[REALS], mode: i64, q: Out[REALS], r: Out[REALS]) on BothDespiteManual |b| {
        let [.., rows, columns] = x.shape[..] else { return Err(invalid!("the input must be matrices")) };
        let (rank, last) = (if mode == COMPLETE { rows } else { rows.min(columns) }, x.rank() - 1);
        let step = b.kernel("Qr", &[x]).attr("full_matrices", mode == COMPLETE).on_ai_cpu(true);
        let shapes = [resized(&x.shape, last, rank), resized(&x.shape, last - 1, rank)];
        let [basis, triangle] = step.results(shapes.each_ref().map(|shape| (x.dtype, &shape[..])))?;
        present(Some(q)).map_or(Ok(()), |q| b.give(&basis, q)).and_then(|()| b.give(&triangle, r))
    };
    aclnnSvd(x: In[REALS], is_full: bool, has_vectors: bool, values: Out[REALS], u: Out[REALS], v: Out[REALS]) |b| {
        let outs = &[values, u, v][..if has_vectors { 3 } else { 1 }];
        let step = b.kernel("Svd", &[x]).attr("full_matrices", is_full).attr("compute_uv", has_vectors).on_ai_cpu(true);
        b.give_all(&step.result_list(&outs.iter().map(|out| (x.dtype, &out.shape[..])).collect::<Vec<_>>())?, outs)
    };

    aclnnPdist(x: In[FLOATS], order: f32, out: Out[FLOATS]) on BothDespiteManual |b| {
        let [rows, _] = dims("the input", x)?;
        b.give(&b.kernel("Pdist", &[x]).attr("p", order).result(x.dtype, &[rows * rows.saturating_sub(1) / 2])?, out)
    };
    aclnnLinalgCross(x: In[NUMBERS], y: In[NUMBERS], dim: i64, out: Out) |b| {
        check!(out.shape[axis(dim, out.rank())?] == 3, "the axis must have three elements");
        let (x, y) = (b.broadcast(x, &out.shape)?, b.broadcast(y, &out.shape)?);
        b.give(&b.kernel("Cross", &[&x, &y]).attr("dim", dim).like(&x)?, out)
    };
    aclnnCdist(x: In[FLOATS], y: In[FLOATS], order: f32, _mode: i64, out: Out[FLOATS]) |b| {
        let [x, y] = all_pairs(b, x, y)?;
        b.give_reshaped(&b.kernel("Cdist", &[&x, &y]).attr("p", order).result(x.dtype, &x.shape[..x.rank() - 1])?, out)
    };
    aclnnCdistBackward(
        grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], distances: In[FLOATS], order: f32, out: Out[FLOATS],
    ) |b| {
        let [x, y] = all_pairs(b, x, y)?;
        let spread = |it| b.broadcast(&b.reshape(it, &x.shape[..3])?.unsqueezed(3), &x.shape);
        let [grad, distances] = [grad, distances].map(spread);
        let step = b.kernel("CdistGrad", &[&grad?, &x, &y, &distances?]).attr("p", order);
        b.give_reshaped(&step.result(x.dtype, &reduced(&x.shape, &[2], false))?, out)
    };
}

fn solved_in(x: &Value) -> DType {
    promote(x.dtype, Float32)
}

fn squares(b: &Builder, x: &Value) -> Result<Value> {
    check!(matches!(x.shape[..], [.., rows, columns] if rows == columns), "the matrices must be square");
    Ok(b.cast(x, solved_in(x)))
}

/// Both sides broadcast, so that each row of one meets each row of the other.
fn all_pairs(b: &Builder, x: &Value, y: &Value) -> Result<[Value; 2]> {
    check!(x.rank() >= 2 && y.rank() >= 2 && x.shape.last() == y.shape.last(), "the rows must have one length");
    let (x, y) = (x.unsqueezed(x.rank() - 1), y.unsqueezed(y.rank() - 2));
    let shape = broadcast(&[&x.shape, &y.shape])?;
    let (batch, pairs) = shape.split_at(shape.len() - 3);
    let flat = [&[batch.iter().product()], pairs].concat();
    Ok([b.reshape(&b.broadcast(&x, &shape)?, &flat)?, b.reshape(&b.broadcast(&y, &shape)?, &flat)?])
}
