//! Adaptive pooling, which is ordinary pooling whenever the output's sizes divide the input's.

use super::arguments::{batched_shape, floating, joined, per_axis, typed, zeros};
use super::max_pool::scatter_back;
use super::taps::{self, Taps};
use crate::{Builder, Call, DType, Graph, OpDef, Result, Shape, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite("aten._adaptive_avg_pool2d(Tensor self, int[] output_size)", |b, call| average(b, call, 2)),
        OpDef::composite("aten._adaptive_avg_pool3d(Tensor self, int[] output_size)", |b, call| average(b, call, 3)),
        OpDef::composite("aten._adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self)", |b, call| {
            average_backward(b, call, 2)
        })
        .backward(),
        OpDef::composite("aten._adaptive_avg_pool3d_backward(Tensor grad_output, Tensor self)", |b, call| {
            average_backward(b, call, 3)
        })
        .backward(),
        OpDef::composite("aten.adaptive_max_pool2d(Tensor self, int[] output_size)", |b, call| maximum(b, call, 2)),
        OpDef::composite("aten.adaptive_max_pool3d(Tensor self, int[] output_size)", |b, call| maximum(b, call, 3)),
        OpDef::composite(
            "aten.adaptive_max_pool2d_backward(Tensor grad_output, Tensor self, Tensor indices)",
            |b, call| maximum_backward(b, call, 2),
        )
        .backward(),
        OpDef::composite(
            "aten.adaptive_max_pool3d_backward(Tensor grad_output, Tensor self, Tensor indices)",
            |b, call| maximum_backward(b, call, 3),
        )
        .backward(),
    ]
}

/// The ordinary pools, over two axes and over three.
const AVERAGE: [&str; 2] = ["aten.avg_pool2d", "aten.avg_pool3d"];
const AVERAGE_BACKWARD: [&str; 2] = ["aten.avg_pool2d_backward", "aten.avg_pool3d_backward"];
const MAXIMUM: [&str; 2] = ["aten.max_pool2d_with_indices", "aten.max_pool3d_with_indices"];
const MAXIMUM_BACKWARD: [&str; 2] = ["aten.max_pool2d_with_indices_backward", "aten.max_pool3d_with_indices_backward"];

struct Pool {
    input: TensorType,
    output: TensorType,
    axes: usize,
}

impl Pool {
    fn new(g: &Graph, call: &Call, axes: usize) -> Result<Self> {
        let input = g.ty(floating(g, call, "self")?).clone();
        batched_shape("self", &input.shape, axes)?;
        let leading = input.rank() - axes;
        let size = match call.has("grad_output").then(|| call.operand()) {
            Some(grad) => {
                check!(g.rank(grad) == input.rank(), "grad_output", "is {}, but `self` is {input}", g.ty(grad));
                g.shape(grad)[leading..].into()
            }
            None => per_axis(call, "output_size", axes, 0)?,
        };
        let output = input.with_shape(joined(&input.shape[..leading], &size));
        if call.has("grad_output") {
            typed(g, call, "grad_output", &output)?;
        }
        Ok(Self { input, output, axes })
    }

    /// The input's and the output's size along each spatial axis.
    fn sizes(&self) -> impl Iterator<Item = (i64, i64)> {
        self.input.shape.iter().copied().zip(self.output.shape.iter().copied()).skip(self.input.rank() - self.axes)
    }

    /// The kernel of the ordinary pool that does the same, if there is one.
    fn even_kernel(&self) -> Option<Shape> {
        self.sizes().map(|(input, output)| (input.checked_rem(output) == Some(0)).then(|| input / output)).collect()
    }

    fn taps(&self) -> Result<Vec<Taps>> {
        let along = |(input, output): (i64, i64)| {
            Taps::new(input, output, input / output + 2, |place| {
                let (start, end) = (place * input / output, ((place + 1) * input + output - 1) / output);
                (start..end).map(|at| (at, 1.0 / (end - start) as f64)).collect()
            })
        };
        self.sizes().map(along).collect()
    }
}

fn average(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let pool = Pool::new(b, call, axes)?;
    match pool.even_kernel() {
        _ if pool.output.numel() == 0 => zeros(b, &pool.output),
        Some(kernel) => b.op(AVERAGE[axes - 2], args![call.operand(), kernel]),
        None => taps::resample(b, call.operand(), &pool.taps()?),
    }
}

fn average_backward(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let (grad, pool) = (call.operand(), Pool::new(b, call, axes)?);
    match pool.even_kernel() {
        _ if pool.output.numel() == 0 => zeros(b, &pool.input),
        Some(kernel) => {
            let args = args![grad, call.tensor("self"), &kernel, &kernel, [0], false, true];
            b.op(AVERAGE_BACKWARD[axes - 2], args)
        }
        None => taps::resample_backward(b, grad, &pool.taps()?),
    }
}

fn maximum(b: &mut Builder, call: &Call, axes: usize) -> Result<Values> {
    let pool = Pool::new(b, call, axes)?;
    match pool.even_kernel() {
        _ if pool.output.numel() == 0 => {
            [pool.output.dtype, DType::I64].into_iter().map(|dtype| zeros(b, &pool.output.with_dtype(dtype))).collect()
        }
        Some(kernel) => b.call(MAXIMUM[axes - 2], args![call.operand(), kernel]),
        None => taps::largest(b, call.operand(), &pool.taps()?).map(|(values, indices)| [values, indices].into()),
    }
}

fn maximum_backward(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let (grad, pool) = (call.operand(), Pool::new(b, call, axes)?);
    let indices = typed(b, call, "indices", &pool.output.with_dtype(DType::I64))?;
    match pool.even_kernel() {
        Some(kernel) => {
            let args = args![grad, call.tensor("self"), &kernel, &kernel, [0], [1], false, indices];
            b.op(MAXIMUM_BACKWARD[axes - 2], args)
        }
        None => scatter_back(b, grad, indices, &pool.input, axes),
    }
}
