//! Reductions, scans and sorts.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let over_axes = |op_type| VendorOp::new(op_type, |c| reduce(c, "axes"));
    let blocked =
        |op_type| over_axes(op_type).family(Family::Reduce).formats(FormatRule::Reduce, PaddingRule::KeepsZero);
    vec![
        blocked("ReduceSum").sample_any("aten.sum.dim_IntList(%map, [0, 2, 3], true)"),
        blocked("ReduceMean").sample("aten.mean.dim(%map, [2, 3], true)"),
        blocked("ReduceMax").sample_any("aten.amax(%map, [0, 2, 3], true)"),
        blocked("ReduceMin").sample_any("aten.amin(%map, [0, 2, 3], true)"),
        over_axes("ReduceAll").sample_any("aten.all(%map, [0, 2, 3], true)"),
        over_axes("ReduceAny").sample_any("aten.any(%map, [0, 2, 3], true)"),
        over_axes("ReduceProd").sample_any("aten.prod.dim_int(%map, [3])"),
        VendorOp::new("SquareSumV1", |c| reduce(c, "axis")).sample("prim.square_sum(%weights)"),
        VendorOp::new("BiasAddGrad", channel_sums)
            .formats(FormatRule::Listed, PaddingRule::Sums)
            .sample("prim.sum_rows(%matrix)"),
        VendorOp::new("ArgMaxWithValue", extreme).sample_any("%value, %at = aten.max.dim(%matrix, 1)"),
        VendorOp::new("ArgMinWithValue", extreme).sample_any("%value, %at = aten.min.dim(%matrix, 1)"),
        VendorOp::new("Cumsum", scan).sample_any("aten.cumsum(%map, 3)"),
        VendorOp::new("Cumprod", scan).sample_any("aten.cumprod(%map, 3)"),
        VendorOp::new("Cummax", |c| with_positions(c, "dim")).sample_any("%value, %at = aten.cummax(%matrix, 1)"),
        VendorOp::new("Cummin", |c| with_positions(c, "axis")).sample_any("%value, %at = aten.cummin(%matrix, 1)"),
        VendorOp::new("Sort", |c| with_positions(c, "axis")).sample_any("%value, %at = aten.sort(%matrix, 1)"),
        VendorOp::new("TopKV2", top_k).sample_any("%value, %at = aten.topk(%matrix, 3)"),
    ]
}

fn reduce(c: &Command, name: &str) -> Result<Shapes> {
    let x = c.shape("x")?;
    let Some(mut axes) = c.list(name) else { return as_stated(c) };
    // By the op and the release of CANN, an empty list means no axis or all.
    if axes.is_empty() && c.results[0].shape[..] != *x {
        axes.extend(0..x.len() as i64);
    }
    gives([&shape::reduced(x, &shape::wrap_axes(name, &axes, x.len())?, c.flag_or("keep_dims", false))])
}

fn channel_sums(c: &Command) -> Result<Shapes> {
    let x = c.at_least("x", 2)?;
    let axis = if c.choice("data_format", &["NHWC", "NCHW"])? == "NCHW" { 1 } else { x.len() - 1 };
    gives([&[x[axis]]])
}

fn extreme(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    let axis = shape::wrap_axis("dimension", c.int("dimension"), x.len())?;
    gives([&shape::reduced(x, &[axis as i64], c.flag_or("keep_dims", false))[..]; 2])
}

fn scan(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    shape::wrap_axis("axis", c.number("axis")?.unwrap_or(0), x.len())?;
    gives([x])
}

fn with_positions(c: &Command, axis: &str) -> Result<Shapes> {
    let x = c.shape("x")?;
    shape::wrap_axis(axis, c.int_or(axis, -1), x.len())?;
    gives([x, x])
}

fn top_k(c: &Command) -> Result<Shapes> {
    let x = c.at_least("x", 1)?;
    let axis = shape::wrap_axis("dim", c.int_or("dim", -1), x.len())?;
    let stated = c.results[0].shape.get(axis).copied();
    let count = c.number("k")?.or(stated).unwrap_or(1);
    check!((0..=x[axis]).contains(&count), "k", "must be in [0, {}], not {count}", x[axis]);
    gives([&resized(x, axis, count)[..]; 2])
}
