//! Convolutions past the device's limits, as ones within them.
//!
//! The offending axis is gathered into pieces that are stacked along another axis. For too large a window the pieces
//! are its taps and become channels. For too long a map they are overlapping tiles and become samples.

use super::super::taps::Taps;
use super::geometry::Geometry;
use crate::{Builder, Result, Value, args, shape};

/// The documented limits of the vendor's convolutions.
const MOST_STRIDE: i64 = 63;
const MOST_KERNEL_PADDING_OR_DILATION: i64 = 255;
const MOST_EXTENT: i64 = 4096;

const BATCH: usize = 0;
const CHANNELS: usize = 1;

/// How a plain convolution becomes one that is nearer to the limits along one axis.
pub struct Split {
    pub inner: Geometry,
    axis: usize,
    /// The axis along which the pieces are stacked.
    onto: usize,
    pieces: i64,
    /// The distance in the padded input between two pieces, and between two elements of one.
    steps: [i64; 2],
    /// Before and after the axis.
    padding: [i64; 2],
    /// The sizes along the axis of the padded input, and of the output.
    padded: i64,
    places: i64,
}

impl Split {
    /// Splits the first axis that is past a limit, if there is one.
    pub fn new(outer: &Geometry) -> Option<Self> {
        (0..outer.window.kernel.len()).find_map(|spatial| Self::along(outer, spatial))
    }

    fn along(outer: &Geometry, spatial: usize) -> Option<Self> {
        let (window, axis, span) = (&outer.window, spatial + 2, outer.window.span(spatial));
        let [kernel, stride, before, dilation] =
            [&window.kernel, &window.stride, &window.padding, &window.dilation].map(|list| list[spatial]);
        let (size, places) = (outer.input[axis], outer.output[axis]);
        let is_long = size.max(places * stride) > MOST_EXTENT;
        let is_wide = stride > MOST_STRIDE || kernel.max(before).max(dilation) > MOST_KERNEL_PADDING_OR_DILATION;
        if !is_long && !is_wide {
            return None;
        }
        let mut inner = outer.clone();
        inner.window.padding[spatial] = 0;
        let (onto, pieces, steps) = if is_wide || span > MOST_EXTENT / 2 {
            (inner.window.kernel[spatial], inner.window.stride[spatial], inner.window.dilation[spatial]) = (1, 1, 1);
            (inner.weight[CHANNELS], inner.weight[axis], inner.input[axis]) =
                (inner.weight[CHANNELS] * kernel, 1, places);
            (CHANNELS, kernel, [dilation, stride])
        } else {
            let tiles = (places - 1) / ((MOST_EXTENT - span) / stride) + 1;
            let each = (places - 1) / tiles + 1;
            (inner.output[BATCH], inner.output[axis]) = (inner.output[BATCH] * tiles, each);
            inner.input[axis] = (each - 1) * stride + span;
            (BATCH, tiles, [each * stride, 1])
        };
        inner.input[onto] = inner.input[onto].saturating_mul(pieces);
        let reach = (pieces - 1) * steps[0] + (inner.input[axis] - 1) * steps[1] + 1;
        let after = (reach - before - size).max(0);
        Some(Self { inner, axis, onto, pieces, steps, padding: [before, after], padded: before + size + after, places })
    }

    /// The inner convolution's input.
    pub fn input(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let padded = self.pad(b, x, self.padding)?;
        let pieces = self.taps()?.weighted_sum(b, padded, self.axis)?;
        self.stack(b, pieces)
    }

    /// The gradient of [`input`](Self::input).
    pub fn input_grad(&self, b: &mut Builder, inner_grad: Value) -> Result<Value> {
        let pieces = self.unstack(b, inner_grad)?;
        let padded = self.taps()?.transposed().weighted_sum(b, pieces, self.axis)?;
        let grad = self.pad(b, padded, self.padding.map(|amount| -amount))?;
        b.cast(grad, b.dtype(inner_grad))
    }

    /// The inner convolution's weight.
    pub fn weight(&self, b: &mut Builder, weight: Value) -> Result<Value> {
        if self.onto == CHANNELS { self.stack(b, weight) } else { Ok(weight) }
    }

    /// The gradient of [`weight`](Self::weight).
    pub fn weight_grad(&self, b: &mut Builder, inner_grad: Value) -> Result<Value> {
        if self.onto == CHANNELS { self.unstack(b, inner_grad) } else { Ok(inner_grad) }
    }

    /// The output, from the inner convolution's.
    pub fn output(&self, b: &mut Builder, y: Value) -> Result<Value> {
        let joined = if self.onto == BATCH { self.unstack(b, y)? } else { y };
        b.slice(joined, self.axis, 0, self.places)
    }

    /// The gradient of [`output`](Self::output).
    pub fn output_grad(&self, b: &mut Builder, grad: Value) -> Result<Value> {
        if self.onto == CHANNELS {
            return Ok(grad);
        }
        let whole_tiles = self.pad(b, grad, [0, self.pieces * self.inner.output[self.axis] - self.places])?;
        self.stack(b, whole_tiles)
    }

    fn pad(&self, b: &mut Builder, x: Value, amounts: [i64; 2]) -> Result<Value> {
        let mut pad = vec![0; 2 * (b.rank(x) - 1 - self.axis)];
        pad.extend(amounts);
        b.op("aten.constant_pad_nd", args![x, pad])
    }

    /// From the padded input to the pieces, one after the other.
    fn taps(&self) -> Result<Taps> {
        let length = self.inner.input[self.axis];
        Taps::new(self.padded, self.pieces.saturating_mul(length), 1, |at| {
            vec![(at / length * self.steps[0] + at % length * self.steps[1], 1.0)]
        })
    }

    fn stack(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let mut stacked = b.shape(x);
        stacked[self.axis] /= self.pieces;
        let [outer, between, rest] = self.around(&stacked);
        stacked[self.onto] *= self.pieces;
        swap_middle(b, x, [outer, between, self.pieces, rest], &stacked)
    }

    fn unstack(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let mut joined = b.shape(x);
        joined[self.onto] /= self.pieces;
        let [outer, between, rest] = self.around(&joined);
        joined[self.axis] *= self.pieces;
        swap_middle(b, x, [outer, self.pieces, between, rest], &joined)
    }

    /// The sizes of one piece: up to where the pieces are stacked, from there to the axis, and from the axis on.
    fn around(&self, piece: &[i64]) -> [i64; 3] {
        [&piece[..=self.onto], &piece[self.onto + 1..self.axis], &piece[self.axis..]].map(shape::numel)
    }
}

fn swap_middle(b: &mut Builder, x: Value, split: [i64; 4], result: &[i64]) -> Result<Value> {
    let split = b.reshape(x, split)?;
    let swapped = b.transpose(split, 1, 2)?;
    b.reshape(swapped, result)
}
