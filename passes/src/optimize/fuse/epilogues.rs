//! Merges an op into the kernel that gives its operand, so that the operand is never stored.

use jumar_ir::handles::{Handle, View, aten, family, prim};
use jumar_ir::{Call, DEVICE_RANK, DType, Family, Graph, Result, Target, Value, call};

use crate::optimize::peephole::{self, Peephole, Rule, need, operand_of};
use crate::toolbox::numbers::is_exact_in;

/// A longer sum would keep too many addends alive.
const MAX_ADDENDS: usize = 4;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    let rules_for = if target.has_kernels() { rules_with_kernels } else { all_rules };
    Ok(peephole::sweep(&super::sliced_gradients::run(graph, target)?, target, rules_for)?)
}

/// A generated kernel adds any number of tensors.
fn rules_with_kernels(family: Family) -> &'static [Rule] {
    match family {
        Family::Cast => &[widen_product, widen_row_sum],
        Family::Elementwise => &[bias_product, scale_addend],
        _ => &[],
    }
}

fn all_rules(family: Family) -> &'static [Rule] {
    match family {
        Family::Elementwise => &[bias_product, scale_addend, add_all],
        _ => rules_with_kernels(family),
    }
}

/// Adds `merged` in the place of the two calls `parts`, unless the chip would take longer over it.
fn merge(p: &mut Peephole, merged: Call, parts: [&Call; 2]) -> Result<Option<Value>> {
    need!(if p.is_no_dearer(&merged, &parts));
    p.apply(merged).map(Some)
}

/// The private call of `handle`'s op that gives `value`, or what `value` is a view of.
fn private<H: Handle>(p: &Peephole, value: Value, handle: H) -> Option<View<H>> {
    let source = operand_of(p, value, family::Reshape).unwrap_or(value);
    p.made_by(source, handle).filter(|_| p.is_private(value) && p.is_private(source))
}

fn casts_to_float32(call: &Call) -> bool {
    call.view(family::Cast).is_some_and(|cast| cast.dtype() == DType::F32)
}

/// Both orders of the two tensors of `call`, if it is a plain sum of floats of one dtype.
fn addends(p: &Peephole, call: &Call) -> impl Iterator<Item = (Value, Value)> + use<> {
    let plain = call.view(aten::Add).filter(|add| add.alpha() == 1.0);
    let pair = plain.and_then(|add| Some((add.self_(), add.other().as_value()?)));
    let floats = pair.filter(|&(x, y)| p.dtype(x).is_float() && p.dtype(x) == p.dtype(y));
    floats.into_iter().flat_map(|(x, y)| [(x, y), (y, x)])
}

/// `widen(matmul(a, b)) = matmul(a, b, float32)`: the cube unit accumulates in float32. It does not pay where the only
/// kernel that writes float32 also reads it, as for bfloat16, nor where a generated kernel can read half the bytes.
fn widen_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    need!(if casts_to_float32(call) && p.dtype(call.operand()).is_float() && !p.may_join_its_readers());
    let (product, shape) = (need!(private(p, call.operand(), prim::Matmul)), p.shape(call.operand()));
    let wide = need!(merge(p, product.with(prim::Matmul::dtype, DType::F32)?.into(), [&product, call])?);
    p.reshape(wide, &shape).map(Some)
}

/// `widen(sum(x, rows)) = sum_rows(x)`, as in the gradient of a bias.
fn widen_row_sum(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (sum, shape) = (need!(private(p, call.operand(), aten::SumDim)), p.shape(call.operand()));
    let matrix = p.ty(sum.operand());
    need!(if casts_to_float32(call) && matrix.dtype.is_float() && matrix.numel() > 0);
    need!(if matrix.rank() == 2 && sum.dim()[..] == [0]);
    let wide = need!(merge(p, call!(prim::SumRows(sum.operand())).bind()?, [&sum, call])?);
    p.reshape(wide, &shape).map(Some)
}

/// `matmul(a, b) + v = matmul(a, b, bias = v)` for a vector along the columns.
fn bias_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (product, bias) = need!(addends(p, call).find_map(|(x, bias)| {
        let product = p.made_by(x, family::MatMul).filter(|product| p.is_private(x) && product.bias().is_none())?;
        (p.ty(bias).shape[..] == p.ty(x).shape[p.rank(x) - 1..]).then_some((product, bias))
    }));
    merge(p, product.with(family::MatMul::bias, bias)?.into(), [&product, call])
}

/// `x + y * c = add(x, y, alpha = c)`, which is one `Axpy`.
fn scale_addend(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (x, scaled, factor) = need!(addends(p, call).find_map(|(x, y)| {
        let scaled = p.made_by(y, aten::Mul).filter(|_| p.is_private(y) && p.shape(x) == p.shape(y))?;
        let factor = scaled.other().as_scalar()?;
        axpy_holds(factor.as_f64(), p.dtype(x)).then_some((x, scaled, factor))
    }));
    merge(p, call!(aten::Add(x, scaled.self_(), factor)).bind()?, [&scaled, call])
}

/// `Axpy` rounds its factor to float16 for float16 data, and otherwise to float32, as PyTorch does.
fn axpy_holds(factor: f64, dtype: DType) -> bool {
    (factor as f32).is_finite() && (dtype != DType::F16 || is_exact_in(factor, dtype))
}

/// `(a + b) + c = add_all(a, b, c)` for tensors of one shape. `AddN` adds in that order, in float32.
fn add_all(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (inner, all) = need!(addends(p, call).find_map(|(sum, last)| {
        // Added one by one to float16's lowest number, as to a mask, 10 and 10 vanish. Together they overflow.
        let inner = (p.is_private(sum) && p.dtype(sum) != DType::F16).then(|| p.producer(sum))?;
        let is_sum = inner.is(prim::AddAll) || addends(p, inner).next().is_some();
        let all: Vec<_> = is_sum.then(|| inner.operands().chain([last]).collect())?;
        let alike = all.iter().all(|&addend| p.shape(addend) == p.shape(sum));
        (alike && all.len() <= MAX_ADDENDS && p.rank(sum) <= DEVICE_RANK).then(|| (inner.call.clone(), all))
    }));
    merge(p, call!(prim::AddAll(all)).bind()?, [&inner, call])
}
