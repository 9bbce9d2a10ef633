//! Random numbers and dropout.
//!
//! Draws depend on the seed and the offset alone, as on the device, but they are not the device's own numbers.

use super::compute::{build, map, scaled};
use super::indexing::select;
use super::movement::concat;
use super::search::set_points;
use super::shape::{axes, axis, count, dims, expand, resized, sizes};
use super::softmax::{softmax, softmax_grad};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("StatelessRandomUniformV2", uniform),
    Kernel::new("StatelessRandomNormalV2", normal),
    Kernel::new("StatelessBernoulli", bernoulli),
    Kernel::new("StatelessRandperm", permutation),
    Kernel::new("MultinomialWithReplacement", multinomial),
    Kernel::new("RandomChoiceWithMask", choose_points),
    Kernel::new("StatelessDropOutGenMask", bit_mask).writing_mask(0),
    Kernel::new("DropOutGenMaskV3", byte_mask).writing_mask(0),
    Kernel::lanewise("DropOutDoMask", |c| {
        Ok(vec![drop_out(c.input(0)?, &unpack_bits(c.input(1)?, c.input(0)?.shape())?, c.float_input(2)?)?])
    })
    .reading_mask(1),
    Kernel::lanewise("DropOutDoMaskV3", |c| Ok(vec![drop_out_by_bytes(c.input(0)?, c.input(1)?, c.float_input(2)?)?]))
        .reading_mask(1),
    Kernel::new("AxpyWithSoftmaxAndDropOutDoMask", softmax_with_dropout).reading_mask(2),
    Kernel::new("DropoutWithMulsAndSoftmaxGrad", softmax_with_dropout_grad).reading_mask(1),
];

/// Masks are whole blocks of this many elements.
pub const MASK_BLOCK: usize = 128;

/// A sequence of draws, any of which can be had without those before it.
#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    /// The finaliser of SplitMix64.
    fn mix(state: u64, value: u64) -> u64 {
        let z = state.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub fn new(keys: &[i64]) -> Self {
        Self(keys.iter().fold(0, |state, &key| Self::mix(state, key as u64)))
    }

    fn of_inputs(call: &Call, inputs: std::ops::Range<usize>) -> Self {
        Self::new(&inputs.filter_map(|index| call.optional(index)).map(Tensor::ints).collect::<Vec<_>>().concat())
    }

    fn of_attrs(call: &Call) -> Result<Self> {
        Ok(Self::new(&[call.int("seed")?, call.int("seed2")?]))
    }

    /// A draw from [0, 1) with `bits` binary digits.
    pub fn fraction(self, index: usize, bits: u32) -> f32 {
        (Self::mix(self.0, index as u64) >> (64 - bits)) as f32 / (1_u32 << bits) as f32
    }

    pub fn unit(self, index: usize) -> f32 {
        self.fraction(index, f32::MANTISSA_DIGITS)
    }

    pub fn normal(self, index: usize) -> f32 {
        let radius = (-2.0 * (1.0 - self.unit(2 * index)).ln()).sqrt();
        radius * (std::f32::consts::TAU * self.unit(2 * index + 1)).cos()
    }

    /// A draw from the numbers below `limit`.
    pub fn below(self, index: usize, limit: u64) -> u64 {
        Self::mix(self.0, index as u64) % limit
    }

    /// The numbers below `len`, in a random order.
    fn shuffle(self, len: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..len).collect();
        for last in 1..len {
            order.swap(last, self.below(last, last as u64 + 1) as usize);
        }
        order
    }
}

/// A tensor of the shape in input 0.
fn draw(call: &Call, element: &dyn Fn(usize) -> f32) -> Result<Tensor> {
    let shape = call.sizes_input(0)?;
    call.expect_output(&shape)?;
    Ok(Tensor::from_floats(&shape, (0..count(&shape)).map(element).collect()))
}

