//! Softmax and its relatives.

use super::compute::{build, larger, map, mul, sum, total};
use super::reduce::MAX;
use super::shape::{Lines, axes, expect};
use super::{Call, Kernel, Outputs, Result};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("SoftmaxV2", |c| Ok(vec![softmax(c.input(0)?, &axes_of(c, "axes")?, false)])).subtracting(below_peak),
    Kernel::new("LogSoftmaxV2", |c| Ok(vec![softmax(c.input(0)?, &axes_of(c, "axes")?, true)])),
    Kernel::new("SoftmaxGrad", |c| Ok(vec![softmax_grad(c.input(0)?, c.input(1)?, &axes_of(c, "axes")?)?])),
    Kernel::new("LogSoftmaxGrad", log_softmax_grad),
];

fn axes_of(call: &Call, name: &str) -> Result<Vec<usize>> {
    axes(call.ints(name)?, call.input(0)?.rank())
}

fn below_peak(call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    map([x, &MAX.reduce(x, &axes_of(call, "axes")?)], |[x, peak]| x - peak)
}

pub fn softmax(x: &Tensor, axes: &[usize], log: bool) -> Tensor {
    let lines = Lines::new(x, axes);
    let values = lines.tensor.floats();
    lines.restore(&build(lines.tensor.shape(), lines.len, &|index, out: &mut [f32]| {
        let line = &values[index * lines.len..][..lines.len];
        let peak = line.iter().copied().fold(f32::NEG_INFINITY, larger);
        out.iter_mut().zip(line).for_each(|(out, x)| *out = (x - peak).exp());
        let sum = total(out);
        if log {
            let log_sum = sum.ln();
            out.iter_mut().zip(line).for_each(|(out, x)| *out = x - peak - log_sum);
        } else {
            out.iter_mut().for_each(|out| *out /= sum);
        }
    }))
}

pub fn softmax_grad(y: &Tensor, dy: &Tensor, axes: &[usize]) -> Result<Tensor> {
    expect("the gradient", dy, y.shape())?;
    map([y, dy, &sum(&mul(y, dy)?, axes)], |[y, dy, inner]| y * (dy - inner))
}

fn log_softmax_grad(call: &Call) -> Outputs {
    let [dy, y] = call.first()?;
    expect("grad", dy, y.shape())?;
    Ok(vec![map([dy, y, &sum(dy, &axes_of(call, "axis")?)], |[dy, y, sum]| dy - y.exp() * sum)?])
}
