//! Functions that make, copy, join, repeat or pad a tensor.

use super::each;
use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    let single = [
        // With a view for its source, this also transposes, slices and broadcasts.
        function("aclnnInplaceCopy", alike).property(Property::Copies),
        function("aclnnInplaceFillScalar", as_stated).family(Family::Fill),
        function("aclnnArange", range),
        function("aclnnCat", joined).family(Family::Concat),
        function("aclnnRepeat", |c| {
            let x = c.shape("self")?;
            let repeats = c.list_of("repeats", x.len())?.unwrap_or_default();
            gives([&x.iter().zip(repeats).map(|(size, times)| size.saturating_mul(times)).collect::<Shape>()])
        }),
        function("aclnnFlip", |c| shape::wrap_axes("dims", &c.ints("dims"), c.shape("self")?.len()).and(alike(c))),
        function("aclnnConstantPadNd", |c| gives([&padded(c, "pad")?])),
    ];
    let triangles = each("aclnnTril aclnnTriu", |c| gives([c.at_least("self", 2)?]));
    let pads = each("aclnnReflectionPad2d aclnnReplicationPad2d", |c| gives([&padded(c, "padding")?]));
    let pad_gradients = each("aclnnReflectionPad2dBackward aclnnReplicationPad2dBackward", |c| {
        c.require(&["gradOutput"], &padded(c, "padding")?)?;
        gives([c.shape("self")?])
    });
    single.into_iter().chain(triangles).chain(pads).chain(pad_gradients).collect()
}

fn range(c: &Command) -> Result<Shapes> {
    let [start, end, step] = ["start", "end", "step"].map(|name| c.float(name));
    check!(step != 0.0, "step", "must not be zero");
    gives([&[((end - start) / step).ceil() as i64]])
}

fn joined(c: &Command) -> Result<Shapes> {
    let first = c.inputs().next().map_or(&[][..], |ty| &ty.shape);
    check!(!first.is_empty(), "tensors", "must be one or more tensors that have axes");
    let axis = shape::wrap_axis("dim", c.int("dim"), first.len())?;
    let fits = c.inputs().all(|ty| resized(&ty.shape, axis, 0) == resized(first, axis, 0));
    check!(fits, "tensors", "must differ only along axis {axis}");
    gives([&resized(first, axis, c.inputs().map(|ty| ty.shape[axis]).fold(0, i64::saturating_add))])
}

/// The shape of `self` with the amounts of the list `name` around its axes, from the last one on.
fn padded(c: &Command, name: &str) -> Result<Shape> {
    let (mut result, amounts) = (Shape::from_slice(c.shape("self")?), c.ints(name));
    let fits = amounts.len() % 2 == 0 && amounts.len() <= 2 * result.len();
    check!(fits, name, "must be at most {} pairs, not {amounts:?}", result.len());
    for (size, pair) in result.iter_mut().rev().zip(amounts.chunks(2)) {
        *size = size.saturating_add(pair[0]).saturating_add(pair[1]);
    }
    Ok(result)
}
