//! Upsampling and grid sampling, and their gradients.

use super::prelude::*;
use crate::kernels::resize::{Anchor, Filter, antialiased, axis_map};
use crate::kernels::separable::Separable;

const PIXELS: Accepted = FLOATS | F64 | U8;

functions! {
    aclnnUpsampleNearest1dV2(x: In[PIXELS], size: Ints, w: f32, out: Out)
        |b| resize(b, x, size, NEAREST, &[w.into()], out);
    aclnnUpsampleNearest2dV2(x: In[PIXELS], size: Ints, h: f32, w: f32, out: Out)
        |b| resize(b, x, size, NEAREST, &[h.into(), w.into()], out);
    aclnnUpsampleNearest3d(x: In[PIXELS], size: Ints, d: f64, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, NEAREST, &[d, h, w], out);
    aclnnUpsampleNearestExact1d(x: In[PIXELS], size: Ints, w: f64, out: Out)
        |b| resize(b, x, size, NEAREST_EXACT, &[w], out);
    aclnnUpsampleNearestExact2d(x: In[PIXELS], size: Ints, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, NEAREST_EXACT, &[h, w], out);
    aclnnUpsampleNearestExact3d(x: In[PIXELS], size: Ints, d: f64, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, NEAREST_EXACT, &[d, h, w], out);
    aclnnUpsampleLinear1d(x: In[PIXELS], size: Ints, corners: bool, w: f64, out: Out)
        |b| resize(b, x, size, linear(corners), &[w], out);
    aclnnUpsampleBilinear2d(x: In[PIXELS], size: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, linear(corners), &[h, w], out);
    aclnnUpsampleTrilinear3d(x: In[PIXELS], size: Ints, corners: bool, d: f64, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, linear(corners), &[d, h, w], out);
    aclnnUpsampleBicubic2d(x: In[PIXELS], size: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, cubic(corners), &[h, w], out);
    aclnnUpsampleBilinear2dAA(x: In[PIXELS], size: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, smoothed(linear(corners)), &[h, w], out);
    aclnnUpsampleBicubic2dAA(x: In[PIXELS], size: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize(b, x, size, smoothed(cubic(corners)), &[h, w], out);

    aclnnUpsampleNearest1dBackward(grad: In[PIXELS], size: Ints, shape: Ints, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST, &[w], out);
    aclnnUpsampleNearest2dBackward(grad: In[PIXELS], size: Ints, shape: Ints, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST, &[h, w], out);
    aclnnUpsampleNearest3dBackward(grad: In[PIXELS], size: Ints, shape: Ints, d: f64, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST, &[d, h, w], out);
    aclnnUpsampleNearestExact1dBackward(grad: In[PIXELS], size: Ints, shape: Ints, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST_EXACT, &[w], out);
    aclnnUpsampleNearestExact2dBackward(grad: In[PIXELS], size: Ints, shape: Ints, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST_EXACT, &[h, w], out);
    aclnnUpsampleNearestExact3dBackward(grad: In[PIXELS], size: Ints, shape: Ints, d: f64, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], NEAREST_EXACT, &[d, h, w], out);
    aclnnUpsampleLinear1dBackward(grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], linear(corners), &[w], out);
    aclnnUpsampleBilinear2dBackwardV2(
        grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, h: f64, w: f64, out: Out,
    ) |b| resize_back(b, grad, [size, shape], linear(corners), &[h, w], out);
    aclnnUpsampleTrilinear3dBackward(
        grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, d: f64, h: f64, w: f64, out: Out,
    ) on BothDespiteManual |b| resize_back(b, grad, [size, shape], linear(corners), &[d, h, w], out);
    aclnnUpsampleBicubic2dBackward(grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], cubic(corners), &[h, w], out);
    aclnnUpsampleBilinear2dAABackward(
        grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, h: f64, w: f64, out: Out,
    ) |b| resize_back(b, grad, [size, shape], smoothed(linear(corners)), &[h, w], out);
    aclnnUpsampleBicubic2dAAGrad(grad: In[PIXELS], size: Ints, shape: Ints, corners: bool, h: f64, w: f64, out: Out)
        |b| resize_back(b, grad, [size, shape], smoothed(cubic(corners)), &[h, w], out);

    aclnnAffineGrid(theta: In[FLOATS], size: Ints, corners: bool, out: Out[FLOATS]) on BothDespiteManual |b| {
        let step = b.kernel("AffineGrid", &[theta]).ints(size).attr("align_corners", corners);
        b.give(&step.on_ai_cpu(true).result(theta.dtype, &out.shape)?, out)
    };
    aclnnGridSampler2D(x: In[REALS], grid: In[REALS], filter: i64, padding: i64, corners: bool, out: Out[REALS])
        |b| Sampling { count: 2, filter, padding, corners }.forward(b, x, grid, out);
    aclnnGridSampler3D(x: In[REALS], grid: In[REALS], filter: i64, padding: i64, corners: bool, out: Out[REALS])
        |b| Sampling { count: 3, filter, padding, corners }.forward(b, x, grid, out);
    aclnnGridSampler2DBackward(
        grad: In[REALS], x: In[REALS], grid: In[REALS], filter: i64, padding: i64, corners: bool, mask: Bools,
        dx: Option<Out>[REALS], dgrid: Option<Out>[REALS],
    ) |b| Sampling { count: 2, filter, padding, corners }.backward(b, [grad, x, grid], wanted(mask, [dx, dgrid])?);
    aclnnGridSampler3DBackward(
        grad: In[REALS], x: In[REALS], grid: In[REALS], filter: i64, padding: i64, corners: bool, mask: Bools,
        dx: Option<Out>[REALS], dgrid: Option<Out>[REALS],
    ) |b| Sampling { count: 3, filter, padding, corners }.backward(b, [grad, x, grid], wanted(mask, [dx, dgrid])?);
}

