//! Moves host tensors into and out of blocked formats.

use std::borrow::Cow;

use jumar_ir::{Format, Literal, TensorType};

use crate::Result;

/// The bytes of `tensor` in `format`, with zeros in the padding.
pub(crate) fn block(tensor: &Literal, format: Format) -> Cow<'_, [u8]> {
    if format == Format::Plain {
        return tensor.bytes().into();
    }
    let ty = tensor.ty().with_format(format);
    let width = element_bytes(&ty);
    let mut stored = vec![0; ty.bytes() as usize];
    for (element, position) in tensor.bytes().chunks_exact(width).zip(positions(&ty)) {
        stored[position * width..][..width].copy_from_slice(element);
    }
    stored.into()
}

/// The tensor that `stored` holds as `ty`.
pub(crate) fn unblock(stored: Vec<u8>, ty: &TensorType) -> Result<Literal> {
    let width = element_bytes(ty);
    let plain = match ty.format {
        Format::Plain => stored,
        _ => positions(ty).into_iter().flat_map(|position| &stored[position * width..][..width]).copied().collect(),
    };
    Ok(Literal::from_bytes(ty.dtype, &ty.shape, plain)?)
}

fn element_bytes(ty: &TensorType) -> usize {
    ty.dtype.bits().div_ceil(8) as usize
}

/// Where each element is stored, in row-major order of the logical shape.
fn positions(ty: &TensorType) -> Vec<usize> {
    let rank = ty.rank();
    // The logical axes from the outermost in storage. The last blocked axis stands for its blocks, and its lanes follow.
    let order: Vec<usize> = match (ty.format, rank) {
        (Format::Ndc1hwc0, 5) => vec![0, 2, 1, 3, 4],
        (Format::FractalZ, _) => vec![1, 2, 3, 0],
        (Format::FractalZ3d, _) => vec![2, 1, 3, 4, 0],
        (Format::FractalNz, _) => (0..rank - 2).chain([rank - 1, rank - 2]).collect(),
        _ => (0..rank).collect(),
    };
    let blocked: Vec<(usize, i64)> = ty.format.blocked_axes(rank, ty.dtype).collect();
    let (lane_axis, lanes) = blocked.last().map_or((rank, 1), |&(axis, lanes)| (axis, lanes as usize));

    let (mut strides, mut stride) = (vec![0; rank], lanes);
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        let edge = blocked.iter().find(|(blocked, _)| *blocked == axis).map_or(1, |&(_, edge)| edge as usize);
        let blocks = (ty.shape[axis] as usize).div_ceil(edge);
        stride *= if axis == lane_axis { blocks } else { blocks * edge };
    }
    (0..rank).fold(vec![0], |starts, axis| {
        let (size, stride) = (ty.shape[axis] as usize, strides[axis]);
        let offset = |index| if axis == lane_axis { index / lanes * stride + index % lanes } else { index * stride };
        starts.into_iter().flat_map(|start| (0..size).map(move |index| start + offset(index))).collect()
    })
}
