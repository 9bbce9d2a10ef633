//! The formats that each node can run in.

use std::iter::repeat_n;

use jumar_ir::handles::{ascend, core, vendor};
use jumar_ir::{Chip, DType, Dialect, Engine, Family, Format, FormatRule, Graph, Kernel, Node, TensorType};
use smallvec::SmallVec;

use super::{padding, selectors, storage};
use crate::toolbox::conversion::is_convertible;
use crate::toolbox::rearrangement::same_bytes;

/// One way to run a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    /// The format of each tensor that it reads from the device, then of each result.
    pub formats: SmallVec<[Format; 16]>,
    pub way: Way,
}

/// How a node comes to take and give those formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// It has a kernel for them.
    Native,
    /// As a plain op on the arrays that store its tensors.
    OnStorage,
    /// As a plain op between two conversions of its own, all of which one generated kernel replaces.
    Generated,
}

impl Layout {
    pub fn of(formats: impl IntoIterator<Item = Format>) -> Self {
        Self { formats: formats.into_iter().collect(), way: Way::Native }
    }

    pub fn is_plain(&self) -> bool {
        self.formats.iter().all(|&format| format == Format::Plain)
    }
}

/// A node, with the types of the tensors that a [`Layout`] speaks of.
pub(super) struct Site<'g> {
    pub graph: &'g Graph,
    pub node: &'g Node,
    pub types: SmallVec<[&'g TensorType; 8]>,
}

impl<'g> Site<'g> {
    pub fn new(graph: &'g Graph, node: &'g Node) -> Self {
        Self { graph, node, types: node.operands().map(|operand| graph.ty(operand)).chain(&node.types).collect() }
    }

    pub fn operands(&self) -> &[&'g TensorType] {
        &self.types[..self.types.len() - self.node.types.len()]
    }

    pub fn results(&self) -> &[&'g TensorType] {
        &self.types[self.operands().len()..]
    }

    /// The layout that it runs in unless a blocked one pays: plain if it has such a kernel.
    pub fn default_layout(&self, chip: &Chip) -> Layout {
        if self.is_pinned() {
            return Layout::of(self.types.iter().map(|ty| ty.format));
        }
        let blocked = self.needs_blocks(chip).then(|| self.listed(chip).find(|layout| !layout.is_plain()));
        blocked.flatten().unwrap_or_else(|| self.all_in(Format::Plain))
    }

    /// The layout, beside a plain default, in which the tensor at `slot` has `format`.
    pub fn layout_with(&self, slot: usize, format: Format, chip: &Chip) -> Option<Layout> {
        if self.is_pinned() || !format.takes_rank(self.types[slot].rank()) {
            return None;
        }
        let is_usable = |layout: &Layout| layout.formats[slot] == format && self.can_convert(layout);
        let native = if self.node.op().dialect() == Dialect::Ascend {
            self.kernel_layout(format, chip, &is_usable).filter(|layout| !self.may_overflow_in_padding(layout, chip))
        } else {
            Some(self.all_in(format)).filter(|layout| is_usable(layout) && self.is_free_reshape_in(format))
        };
        native.or_else(|| storage::layout(self, format).filter(is_usable))
    }

    /// The layout in which a generated kernel pads the planes of feature maps, or gives the gradient of that.
    pub fn generated_layout(&self, format: Format) -> Option<Layout> {
        let &[x, y] = &self.types[..] else { return None };
        let is_padding = self.node.is(ascend::PadV3 | ascend::MirrorPad | ascend::PadV3Grad);
        let fills_blocks = || x.rank() == 4 && x.shape[..2] == y.shape[..2] && !x.with_format(format).is_padded();
        let repeats =
            || self.node.view(ascend::PadV3).is_none_or(|pad| pad.mode().is_some_and(|it| &*it != "constant"));
        let applies = is_padding && format == Format::Nc1hwc0 && x.dtype.is_float() && fills_blocks() && repeats();
        (applies && !self.is_pinned()).then(|| Layout { way: Way::Generated, ..self.all_in(format) })
    }

    fn all_in(&self, format: Format) -> Layout {
        Layout::of(self.types.iter().map(|_| format))
    }

    /// Whether the graph already states a blocked format for it, which is then kept.
    fn is_pinned(&self) -> bool {
        // A `reinterpret` means its operand's bytes as they lie, so it pins that format too.
        let stated = if self.node.family() == Family::Reshape { &self.types[..] } else { self.results() };
        stated.iter().any(|ty| ty.format != Format::Plain) && self.node.op().dialect() != Dialect::Aten
    }

