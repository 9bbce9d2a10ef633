//! Ops that read or write at positions which a tensor holds.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    vec![
        VendorOp::new("GatherV2", gather)
            .on_core_if(gathers_on_core)
            .property(Property::ReadsWhatItWrites)
            .sample_any("aten.index_select(%matrix, 0, %index)"),
        VendorOp::new("GatherElements", gather_elements)
            .on_core_if(gathers_elements_on_core)
            .sample_any("aten.gather(%matrix, 1, %indices)"),
        VendorOp::new("ScatterElements", scatter_elements)
            .sample_any("aten.scatter_add(%matrix, 1, %indices, %matrix2)"),
        VendorOp::new("ScatterNdUpdate", scatter_nd)
            .sample_any("%order = aten.randperm(32); aten.index_copy(%matrix, 0, %order, %matrix2)"),
        VendorOp::new("InplaceIndexAdd", index_add)
            .on_core_if(scales_on_core)
            .sample_any("aten.index_add(%matrix, 0, %index, %matrix2)"),
        VendorOp::new("UnsortedSegmentMax", segments)
            .sample_any(r#"aten.scatter_reduce(%matrix, 1, %indices, %matrix2, "amax")"#),
        VendorOp::new("UnsortedSegmentMin", segments)
            .sample_any(r#"aten.scatter_reduce(%matrix, 1, %indices, %matrix2, "amin")"#),
        VendorOp::new("EmbeddingDenseGrad", embedding_grad)
            .sample("aten.embedding_dense_backward(%matrix, %index, 5, -1, false)"),
        VendorOp::new("SearchSorted", |c| searched(c, "sorted_sequence", "values"))
            .sample_any("%sorted, _ = aten.sort(%matrix, 1); aten.searchsorted(%sorted, %matrix2)"),
    ]
}

fn gather(c: &Command) -> Result<Shapes> {
    let (x, indices) = (c.at_least("x", 1)?, c.shape("indices")?);
    let Some(axis) = c.number("axis")? else { return as_stated(c) };
    let (axis, given) = (shape::wrap_axis("axis", axis, x.len())?, c.int_or("batch_dims", 0));
    let batch = usize::try_from(if given < 0 { given + indices.len() as i64 } else { given }).unwrap_or(usize::MAX);
    let is_shared = batch <= axis && indices.starts_with(&x[..batch]);
    check!(is_shared, "batch_dims", "is {given}, but {x:?} and {indices:?} share no such axes before axis {axis}");
    gives([&[&x[..axis], &indices[batch..], &x[axis + 1..]].concat()])
}

fn gather_elements(c: &Command) -> Result<Shapes> {
    let axis = shape::wrap_axis("dim", c.int_or("dim", 0), c.shape("x")?.len())?;
    c.require_within("index", "x", Some(axis))?;
    gives([c.shape("index")?])
}

fn scatter_elements(c: &Command) -> Result<Shapes> {
    let data = c.shape("data")?;
    c.require_within("indices", "data", Some(shape::wrap_axis("axis", c.int_or("axis", 0), data.len())?))?;
    c.require_within("indices", "updates", None)?;
    gives([data])
}

/// The last axis of `indices` holds positions along the first axes of `var`.
fn scatter_nd(c: &Command) -> Result<Shapes> {
    let (var, indices) = (c.shape("var")?, c.at_least("indices", 1)?);
    let (positions, depth) = (&indices[..indices.len() - 1], indices[indices.len() - 1] as usize);
    check!(depth <= var.len(), "indices", "index {depth} axes, more than {var:?} has");
    c.require(&["updates"], &[positions, &var[depth..]].concat())?;
    gives([var])
}

fn index_add(c: &Command) -> Result<Shapes> {
    let var = c.shape("var")?;
    let axis = shape::wrap_axis("axis", c.int("axis"), var.len())?;
    c.require(&["updates"], &resized(var, axis, c.input("indices")?.numel()))?;
    c.require_elements(&["alpha"], 1)?;
    gives([var])
}

fn segments(c: &Command) -> Result<Shapes> {
    let (x, ids) = (c.shape("x")?, c.shape("segment_ids")?);
    check!(x.starts_with(ids), "segment_ids", "has shape {ids:?}, with which that of `x`, {x:?}, does not start");
    let stated = c.results[0].shape.first().copied();
    gives([&[&[c.number("num_segments")?.or(stated).unwrap_or(1)], &x[ids.len()..]].concat()])
}

fn embedding_grad(c: &Command) -> Result<Shapes> {
    let grad = c.at_least("grad", 1)?;
    let (rows, features) = grad.split_at(grad.len() - 1);
    c.require_elements(&["indices"], shape::numel(rows))?;
    gives([&[c.int("num_weights"), features[0]]])
}

fn gathers_on_core(c: &Candidate) -> Option<bool> {
    let table = c.shape("x").ok()?;
    let is_listed_table = c.chip.tables_gathered_on_cpu.iter().any(|listed| table == listed);
    Some(!(is_listed_table && matches!(c.shape("indices").ok()?, [1 | 128] | [64, 128])))
}

/// The vector unit must be able to multiply by `alpha`.
fn scales_on_core(c: &Candidate) -> Option<bool> {
    let dtype = c.dtype_at(0)?;
    Some(!c.is_given("alpha") || dtype.is_float() || (dtype == DType::I32 && c.chip.has_integer_instructions))
}

/// Many elements of a large tensor are gathered on the core only along rows that fit a core's buffer.
fn gathers_elements_on_core(c: &Candidate) -> Option<bool> {
    let (x, index) = (c.shape("x").ok()?, c.shape("index").ok()?);
    let axis = shape::wrap_axis("dim", c.int_or("dim", 0), x.len()).ok()?;
    let bytes = |slot| Some(c.dtype_at(slot)?.bits().div_ceil(8) as i64);
    let (width, index_width) = (bytes(0)?, bytes(1)?);
    let stored = (shape::numel(x) * width + 31) / 32 * 32;
    if stored > i32::MAX.into() || *x.get(axis)? > (i32::MAX / 2).into() {
        return Some(false);
    }
    if stored < 3000 * 1024 || shape::numel(index) < 2048 {
        return Some(true);
    }
    if axis + 1 != x.len() || index.len() != x.len() {
        return Some(false);
    }
    let buffer = c.chip.buffer_bytes - 2 * 1024;
    let (picks, row_bytes, per_block) = (index[axis], x[axis] * width, 32 / width.min(index_width));
    let working_set = row_bytes + picks * (width + index_width);
    if x[..axis] != index[..axis] {
        return Some(picks >= per_block && working_set < buffer);
    }
    let has_vector_gather = c.chip.has_vector_gather && matches!(c.dtype_at(0)?, DType::F16 | DType::BF16);
    let rows_at_once = (1..=per_block).find(|rows| rows * picks % per_block == 0)?;
    Some(
        (has_vector_gather && working_set + picks * index_width < buffer)
            || (rows_at_once == 1 && row_bytes <= buffer / 2)
            || rows_at_once * working_set < buffer,
    )
}
