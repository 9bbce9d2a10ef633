//! Fused attention, and rotary embeddings.

use super::each;
use super::prelude::*;

/// The kernels skip hidden scores in square blocks about this wide: forward, and backward.
const BLOCKS: [i64; 2] = [128, 512];

pub(super) fn definitions() -> Vec<VendorOp> {
    let forwards = each("aclnnFlashAttentionScore aclnnFlashAttentionScoreV4", |c| {
        let statistic = statistic(c)?;
        gives([&statistic, &statistic, &[0], c.shape("query")?])
    });
    let backwards = each("aclnnFlashAttentionScoreGrad aclnnFlashAttentionScoreGradV4", |c| {
        c.require(&["softmaxMaxOptional", "softmaxSumOptional"], &statistic(c)?)?;
        c.require(&["dy", "attentionInOptional"], c.shape("query")?)?;
        let gradients = [c.shape("query")?, c.shape("keyIn")?, c.shape("value")?];
        Ok((0..c.results.len()).map(|at| gradients.get(at).map_or(&[0][..], |shape| shape).into()).collect())
    });
    let rotary = VendorOp::function("aclnnRotaryPositionEmbedding", |c| {
        c.require_broadcast_to("cos", c.ranked("x", 4)?)?;
        c.require(&["sin"], c.shape("cos")?).and(gives([c.shape("x")?]))
    });
    let forwards = forwards.map(|op| op.cube_work(|c| work(c, 2, BLOCKS[0])));
    forwards.chain(backwards.map(|op| op.cube_work(|c| work(c, 5, BLOCKS[1])))).chain([rotary]).collect()
}

/// The batch, heads, rows and features of the input at `position`: the query, the key or the value.
fn sizes(c: &Command, position: usize) -> Result<[i64; 4]> {
    let shape = c.ranked(c.op().params()[position].name, 4)?;
    let order = if c.choice("inputLayout", &["BNSD", "BSND"])? == "BSND" { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
    Ok(order.map(|axis| shape[axis]))
}

/// Checks what both directions take, and gives the shape of a statistic.
fn statistic(c: &Command) -> Result<Shape> {
    let ([batch, heads, rows, features], key) = (sizes(c, 0)?, sizes(c, 1)?);
    check!(c.int("headNum") == heads, "headNum", "must be {heads}, not {}", c.int("headNum"));
    // Several heads of the query may share one of the key.
    let fits = (key[0], key[3]) == (batch, features) && heads.checked_rem(key[1]) == Some(0) && sizes(c, 2)? == key;
    check!(fits, "value", "and the key must have one shape, which fits the query's, {:?}", c.shape("query")?);
    // The other modes take a mask of a fixed size.
    if c.is_given("attenMaskOptional") && c.int("sparseMode") == 0 {
        c.require_broadcast_to("attenMaskOptional", &[batch, heads, rows, key[2]])?;
    }
    Ok(Shape::from_slice(&[batch, heads, rows, STATISTIC_COPIES]))
}

/// The work of so many matrix `products`, over the blocks of scores that are not wholly outside the band.
fn work(c: &Command, products: i64, block: i64) -> Option<CubeWork> {
    let ([batch, heads, rows, features], keys) = (sizes(c, 0).ok()?, sizes(c, 1).ok()?[2]);
    let [before, after] = match (c.is_given("attenMaskOptional"), c.int("sparseMode")) {
        (true, 0) => [c.int("preTokens").clamp(-keys, rows), c.int("nextTokens").clamp(-rows, keys)],
        (true, 2) => [rows, 0],
        _ => [rows, keys],
    };
    // A stored graph may state more rows than can be visited.
    let step = block.max(rows >> 16);
    let visited = |top: i64| {
        let bottom = rows.min(top + step);
        let (first, last) =
            ((top - before).div_euclid(block) * block, (bottom + after + block - 1).div_euclid(block) * block);
        (bottom - top).saturating_mul((last.min(keys) - first.max(0)).max(0))
    };
    let pairs = (0..rows).step_by(step as usize).map(visited).fold(0, i64::saturating_add);
    Some(CubeWork { sums: pairs, products_in_each: products * batch * heads * features })
}
