//! Picks, among the layouts that a kernel offers, those that need the fewest bytes converted.

use super::{Plan, Port, Role, cost, dtypes, selectors};
use crate::catalog::Layout::{self, FractalNz, FractalZ, FractalZ3d, Nc1hwc0, Ndc1hwc0, Plain};
use crate::catalog::{CoreKernel, Family, Pattern, Row};
use crate::fault::{Result, ensure};
use crate::layout::lanes;

/// A layout for each port.
type Choice = Vec<Layout>;

const BLOCKED: [Layout; 5] = [Nc1hwc0, Ndc1hwc0, FractalZ, FractalZ3d, FractalNz];

pub(super) fn choose(plan: &mut Plan) -> Result {
    if plan.role == Role::Conversion {
        return check_conversion(plan);
    }
    let offered = match plan.op.core(plan.family).filter(|_| !plan.on_ai_cpu) {
        Some(core) => offers(plan, core),
        None => Vec::new(),
    };
    let moved = |choice: &Choice| -> u64 {
        plan.ports.iter().zip(choice).flat_map(|(port, &layout)| cost::conversions(port, layout)).sum()
    };
    let best = offered.into_iter().min_by_key(moved).unwrap_or_else(|| uniform(plan, Plain));
    plan.ports.iter_mut().zip(best).for_each(|(port, layout)| port.kernel_layout = layout);
    Ok(())
}

fn offers(plan: &Plan, core: &CoreKernel) -> Vec<Choice> {
    let by_rule = core.pattern.is_some()
        || dtypes::rows(plan, core).flat_map(|row| &row.cells).flatten().any(|cell| cell.1 == Layout::Any);
    let has_mask = plan.ports.iter().any(|port| port.is_mask);
    let with_plain = |blocked: &dyn Fn(Layout) -> Option<Choice>| {
        let stored = |layout: &Layout| plan.ports.iter().any(|port| port.operand.layout() == *layout);
        [uniform(plan, Plain)].into_iter().chain(BLOCKED.into_iter().filter(stored).filter_map(blocked)).collect()
    };
    match plan.role {
        Role::MatMul => matmul(plan),
        Role::Elementwise if by_rule && !has_mask => with_plain(&|layout| elementwise(plan, core, layout)),
        Role::Reduction if by_rule => with_plain(&|layout| reduction(plan, layout)),
        Role::Cut => with_plain(&|layout| cut(plan, layout)),
        _ => {
            let of_row = |row: &Row| {
                let cell =
                    |port: &Port| row.cells[port.slot].map(|cell| cell.1).filter(|layout| *layout != Layout::Any);
                plan.ports.iter().map(|port| cell(port).unwrap_or(Plain)).collect::<Choice>()
            };
            if matches!(plan.role, Role::Convolution { .. }) {
                // The first row is all blocks. Those that differ apply only where a selector says so.
                return dtypes::rows(plan, core).map(of_row).take(1).collect();
            }
            let rows = dtypes::rows(plan, core).filter(|row| dtypes::has_chosen_dtypes(plan, row));
            let all: Vec<_> = rows.map(of_row).collect();
            let fitting: Vec<_> = all.iter().filter(|choice| fits(plan, choice)).cloned().collect();
            if fitting.is_empty() { all } else { fitting }
        }
    }
}

/// `layout` for every tensor on the device.
fn uniform(plan: &Plan, layout: Layout) -> Choice {
    plan.ports.iter().map(|port| if port.on_device() { layout } else { Plain }).collect()
}

fn rank_of(layout: Layout) -> Option<usize> {
    match layout {
        Nc1hwc0 | FractalZ => Some(4),
        Ndc1hwc0 | FractalZ3d => Some(5),
        _ => None,
    }
}

/// The axes of `port` that `layout` cuts into blocks, if it has the format's own rank.
fn blocked_axes(port: &Port, layout: Layout) -> Option<std::ops::Range<usize>> {
    match layout {
        FractalNz => Some(port.rank().checked_sub(2)?..port.rank()),
        _ if rank_of(layout) != Some(port.rank()) => None,
        Nc1hwc0 | Ndc1hwc0 => Some(1..2),
        _ => Some(0..2),
    }
}

/// Whether a row applies to these shapes and attributes.
fn fits(plan: &Plan, choice: &Choice) -> bool {
    let ranks_fit = plan.ports.iter().zip(choice).all(|(port, &layout)| {
        let is_vector = port.rank() == 1 && layout != FractalNz;
        layout == Plain || port.is_mask || is_vector || blocked_axes(port, layout).is_some()
    });
    let (x, layout, name) = (&plan.ports[0], choice[0], plan.op.name);
    let last_axis = [-1, x.rank() as i64 - 1];
    ranks_fit
        && match (name, layout) {
            ("BNTrainingReduce" | "BNTrainingReduceGrad", Plain) => matches!(x.operand.shape[..], [1, _, 1, _]),
            ("BNTrainingUpdate", Plain) => plan.family == Family::Ascend910B || x.rank() == 5,
            (_, Plain) if name.starts_with("BN3DTraining") => plan.family == Family::Ascend910B || x.rank() == 4,
            (_, Plain) => true,
            ("PadV3", _) => plan.command.text("mode").is_none_or(|mode| mode == "constant"),
            (_, FractalNz) if name.starts_with("LayerNorm") => {
                x.is_aligned(layout) && plan.command.int("begin_norm_axis").is_none_or(|axis| last_axis.contains(&axis))
            }
            _ if name.starts_with("LayerNorm") => false,
            ("SoftmaxV2", FractalNz) => selectors::softmax_takes_fractals(plan),
            _ => true,
        }
}

