//! Distances between rows, and limits on norms.

use super::arithmetic::sign;
use super::compute::{map, smaller, sum};
use super::indexing::select;
use super::reduce::{power_sum, root};
use super::shape::{axis, dims, expect};
use super::{Call, Kernel, Outputs, Result};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Cdist", |c| distances(c.input(0)?, c.input(1)?, order(c)?)),
    Kernel::new("CdistGrad", distance_grad),
    Kernel::new("Pdist", pairwise),
    Kernel::new("Renorm", shrink_factors),
];

/// The order of a distance, in which -1 stands for infinity.
fn order(call: &Call) -> Result<f32> {
    call.float("p").map(|p| if p == -1.0 { f32::INFINITY } else { p })
}

fn norm(x: &Tensor, axes: &[usize], p: f32) -> Result<Tensor> {
    root(&power_sum(x, axes, p)?, p)
}

/// The client has broadcast both sides, so that each row meets one other.
fn distances(a: &Tensor, b: &Tensor, p: f32) -> Outputs {
    expect("x2", b, a.shape())?;
    Ok(vec![norm(&map([a, b], |[a, b]| a - b)?, &[axis(-1, a.rank())?], p)?])
}

fn distance_grad(call: &Call) -> Outputs {
    let (inputs, p) = (call.first()?, order(call)?);
    inputs.iter().try_for_each(|input| expect("every input", input, inputs[0].shape()))?;
    let terms = map(inputs, |[dy, a, b, distance]| match a - b {
        gap if gap == 0.0 || distance == 0.0 || p == 0.0 => 0.0,
        gap if p.is_infinite() => dy * sign(gap) * f32::from(gap.abs() >= distance),
        gap => dy * sign(gap) * (gap.abs() / distance).powf(p - 1.0),
    })?;
    Ok(vec![sum(&terms, &[axis(-2, terms.rank())?])])
}

fn pairwise(call: &Call) -> Outputs {
    let (x, p) = (call.input(0)?, order(call)?);
    let [rows, _] = dims("x", x)?;
    call.expect_output(&[rows * rows.saturating_sub(1) / 2])?;
    let mut values = Vec::new();
    for row in 1..rows {
        let later = select(x, 0, &(row..rows).collect::<Vec<_>>());
        let gaps = map([&select(x, 0, &[row - 1]), &later], |[a, b]| a - b)?;
        values.extend_from_slice(&norm(&gaps, &[1], p)?.floats());
    }
    Ok(vec![Tensor::from_floats(&[values.len()], values)])
}

/// Despite its name, it gives the factor for each slice, and the client multiplies. Order 0 counts zeros too.
fn shrink_factors(call: &Call) -> Outputs {
    let (x, p, limit) = (call.input(0)?, call.float("p")?, call.float("maxnorm")?);
    let kept = axis(call.int("dim")?, x.rank())?;
    let x = if p == 0.0 { Tensor::full(x.dtype(), x.shape(), 1.0) } else { x.clone() };
    let norms = norm(&x, &(0..x.rank()).filter(|&axis| axis != kept).collect::<Vec<_>>(), p)?;
    let factors = map([&norms], |[norm]| smaller(norm, limit) / norm.max(1e-7))?;
    // For an embedding, the client declares an output like the input, and reads only its beginning.
    let mut y = call.unwritten(0);
    if call.strict || y.len() <= factors.len() {
        return Ok(vec![factors]);
    }
    y.write_view(&[1], 0, &factors.reshaped(&[factors.len()]));
    Ok(vec![y])
}
