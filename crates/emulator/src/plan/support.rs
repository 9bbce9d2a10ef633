//! What each kernel's `check_supported` turns down although its rows allow it, and so leaves to the AI CPU.

use super::Plan;
use crate::catalog::{Attr, Family};
use crate::tensor::DType::{self, BFloat16, Bool, Float16, Float32, Int8, Int16, Int32, Int64, UInt8};

/// Whether the AI Core's kernel turns the command down. One that is malformed is left to the kernel to refuse.
pub(super) fn is_declined(plan: &Plan) -> bool {
    let dtype = plan.ports[0].operand.dtype;
    let is_taken = match plan.op.name {
        // It takes only shapes that are unknown when compiling.
        "ScatterElements" => Some(false),
        "UnsortedSegmentMax" | "UnsortedSegmentMin" => Some(matches!(dtype, Float16 | Float32 | Int32)),
        "PadV3" => {
            let is_constant = plan.command.text("mode").is_none_or(|mode| mode == "constant");
            Some(
                matches!(dtype, Float16 | BFloat16 | Float32 | Int32) || (is_constant && matches!(dtype, Int8 | UInt8)),
            )
        }
        "PadV3Grad" => takes_pad_grad(plan),
        "StridedSlice" => plan.command.host_ints(3).map(|steps| steps.iter().all(|step| *step > 0)),
        "StridedSliceGrad" => takes_slice_grad(plan),
        "GatherElements" => takes_gather(plan),
        "GatherV2" => is_slow_lookup(plan).map(|is_slow| !is_slow),
        "InplaceIndexAdd" => Some(plan.inputs().all(|port| plan.slot_name(port) != "alpha") || scales(plan, dtype)),
        "GridSampler2D" => Some(is_among(plan, "interpolation_mode", &["bilinear", "bicubic"])),
        "GridSampler3D" => Some(
            is_among(plan, "interpolation_mode", &["bilinear"]) && is_among(plan, "padding_mode", &["zeros", "border"]),
        ),
        "AvgPoolV2" => takes_average(plan),
        // The selectors of these two offer no such rows.
        "Sort" => Some(dtype.is_float()),
        "Select" => plan.ports.get(1).map(|values| values.operand.dtype != Bool),
        "Cast" => plan.outputs().next().map(|result| takes_cast(plan.family, dtype, result.operand.dtype)),
        _ => None,
    };
    is_taken == Some(false)
}

/// Whether an attribute is one of `options`, the first of which is its default.
fn is_among(plan: &Plan, name: &str, options: &[&str]) -> bool {
    plan.command.text(name).is_none_or(|text| options.contains(&text))
}

/// Whether the chip can multiply a vector of this dtype by a scalar.
fn scales(plan: &Plan, dtype: DType) -> bool {
    matches!(dtype, Float16 | BFloat16 | Float32)
        || (plan.family == Family::Ascend910B && matches!(dtype, Int16 | Int32))
}

/// The first generation's kernel names a few shapes for which the AI CPU is faster.
fn is_slow_lookup(plan: &Plan) -> Option<bool> {
    let (table, indices) = (&plan.ports[0].operand.shape[..], &plan.ports.get(1)?.operand.shape[..]);
    let is_listed = matches!(table, [7709 | 17191, 512]) && matches!(indices, [1] | [128] | [64, 128]);
    Some(plan.family == Family::Ascend910 && is_listed)
}

/// The cube computes it, as a convolution.
fn takes_average(plan: &Plan) -> Option<bool> {
    let spatial = |name: &str| match plan.command.attrs.get(name)? {
        Attr::Ints(values) => values.last_chunk::<2>().copied(),
        _ => None,
    };
    let ([height, width], strides) = (spatial("ksize")?, spatial("strides")?);
    let has_small_divisor = (0..=255).contains(&plan.command.int("divisor_override").unwrap_or(0));
    Some(height.saturating_mul(width) <= 255 && strides.iter().all(|stride| *stride <= 63) && has_small_divisor)
}

fn takes_slice_grad(plan: &Plan) -> Option<bool> {
    let (shape, steps) = (plan.command.host_ints(0)?, plan.command.host_ints(3)?);
    Some(shape.iter().zip(steps).all(|(size, step)| step > 0 && size % step == 0))
}

fn takes_pad_grad(plan: &Plan) -> Option<bool> {
    let grad = &plan.ports[0].operand;
    let &[height, width] = grad.shape.last_chunk()?;
    let (most_rows, most_columns) = match (plan.family, grad.dtype) {
        (Family::Ascend910, Float32) => (960, 1920),
        (Family::Ascend910, Float16) => (1920, 3840),
        (Family::Ascend910B, Float32) => (800, 1500),
        (Family::Ascend910B, Float16) => (1600, 3000),
        _ => (usize::MAX, usize::MAX),
    };
    let folds = plan.command.text("mode").is_none_or(|mode| matches!(mode, "reflect" | "edge"));
    Some(folds && grad.shape.len() <= 4 && height <= most_rows && width <= most_columns)
}

/// Many indices into a large tensor are taken only along its last axis, and only if rows fit a core's buffer.
fn takes_gather(plan: &Plan) -> Option<bool> {
    let (x, index) = (&plan.ports[0].operand, &plan.ports.get(1)?.operand);
    let (size, index_size) = (x.dtype.size(), index.dtype.size());
    if x.len() * size < 3000 << 10 || index.len() < 2048 {
        return Some(true);
    }
    let ((&width, rows), (&picks, index_rows)) = (x.shape.split_last()?, index.shape.split_last()?);
    if ![-1, rows.len() as i64].contains(&plan.command.int("dim").unwrap_or(0)) {
        return Some(false);
    }
    let buffer = if plan.family == Family::Ascend910 { 254 << 10 } else { 190 << 10 };
    let (block, row_bytes) = (32 / size.min(index_size), width * size + picks * (size + index_size));
    if rows != index_rows {
        return Some(picks >= block && row_bytes < buffer);
    }
    let has_instruction = plan.family == Family::Ascend910B && matches!(x.dtype, Float16 | BFloat16);
    let rows_at_once = (1..=block).find(|rows| (rows * picks).is_multiple_of(block))?;
    let fits_in_slices = rows_at_once == 1 && width * size <= buffer / 2;
    let fits_whole = rows_at_once * row_bytes < buffer || (has_instruction && row_bytes + picks * index_size < buffer);
    Some(fits_whole || fits_in_slices)
}

fn takes_cast(family: Family, source: DType, target: DType) -> bool {
    // The 910A runs an older kernel, unless the cast is of int64.
    let is_older = family == Family::Ascend910 && source != Int64 && target != Int64;
    let targets: &[DType] = match (source, is_older) {
        (Float16, _) => &[Float32, BFloat16, Int64, Int32, Int16, Int8, UInt8, Bool],
        (Float32, true) => &[Float16, Int32],
        (Float32, false) => &[Float16, BFloat16, Int64, Int32, UInt8, Bool],
        (BFloat16, _) => &[Float32, Float16, Int32, Int8, UInt8, Bool],
        (Int8 | Bool, true) => &[Float32, Float16, Int32, UInt8],
        (Int8 | Bool, false) => &[Float32, Float16, BFloat16, Int64, Int32, Int8, UInt8, Bool],
        (UInt8, _) => &[Float32, Float16, BFloat16, Int64, Int32],
        (Int16, _) => &[Float16],
        (Int32, _) => &[Float32, Float16, BFloat16, Int64, Int8, UInt8, Bool],
        (Int64, _) => &[Float32, Float16, BFloat16, Int32, UInt8, Bool],
        _ => &[],
    };
    targets.contains(&target)
}
