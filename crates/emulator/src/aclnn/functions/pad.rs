//! Padding and its gradients. The pairs begin at the last axis, and a negative one crops.

use super::create::fill;
use super::prelude::*;

functions! {
    aclnnConstantPadNd(x: In, padding: Ints, value: Scalar, out: Out) |b| with_constant(b, x, padding, value, out);

    aclnnReflectionPad1d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (1, "reflect"), out);
    aclnnReflectionPad2d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (2, "reflect"), out);
    aclnnReflectionPad3d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (3, "reflect"), out);
    aclnnReplicationPad1d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (1, "edge"), out);
    aclnnReplicationPad2d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (2, "edge"), out);
    aclnnReplicationPad3d(x: In, padding: Ints, out: Out) |b| repeating(b, x, padding, (3, "edge"), out);

    aclnnReflectionPad1dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (1, "reflect"), out);
    aclnnReflectionPad2dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (2, "reflect"), out);
    aclnnReflectionPad3dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (3, "reflect"), out);
    aclnnReplicationPad1dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (1, "edge"), out);
    aclnnReplicationPad2dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (2, "edge"), out);
    aclnnReplicationPad3dBackward(grad: In[REALS], x: In, padding: Ints, out: Out)
        |b| fold_back(b, [grad, x], padding, (3, "edge"), out);
}

/// A pair for every axis from the first, and the padded shape.
fn pairs(x: &Value, padding: &[i64]) -> Result<(Vec<[i64; 2]>, Vec<usize>)> {
    let (given, rest) = padding.as_chunks::<2>();
    check!(rest.is_empty() && given.len() <= x.rank(), "the padding must have at most one pair for each axis");
    let pairs: Vec<_> =
        std::iter::repeat_n([0, 0], x.rank() - given.len()).chain(given.iter().rev().copied()).collect();
    let padded =
        |(&size, pair): (&usize, &[i64; 2])| pair.iter().fold(size as i64, |size, &pad| size.saturating_add(pad));
    let shape = sizes(&x.shape.iter().zip(&pairs).map(padded).collect::<Vec<_>>())?;
    Ok((pairs, shape))
}

fn with_constant(b: &Builder, x: &Value, padding: &[i64], value: Scalar, out: &Value) -> Result {
    let ((pairs, shape), mut kept) = (pairs(x, padding)?, x.clone());
    for (axis, pair) in pairs.iter().enumerate() {
        let [before, after] = pair.map(|pad| pad.min(0).unsigned_abs() as usize);
        let len = x.shape[axis].checked_sub(before.saturating_add(after));
        kept = kept.narrowed(
            axis,
            before.min(x.shape[axis]),
            len.ok_or_else(|| invalid!("axis {axis} is cropped too far"))?,
        );
    }
    expect("the output", out, &shape)?;
    let added: Vec<_> = pairs.iter().flatten().map(|&pad| pad.max(0)).collect();
    match kept.is_empty() {
        true => fill(b, &value.to(out.dtype), out),
        false => {
            b.give(&b.kernel("PadV3", &[&kept]).ints(&added).input(&value.to(x.dtype)).result(x.dtype, &shape)?, out)
        }
    }
}

fn repeating_pairs(x: &Value, padding: &[i64], (count, mode): (usize, &str)) -> Result<(Vec<i64>, Vec<usize>)> {
    check!(
        padding.len() == 2 * count && (count + 1..=count + 2).contains(&x.rank()),
        "it pads {count} axes, so it needs {count} pairs and a tensor with 1 or 2 more axes"
    );
    let (pairs, shape) = pairs(x, padding)?;
    let is_reflectable = pairs.iter().zip(&x.shape).all(|(pair, &size)| pair[0].max(pair[1]) < size.max(1) as i64);
    check!(mode == "edge" || is_reflectable, "a reflection must be shorter than its axis");
    Ok((pairs.into_flattened(), shape))
}

fn repeating(b: &Builder, x: &Value, padding: &[i64], kind: (usize, &str), out: &Value) -> Result {
    let (pairs, shape) = repeating_pairs(x, padding, kind)?;
    b.give(&b.kernel("PadV3", &[x]).ints(&pairs).attr("mode", kind.1).result(x.dtype, &shape)?, out)
}

fn fold_back(b: &Builder, [grad, x]: [&Value; 2], padding: &[i64], kind: (usize, &str), out: &Value) -> Result {
    let (pairs, shape) = repeating_pairs(x, padding, kind)?;
    expect("gradOutput", grad, &shape)?;
    b.give(&b.kernel("PadV3Grad", &[grad]).ints(&pairs).attr("mode", kind.1).result(grad.dtype, &x.shape)?, out)
}
