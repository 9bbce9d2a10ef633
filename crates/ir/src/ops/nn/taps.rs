//! Resampling along one axis by gathering, for the pools and resizes that the chip has no kernel for.

use super::arguments::joined;
use crate::ops::axes::resized;
use crate::{Builder, DType, Literal, Result, Shape, Value, args, refuse};

/// The most entries in the table of one axis, which is a constant of the program.
const MOST_ENTRIES: i64 = 1 << 26;

/// For each output element along an axis, the input positions that it reads and their weights.
pub struct Taps {
    inputs: i64,
    rows: Vec<Vec<(i64, f64)>>,
}

impl Taps {
    /// Taps from `inputs` elements to `outputs`. `row` gives at most about `width` for each.
    pub fn new(inputs: i64, outputs: i64, width: i64, row: impl Fn(i64) -> Vec<(i64, f64)>) -> Result<Self> {
        if outputs.saturating_mul(width).max(inputs) > MOST_ENTRIES {
            refuse!("resampling {inputs} elements to {outputs} needs a table past the limit of {MOST_ENTRIES} entries");
        }
        Ok(Self { inputs, rows: (0..outputs).map(row).collect() })
    }

    /// The taps that carry a gradient back.
    pub fn transposed(&self) -> Self {
        let mut rows = vec![Vec::new(); self.inputs as usize];
        for (output, row) in self.rows.iter().enumerate() {
            for &(input, weight) in row {
                rows[input as usize].push((output as i64, weight));
            }
        }
        Self { inputs: self.rows.len() as i64, rows }
    }

    fn width(&self) -> usize {
        self.rows.iter().map(Vec::len).max().unwrap_or(0).max(1)
    }

    /// The rows one after the other. Short ones repeat their first position with no weight.
    fn table(&self) -> impl Iterator<Item = (i64, f64)> {
        let width = self.width();
        self.rows.iter().flat_map(move |row| {
            let filler = (row.first().map_or(0, |tap| tap.0), 0.0);
            row.iter().copied().chain(std::iter::repeat(filler)).take(width)
        })
    }

    /// Splits `axis` in two: the outputs, and the taps of each.
    pub fn gather(&self, b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
        let mut shape = b.shape(x);
        shape[axis] = self.rows.len() as i64;
        shape.insert(axis + 1, self.width() as i64);
        if self.table().map(|tap| tap.0).eq(0..self.inputs) {
            return b.reshape(x, shape);
        }
        let positions = b.constant(Literal::vector(DType::I64, self.table().map(|tap| tap.0)))?;
        let taken = b.op("aten.index_select", args![x, axis, positions])?;
        b.reshape(taken, shape)
    }

    fn filled_from_next_input(&self) -> Self {
        let (mut rows, width) = (self.rows.clone(), self.width());
        rows.iter_mut().for_each(|row| row.resize(width, (self.inputs, 1.0)));
        Self { inputs: self.inputs + 1, rows }
    }

    /// Whether each output is a copy of one input.
    fn only_copies(&self) -> bool {
        self.rows.iter().all(|row| matches!(row[..], [(_, 1.0)]))
    }

    /// Applies the taps along `axis`. The result is float32 if any has a weight other than one.
    pub fn weighted_sum(&self, b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
        let width = self.width();
        if self.rows.iter().any(|row| row.len() < width) {
            // No weight hides an infinity, so short rows are filled with a zero that follows the inputs.
            let zero = b.full(resized(&b.shape(x), axis, 1), 0, b.dtype(x))?;
            let padded = b.cat(&[x, zero], axis)?;
            return self.filled_from_next_input().weighted_sum(b, padded, axis);
        }
        let mut taken = self.gather(b, x, axis)?;
        if self.table().any(|tap| tap.1 != 1.0) {
            let trailing: Shape = vec![1; b.rank(x) - axis - 1].into();
            let shape = joined(&[self.rows.len() as i64, width as i64], &trailing);
            let weights = b.constant(Literal::new(DType::F32, shape, self.table().map(|tap| tap.1))?)?;
            taken = b.mul(taken, weights)?;
        }
        if width > 1 {
            return b.sum(taken, [axis as i64 + 1], false);
        }
        let mut shape = b.shape(taken);
        shape.remove(axis + 1);
        b.reshape(taken, shape)
    }
}

/// Applies taps to each of the last axes of `x`, computing in float32.
pub fn resample(b: &mut Builder, x: Value, axes: &[Taps]) -> Result<Value> {
    let (dtype, first) = (b.dtype(x), b.rank(x) - axes.len());
    let mut y = if axes.iter().all(Taps::only_copies) { x } else { b.cast(x, DType::F32)? };
    for (axis, taps) in axes.iter().enumerate() {
        y = taps.weighted_sum(b, y, first + axis)?;
    }
    b.cast(y, dtype)
}

/// The gradient of [`resample`].
pub fn resample_backward(b: &mut Builder, grad: Value, axes: &[Taps]) -> Result<Value> {
    resample(b, grad, &axes.iter().map(Taps::transposed).collect::<Vec<_>>())
}

/// The largest of the taps along each of the last axes of `x`, and where it lies in those axes flattened.
pub fn largest(b: &mut Builder, x: Value, axes: &[Taps]) -> Result<(Value, Value)> {
    if axes.iter().flat_map(|taps| &taps.rows).any(Vec::is_empty) {
        refuse!("a window covers only padding");
    }
    let (shape, first) = (b.shape(x), b.rank(x) - axes.len());
    let flat = b.op("aten.arange", args![crate::shape::numel(&shape[first..]); dtype = DType::I32])?;
    let plane = b.reshape(flat, &shape[first..])?;
    let (mut values, mut positions) = (x, b.expand(plane, &shape)?);
    // From the last axis to the first, so that a tie goes to the first in row-major order as in PyTorch.
    for (axis, taps) in axes.iter().enumerate().rev() {
        let (axis, along_taps) = (first + axis, first + axis + 1);
        let candidates = taps.gather(b, values, axis)?;
        let best = b.call("aten.max.dim", args![candidates, along_taps, true])?;
        let origins = taps.gather(b, positions, axis)?;
        let mut chosen = b.op("aten.gather", args![origins, along_taps, best[1]])?;
        if b.dtype(x).is_float() {
            chosen = last_nan_or(b, candidates, origins, along_taps, chosen)?;
        }
        let mut pooled = b.shape(chosen);
        pooled.remove(along_taps);
        (values, positions) = (b.reshape(best[0], &pooled)?, b.reshape(chosen, &pooled)?);
    }
    Ok((values, b.cast(positions, DType::I64)?))
}

/// Of several NaNs a pool picks the last, where `max` picks the first.
fn last_nan_or(b: &mut Builder, candidates: Value, origins: Value, axis: usize, otherwise: Value) -> Result<Value> {
    let is_nan = b.op("aten.isnan", args![candidates])?;
    let marked = b.mul(origins, is_nan)?;
    let last = b.op("aten.amax", args![marked, axis, true])?;
    let has_nan = b.op("aten.any", args![is_nan, axis, true])?;
    b.op("aten.where", args![has_nan, last, otherwise])
}
