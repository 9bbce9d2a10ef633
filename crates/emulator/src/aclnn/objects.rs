//! Tensors, scalars, arrays and lists, and the C functions on them.
//!
//! The client holds tokens that are never reused, so the use of a destroyed object is an error and not a crash.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are aclnn's")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, MutexGuard};

use jumar_acl::sys::{aclDataType, aclError, aclFormat};

use super::executor::Executor;
use super::scalar::Scalar;
use super::types::{CONVERTED, has, is_conversion};
use crate::abi::{handle, list};
use crate::catalog;
use crate::command::layout_of;
use crate::fault::{Result, check, fault, invalid, null_argument};
use crate::kernels::shape::sizes;
use crate::layout::{Blocking, lanes};
use crate::runtime::{self, lock};
use crate::tensor::DType;

/// A pointer to any object, as the client holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);
}

/// A tensor as the client gave it. As in CANN, it is checked only when a function takes it.
pub(super) struct Described {
    pub dtype: aclDataType,
    pub shape: Vec<i64>,
    pub strides: Vec<i64>,
    pub offset: i64,
    pub format: aclFormat,
    pub storage_shape: Vec<i64>,
    pub address: usize,
}

pub(super) enum Object {
    Tensor(Described),
    /// A dtype that is not modelled is reported when a function takes it.
    Scalar(Result<Scalar>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Bools(Vec<bool>),
    Tensors(Vec<Handle>),
    Scalars(Vec<Handle>),
    Executor(Executor),
}

/// Each object counts as a live handle of the device that was current when it was made.
pub(super) struct Objects(BTreeMap<Handle, (Object, Option<Arc<()>>)>);

pub(super) fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: Mutex<Objects> = Mutex::new(Objects(BTreeMap::new()));
    lock(&OBJECTS)
}

pub(super) fn create(object: Object) -> Result<Handle> {
    let live = runtime::try_current().map(|context| context.device.objects.clone());
    let handle = Handle(runtime::new_token());
    objects().0.insert(handle, (object, live));
    Ok(handle)
}

fn gone(handle: Handle) -> crate::fault::Fault {
    match handle {
        Handle::NULL => null_argument(),
        Handle(token) => invalid!("the object {token:#x} is destroyed, or never existed"),
    }
}

impl Objects {
    pub fn get(&self, handle: Handle) -> Result<&Object> {
        self.0.get(&handle).map(|entry| &entry.0).ok_or_else(|| gone(handle))
    }

    pub fn get_mut(&mut self, handle: Handle) -> Result<&mut Object> {
        self.0.get_mut(&handle).map(|entry| &mut entry.0).ok_or_else(|| gone(handle))
    }

    pub fn remove(&mut self, handle: Handle) -> Option<Object> {
        self.0.remove(&handle).map(|entry| entry.0)
    }

    pub fn tensor(&self, handle: Handle) -> Result<&Described> {
        let Object::Tensor(tensor) = self.get(handle)? else { return Err(invalid!("the object is no tensor")) };
        Ok(tensor)
    }

    pub fn tensor_mut(&mut self, handle: Handle) -> Result<&mut Described> {
        let Object::Tensor(tensor) = self.get_mut(handle)? else { return Err(invalid!("the object is no tensor")) };
        Ok(tensor)
    }

    pub fn scalar(&self, handle: Handle) -> Result<Scalar> {
        let Object::Scalar(scalar) = self.get(handle)? else { return Err(invalid!("the object is no scalar")) };
        scalar.clone()
    }

    /// Destroys an object, which `is_kind` must accept, and a list's items with it.
    fn destroy(&mut self, handle: Handle, is_kind: fn(&Object) -> bool) -> Result {
        if handle == Handle::NULL {
            return Ok(());
        }
        check!(is_kind(self.get(handle)?), "the object is of another kind");
        let (items, is_kind): (_, fn(&Object) -> bool) = match self.remove(handle) {
            Some(Object::Tensors(items)) => (items, |item| matches!(item, Object::Tensor(_))),
            Some(Object::Scalars(items)) => (items, |item| matches!(item, Object::Scalar(_))),
            _ => return Ok(()),
        };
        items.into_iter().map(|item| self.destroy(item, is_kind)).fold(Ok(()), Result::and)
    }
}

pub(super) fn modelled(code: i32) -> Result<DType> {
    DType::from_code(code.into()).ok_or_else(|| invalid!("the emulator lacks the dtype with the code {code}"))
}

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

impl crate::abi::Outcome for Handle {
    type Value = Self;

    fn of(result: std::result::Result<Self, aclError>) -> Self {
        result.unwrap_or(Self::NULL)
    }
}

fn dense_strides(shape: &[i64]) -> Vec<i64> {
    let after = |axis: usize| shape[axis + 1..].iter().fold(1_i64, |count, &size| count.saturating_mul(size));
    (0..shape.len()).map(after).collect()
}

fn length(object: Handle) -> Result<u64> {
    Ok(match objects().get(object)? {
        Object::Ints(items) => items.len(),
        Object::Floats(items) => items.len(),
        Object::Bools(items) => items.len(),
        Object::Tensors(items) | Object::Scalars(items) => items.len(),
        _ => return Err(invalid!("the object is no array and no list")),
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

impl Described {
    /// The storage shape that it would have in a format. Where this fails, torch_npu converts by aclop.
    fn stored_as(&self, format: aclFormat) -> Result<Vec<i64>> {
        check!(has(CONVERTED, modelled(self.dtype.0)?), "no format of this dtype is converted");
        let is_known = is_conversion(self.format, format, self.shape.len());
        check!(is_known, "{:?} is not converted from {:?} to {format:?}", self.shape, self.format);
        if layout_of(format) == catalog::Layout::Plain {
            return Ok(self.shape.clone());
        }
        let blocking = Blocking::new(layout_of(format), &sizes(&self.shape)?, lanes(modelled(self.dtype.0)?));
        let blocking = blocking.ok_or_else(|| invalid!("{:?} cannot be stored as {format:?}", self.shape))?;
        Ok(blocking.storage_shape.iter().map(|&size| size as i64).collect())
    }

    /// Takes the shape that a kernel has found.
    pub fn resize(&mut self, shape: &[usize]) {
        self.shape = shape.iter().map(|&size| size as i64).collect();
        self.strides = dense_strides(&self.shape);
    }
}