#[derive(Clone, Copy)]
struct Method {
    filter: Filter,
    anchor: Anchor,
    antialiases: bool,
}

const NEAREST: Method = Method { filter: Filter::Nearest, anchor: Anchor::Origin, antialiases: false };
const NEAREST_EXACT: Method = Method { anchor: Anchor::Edges, ..NEAREST };

fn linear(corners: bool) -> Method {
    Method { filter: Filter::Linear, anchor: if corners { Anchor::Corners } else { Anchor::Edges }, antialiases: false }
}

fn cubic(corners: bool) -> Method {
    Method { filter: Filter::Cubic, ..linear(corners) }
}

fn smoothed(method: Method) -> Method {
    Method { antialiases: true, ..method }
}

/// The map from `shape` to `size`, and the resized shape. A scale that is not positive stands for the ratio of sizes.
fn resizing(shape: &[usize], size: &[i64], method: Method, scales: &[f64]) -> Result<(Separable, Vec<usize>)> {
    let (size, count) = (sizes(size)?, scales.len());
    check!(shape.len() == count + 2 && size.len() == count, "it resizes {count} axes after the batch and the channels");
    check!(!shape[2..].contains(&0) && !size.contains(&0), "a resized axis must not be empty");
    let map = |axis: usize| {
        let (input, output) = (shape[2 + axis], size[axis]);
        let is_copied = input == output && method.filter != Filter::Cubic && !method.antialiases;
        let scale = Some(scales[axis]).filter(|scale| *scale > 0.0 && !is_copied);
        (if method.antialiases { antialiased } else { axis_map })(method.filter, method.anchor, input, output, scale)
    };
    Ok((Separable::new(shape, (0..count).map(map).collect())?, [&shape[..2], &size].concat()))
}

fn resize(b: &Builder, x: &Value, size: &[i64], method: Method, scales: &[f64], out: &Value) -> Result {
    let (maps, shape) = resizing(&x.shape, size, method, scales)?;
    let is_upcast = !b.on_950() && method.filter == Filter::Linear && scales.len() == 3;
    let x = b.cast(x, if is_upcast { Float32 } else { x.dtype });
    b.give(&b.own("Upsample", &[&x], move |call| maps.apply(call)).result(x.dtype, &shape)?, out)
}

/// A 910B sums in a float32 tensor, with a cast on each side.
fn resize_back(
    b: &Builder,
    grad: &Value,
    [size, shape]: [&[i64]; 2],
    method: Method,
    scales: &[f64],
    out: &Value,
) -> Result {
    let shape = sizes(shape)?;
    let (maps, resized) = resizing(&shape, size, method, scales)?;
    expect("gradOut", grad, &resized)?;
    let grad = b.cast(grad, if b.on_950() { grad.dtype } else { Float32 });
    let step = b.own("UpsampleGrad", &[&grad], move |call| maps.apply_transposed(call.input(0)?));
    b.give(&step.result(grad.dtype, &shape)?, out)
}

struct Sampling {
    /// The axes that are sampled.
    count: usize,
    filter: i64,
    padding: i64,
    corners: bool,
}

impl Sampling {
    /// The shape of the samples.
    fn shape(&self, x: &Value, grid: &Value) -> Result<Vec<usize>> {
        let rank = self.count + 2;
        let fits = x.rank() == rank
            && grid.rank() == rank
            && grid.shape[0] == x.shape[0]
            && grid.shape[rank - 1] == self.count;
        check!(fits, "the grid must have the input's batch, {rank} axes and {} coordinates", self.count);
        Ok([&x.shape[..2], &grid.shape[1..rank - 1]].concat())
    }

    /// The 910B's kernels want each of `images` with its channels last.
    fn kernel<'b>(&self, b: &'b Builder, op: &'static str, images: &[&Value], grid: &Value) -> Result<Step<'b>> {
        let named = |names: [&'static str; 3], code: i64| names.get(code as usize).copied();
        let modes = named(["bilinear", "nearest", "bicubic"], self.filter)
            .zip(named(["zeros", "border", "reflection"], self.padding));
        let (filter, padding) = modes.ok_or_else(|| invalid!("interpolationMode and paddingMode must be 0, 1 or 2"))?;
        let step = images.iter().fold(b.kernel(op, &[]), |step, image| step.input(&b.dense(image)));
        images.iter().for_each(|image| charge_transpose(b, image));
        Ok(step
            .input(grid)
            .attr("interpolation_mode", filter)
            .attr("padding_mode", padding)
            .attr("align_corners", self.corners))
    }

    fn forward(&self, b: &Builder, x: &Value, grid: &Value, out: &Value) -> Result {
        let (op, shape) = (if self.count == 2 { "GridSampler2D" } else { "GridSampler3D" }, self.shape(x, grid)?);
        b.give(&self.kernel(b, op, &[x], grid)?.result(x.dtype, &shape)?, out)
    }

    fn backward(&self, b: &Builder, [grad, x, grid]: [&Value; 3], outs: [Option<&Value>; 2]) -> Result {
        expect("gradOutput", grad, &self.shape(x, grid)?)?;
        let op = if self.count == 2 { "GridSampler2DGrad" } else { "GridSampler3DGrad" };
        let results =
            self.kernel(b, op, &[grad, x], grid)?.results([(x.dtype, &x.shape), (grid.dtype, &grid.shape)])?;
        outs[0].inspect(|dx| charge_transpose(b, dx));
        b.give_wanted(&results, &outs)
    }
}

fn charge_transpose(b: &Builder, image: &Value) {
    if !b.on_950() {
        b.charge("Transpose", Purpose::HiddenConversion, 2 * image.len() * image.dtype.size());
    }
}
