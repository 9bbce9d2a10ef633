//! Picks the engine, and the dtypes that its kernel computes in.

use super::{Plan, Port, Precision, Role, selectors, support};
use crate::catalog::{Arity, CoreKernel, Family, Pattern, Row};
use crate::fault::{Result, ensure, fault};
use crate::tensor::DType;

/// How far a kernel's dtypes are from the command's, from nearest to furthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    WiderFloat,
    Halved,
    OtherInteger,
}

pub(super) fn choose(plan: &mut Plan, precision: Precision) -> Result {
    let excluded = plan.command.text("_exclude_engines") == Some("AiCore");
    let strict = plan.command.is_strict();
    let declined = support::is_declined(plan) && (strict || cpu_takes(plan));
    let core = plan.op.core(plan.family).filter(|_| !excluded && !declined);
    ensure!(!(strict && core.is_some_and(|core| core.is_unbacked)), OP_NOT_FOUND, "this chip has no such kernel");
    let wants_half = precision == Precision::ForceHalf || (precision == Precision::AllowHalf && plan.role.is_cube());
    let wants_half = wants_half && plan.role != Role::Conversion && plan.op.name != "Cast";

    let fits =
        || core.into_iter().flat_map(|core| rows(plan, core)).filter_map(|row| Some((fit(plan, row, precision)?, row)));
    let nearest = fits().min_by_key(|(fit, _)| *fit);
    let exact = nearest.is_some_and(|((fit, _), _)| fit == Fit::Exact) || core.is_some_and(|core| unlisted(plan, core));
    let halved = || fits().filter(|((fit, _), row)| *fit == Fit::Halved && halves_all_inputs(plan, row));
    let may_downcast = wants_half && (exact || !strict);
    let halved = if may_downcast { halved().min_by_key(|(fit, _)| *fit) } else { None };

    let row = match nearest {
        _ if halved.is_some() => halved.map(|(_, row)| row),
        _ if exact => None,
        Some(((fit, _), row)) if !strict && (fit < Fit::OtherInteger || !cpu_takes(plan)) => Some(row),
        _ if cpu_takes(plan) => {
            plan.on_ai_cpu = true;
            None
        }
        _ if !strict && core.is_some_and(|core| core.is_rewritten) && rewrite_takes(plan) => None,
        _ => {
            let dtypes: Vec<_> = plan.ports.iter().map(|port| port.operand.dtype.name()).collect();
            return Err(fault!(
                UNSUPPORTED_DATA_TYPE,
                "this chip has no kernel for {} in these shapes",
                dtypes.join(", ")
            ));
        }
    };
    for port in &mut plan.ports {
        if let Some((dtype, _)) = row.and_then(|row| row.cells[port.slot]).filter(|_| !takes_any_dtype(port)) {
            port.kernel_dtype = dtype;
        }
    }
    Ok(())
}

/// The rows that are offered for the command's shapes.
pub(super) fn rows<'a>(plan: &Plan, core: &'a CoreKernel) -> impl Iterator<Item = &'a Row> {
    core.rows.iter().chain(&core.twin_rows).filter(|row| selectors::holds(plan, row.condition))
}

/// Whether `row` computes in the dtypes that have been chosen.
pub(super) fn has_chosen_dtypes(plan: &Plan, row: &Row) -> bool {
    plan.ports
        .iter()
        .all(|port| takes_any_dtype(port) || row.cells[port.slot].is_none_or(|cell| cell.0 == port.kernel_dtype))
}

/// Constant shapes and axes are converted when compiling, and masks never are.
fn takes_any_dtype(port: &Port) -> bool {
    port.is_mask || (!port.on_device() && matches!(port.operand.dtype, DType::Int32 | DType::Int64))
}

