//! One elementwise operation over lists of tensors, in one kernel. Most compute 16-bit floats in float32.

use super::create::filled;
use super::elementwise::formula;
use super::prelude::*;
use super::statistics::norm;

const SIGNED: Accepted = FLOATS | I32;

functions! {
    aclnnForeachAbs(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Abs", &[xs], &[], outs);
    aclnnForeachAcos(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Acos", &[xs], &[], outs);
    aclnnForeachAsin(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Asin", &[xs], &[], outs);
    aclnnForeachAtan(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Atan", &[xs], &[], outs);
    aclnnForeachCos(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Cos", &[xs], &[], outs);
    aclnnForeachCosh(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Cosh", &[xs], &[], outs);
    aclnnForeachErf(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Erf", &[xs], &[], outs);
    aclnnForeachErfc(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Erfc", &[xs], &[], outs);
    aclnnForeachExp(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Exp", &[xs], &[], outs);
    aclnnForeachExpm1(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Expm1", &[xs], &[], outs);
    aclnnForeachLog(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Log", &[xs], &[], outs);
    aclnnForeachLog1p(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Log1p", &[xs], &[], outs);
    aclnnForeachNeg(xs: InList[SIGNED], outs: OutList) |b| mapped(b, "Neg", &[xs], &[], outs);
    aclnnForeachReciprocal(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Reciprocal", &[xs], &[], outs);
    aclnnForeachSigmoid(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Sigmoid", &[xs], &[], outs);
    aclnnForeachSign(xs: InList[SIGNED], outs: OutList) |b| mapped(b, "Sign", &[xs], &[], outs);
    aclnnForeachSin(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Sin", &[xs], &[], outs);
    aclnnForeachSinh(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Sinh", &[xs], &[], outs);
    aclnnForeachSqrt(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Sqrt", &[xs], &[], outs);
    aclnnForeachTan(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Tan", &[xs], &[], outs);
    aclnnForeachTanh(xs: InList[FLOATS], outs: OutList) |b| mapped(b, "Tanh", &[xs], &[], outs);
    aclnnForeachLog2(xs: InList[FLOATS], outs: OutList) |b| applied(b, xs, f32::log2, outs);
    aclnnForeachLog10(xs: InList[FLOATS], outs: OutList) |b| applied(b, xs, f32::log10, outs);
    aclnnForeachRoundOffNumberV2(xs: InList[FLOATS], mode: Scalar, outs: OutList)
        |b| applied(b, xs, rounding(mode.int)?, outs);

    aclnnForeachAddScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList) |b| mapped(b, "Add", &[xs], &[y], outs);
    aclnnForeachAddScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList) |b| mapped(b, "Add", &[xs], ys, outs);
    aclnnForeachSubScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList) |b| mapped(b, "Sub", &[xs], &[y], outs);
    aclnnForeachSubScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList) |b| mapped(b, "Sub", &[xs], ys, outs);
    aclnnForeachMulScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList) |b| mapped(b, "Mul", &[xs], &[y], outs);
    aclnnForeachMulScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList) |b| mapped(b, "Mul", &[xs], ys, outs);
    aclnnForeachMulList(xs: InList[SIGNED], ys: InList, outs: OutList) |b| mapped(b, "Mul", &[xs, ys], &[], outs);
    aclnnForeachDivScalarV2(xs: InList[FLOATS], y: Scalar, outs: OutList) |b| mapped(b, "RealDiv", &[xs], &[y], outs);
    aclnnForeachDivScalarList(xs: InList[FLOATS], ys: Scalars, outs: OutList) |b| mapped(b, "RealDiv", &[xs], ys, outs);
    aclnnForeachDivList(xs: InList[FLOATS], ys: InList, outs: OutList) |b| mapped(b, "RealDiv", &[xs, ys], &[], outs);
    aclnnForeachPowScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList) |b| mapped(b, "Pow", &[xs], &[y], outs);
    aclnnForeachPowScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList) |b| mapped(b, "Pow", &[xs], ys, outs);
    aclnnForeachPowList(xs: InList[SIGNED], ys: InList, outs: OutList) |b| mapped(b, "Pow", &[xs, ys], &[], outs);
    aclnnForeachMaximumScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList)
        |b| mapped(b, "Maximum", &[xs], &[y], outs);
    aclnnForeachMaximumScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList)
        |b| mapped(b, "Maximum", &[xs], ys, outs);
    aclnnForeachMaximumList(xs: InList[SIGNED], ys: InList, outs: OutList)
        |b| mapped(b, "Maximum", &[xs, ys], &[], outs);
    aclnnForeachMinimumScalarV2(xs: InList[SIGNED], y: Scalar, outs: OutList)
        |b| mapped(b, "Minimum", &[xs], &[y], outs);
    aclnnForeachMinimumScalarList(xs: InList[SIGNED], ys: Scalars, outs: OutList)
        |b| mapped(b, "Minimum", &[xs], ys, outs);
    aclnnForeachMinimumList(xs: InList[SIGNED], ys: InList, outs: OutList)
        |b| mapped(b, "Minimum", &[xs, ys], &[], outs);
    aclnnForeachAddListV2(xs: InList[SIGNED], ys: InList, alpha: Scalar, outs: OutList)
        |b| add_scaled(b, [xs, ys], alpha, outs);
    aclnnForeachSubListV2(xs: InList[SIGNED], ys: InList, alpha: Scalar, outs: OutList)
        |b| add_scaled(b, [xs, ys], alpha.negated(), outs);
    aclnnForeachPowScalarAndTensor(base: Scalar, xs: InList[SIGNED], outs: OutList)
        |b| each(b, &[xs], outs, |_, x| b.kernel("Pow", &[&base.unrounded(x[0].dtype), x[0]]).like(x[0]));
    aclnnForeachLerpScalar(xs: InList[FLOATS], ys: InList, weight: Scalar, outs: OutList)
        |b| mapped(b, "Lerp", &[xs, ys], &[weight], outs);
    aclnnForeachLerpList(xs: InList[FLOATS], ys: InList, weights: InList, outs: OutList)
        |b| mapped(b, "Lerp", &[xs, ys, weights], &[], outs);
    aclnnForeachAddcmulScalarV2(xs: InList[SIGNED], ys: InList, zs: InList, factor: Scalar, outs: OutList)
        |b| mapped(b, "Addcmul", &[xs, ys, zs], &[factor], outs);
    aclnnForeachAddcdivScalarV2(xs: InList[FLOATS], ys: InList, zs: InList, factor: Scalar, outs: OutList)
        |b| mapped(b, "Addcdiv", &[xs, ys, zs], &[factor], outs);
    aclnnForeachAddcmulScalarList(xs: InList[SIGNED], ys: InList, zs: InList, factors: In, outs: OutList)
        |b| with_factors(b, "Mul", [xs, ys, zs], factors, outs);
    aclnnForeachAddcdivScalarList(xs: InList[FLOATS], ys: InList, zs: InList, factors: In, outs: OutList)
        |b| with_factors(b, "RealDiv", [xs, ys, zs], factors, outs);

    aclnnForeachCopy(xs: InList, outs: OutList)
        |b| each(b, &[xs], outs, |index, x| Ok(b.cast(x[0], outs[index].dtype)));
    aclnnForeachZeroInplace(outs: InOutList) |b| each(b, &[outs], outs, |_, x| filled(b, 0.0, x[0].dtype, &x[0].shape));
    aclnnForeachNorm(xs: InList[FLOATS], order: Scalar, outs: OutList[FLOATS]) |b| {
        each(b, &[xs], outs, |index, x| {
            b.reshape(&norm(b, x[0], order, &[], false, outs[index].dtype)?, &outs[index].shape)
        })
    };
}

/// One kernel that gives each output `result` of its position and of the lists' tensors there.
fn each(b: &Builder, lists: &[&[Value]], outs: &[Value], result: impl Fn(usize, &[&Value]) -> Result<Value>) -> Result {
    check!(lists.iter().all(|list| list.len() == outs.len()), "the lists must have one length");
    let is_like_first = |(it, first): (&Value, &Value)| it.shape == first.shape && it.dtype == lists[0][0].dtype;
    let are_alike = lists.iter().all(|list| list.iter().zip(lists[0]).all(is_like_first));
    check!(are_alike, "the inputs must have one dtype, and one shape at each position");
    let lists: Vec<Vec<_>> = lists.iter().map(|list| list.iter().map(|it| b.dense(it)).collect()).collect();
    let at = |index: usize| result(index, &lists.iter().map(|list| &list[index]).collect::<Vec<_>>());
    b.give_all(&b.fused("Foreach", || (0..outs.len()).map(at).collect())?, &outs.iter().collect::<Vec<_>>())
}

/// There may be no scalar, one for all, or one for each position.
fn mapped(b: &Builder, op: &'static str, lists: &[&[Value]], scalars: &[Scalar], outs: &[Value]) -> Result {
    check!(scalars.len() <= 1 || scalars.len() == outs.len(), "each tensor needs one scalar");
    each(b, lists, outs, |index, inputs| {
        let scalar = scalars.get(index).or(scalars.first()).map(|scalar| scalar.unrounded(inputs[0].dtype));
        scalar.iter().fold(b.kernel(op, inputs), Step::input).like(inputs[0])
    })
}

fn applied(b: &Builder, xs: &[Value], f: fn(f32) -> f32, outs: &[Value]) -> Result {
    each(b, &[xs], outs, |_, x| formula(b, "", [x[0]], move |[x]| f(x)))
}

fn rounding(mode: i64) -> Result<fn(f32) -> f32> {
    Ok(match mode {
        1 => f32::round_ties_even,
        2 => f32::floor,
        3 => f32::ceil,
        4 => f32::round,
        5 => f32::trunc,
        7 => f32::fract,
        _ => return Err(invalid!("the emulator lacks the roundMode {mode}")),
    })
}

/// A step of a kernel that computes float16 in float16, and so rounds each time.
fn stepwise(b: &Builder, op: &'static str, inputs: [&Value; 2]) -> Result<Value> {
    match inputs[0].dtype {
        Float16 => Ok(b.cast(&b.kernel(op, &inputs).elementwise(Float32)?, Float16)),
        _ => b.map(op, &inputs),
    }
}

fn add_scaled(b: &Builder, lists: [&[Value]; 2], alpha: Scalar, outs: &[Value]) -> Result {
    each(b, &lists, outs, |_, inputs| {
        b.map("Add", &[inputs[0], &stepwise(b, "Mul", [inputs[1], &alpha.unrounded(inputs[1].dtype)])?])
    })
}

fn with_factors(b: &Builder, op: &'static str, lists: [&[Value]; 3], factors: &Value, outs: &[Value]) -> Result {
    check!(factors.rank() == 1 && factors.len() >= outs.len(), "each tensor needs one scalar");
    each(b, &lists, outs, |index, inputs| {
        let term = stepwise(b, op, [inputs[1], inputs[2]])?;
        b.map("Add", &[inputs[0], &stepwise(b, "Mul", [&term, &b.reshape(&factors.narrowed(0, index, 1), &[])?])?])
    })
}
