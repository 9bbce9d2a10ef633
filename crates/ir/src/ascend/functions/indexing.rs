//! Functions that read or write at positions which a tensor holds.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    let picking = [
        function("aclnnIndexSelect", |c| gives([&selected(c, "self")?])),
        function("aclnnEmbedding", |c| gives([&[c.shape("indices")?, &c.ranked("weight", 2)?[1..]].concat()]))
            .sample("aten.embedding(%matrix, %index)"),
        function("aclnnGather", |c| require_index_within_self(c).and(gives([c.shape("index")?]))),
    ];
    let others = [
        function("aclnnScatter", |c| {
            c.require(&["src"], c.shape("index")?)?;
            require_index_within_self(c).and(gives([c.shape("self")?]))
        }),
        function("aclnnEmbeddingDenseBackward", |c| {
            let grad = c.at_least("grad", 2)?;
            let (rows, features) = grad.split_at(grad.len() - 1);
            c.require_elements(&["indices"], shape::numel(rows))?;
            gives([&[c.int("numWeights"), features[0]]])
        }),
        function("aclnnSearchSorted", |c| searched(c, "sortedSequence", "self")),
    ];
    let written_slices = |c: &Command| {
        let whole = c.op().params()[0].name;
        c.require(&["source"], &selected(c, whole)?).and(gives([c.shape(whole)?]))
    };
    let writing_slices = [
        VendorOp::function("aclnnIndexAdd", written_slices),
        VendorOp::function("aclnnInplaceIndexCopy", written_slices).property(Property::WritesInPart),
    ];
    picking.map(|op| op.property(Property::ReadsWhatItWrites)).into_iter().chain(others).chain(writing_slices).collect()
}

/// The shape of the slices of the input `whole` that the vector `index` names along `dim`.
fn selected(c: &Command, whole: &str) -> Result<Shape> {
    let x = c.at_least(whole, 1)?;
    Ok(resized(x, shape::wrap_axis("dim", c.int("dim"), x.len())?, c.ranked("index", 1)?[0]))
}

fn require_index_within_self(c: &Command) -> Result<()> {
    c.require_within("index", "self", Some(shape::wrap_axis("dim", c.int("dim"), c.shape("self")?.len())?))
}
