//! Tables of embeddings.

use super::elementwise::formula;
use super::gather::slices;
use super::prelude::*;
use super::statistics::norm;

functions! {
    aclnnEmbedding(table: In, indices: In[INDICES], out: Out) |b| {
        dims::<2>("weight", table)?;
        b.give(&slices(b, table, 0, indices)?, out)
    };
    aclnnEmbeddingDenseBackward(
        grad: In[FLOATS], indices: In[NUMBERS], rows: u64, padding: u64, by_frequency: bool, out: Out[FLOATS],
    ) |b| gradient(b, grad, indices, [rows as i64, padding as i64], by_frequency, out);
    aclnnEmbeddingRenorm(table: InOut[FLOATS], indices: In[INDICES], limit: f64, order: f64) |b| {
        dims::<2>("weight", table)?;
        let (indices, limit) = (b.flat(indices)?, limit as f32);
        let rows = slices(b, table, 0, &indices)?;
        let inputs = [&rows, &norm(b, &rows, order.into(), &[1], true, Float32)?];
        let rows =
            formula(b, "Renorm", inputs, move |[x, norm]| if norm > limit { x * limit / (norm + 1e-7) } else { x })?;
        b.give(&b.kernel("ScatterUpdate", &[table, &indices, &rows]).moving(2 * rows.bytes()).like(table)?, table)
    };
    aclnnEmbeddingBag(
        table: In[FLOATS], indices: In[INTEGERS], offsets: Option<In>[INTEGERS], _by_frequency: bool, mode: i64,
        _sparse: bool, factors: Option<In>[FLOATS], includes_end: bool, padding: i64, out: Out[FLOATS],
        bag_of: Out[INDICES], counts: Out[INDICES], winners: Out[INDICES],
    ) |b| {
        let mode = *["sum", "mean", "max"].get(mode as usize).ok_or_else(|| invalid!("the mode must be 0, 1 or 2"))?;
        let ([bags, _], step) = (dims("output", out)?, b.kernel("EmbeddingBag", &[table, indices]));
        let step = step.input(offsets).input(present(factors)).attr("mode", mode).attr("padding_idx", padding);
        let outputs =
            [&out.shape[..], &indices.shape, &[bags], if mode == "max" { &out.shape } else { &out.shape[..1] }];
        let outs = [out, bag_of, counts, winners];
        let results = step
            .attr("include_last_offset", includes_end)
            .results(std::array::from_fn::<_, 4, _>(|it| (outs[it].dtype, outputs[it])))?;
        // The client sizes the last three by its mode, and leaves room for the offset that ends the last bag.
        let fitted = |result: &Value, out: &Value| {
            if out.rank() == 1 { out.narrowed(0, 0, out.len().min(result.len())) } else { out.clone() }
        };
        results
            .iter()
            .zip(outs)
            .filter(|(_, out)| !out.is_empty())
            .try_for_each(|(result, out)| b.give_reshaped(result, &fitted(result, out)))
    };
}

/// Wider rows than this are sorted by their index first. A 950 always sorts.
const UNSORTED_WIDTH: usize = 512;

fn gradient(
    b: &Builder,
    grad: &Value,
    indices: &Value,
    [rows, padding]: [i64; 2],
    by_frequency: bool,
    out: &Value,
) -> Result {
    let width = *grad.shape.last().ok_or_else(|| invalid!("the gradient must have an axis"))?;
    expect("the output", out, &[sizes(&[rows])?[0], width])?;
    let grad = b.dense(&b.reshape(grad, &[indices.len(), width])?);
    let indices = b.reshape(&if b.on_950() { indices.clone() } else { b.cast(indices, Int32) }, &[indices.len()])?;
    if b.on_950() || width > UNSORTED_WIDTH {
        b.charge("Sort", Purpose::Compute, 3 * indices.len() * Int32.size());
    }
    b.charge("ZerosLike", Purpose::Compute, out.bytes());
    let step =
        b.kernel("EmbeddingDenseGrad", &[&grad, &indices]).attr("num_weights", rows).attr("padding_idx", padding);
    let bytes = grad.bytes() + indices.bytes() + out.bytes().min(grad.bytes());
    b.give(&step.attr("scale_grad_by_freq", by_frequency).moving(bytes).result(grad.dtype, &out.shape)?, out)
}
