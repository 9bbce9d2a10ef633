//! The arguments of a first phase: read from the client's objects, and checked against the declaration.

use std::ffi::c_char;
use std::fmt;

use jumar_acl::Format;
use jumar_acl::sys::aclDataType;

use super::declare::{Class, Direction, Function, Parameter};
use super::objects::{Described, Handle, Object, Objects, modelled};
use super::scalar::Scalar;
use super::types::{has, has_blocked_format, names};
use crate::abi::text;
use crate::command::compact;
use crate::fault::{Result, check, invalid, null_argument};
use crate::recipe::{Place, Value};
use crate::tensor::{DType, Tensor};

const MOST_AXES: usize = 8;

/// An argument as C passes it.
#[derive(Clone, Copy)]
pub enum Raw {
    Object(Handle),
    Text(*const c_char),
    Int(i64),
    Float(f64),
}

macro_rules! raw_from {
    ($($ty:ty => |$it:ident| $raw:expr;)*) => {$(
        impl From<$ty> for Raw {
            fn from($it: $ty) -> Self {
                $raw
            }
        }
    )*};
}

raw_from! {
    Handle => |it| Self::Object(it);
    *const c_char => |it| Self::Text(it);
    aclDataType => |it| Self::Int(it.0.into());
    u8 => |it| Self::Int(it.into());
    i8 => |it| Self::Int(it.into());
    i32 => |it| Self::Int(it.into());
    i64 => |it| Self::Int(it);
    u64 => |it| Self::Int(it as i64);
    f32 => |it| Self::Float(it.into());
    f64 => |it| Self::Float(it);
}

pub enum Argument {
    Absent,
    Tensor(Value),
    Tensors(Vec<Value>),
    Scalar(Scalar),
    Scalars(Vec<Scalar>),
    Ints(Vec<i64>),
    Bools(Vec<bool>),
    Text(String),
    Type(DType),
    Int(i64),
    Float(f64),
}

impl Argument {
    fn tensors(&self) -> &[Value] {
        match self {
            Self::Tensor(value) => std::slice::from_ref(value),
            Self::Tensors(values) => values,
            _ => &[],
        }
    }
}

/// A function with its arguments.
pub(super) struct Invocation {
    pub function: &'static Function,
    pub arguments: Vec<Argument>,
}

/// The client's objects behind an invocation.
#[derive(Default)]
pub(super) struct Sources {
    /// The object of each [`Place::Argument`].
    pub tensors: Vec<Handle>,
    /// The object of each parameter, or null.
    pub parameters: Vec<Handle>,
}

impl Invocation {
    /// # Safety
    /// A text is null or a C string.
    pub unsafe fn read(function: &'static Function, raw: &[Raw], objects: &Objects) -> Result<(Self, Sources)> {
        let (mut arguments, mut sources) = (Vec::with_capacity(raw.len()), Sources::default());
        for (parameter, &raw) in function.parameters.iter().zip(raw) {
            sources.parameters.push(if let Raw::Object(handle) = raw { handle } else { Handle::NULL });
            // SAFETY: the caller's promise.
            let argument = unsafe { sources.read(parameter, raw, objects) };
            arguments.push(argument.map_err(|fault| fault.about(parameter.name).within(function.name))?);
        }
        Ok((Self { function, arguments }, sources))
    }

    fn tensors(&self) -> impl Iterator<Item = (&Parameter, &Value)> {
        let pairs = self.function.parameters.iter().zip(&self.arguments);
        pairs.flat_map(|(parameter, argument)| argument.tensors().iter().map(move |value| (parameter, value)))
    }

    /// Refuses the dtypes and formats that the declaration does not list.
    pub fn check(&self) -> Result {
        for (&Parameter { name, class, accepted, .. }, value) in self.tensors() {
            let Value { dtype, format, .. } = *value;
            // In a list, an empty vector of any dtype stands for a null item.
            let is_null = matches!(class, Class::Tensors(_)) && value.shape == [0];
            check!(has(accepted, dtype) || is_null, "{name} is {dtype}, but must be one of {}", names(accepted));
            check!(!value.is_blocked() || has_blocked_format(accepted, format), "{name} cannot be {format:?}");
            check!(value.rank() <= MOST_AXES, "{name} has {} axes, and the limit is {MOST_AXES}", value.rank());
        }
        Ok(())
    }

    /// Whether every output is empty, for the good reason that an input is.
    pub fn has_nothing_to_do(&self) -> bool {
        let side = |excluded| {
            let is_on_side = move |class| ![Class::Tensor(excluded), Class::Tensors(excluded)].contains(&class);
            self.tensors().filter(move |(parameter, _)| is_on_side(parameter.class)).map(|(_, value)| value)
        };
        let (inputs, outputs) = (|| side(Direction::Out), || side(Direction::In));
        outputs().next().is_some() && outputs().all(Value::is_empty) && inputs().any(Value::is_empty)
    }
}

