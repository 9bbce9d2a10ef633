//! The blocked formats that the vendor's selectors and patterns offer, where that depends on shapes.

use jumar_ir::handles::{ascend, vendor};
use jumar_ir::{Arg, DType, Family, Format, FormatRule, Graph, PaddingRule, Property, TensorType, Value};
use smallvec::SmallVec;

use super::layout::{Layout, Site};
use super::padding::adds_bias;

/// The axis of a feature map that its formats cut into blocks.
const CHANNELS: usize = 1;

/// The layout of an elementwise op whose result is in `format`.
pub(super) fn elementwise(site: &Site, format: Format) -> Option<Layout> {
    let result = site.results()[0];
    if result.rank() < 2 || result.numel() == 1 || !format.takes_rank(result.rank()) {
        return None;
    }
    let formats = site.types.iter().map(|ty| format_beside_result(site, ty, format));
    let layout = Layout::of(formats.collect::<Option<SmallVec<[_; 4]>>>()?);
    let host_inputs = || {
        site.node.known_args().filter_map(|(_, arg)| if let Arg::Literal(host) = arg { Some(host.ty()) } else { None })
    };
    let has_plain_input = layout.formats.contains(&Format::Plain) || host_inputs().next().is_some();
    let reads_blocked = layout.formats[..site.operands().len()].contains(&format);
    (reads_blocked && host_inputs().all(is_scalar) && is_offered(site, format, has_plain_input)).then_some(layout)
}

/// The format in which an elementwise op takes a tensor of type `ty`, if its result is in `format`.
fn format_beside_result(site: &Site, ty: &TensorType, format: Format) -> Option<Format> {
    let (result, is_matrix) = (site.results()[0], format == Format::FractalNz);
    let shares_blocks = || {
        let rank_fits = ty.rank() == result.rank() || (is_matrix && ty.rank() >= 2);
        let mut axes = format.blocked_axes(result.rank(), result.dtype);
        rank_fits && axes.all(|(axis, _)| ty.shape[axis + ty.rank() - result.rank()] == result.shape[axis])
    };
    match site.node.op().format_rule() {
        _ if ty.shape == result.shape => Some(format),
        _ if site.node.op().has_property(Property::RepeatsMatrices) && is_matrix && shares_blocks() => Some(format),
        FormatRule::SameShape | FormatRule::Planar | FormatRule::Unpadded => None,
        _ if is_scalar(ty) => Some(Format::Plain),
        _ if shares_blocks() => Some(format),
        FormatRule::Arithmetic | FormatRule::Division if is_matrix && !result.with_format(format).is_padded() => {
            Some(Format::Plain)
        }
        _ => None,
    }
}

/// Whether the selector of an elementwise op lists `format`, once the shapes of its operands fit.
fn is_offered(site: &Site, format: Format, has_plain_input: bool) -> bool {
    let is_padded = site.results()[0].with_format(format).is_padded();
    let arithmetic = site.node.view(vendor::Arithmetic);
    let starts_on_host = || arithmetic.is_some_and(|op| op.x1().is_none());
    let has_blocked_divisor = || arithmetic.and_then(|op| op.x2()).is_some_and(|x| !is_scalar(site.graph.ty(x)));
    match (site.node.op().format_rule(), format) {
        (FormatRule::Arithmetic | FormatRule::Division, Format::FractalZ3d) => false,
        (FormatRule::Arithmetic | FormatRule::Division, Format::FractalZ) if !has_plain_input => false,
        (FormatRule::Arithmetic, _) if starts_on_host() => false,
        (FormatRule::Arithmetic, Format::Ndc1hwc0) => !has_plain_input,
        (FormatRule::Arithmetic, _) => true,
        (FormatRule::Division, Format::Nc1hwc0 | Format::FractalZ) => !is_padded || !has_blocked_divisor(),
        (FormatRule::Division, _) => !is_padded,
        (FormatRule::Planar, _) => !has_plain_input && !matches!(format, Format::Ndc1hwc0 | Format::FractalZ3d),
        (FormatRule::Unpadded, _) => !is_padded && !matches!(format, Format::Ndc1hwc0 | Format::FractalNz),
        _ => !(is_padded && has_plain_input),
    }
}

/// Whether a reduction runs on feature maps in `format`, for which it must leave the channels alone.
pub(super) fn reduces_in(site: &Site, format: Format) -> bool {
    let x = site.types[0];
    // A single channel keeps its size even if it is reduced, and a sum would then add its padding in.
    let names_other_axes = || {
        let axes = site.node.view(vendor::Reduce).and_then(|reduce| reduce.axes()).unwrap_or_default();
        !axes.is_empty() && axes.iter().all(|axis| axis.rem_euclid(x.rank() as i64) != CHANNELS as i64)
    };
    keeps_channels(site, format) && (x.shape[CHANNELS] > 1 || names_other_axes())
}

