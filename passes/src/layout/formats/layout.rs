//! The formats that each node can run in.

use std::iter::repeat_n;

use jumar_ir::{Arg, Chip, DType, Dialect, Engine, Family, Format, FormatRule, Graph, Kernel, Node, TensorType};
use smallvec::SmallVec;

use super::conversion::is_convertible;
use super::{padding, selectors, storage};
use crate::layout::rearrangement::same_bytes;

const FEATURE_MAPS: [Format; 2] = [Format::Nc1hwc0, Format::Ndc1hwc0];

/// One way to run a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    /// The format of each tensor that it reads from the device, then of each result.
    pub formats: SmallVec<[Format; 16]>,
    /// Whether it runs as a plain op on the arrays that store its tensors.
    pub on_storage: bool,
}

impl Layout {
    pub fn of(formats: impl IntoIterator<Item = Format>) -> Self {
        Self { formats: formats.into_iter().collect(), on_storage: false }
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

    /// The layout that it runs in unless a blocked one pays: plain if it has such a kernel.
    pub fn default_layout(&self, chip: &Chip) -> Layout {
        let plain = Layout::of(self.types.iter().map(|_| Format::Plain));
        if self.is_pinned() {
            return Layout::of(self.types.iter().map(|ty| ty.format));
        }
        let prefers_blocked = match self.node.op().format_rule() {
            FormatRule::Convolution | FormatRule::Depthwise if self.types[0].dtype == DType::F32 => return plain,
            FormatRule::Blocked | FormatRule::Convolution | FormatRule::Depthwise => true,
            FormatRule::MatMul => chip.capabilities().cube_needs_blocks,
            FormatRule::Listed => !self.listed(chip).any(|layout| layout.is_plain()),
            _ => false,
        };
        self.listed(chip).find(|layout| prefers_blocked && !layout.is_plain()).unwrap_or(plain)
    }

    /// The layout, beside a plain default, in which the tensor at `slot` has `format`.
    pub fn layout_with(&self, slot: usize, format: Format, chip: &Chip) -> Option<Layout> {
        let usable = |layout: &Layout| layout.formats[slot] == format && self.can_convert(layout);
        if self.is_pinned() || !format.takes_rank(self.types[slot].rank()) {
            return None;
        }
        self.native_layout(format, chip, &usable).or_else(|| storage::layout(self, format).filter(usable))
    }

    /// Formats that the graph already states are kept.
    fn is_pinned(&self) -> bool {
        let stated = if self.node.family() == Family::Reshape { &self.types[..] } else { self.results() };
        stated.iter().any(|ty| ty.format != Format::Plain) && self.node.op().dialect() != Dialect::Aten
    }

    pub fn results(&self) -> &[&'g TensorType] {
        &self.types[self.types.len() - self.node.types.len()..]
    }

    fn can_convert(&self, layout: &Layout) -> bool {
        let fits = |ty: &TensorType, format: Format| is_convertible(ty.dtype) && format.takes_rank(ty.rank());
        self.types.iter().zip(&layout.formats).all(|(ty, &format)| format == Format::Plain || fits(ty, format))
    }

    fn native_layout(&self, format: Format, chip: &Chip, usable: &dyn Fn(&Layout) -> bool) -> Option<Layout> {
        let uniform = |allowed: bool| allowed.then(|| Layout::of(self.types.iter().map(|_| format)));
        if self.node.op().dialect() != Dialect::Ascend {
            let &[from, to] = &self.types[..] else { return None };
            let is_reshape = self.node.op().dialect() == Dialect::Core && self.node.int("offset") == 0;
            let layout = uniform(is_reshape).filter(usable)?;
            return same_bytes(&from.with_format(format), &to.with_format(format)).then_some(layout);
        }
        if self.graph.kernels_for(self.node, chip).all(|kernel| kernel.engine == Engine::AiCpu) {
            return None;
        }
        let (first, result) = (self.types[0], self.results()[0]);
        let is_map = FEATURE_MAPS.contains(&format) && first.rank() > 1 && first.rank() == result.rank();
        let layout = match self.node.op().format_rule() {
            FormatRule::Listed | FormatRule::MatMul => self.listed(chip).find(usable),
            FormatRule::Softmax | FormatRule::LayerNorm => {
                self.listed(chip).find(usable).filter(|_| selectors::normalizes_in(self, format))
            }
            FormatRule::Reduce => uniform(is_map && self.keeps_channels()),
            FormatRule::Pieces => uniform(is_map && self.cuts_between_blocks()),
            _ if self.node.family() == Family::Elementwise || self.node.family() == Family::Cast => {
                selectors::elementwise(self, format)
            }
            _ => None,
        };
        layout.filter(usable).filter(|layout| !(self.pads(layout) && padding::may_set_the_flag(self.node, chip)))
    }

    /// The layouts of the AI Core kernels that take its dtypes and ranks.
    fn listed(&self, chip: &Chip) -> impl Iterator<Item = Layout> {
        let kernels = self.graph.kernels_for(self.node, chip).filter(|kernel| !kernel.formats.is_empty());
        let layouts = kernels.filter(|kernel| kernel.engine == Engine::AiCore).map(|kernel| self.layout_of(kernel));
        layouts.filter(|layout| self.types.iter().zip(&layout.formats).all(|(ty, format)| format.takes_rank(ty.rank())))
    }

    fn layout_of(&self, kernel: &Kernel) -> Layout {
        let inputs = self.node.op().input_count();
        let (input_formats, result_formats) = kernel.formats.split_at(inputs);
        let operands =
            input_formats.iter().zip(self.node.args()).flat_map(|(format, arg)| repeat_n(format, arg.values().count()));
        let results =
            result_formats.iter().chain(result_formats.last().into_iter().cycle()).take(self.node.types.len());
        let is_grouped = self.node.op().format_rule() == FormatRule::Depthwise
            || (self.node.family() == Family::Convolution && self.node.has("groups") && self.node.int("groups") > 1);
        let is_filter = |format| matches!(format, Format::FractalZ | Format::FractalZ3d);
        Layout::of(
            operands.chain(results).map(|&format| if is_grouped && is_filter(format) { Format::Plain } else { format }),
        )
    }

    fn pads(&self, layout: &Layout) -> bool {
        self.types.iter().zip(&layout.formats).any(|(ty, &format)| ty.with_format(format).is_padded())
    }

    /// Whether a reduction leaves the channels alone. A sum over a single one would add its padding in.
    fn keeps_channels(&self) -> bool {
        let (x, result) = (self.types[0], self.results()[0]);
        let spares_them =
            |axes: &[i64]| !axes.is_empty() && axes.iter().all(|axis| axis.rem_euclid(x.rank() as i64) != 1);
        let is_named = matches!(self.node.arg("axes"), Arg::Literal(_));
        x.shape[1] == result.shape[1] && (x.shape[1] > 1 || (is_named && spares_them(&self.node.ints("axes"))))
    }

    /// Whether a concat, split or slice of feature maps leaves each block of channels whole.
    fn cuts_between_blocks(&self) -> bool {
        let channels = || self.types.iter().map(|ty| ty.shape[1]);
        let whole = |size: i64| size % Format::lanes(self.types[0].dtype) == 0;
        channels().all(|size| size == self.types[0].shape[1])
            || match self.node.family() {
                Family::Concat => channels().take(self.types.len() - 2).all(whole),
                Family::Slice => {
                    let offsets = if let Arg::Literal(_) = self.node.arg("offsets") {
                        self.node.ints("offsets")
                    } else {
                        return false;
                    };
                    offsets.get(1).is_some_and(|&start| whole(start)) && whole(self.types[1].shape[1])
                }
                _ => channels().all(whole),
            }
    }
}