/// With no more binary digits than these, no draw is rounded up to 1.
pub fn digits(dtype: DType) -> u32 {
    match dtype {
        DType::Float16 => half::f16::MANTISSA_DIGITS,
        DType::BFloat16 => half::bf16::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    }
}

fn uniform(call: &Call) -> Outputs {
    let (stream, bits) = (Stream::of_inputs(call, 1..3), digits(call.declared(0)?.dtype));
    Ok(vec![draw(call, &|index| stream.fraction(index, bits))?])
}

fn normal(call: &Call) -> Outputs {
    let stream = Stream::of_inputs(call, 1..3);
    Ok(vec![draw(call, &|index| stream.normal(index))?])
}

fn bernoulli(call: &Call) -> Outputs {
    let (stream, chance) = (Stream::of_inputs(call, 2..4), call.input(1)?);
    let draws = draw(call, &|index| stream.unit(index))?;
    let chance = if chance.len() == 1 { chance.reshaped(&[]) } else { expand(chance, draws.shape())? };
    Ok(vec![map([&draws, &chance], |[draw, chance]| (draw < chance).into())?])
}

fn permutation(call: &Call) -> Outputs {
    let (shape, stream) = (sizes(&[call.int_input(0)?])?, Stream::of_inputs(call, 1..3));
    call.expect_output(&shape)?;
    Ok(vec![Tensor::from_ints(&shape, stream.shuffle(shape[0]).into_iter().map(|at| at as i64).collect())])
}

/// Classes for each row of weights. Without replacement, they race with exponential times.
fn multinomial(call: &Call) -> Outputs {
    let (x, stream, replaces) = (call.input(0)?, Stream::of_inputs(call, 1..3), call.flag("replacement")?);
    let (last, draws) = (axis(-1, x.rank())?, sizes(&[call.int("numsamples")?])?[0]);
    let (classes, shape, mut drawn) = (x.shape()[last], resized(x.shape(), last, draws), Vec::new());
    call.expect_output(&shape)?;
    require!(classes > 0 && (replaces || draws <= classes), "{draws} samples cannot be drawn from {classes} classes");
    for (row, weights) in x.floats().chunks(classes).enumerate() {
        let running =
            weights.iter().scan(0.0, |sum, &weight| Some(*sum + f64::from(weight)).inspect(|new| *sum = *new));
        let running: Vec<_> = running.collect();
        let whole = running[classes - 1];
        let is_valid = whole > 0.0 && whole.is_finite() && weights.iter().all(|weight| *weight >= 0.0);
        require!(is_valid, "the weights of row {row} are negative, not finite or all zero");
        if replaces {
            let point = |draw: usize| f64::from(stream.unit(row * draws + draw)) * whole;
            drawn.extend((0..draws).map(point).map(|point| running.partition_point(|&sum| sum <= point) as i64));
        } else {
            let time =
                |class: usize| ((-stream.unit(row * classes + class)).ln_1p().abs() + 1e-9) / weights[class].abs();
            let mut times: Vec<_> = (0..classes).map(|class| (time(class), class as i64)).collect();
            times.sort_by(|a, b| a.0.total_cmp(&b.0));
            drawn.extend(times[..draws].iter().map(|(_, class)| class));
        }
    }
    Ok(vec![Tensor::from_ints(&shape, drawn)])
}

/// The coordinates of `count` elements that are set. If there are fewer, the mask says which rows hold some.
fn choose_points(call: &Call) -> Outputs {
    let (points, wanted) = (set_points(call.input(0)?), sizes(&[call.int("count")?])?[0]);
    let [found, rank] = dims("the points", &points)?;
    call.expect_output(&[wanted, rank])?;
    let mut rows = Stream::of_attrs(call)?.shuffle(found);
    rows.truncate(wanted);
    rows.sort_unstable();
    let filler = Tensor::full(points.dtype(), &[wanted - rows.len(), rank], 0.0);
    let mask = Tensor::from_ints(&[wanted], (0..wanted).map(|row| (row < rows.len()).into()).collect());
    Ok(vec![concat(&[&select(&points, 0, &rows), &filler], 0)?, mask])
}

