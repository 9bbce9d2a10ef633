//! Tensors, scalars, arrays and lists, as the emulator keeps them for the client.
//!
//! The client holds tokens that are never reused, so the use of a destroyed object is an error and not a crash.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use jumar_acl::sys::{aclDataType, aclError, aclFormat};

use super::executor::Executor;
use super::scalar::Scalar;
use super::types::{CONVERTED, has, is_conversion};
use crate::catalog;
use crate::command::layout_of;
use crate::fault::{Result, check, invalid, null_argument};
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
        let Object::Tensor(tensor) = self.get(handle)? else { return Err(invalid!("the object is not a tensor")) };
        Ok(tensor)
    }

    pub fn tensor_mut(&mut self, handle: Handle) -> Result<&mut Described> {
        let Object::Tensor(tensor) = self.get_mut(handle)? else { return Err(invalid!("the object is not a tensor")) };
        Ok(tensor)
    }

    pub fn scalar(&self, handle: Handle) -> Result<Scalar> {
        let Object::Scalar(scalar) = self.get(handle)? else { return Err(invalid!("the object is not a scalar")) };
        scalar.clone()
    }

    /// Destroys an object, which `is_kind` must accept, and a list's items with it.
    pub fn destroy(&mut self, handle: Handle, is_kind: fn(&Object) -> bool) -> Result {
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

impl crate::abi::Outcome for Handle {
    type Value = Self;

    fn of(result: std::result::Result<Self, aclError>) -> Self {
        result.unwrap_or(Self::NULL)
    }
}

pub(super) fn dense_strides(shape: &[i64]) -> Vec<i64> {
    let after = |axis: usize| shape[axis + 1..].iter().fold(1_i64, |count, &size| count.saturating_mul(size));
    (0..shape.len()).map(after).collect()
}

impl Described {
    /// The storage shape that it would have in a format. Where this fails, torch_npu converts by aclop.
    pub fn stored_as(&self, format: aclFormat) -> Result<Vec<i64>> {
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
