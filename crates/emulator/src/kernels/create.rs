//! Op types that make a tensor from a few numbers.

use super::compute::{floats, is_integral};
use super::shape::{axis, expand, sizes};
use super::{Call, Kernel, Outputs, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::lanewise("ZerosLike", |c| like(c, 0.0)),
    Kernel::lanewise("OnesLike", |c| like(c, 1.0)),
    Kernel::new("Fill", fill),
    Kernel::new("Range", range),
    Kernel::new("LinSpace", lin_space),
    Kernel::new("RangeD", |c| {
        let (start, delta) = (c.float("start")?, c.float("delta")?);
        floats(c, |[index]| start + index * delta)
    }),
    Kernel::new("LogSpaceD", log_space),
    Kernel::new("Eye", eye),
    Kernel::new("OneHot", |c| one_hot(c, c.int_input(1)?, 2)),
    Kernel::new("OneHotD", |c| one_hot(c, c.int("depth")?, 1)),
];

fn like(call: &Call, value: f32) -> Outputs {
    Ok(vec![Tensor::full(call.declared(0)?.dtype, call.input(0)?.shape(), value)])
}

fn fill(call: &Call) -> Outputs {
    let shape = call.sizes_input(0)?;
    call.expect_output(&shape)?;
    Ok(vec![expand(&call.scalar(1)?, &shape)?])
}

fn range(call: &Call) -> Outputs {
    if is_integral(call) {
        let (start, limit, delta) = (call.int_input(0)?, call.int_input(1)?, call.int_input(2)?);
        require!(delta != 0, "delta is zero");
        let len = (i128::from(limit) - i128::from(start) + i128::from(delta - delta.signum())) / i128::from(delta);
        let shape = [len.max(0) as usize];
        call.expect_output(&shape)?;
        return Ok(vec![Tensor::from_ints(&shape, (0..len as i64).map(|i| start + i * delta).collect())]);
    }
    let [start, limit, delta] = [call.float_input(0)?, call.float_input(1)?, call.float_input(2)?].map(f64::from);
    // The bounds have been rounded to float32, which may have moved the limit across an element.
    let (steps, len) = ((limit - start) / delta, call.declared(0)?.shape.iter().product::<usize>());
    require!((steps + 0.5 - len as f64).abs() < 0.501, "{len} elements are declared for {steps} steps");
    Ok(vec![Tensor::from_floats(&[len], (0..len).map(|i| (start + i as f64 * delta) as f32).collect())])
}

fn lin_space(call: &Call) -> Outputs {
    let (start, stop) = (f64::from(call.float_input(0)?), f64::from(call.float_input(1)?));
    let shape = sizes(&[call.int_input(2)?])?;
    call.expect_output(&shape)?;
    let step = (stop - start) / (shape[0].max(2) - 1) as f64;
    Ok(vec![Tensor::from_floats(&shape, (0..shape[0]).map(|i| (start + i as f64 * step) as f32).collect())])
}

/// The input counts the steps.
fn log_space(call: &Call) -> Outputs {
    let (start, base) = (call.float("start")?, call.float("base")?);
    let step = (call.float("end")? - start) / (call.int("steps")?.max(2) - 1) as f32;
    floats(call, |[index]| base.powf(start + index * step))
}

fn eye(call: &Call) -> Outputs {
    let (rows, columns) = (call.int("num_rows")?, call.int("num_columns")?);
    let columns = if columns > 0 { columns } else { rows };
    let shape = sizes(&[call.ints("batch_shape")?, &[rows, columns]].concat())?;
    call.expect_output(&shape)?;
    let matrix = (0..rows * columns).map(|at| (at / columns == at % columns).into()).collect();
    Ok(vec![expand(&Tensor::from_ints(&shape[shape.len() - 2..], matrix), &shape)?])
}

/// Input `on` is the value at each index, and the next input the value elsewhere. An index out of range sets none.
fn one_hot(call: &Call, depth: i64, on: usize) -> Outputs {
    let x = call.input(0)?;
    let axis = axis(call.int("axis")?, x.rank() + 1)?;
    let (before, after) = x.shape().split_at(axis);
    let shape = [before, &sizes(&[depth])?, after].concat();
    call.expect_output(&shape)?;
    let (indices, inner) = (x.ints(), after.iter().product());
    let rows =
        indices.chunks(inner).flat_map(|row| (0..depth).flat_map(move |class| row.iter().map(move |&i| i == class)));
    let hot = Tensor::from_ints(&shape, rows.map(i64::from).collect());
    super::arithmetic::choose([&hot, &call.scalar(on)?, &call.scalar(on + 1)?])
}
