//! The roofline model of one command.

use jumar_ir::{Arg, Chip, Engine, Family, TensorType};
use jumar_passes::{Command, Operand, Program};

use crate::executor::device_operands;

/// The assumed fixed cost of a kernel.
const LAUNCH_SECONDS: f64 = 2e-6;

pub(super) fn seconds(chip: &Chip, bytes: u64, flops: u64) -> f64 {
    LAUNCH_SECONDS + f64::max(bytes as f64 / chip.memory_bandwidth, flops as f64 / chip.cube_flops)
}

/// Whether the command only rearranges or copies data.
pub(super) fn is_layout_only(command: &Command) -> bool {
    matches!(command.op.family(), Family::Conversion | Family::Permute) || command.op.op_type() == "TensorMove"
}

pub(super) fn is_on_ai_cpu(program: &Program, command: &Command) -> bool {
    // A copy that the memory plan adds has the node of the value that it copies.
    let node = program.graph.node(command.node);
    let kernel = (node.op() == command.op).then(|| program.graph.kernels_for(node, &program.chip).next());
    kernel.flatten().is_some_and(|kernel| kernel.engine == Engine::AiCpu)
}

/// The bytes that it reads and writes.
pub(super) fn bytes(command: &Command) -> u64 {
    let (mut read, mut written) = (0, 0);
    for (position, ty, _) in device_operands(command) {
        *(if position < command.inputs.len() { &mut read } else { &mut written }) += ty.bytes();
    }
    match command.op.op_type() {
        "Slice" | "StridedSlice" | "GatherV2" => 2 * written,
        _ => read + written,
    }
}

/// The operations that it asks of the cube unit.
pub(super) fn flops(command: &Command) -> u64 {
    cube_work(command).map_or(0, |(elements, each)| (elements as u64).saturating_mul(each as u64).saturating_mul(2))
}

/// How many sums it computes, and the products in each.
fn cube_work(command: &Command) -> Option<(i64, i64)> {
    let op_type = command.op.op_type();
    let input = |name: &str| command.inputs.iter().find(|(own, _)| own == name).and_then(|(_, input)| ty(input));
    let attr = |name: &str| command.attrs.iter().find(|(own, _)| *own == name).map(|(_, arg)| arg);
    let result = ty(command.outputs.first()?)?;
    match command.op.family() {
        Family::MatMul => {
            let is_flipped = [attr("transpose_x1"), attr("adj_x1")].contains(&Some(&Arg::from(true)));
            Some((result.numel(), *input("x1")?.shape.iter().nth_back(usize::from(is_flipped))?))
        }
        Family::Convolution => {
            let filter = input("filter").unwrap_or(result);
            let own_map = if op_type.ends_with("Transpose") { input("x")? } else { result };
            let skipped_axes = if op_type.starts_with("Depthwise") { 2 } else { 1 };
            Some((input("out_backprop").unwrap_or(own_map).numel(), filter.shape.iter().skip(skipped_axes).product()))
        }
        _ if op_type.starts_with("FlashAttentionScore") => {
            let Arg::Str(layout) = attr("input_layout")? else { return None };
            let products = if op_type.ends_with("Grad") { 5 } else { 2 };
            Some((input("query")?.numel(), products * input("key")?.shape.get(layout.find('S')?)?))
        }
        _ => None,
    }
}

fn ty(operand: &Operand) -> Option<&TensorType> {
    if let Operand::Device(ty, _) = operand { Some(ty) } else { None }
}
