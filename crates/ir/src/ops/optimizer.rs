//! The steps of optimisers, and the flat vectors that let one kernel update every parameter.

use crate::gradient::NoGradient;
use crate::{Builder, Call, DType, Format, Graph, Op, OpDef, Result, TensorType, Types, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // The array that stores a tensor in `format`, as a vector, with zeros for its padding.
        OpDef::primitive("prim.pack(Tensor self, str format)", infer_pack, lower_pack)
            .without_gradient(NoGradient::Update),
        // The tensor that a vector stores in `format`, from its element `offset` on. The padding must hold zeros.
        OpDef::primitive("prim.unpack(Tensor self, int offset, int[] size, str format)", unpacked, |b, call, _| {
            let ty = unpacked(b, call)?;
            b.reinterpret(call.operand(), call.int("offset") as u64 * ty.dtype.bits() / 8, ty)
        })
        .without_gradient(NoGradient::Update),
        OpDef::primitive(
            "prim.square_sum(Tensor self)",
            |g, call| Ok(vectors_and_numbers(g, call, 1)?.with_shape([1])),
            |b, call, types| {
                if b.uses_aclnn() {
                    let norm = b.ascend("aclnnLinalgVectorNorm", args![call.operand(), 2.0, [0], true], &types[0])?;
                    return b.mul(norm, norm);
                }
                b.ascend("SquareSumV1", args![call.operand(); axis = [0], keep_dims = true], &types[0])
            },
        )
        .without_gradient(NoGradient::Update)
        .prefers_aclop(),
        // A product that is zero if `factor` is, even where `self` is Inf or NaN.
        OpDef::primitive(
            "prim.mul_no_nan(Tensor self, Tensor factor)",
            |g, call| vectors_and_numbers(g, call, 1),
            |b, call, types| {
                let (x, factor) = (call.operand(), call.tensor("factor"));
                if b.uses_aclnn() {
                    let (product, is_zero) = (b.mul(x, factor)?, b.op("aten.eq", args![factor, 0.0])?);
                    return b.op("aten.masked_fill", args![product, is_zero, 0.0]);
                }
                b.ascend("MulNoNan", args![x, factor], &types[0])
            },
        )
        .without_gradient(NoGradient::Update)
        .prefers_aclop(),
        // PyTorch's SGD without dampening. It gives the new weights and velocity.
        OpDef::primitive(
            "prim.sgd_update(Tensor weights, Tensor velocity, Tensor gradient, Tensor rate, Tensor momentum, \
             Tensor? decay, bool nesterov=false)",
            |g, call| Ok(Types::from_elem(vectors_and_numbers(g, call, 3)?, 2)),
            lower_sgd,
        )
        .without_gradient(NoGradient::Update)
        .prefers_aclop(),
        // Adam with `epsilon` added before the bias is corrected. The powers are those of the betas at this step.
        // It gives the new weights and moments.
        OpDef::primitive(
            "prim.adam_update(Tensor weights, Tensor mean, Tensor square_mean, Tensor gradient, Tensor power1, \
             Tensor power2, Tensor rate, Tensor beta1, Tensor beta2, Tensor epsilon)",
            |g, call| Ok(Types::from_elem(vectors_and_numbers(g, call, 4)?, 3)),
            |b, call, types| {
                if b.uses_aclnn() {
                    return adam_on_aclnn(b, call, types);
                }
                let mut inputs = crate::Args::of(call);
                // The kernel takes the gradient last.
                inputs.positional[3..].rotate_left(1);
                b.ascend_many("ApplyAdamD", inputs, types)
            },
        )
        .without_gradient(NoGradient::Update)
        .prefers_aclop(),
    ]
}

/// The type of the first `vectors` operands, which must be equal. Each of the others must be one number.
fn vectors_and_numbers(g: &Graph, call: &Call, vectors: usize) -> Result<TensorType> {
    let vector = TensorType::new(DType::F32, [g.ty(call.operand()).numel()]);
    for (position, (param, arg)) in call.op().params().iter().zip(call.args()).enumerate() {
        let Some(ty) = arg.as_value().map(|operand| g.ty(operand).with_format(Format::Plain)) else { continue };
        let wanted = if position < vectors { vector.clone() } else { vector.with_shape([1]) };
        check!(ty == wanted, param.name, "must be {wanted}, not {ty}");
    }
    Ok(vector)
}

