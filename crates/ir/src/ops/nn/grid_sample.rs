//! Sampling a map at the points of a grid.

use super::arguments::{floating, joined, masked, ranked, typed, zeros};
use crate::{Args, Builder, Call, DType, Graph, OpDef, Result, TensorType, Types, Value, Values, args, check};

const INTERPOLATIONS: [&str; 3] = ["bilinear", "nearest", "bicubic"];
const PADDINGS: [&str; 3] = ["zeros", "border", "reflection"];

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, \
             bool align_corners)",
            |b, call| forward(b, call, 4),
        ),
        OpDef::composite(
            "aten.grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, \
             bool align_corners)",
            |b, call| forward(b, call, 5),
        ),
        OpDef::composite(
            "aten.grid_sampler_2d_backward(Tensor grad_output, Tensor input, Tensor grid, int interpolation_mode, \
             int padding_mode, bool align_corners, bool[] output_mask)",
            |b, call| backward(b, call, 4),
        )
        .backward(),
        OpDef::composite(
            "aten.grid_sampler_3d_backward(Tensor grad_output, Tensor input, Tensor grid, int interpolation_mode, \
             int padding_mode, bool align_corners, bool[] output_mask)",
            |b, call| backward(b, call, 5),
        )
        .backward(),
        OpDef::primitive(
            "prim.grid_sample(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, \
             bool align_corners)",
            sampled,
            |b, call, types| {
                let volumetric = types[0].rank() - 4;
                if b.uses_aclnn() {
                    let args = Args::of(call);
                    return b.ascend(["aclnnGridSampler2D", "aclnnGridSampler3D"][volumetric], args, &types[0]);
                }
                b.ascend(["GridSampler2D", "GridSampler3D"][volumetric], vendor_args(call), &types[0])
            },
        )
        .gradient_by("prim.grid_sample_backward"),
        OpDef::primitive(
            "prim.grid_sample_backward(Tensor grad_output, Tensor input, Tensor grid, int interpolation_mode, \
             int padding_mode, bool align_corners)",
            |g, call| {
                typed(g, call, "grad_output", &sampled(g, call)?)?;
                Ok(["input", "grid"].into_iter().map(|name| g.ty(call.tensor(name)).clone()).collect::<Types>())
            },
            |b, call, types| {
                if b.ty(call.operand()).numel() == 0 {
                    return types.iter().map(|ty| zeros(b, ty)).collect();
                }
                let volumetric = types[0].rank() - 4;
                if b.uses_aclnn() {
                    let args = Args::new(call.args().chain([[b.is_read(0), true][..].into()]).collect(), Vec::new());
                    return b.ascend_many(
                        ["aclnnGridSampler2DBackward", "aclnnGridSampler3DBackward"][volumetric],
                        args,
                        types,
                    );
                }
                b.ascend_many(["GridSampler2DGrad", "GridSampler3DGrad"][volumetric], vendor_args(call), types)
            },
        )
        .backward(),
    ]
}

fn sampled(g: &Graph, call: &Call) -> Result<TensorType> {
    let (input, grid) = (g.ty(ranked(g, call, "input", 4..=5)?), g.ty(call.tensor("grid")));
    let axes = input.rank() - 2;
    check!(!input.shape[2..].contains(&0), "input", "must have no empty spatial axis, but is {input}");
    let fits = grid.rank() == input.rank() && grid.shape[0] == input.shape[0] && grid.shape[axes + 1] == axes as i64;
    check!(fits, "grid", "must be [{}, .., {axes}] with {} axes, but is {grid}", input.shape[0], axes + 2);
    let (interpolation, padding) = (call.int("interpolation_mode"), call.int("padding_mode"));
    let last = if axes == 2 { 2 } else { 1 };
    check!((0..=last).contains(&interpolation), "interpolation_mode", "must be in [0, {last}], not {interpolation}");
    check!((0..=2).contains(&padding), "padding_mode", "must be in [0, 2], not {padding}");
    Ok(input.with_shape(joined(&input.shape[..2], &grid.shape[1..=axes])))
}

/// The arguments of the primitive. It runs in float32, since half precision cannot place a point within a pixel.
fn widened(b: &mut Builder, call: &Call, rank: usize) -> Result<Args> {
    let (input, grid) = (ranked(b, call, "input", rank..=rank)?, floating(b, call, "grid")?);
    check!(b.dtype(grid) == b.dtype(input), "grid", "must be {}, not {}", b.dtype(input), b.dtype(grid));
    let mut args = args![];
    for operand in call.operands() {
        args.positional.push(b.cast(operand, DType::F32)?.into());
    }
    args.positional.extend(["interpolation_mode", "padding_mode", "align_corners"].map(|name| call.arg(name).clone()));
    Ok(args)
}

fn forward(b: &mut Builder, call: &Call, rank: usize) -> Result<Value> {
    let args = widened(b, call, rank)?;
    let y = b.op("prim.grid_sample", args)?;
    b.cast(y, b.dtype(call.operand()))
}

fn backward(b: &mut Builder, call: &Call, rank: usize) -> Result<Values> {
    let (args, dtype) = (widened(b, call, rank)?, b.dtype(call.tensor("input")));
    let grads = b.call("prim.grid_sample_backward", args)?;
    let mut results = masked(b, call, "output_mask", 2, |b, position| b.cast(grads[position], dtype))?;
    // ATen gives the grid's gradient whatever the mask says.
    results[1] = b.cast(grads[1], dtype)?;
    Ok(results)
}

fn vendor_args(call: &Call) -> Args {
    let mut args = args![;
        interpolation_mode = INTERPOLATIONS[call.int("interpolation_mode") as usize],
        padding_mode = PADDINGS[call.int("padding_mode") as usize], align_corners = call.flag("align_corners"),
    ];
    args.positional.extend(call.operands().map(Into::into));
    args
}