/// A byte tensor of `shape` that holds `len` bits, the lowest of each byte first.
pub fn pack_bits(shape: &[usize], len: usize, bit: &(dyn Fn(usize) -> bool + Sync)) -> Result<Tensor> {
    require!(count(shape) * 8 >= len, "a mask of {shape:?} bytes cannot hold {len} bits");
    Ok(build(shape, 1024, &|piece, bytes: &mut [i64]| {
        for (byte, first) in bytes.iter_mut().zip((piece * 1024 * 8..len).step_by(8)) {
            *byte = (first..len.min(first + 8)).map(|index| i64::from(bit(index)) << (index % 8)).sum();
        }
    }))
}

/// Ones and zeros of `shape` from the first bits of `mask`.
pub fn unpack_bits(mask: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let (bytes, len) = (mask.ints(), count(shape));
    require!(bytes.len() * 8 >= len, "a mask of {:?} bytes cannot hold {len} bits", mask.shape());
    Ok(Tensor::from_floats(shape, (0..len).map(|index| (bytes[index / 8] >> (index % 8) & 1) as f32).collect()))
}

fn drop_out_by_bytes(x: &Tensor, mask: &Tensor, keep_prob: f32) -> Result<Tensor> {
    require!(mask.len() >= x.len(), "a mask of {:?} bytes is too small for {:?}", mask.shape(), x.shape());
    drop_out(x, &mask.take(x.shape(), &[0], x.len()), keep_prob)
}

/// The elements that the mask for the shape in input 0 covers.
fn mask_len(call: &Call) -> Result<usize> {
    Ok(call
        .sizes_input(0)?
        .iter()
        .fold(1_usize, |len, &size| len.saturating_mul(size))
        .min(1 << 48)
        .next_multiple_of(MASK_BLOCK))
}

fn bit_mask(call: &Call) -> Outputs {
    let stream = Stream::of_inputs(call, 2..5);
    let (len, keep) = (mask_len(call)?, call.float_input(1)?);
    call.expect_output(&[len / 8])?;
    Ok(vec![pack_bits(&[len / 8], len, &|index| stream.unit(index) < keep)?])
}

fn byte_mask(call: &Call) -> Outputs {
    let (keep, stream, covered) = (call.float_input(1)?, Stream::of_attrs(call)?, call.sizes_input(0)?);
    // torch_npu gives the mask the shape of the data, with no room for a whole last block.
    let shape = if !call.strict && call.declared(0)?.shape == covered { covered } else { vec![mask_len(call)?] };
    call.expect_output(&shape)?;
    Ok(vec![Tensor::from_ints(&shape, (0..count(&shape)).map(|index| (stream.unit(index) < keep).into()).collect())])
}

fn drop_out(x: &Tensor, kept: &Tensor, keep_prob: f32) -> Result<Tensor> {
    map([x, kept], |[x, kept]| if kept == 0.0 { 0.0 } else { x / keep_prob })
}

fn softmax_with_dropout(call: &Call) -> Outputs {
    let ([a, b, mask], alpha) = (call.first()?, call.float("alpha")?);
    let scores = map([a, b], |[a, b]| a + alpha * b)?;
    let weights = softmax(&scores, &axes(call.ints("axis")?, scores.rank())?, false);
    Ok(vec![weights.clone(), drop_out_by_bytes(&weights, mask, call.float("input_keep_prob")?)?])
}

fn softmax_with_dropout_grad(call: &Call) -> Outputs {
    let [dy, mask, weights] = call.first()?;
    let dy = drop_out_by_bytes(dy, mask, call.float("input_keep_prob")?)?;
    let dx = softmax_grad(weights, &dy, &axes(call.ints("axes")?, dy.rank())?)?;
    Ok(vec![scaled(&dx, call.float("alpha")?)?])
}
