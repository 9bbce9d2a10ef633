//! Tensor descriptions and data buffers.

use jumar_acl::sys::*;

use super::{Opaque, answer, handle, list, text};
use crate::command::Operand;
use crate::fault::{Result, ensure, fault};
use crate::runtime::Buffer;
use crate::tensor::{DType, Tensor};

/// No device holds a tensor with this many elements, and below it no size overflows, even padded.
const MOST_ELEMENTS: usize = 1 << 44;

pub(super) struct Desc {
    dtype: aclDataType,
    origin_format: aclFormat,
    origin_shape: Vec<i64>,
    format: Option<aclFormat>,
    shape: Option<Vec<i64>>,
    name: String,
    placement: aclMemType,
    constant: Option<Vec<u8>>,
}

impl Opaque for aclTensorDesc {
    type Value = Desc;
}

impl Opaque for aclDataBuffer {
    type Value = Buffer;
}

impl Desc {
    /// The operand that this describes, or `None` for an optional one that is left out.
    ///
    /// # Safety
    /// If the tensor is placed on the host, `buffer` must be readable.
    pub unsafe fn operand(&self, buffer: Option<Buffer>) -> Result<Option<Operand>> {
        if self.dtype == aclDataType::UNDEFINED {
            return Ok(None);
        }
        let (dtype, shape) = (dtype(self.dtype)?, sizes(&self.origin_shape)?);
        let bytes = match (&self.constant, buffer) {
            (Some(constant), _) => Some(&constant[..]),
            _ if self.placement == aclMemType::DEVICE => None,
            // SAFETY: the caller's promise.
            (_, Some(buffer)) => Some(unsafe { list(handle(buffer.address).cast::<u8>(), buffer.size) }?),
            _ => return Err(fault!(API_NOT_SUPPORTED, "a host input needs aclSetTensorConst to be compiled ahead")),
        };
        let needed = shape.iter().product::<usize>() * dtype.size();
        let given = bytes.map_or(needed, <[u8]>::len);
        ensure!(
            given >= needed,
            GE_PARAM_INVALID,
            "a host input has {given} bytes, but {dtype}{shape:?} takes {needed}"
        );
        Ok(Some(Operand {
            name: self.name.clone(),
            dtype,
            origin_format: self.origin_format,
            storage_format: self.format.unwrap_or(self.origin_format),
            storage_shape: sizes(self.format.and(self.shape.as_ref()).unwrap_or(&self.origin_shape))?,
            host: bytes.map(|bytes| Tensor::from_bytes(dtype, &shape, bytes)),
            shape,
        }))
    }
}

pub(super) fn dtype(code: aclDataType) -> Result<DType> {
    DType::from_code(code.0.into())
        .ok_or_else(|| fault!(UNSUPPORTED_DATA_TYPE, "the emulator lacks the dtype {code:?}"))
}

fn sizes(dims: &[i64]) -> Result<Vec<usize>> {
    let sizes: Option<Vec<usize>> = dims.iter().map(|&dim| dim.try_into().ok()).collect();
    let sizes =
        sizes.ok_or_else(|| fault!(FEATURE_NOT_SUPPORTED, "the emulator lacks dynamic shapes, such as {dims:?}"))?;
    let bound = sizes.iter().fold(1_usize, |product, &size| product.saturating_mul(size.max(1)));
    ensure!(bound <= MOST_ELEMENTS, INVALID_PARAM, "the shape {dims:?} is too large");
    Ok(sizes)
}

/// Defines functions that take a description, then further arguments, and whose bodies may use raw pointers.
macro_rules! with_desc {
    ($get:ident, $pointer:ty; $(fn $name:ident($desc:ident $(, $arg:ident: $ty:ty)*) -> $ret:ty $body:block)*) => {$(
        pub(super) unsafe fn $name(desc: $pointer $(, $arg: $ty)*) -> $ret {
            // SAFETY: the description is alive, and other pointers come with their lengths, by ACL's contract.
            unsafe {
                let $desc = aclTensorDesc::$get(desc)?;
                $body
            }
        }
    )*};
}

