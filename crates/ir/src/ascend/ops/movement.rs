//! Ops that make, copy, convert, reorder, repeat or pad a tensor.

use super::prelude::*;
use crate::Arg;

pub(super) fn definitions() -> Vec<VendorOp> {
    let plain =
        |op_type, shapes: ShapeRule| VendorOp::new(op_type, shapes).formats(FormatRule::Plain, PaddingRule::Unknown);
    vec![
        VendorOp::agnostic("TensorMove", PaddingRule::Linear).property(Property::Copies).sample_any("aten.clone(%map)"),
        VendorOp::agnostic("Cast", PaddingRule::Linear)
            .family(Family::Cast)
            .sample_any("aten._to_copy(%map, {f32,f16,bf16,i32,i64,bool,u8})"),
        // Any sample issues this in a blocked format.
        VendorOp::new("TransData", alike).family(Family::Conversion).formats(FormatRule::Listed, PaddingRule::Moves),
        VendorOp::new("Transpose", transpose)
            .family(Family::Permute)
            .formats(FormatRule::Plain, PaddingRule::Moves)
            .sample_any("aten.permute(%map, [0, 2, 3, 1])"),
        plain("Fill", fill).family(Family::Fill).sample_any("aten.full([3, 5], 1, T)"),
        VendorOp::new("Range", range).sample_any("aten.arange(5000, T)"),
        plain("BroadcastTo", broadcast_to).family(Family::Broadcast).sample_any("aten.expand(%row, [3, 32])"),
        VendorOp::new("Tile", tile).sample_any("aten.repeat(%row, [2, 2])"),
        VendorOp::new("ReverseV2", reverse).sample_any("aten.flip(%map, [3])"),
        VendorOp::new("Tril", |c| gives([c.at_least("x", 2)?])).sample_any("aten.tril(%matrix)"),
        VendorOp::new("Triu", |c| gives([c.at_least("x", 2)?])).sample_any("aten.triu(%matrix)"),
        plain("PadV3", |c| padded(c, 1, c.flag_or("paddings_contiguous", true)))
            .sample_any("aten.constant_pad_nd(%map, [1, 2, 0, 1], 1)")
            .sample("aten.replication_pad2d(%map, [1, 2, 2, 1])"),
        VendorOp::new("MirrorPad", |c| padded(c, 1, true)).sample("aten.reflection_pad2d(%map, [1, 2, 2, 1])"),
        VendorOp::new("PadV3Grad", |c| padded(c, -1, c.flag_or("paddings_contiguous", true)))
            .on_core_if(unpads_on_core)
            .sample("aten.{replication,reflection}_pad2d_backward(%map, %half, [1, 2, 2, 1])"),
    ]
}

fn transpose(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    let Some(order) = c.list_of("perm", x.len())? else { return as_stated(c) };
    gives([&shape::permuted(x, &shape::wrap_axes("perm", &order, x.len())?)])
}

fn fill(c: &Command) -> Result<Shapes> {
    c.require_elements(&["value"], 1)?;
    gives([&c.sizes("dims")?])
}

fn range(c: &Command) -> Result<Shapes> {
    let names = ["start", "limit", "delta"];
    c.require_elements(&names, 1)?;
    let on_host = |name| if let Arg::Literal(number) = c.arg(name) { number.elements().next() } else { None };
    let [Some(start), Some(limit), Some(delta)] = names.map(|name| on_host(name).map(|number| number.as_f64())) else {
        return gives([&[c.results[0].numel()]]);
    };
    let steps = (limit - start) / delta;
    check!(steps.is_finite() && steps >= 0.0, "delta", "is {delta}, which does not lead from {start} to {limit}");
    gives([&[if c.flag_or("is_closed", false) { steps.floor() + 1.0 } else { steps.ceil() } as i64]])
}

fn broadcast_to(c: &Command) -> Result<Shapes> {
    let result = c.sizes("shape")?;
    c.require_broadcast_to("x", &result)?;
    gives([&result])
}

fn tile(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    let Some(multiples) = c.list("multiples") else { return as_stated(c) };
    check!(multiples.iter().all(|&times| times >= 0), "multiples", "must not be negative, but are {multiples:?}");
    let rank = x.len().max(multiples.len());
    let sizes = shape::with_rank(x, rank).into_iter().zip(shape::with_rank(&multiples, rank));
    gives([&sizes.map(|(size, times)| size.saturating_mul(times)).collect::<Shape>()])
}

fn reverse(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    shape::wrap_axes("axis", &c.list("axis").unwrap_or_default(), x.len())?;
    gives([x])
}

/// Adds `sign` times the paddings, which are a pair for each axis, or else all those before and then all those after.
fn padded(c: &Command, sign: i128, in_pairs: bool) -> Result<Shapes> {
    let x = c.shape("x")?;
    let Some(paddings) = c.list_of("paddings", 2 * x.len())? else { return as_stated(c) };
    let along = |(axis, &size): (usize, &i64)| {
        let (before, after) = if in_pairs { (2 * axis, 2 * axis + 1) } else { (axis, x.len() + axis) };
        saturated(i128::from(size) + sign * (i128::from(paddings[before]) + i128::from(paddings[after])))
    };
    gives([&x.iter().enumerate().map(along).collect::<Shape>()])
}

fn unpads_on_core(c: &Candidate) -> Option<bool> {
    let (rows, columns) = c.chip.largest_unpadded_image;
    let scale = if c.dtype_at(0)? == DType::F16 { 2 } else { 1 };
    let shape = c.shape("x").ok()?;
    let &[.., height, width] = shape else { return None };
    let fits = shape.len() <= 4 && height <= scale * rows && width <= scale * columns;
    Some(fits && c.choice("mode", &["reflect", "edge"]).is_ok())
}
