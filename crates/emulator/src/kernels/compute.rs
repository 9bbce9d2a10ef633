//! The loops that kernels are built from: broadcast maps, sums and threads.

use std::borrow::Cow;

use rayon::prelude::*;

use super::shape::{broadcast, count, expand, reduced};
use super::{Call, Outputs, Result};
use crate::tensor::Tensor;
use crate::tensor::walk::{Walk, broadcast_strides, dense_strides};

/// Elements mapped at once: few enough that every operand's share stays in the cache.
const CHUNK: usize = 2048;
/// The fewest elements worth handing to another thread.
const GRAIN: usize = 16384;

/// The two types that kernels compute in.
pub trait Element: Copy + Default + PartialOrd + Send + Sync + 'static {
    fn read(tensor: &Tensor) -> Cow<'_, [Self]>;
    fn tensor(shape: &[usize], values: Vec<Self>) -> Tensor;
}

impl Element for f32 {
    fn read(tensor: &Tensor) -> Cow<'_, [Self]> {
        tensor.floats()
    }

    fn tensor(shape: &[usize], values: Vec<Self>) -> Tensor {
        Tensor::from_floats(shape, values)
    }
}

impl Element for i64 {
    fn read(tensor: &Tensor) -> Cow<'_, [Self]> {
        tensor.ints()
    }

    fn tensor(shape: &[usize], values: Vec<Self>) -> Tensor {
        Tensor::from_ints(shape, values)
    }
}

/// Work on one numbered piece of an output.
pub type Piece<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// Runs `work` on each piece of `len` elements, on several threads if there are enough.
pub fn parallel<T: Element>(out: &mut [T], len: usize, work: Piece<T>) {
    if out.len() <= GRAIN.max(len) {
        out.chunks_mut(len.max(1)).enumerate().for_each(|(index, piece)| work(index, piece));
    } else {
        out.par_chunks_mut(len).enumerate().with_min_len(GRAIN / 2 / len).for_each(|(index, piece)| work(index, piece));
    }
}

/// A tensor that starts as zeros, after `work` has run on each piece of `len` elements.
pub fn build<T: Element>(shape: &[usize], len: usize, work: Piece<T>) -> Tensor {
    let mut out = vec![T::default(); count(shape)];
    parallel(&mut out, len, work);
    T::tensor(shape, out)
}

/// An operand as a broadcast reads it: each value `repeat` times, and all of them over and over.
struct Cycle {
    values: Tensor,
    repeat: usize,
}

impl Cycle {
    fn new(x: &Tensor, shape: &[usize]) -> Result<Self> {
        let own = &x.shape()[x.shape().iter().take_while(|size| **size == 1).count()..];
        let ones = own.iter().rev().take_while(|size| **size == 1).count();
        let (covered, after) = shape[shape.len() - own.len()..].split_at(own.len() - ones);
        Ok(match own {
            [] => Self { values: x.clone(), repeat: count(shape) },
            _ if own.starts_with(covered) => Self { values: x.clone(), repeat: count(after) },
            _ => Self { values: expand(x, shape)?, repeat: 1 },
        })
    }

    fn read<'a, T: Element>(&self, values: &'a [T], mut at: usize, len: usize) -> Cow<'a, [T]> {
        if self.repeat == 1 && at % values.len() + len <= values.len() {
            return Cow::Borrowed(&values[at % values.len()..][..len]);
        }
        let (mut out, end) = (Vec::with_capacity(len), at + len);
        while at < end {
            let index = at / self.repeat % values.len();
            if self.repeat == 1 {
                out.extend_from_slice(&values[index..values.len().min(index + end - at)]);
            } else {
                out.resize(out.len() + (self.repeat - at % self.repeat).min(end - at), values[index]);
            }
            at = end - len + out.len();
        }
        Cow::Owned(out)
    }
}

type ChunkMap<'a, T> = &'a (dyn Fn(&[Cow<[T]>], &mut [T]) + Sync);

fn map_chunks<T: Element>(inputs: &[&Tensor], work: ChunkMap<T>) -> Result<Tensor> {
    let shape = broadcast(&inputs.iter().map(|input| input.shape()).collect::<Vec<_>>())?;
    let cycles = inputs.iter().map(|input| Cycle::new(input, &shape)).collect::<Result<Vec<_>>>()?;
    let values: Vec<_> = cycles.iter().map(|cycle| T::read(&cycle.values)).collect();
    Ok(build(&shape, CHUNK, &|index, out: &mut [T]| {
        let chunks = cycles.iter().zip(&values).map(|(cycle, values)| cycle.read(values, index * CHUNK, out.len()));
        work(&chunks.collect::<Vec<_>>(), out);
    }))
}

