//! Diagonals, and the cross product.

use super::compute::{map_as, sum_to};
use super::indexing::select;
use super::reduce::{LAST, SUM};
use super::shape::{axis, broadcast, count, dims, expand};
use super::{Call, Kernel, Outputs, Refusal, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] =
    &[Kernel::new("Cross", cross), Kernel::new("Trace", trace), Kernel::new("FillDiagonal", fill_diagonal)];

/// The value of `dim` that stands for the first axis of three elements.
const FIRST_TRIPLE: i64 = -65530;

fn cross(call: &Call) -> Outputs {
    let [a, b] = call.first()?;
    let shape = broadcast(&[a.shape(), b.shape()])?;
    let axis = match call.int("dim")? {
        FIRST_TRIPLE => shape.iter().position(|&size| size == 3),
        dim => Some(axis(dim, shape.len())?).filter(|&axis| shape[axis] == 3),
    };
    let axis = axis.ok_or_else(|| Refusal(format!("the axis of {shape:?} does not have three elements")))?;
    let (a, b) = (expand(a, &shape)?, expand(b, &shape)?);
    let [next, last] = [[1, 2, 0], [2, 0, 1]];
    let factors = [(&a, next), (&b, last), (&a, last), (&b, next)].map(|(x, order)| select(x, axis, &order));
    Ok(vec![match a.dtype().is_float() {
        true => map_as(factors.each_ref(), |[a, b, c, d]: [f32; 4]| a * b - c * d)?,
        false => {
            map_as(factors.each_ref(), |[a, b, c, d]: [i64; 4]| a.wrapping_mul(b).wrapping_sub(c.wrapping_mul(d)))?
        }
    }])
}

fn trace(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let [rows, columns] = dims("x", x)?;
    let diagonal = x.view(&[rows.min(columns)], &[columns as isize + 1], 0);
    Ok(vec![if x.dtype().is_float() { sum_to(&diagonal, &[]) } else { SUM.reduce(&diagonal, &[0]) }])
}

/// With `wrap`, the diagonal of a tall matrix begins again after an empty row.
fn fill_diagonal(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let is_cubic = x.rank() > 2 && x.shape().iter().all(|&size| size == x.shape()[0]);
    require!(x.rank() == 2 || is_cubic, "{:?} has no diagonal", x.shape());
    let step = (0..x.rank()).map(|axis| count(&x.shape()[axis + 1..])).sum();
    let len = if call.flag("wrap")? { usize::MAX } else { x.shape()[1] };
    let starts: Vec<_> = (0..x.len()).step_by(step).take(len).collect();
    Ok(vec![LAST.scatter(x, &starts, &Tensor::full(x.dtype(), &[starts.len()], call.float("fill_value")?))])
}