    /// Whether CANN, given plain tensors, would convert them inside the command, and we can spare it that.
    fn needs_blocks(&self, chip: &Chip) -> bool {
        match self.node.op().format_rule() {
            FormatRule::Blocked => true,
            // ACL has no name for the blocks of float32.
            FormatRule::Convolution | FormatRule::Depthwise => self.types[0].dtype != DType::F32,
            FormatRule::MatMul => chip.capabilities().cube_needs_blocks,
            FormatRule::Listed => !self.listed(chip).any(|layout| layout.is_plain()),
            _ => false,
        }
    }

    fn can_convert(&self, layout: &Layout) -> bool {
        let fits = |ty: &TensorType, format: Format| is_convertible(ty.dtype) && format.takes_rank(ty.rank());
        self.types.iter().zip(&layout.formats).all(|(ty, &format)| format == Format::Plain || fits(ty, format))
    }

    /// Whether it only reshapes, and would move no byte if both its tensors were in `format`.
    fn is_free_reshape_in(&self, format: Format) -> bool {
        let &[from, to] = &self.types[..] else { return false };
        self.node.view(core::Reinterpret).is_some_and(|view| view.offset() == 0)
            && same_bytes(&from.with_format(format), &to.with_format(format))
    }

    /// The first usable layout in `format` that a vendor op has a kernel for.
    fn kernel_layout(&self, format: Format, chip: &Chip, is_usable: &dyn Fn(&Layout) -> bool) -> Option<Layout> {
        // The AI CPU takes only plain tensors.
        if self.graph.kernels_for(self.node, chip).all(|kernel| kernel.engine == Engine::AiCpu) {
            return None;
        }
        let layout = match self.node.op().format_rule() {
            _ if self.node.op().interface() == Some(jumar_ir::Interface::Aclnn) => None,
            FormatRule::Listed | FormatRule::MatMul => self.listed(chip).find(is_usable),
            FormatRule::Softmax | FormatRule::LayerNorm => {
                self.listed(chip).find(is_usable).filter(|_| selectors::normalizes_in(self, format))
            }
            FormatRule::Reduce => selectors::reduces_in(self, format).then(|| self.all_in(format)),
            FormatRule::Pieces => selectors::cuts_in(self, format).then(|| self.all_in(format)),
            _ if matches!(self.node.family(), Family::Elementwise | Family::Cast) => {
                selectors::elementwise(self, format)
            }
            _ => None,
        };
        layout.filter(is_usable)
    }

    fn may_overflow_in_padding(&self, layout: &Layout, chip: &Chip) -> bool {
        let pads = self.types.iter().zip(&layout.formats).any(|(ty, &format)| ty.with_format(format).is_padded());
        pads && padding::may_set_the_flag(self.node, chip)
    }

    /// The layouts of the AI Core kernels that take its dtypes and ranks.
    fn listed(&self, chip: &Chip) -> impl Iterator<Item = Layout> {
        let lists_formats = |kernel: &&Kernel| kernel.engine == Engine::AiCore && !kernel.formats.is_empty();
        let takes_ranks =
            |layout: &Layout| self.types.iter().zip(&layout.formats).all(|(ty, format)| format.takes_rank(ty.rank()));
        let kernels = self.graph.kernels_for(self.node, chip).filter(lists_formats);
        kernels.map(|kernel| self.layout_of(kernel)).filter(takes_ranks)
    }

    /// A kernel has one format for each input and output of the prototype, each of which may be any number of tensors.
    fn layout_of(&self, kernel: &Kernel) -> Layout {
        let (of_inputs, of_outputs) = kernel.formats.split_at(self.node.op().input_count());
        let operands =
            of_inputs.iter().zip(self.node.args()).flat_map(|(format, arg)| repeat_n(format, arg.values().count()));
        // Only the last output can be a list.
        let results = of_outputs.iter().chain(of_outputs.last().into_iter().cycle()).take(self.node.types.len());
        // ACL has no name for the blocks of a grouped filter.
        let nameable =
            |&format: &Format| if format.holds_filters() && self.is_grouped() { Format::Plain } else { format };
        Layout::of(operands.chain(results).map(nameable))
    }

    fn is_grouped(&self) -> bool {
        let groups = self.node.view(vendor::Convolution).and_then(|convolution| convolution.groups());
        self.node.op().format_rule() == FormatRule::Depthwise || groups.is_some_and(|groups| groups > 1)
    }
}
