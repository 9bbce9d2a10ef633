//! The blocked formats that the vendor's selectors and patterns offer, where that depends on shapes.

use jumar_ir::{Arg, DType, Family, Format, FormatRule, Graph, PaddingRule, Property, TensorType, Value};
use smallvec::SmallVec;

use super::layout::{Layout, Site};

/// The layout of an elementwise op whose result is in `format`.
pub(super) fn elementwise(site: &Site, format: Format) -> Option<Layout> {
    let (node, result) = (site.node, site.results()[0]);
    let rule = node.op().format_rule();
    if result.rank() < 2 || result.numel() == 1 || !format.takes_rank(result.rank()) {
        return None;
    }
    let is_padded = result.with_format(format).is_padded();
    let is_arithmetic = matches!(rule, FormatRule::Arithmetic | FormatRule::Division);
    let shares_blocks = |ty: &TensorType| {
        let rank_fits = ty.rank() == result.rank() || (format == Format::FractalNz && ty.rank() >= 2);
        let mut axes = format.blocked_axes(result.rank(), result.dtype);
        rank_fits && axes.all(|(axis, _)| ty.shape[axis + ty.rank() - result.rank()] == result.shape[axis])
    };
    let repeats_matrices = format == Format::FractalNz && node.op().has_property(Property::RepeatsMatrices);
    let format_of = |ty: &&TensorType| match rule {
        _ if ty.shape == result.shape => Some(format),
        _ if repeats_matrices && shares_blocks(ty) => Some(format),
        FormatRule::SameShape | FormatRule::Planar | FormatRule::Unpadded => None,
        _ if is_scalar(ty) => Some(Format::Plain),
        _ if shares_blocks(ty) => Some(format),
        _ => (is_arithmetic && format == Format::FractalNz && !is_padded).then_some(Format::Plain),
    };
    let layout = Layout::of(site.types.iter().map(format_of).collect::<Option<SmallVec<[_; 4]>>>()?);
    let host_inputs =
        || node.known_args().filter_map(|(_, arg)| if let Arg::Literal(host) = arg { Some(host.ty()) } else { None });
    let has_plain = layout.formats.contains(&Format::Plain) || host_inputs().next().is_some();
    let is_blocked_operand = |name| node.arg(name).as_value().is_some_and(|x| !is_scalar(site.graph.ty(x)));
    let is_offered = match (rule, format) {
        (FormatRule::Arithmetic | FormatRule::Division, Format::FractalZ3d) => false,
        (FormatRule::Arithmetic | FormatRule::Division, Format::FractalZ) if !has_plain => false,
        (FormatRule::Arithmetic, _) if node.arg("x1").as_value().is_none() => false,
        (FormatRule::Arithmetic, Format::Ndc1hwc0) => !has_plain,
        (FormatRule::Arithmetic, _) => true,
        (FormatRule::Division, Format::Nc1hwc0 | Format::FractalZ) => !is_padded || !is_blocked_operand("x2"),
        (FormatRule::Division, _) => !is_padded,
        (FormatRule::Planar, _) => !has_plain && !matches!(format, Format::Ndc1hwc0 | Format::FractalZ3d),
        (FormatRule::Unpadded, _) => !is_padded && !matches!(format, Format::Ndc1hwc0 | Format::FractalNz),
        _ => !(is_padded && has_plain),
    };
    let reads_blocked = layout.formats[..node.operands().count()].contains(&format);
    (is_offered && reads_blocked && host_inputs().all(is_scalar)).then_some(layout)
}

/// The selectors take no other tensor of one element for a scalar.
fn is_scalar(ty: &TensorType) -> bool {
    matches!(ty.shape[..], [] | [1])
}

/// Whether a softmax, a layer norm or one of their gradients runs in `format`, given that its kernels list that.
pub(super) fn normalizes_in(site: &Site, format: Format) -> bool {
    let (node, x) = (site.node, site.types[0]);
    if node.op().format_rule() == FormatRule::Softmax {
        return x.rank() > 1 && softmax_runs_in(site, format);
    }
    // The weight, or its gradient, is the last tensor of all that has no batch axes.
    let along_last = site.types.iter().any(|ty| ty.rank() == 1 && ty.shape.last() == x.shape.last())
        && (!node.has("begin_norm_axis") || is_last(node.int("begin_norm_axis"), x));
    let is_exception = node.has("shape_gamma") && matches!(x.shape[..], [64 | 96, 64, 1024]);
    format == Format::FractalNz && along_last && !x.with_format(format).is_padded() && !is_exception
}

fn is_last(axis: i64, x: &TensorType) -> bool {
    axis == -1 || axis == x.rank() as i64 - 1
}

fn softmax_runs_in(site: &Site, format: Format) -> bool {
    let (node, x) = (site.node, site.types[0]);
    let axes = if node.has("axes") { node.ints("axes") } else { [-1][..].into() };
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
        let scales_down = node.op().op_type() == "Muls" && node.float("value").abs() <= 1.0;
        let reads_halves = || node.operands().all(|operand| graph.dtype(operand) == DType::F16);
        match node.operands().next() {
            Some(operand) if scales_down || matches!(node.family(), Family::Reshape | Family::Cast) => scores = operand,
            _ => return node.family() == Family::MatMul && !node.has("bias") && reads_halves(),
        }
    }
}
