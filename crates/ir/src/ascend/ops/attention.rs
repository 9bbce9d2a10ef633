//! Fused attention, and rotary embeddings.

use super::prelude::*;

const FLASH: &str = "%out, %most, %sum = prim.flash_attention(%heads, %heads, %heads, none, none, 0.125); %dq, %dk, %dv = \
    prim.flash_attention_backward(%heads, %heads, %heads, none, none, 0.125, 0.0, false, %heads, %out, %most, %sum)";
const MASKED_FLASH: &str = "%out, %most, %sum = prim.flash_attention(%heads, %heads, %heads, %hidden, none, 0.125); \
    %dq, %dk, %dv = \
    prim.flash_attention_backward(%heads, %heads, %heads, %hidden, none, 0.125, 0.0, false, %heads, %out, %most, %sum)";

pub(super) fn definitions() -> Vec<VendorOp> {
    vec![
        VendorOp::new("FlashAttentionScore", forward).cube_work(|c| work(c, 2)).sample(FLASH).sample(MASKED_FLASH),
        VendorOp::new("FlashAttentionScoreGrad", backward).cube_work(|c| work(c, 5)).sample(FLASH).sample(MASKED_FLASH),
        VendorOp::new("RotaryMul", rotary).sample("prim.rotary(%heads, %angles, %angles, 3)"),
    ]
}

/// The sizes of a query, a key or a value.
#[derive(Clone, Copy)]
struct Heads {
    batch: i64,
    count: i64,
    rows: i64,
    features: i64,
}

/// The letters of `input_layout` name the axes: batch, sequence, number of heads and their depth. `H` is the last two
/// in one, and `T` the rows of all sequences.
fn layout<'c>(c: &Command<'c>) -> Result<&'c str> {
    c.choice("input_layout", &["BNSD", "BSND", "BSH", "SBH", "TND"])
}

fn heads(c: &Command, name: &str) -> Result<Heads> {
    let layout = layout(c)?;
    let shape = c.ranked(name, layout.len())?;
    let along = |letters: &[char]| layout.find(letters).map_or(1, |axis| shape[axis]);
    let (batch, rows, last) = (along(&['B']), along(&['S', 'T']), shape[shape.len() - 1]);
    if layout.contains('N') {
        return Ok(Heads { batch, count: along(&['N']), rows, features: last });
    }
    let features = c.ranked("query", 3)?[2] / c.int("head_num").max(1);
    check!(last.checked_rem(features) == Some(0), name, "has shape {shape:?}, which `head_num` does not divide");
    Ok(Heads { batch, count: last / features, rows, features })
}

/// Checks what both directions take, and gives the shapes of a statistic and of the output.
fn attended(c: &Command) -> Result<(Shape, Shape)> {
    let (query, key, value) = (heads(c, "query")?, heads(c, "key")?, heads(c, "value")?);
    let (query_shape, key_shape) = (c.shape("query")?, c.shape("key")?);
    check!(c.int("head_num") == query.count, "head_num", "must be {}, not {}", query.count, c.int("head_num"));
    // Several heads of the query may share one of the key.
    let fits =
        (key.batch, key.features) == (query.batch, query.features) && query.count.checked_rem(key.count) == Some(0);
    check!(fits, "key", "has shape {key_shape:?}, which does not fit the query's, {query_shape:?}");
    let fits = (value.batch, value.count, value.rows) == (key.batch, key.count, key.rows);
    check!(fits, "value", "has shape {:?}, which does not fit the key's, {key_shape:?}", c.shape("value")?);
    let is_packed = layout(c)? == "TND";
    // The sparse modes take a mask of a fixed size.
    if c.is_given("atten_mask") && c.int_or("sparse_mode", 0) == 0 && !is_packed {
        c.require_broadcast_to("atten_mask", &[query.batch, query.count, query.rows, key.rows])?;
    }
    let statistic = if is_packed {
        Shape::from_slice(&[query.rows, query.count, STATISTIC_COPIES])
    } else {
        Shape::from_slice(&[query.batch, query.count, query.rows, STATISTIC_COPIES])
    };
    let has_depth = layout(c)?.contains('D');
    let output =
        if has_depth { resized(query_shape, query_shape.len() - 1, value.features) } else { query_shape.into() };
    Ok((statistic, output))
}

/// A result that the kernel does not write may have any empty shape.
fn unused(stated: &[i64]) -> &[i64] {
    if stated.contains(&0) { stated } else { &[0] }
}

fn forward(c: &Command) -> Result<Shapes> {
    let (statistic, output) = attended(c)?;
    gives([&statistic, &statistic, unused(&c.results[2].shape), &output])
}

fn backward(c: &Command) -> Result<Shapes> {
    let (statistic, output) = attended(c)?;
    c.require(&["dy", "attention_in"], &output)?;
    c.require(&["softmax_max", "softmax_sum"], &statistic)?;
    let stated = &c.results[3].shape;
    let is_wanted = c.is_given("pse_shift") && !stated.contains(&0);
    let shift = if is_wanted { c.shape("pse_shift")? } else { unused(stated) };
    gives([c.shape("query")?, c.shape("key")?, c.shape("value")?, shift])
}

/// The work of so many matrix `products`, each as large as that of the query and the key.
fn work(c: &Command, products: i64) -> Option<CubeWork> {
    Some(CubeWork { sums: c.input("query").ok()?.numel(), products_in_each: products * heads(c, "key").ok()?.rows })
}

fn rotary(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    c.require_broadcast_to("r1", x)?;
    c.require(&["r2"], c.shape("r1")?)?;
    gives([x])
}
