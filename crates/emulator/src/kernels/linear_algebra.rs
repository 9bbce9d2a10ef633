//! Factorisations of matrices, and what follows from them.

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::matmul::matrix;
use super::shape::{count, expect};
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("MatrixInverse", inverse),
    Kernel::new("LogMatrixDeterminant", log_determinant),
    Kernel::new("Qr", qr),
    Kernel::new("Svd", svd),
    Kernel::new("MatrixTriangularSolve", solve_triangular),
];

/// Jacobi's method needs about ten.
const MOST_SWEEPS: usize = 60;

/// The matrices in the last two axes of a tensor.
struct Matrices<'a> {
    x: &'a Tensor,
    batch: &'a [usize],
    rows: usize,
    columns: usize,
}

impl<'a> Matrices<'a> {
    fn new(x: &'a Tensor) -> Result<Self> {
        let split = x.shape().split_last_chunk();
        let (batch, &[rows, columns]) = split.ok_or_else(|| Refusal(format!("{:?} holds no matrices", x.shape())))?;
        Ok(Self { x, batch, rows, columns })
    }

    fn square(x: &'a Tensor) -> Result<Self> {
        let matrices = Self::new(x)?;
        require!(matrices.rows == matrices.columns, "the matrices of {:?} are not square", x.shape());
        Ok(matrices)
    }

    /// A copy of each, in float64.
    fn each(&self) -> impl Iterator<Item = Array2<f64>> {
        let values = self.x.floats();
        (0..count(self.batch)).map(move |index| matrix(&values, index, self.rows, self.columns).mapv(f64::from))
    }

    fn tensor(&self, size: &[usize], values: Vec<f64>) -> Tensor {
        Tensor::from_floats(&[self.batch, size].concat(), values.into_iter().map(|value| value as f32).collect())
    }
}

/// Reduces the leading square of `a` to the identity, and returns its determinant's sign and logarithm.
fn eliminate(a: &mut Array2<f64>) -> (f64, f64) {
    let (mut sign, mut log) = (1.0, 0.0);
    for k in 0..a.nrows() {
        let best = (k..a.nrows()).max_by(|&i, &j| a[[i, k]].abs().total_cmp(&a[[j, k]].abs())).unwrap_or(k);
        let pivot = a[[best, k]];
        if pivot == 0.0 {
            return (0.0, f64::NEG_INFINITY);
        }
        (0..a.ncols()).for_each(|column| a.swap([k, column], [best, column]));
        sign *= if best == k { pivot.signum() } else { -pivot.signum() };
        log += pivot.abs().ln();
        let unit_row = &a.row(k) / pivot;
        for mut row in a.rows_mut() {
            let factor = -row[k];
            row.scaled_add(factor, &unit_row);
        }
        a.row_mut(k).assign(&unit_row);
    }
    (sign, log)
}

fn inverse(call: &Call) -> Outputs {
    let (matrices, mut values) = (Matrices::square(call.input(0)?)?, Vec::new());
    let (size, adjoint) = (matrices.rows, call.flag("adjoint")?);
    for a in matrices.each() {
        let mut both = if adjoint { a.reversed_axes() } else { a };
        both.append(Axis(1), Array2::eye(size).view()).expect("both have as many rows");
        require!(eliminate(&mut both).0 != 0.0, "a matrix is not invertible");
        values.extend(both.slice(s![.., size..]));
    }
    Ok(vec![matrices.tensor(&[size, size], values)])
}

fn log_determinant(call: &Call) -> Outputs {
    let matrices = Matrices::square(call.input(0)?)?;
    let (signs, logs) = matrices.each().map(|mut a| eliminate(&mut a)).unzip();
    Ok(vec![matrices.tensor(&[], signs), matrices.tensor(&[], logs)])
}

/// Mirrors each column of `a` in the plane with this normal.
fn reflect(mut a: ArrayViewMut2<f64>, normal: &[f64]) {
    let square: f64 = normal.iter().map(|value| value * value).sum();
    for mut column in a.columns_mut() {
        let factor = 2.0 * column.iter().zip(normal).map(|(a, b)| a * b).sum::<f64>() / square;
        column.iter_mut().zip(normal).for_each(|(a, b)| *a -= factor * b);
    }
}

/// Householder's method, with LAPACK's signs. It turns `a` into R, and returns the first `inner` columns of Q.
fn triangulate(a: &mut Array2<f64>, inner: usize) -> Array2<f64> {
    let mut normals = Vec::new();
    for k in 0..a.nrows().min(a.ncols()) {
        let mut normal = a.slice(s![k.., k]).to_vec();
        if normal[1..].iter().any(|value| *value != 0.0) {
            normal[0] += normal.iter().map(|value| value * value).sum::<f64>().sqrt().copysign(normal[0]);
            reflect(a.slice_mut(s![k.., k..]), &normal);
            a.slice_mut(s![k + 1.., k]).fill(0.0);
            normals.push((k, normal));
        }
    }
    let mut q = Array2::from_shape_fn([a.nrows(), inner], |(row, column)| f64::from(row == column));
    normals.iter().rev().for_each(|(k, normal)| reflect(q.slice_mut(s![*k.., *k..]), normal));
    q
}

