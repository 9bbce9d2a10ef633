//! Matrix products.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::compute::{add, build, mul, sum_to};
use super::shape::{broadcast, count, dims, expand, expect, fit};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::summing("MatMul", &[0, 1], single),
    Kernel::summing("MatMulV2", &[0, 1], single),
    Kernel::summing("BatchMatMul", &[0, 1], batched),
    Kernel::summing("BatchMatMulV2", &[0, 1], batched),
    Kernel::new("Dot", dot),
];

/// The fewest multiplications worth sharing between two threads.
const GRAIN: usize = 1 << 20;

/// Matrix number `index` among row-major ones of this size.
pub fn matrix(values: &[f32], index: usize, rows: usize, columns: usize) -> ArrayView2<'_, f32> {
    let values = &values[index * rows * columns..][..rows * columns];
    ArrayView2::from_shape((rows, columns), values).expect("the slice has the matrix's size")
}

/// `values` as a row-major matrix.
pub fn matrix_mut(values: &mut [f32], rows: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((rows, values.len() / rows), values).expect("the rows divide the slice")
}

/// Adds `a` times `b` to `out`.
pub fn multiply_add(a: ArrayView2<f32>, b: ArrayView2<f32>, out: ArrayViewMut2<f32>) {
    share(a, b, out, rayon::current_num_threads());
}

fn share(a: ArrayView2<f32>, b: ArrayView2<f32>, mut out: ArrayViewMut2<f32>, threads: usize) {
    let ((rows, columns), depth) = (out.dim(), a.ncols());
    if threads > 1 && rows * columns * depth >= GRAIN {
        let (axis, half) = if rows >= columns { (Axis(0), rows / 2) } else { (Axis(1), columns / 2) };
        let (a, b) = if rows >= columns { (a.split_at(axis, half), (b, b)) } else { ((a, a), b.split_at(axis, half)) };
        let out = out.split_at(axis, half);
        rayon::join(|| share(a.0, b.0, out.0, threads / 2), || share(a.1, b.1, out.1, threads.div_ceil(2)));
    } else if rows > 1 && depth > 1 {
        general_mat_mul(1.0, &a, &b, 1.0, &mut out);
    } else {
        // The library pads to blocks of eight, which a depthwise convolution would spend most of its time on.
        for (a, mut out) in a.rows().into_iter().zip(out.rows_mut()) {
            if b.strides()[1] == 1 {
                a.iter().zip(b.rows()).for_each(|(&a, b)| out.scaled_add(a, &b));
            } else {
                out.iter_mut().zip(b.columns()).for_each(|(out, b)| *out += a.dot(&b));
            }
        }
    }
}

fn product_shape(a: &Tensor, b: &Tensor, flipped: [bool; 2]) -> Result<Vec<usize>> {
    require!(a.rank() >= 2 && b.rank() >= 2, "{:?} and {:?} are not both matrices", a.shape(), b.shape());
    let [(a_batch, a_size), (b_batch, b_size)] = [a, b].map(|x| x.shape().split_at(x.rank() - 2));
    let [flip_a, flip_b] = flipped.map(usize::from);
    let (rows, columns) = (a_size[flip_a], b_size[1 - flip_b]);
    let agree = a_size[1 - flip_a] == b_size[flip_b];
    require!(agree, "{:?} and {:?} cannot be multiplied with transposes {flipped:?}", a.shape(), b.shape());
    Ok([broadcast(&[a_batch, b_batch])?, vec![rows, columns]].concat())
}

/// The products of the matrices in the last two axes, each transposed if `flipped`. The other axes broadcast.
pub fn product(a: &Tensor, b: &Tensor, flipped: [bool; 2]) -> Result<Tensor> {
    let shape = product_shape(a, b, flipped)?;
    let [(a_batch, a_size), (b_batch, b_size), (batch, size)] =
        [a.shape(), b.shape(), &shape].map(|shape| shape.split_at(shape.len() - 2));
    let numbers = |own: &[usize]| expand(&Tensor::from_ints(own, (0..count(own) as i64).collect()), batch);
    let (numbers, values) = ([numbers(a_batch)?, numbers(b_batch)?], [a.floats(), b.floats()]);
    Ok(build(&shape, count(size), &|index, out| {
        let [a, b] = [(0, a_size), (1, b_size)].map(|(side, size)| {
            let matrix = matrix(&values[side], numbers[side].ints()[index] as usize, size[0], size[1]);
            if flipped[side] { matrix.reversed_axes() } else { matrix }
        });
        multiply_add(a, b, matrix_mut(out, size[0]));
    }))
}

fn with_bias(call: &Call, flags: [&str; 2]) -> Outputs {
    let ([a, b], flipped) = (call.first()?, [call.flag(flags[0])?, call.flag(flags[1])?]);
    call.expect_output(&product_shape(a, b, flipped)?)?;
    let y = product(a, b, flipped)?;
    let Some(bias) = call.optional(2) else { return Ok(vec![y]) };
    Ok(vec![add(&y, &fit("bias", bias, &y.shape()[y.rank() - 1..])?)?])
}

fn single(call: &Call) -> Outputs {
    dims::<2>("x1", call.input(0)?)?;
    dims::<2>("x2", call.input(1)?)?;
    with_bias(call, ["transpose_x1", "transpose_x2"])
}

fn batched(call: &Call) -> Outputs {
    with_bias(call, ["adj_x1", "adj_x2"])
}

fn dot(call: &Call) -> Outputs {
    let [a, b] = call.first()?;
    expect("input_y", b, &dims::<1>("input_x", a)?)?;
    Ok(vec![sum_to(&mul(a, b)?, &[])])
}
