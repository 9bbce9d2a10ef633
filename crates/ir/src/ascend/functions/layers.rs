//! SwiGLU, and the gradient of cross entropy.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    vec![
        function("aclnnSwiGlu", |c| gives([&halved(c)?])).sample("prim.swiglu(%heads)"),
        function("aclnnSwiGluGrad", |c| c.require(&["yGrad"], &halved(c)?).and(gives([c.shape("x")?])))
            .sample("%grad = aten.slice(%heads, 3, 0, 32); prim.swiglu_backward(%heads, %grad)"),
        function("aclnnCrossEntropyLossGrad", |c| {
            let x = c.ranked("logProb", 2)?;
            let is_reduced = c.choice("reductionOptional", &["none", "mean", "sum"])? != "none";
            c.require(&["gradLoss"], &x[..usize::from(!is_reduced)])?;
            c.require(&["target"], &x[..1])?;
            c.require(&["weightOptional"], &x[1..]).and(gives([x]))
        })
        .sample("%ones = aten.ones([32], f32); prim.cross_entropy_backward(%matrix, %row, %index, %ones, 1)"),
    ]
}

fn halved(c: &Command) -> Result<Shape> {
    let mut x = Shape::from_slice(c.shape("x")?);
    let axis = shape::wrap_axis("dim", c.int("dim"), x.len())?;
    check!(x.get(axis).is_some_and(|size| size % 2 == 0), "dim", "must name an axis of even size in {x:?}");
    x[axis] /= 2;
    Ok(x)
}