fn qr(call: &Call) -> Outputs {
    let matrices @ Matrices { rows, columns, .. } = Matrices::new(call.input(0)?)?;
    let inner = if call.flag("full_matrices")? { rows } else { rows.min(columns) };
    call.expect_output(&[matrices.batch, &[rows, inner]].concat())?;
    let (mut all_q, mut all_r) = (Vec::new(), Vec::new());
    for mut a in matrices.each() {
        all_q.extend(triangulate(&mut a, inner));
        all_r.extend(a.iter().take(inner * columns));
    }
    Ok(vec![matrices.tensor(&[rows, inner], all_q), matrices.tensor(&[inner, columns], all_r)])
}

/// Jacobi's method: rotates pairs of columns until all are orthogonal, and returns the product of the rotations.
fn orthogonalise(a: &mut Array2<f64>) -> Array2<f64> {
    let (size, mut rotations) = (a.ncols(), Array2::eye(a.ncols()));
    for _ in 0..MOST_SWEEPS {
        let mut is_done = true;
        for (i, j) in (0..size).flat_map(|j| (0..j).map(move |i| (i, j))) {
            let [first, second, shared] = [(i, i), (j, j), (i, j)].map(|(i, j)| a.column(i).dot(&a.column(j)));
            if shared.abs() > 1e-12 * (first * second).sqrt() {
                is_done = false;
                let (sin, cos) = ((2.0 * shared / (second - first)).atan() / 2.0).sin_cos();
                for mut row in a.rows_mut().into_iter().chain(rotations.rows_mut()) {
                    (row[i], row[j]) = (cos * row[i] - sin * row[j], sin * row[i] + cos * row[j]);
                }
            }
        }
        if is_done {
            break;
        }
    }
    rotations
}

/// The signs of the vectors are not the device's.
fn svd(call: &Call) -> Outputs {
    let matrices @ Matrices { rows, columns, .. } = Matrices::new(call.input(0)?)?;
    let (rank, is_wide, has_vectors) = (rows.min(columns), rows < columns, call.flag("compute_uv")?);
    let width = |side: usize| Ok::<_, Refusal>(if has_vectors && call.flag("full_matrices")? { side } else { rank });
    let (mut values, mut vectors) = (Vec::new(), [Vec::new(), Vec::new()]);
    for a in matrices.each() {
        let mut tall = if is_wide { a.reversed_axes() } else { a };
        let rotations = orthogonalise(&mut tall);
        let squares: Vec<_> = tall.columns().into_iter().map(|column| column.dot(&column)).collect();
        let mut order: Vec<_> = (0..rank).collect();
        order.sort_by(|&i, &j| squares[j].total_cmp(&squares[i]));
        // This normalises the columns, and completes them to a basis.
        let mut sorted = tall.select(Axis(1), &order);
        let mut basis = triangulate(&mut sorted, width(rows.max(columns))?);
        (0..rank).for_each(|k| basis.column_mut(k).mapv_inplace(|value| value * sorted[[k, k]].signum()));
        values.extend(order.iter().map(|&column| squares[column].sqrt()));
        vectors[usize::from(is_wide)].extend(basis);
        vectors[usize::from(!is_wide)].extend(rotations.select(Axis(1), &order));
    }
    let (values, [u, v]) = (matrices.tensor(&[rank], values), vectors);
    if !has_vectors {
        return Ok(vec![values, call.unwritten(1), call.unwritten(2)]);
    }
    Ok(vec![values, matrices.tensor(&[rows, width(rows)?], u), matrices.tensor(&[columns, width(columns)?], v)])
}

fn solve_triangular(call: &Call) -> Outputs {
    let (matrices, sides) = (Matrices::square(call.input(0)?)?, Matrices::new(call.input(1)?)?);
    expect("rhs", sides.x, &[matrices.batch, &[matrices.rows, sides.columns]].concat())?;
    let (size, adjoint, mut values) = (matrices.rows, call.flag("adjoint")?, Vec::new());
    let is_lower = call.flag("lower")? != adjoint;
    let order: Vec<_> = (0..size).map(|step| if is_lower { step } else { size - 1 - step }).collect();
    for (a, mut x) in matrices.each().zip(sides.each()) {
        let a = if adjoint { a.reversed_axes() } else { a };
        for (step, &row) in order.iter().enumerate() {
            let solved = &x.row(row) / a[[row, row]];
            order[step + 1..].iter().for_each(|&later| x.row_mut(later).scaled_add(-a[[later, row]], &solved));
            x.row_mut(row).assign(&solved);
        }
        values.extend(x);
    }
    Ok(vec![sides.tensor(&[size, sides.columns], values)])
}
