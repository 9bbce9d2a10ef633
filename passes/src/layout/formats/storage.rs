//! Running a plain kernel on the array that stores a blocked tensor.
//!
//! Without padding, a FRACTAL_NZ matrix `[.., M, N]` is the plain array `[.., N/16, M, 16]`. So an op that has no kernel
//! for the format can still avoid two conversions, if it can be said of that array.

use jumar_ir::handles::{Key, View, ascend, vendor};
use jumar_ir::{
    Arg, Builder, Call, DEVICE_RANK, Error, Format, FormatRule, Literal, Result, Shape, TensorType, Types, Values,
};

use super::layout::{Layout, Site, Way};
use super::selectors::keeps_channels;

/// The layout of `site` on the storage of `format`, if it has one.
pub(super) fn layout(site: &Site, format: Format) -> Option<Layout> {
    let (node, x) = (site.node, site.types[0]);
    let is_unpadded =
        |ty: &&TensorType| format.takes_rank(ty.rank()) && ty.numel() > 0 && !ty.with_format(format).is_padded();
    // The storage has one axis more.
    let is_matrix = format == Format::FractalNz && x.rank() < DEVICE_RANK;
    let has_mask_on_device = site.operands().len() == 2;
    let formats = match node.op().format_rule() {
        _ if !is_unpadded(&x) => return None,
        FormatRule::RandomMask if has_mask_on_device => vec![format, Format::Plain, format],
        FormatRule::Reduce if is_matrix && keeps_only_columns(node, x) => vec![format, Format::Plain],
        FormatRule::Pieces if is_matrix && site.types.iter().all(is_unpadded) && cuts_between_blocks(site) => {
            vec![format; site.types.len()]
        }
        _ if repeats_maps(site, format) => vec![format; 2],
        _ => return None,
    };
    Some(Layout { way: Way::OnStorage, ..Layout::of(formats) })
}

/// Whether it broadcasts feature maps along other axes than the channels, as the gradient of a global pooling does.
fn repeats_maps(site: &Site, format: Format) -> bool {
    let has_shape_on_host = site.node.view(ascend::BroadcastTo).is_some_and(|op| op.shape().is_some());
    has_shape_on_host && keeps_channels(site, format)
}

/// Whether a reduction sums all rows into one, as the gradient of a bias does.
fn keeps_only_columns(call: &Call, x: &TensorType) -> bool {
    let Some(axes) = call.view(vendor::Reduce).and_then(|reduce| reduce.axes()) else { return false };
    let mut axes: Shape = axes.iter().map(|axis| axis.rem_euclid(x.rank() as i64)).collect();
    axes.sort_unstable();
    axes.into_iter().eq(0..x.rank() as i64 - 1)
}

/// Pieces without padding are whole blocks, so only a slice can start within one.
fn cuts_between_blocks(site: &Site) -> bool {
    let Some(slice) = site.node.view(ascend::Slice) else { return true };
    let (x, first_column) = (site.types[0], slice.offsets().and_then(|offsets| offsets.last().copied()));
    first_column.is_some_and(|column| column % Format::lanes(x.dtype) == 0) && x.rank() == site.results()[0].rank()
}

/// Adds the op that [`layout`] allowed. Its operands are already in their formats.
pub(super) fn emit(b: &mut Builder, mut call: Call, types: &Types) -> Result<Values> {
    let mut computed: Types = types.iter().map(stored).collect();
    if call.is(vendor::Reduce) {
        let lanes = Format::lanes(types[0].dtype);
        computed[0] = types[0].with_shape([types[0].numel() / lanes, lanes]);
    }
    let x = b.ty(call.operand());
    restate_for_storage(&mut call, x, &computed[0].shape)?;
    for operand in call.operands_mut() {
        let array = stored(b.ty(*operand));
        *operand = b.reinterpret(*operand, 0, array)?;
    }
    b.emit(call, computed)?.into_iter().zip(types).map(|(result, ty)| b.reinterpret(result, 0, ty.clone())).collect()
}

/// Makes the axes and sizes in the arguments of `call` those of the array that stores its operand `x`.
fn restate_for_storage(call: &mut Call, x: &TensorType, result: &Shape) -> Result<()> {
    // The axes of the rows and of the blocks of columns trade places.
    let rank = x.rank() as i64;
    let stored_axis = |axis: i64| match axis.rem_euclid(rank) {
        columns if columns == rank - 1 => rank - 2,
        rows if rows == rank - 2 => rank - 1,
        batch => batch,
    };
    if let Some(mut reduce) = call.view_mut(vendor::Reduce) {
        change_list(&mut reduce, vendor::Reduce::axes, |axes| axes.into_iter().map(stored_axis).collect())?;
        reduce.set(vendor::Reduce::keep_dims, false)
    } else if let Some(mut broadcast) = call.view_mut(ascend::BroadcastTo) {
        change_list(&mut broadcast, ascend::BroadcastTo::shape, |_| result.clone())
    } else if let Some(mut slice) = call.view_mut(ascend::Slice) {
        change_list(&mut slice, ascend::Slice::offsets, |mut offsets| {
            offsets[x.rank() - 1] /= Format::lanes(x.dtype);
            offsets.swap(x.rank() - 2, x.rank() - 1);
            offsets.push(0);
            offsets
        })?;
        change_list(&mut slice, ascend::Slice::size, |_| result.clone())
    } else if let Some(mut concat) = call.view_mut(ascend::ConcatD) {
        concat.set(ascend::ConcatD::concat_dim, stored_axis(concat.concat_dim()))
    } else if let Some(mut split) = call.view_mut(ascend::SplitD) {
        split.set(ascend::SplitD::split_dim, stored_axis(split.split_dim()))
    } else {
        Ok(())
    }
}

/// Changes the integers of a host input, and keeps their dtype.
fn change_list<H>(
    op: &mut View<H, &mut Call>,
    key: Key<H, Option<Shape>>,
    change: impl FnOnce(Shape) -> Shape,
) -> Result<()> {
    let (Arg::Literal(old), Some(list)) = (op.arg(key), op.get(key)) else {
        return Err(Error::argument(key.name(), "must be on the host"));
    };
    op.set(key, Literal::vector(old.ty().dtype, change(list)))
}

fn stored(ty: &TensorType) -> TensorType {
    let mut shape = ty.storage_shape();
    if ty.format == Format::FractalNz {
        // The blocks of rows and the rows of a block are neighbours, so they make one axis.
        let rows_of_block = shape.remove(ty.rank());
        shape[ty.rank() - 1] *= rows_of_block;
    }
    ty.with_shape(shape)
}
