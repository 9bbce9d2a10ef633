//! Reductions, scans and sorting.

use super::compute::{Element, build, is_integral, larger, map, mean, mul, smaller, sum};
use super::shape::{self, Lines, axis, expand, reduced, resized};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::summing("ReduceSum", &[0], |c| reduction(c, exact_sum)),
    Kernel::summing("ReduceMean", &[0], |c| reduction(c, mean)),
    Kernel::summing("ReduceMeanD", &[0], |c| reduction(c, mean)),
    Kernel::new("ReduceProd", |c| reduction(c, |x, axes| Ok(PRODUCT.reduce(x, axes)))),
    Kernel::new("ReduceMax", |c| reduction(c, |x, axes| Ok(MAX.reduce(x, axes)))),
    Kernel::new("ReduceMin", |c| reduction(c, |x, axes| Ok(MIN.reduce(x, axes)))),
    Kernel::new("ReduceAll", |c| reduction(c, |x, axes| Ok(ALL.reduce(x, axes)))),
    Kernel::new("ReduceAny", |c| reduction(c, |x, axes| Ok(ANY.reduce(x, axes)))),
    Kernel::new("ReduceLogSumExp", |c| reduction(c, log_sum_exp)),
    Kernel::summing("SquareSumV1", &[0], square_sum),
    Kernel::summing("BiasAddGrad", &[0], bias_add_grad),
    Kernel::new("ReduceStdV2Update", |c| deviation(c, c.flag("if_std")?)),
    Kernel::new("ReduceStdWithMean", |c| deviation(c, true)),
    Kernel::new("LpNormReduceV2", norm_reduce),
    Kernel::new("LpNormUpdateV2", |c| Ok(vec![root(c.input(0)?, norm_order(c)?)?])),
    Kernel::new("Cumsum", |c| SUM.scan(c)),
    Kernel::new("Cumprod", |c| PRODUCT.scan(c)),
    Kernel::new("Cummax", |c| running_extreme(c, c.int("dim")?, true)),
    Kernel::new("Cummin", |c| running_extreme(c, c.int("axis")?, false)),
    Kernel::new("ArgMaxV2", |c| extreme(c, c.int_input(1)?, true)),
    Kernel::new("ArgMin", |c| extreme(c, c.int_input(1)?, false)),
    Kernel::new("ArgMaxWithValue", |c| extreme(c, c.int("dimension")?, true)),
    Kernel::new("ArgMinWithValue", |c| extreme(c, c.int("dimension")?, false)),
    Kernel::new("Sort", sort),
    Kernel::new("SortV2", sort),
    Kernel::new("TopKV2", top_k),
];

/// A way to combine numbers, with the number that it starts from.
pub struct Fold {
    float: (f32, fn(f32, f32) -> f32),
    int: (i64, fn(i64, i64) -> i64),
}

pub const SUM: Fold = Fold { float: (0.0, |a, b| a + b), int: (0, i64::wrapping_add) };
pub const PRODUCT: Fold = Fold { float: (1.0, |a, b| a * b), int: (1, i64::wrapping_mul) };
pub const MAX: Fold = Fold { float: (f32::NEG_INFINITY, larger), int: (i64::MIN, larger) };
pub const MIN: Fold = Fold { float: (f32::INFINITY, smaller), int: (i64::MAX, smaller) };
pub const LAST: Fold = Fold { float: (0.0, |_, b| b), int: (0, |_, b| b) };
const ALL: Fold = Fold { float: (1.0, |a, b| if b == 0.0 { b } else { a }), int: (1, |a, b| a & i64::from(b != 0)) };
const ANY: Fold = Fold { float: (0.0, |a, b| if b == 0.0 { a } else { 1.0 }), int: (0, |a, b| a | i64::from(b != 0)) };

type Step<T> = (T, fn(T, T) -> T);

impl Fold {
    /// Combines `x` over `axes`, which are kept.
    pub fn reduce(&self, x: &Tensor, axes: &[usize]) -> Tensor {
        fn run<T: Element>(lines: &Lines, shape: &[usize], (start, step): Step<T>) -> Tensor {
            let values = T::read(&lines.tensor);
            build(shape, 1, &|line, out: &mut [T]| {
                out[0] = values[line * lines.len..][..lines.len].iter().copied().fold(start, step);
            })
        }
        let (lines, shape) = (Lines::new(x, axes), reduced(x.shape(), axes, true));
        if x.dtype().is_float() { run(&lines, &shape, self.float) } else { run(&lines, &shape, self.int) }
    }

    /// The number that it starts from, or the nearest that is finite in `dtype`.
    pub fn finite_start(&self, dtype: DType) -> Tensor {
        let (low, high) = dtype.finite_range();
        match dtype.is_float() {
            true => scalar(self.float.0.clamp(low as f32, high as f32)),
            false => Tensor::from_ints(&[], vec![self.int.0.clamp(low as i64, high as i64)]),
        }
    }