/// Whether a concat, split or slice runs on feature maps in `format`, for which each block of channels must stay whole.
pub(super) fn cuts_in(site: &Site, format: Format) -> bool {
    if !maps_to_maps(site, format) {
        return false;
    }
    let x = site.types[0];
    let is_on_block = |channel: i64| channel % Format::lanes(x.dtype) == 0;
    let fills_blocks = |ty: &&TensorType| is_on_block(ty.shape[CHANNELS]);
    let cuts_another_axis = site.types.iter().all(|ty| ty.shape[CHANNELS] == x.shape[CHANNELS]);
    if cuts_another_axis {
        true
    } else if site.node.family() == Family::Concat {
        // The padding of the last part becomes that of the result.
        site.operands().iter().rev().skip(1).all(fills_blocks)
    } else if let Some(slice) = site.node.view(ascend::Slice) {
        let first_channel = slice.offsets().and_then(|offsets| offsets.get(CHANNELS).copied());
        first_channel.is_some_and(is_on_block) && site.results().iter().all(fills_blocks)
    } else {
        site.types.iter().all(fills_blocks)
    }
}

/// Whether the first operand and the first result would be feature maps in `format`, and not vectors.
fn maps_to_maps(site: &Site, format: Format) -> bool {
    let (x, result) = (site.types[0], site.results()[0]);
    format.holds_maps() && x.rank() > 1 && x.rank() == result.rank()
}

/// Whether those feature maps also have as many channels.
pub(super) fn keeps_channels(site: &Site, format: Format) -> bool {
    maps_to_maps(site, format) && site.types[0].shape[CHANNELS] == site.results()[0].shape[CHANNELS]
}

/// The selectors take no other tensor of one element for a scalar.
fn is_scalar(ty: &TensorType) -> bool {
    matches!(ty.shape[..], [] | [1])
}

/// Whether a softmax, a layer norm or one of their gradients runs in `format`, given that its kernels list that.
pub(super) fn normalizes_in(site: &Site, format: Format) -> bool {
    let x = site.types[0];
    let Some(norm) = site.node.view(vendor::LayerNorm) else { return x.rank() > 1 && softmax_runs_in(site, format) };
    // The weight, or its gradient, is the last tensor of all that has no batch axes.
    let has_weight_of_one_row = site.types.iter().any(|ty| ty.rank() == 1 && ty.shape.last() == x.shape.last());
    let along_last = has_weight_of_one_row && norm.begin_norm_axis().is_none_or(|axis| is_last(axis, x));
    // The selector of the parameters' gradient names these shapes.
    let is_exception = norm.shape_gamma().is_some() && matches!(x.shape[..], [64 | 96, 64, 1024]);
    format == Format::FractalNz && along_last && !x.with_format(format).is_padded() && !is_exception
}

fn is_last(axis: i64, x: &TensorType) -> bool {
    axis == -1 || axis == x.rank() as i64 - 1
}

fn softmax_runs_in(site: &Site, format: Format) -> bool {
    let (node, x) = (site.node, site.types[0]);
    let axes = node.view(vendor::Softmax).and_then(|softmax| softmax.axes()).unwrap_or_else(|| [-1][..].into());
    let is_forward = node.op().padding_rule() == PaddingRule::Masks;
    let is_offered = match (format, &x.shape[..]) {
        (Format::FractalNz, _) if !matches!(axes[..], [axis] if is_last(axis, x)) => false,
        (_, [4096, 4096]) if !is_forward => false,
        (Format::FractalNz, &[rows, _]) if is_forward => rows > 1 && x.dtype == DType::F16,
        (Format::FractalNz, &[.., rows, _]) if is_forward => rows >= 5,
        _ => true,
    };
    // The kernel hides padding behind a large finite number, which outweighs a row that a mask has hidden wholly, and
    // in float16 overflows when the maximum is taken from it.
    let is_reduced = |blocked: usize| axes.iter().any(|axis| axis.rem_euclid(x.rank() as i64) == blocked as i64);
    let mut blocks = format.blocked_axes(x.rank(), x.dtype);
    let hides_padding = is_forward && blocks.any(|(axis, size)| is_reduced(axis) && x.shape[axis] % size != 0);
    is_offered && (!hides_padding || (x.dtype == DType::F32 && is_unmasked_product(site.graph, node.operand())))
}

/// Whether `scores` are a product of float16 matrices, perhaps reshaped, cast or scaled down.
fn is_unmasked_product(graph: &Graph, mut scores: Value) -> bool {
    loop {
        let node = graph.producer(scores);
        let scales_down = node.view(ascend::Muls).is_some_and(|scaling| scaling.value().abs() <= 1.0);
        let reads_halves = || node.operands().all(|operand| graph.dtype(operand) == DType::F16);
        match node.operands().next() {
            Some(operand) if scales_down || matches!(node.family(), Family::Reshape | Family::Cast) => scores = operand,
            _ => return node.family() == Family::MatMul && !adds_bias(node) && reads_halves(),
        }
    }
}
