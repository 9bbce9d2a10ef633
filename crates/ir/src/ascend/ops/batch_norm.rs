//! The steps of a batch norm and of its gradient.

use super::prelude::*;

const PLANAR: &str = "%y, %mean, %invstd, %new_mean, %new_variance = \
    aten._native_batch_norm_legit_functional(%map, %scale, %shift, %shift, %positive_variance, true, 0.1, 1e-5)";
const VOLUME: &str = "%y, %mean, %invstd, %new_mean, %new_variance = \
    aten._native_batch_norm_legit_functional(%volume, %scale, %shift, %shift, %positive_variance, true, 0.1, 1e-5)";
const PLANAR_BACKWARD: &str = "%dx, %dw, %db = aten.native_batch_norm_backward(\
    %map2, %map, %scale, none, none, %shift, %positive_variance, true, 1e-5, [true, true, true])";
const VOLUME_BACKWARD: &str = "%dx, %dw, %db = aten.native_batch_norm_backward(\
    %volume2, %volume, %scale, none, none, %shift, %positive_variance, true, 1e-5, [true, true, true])";

pub(super) fn definitions() -> Vec<VendorOp> {
    let training = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).formats(FormatRule::Blocked, PaddingRule::Normalizes)
    };
    let update = |op_type, shapes: ShapeRule| training(op_type, shapes).property(Property::NormalizesBatch);
    let inference =
        |op_type, shapes: ShapeRule| VendorOp::new(op_type, shapes).formats(FormatRule::Blocked, PaddingRule::Rescales);
    vec![
        training("BNTrainingReduce", |c| statistics(c, &["x"], 4)).sample(PLANAR),
        update("BNTrainingUpdate", |c| normalized(c, &["x"], 4)).sample(PLANAR),
        update("BNTrainingUpdateV2", |c| normalized(c, &["x"], 4))
            .sample("%y, %mean, %invstd = aten._native_batch_norm_legit(%map, %scale, %shift, true, 0.1, 1e-5)"),
        training("BNTrainingUpdateGrad", |c| statistics(c, &["grads", "x"], 4)).sample(PLANAR_BACKWARD),
        training("BNTrainingReduceGrad", |c| normalized(c, &["grads", "x"], 4)).sample(PLANAR_BACKWARD),
        training("BN3DTrainingReduce", |c| statistics(c, &["x"], 5)).sample(VOLUME),
        update("BN3DTrainingUpdate", |c| normalized(c, &["x"], 5)).sample(VOLUME),
        training("BN3DTrainingUpdateGrad", |c| statistics(c, &["grads", "x"], 5)).sample(VOLUME_BACKWARD),
        training("BN3DTrainingReduceGrad", |c| normalized(c, &["grads", "x"], 5)).sample(VOLUME_BACKWARD),
        inference("BNInfer", |c| normalized(c, &["x"], c.at_least("x", 2)?.len()))
            .sample("prim.batch_norm_infer(%map, %scale, %shift, %shift, %positive_variance, 1e-5)"),
        inference("BNInferGrad", |c| normalized(c, &["grads"], c.at_least("grads", 2)?.len()))
            .sample("prim.batch_norm_infer_backward(%map, %scale, %positive_variance, 1e-5)"),
    ]
}

/// The shape of the first inputs, `maps`. Every other input has an element for each of their channels.
fn map_shape<'c>(c: &Command<'c>, maps: &[&str], rank: usize) -> Result<&'c [i64]> {
    let map = c.ranked(maps[0], rank)?;
    c.require(&maps[1..], map)?;
    for vector in c.op().params()[maps.len()..].iter().take_while(|param| param.is_tensor()) {
        c.require(&[vector.name], &map[1..2])?;
    }
    Ok(map)
}

/// Two results, with an element for each channel.
fn statistics(c: &Command, maps: &[&str], rank: usize) -> Result<Shapes> {
    gives([&map_shape(c, maps, rank)?[1..2]; 2])
}

/// A map, and then any statistics.
fn normalized(c: &Command, maps: &[&str], rank: usize) -> Result<Shapes> {
    let map = map_shape(c, maps, rank)?;
    Ok((0..c.results.len()).map(|position| Shape::from_slice(if position == 0 { map } else { &map[1..2] })).collect())
}
