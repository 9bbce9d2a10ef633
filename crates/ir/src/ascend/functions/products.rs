//! Matrix products and convolutions.

use super::each;
use super::prelude::*;
use crate::ascend::ops::window::{Window, entries};

pub(super) fn definitions() -> Vec<VendorOp> {
    let with_bias = VendorOp::function("aclnnAddmm", |c| {
        product(c).and_then(|shapes| c.require_broadcast_to("self", &shapes[0]).and(Ok(shapes)))
    });
    let broadcasting = VendorOp::function("aclnnMatmul", product)
        .sample("%many = aten.view(%batch, [2, 1, 20, 20]); aten.matmul(%many, %batch)");
    let products = each("aclnnMm aclnnBatchMatMul", product).chain([with_bias, broadcasting]);
    let products = products.map(|op| op.family(Family::MatMul).cube_work(product_work));
    let convolutions = [
        VendorOp::function("aclnnConvolution", |c| gives([&convolved(c)?])).cube_work(|c| convolution_work(c, 1)),
        VendorOp::function("aclnnConvolutionBackward", gradients)
            .cube_work(|c| convolution_work(c, c.flags("outputMask").iter().take(2).filter(|&&it| it).count() as i64)),
    ];
    let grouped = VendorOp::function("aclnnGroupedMatmulV4", grouped_product)
        .cube_work(|c| Some(CubeWork { sums: shape::numel(c.shape("x").ok()?), products_in_each: *c.shape("weight").ok()?.last()? }))
        .sample("%ends = aten.arange.start_step(20, 41, 20); %rows = aten.view(%batch, [40, 20]); aten._grouped_mm(%rows, %batch, %ends)");
    products.chain([grouped]).chain(convolutions.map(|op| op.family(Family::Convolution))).collect()
}

/// The groups cut the rows of `x`, or with a `groupType` of 2 its columns and the rows of `weight`.
fn grouped_product(c: &Command) -> Result<Shapes> {
    let (cut, groups) = (c.int("groupType"), c.ranked("groupListOptional", 1)?[0]);
    check!(cut == 0 || cut == 2, "groupType", "must be 0 or 2, not {cut}");
    let (x, weight) = (c.ranked("x", 2)?, c.ranked("weight", if cut == 0 { 3 } else { 2 })?);
    let columns = weight[weight.len() - 1];
    if cut == 0 {
        c.require(&["weight"], &[groups, x[1], columns]).and(gives([&[x[0], columns]]))
    } else {
        c.require(&["weight"], &[x[1], columns]).and(gives([&[groups, x[0], columns]]))
    }
}

/// The name of the left factor.
fn left(c: &Command) -> &'static str {
    c.op().params()[c.op().input_count() - 2].name
}

fn product(c: &Command) -> Result<Shapes> {
    let (left, right) = (c.at_least(left(c), 2)?, c.at_least("mat2", 2)?);
    let ((left_batch, rows), (right_batch, columns)) = (left.split_at(left.len() - 2), right.split_at(right.len() - 2));
    check!(rows[1] == columns[0], "mat2", "has shape {right:?}, which cannot multiply {left:?}");
    gives([&[&shape::broadcast("mat2", left_batch, right_batch)?, &[rows[0], columns[1]][..]].concat()])
}

fn product_work(c: &Command) -> Option<CubeWork> {
    Some(CubeWork { sums: c.results[0].numel(), products_in_each: *c.shape(left(c)).ok()?.last()? })
}

/// The shape of the convolution's output.
fn convolved(c: &Command) -> Result<Shape> {
    let (x, groups) = (c.at_least("input", 3)?, c.int("groups"));
    let (weight, axes) = (c.ranked("weight", x.len())?, x.len() - 2);
    check!(groups > 0 && weight[0] % groups == 0, "groups", "must divide the weight's {}, not {groups}", weight[0]);
    let (padding, all_groups) = (entries(c, "padding", axes, 0)?, weight[1].saturating_mul(groups));
    let window = Window {
        kernel: weight[2..].into(),
        strides: entries(c, "stride", axes, 1)?,
        dilations: entries(c, "dilation", axes, 1)?,
        pads: padding.iter().flat_map(|&amount| [amount; 2]).collect(),
        ceil_mode: false,
    };
    let [reads, writes] = if c.flag("transposed") { [weight[0], all_groups] } else { [all_groups, weight[0]] };
    check!(x[1] == reads, "input", "must have {reads} channels for the weight {weight:?}, not {}", x[1]);
    if c.has("bias") {
        c.require(&["bias"], &[writes])?;
    }
    if !c.flag("transposed") {
        return window.over(x, writes);
    }
    let extra = entries(c, "outputPadding", axes, 0)?;
    let spread = |axis: usize| {
        let [size, kernel, stride, dilation, padding, extra] =
            [&x[2..], &window.kernel, &window.strides, &window.dilations, &padding, &extra]
                .map(|it| i128::from(it[axis]));
        saturated((size - 1) * stride + dilation * (kernel - 1) + 1 + extra - 2 * padding)
    };
    Ok([x[0], writes].into_iter().chain((0..axes).map(spread)).collect())
}

/// A gradient that is not asked for is empty.
fn gradients(c: &Command) -> Result<Shapes> {
    let (output, wanted) = (convolved(c)?, c.flags("outputMask"));
    c.require(&["gradOutput"], &output)?;
    check!(wanted.len() == 3, "outputMask", "must have 3 entries, not {}", wanted.len());
    let all = [c.shape("input")?, c.shape("weight")?, &output[1..2]];
    Ok(all.into_iter().zip(wanted).map(|(shape, is_wanted)| if is_wanted { shape } else { &[0] }.into()).collect())
}

/// The work of so many `passes`, each as large as the forward one.
fn convolution_work(c: &Command, passes: i64) -> Option<CubeWork> {
    let places = if c.flag("transposed") { c.shape("input").ok()?.into() } else { convolved(c).ok()? };
    let products_in_each = passes * shape::numel(c.shape("weight").ok()?.get(1..)?);
    Some(CubeWork { sums: shape::numel(&places), products_in_each })
}
