//! What each kernel's `check_supported` turns down although its rows allow it, and so leaves to the AI CPU.

use super::Plan;
use crate::catalog::Family;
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
        "Cast" => plan.outputs().next().map(|result| takes_cast(plan.family, dtype, result.operand.dtype)),
        _ => None,
    };
    is_taken == Some(false)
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