fn in_named_format(call: &Call, ty: &TensorType) -> Result<TensorType> {
    let name = call.str("format");
    let format = Format::from_name(name).ok_or_else(|| crate::Error::argument("format", "names no format"))?;
    check!(ty.dtype.is_float(), "self", "must hold floats, not {}", ty.dtype);
    let stored = ty.with_format(format);
    stored.check_limits()?;
    Ok(stored)
}

fn infer_pack(g: &Graph, call: &Call) -> Result<TensorType> {
    let stored = in_named_format(call, g.ty(call.operand()))?;
    Ok(stored.with_shape([stored.storage_shape().iter().product()]))
}

fn lower_pack(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let mut x = call.operand();
    let stored = in_named_format(call, b.ty(x))?;
    if stored.format != Format::Plain {
        // Format propagation drops this where the producer already gives the format.
        let attrs = args![x; src_format = stored.format.origin_name(stored.rank()), dst_format = stored.format.name()];
        x = b.emit(Call::new(Op::find("ascend.TransData")?, attrs)?, stored)?[0];
    }
    b.reinterpret(x, 0, types[0].clone())
}

fn unpacked(g: &Graph, call: &Call) -> Result<TensorType> {
    let (vector, offset) = (g.ty(call.operand()), call.int("offset"));
    let stored = in_named_format(call, &vector.with_shape(call.ints("size")))?;
    let room = vector.numel() - stored.storage_shape().iter().product::<i64>();
    check!((0..=room).contains(&offset), "offset", "puts {stored} outside {vector}");
    check!(offset * vector.dtype.bits() as i64 % 512 == 0, "offset", "must fall on a multiple of 64 bytes");
    Ok(stored)
}

fn lower_sgd(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let [weights, velocity, mut gradient, rate, momentum] =
        ["weights", "velocity", "gradient", "rate", "momentum"].map(|name| call.tensor(name));
    if b.uses_aclnn() {
        if let Some(decay) = call.optional("decay", Call::tensor) {
            gradient = add_product(b, gradient, [weights, decay], 1.0)?;
        }
        let velocity = add_product(b, gradient, [velocity, momentum], 1.0)?;
        let step = if call.flag("nesterov") { add_product(b, gradient, [velocity, momentum], 1.0)? } else { velocity };
        return Ok([add_product(b, weights, [step, rate], -1.0)?, velocity].into());
    }
    if call.has("decay") {
        gradient = b.ascend("FusedMulAddN", args![weights, gradient, call.arg("decay")], &types[0])?;
    }
    let inputs = args![weights, velocity, rate, gradient, momentum; use_nesterov = call.arg("nesterov")];
    b.ascend_many("ApplyMomentumD", inputs, types)
}

/// `x + sign * left * right`, in one pass.
fn add_product(b: &mut Builder, x: Value, [left, right]: [Value; 2], sign: f64) -> Result<Value> {
    b.ascend("aclnnAddcmul", args![x, left, right, sign], &b.ty(x).clone())
}

/// The function corrects the bias before it adds `epsilon`. So it gets powers of zero, and the correction in its rate.
fn adam_on_aclnn(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let [weights, mean, square_mean, gradient, beta1, beta2, epsilon] =
        ["weights", "mean", "square_mean", "gradient", "beta1", "beta2", "epsilon"].map(|name| call.tensor(name));
    let rest = |b: &mut Builder, name| b.op("aten.rsub", args![call.tensor(name), 1.0]);
    let (first, second) = (rest(b, "power1")?, rest(b, "power2")?);
    let root = b.op("aten.sqrt", args![second])?;
    let correction = b.div(root, first)?;
    let rate = b.mul(call.tensor("rate"), correction)?;
    if b.has("aclnnApplyAdamW") {
        let zero = b.full([1], 0.0, DType::F32)?;
        let args = args![weights, mean, square_mean, zero, zero, rate, zero, beta1, beta2, epsilon, gradient];
        return b.ascend_many("aclnnApplyAdamW", args, types);
    }
    let squares = b.op("aten.pow", args![gradient, 2])?;
    let mut moved = |moment, toward, beta| {
        let (distance, share) = (b.sub(toward, moment)?, rest(b, beta)?);
        add_product(b, moment, [distance, share], 1.0)
    };
    let (mean, square_mean) = (moved(mean, gradient, "beta1")?, moved(square_mean, squares, "beta2")?);
    let deviation = b.op("aten.sqrt", args![square_mean])?;
    let deviation = b.add(deviation, epsilon)?;
    let step = b.div(mean, deviation)?;
    Ok([add_product(b, weights, [step, rate], -1.0)?, mean, square_mean][..].into())
}