    /// Combines each run of `updates` into the run of `x` that begins at the next of `starts`.
    pub fn scatter(&self, x: &Tensor, starts: &[usize], updates: &Tensor) -> Tensor {
        fn run<T: Element>(x: &Tensor, starts: &[usize], updates: &Tensor, step: fn(T, T) -> T) -> Tensor {
            let (mut values, updates) = (T::read(x).into_owned(), T::read(updates));
            for (&start, run) in starts.iter().zip(updates.chunks((updates.len() / starts.len().max(1)).max(1))) {
                values[start..].iter_mut().zip(run).for_each(|(value, update)| *value = step(*value, *update));
            }
            T::tensor(x.shape(), values)
        }
        if x.dtype().is_float() { run(x, starts, updates, self.float.1) } else { run(x, starts, updates, self.int.1) }
    }

    fn scan(&self, call: &Call) -> Outputs {
        fn run<T: Element>(lines: &Lines, exclusive: bool, reverse: bool, (start, step): Step<T>) -> Tensor {
            let values = T::read(&lines.tensor);
            build(lines.tensor.shape(), lines.len, &|line, out: &mut [T]| {
                let mut running = start;
                for at in (0..lines.len).map(|at| if reverse { lines.len - 1 - at } else { at }) {
                    let next = step(running, values[line * lines.len + at]);
                    out[at] = if exclusive { running } else { next };
                    running = next;
                }
            })
        }
        let (x, exclusive, reverse) = (call.input(0)?, call.flag("exclusive")?, call.flag("reverse")?);
        let lines = Lines::new(x, &shape::axes(&[call.int_input(1)?], x.rank())?);
        let scanned = match is_integral(call) {
            true => run(&lines, exclusive, reverse, self.int),
            false => run(&lines, exclusive, reverse, self.float),
        };
        Ok(vec![lines.restore(&scanned)])
    }
}

fn scalar(value: f32) -> Tensor {
    Tensor::from_floats(&[], vec![value])
}

/// `values` as axes of `x`, where none stands for all.
fn axes_or_all(values: &[i64], x: &Tensor) -> Result<Vec<usize>> {
    if values.is_empty() { Ok((0..x.rank()).collect()) } else { shape::axes(values, x.rank()) }
}

