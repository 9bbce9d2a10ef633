//! Merges an op into the kernel that gives its operand, so that the operand is never stored.

use jumar_ir::{Args, Call, DEVICE_RANK, DType, Family, Graph, Op, Result, Scalar, Target, Value, args};

use crate::optimize::peephole::{self, Peephole, Rule, need};

/// A longer sum would keep too many addends alive.
const MAX_ADDENDS: usize = 4;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    let rules_for = |family| -> &'static [Rule] {
        match family {
            Family::Cast => &[widen_product, widen_row_sum],
            Family::Elementwise => &[bias_product, scale_addend, add_all],
            _ => &[],
        }
    };
    Ok(peephole::sweep(graph, target, rules_for)?)
}

/// Adds `merged` in the place of the two calls `parts`, unless the chip would take longer over it.
fn merge(p: &mut Peephole, merged: Call, parts: [&Call; 2]) -> Result<Option<Value>> {
    need!(if p.is_no_dearer(&merged, &parts));
    p.apply(merged).map(Some)
}

fn new_call(name: &str, args: Args) -> Result<Call> {
    Call::new(Op::find(name)?, args)
}

/// The private node of the op called `name` that gives `value`, or what `value` is a view of.
fn private(p: &Peephole, value: Value, name: &str) -> Option<Call> {
    let source = p.made_by(value, Family::Reshape).map_or(value, |view| view.operand());
    p.made_by_op(source, name).filter(|_| p.is_private(value) && p.is_private(source))
}

/// Both orders of the two tensors of `call`, if it is a plain sum of floats of one dtype.
fn addends(p: &Peephole, call: &Call) -> impl Iterator<Item = (Value, Value)> + use<> {
    let is_plain = call.op().name() == "aten.add" && call.float("alpha") == 1.0;
    let pair = is_plain.then(|| call.arg("self").as_value().zip(call.arg("other").as_value())).flatten();
    let floats = pair.filter(|&(x, y)| p.dtype(x).is_float() && p.dtype(x) == p.dtype(y));
    floats.into_iter().flat_map(|(x, y)| [(x, y), (y, x)])
}

/// `widen(matmul(a, b)) = matmul(a, b, float32)`: the cube unit accumulates in float32. It does not pay where the only
/// kernel that writes float32 also reads it, as for bfloat16.
fn widen_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if call.dtype("dtype") == DType::F32 && p.dtype(call.operand()).is_float());
    let (product, shape) = (need!(private(p, call.operand(), "prim.matmul")), p.shape(call.operand()));
    let mut wide = product.clone();
    wide.set("dtype", DType::F32)?;
    let wide = need!(merge(p, wide, [&product, call])?);
    p.reshape(wide, &shape).map(Some)
}

/// `widen(sum(x, rows)) = sum_rows(x)`, as in the gradient of a bias.
fn widen_row_sum(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (sum, shape) = (need!(private(p, call.operand(), "aten.sum.dim_IntList")), p.shape(call.operand()));
    let matrix = p.ty(sum.operand());
    need!(if call.dtype("dtype") == DType::F32 && matrix.dtype.is_float() && matrix.numel() > 0);
    need!(if matrix.rank() == 2 && sum.ints("dim")[..] == [0]);
    let wide = need!(merge(p, new_call("prim.sum_rows", args![sum.operand()])?, [&sum, call])?);
    p.reshape(wide, &shape).map(Some)
}

/// `matmul(a, b) + v = matmul(a, b, bias = v)` for a vector along the columns.
fn bias_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (product, bias) = need!(addends(p, call).find_map(|(x, bias)| {
        let product = p.made_by(x, Family::MatMul).filter(|product| p.is_private(x) && !product.has("bias"))?;
        (p.ty(bias).shape[..] == p.ty(x).shape[p.rank(x) - 1..]).then_some((product, bias))
    }));
    let mut biased = product.clone();
    biased.set("bias", bias)?;
    merge(p, biased, [&product, call])
}

/// `x + y * c = add(x, y, alpha = c)`, which is one `Axpy`.
fn scale_addend(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (x, scaled, factor) = need!(addends(p, call).find_map(|(x, y)| {
        let scaled = p.made_by_op(y, "aten.mul").filter(|_| p.is_private(y) && p.shape(x) == p.shape(y))?;
        let factor = scaled.arg("other").as_scalar()?;
        axpy_holds(factor.as_f64(), p.dtype(x)).then_some((x, scaled, factor))
    }));
    merge(p, new_call("aten.add", args![x, scaled.operand(), factor])?, [&scaled, call])
}

/// `Axpy` rounds its factor to float16 for float16 data, and otherwise to float32, as PyTorch does.
fn axpy_holds(factor: f64, dtype: DType) -> bool {
    let is_exact = || Scalar::Float(factor).rounded_to(dtype).as_f64() == factor;
    (factor as f32).is_finite() && (dtype != DType::F16 || is_exact())
}

/// `(a + b) + c = add_all(a, b, c)` for tensors of one shape. `AddN` adds in that order, in float32.
fn add_all(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (inner, all) = need!(addends(p, call).find_map(|(sum, last)| {
        // Added one by one to float16's lowest number, as to a mask, 10 and 10 vanish. Together they overflow.
        let inner = (p.is_private(sum) && p.dtype(sum) != DType::F16).then(|| p.producer(sum))?;
        let is_sum = inner.op().name() == "prim.add_all" || addends(p, inner).next().is_some();
        let all: Vec<_> = is_sum.then(|| inner.operands().chain([last]).collect())?;
        let alike = all.iter().all(|&addend| p.shape(addend) == p.shape(sum));
        (alike && all.len() <= MAX_ADDENDS && p.rank(sum) <= DEVICE_RANK).then(|| (inner.call.clone(), all))
    }));
    merge(p, new_call("prim.add_all", args![all])?, [&inner, call])
}
