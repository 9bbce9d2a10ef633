//! Random numbers and dropout.
//!
//! A seed and an offset that are passed by value are frozen in a graph. The `Tensor` forms read them from the device,
//! and draw the same numbers. A 910B draws in a hardware unit, for which an executor cannot be reused.

use super::elementwise::formula;
use super::prelude::*;
use crate::kernels::Outputs;
use crate::kernels::compute::map;
use crate::kernels::random::{MASK_BLOCK, Stream, digits, pack_bits, unpack_bits};

functions! {
    aclnnInplaceUniform(out: InOut, low: f64, high: f64, seed: u64, offset: u64)
        |b| uniform(b, by_value(seed as i64, offset as i64), low, high, out);
    aclnnInplaceUniformTensor(out: InOut, low: f64, high: f64, seed: In[I64], offset: In[I64], further: u64)
        |b| uniform(b, on_device(b, seed, offset, further as i64)?, low, high, out);
    aclnnInplaceNormal(out: InOut, mean: f32, deviation: f32, seed: i64, offset: i64)
        |b| normal(b, by_value(seed, offset), mean, deviation, out);
    aclnnInplaceNormalTensor(out: InOut, mean: f32, deviation: f32, seed: In[I64], offset: In[I64], further: i64)
        |b| normal(b, on_device(b, seed, offset, further)?, mean, deviation, out);
    aclnnNormalFloatFloat(mean: f32, deviation: f32, seed: i64, offset: i64, out: Out[REALS])
        on BothDespiteManual |b| normal(b, by_value(seed, offset), mean, deviation, out);
    aclnnNormalFloatTensor(mean: f32, deviation: In[REALS], seed: i64, offset: i64, out: Out[REALS])
        on BothDespiteManual |b| normals(b, by_value(seed, offset), &constant(mean.into(), Float32), deviation, out);
    aclnnNormalTensorFloat(mean: In[REALS], deviation: f32, seed: i64, offset: i64, out: Out[REALS])
        on BothDespiteManual |b| normals(b, by_value(seed, offset), mean, &constant(deviation.into(), Float32), out);
    aclnnNormalTensorTensor(mean: In[REALS], deviation: In[REALS], seed: i64, offset: i64, out: Out[REALS])
        on BothDespiteManual |b| normals(b, by_value(seed, offset), mean, deviation, out);
    aclnnInplaceRandom(out: InOut, low: i64, high: i64, seed: i64, offset: i64)
        |b| integers(b, by_value(seed, offset), low, high, out);
    aclnnInplaceRandomTensor(out: InOut, low: i64, high: i64, seed: In[I64], offset: In[I64], further: i64)
        |b| integers(b, on_device(b, seed, offset, further)?, low, high, out);
    aclnnInplaceBernoulli(out: InOut, chance: Scalar, seed: i64, offset: i64) |b| {
        check!((0.0..=1.0).contains(&chance.float), "the probability must be in [0, 1]");
        if !b.on_950() {
            b.charge("DSAGenBitMask", Purpose::Compute, out.len() / 8);
            b.charge("Fill", Purpose::Compute, out.len() * out.dtype.size());
        }
        bernoulli(b, by_value(seed, offset), &chance.to(Float32), out)
    };
    aclnnInplaceBernoulliTensor(out: InOut, chances: In[REALS], seed: i64, offset: i64)
        |b| bernoulli(b, by_value(seed, offset), chances, out);
    aclnnSimThreadExponential(out: InOut[FLOATS], _count: i64, rate: f64, seed: i64, offset: i64) |b| {
        check!(rate > 0.0, "lambda must be positive");
        let time = move |stream: Stream, at| (-stream.unit(at).max(f32::EPSILON / 2.0)).ln_1p() / -rate as f32;
        b.give(&draws(b, by_value(seed, offset), out.dtype, &out.shape, time)?, out)
    };
    aclnnRReluWithNoise(
        x: In[FLOATS], noise: InOut[FLOATS], low: Scalar, high: Scalar, training: bool, seed: i64, offset: i64,
        out: Out[FLOATS],
    ) |b| {
        let (low, high) = (low.float as f32, high.float as f32);
        if !training {
            return b.give(&b.kernel("LeakyRelu", &[x]).attr("negative_slope", (low + high) / 2.0).like(x)?, out);
        }
        let slopes = draws(b, by_value(seed, offset), x.dtype, &x.shape, move |stream, at| {
            low + (high - low) * stream.unit(at)
        })?;
        let slopes = formula(b, "SelectV2", [&slopes, x], |[slope, x]| if x <= 0.0 { slope } else { 1.0 })?;
        b.give_all(&[b.map("Mul", &[x, &slopes])?, slopes], &[out, noise])
    };
    aclnnRandperm(len: i64, seed: i64, offset: i64, out: Out) |b| {
        let step = b.kernel("StatelessRandperm", &[]).ints(&[len]).ints(&[seed]).ints(&[offset]);
        b.give(&step.on_ai_cpu(!b.on_950()).result(out.dtype, &sizes(&[len])?)?, out)
    };
    aclnnMultinomial(weights: In[REALS], count: i64, replaces: bool, seed: i64, offset: i64, out: Out[I64])
        |b| multinomial(b, by_value(seed, offset), weights, count, replaces, out);
    aclnnMultinomialTensor(
        weights: In[REALS], count: i64, replaces: bool, seed: In[I64], offset: In[I64], further: i64, out: Out[I64],
    ) |b| multinomial(b, on_device(b, seed, offset, further)?, weights, count, replaces, out);

    aclnnDropoutGenMask(shape: Ints, dropped: f64, seed: i64, offset: i64, out: Out[U8])
        |b| give_mask(b, by_value(seed, offset), shape, dropped, out);
    aclnnDropoutGenMaskV2(shape: Ints, dropped: f64, seed: i64, offset: i64, _dtype: DType, out: Out[U8])
        |b| give_mask(b, by_value(seed, offset), shape, dropped, out);
    aclnnDropoutGenMaskV2Tensor(
        shape: Ints, dropped: f64, seed: In[I64], offset: In[I64], further: i64, _dtype: DType, out: Out[U8],
    ) |b| give_mask(b, on_device(b, seed, offset, further)?, shape, dropped, out);
    aclnnDropoutDoMask(x: In[FLOATS], mask: In[U8], dropped: f64, out: Out[FLOATS])
        |b| b.give(&masked(b, x, mask, scale_of(dropped)?)?, out);
    aclnnDropoutV3(
        x: In[FLOATS], noise_shape: Option<In>, dropped: f64, seed: i64, offset: i64, out: Out[FLOATS], mask: Out[U8],
    ) on Only950 |b| {
        check!(present(noise_shape).is_none(), "the emulator lacks a noise shape");
        let x = b.dense(x);
        let results = b.fused("DropOutV3", || {
            let mask = bit_mask(b, by_value(seed, offset), x.len(), dropped)?;
            Ok(vec![masked(b, &x, &mask, scale_of(dropped)?)?, mask])
        })?;
        b.give_all(&results, &[out, mask])
    };
    aclnnDropoutV3Grad(grad: In[FLOATS], mask: In[U8], scale: f64, out: Out[FLOATS])
        on Only950 |b| b.give(&masked(b, grad, mask, scale as f32)?, out);
}