with_desc! {
    get_mut, *mut aclTensorDesc;

    fn aclSetTensorFormat(desc, format: aclFormat) -> Result {
        desc.format = Some(format);
        Ok(())
    }
    fn aclSetTensorShape(desc, rank: c_int, dims: *const i64) -> Result {
        ensure!(!dims.is_null(), INVALID_PARAM, "the dims are null");
        list(dims, rank).map(|dims| desc.shape = Some(dims.to_vec()))
    }
    fn aclSetTensorOriginFormat(desc, format: aclFormat) -> Result {
        desc.origin_format = format;
        Ok(())
    }
    fn aclSetTensorOriginShape(desc, rank: c_int, dims: *const i64) -> Result {
        list(dims, rank).map(|dims| desc.origin_shape = dims.to_vec())
    }
    fn aclSetTensorDescName(desc, name: *const c_char) -> Result {
        text(name).map(|name| desc.name = name)
    }
    fn aclSetTensorDynamicInput(_desc, name: *const c_char) -> Result {
        // The prototype says which input is dynamic.
        text(name).map(drop)
    }
    fn aclSetTensorPlaceMent(desc, placement: aclMemType) -> Result {
        ensure!(placement.name().is_some(), INVALID_PARAM, "there is no placement {placement:?}");
        desc.placement = placement;
        Ok(())
    }
    fn aclSetTensorConst(desc, data: *mut c_void, size: usize) -> Result {
        ensure!(size > 0, INVALID_PARAM, "a constant cannot be empty");
        list(data.cast::<u8>(), size).map(|data| desc.constant = Some(data.to_vec()))
    }
}

pub(super) use {aclSetTensorFormat as aclSetTensorStorageFormat, aclSetTensorShape as aclSetTensorStorageShape};

with_desc! {
    get, *const aclTensorDesc;

    fn aclGetTensorDescType(desc) -> Result<aclDataType> {
        Ok(desc.dtype)
    }
    fn aclGetTensorDescFormat(desc) -> Result<aclFormat> {
        Ok(desc.origin_format)
    }
    fn aclGetTensorDescNumDims(desc) -> Result<usize> {
        Ok(desc.origin_shape.len())
    }
    fn aclGetTensorDescDimV2(desc, axis: usize, size: *mut i64) -> Result {
        answer(size, || desc.origin_shape.get(axis).copied().ok_or_else(|| fault!(INVALID_PARAM, "no axis {axis}")))
    }
    fn aclGetTensorDescSize(desc) -> Result<usize> {
        Ok(sizes(&desc.origin_shape)?.iter().product::<usize>() * aclDataTypeSize(desc.dtype)?)
    }
}

pub(super) unsafe fn aclCreateTensorDesc(
    dtype: aclDataType,
    rank: c_int,
    dims: *const i64,
    format: aclFormat,
) -> Result<*mut aclTensorDesc> {
    Ok(aclTensorDesc::create(Desc {
        dtype,
        origin_format: format,
        // SAFETY: ACL's contract.
        origin_shape: unsafe { list(dims, rank) }?.to_vec(),
        format: None,
        shape: None,
        name: String::new(),
        placement: aclMemType::DEVICE,
        constant: None,
    }))
}

pub(super) unsafe fn aclDestroyTensorDesc(desc: *const aclTensorDesc) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclTensorDesc::destroy(desc) }
}

pub(super) fn aclDataTypeSize(code: aclDataType) -> Result<usize> {
    dtype(code).map(DType::size)
}

pub(super) fn aclCreateDataBuffer(data: *mut c_void, size: usize) -> Result<*mut aclDataBuffer> {
    Ok(aclDataBuffer::create(Buffer { address: data.expose_provenance(), size }))
}

pub(super) unsafe fn aclUpdateDataBuffer(buffer: *mut aclDataBuffer, data: *mut c_void, size: usize) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclDataBuffer::get_mut(buffer) }.map(|buffer| *buffer = Buffer { address: data.expose_provenance(), size })
}

pub(super) unsafe fn aclGetDataBufferAddr(buffer: *const aclDataBuffer) -> Result<*mut c_void> {
    // SAFETY: ACL's contract.
    unsafe { aclDataBuffer::get(buffer) }.map(|buffer| handle(buffer.address))
}

pub(super) unsafe fn aclGetDataBufferSizeV2(buffer: *const aclDataBuffer) -> Result<usize> {
    // SAFETY: ACL's contract.
    unsafe { aclDataBuffer::get(buffer) }.map(|buffer| buffer.size)
}

pub(super) unsafe fn aclDestroyDataBuffer(buffer: *const aclDataBuffer) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclDataBuffer::destroy(buffer) }
}