fn reduction(call: &Call, reduce: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Outputs {
    let x = call.input(0)?;
    let axes = if call.op.attr("axes").is_some() { call.ints("axes")?.to_vec() } else { call.ints_input(1)? };
    let name = "noop_with_empty_axes";
    if axes.is_empty() && call.op.attr(name).is_some() && call.flag(name)? {
        return Ok(vec![x.clone()]);
    }
    let axes = axes_or_all(&axes, x)?;
    Ok(vec![reduce(x, &axes)?.reshaped(&reduced(x.shape(), &axes, call.flag("keep_dims")?))])
}

fn exact_sum(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    Ok(if x.dtype().is_float() { sum(x, axes) } else { SUM.reduce(x, axes) })
}

fn log_sum_exp(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let peak = map([&MAX.reduce(x, axes)], |[peak]| if peak.is_infinite() { 0.0 } else { peak })?;
    map([&sum(&map([x, &peak], |[x, peak]| (x - peak).exp())?, axes), &peak], |[sum, peak]| sum.ln() + peak)
}

fn square_sum(call: &Call) -> Outputs {
    let x = call.input(0)?;
    Ok(vec![sum(&mul(x, x)?, &axes_or_all(call.ints("axis")?, x)?)])
}

fn bias_add_grad(call: &Call) -> Outputs {
    let x = call.input(0)?;
    require!(x.rank() >= 2, "x must have at least 2 axes, not shape {:?}", x.shape());
    let kept = axis(call.choice("data_format", &[("NCHW", 1), ("NCDHW", 1), ("NHWC", -1), ("NDHWC", -1)])?, x.rank())?;
    Ok(vec![sum(x, &(0..x.rank()).filter(|&axis| axis != kept).collect::<Vec<_>>())])
}

fn deviation(call: &Call, root: bool) -> Outputs {
    let [x, mean] = call.first()?;
    let axes = axes_or_all(call.ints("dim")?, x)?;
    let squares = sum(&map([x, &expand(mean, x.shape())?], |[x, mean]| (x - mean) * (x - mean))?, &axes);
    let correction = if call.flag("unbiased")? { call.int("correction")? as f32 } else { 0.0 };
    let terms = ((x.len() / squares.len().max(1)) as f32 - correction).max(0.0);
    let inverted =
        if call.op.attr("invert").is_some() && call.flag("invert")? { Some(call.float("epsilon")?) } else { None };
    Ok(vec![map([&squares], |[squares]| match inverted {
        Some(epsilon) => (squares / terms + epsilon).sqrt().recip(),
        None if root => (squares / terms).sqrt(),
        None => squares / terms,
    })?])
}

/// The order of a norm. The vendor's client writes infinity as the largest int32.
fn norm_order(call: &Call) -> Result<f32> {
    let p = call.float("p")?;
    Ok(if p.abs() >= i32::MAX as f32 { p * f32::INFINITY } else { p })
}

fn norm_reduce(call: &Call) -> Outputs {
    let (x, p) = (call.input(0)?, norm_order(call)?);
    Ok(vec![power_sum(x, &axes_or_all(call.ints("axes")?, x)?, p)?])
}

/// The norm of order `p` over `axes`, which are kept, before its [`root`] is taken.
pub fn power_sum(x: &Tensor, axes: &[usize], p: f32) -> Result<Tensor> {
    let terms = map([x], |[x]| match p {
        0.0 => (x != 0.0).into(),
        2.0 => x * x,
        _ if p == 1.0 || p.is_infinite() => x.abs(),
        _ => x.abs().powf(p),
    })?;
    Ok(if p.is_finite() { sum(&terms, axes) } else { if p > 0.0 { MAX } else { MIN }.reduce(&terms, axes) })
}

pub fn root(sums: &Tensor, p: f32) -> Result<Tensor> {
    map([sums], |[x]| if p == 0.0 || p.is_infinite() { x } else { x.powf(p.recip()) })
}

/// An integer for each element that is ordered as the elements are, with NaN above all.
pub fn sort_keys(x: &Tensor) -> Vec<i64> {
    if !x.dtype().is_float() {
        return x.ints().into_owned();
    }
    let key = |x: &f32| if x.is_nan() { i64::MAX } else { i64::from(x.abs().to_bits()) * x.signum() as i64 };
    x.floats().iter().map(key).collect()
}

/// The lines of `x` along `axis`, and the order in which their elements are wanted.
struct Ranking {
    lines: Lines,
    keys: Vec<i64>,
}

impl Ranking {
    /// With `nan_first`, NaN leads in either direction, as it does in a minimum.
    fn new(x: &Tensor, dim: i64, descending: bool, nan_first: bool) -> Result<Self> {
        let x = if x.rank() == 0 { x.reshaped(&[1]) } else { x.clone() };
        let lines = Lines::new(&x, &[axis(dim, x.rank())?]);
        require!(lines.len > 0, "axis {dim} is empty");
        let flips = |key: i64| descending || (nan_first && key == i64::MAX && x.dtype().is_float());
        let keys = sort_keys(&lines.tensor).into_iter().map(|key| if flips(key) { !key } else { key }).collect();
        Ok(Self { lines, keys })
    }

    /// The values and the positions that `pick` writes, `len` for each line of keys.
    fn pick(&self, len: usize, pick: &(dyn Fn(&[i64], &mut [i64]) + Sync)) -> [Tensor; 2] {
        let Lines { tensor, len: whole, .. } = &self.lines;
        let shape = resized(tensor.shape(), tensor.rank() - 1, len);
        let positions = build(&shape, len, &|line, out| pick(&self.keys[line * whole..][..*whole], out));
        let offsets: Vec<_> =
            positions.ints().iter().enumerate().map(|(i, &at)| i / len * whole + at as usize).collect();
        [tensor.take(&shape, &offsets, 1), positions].map(|picked| self.lines.restore(&picked))
    }
}

/// The position of the first extreme along an axis, and its value.
fn extreme(call: &Call, dim: i64, largest: bool) -> Outputs {
    let [values, positions] = Ranking::new(call.input(0)?, dim, largest, true)?.pick(1, &|keys, out| {
        out[0] = (0..keys.len()).min_by_key(|&at| keys[at]).unwrap_or(0) as i64;
    });
    Ok(vec![positions, values])
}

fn running_extreme(call: &Call, dim: i64, largest: bool) -> Outputs {
    let ranking = Ranking::new(call.input(0)?, dim, largest, true)?;
    let picked = ranking.pick(ranking.lines.len, &|keys, out| {
        for at in 1..keys.len() {
            out[at] = if keys[at] > keys[out[at - 1] as usize] { out[at - 1] } else { at as i64 };
        }
    });
    Ok(picked.into())
}

/// The first `k` elements along an axis in a stable sort, and their positions.
fn ranked(x: &Tensor, dim: i64, k: Option<i64>, descending: bool) -> Outputs {
    let ranking = Ranking::new(x, dim, descending, false)?;
    let len = ranking.lines.len as i64;
    let k = k.unwrap_or(len);
    require!((0..=len).contains(&k), "k is {k}, but the axis has {len} elements");
    let picked = ranking.pick(k as usize, &|keys, out| {
        let mut order: Vec<_> = keys.iter().copied().zip(0_i64..).collect();
        if out.len() < order.len() {
            order.select_nth_unstable(out.len());
            order.truncate(out.len());
        }
        order.sort_unstable();
        out.iter_mut().zip(order).for_each(|(out, (_, at))| *out = at);
    });
    Ok(picked.into())
}

fn top_k(call: &Call) -> Outputs {
    ranked(call.input(0)?, call.int("dim")?, Some(call.int_input(1)?), call.flag("largest")?)
}

fn sort(call: &Call) -> Outputs {
    ranked(call.input(0)?, call.int("axis")?, None, call.flag("descending")?)
}
