//! The compiler's one cost model: a roofline for each command. Reports print it, and passes decide by it.

mod groups;
mod prices;

use jumar_ir::handles::ascend;
use jumar_ir::{Chip, DType, Dialect, Engine, Family, Format, Graph, Interface, Node, Property, TensorType};

pub(crate) use jumar_codegen::LAUNCH_SECONDS;
pub(crate) use prices::Prices;

use crate::program::{Command, Operand, Program};
use crate::toolbox::views::Views;

/// How many times longer the cube unit takes in float32 than in 16 bits.
const FLOAT32_SLOWDOWN: f64 = 4.0;

/// What one command moves and computes, and how long that is modelled to take.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cost {
    /// The bytes that it reads and writes.
    pub bytes: u64,
    /// The part of them that only converts, transposes or copies data.
    pub layout_bytes: u64,
    /// The operations that it asks of the cube unit.
    pub flops: u64,
    /// The conversions that CANN runs inside it. The bytes and the time include theirs.
    pub hidden_conversions: Vec<HiddenConversion>,
    /// The modelled time.
    pub seconds: f64,
}

/// A plain operand that CANN converts inside a command, because the kernel has only a blocked format for it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HiddenConversion {
    /// The operand as the kernel has it.
    pub blocked: TensorType,
    /// Whether the kernel writes it.
    pub is_result: bool,
}

impl HiddenConversion {
    /// The bytes that the conversion reads and writes.
    pub fn bytes(&self) -> u64 {
        self.blocked.bytes() + self.plain_bytes()
    }

    /// What the kernel moves beyond the plain operand.
    fn padding_bytes(&self) -> u64 {
        self.blocked.bytes() - self.plain_bytes()
    }

    fn plain_bytes(&self) -> u64 {
        self.blocked.with_format(Format::Plain).bytes()
    }
}

impl Program {
    /// The cost of one of its commands.
    #[doc(hidden)]
    pub fn cost(&self, command: &Command) -> Cost {
        match &command.outputs[..] {
            [Operand::Device(copy, _)] if command.is_copy => Cost::of_copy(copy.bytes(), &self.chip),
            _ => Cost::of(&self.graph, self.graph.node(command.node), &self.chip),
        }
    }

    /// Whether the AI CPU runs one of its commands.
    #[doc(hidden)]
    pub fn is_on_ai_cpu(&self, command: &Command) -> bool {
        !command.is_copy && is_on_ai_cpu(&self.graph, self.graph.node(command.node), &self.chip)
    }
}

impl Cost {
    /// The cost of a vendor op's node.
    pub(crate) fn of(graph: &Graph, node: &Node, chip: &Chip) -> Self {
        if let Some(body) = node.body() {
            return Self::of_group(body, chip);
        }
        if node.op().dialect() == Dialect::Foreign {
            // Each tensor is copied out or in. What the host framework's own kernels cost is not known.
            return Self::of_copy(traffic(graph, node), chip);
        }
        if upsamples_between_casts(node, chip) {
            return Self::between_casts(traffic(graph, node), chip);
        }
        let (hidden, flops) = (hidden_conversions(graph, node, chip), graph.cube_flops(node));
        let own_bytes = sum(hidden.iter().map(HiddenConversion::padding_bytes).chain([traffic(graph, node)]));
        let hidden_bytes = sum(hidden.iter().map(HiddenConversion::bytes));
        let cube_seconds = flops as f64 / cube_rate(graph, node, chip);
        let hidden_seconds: f64 = hidden.iter().map(|conversion| roofline(chip, conversion.bytes(), 0.0)).sum();
        let only_moves =
            matches!(node.family(), Family::Conversion | Family::Permute) || node.op().has_property(Property::Copies);
        Self {
            bytes: sum([own_bytes, hidden_bytes]),
            layout_bytes: if only_moves { own_bytes } else { hidden_bytes },
            flops,
            hidden_conversions: hidden,
            seconds: roofline(chip, own_bytes, cube_seconds) + hidden_seconds,
        }
    }

    /// Of a kernel that moves twice `narrow_bytes` in float32, and of the casts around it, which move three times as many.
    fn between_casts(narrow_bytes: u64, chip: &Chip) -> Self {
        let bytes = narrow_bytes.saturating_mul(5);
        let seconds = roofline(chip, bytes, 0.0) + 2.0 * LAUNCH_SECONDS;
        Self { bytes, layout_bytes: 0, flops: 0, hidden_conversions: Vec::new(), seconds }
    }

    fn of_copy(copied_bytes: u64, chip: &Chip) -> Self {
        let bytes = copied_bytes.saturating_mul(2);
        let seconds = roofline(chip, bytes, 0.0);
        Self { bytes, layout_bytes: bytes, flops: 0, hidden_conversions: Vec::new(), seconds }
    }
}