fn matmul(plan: &Plan) -> Vec<Choice> {
    let with = |left, right, result| {
        let layout = |port: &Port| match port.position {
            _ if port.is_output => result,
            0 => left,
            1 => right,
            _ => Plain,
        };
        plan.ports.iter().map(layout).collect()
    };
    let (plain, blocked) = (with(Plain, Plain, Plain), with(FractalNz, FractalNz, FractalNz));
    match plan.family {
        _ if plan.ports[0].kernel_dtype.size() > 2 => vec![plain],
        Family::Ascend910 => vec![blocked],
        _ => vec![plain, with(Plain, FractalNz, Plain), blocked],
    }
}

/// Blocked axes cannot be broadcast, and scalars stay plain.
fn elementwise(plan: &Plan, core: &CoreKernel, layout: Layout) -> Option<Choice> {
    let result = plan.ports.last()?;
    let name = plan.op.name;
    if core.pattern == Some(Pattern::Agnostic) {
        let same_lanes = plan.ports.iter().all(|port| lanes(port.operand.dtype) == lanes(result.operand.dtype));
        return result.blocking(layout).filter(|_| same_lanes).map(|_| uniform(plan, layout));
    }
    let same_blocks = |port: &Port| {
        let sizes = |port: &Port| Some(port.operand.shape[blocked_axes(port, layout)?].to_vec());
        let whole = port.operand.shape == result.operand.shape && port.blocking(layout).is_some();
        (whole || (sizes(port).is_some() && sizes(port) == sizes(result)))
            && lanes(port.operand.dtype) == lanes(result.operand.dtype)
    };
    // These three broadcast a plain row or column over whole blocks.
    let mixes = layout == FractalNz && result.is_aligned(layout) && matches!(name, "Add" | "Mul" | "RealDiv");
    let of_port = |port: &Port| match () {
        _ if port.is_scalar() && !port.is_output => Some(Plain),
        _ if same_blocks(port) => Some(layout),
        _ => mixes.then_some(Plain),
    };
    plan.ports.iter().map(of_port).collect::<Option<_>>().filter(|_| !selectors::withholds(plan, layout))
}

fn reduction(plan: &Plan, layout: Layout) -> Option<Choice> {
    let (x, result) = (&plan.ports[0], plan.ports.last()?);
    let (reduced, axes) = (plan.reduced_axes()?, blocked_axes(x, layout)?);
    let keeps_blocks = !reduced[axes].contains(&true);
    // Without `keep_dims`, only a vector of channels is still a blocked tensor.
    let still_blocked = result.rank() == x.rank() || (result.rank() == 1 && rank_of(layout).is_some());
    let output = match layout {
        FractalNz if keeps_blocks => layout,
        FractalNz if x.is_aligned(layout) => Plain,
        Nc1hwc0 | Ndc1hwc0 if keeps_blocks && still_blocked => layout,
        Nc1hwc0 | Ndc1hwc0 if !keeps_blocks => Plain,
        FractalZ | FractalZ3d if keeps_blocks && result.rank() == x.rank() => layout,
        _ => return None,
    };
    let of_port = |port: &Port| {
        if port.is_output {
            output
        } else if port.position == 0 {
            layout
        } else {
            Plain
        }
    };
    Some(plan.ports.iter().map(of_port).collect())
}

/// A cut through a blocked axis must fall between blocks.
fn cut(plan: &Plan, layout: Layout) -> Option<Choice> {
    let (x, command) = (&plan.ports[0], &plan.command);
    let mut axes = blocked_axes(x, layout).filter(|_| !matches!(layout, FractalZ | FractalZ3d))?;
    let whole = |size: usize| size.is_multiple_of(lanes(x.operand.dtype));
    let between_blocks = if plan.op.name == "Slice" {
        let (offsets, kept) = (command.host_ints(1)?, &plan.ports.last()?.operand.shape);
        let uncut = |axis: usize| kept.get(axis) == x.operand.shape.get(axis);
        let clean = |axis: usize| Some(whole(*kept.get(axis)?) && whole(*offsets.get(axis)? as usize));
        layout != FractalNz && axes.all(|axis| uncut(axis) || clean(axis).unwrap_or(false))
    } else {
        let axis = command.int("concat_dim").or(command.int("split_dim"))?.rem_euclid(x.rank() as i64) as usize;
        let mut pieces: Vec<_> = plan.outputs().collect();
        if plan.op.name == "ConcatD" {
            pieces = plan.inputs().collect();
            pieces.pop_if(|_| layout != FractalNz);
        }
        !axes.contains(&axis) || pieces.iter().all(|port| port.operand.shape.get(axis).is_some_and(|size| whole(*size)))
    };
    between_blocks.then(|| uniform(plan, layout))
}

/// `Identity` converts between any two formats. `TransData` takes one step, and names both ends.
fn check_conversion(plan: &Plan) -> Result {
    let (Plan { command, .. }, [source, target]) = (plan, &plan.ports[..]) else { return Ok(()) };
    if plan.op.name != "TransData" {
        return Ok(());
    }
    let grouped = ["groups", "src_subformat", "dst_subformat"].iter().any(|name| command.int(name).unwrap_or(0) > 1);
    ensure!(!grouped, FORMAT_NOT_MATCH, "the emulator lacks grouped formats");
    if command.is_strict() {
        for (name, port) in [("src_format", source), ("dst_format", target)] {
            let format = port.operand.storage_format;
            ensure!(command.text(name) == format.name(), OP_ATTR_NOT_MATCH, "{name} must be {format:?}");
        }
        let one_step = source.stored.is_some() != target.stored.is_some();
        ensure!(one_step, FORMAT_NOT_MATCH, "TransData converts between a blocked format and its origin format");
    }
    Ok(())
}
