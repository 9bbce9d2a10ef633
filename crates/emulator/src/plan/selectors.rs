//! The conditions on shapes under which the vendor's format selectors offer a row or a layout.

use super::{Plan, Port};
use crate::catalog::Layout::{self, FractalNz, FractalZ, FractalZ3d, Nc1hwc0, Ndc1hwc0};
use crate::catalog::{Attr, Condition};
use crate::tensor::DType;

pub(super) fn holds(plan: &Plan, condition: Condition) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Tiled => is_tiled_norm(plan),
        Condition::Untiled => !is_tiled_norm(plan),
    }
}

fn is_last_axis(x: &Port, axis: i64) -> bool {
    axis == -1 || axis == x.rank() as i64 - 1
}

fn has_whole_tiles(x: &Port) -> bool {
    x.operand.shape.last_chunk::<2>().is_some_and(|sizes| sizes.iter().all(|size| size.is_multiple_of(16)))
}

fn is_tiled_norm(plan: &Plan) -> bool {
    let x = &plan.ports[0];
    let Some(&[rows, width]) = x.operand.shape.last_chunk() else { return false };
    let has_vector_gamma = plan.inputs().any(|port| plan.slot_name(port) == "gamma" && port.rank() <= 1);
    // The oldest of these op types masks the end of a row itself.
    let masks = plan.op.name == "LayerNorm" && is_last_axis(x, plan.command.int("begin_norm_axis").unwrap_or(0));
    has_vector_gamma && width < 4096 && rows.is_multiple_of(16) && (masks || width.is_multiple_of(16))
}

pub(super) fn softmax_takes_fractals(plan: &Plan) -> bool {
    let x = &plan.ports[0];
    let along_rows = match plan.command.attrs.get("axes") {
        Some(Attr::Ints(axes)) => axes.iter().all(|axis| is_last_axis(x, *axis)),
        _ => true,
    };
    along_rows
        && match x.operand.shape[..] {
            [rows, _] => rows > 1 && x.kernel_dtype == DType::Float16,
            [.., rows, _] => rows >= 5,
            _ => false,
        }
}

/// Whether an elementwise op's selector withholds a layout that the rule for broadcasts would allow.
pub(super) fn withholds(plan: &Plan, layout: Layout) -> bool {
    let Some(result) = plan.ports.last() else { return true };
    let (aligned, has_scalar) = (result.is_aligned(layout), plan.inputs().any(Port::is_scalar));
    match (plan.op.name, layout) {
        ("Axpy" | "Addcmul" | "Addcdiv" | "Select", Ndc1hwc0 | FractalZ3d) => true,
        ("Reciprocal", Ndc1hwc0 | FractalNz) => true,
        ("Reciprocal", _) => !aligned,
        ("Add" | "Mul", Ndc1hwc0) => has_scalar,
        ("Add" | "Mul", FractalZ3d) => true,
        ("Add" | "Mul", FractalZ) if !has_scalar => true,
        ("Add", Nc1hwc0 | FractalZ) => plan.ports[0].is_scalar() && !aligned,
        ("Add" | "Mul", _) => false,
        ("RealDiv", _) => !aligned && !plan.ports[1].is_scalar(),
        ("Axpy", FractalNz) => has_scalar,
        ("Axpy", Nc1hwc0) if !has_scalar => !axpy_broadcasts_blocks(&plan.ports[0], &plan.ports[1]),
        _ => has_scalar && !aligned,
    }
}

fn axpy_broadcasts_blocks(a: &Port, b: &Port) -> bool {
    let shares = |axis| a.operand.shape.get(axis) == b.operand.shape.get(axis);
    let has_pattern = [0, 2, 3].into_iter().any(shares) || has_whole_tiles(a) != has_whole_tiles(b);
    a.operand.shape == b.operand.shape || (a.is_aligned(Nc1hwc0) && has_pattern)
}