/// The furthest cast that reaching `row` takes, and how many casts there are. `None` if it cannot be reached.
fn fit(plan: &Plan, row: &Row, precision: Precision) -> Option<(Fit, usize)> {
    plan.ports.iter().try_fold((Fit::Exact, 0), |(worst, casts), port| {
        let given = port.operand.dtype;
        let fit = match row.cells[port.slot].map_or(given, |cell| cell.0) {
            wanted if wanted == given || port.is_mask => return Some((worst, casts)),
            wanted if takes_any_dtype(port) && !wanted.is_float() => return Some((worst, casts)),
            _ if plan.op.name == "Cast" => return None,
            DType::Float32 if given.is_float() => Fit::WiderFloat,
            DType::Float16 if given == DType::Float32 && precision != Precision::Keep => Fit::Halved,
            wanted if !given.is_float() && !wanted.is_float() && wanted.size() >= given.size().min(4) => {
                Fit::OtherInteger
            }
            _ => return None,
        };
        Some((worst.max(fit), casts + 1))
    })
}

fn halves_all_inputs(plan: &Plan, row: &Row) -> bool {
    // A bias may stay in float32.
    let mut tensors = plan.inputs().filter(|port| port.operand.dtype.is_float() && plan.slot_name(port) != "bias");
    tensors.all(|port| row.cells[port.slot].is_none_or(|cell| cell.0 == DType::Float16))
}

/// Whether a kernel takes the dtypes although its rows cannot say so: a selector's rows cover floats at most.
fn unlisted(plan: &Plan, core: &CoreKernel) -> bool {
    let no_floats = plan.ports.iter().all(|port| !port.operand.dtype.is_float());
    let silent = rows(plan, core).next().is_none() || (core.pattern == Some(Pattern::Selector) && no_floats);
    silent && prototype_takes(plan)
}

/// Whether the prototype lists the dtypes, and an AI Core can compute in them.
fn prototype_takes(plan: &Plan) -> bool {
    floats_agree(plan) && plan.ports.iter().all(|port| port.operand.dtype != DType::Float64 && takes(plan, port, &[]))
}

/// The pass that rewrites an op does not read the scalars that torch_npu gives for absent inputs.
fn rewrite_takes(plan: &Plan) -> bool {
    let mut read =
        plan.ports.iter().filter(|port| !(plan.slot(port).arity == Arity::Optional && port.operand.len() == 1));
    floats_agree(plan) && read.all(|port| port.operand.dtype != DType::Float64 && takes(plan, port, &[]))
}

fn cpu_takes(plan: &Plan) -> bool {
    let Some(cpu) = &plan.op.cpu else { return false };
    let listed = plan.ports.iter().all(|port| takes(plan, port, cpu.get(port.slot).map_or(&[], Vec::as_slice)));
    listed && floats_agree(plan)
}

/// The lists are per slot, and leave unsaid that arithmetic takes one floating-point type.
fn floats_agree(plan: &Plan) -> bool {
    // The cube may add and return float32.
    let mut floats = plan
        .ports
        .iter()
        .filter(|port| plan.role != Role::MatMul || port.position < 2)
        .map(|port| port.operand.dtype)
        .filter(|dtype| dtype.is_float());
    let first = floats.next();
    let arithmetic = matches!(plan.role, Role::Elementwise | Role::MatMul | Role::Reduction) && plan.op.name != "Cast";
    !arithmetic || !plan.command.is_strict() || floats.all(|dtype| Some(dtype) == first)
}

/// Whether the port's dtype is in `listed`, or in the prototype's list if that is empty.
fn takes(plan: &Plan, port: &Port, listed: &[DType]) -> bool {
    let listed = if listed.is_empty() { &plan.slot(port).dtypes } else { listed };
    let dtype = port.operand.dtype;
    let on_chip = dtype != DType::BFloat16 || plan.family != Family::Ascend910;
    // torch_npu gives dropout's probability the dtype of the data, which only the prototype lists.
    let is_host_scalar = !port.on_device() && port.operand.len() == 1;
    let is_converted = is_host_scalar && !plan.command.is_strict() && plan.slot(port).dtypes.contains(&dtype);
    on_chip && (listed.is_empty() || listed.contains(&dtype) || takes_any_dtype(port) || is_converted)
}
