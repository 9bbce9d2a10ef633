//! The arguments of an aclnn call, and the objects that stand for them.

use std::ffi::{CString, c_void};
use std::ptr;

use super::abi::Frame;
use super::{Object, Objects};
use crate::sys::{aclDataType, aclFormat};
use crate::{Address, Status};

/// One argument of an operator's first phase.
#[derive(Clone, Debug)]
pub enum Argument {
    /// An `aclTensor`, or a null pointer in place of an optional one.
    Tensor(Role, Option<TensorView>),
    /// An `aclTensorList`.
    Tensors(Role, Vec<TensorView>),
    /// An `aclScalar`.
    Scalar(Number),
    /// An `aclIntArray`.
    Ints(Vec<i64>),
    /// An `aclBoolArray`.
    Bools(Vec<bool>),
    /// An integer of any width, a `bool` or an `aclDataType`.
    Integer(i64),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// A C string.
    Text(CString),
}

/// Among which tensors a prototype counts a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The inputs.
    Input,
    /// The outputs.
    Output,
    /// Both.
    InPlace,
}

/// The value of an `aclScalar`, in the dtypes that the vendor's client gives one.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// A truth value.
    Bool(bool),
    /// An int64.
    Int(i64),
    /// A float64.
    Float(f64),
}

/// A plain tensor. Strides, the offset and the storage count elements.
#[derive(Clone, Debug)]
pub struct TensorView {
    /// The position of its storage's address among those of a launch. No other view of the call may have it.
    pub operand: usize,
    /// The type of its elements.
    pub dtype: aclDataType,
    /// Its sizes.
    pub shape: Vec<i64>,
    /// The step along each axis.
    pub strides: Vec<i64>,
    /// Where its first element is.
    pub offset: i64,
    /// The size of its storage.
    pub storage_len: i64,
}

impl TensorView {
    /// Convolutions, batch norms and pools need their axes named, which the vendor's client does by the rank.
    fn format(&self) -> aclFormat {
        match self.shape.len() {
            3 => aclFormat::NCL,
            4 => aclFormat::NCHW,
            5 => aclFormat::NCDHW,
            _ => aclFormat::ND,
        }
    }

    fn create(&self, objects: &Objects, addresses: &[Address]) -> Result<Object, &'static str> {
        let (shape, rank, strides) = (self.shape.as_ptr(), self.shape.len() as u64, self.strides.as_ptr());
        let (create, address) = (objects.aclCreateTensor, addresses[self.operand].pointer());
        assert_eq!(self.strides.len(), self.shape.len(), "a view has a stride for each axis");
        // SAFETY: the lists have the lengths given, and are copied. The address is only stored.
        let tensor = unsafe {
            create(shape, rank, self.dtype, strides, self.offset, self.format(), &self.storage_len, 1, address)
        };
        made(tensor, "aclCreateTensor")
    }
}

fn made(object: Object, call: &'static str) -> Result<Object, &'static str> {
    if object.is_null() { Err(call) } else { Ok(object) }
}

impl Argument {
    /// `None` if it is neither a tensor nor a list of them.
    pub(super) fn role(&self) -> Option<Role> {
        if let Self::Tensor(role, _) | Self::Tensors(role, _) = self { Some(*role) } else { None }
    }

    pub(super) fn views(&self) -> &[TensorView] {
        match self {
            Self::Tensor(_, view) => view.as_slice(),
            Self::Tensors(_, views) => views,
            _ => &[],
        }
    }

    /// Its object, which is null if it needs none, or else the function that failed. `items` is scratch for a list.
    pub(super) fn create(
        &self,
        objects: &Objects,
        addresses: &[Address],
        items: &mut Vec<Object>,
    ) -> Result<Object, &'static str> {
        let scalar = |value: *const c_void, dtype| {
            // SAFETY: the value is of that dtype, and is only copied.
            made(unsafe { (objects.aclCreateScalar)(value.cast_mut(), dtype) }, "aclCreateScalar")
        };
        match self {
            Self::Tensor(_, Some(view)) => view.create(objects, addresses),
            Self::Tensors(_, views) => create_list(objects, views, addresses, items),
            Self::Scalar(Number::Bool(value)) => scalar(ptr::from_ref(value).cast(), aclDataType::BOOL),
            Self::Scalar(Number::Int(value)) => scalar(ptr::from_ref(value).cast(), aclDataType::INT64),
            Self::Scalar(Number::Float(value)) => scalar(ptr::from_ref(value).cast(), aclDataType::FLOAT64),
            Self::Ints(ints) => {
                // SAFETY: the count is the list's own, and the items are copied.
                made(unsafe { (objects.aclCreateIntArray)(ints.as_ptr(), ints.len() as u64) }, "aclCreateIntArray")
            }
            Self::Bools(flags) => {
                // SAFETY: likewise.
                made(unsafe { (objects.aclCreateBoolArray)(flags.as_ptr(), flags.len() as u64) }, "aclCreateBoolArray")
            }
            _ => Ok(ptr::null_mut()),
        }
    }

    /// # Safety
    /// `object` must be null or what [`create`](Self::create) gave, and nothing may use it afterwards.
    pub(super) unsafe fn destroy(&self, objects: &Objects, object: Object) {
        let destroy: unsafe extern "C" fn(Object) -> Status = match self {
            _ if object.is_null() => return,
            Self::Tensor(..) => objects.aclDestroyTensor,
            Self::Tensors(..) => objects.aclDestroyTensorList,
            Self::Scalar(_) => objects.aclDestroyScalar,
            Self::Ints(_) => objects.aclDestroyIntArray,
            _ => objects.aclDestroyBoolArray,
        };
        // SAFETY: the caller's promise.
        let _ = unsafe { destroy(object) };
    }

    /// Adds it to a call, given its object.
    pub(super) fn pass(&self, object: Object, frame: &mut Frame) {
        match self {
            Self::Integer(value) => frame.integer(*value),
            Self::Float(value) => frame.float(*value),
            Self::Double(value) => frame.double(*value),
            Self::Text(text) => frame.pointer(text.as_ptr()),
            _ => frame.pointer(object),
        }
    }
}

fn create_list(
    objects: &Objects,
    views: &[TensorView],
    addresses: &[Address],
    items: &mut Vec<Object>,
) -> Result<Object, &'static str> {
    items.clear();
    let filled = views.iter().try_for_each(|view| view.create(objects, addresses).map(|tensor| items.push(tensor)));
    // SAFETY: the items are live tensors. A list takes them over, and without one they are destroyed once, here.
    unsafe {
        filled
            .and_then(|()| {
                made((objects.aclCreateTensorList)(items.as_ptr(), items.len() as u64), "aclCreateTensorList")
            })
            .inspect_err(|_| items.iter().for_each(|&tensor| _ = (objects.aclDestroyTensor)(tensor)))
    }
}
