//! Running a plain kernel on the array that stores a blocked tensor.
//!
//! Without padding, a FRACTAL_NZ matrix `[.., M, N]` is the plain array `[.., N/16, M, 16]`. So an op that has no kernel
//! for the format can still avoid two conversions, if it can be said of that array.

use jumar_ir::{
    Arg, Builder, Call, DEVICE_RANK, Family, Format, FormatRule, Literal, Result, Shape, TensorType, Types, Values,
};

use super::layout::{Layout, Site};

/// The layout of `site` on the storage of `format`, if it has one.
pub(super) fn layout(site: &Site, format: Format) -> Option<Layout> {
    let (node, x, result) = (site.node, site.types[0], site.results()[0]);
    let is_whole =
        |ty: &TensorType| format.takes_rank(ty.rank()) && ty.numel() > 0 && !ty.with_format(format).is_padded();
    // The storage has one axis more.
    let is_matrix = format == Format::FractalNz && x.rank() < DEVICE_RANK;
    let on_host = |name| matches!(node.arg(name), Arg::Literal(_));
    let formats = match (node.op().format_rule(), node.family()) {
        _ if !is_whole(x) => return None,
        (FormatRule::RandomMask, _) if site.types.len() == 3 => vec![format, Format::Plain, format],
        (_, Family::Broadcast) if on_host("shape") && keeps_channels(x, result, format) => vec![format; 2],
        (FormatRule::Reduce, _) if is_matrix && on_host("axes") && keeps_only_columns(node, x) => {
            vec![format, Format::Plain]
        }
        (FormatRule::Pieces, family) if is_matrix && site.types.iter().all(|ty| is_whole(ty)) => {
            let starts_on_block =
                || on_host("offsets") && node.ints("offsets").last().is_some_and(|start| start % 16 == 0);
            (family != Family::Slice || (starts_on_block() && x.rank() == result.rank()))
                .then(|| vec![format; site.types.len()])?
        }
        _ => return None,
    };
    Some(Layout { on_storage: true, ..Layout::of(formats) })
}

/// Whether both are feature maps of `format` with the same channels, as around the gradient of a global pooling.
fn keeps_channels(x: &TensorType, result: &TensorType, format: Format) -> bool {
    let is_map = matches!(format, Format::Nc1hwc0 | Format::Ndc1hwc0) && x.rank() > 1;
    is_map && x.rank() == result.rank() && x.shape[1] == result.shape[1]
}

/// Whether a reduction sums all rows into one, as the gradient of a bias does.
fn keeps_only_columns(call: &Call, x: &TensorType) -> bool {
    let mut axes: Shape = call.ints("axes").iter().map(|axis| axis.rem_euclid(x.rank() as i64)).collect();
    axes.sort_unstable();
    axes.into_iter().eq(0..x.rank() as i64 - 1)
}

/// Adds the op that [`layout`] allowed. Its operands are already in their formats.
pub(super) fn emit(b: &mut Builder, mut call: Call, types: &Types) -> Result<Values> {
    let x = b.ty(call.operand()).clone();
    let mut computed: Types = types.iter().map(stored).collect();
    // The axes of the rows and of the blocks of columns trade places.
    let stored_axis = |axis: i64| match x.rank() as i64 - axis.rem_euclid(x.rank() as i64) {
        1 => x.rank() as i64 - 2,
        2 => x.rank() as i64 - 1,
        from_end => x.rank() as i64 - from_end,
    };
    let set_list =
        |call: &mut Call, name: &str, list: Shape| call.set(name, Literal::vector(call.literal(name).ty().dtype, list));
    match (call.op().format_rule(), call.op().family()) {
        (FormatRule::RandomMask, _) => {}
        (FormatRule::Reduce, _) => {
            let axes = call.ints("axes").into_iter().map(stored_axis).collect();
            set_list(&mut call, "axes", axes)?;
            call.set("keep_dims", false)?;
            computed[0] = types[0].with_shape([types[0].numel() / 16, 16]);
        }
        (_, Family::Broadcast) => set_list(&mut call, "shape", computed[0].shape.clone())?,
        (_, Family::Slice) => {
            let mut offsets = call.ints("offsets");
            offsets[x.rank() - 1] /= 16;
            offsets.swap(x.rank() - 2, x.rank() - 1);
            offsets.push(0);
            set_list(&mut call, "offsets", offsets)?;
            set_list(&mut call, "size", computed[0].shape.clone())?;
        }
        (_, family) => {
            let name = if family == Family::Concat { "concat_dim" } else { "split_dim" };
            call.set(name, stored_axis(call.int(name)))?;
        }
    }
    for operand in call.operands_mut() {
        let array = stored(b.ty(*operand));
        *operand = b.reinterpret(*operand, 0, array)?;
    }
    b.emit(call, computed)?.into_iter().zip(types).map(|(result, ty)| b.reinterpret(result, 0, ty.clone())).collect()
}

fn stored(ty: &TensorType) -> TensorType {
    match (ty.format, &ty.shape[..]) {
        (Format::FractalNz, &[ref batch @ .., m, n]) => ty.with_shape([batch, &[n / 16, m, 16]].concat()),
        _ => ty.with_shape(ty.storage_shape()),
    }
}
