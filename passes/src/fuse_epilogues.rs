//! Merges an op into the kernel that gives its operand, so that the operand is never stored.

use jumar_ir::{Call, DEVICE_RANK, DType, Family, Graph, Result, Target, Value, args, shape};

use crate::peephole::{self, Peephole, Rule, need};

/// A longer sum would keep too many addends alive.
const MAX_ADDENDS: usize = 4;

pub(crate) fn run(graph: &Graph, _: &Target) -> crate::Result<Graph> {
    let rules_for = |family| -> &'static [Rule] {
        match family {
            Family::Cast => &[widen_product, widen_row_sum],
            Family::Elementwise => &[bias_product, scale_addend, add_all, multiply_small_factors],
            _ => &[],
        }
    };
    Ok(peephole::sweep(graph, rules_for)?)
}

/// The private node of the op called `name` that gives `value`, or what `value` is a view of.
fn private(p: &Peephole, value: Value, name: &str) -> Option<Call> {
    let source = p.made_by(value, Family::Reshape).map_or(value, |view| view.operand());
    p.made_by_op(source, name).filter(|_| p.is_private(value) && p.is_private(source))
}

/// Both orders of the two tensors of the commutative op called `name`, if `call` is one and gives floats.
fn either_order(p: &Peephole, call: &Call, name: &str) -> impl Iterator<Item = (Value, Value)> + use<> {
    let is_plain = call.op().name() == name && (!call.has("alpha") || call.float("alpha") == 1.0);
    let pair = is_plain.then(|| call.arg("self").as_value().zip(call.arg("other").as_value())).flatten();
    pair.filter(|&(x, _)| p.dtype(x).is_float()).into_iter().flat_map(|(x, y)| [(x, y), (y, x)])
}

/// `widen(matmul(a, b)) = matmul(a, b, float32)`: the cube unit accumulates in float32.
fn widen_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (mut product, shape) = (need!(private(p, call.operand(), "prim.matmul")), p.shape(call.operand()));
    need!(if call.dtype("dtype") == DType::F32 && p.dtype(call.operand()).is_float());
    product.set("dtype", DType::F32)?;
    let wide = p.apply(product)?;
    p.reshape(wide, &shape).map(Some)
}

/// `widen(sum(x, rows)) = sum_rows(x)`, as in the gradient of a bias.
fn widen_row_sum(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (sum, shape) = (need!(private(p, call.operand(), "aten.sum.dim_IntList")), p.shape(call.operand()));
    let matrix = p.ty(sum.operand());
    need!(if call.dtype("dtype") == DType::F32 && matrix.dtype.is_float() && matrix.numel() > 0);
    need!(if matrix.rank() == 2 && sum.ints("dim")[..] == [0]);
    let wide = p.op("prim.sum_rows", args![sum.operand()])?;
    p.reshape(wide, &shape).map(Some)
}

/// `matmul(a, b) + v = matmul(a, b, bias = v)` for a vector along the columns.
fn bias_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (mut product, bias) = need!(either_order(p, call, "aten.add").find_map(|(x, bias)| {
        let product = p.made_by(x, Family::MatMul).filter(|product| p.is_private(x) && !product.has("bias"))?;
        (p.ty(bias).shape[..] == p.ty(x).shape[p.rank(x) - 1..]).then_some((product, bias))
    }));
    product.set("bias", bias)?;
    p.apply(product).map(Some)
}

/// `x + y * c = add(x, y, alpha = c)`, which is one `Axpy`.
fn scale_addend(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (x, y, factor) = need!(either_order(p, call, "aten.add").find_map(|(x, y)| {
        let scaled = p.made_by_op(y, "aten.mul").filter(|_| p.is_private(y) && p.shape(x) == p.shape(y))?;
        Some((x, scaled.operand(), scaled.arg("other").as_scalar()?))
    }));
    p.op("aten.add", args![x, y, factor]).map(Some)
}

/// `(a + b) + c = add_all(a, b, c)` for tensors of one shape.
fn add_all(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let addends = need!(either_order(p, call, "aten.add").find_map(|(sum, last)| {
        let inner = p.is_private(sum).then(|| p.producer(sum))?;
        let is_sum = inner.op().name() == "prim.add_all" || either_order(p, inner, "aten.add").next().is_some();
        let addends: Vec<_> = is_sum.then(|| inner.operands().chain([last]).collect())?;
        let alike = addends.iter().all(|&addend| p.shape(addend) == p.shape(sum));
        (alike && addends.len() <= MAX_ADDENDS && p.rank(sum) <= DEVICE_RANK).then_some(addends)
    }));
    p.op("prim.add_all", args![addends]).map(Some)
}

/// `(x * a) * b = x * (a * b)` in float32, if `a * b` is much smaller than `x`.
fn multiply_small_factors(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (x, a, b) = need!(either_order(p, call, "aten.mul").find_map(|(product, b)| {
        let inner = p.made_by_op(product, "aten.mul").filter(|_| p.is_private(product) && p.dtype(b) == DType::F32)?;
        either_order(p, &inner, "aten.mul").find_map(|(x, a)| {
            let factors = shape::broadcast("other", &p.shape(a), &p.shape(b)).ok()?;
            (4 * shape::numel(&factors) < p.ty(x).numel()).then_some((x, a, b))
        })
    }));
    let factor = p.op("aten.mul", args![a, b])?;
    p.op("aten.mul", args![x, factor]).map(Some)
}