/// Whether the AI CPU runs a vendor op's node.
pub(crate) fn is_on_ai_cpu(graph: &Graph, node: &Node, chip: &Chip) -> bool {
    graph.kernels_for(node, chip).next().is_some_and(|kernel| kernel.engine == Engine::AiCpu)
}

fn upsamples_between_casts(node: &Node, chip: &Chip) -> bool {
    let trilinear = ascend::AclnnUpsampleTrilinear3d | ascend::AclnnUpsampleTrilinear3dBackward;
    node.is(trilinear | ascend::AclnnUpsampleNearest2dBackward)
        && chip.capabilities().upsamples_in_float32
        && node.types[0].dtype != DType::F32
}

fn roofline(chip: &Chip, bytes: u64, cube_seconds: f64) -> f64 {
    LAUNCH_SECONDS + cube_seconds.max(bytes as f64 / chip.memory_bandwidth)
}

/// A cube unit that has no float32 has no rate for it.
fn cube_rate(graph: &Graph, node: &Node, chip: &Chip) -> f64 {
    let is_float32 = node.operands().next().is_some_and(|factor| graph.dtype(factor) == DType::F32);
    if is_float32 && chip.capabilities().cube_has_float32 {
        chip.cube_flops / FLOAT32_SLOWDOWN
    } else {
        chip.cube_flops
    }
}

/// A graph may state sizes that no memory holds, and still has a cost.
fn sum(bytes: impl IntoIterator<Item = u64>) -> u64 {
    bytes.into_iter().fold(0, u64::saturating_add)
}

/// In a program only convolutions have any: ACL has no name for the blocks of a grouped filter, or for those of float32.
/// Before formats are chosen, they also stand for what a first-generation product will need.
fn hidden_conversions(graph: &Graph, node: &Node, chip: &Chip) -> Vec<HiddenConversion> {
    let is_blocked_product = node.family() == Family::MatMul && chip.capabilities().cube_needs_blocks;
    if node.family() != Family::Convolution && !is_blocked_product {
        return Vec::new();
    }
    if node.op().interface() == Some(Interface::Aclnn) {
        return if chip.capabilities().convolves_in_blocks { around_aclnn(graph, node) } else { Vec::new() };
    }
    let Some(kernel) = graph.kernels_for(node, chip).find(|kernel| !kernel.formats.is_empty()) else {
        return Vec::new();
    };
    let inputs = node.args().zip(&kernel.formats).filter_map(|(arg, to)| Some((graph.ty(arg.as_value()?), to, false)));
    let results = node.types.iter().zip(kernel.formats.last()).map(|(ty, to)| (ty, to, true));
    let hidden = inputs.chain(results).filter_map(|(ty, &format, is_result)| {
        let is_converted = ty.format == Format::Plain && format != Format::Plain && format.takes_rank(ty.rank());
        is_converted.then(|| HiddenConversion { blocked: ty.with_format(format), is_result })
    });
    hidden.collect()
}

/// aclnn's convolutions convert every map and filter. The filter is their last such operand, and the second gradient.
fn around_aclnn(graph: &Graph, node: &Node) -> Vec<HiddenConversion> {
    let inputs: Vec<_> = node.operands().map(|operand| graph.ty(operand)).filter(|ty| ty.rank() > 1).collect();
    let inputs = inputs.iter().enumerate().map(|(at, &ty)| (ty, at + 1 == inputs.len(), false));
    let results = node.types.iter().enumerate().map(|(at, ty)| (ty, at == 1, true));
    let hidden = inputs.chain(results).filter_map(|(ty, is_filter, is_result)| {
        let formats =
            if is_filter { [Format::FractalZ, Format::FractalZ3d] } else { [Format::Nc1hwc0, Format::Ndc1hwc0] };
        Some(HiddenConversion { blocked: ty.with_format(*formats.get(ty.rank().checked_sub(4)?)?), is_result })
    });
    hidden.collect()
}

/// The bytes that its kernel reads and writes.
fn traffic(graph: &Graph, node: &Node) -> u64 {
    let written = sum(node.types.iter().map(TensorType::bytes));
    if node.op().has_property(Property::ReadsWhatItWrites) {
        return 2 * written;
    }
    // A view may repeat what it views.
    let read = |operand| {
        let ty = graph.ty(operand);
        let stored = Views::strides(graph, operand).map(|view| ty.with_shape([view.storage_len]).bytes());
        ty.bytes().min(stored.unwrap_or(u64::MAX))
    };
    // It takes the pad's input only for its shape.
    if node.is(ascend::AclnnReplicationPad2dBackward) {
        return sum([read(node.operand()), written]);
    }
    if node.op().has_property(Property::WritesInPart) {
        return sum(node.operands().skip(1).chain(node.operands().last()).map(read));
    }
    sum(node.operands().map(read).chain([written]))
}
