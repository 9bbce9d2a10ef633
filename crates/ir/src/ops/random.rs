//! Random tensors. Each is a pure function of the step's seed and a stream number.

use super::create::made_type;
use crate::builder::Twins;
use crate::gradient::NoGradient;
use crate::{Arg, Args, Builder, Call, DType, Graph, Literal, OpDef, Result, TensorType, Value, args, check};

/// The vendor's number for the Philox generator.
const PHILOX: i64 = 1;

pub(super) fn definitions() -> Vec<OpDef> {
    let standard = |signature, op| OpDef::composite(signature, move |b, call| draw(b, op, &made_type(b, call)));
    vec![
        keyed(
            "prim.uniform(Tensor seed, int stream, int[] size, ScalarType dtype)",
            ["StatelessRandomUniformV2", "aclnnInplaceUniformTensor"],
        ),
        keyed(
            "prim.normal(Tensor seed, int stream, int[] size, ScalarType dtype)",
            ["StatelessRandomNormalV2", "aclnnInplaceNormalTensor"],
        ),
        OpDef::primitive("prim.bernoulli(Tensor seed, int stream, int[] size, ScalarType dtype, Operand p)", infer, {
            |b, call, types| {
                if b.uses_aclnn() {
                    return bernoulli_by_comparing(b, call, &types[0]);
                }
                let chance: Arg = match call.arg("p").as_value() {
                    Some(chances) => b.cast(chances, DType::F32)?.into(),
                    None => Literal::scalar(DType::F32, call.scalar("p")).into(),
                };
                let args = args![call.arg("size"), chance, call.operand(), stream_of(call); dtype = types[0].dtype];
                b.ascend("StatelessBernoulli", args, &types[0])
            }
        })
        .gradients(|s| vec![s.none(), s.grad().zeros()]),
        OpDef::primitive("prim.permutation(Tensor seed, int stream, int[1] size, ScalarType dtype)", infer, {
            |b, call, types| {
                if b.uses_aclnn() {
                    return permutation_by_sorting(b, call, &types[0]);
                }
                let count = Literal::scalar(DType::I64, types[0].numel());
                let args = args![count, call.operand(), stream_of(call); dtype = types[0].dtype];
                b.ascend("StatelessRandperm", args, &types[0])
            }
        })
        .without_gradient(NoGradient::ReadsNoFloats),
        standard("aten.rand(int[] size, ScalarType? dtype)", "prim.uniform"),
        standard("aten.rand_like(Tensor self, ScalarType? dtype)", "prim.uniform"),
        standard("aten.randn(int[] size, ScalarType? dtype)", "prim.normal"),
        standard("aten.randn_like(Tensor self, ScalarType? dtype)", "prim.normal"),
        OpDef::composite("aten.uniform(Tensor self, float from=0, float to=1)", |b, call| {
            stretched(b, call, "prim.uniform", call.float("to") - call.float("from"), call.float("from"))
        }),
        OpDef::composite("aten.normal_functional(Tensor self, float mean=0, float std=1)", |b, call| {
            stretched(b, call, "prim.normal", call.float("std"), call.float("mean"))
        }),
        OpDef::composite("aten.bernoulli{default,p,Tensor}(Tensor self, Operand? p)", bernoulli),
        OpDef::composite("aten.randperm(int n, ScalarType? dtype)", |b, call| {
            let dtype = call.optional("dtype", Call::dtype).unwrap_or(DType::I64);
            draw(b, "prim.permutation", &TensorType::new(dtype, [call.int("n")]))
        }),
    ]
}

fn infer(g: &Graph, call: &Call) -> Result<TensorType> {
    let seed = g.ty(call.operand());
    check!(*seed == TensorType::new(DType::I64, [1]), "seed", "must be i64[1], not {seed}");
    Ok(made_type(g, call))
}

fn stream_of(call: &Call) -> Literal {
    Literal::scalar(DType::I64, call.int("stream"))
}

/// Adds what tells an aclnn function where its generator starts. Streams lie far apart, so their draws never overlap.
pub(super) fn with_generator(call: &Call, mut args: Args) -> Args {
    args.positional.extend([call.arg("seed"), Literal::vector(DType::I64, [0]).into()]);
    args.named.push(("offset".into(), (call.int("stream") << 32).into()));
    args
}

/// Float32 numbers in [0, 1) from a call's seed and stream.
fn uniform(b: &mut Builder, call: &Call, size: &[i64]) -> Result<Value> {
    b.op("prim.uniform", args![call.operand(), call.arg("stream"), size, DType::F32])
}

/// aclnn's own functions for this and for permutations take the seed by value, and the host does not know it.
fn bernoulli_by_comparing(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let drawn = uniform(b, call, &ty.shape)?;
    let is_hit = b.op("aten.lt", args![drawn, call.arg("p")])?;
    b.cast(is_hit, ty.dtype)
}

/// One shuffle after another, since keys have only 24 bits, and their ties keep their order.
fn permutation_by_sorting(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let keys = uniform(b, call, &[2, ty.numel()])?;
    let (first, second) = (b.op("aten.select", args![keys, 0, 0])?, b.op("aten.select", args![keys, 0, 1])?);
    let (first, second) = (b.call("aten.sort", args![first])?[1], b.call("aten.sort", args![second])?[1]);
    let order = b.op("aten.index_select", args![first, 0, second])?;
    b.cast(order, ty.dtype)
}

/// A draw by a kernel that takes Philox's own key and counter.
fn keyed(signature: &'static str, twins: Twins) -> OpDef {
    OpDef::primitive(signature, infer, move |b, call, types| {
        check!(types[0].dtype.is_float(), "dtype", "must be a float, not {}", types[0].dtype);
        if b.uses_aclnn() {
            // The range from 0 to 1, or a mean of 0 and a deviation of 1.
            let mut args = with_generator(call, args![]);
            args.positional.extend([0.0, 1.0].map(Arg::from));
            return b.ascend(twins[1], args, &types[0]);
        }
        let key = b.reinterpret(call.operand(), 0, TensorType::new(DType::U64, [1]))?;
        // The stream is the counter's high word, so no draw runs into the next one's numbers.
        let counter = Literal::vector(DType::U64, [0, call.int("stream")]);
        let args = args![call.arg("size"), key, counter, Literal::scalar(DType::I32, PHILOX); dtype = types[0].dtype];
        b.ascend(twins[0], args, &types[0])
    })
    .without_gradient(NoGradient::ReadsNoFloats)
}

fn draw(b: &mut Builder, op: &str, ty: &TensorType) -> Result<Value> {
    let (seed, stream) = b.random_stream()?;
    b.op(op, args![seed, stream, &ty.shape, ty.dtype])
}

fn stretched(b: &mut Builder, call: &Call, op: &str, scale: f64, shift: f64) -> Result<Value> {
    let standard = draw(b, op, &made_type(b, call))?;
    let scaled = b.mul(standard, scale)?;
    b.add(scaled, shift)
}

fn bernoulli(b: &mut Builder, call: &Call) -> Result<Value> {
    let ty = made_type(b, call);
    let chance: Arg = match call.arg("p") {
        Arg::Scalar(chance) => {
            check!((0.0..=1.0).contains(&chance.as_f64()), "p", "must be in [0, 1], not {chance}");
            chance.into()
        }
        chances => b.expand(chances.as_value().unwrap_or(call.operand()), &ty.shape)?.into(),
    };
    let (seed, stream) = b.random_stream()?;
    b.op("prim.bernoulli", args![seed, stream, &ty.shape, ty.dtype, chance])
}