/// A seed and an offset.
pub(super) type Key = [Value; 2];

pub(super) fn by_value(seed: i64, offset: i64) -> Key {
    [seed, offset].map(|number| Scalar::from(number).to(Int64))
}

fn on_device(b: &Builder, seed: &Value, offset: &Value, further: i64) -> Result<Key> {
    check!(seed.len() == 1 && offset.len() == 1, "the seed and the offset must have one element each");
    Ok([seed.clone(), b.map("Add", &[offset, &Scalar::from(further).to(Int64)])?])
}

fn drawing<'b>(
    b: &'b Builder,
    [seed, offset]: Key,
    draw: impl Fn(Stream) -> Outputs + Send + Sync + 'static,
) -> Step<'b> {
    if !b.on_950() {
        b.refuse_reuse("it draws from the random-number unit");
    }
    let name = if b.on_950() { "StatelessRandom" } else { "DSARandom" };
    b.own(name, &[&seed, &offset], move |call| draw(Stream::new(&[call.int_input(0)?, call.int_input(1)?])))
}

fn draws(
    b: &Builder,
    key: Key,
    dtype: DType,
    shape: &[usize],
    element: impl Fn(Stream, usize) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    let len = shape.iter().product();
    let draw = move |stream| Ok(vec![Tensor::from_floats(&[len], (0..len).map(|at| element(stream, at)).collect())]);
    drawing(b, key, draw).result(dtype, shape)
}

