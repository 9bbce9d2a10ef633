//! Reading elements by index or by mask. A lookup is charged for what it finds, and not for the whole table.

use super::prelude::*;

functions! {
    aclnnIndexSelect(x: In, dim: i64, index: In[INDICES], out: Out) |b| {
        check!(index.rank() <= 1, "the index must have at most one axis");
        let (x, axis) = with_axis(x, dim)?;
        b.give_reshaped(&slices(b, &x, axis, &b.flat(index)?)?, out)
    };
    aclnnGather(x: In, dim: i64, index: In[INDICES], out: Out) on BothDespiteManual |b| {
        let ((x, axis), (index, _)) = (with_axis(x, dim)?, with_axis(index, 0)?);
        check_fits(&index, &x, axis)?;
        b.give_reshaped(
            &lookup(b.kernel("GatherElements", &[&x, &index]).attr("dim", axis), x.dtype, &index.shape)?,
            out,
        )
    };
    aclnnTake(x: In, index: In[INDICES], out: Out) |b| {
        let step = b.kernel("GatherV2", &[&b.flat(x)?, index]).ints(&[0]);
        b.give(&lookup(step.attr("negative_index_support", true), x.dtype, &index.shape)?, out)
    };
    aclnnIndex(x: In, indices: InList[INDICES | BOOL], out: Out) |b| index(b, x, indices, out);

    aclnnMaskedSelect(x: In, mask: In[BOOL | U8], out: Out) |b| {
        let most = broadcast(&[&x.shape, &mask.shape])?.iter().product();
        b.give(&b.kernel("MaskedSelect", &[x, mask]).result(x.dtype, &[most])?, out)
    };
    aclnnNonzero(x: In, out: Out[I64]) |b| b.give(&b.kernel("NonZero", &[x]).result(Int64, &[x.len(), x.rank()])?, out);
    aclnnNonzeroV2(x: In, out: Out[I64])
        |b| b.give(&b.kernel("NonZero", &[x]).attr("transpose", true).result(Int64, &[x.rank(), x.len()])?, out);
}

fn lookup(step: Step, dtype: DType, shape: &[usize]) -> Result<Value> {
    let bytes = shape.iter().fold(2 * dtype.size(), |bytes, size| bytes.saturating_mul(*size));
    step.moving(bytes).result(dtype, shape)
}

/// The slices of `x` along `axis` that `index` names.
pub(super) fn slices(b: &Builder, x: &Value, axis: usize, index: &Value) -> Result<Value> {
    let shape = [&x.shape[..axis], &index.shape, &x.shape[axis + 1..]].concat();
    lookup(b.kernel("GatherV2", &[x, index]).sizes(&[axis]), x.dtype, &shape)
}

/// An index for single elements may be smaller than its tensor along every axis, and larger along its own.
pub(super) fn check_fits(index: &Value, x: &Value, axis: usize) -> Result {
    let fits = index.rank() == x.rank() && (0..x.rank()).all(|it| it == axis || index.shape[it] <= x.shape[it]);
    check!(fits, "the index does not fit the tensor");
    Ok(())
}

/// An empty item of a list of indices stands for a whole axis. A 910B checks the others in a kernel of its own.
pub(super) fn checked<'a>(b: &Builder, indices: &'a [Value]) -> Vec<Option<&'a Value>> {
    if !b.on_950() {
        b.charge("IndexCheck", Purpose::Compute, indices.iter().map(Value::bytes).sum());
    }
    indices.iter().map(|index| present(Some(index))).collect()
}

fn index(b: &Builder, x: &Value, indices: &[Value], out: &Value) -> Result {
    let indices = checked(b, indices);
    let flags: Vec<_> = indices.iter().map(|index| index.is_some().into()).collect();
    check!(flags.contains(&1) && flags.len() <= x.rank(), "there must be an index, and at most one for each axis");
    check!(indices.iter().flatten().all(|index| index.dtype != Bool), "the emulator lacks masks among the indices");
    let step = b.kernel("Index", &[x]).ints(&flags).sizes(&out.shape);
    b.give(&lookup(indices.into_iter().flatten().fold(step, Step::input), x.dtype, &out.shape)?, out)
}
