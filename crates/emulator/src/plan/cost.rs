//! The kernels that a command runs, and the bytes and arithmetic of each.

use super::{Plan, Port, Role};
use crate::catalog::{Family, Layout};
use crate::tensor::DType;
use crate::trace::{CubeMode, Purpose, Work};

/// Op types that only rearrange or copy.
const MOVERS: [&str; 5] = ["Transpose", "AsStrided", "ViewCopy", "Reshape", "TensorMove"];
/// Op types that read only as much as they write.
const SELECTORS: [&str; 4] = ["Slice", "StridedSlice", "AsStrided", "GatherV2"];
/// Op types that take only the shape of their input.
const FILLERS: [&str; 2] = ["OnesLike", "ZerosLike"];

pub(super) fn work(plan: &Plan) -> Vec<Work> {
    if let (Role::Conversion, [source, target]) = (plan.role, &plan.ports[..]) {
        let mut steps: Vec<_> = conversions(source, target.operand.layout()).collect();
        if steps.is_empty() {
            steps.push(2 * source.stored_bytes() as u64);
        }
        return steps.into_iter().map(|bytes| Work::moving(Purpose::Layout, bytes)).collect();
    }
    let mut work = Vec::new();
    for port in plan.ports.iter().filter(|port| port.on_device()) {
        let again = is_reblocked(plan, port).then(|| 2 * port.stored_bytes() as u64);
        let converted = conversions(port, port.kernel_layout).chain(again);
        work.extend(converted.map(|bytes| Work::moving(Purpose::HiddenConversion, bytes)));
        if port.kernel_dtype != port.operand.dtype {
            let both = (port.kernel_dtype.size() + port.operand.dtype.size()) as u64;
            work.push(Work::moving(Purpose::HiddenCast, elements(port, port.kernel_layout) * both));
        }
    }
    let purpose = if MOVERS.contains(&plan.op.name) { Purpose::Layout } else { Purpose::Compute };
    work.push(Work {
        purpose,
        bytes: traffic(plan),
        flops: flops(plan).unwrap_or(0),
        cube: cube_mode(plan),
        busiest: None,
    });
    work
}

/// The bytes moved by each kernel that it takes to go between the port's storage and `layout`, by way of plain.
pub(super) fn conversions(port: &Port, layout: Layout) -> impl Iterator<Item = u64> {
    let held = port.operand.layout();
    let needed = held != layout && port.on_device() && !port.is_mask;
    let steps = [held, layout].into_iter().filter(move |side| needed && *side != Layout::Plain);
    steps.map(|side| (elements(port, side) + port.operand.len() as u64) * port.operand.dtype.size() as u64)
}

/// Whether the kernel's blocks differ from those that ACL can describe under the same name: the 910B's cube takes
/// float32 in blocks of 8, and a grouped filter is stored group by group.
fn is_reblocked(plan: &Plan, port: &Port) -> bool {
    let narrow = plan.family == Family::Ascend910B
        && plan.inputs().any(|port| port.kernel_dtype == DType::Float32 && port.rank() > 1);
    let grouped = plan.op.name.starts_with("Depthwise") || plan.command.int("groups").is_some_and(|groups| groups > 1);
    let is_filter = matches!(port.kernel_layout, Layout::FractalZ | Layout::FractalZ3d);
    plan.role.is_cube() && port.stays_blocked() && (narrow || (grouped && is_filter))
}

fn elements(port: &Port, layout: Layout) -> u64 {
    let blocking = port.blocking(layout);
    blocking.map_or(port.operand.len(), |blocking| blocking.storage_shape.iter().product()) as u64
}

fn traffic(plan: &Plan) -> u64 {
    let bytes = |port: &Port| elements(port, port.kernel_layout) * port.kernel_dtype.size() as u64;
    let written: u64 = plan.written().map(bytes).sum();
    match plan.op.name {
        name if SELECTORS.contains(&name) => 2 * written,
        name if FILLERS.contains(&name) => written,
        "ViewCopy" => plan.ports.get(4).map_or(0, |source| 2 * bytes(source)),
        _ => written + plan.inputs().filter(|port| port.on_device()).map(bytes).sum::<u64>(),
    }
}

fn flops(plan: &Plan) -> Option<u64> {
    let port = |position: Option<usize>| plan.ports.get(position.unwrap_or(plan.ports.len() - 1));
    let (results, terms) = match plan.role {
        Role::Convolution { data, filter } => {
            let first_summed = if plan.op.name.starts_with("Depthwise") { 2 } else { 1 };
            (port(data)?, port(filter)?.operand.shape.get(first_summed..)?.iter().product())
        }
        Role::MatMul => (port(None)?, *plan.ports[0].operand.shape.get(plan.summed_axis(&plan.ports[0]))?),
        Role::Attention => {
            let sequence_axis = plan.command.text("input_layout")?.find('S')?;
            // The gradient computes the scores again, and then four more products.
            let products = if plan.op.name.ends_with("Grad") { 5 } else { 2 };
            (port(Some(0))?, port(Some(1))?.operand.shape.get(sequence_axis)?.saturating_mul(products))
        }
        _ => return None,
    };
    Some((2 * results.operand.len() as u64).saturating_mul(terms as u64))
}

/// The first generation's cube has no float32, and so no rate for it.
fn cube_mode(plan: &Plan) -> CubeMode {
    let multiplies = plan.role.is_cube() || plan.role == Role::Attention;
    let mut factors = plan.inputs().filter(|port| port.kernel_dtype.is_float()).take(2);
    let wide = multiplies && plan.family == Family::Ascend910B && factors.any(|it| it.kernel_dtype == DType::Float32);
    match (wide, plan.hf32) {
        (false, _) => CubeMode::Half,
        (true, true) => CubeMode::Hf32,
        (true, false) => CubeMode::Float32,
    }
}