/// Applies `f` to the broadcast elements of `inputs`. Only the innermost loop is compiled for each `f`.
pub fn map_as<T: Element, const N: usize>(inputs: [&Tensor; N], f: impl Fn([T; N]) -> T + Sync) -> Result<Tensor> {
    map_chunks(&inputs, &|chunks, out: &mut [T]| {
        let mut rows: [&[T]; N] = [&[]; N];
        for (row, chunk) in rows.iter_mut().zip(chunks) {
            *row = &chunk[..out.len()];
        }
        for (i, out) in out.iter_mut().enumerate() {
            let mut arguments = [T::default(); N];
            for (argument, row) in arguments.iter_mut().zip(&rows) {
                *argument = row[i];
            }
            *out = f(arguments);
        }
    })
}

/// [`map_as`] in float32.
pub fn map<const N: usize>(inputs: [&Tensor; N], f: impl Fn([f32; N]) -> f32 + Sync) -> Result<Tensor> {
    map_as(inputs, f)
}

/// Refuses a broadcast to more than the output holds, which could be more than the host can allocate.
fn check_broadcast(call: &Call, inputs: &[&Tensor]) -> Result<()> {
    let shape = broadcast(&inputs.iter().map(|input| input.shape()).collect::<Vec<_>>())?;
    if inputs.iter().any(|input| input.shape() == shape) { Ok(()) } else { call.expect_output(&shape) }
}

/// A whole kernel that maps its first inputs in float32.
pub fn floats<const N: usize>(call: &Call, f: impl Fn([f32; N]) -> f32 + Sync) -> Outputs {
    let inputs = call.first()?;
    check_broadcast(call, &inputs)?;
    Ok(vec![map(inputs, f)?])
}

/// A whole kernel that maps its first inputs as integers.
pub fn ints<const N: usize>(call: &Call, f: impl Fn([i64; N]) -> i64 + Sync) -> Outputs {
    let inputs = call.first()?;
    check_broadcast(call, &inputs)?;
    Ok(vec![map_as(inputs, f)?])
}

/// Whether no operand is a float, so that the result must be exact.
pub fn is_integral(call: &Call) -> bool {
    let inputs = call.inputs.iter().flatten().map(Tensor::dtype);
    !inputs.chain(call.outputs.iter().flatten().map(|output| output.dtype)).any(|dtype| dtype.is_float())
}

/// A whole kernel that maps its first inputs with `int` if it is integral, and otherwise with `float`.
pub fn numbers<const N: usize>(
    call: &Call,
    float: impl Fn([f32; N]) -> f32 + Sync,
    int: fn([i64; N]) -> i64,
) -> Outputs {
    if is_integral(call) { ints(call, int) } else { floats(call, float) }
}

/// The sum of `values`, added as a tree like the device's, so that its error grows slowly.
pub fn total(values: &[f32]) -> f32 {
    if values.len() > 256 {
        let (left, right) = values.split_at(values.len() / 16 * 8);
        return total(left) + total(right);
    }
    let (blocks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, value)| *lane += value);
    }
    lanes.iter().chain(rest).fold(0.0, |sum, value| sum + value)
}

/// The sums of `x` over the axes that `shape`, which broadcasts to it, lacks.
pub fn sum_to(x: &Tensor, shape: &[usize]) -> Tensor {
    // Rows arrive one by one and not as a tree, so the running sums are wider.
    let (values, mut sums) = (x.floats(), vec![0.0_f64; count(shape)]);
    let walk = Walk::new(x.shape(), [&dense_strides(x.shape()), &broadcast_strides(shape, x.rank())]);
    walk.rows([0, 0], &mut |[from, to]| {
        let row = &values[from..from + walk.row];
        if walk.steps[1] == 0 {
            sums[to] += f64::from(total(row));
        } else {
            sums[to..].iter_mut().zip(row).for_each(|(sum, value)| *sum += f64::from(*value));
        }
    });
    Tensor::from_floats(shape, sums.into_iter().map(|sum| sum as f32).collect())
}

/// The sums of `x` over `axes`, which are kept.
pub fn sum(x: &Tensor, axes: &[usize]) -> Tensor {
    sum_to(x, &reduced(x.shape(), axes, true))
}

/// The means of `x` over `axes`, which are kept.
pub fn mean(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let terms = axes.iter().map(|&axis| x.shape()[axis]).product::<usize>() as f32;
    map([&sum(x, axes)], |[sum]| sum / terms)
}

/// The broadcast sum.
pub fn add(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    map([a, b], |[a, b]| a + b)
}

/// The broadcast product.
pub fn mul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    map([a, b], |[a, b]| a * b)
}

/// `x` times a number.
pub fn scaled(x: &Tensor, factor: f32) -> Result<Tensor> {
    map([x], |[x]| x * factor)
}

/// The larger of two values, or NaN if either is.
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b || a.partial_cmp(&a).is_none() { a } else { b }
}

/// The smaller of two values, or NaN if either is.
pub fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if a < b || a.partial_cmp(&a).is_none() { a } else { b }
}