impl Sources {
    /// # Safety
    /// A text is null or a C string.
    unsafe fn read(&mut self, parameter: &Parameter, raw: Raw, objects: &Objects) -> Result<Argument> {
        let absent = || if parameter.is_optional { Ok(Argument::Absent) } else { Err(null_argument()) };
        let handle = match raw {
            Raw::Object(Handle::NULL) => return absent(),
            Raw::Object(handle) => handle,
            Raw::Text(pointer) if pointer.is_null() => return absent(),
            // SAFETY: the caller's promise.
            Raw::Text(pointer) => return unsafe { text(pointer) }.map(Argument::Text),
            Raw::Int(-1) if parameter.class == Class::Type && parameter.is_optional => return absent(),
            Raw::Int(code) if parameter.class == Class::Type => return modelled(code as i32).map(Argument::Type),
            Raw::Int(value) => return Ok(Argument::Int(value)),
            Raw::Float(value) => return Ok(Argument::Float(value)),
        };
        Ok(match (parameter.class, objects.get(handle)?) {
            (Class::Tensor(_), _) => Argument::Tensor(self.tensor(handle, objects)?),
            (Class::Tensors(_), Object::Tensors(items)) => {
                Argument::Tensors(items.iter().map(|&item| self.tensor(item, objects)).collect::<Result<_>>()?)
            }
            (Class::Scalar, _) => Argument::Scalar(objects.scalar(handle)?),
            (Class::Scalars, Object::Scalars(items)) => {
                Argument::Scalars(items.iter().map(|&item| objects.scalar(item)).collect::<Result<_>>()?)
            }
            (Class::Ints, Object::Ints(items)) => Argument::Ints(items.clone()),
            (Class::Bools, Object::Bools(items)) => Argument::Bools(items.clone()),
            _ => return Err(invalid!("the object is of another kind")),
        })
    }

    fn tensor(&mut self, handle: Handle, objects: &Objects) -> Result<Value> {
        if handle == Handle::NULL {
            return Ok(Value::host(Tensor::from_ints(&[0], Vec::new())));
        }
        self.tensors.push(handle);
        view(objects.tensor(handle)?, Place::Argument(self.tensors.len() - 1))
    }
}

/// No device holds this many elements, and below it no size or offset overflows.
pub(super) const MOST_ELEMENTS: i128 = 1 << 44;

fn view(tensor: &Described, place: Place) -> Result<Value> {
    let Described { shape, strides, offset, storage_shape, format, .. } = tensor;
    let count = |dims: &[i64]| dims.iter().fold(1_i128, |count, &size| count.saturating_mul(size.into()));
    let is_size = |number: &i64| (0..=MOST_ELEMENTS).contains(&i128::from(*number));
    let are_sizes = shape.iter().chain(strides).chain(storage_shape).chain([offset]).all(is_size);
    let bound = shape.iter().fold(1_i128, |count, &size| count.saturating_mul(size.max(1).into()));
    check!(are_sizes && bound <= MOST_ELEMENTS, "the shape {shape:?}, its strides or its offset are out of range");
    check!(format.name().is_some() && *format != Format::UNDEFINED, "the emulator lacks the format {format:?}");

    let sizes: Vec<_> = shape.iter().map(|&size| size as usize).collect();
    let mut value = Value { format: *format, ..Value::new(modelled(tensor.dtype.0)?, &sizes, place) };
    value.offset = *offset as usize * value.dtype.size();
    let dense_strides = std::mem::replace(&mut value.strides, strides.iter().map(|&it| it as isize).collect());
    if value.is_blocked() {
        let expected = value.blocking().ok_or_else(|| invalid!("{shape:?} cannot be stored as {format:?}"))?;
        let expected = expected.storage_shape;
        let fits = count(storage_shape) == expected.iter().product::<usize>() as i128;
        check!(fits && value.is_dense(), "{value} must be dense, with the storage shape {expected:?}");
        value.strides = dense_strides;
    } else if !value.is_empty() {
        let reach: i128 = shape.iter().zip(strides).map(|(&size, &step)| i128::from(size - 1) * i128::from(step)).sum();
        let stored = if storage_shape.is_empty() { MOST_ELEMENTS } else { count(storage_shape).min(MOST_ELEMENTS) };
        check!(i128::from(*offset) + reach < stored, "the view {shape:?} reaches beyond its storage {storage_shape:?}");
    }
    Ok(value)
}

/// One line that says everything that the kernels are chosen for.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<T: ToString>(items: &[T]) -> String {
            format!("[{}]", items.iter().map(T::to_string).collect::<Vec<_>>().join(","))
        }
        f.write_str(self.function.name)?;
        for (parameter, argument) in self.function.parameters.iter().zip(&self.arguments) {
            let shown = match argument {
                Argument::Absent => "_".to_owned(),
                Argument::Tensor(value) => value.to_string(),
                Argument::Tensors(values) => list(values),
                Argument::Scalar(value) => value.to_string(),
                Argument::Scalars(values) => list(values),
                Argument::Ints(values) => compact(values),
                Argument::Bools(values) => compact(values),
                Argument::Text(value) => compact(value),
                Argument::Type(value) => value.to_string(),
                Argument::Int(value) => compact(value),
                Argument::Float(value) => compact(value),
            };
            write!(f, " {}={shown}", parameter.name.trim_start_matches('_'))?;
        }
        Ok(())
    }
}