fn uniform(b: &Builder, key: Key, low: f64, high: f64, out: &Value) -> Result {
    check!(low <= high, "from must not exceed to");
    let bits = digits(out.dtype);
    let element = move |stream: Stream, at| (low + (high - low) * f64::from(stream.fraction(at, bits))) as f32;
    b.give(&draws(b, key, out.dtype, &out.shape, element)?, out)
}

fn normal(b: &Builder, key: Key, mean: f32, deviation: f32, out: &Value) -> Result {
    check!(deviation >= 0.0, "std must not be negative");
    b.give(&draws(b, key, out.dtype, &out.shape, move |stream, at| mean + deviation * stream.normal(at))?, out)
}

fn normals(b: &Builder, key: Key, mean: &Value, deviation: &Value, out: &Value) -> Result {
    let noise = draws(b, key, Float32, &out.shape, Stream::normal)?;
    b.give(&formula(b, "AxpyV2", [&noise, mean, deviation], |[noise, mean, deviation]| mean + deviation * noise)?, out)
}

fn integers(b: &Builder, key: Key, low: i64, high: i64, out: &Value) -> Result {
    check!(low < high, "from must be below to");
    let (len, span) = (out.len(), high.abs_diff(low));
    let draw = move |stream: Stream| {
        Ok(vec![Tensor::from_ints(
            &[len],
            (0..len).map(|at| low.wrapping_add_unsigned(stream.below(at, span))).collect(),
        )])
    };
    b.give(&drawing(b, key, draw).like(out)?, out)
}

fn bernoulli(b: &Builder, key: Key, chances: &Value, out: &Value) -> Result {
    let chances = b.dense(chances);
    let result = b.fused_one("StatelessBernoulli", || {
        b.kernel("Less", &[&draws(b, key, Float32, &out.shape, Stream::unit)?, &chances]).elementwise(out.dtype)
    });
    b.give(&result?, out)
}

fn multinomial(b: &Builder, [seed, offset]: Key, weights: &Value, count: i64, replaces: bool, out: &Value) -> Result {
    check!(
        matches!(weights.rank(), 1 | 2) && count > 0,
        "the weights must have 1 or 2 axes, and the count be positive"
    );
    let (last, count) = (weights.rank() - 1, sizes(&[count])?[0]);
    check!(replaces || count <= weights.shape[last], "there are fewer classes than draws");
    let step = b.kernel("MultinomialWithReplacement", &[weights, &seed, &offset]).attr("numsamples", count);
    b.give(
        &step
            .attr("replacement", replaces)
            .on_ai_cpu(!b.on_950())
            .result(Int64, &resized(&weights.shape, last, count))?,
        out,
    )
}

fn scale_of(dropped: f64) -> Result<f32> {
    check!((0.0..=1.0).contains(&dropped), "the probability must be in [0, 1]");
    Ok(if dropped == 1.0 { 0.0 } else { (1.0 - dropped).recip() as f32 })
}

/// A bit for each of `len` elements, in whole blocks. A set bit keeps its element.
pub(super) fn bit_mask(b: &Builder, key: Key, len: usize, dropped: f64) -> Result<Value> {
    scale_of(dropped)?;
    let (bits, kept) = (len.next_multiple_of(MASK_BLOCK), (1.0 - dropped) as f32);
    let draw = move |stream: Stream| Ok(vec![pack_bits(&[bits / 8], bits, &|at| stream.unit(at) < kept)?]);
    drawing(b, key, draw).result(UInt8, &[bits / 8])
}

/// The client may leave spare bytes at the end.
fn give_mask(b: &Builder, key: Key, shape: &[i64], dropped: f64, out: &Value) -> Result {
    let len = shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size.try_into().ok()?));
    let fits = |len: &usize| out.rank() == 1 && len.div_ceil(MASK_BLOCK) <= out.len() * 8 / MASK_BLOCK;
    let mask =
        bit_mask(b, key, len.filter(fits).ok_or_else(|| invalid!("the mask is too small for the shape"))?, dropped)?;
    b.give(&mask, &out.narrowed(0, 0, mask.len()))
}

fn masked(b: &Builder, x: &Value, mask: &Value, scale: f32) -> Result<Value> {
    check!(mask.len() * 8 >= x.len(), "the mask has too few bits");
    let compute = move |call: &Call| {
        let [x, mask] = call.first()?;
        Ok(vec![map([x, &unpack_bits(mask, x.shape())?], |[x, bit]| if bit == 0.0 { 0.0 } else { x * scale })?])
    };
    b.own("DropOutDoMask", &[x, mask], compute).like(x)
}
