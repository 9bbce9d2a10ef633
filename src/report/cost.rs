//! The roofline model of one command.

use jumar_ir::{Arg, Chip, Engine, Family, Format, TensorType};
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
    let node = program.graph().node(command.node);
    let kernel = (node.op() == command.op).then(|| program.graph().kernels_for(node, &program.chip()).next());
    kernel.flatten().is_some_and(|kernel| kernel.engine == Engine::AiCpu)
}

/// A plain operand that CANN converts inside a command, because the kernel has only a blocked format for it.
pub(crate) struct HiddenConversion {
    /// The operand as the kernel has it.
    pub blocked: TensorType,
    pub is_result: bool,
}

impl HiddenConversion {
    pub fn bytes(&self) -> u64 {
        self.blocked.bytes() + self.plain_bytes()
    }

    /// What the kernel moves beyond the plain operand.
    pub(super) fn padding_bytes(&self) -> u64 {
        self.blocked.bytes() - self.plain_bytes()
    }

    fn plain_bytes(&self) -> u64 {
        self.blocked.with_format(Format::Plain).bytes()
    }
}

/// Only convolutions have any: ACL has no name for the blocks of a grouped filter, or for those of float32.
pub(crate) fn hidden_conversions(program: &Program, command: &Command) -> Vec<HiddenConversion> {
    if command.op.family() != Family::Convolution {
        return Vec::new();
    }
    let mut kernels = program.graph().kernels_for(program.graph().node(command.node), &program.chip());
    let Some(kernel) = kernels.find(|kernel| !kernel.formats.is_empty()) else { return Vec::new() };
    let hidden = device_operands(command).filter_map(|(position, ty, _)| {
        let is_result = position >= command.inputs.len();
        let &format = if is_result { kernel.formats.last() } else { kernel.formats.get(position) }?;
        let is_converted = ty.format == Format::Plain && format != Format::Plain && format.takes_rank(ty.rank());
        is_converted.then(|| HiddenConversion { blocked: ty.with_format(format), is_result })
    });
    hidden.collect()
}

/// The bytes that it reads and writes.
pub(super) fn bytes(command: &Command) -> u64 {
    let (mut read, mut written) = (0u64, 0u64);
    for (position, ty, _) in device_operands(command) {
        let side = if position < command.inputs.len() { &mut read } else { &mut written };
        *side = side.saturating_add(ty.bytes());
    }
    match command.op.op_type() {
        "Slice" | "StridedSlice" | "GatherV2" => 2 * written,
        _ => read.saturating_add(written),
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
