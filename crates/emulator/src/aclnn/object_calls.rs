//! The C functions that make, read and destroy tensors, scalars, arrays and lists.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are aclnn's")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_void};

use jumar_acl::sys::{aclDataType, aclError, aclFormat};

use super::objects::{Described, Handle, Object, create, dense_strides, modelled, objects};
use super::scalar::Scalar;
use crate::abi::{handle, list};
use crate::fault::{Result, fault, invalid, null_argument};

/// Stores a value through one of the client's pointers.
///
/// # Safety
/// `out` is null or writable.
pub(super) unsafe fn answer<T>(out: *mut T, value: T) -> Result {
    // SAFETY: the caller's promise.
    std::ptr::NonNull::new(out).map(|out| unsafe { out.write(value) }).ok_or_else(null_argument)
}

/// Gives the client a copy of some sizes of a tensor. It frees that with `delete[]`, and so with C's `free`.
///
/// # Safety
/// The pointers are null or writable.
unsafe fn hand_over(dims: &[i64], out: *mut *mut i64, count: *mut u64) -> Result {
    if out.is_null() || count.is_null() {
        return Err(null_argument());
    }
    let layout = Layout::array::<i64>(dims.len().max(1)).expect("a slice of this size exists");
    // SAFETY: the layout is not empty, and has room for `dims`. The caller vouches for the pointers.
    unsafe {
        let copy = System.alloc(layout).cast::<i64>();
        if copy.is_null() {
            return Err(fault!(BAD_ALLOC, "the host has no memory"));
        }
        copy.copy_from(dims.as_ptr(), dims.len());
        answer(out, copy).and(answer(count, dims.len() as u64))
    }
}

/// Defines C functions whose bodies return a `Result` and may use raw pointers, and `symbol`, which finds them.
macro_rules! c_functions {
    ($(fn $name:ident($($arg:ident: $ty:ty),* $(,)?) -> $ret:ty $body:block)*) => {
        $(
            #[allow(unused_unsafe, reason = "some functions take no pointer")]
            unsafe extern "C" fn $name($($arg: $ty),*) -> $ret {
                // SAFETY: by aclnn's contract each pointer is null, or comes with its length.
                $crate::abi::guard(stringify!($name), || unsafe { $body })
            }
        )*

        pub(super) fn symbol(name: &str) -> Option<*const std::ffi::c_void> {
            match name {
                $(stringify!($name) => Some($name as *const std::ffi::c_void),)*
                _ => None,
            }
        }
    };
}

pub(super) use c_functions;

fn length(object: Handle) -> Result<u64> {
    Ok(match objects().get(object)? {
        Object::Ints(items) => items.len(),
        Object::Floats(items) => items.len(),
        Object::Bools(items) => items.len(),
        Object::Tensors(items) | Object::Scalars(items) => items.len(),
        _ => return Err(invalid!("the object is neither an array nor a list")),
    } as u64)
}

c_functions! {
    fn aclnnInit(_config_path: *const c_char) -> aclError { Ok(()) }
    fn aclnnFinalize() -> aclError { Ok(()) }

    fn aclCreateTensor(
        shape: *const i64, rank: u64, dtype: aclDataType, strides: *const i64, offset: i64, format: aclFormat,
        storage_shape: *const i64, storage_rank: u64, address: *mut c_void,
    ) -> Handle {
        let (shape, storage_shape) = (list(shape, rank)?.to_vec(), list(storage_shape, storage_rank)?.to_vec());
        let strides = if strides.is_null() { dense_strides(&shape) } else { list(strides, rank)?.to_vec() };
        let address = address.addr();
        create(Object::Tensor(Described { dtype, shape, strides, offset, format, storage_shape, address }))
    }
    fn aclCreateScalar(value: *const u8, dtype: aclDataType) -> Handle {
        let dtype = modelled(dtype.0);
        let bytes = list(value, dtype.as_ref().map_or(1, |dtype| dtype.size()))?;
        create(Object::Scalar(dtype.map(|dtype| Scalar::from_bytes(dtype, bytes))))
    }
    fn aclCreateIntArray(items: *const i64, count: u64) -> Handle { create(Object::Ints(list(items, count)?.to_vec())) }
    fn aclCreateFloatArray(items: *const f32, count: u64) -> Handle {
        create(Object::Floats(list(items, count)?.to_vec()))
    }
    fn aclCreateBoolArray(items: *const u8, count: u64) -> Handle {
        create(Object::Bools(list(items, count)?.iter().map(|item| *item != 0).collect()))
    }
    fn aclCreateTensorList(items: *const Handle, count: u64) -> Handle {
        create(Object::Tensors(list(items, count)?.to_vec()))
    }
    fn aclCreateScalarList(items: *const Handle, count: u64) -> Handle {
        create(Object::Scalars(list(items, count)?.to_vec()))
    }

    fn aclDestroyTensor(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Tensor(_))) }
    fn aclDestroyScalar(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Scalar(_))) }
    fn aclDestroyIntArray(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Ints(_))) }
    fn aclDestroyFloatArray(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Floats(_))) }
    fn aclDestroyBoolArray(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Bools(_))) }
    fn aclDestroyTensorList(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Tensors(_))) }
    fn aclDestroyScalarList(it: Handle) -> aclError { objects().destroy(it, |it| matches!(it, Object::Scalars(_))) }

    fn aclGetViewShape(it: Handle, out: *mut *mut i64, count: *mut u64) -> aclError {
        hand_over(&objects().tensor(it)?.shape, out, count)
    }
    fn aclnnNpuFormatCastCalculateSizeAndFormat(
        it: Handle, format: aclFormat, _dtype: i32, out: *mut *mut i64, count: *mut u64, chosen: *mut aclFormat,
    ) -> aclError {
        hand_over(&objects().tensor(it)?.stored_as(format)?, out, count).and(answer(chosen, format))
    }
    fn aclGetViewStrides(it: Handle, out: *mut *mut i64, count: *mut u64) -> aclError {
        hand_over(&objects().tensor(it)?.strides, out, count)
    }
    fn aclGetStorageShape(it: Handle, out: *mut *mut i64, count: *mut u64) -> aclError {
        hand_over(&objects().tensor(it)?.storage_shape, out, count)
    }
    fn aclGetViewOffset(it: Handle, out: *mut i64) -> aclError { answer(out, objects().tensor(it)?.offset) }
    fn aclGetFormat(it: Handle, out: *mut aclFormat) -> aclError { answer(out, objects().tensor(it)?.format) }
    fn aclGetDataType(it: Handle, out: *mut aclDataType) -> aclError { answer(out, objects().tensor(it)?.dtype) }
    fn aclGetRawTensorAddr(it: Handle, out: *mut *mut c_void) -> aclError {
        answer(out, handle(objects().tensor(it)?.address))
    }
    fn aclSetRawTensorAddr(it: Handle, address: *mut c_void) -> aclError {
        objects().tensor_mut(it).map(|tensor| tensor.address = address.addr())
    }
    fn aclGetIntArraySize(it: Handle, out: *mut u64) -> aclError { answer(out, length(it)?) }
    fn aclGetFloatArraySize(it: Handle, out: *mut u64) -> aclError { answer(out, length(it)?) }
    fn aclGetBoolArraySize(it: Handle, out: *mut u64) -> aclError { answer(out, length(it)?) }
    fn aclGetTensorListSize(it: Handle, out: *mut u64) -> aclError { answer(out, length(it)?) }
    fn aclGetScalarListSize(it: Handle, out: *mut u64) -> aclError { answer(out, length(it)?) }
}
