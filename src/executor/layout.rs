//! Moves host tensors into and out of blocked formats.

use std::borrow::Cow;

use jumar_ir::{Format, Literal, StorageLoop, TensorType};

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
    // Beside an empty axis, another may be too long to list.
    if ty.numel() == 0 {
        return Vec::new();
    }
    let mut offsets: Vec<Vec<usize>> = ty.shape.iter().map(|&size| vec![0; size as usize]).collect();
    let mut stride = 1;
    for StorageLoop { axis, size, step } in ty.storage_loops().into_iter().rev() {
        for (index, offset) in (0..).zip(&mut offsets[axis]) {
            *offset += (index / step % size * stride) as usize;
        }
        stride *= size;
    }
    offsets.iter().fold(vec![0], |starts, along_axis| {
        starts.into_iter().flat_map(|start| along_axis.iter().map(move |offset| start + offset)).collect()
    })
}
