//! How a function is declared: its parameters' kinds, its chips and its body.

use std::ffi::{c_char, c_void};

use jumar_acl::sys::aclDataType;

use super::Builder;
use super::arguments::{Argument, Raw};
use super::objects::Handle;
use super::scalar::Scalar;
use super::types::Accepted;
use crate::catalog::Family;
use crate::fault::Result;
use crate::recipe::Value;
use crate::tensor::DType;

pub struct Function {
    pub name: &'static str,
    pub first_phase_name: &'static str,
    pub chips: Chips,
    pub parameters: &'static [Parameter],
    pub body: fn(&Builder, &[Argument]) -> Result,
    pub first_phase: Code,
    pub second_phase: Code,
}

/// The address of a C function.
pub struct Code(pub *const c_void);

// SAFETY: code is never written to.
unsafe impl Sync for Code {}

/// The chips that have a function. The A3 counts as a 910B, and a 910A has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chips {
    Both,
    /// The manual denies one of them, but the vendor's client calls it there.
    BothDespiteManual,
    Only910B,
    Only950,
}

impl Chips {
    pub fn include(self, family: Family) -> bool {
        match family {
            Family::Ascend910 => false,
            Family::Ascend910B => self != Self::Only950,
            Family::Ascend950 => self != Self::Only910B,
        }
    }
}

pub struct Parameter {
    pub name: &'static str,
    pub class: Class,
    pub is_optional: bool,
    pub accepted: Accepted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Tensor(Direction),
    Tensors(Direction),
    Scalar,
    Scalars,
    Ints,
    Bools,
    Text,
    Type,
    /// An integer or a flag, passed by value.
    Int,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

/// A kind of parameter: its C type, and what a body gets for it. `Option<K>` may be null.
pub(crate) trait Kind {
    type C: Into<Raw>;
    type Given<'a>;
    const CLASS: Class;
    const IS_OPTIONAL: bool = false;
    fn given(argument: &Argument) -> Self::Given<'_>;
}

impl<K: Kind> Kind for Option<K> {
    type C = K::C;
    type Given<'a> = Option<K::Given<'a>>;
    const CLASS: Class = K::CLASS;
    const IS_OPTIONAL: bool = true;

    fn given(argument: &Argument) -> Self::Given<'_> {
        (!matches!(argument, Argument::Absent)).then(|| K::given(argument))
    }
}

/// An `aclTensor*` that is read.
pub struct In;
/// An `aclTensor*` that is written.
pub struct Out;
/// An `aclTensor*` that is changed in place.
pub struct InOut;
/// An `aclTensorList*` that is read. A null item is given as an empty vector.
pub struct InList;
/// An `aclTensorList*` that is written.
pub struct OutList;
/// An `aclTensorList*` that is changed in place.
pub struct InOutList;
/// An `aclScalarList*`.
pub struct Scalars;
/// An `aclIntArray*`.
pub struct Ints;
/// An `aclBoolArray*`.
pub struct Bools;
/// A `char*`.
pub struct Text;

macro_rules! kinds {
    ($($kind:ty: $c:ty, $class:expr, $variant:ident($it:ident) => $given:expr, $ty:ty;)*) => {$(
        impl Kind for $kind {
            type C = $c;
            type Given<'a> = $ty;
            const CLASS: Class = $class;

            #[inline(never)]
            fn given(argument: &Argument) -> Self::Given<'_> {
                let Argument::$variant($it) = argument else { unreachable!("an argument is decoded by its class") };
                $given
            }
        }
    )*};
}

kinds! {
    In: Handle, Class::Tensor(Direction::In), Tensor(it) => it, &'a Value;
    Out: Handle, Class::Tensor(Direction::Out), Tensor(it) => it, &'a Value;
    InOut: Handle, Class::Tensor(Direction::InOut), Tensor(it) => it, &'a Value;
    InList: Handle, Class::Tensors(Direction::In), Tensors(it) => it, &'a [Value];
    OutList: Handle, Class::Tensors(Direction::Out), Tensors(it) => it, &'a [Value];
    InOutList: Handle, Class::Tensors(Direction::InOut), Tensors(it) => it, &'a [Value];
    Scalar: Handle, Class::Scalar, Scalar(it) => *it, Scalar;
    Scalars: Handle, Class::Scalars, Scalars(it) => it, &'a [Scalar];
    Ints: Handle, Class::Ints, Ints(it) => it, &'a [i64];
    Bools: Handle, Class::Bools, Bools(it) => it, &'a [bool];
    Text: *const c_char, Class::Text, Text(it) => it, &'a str;
    DType: aclDataType, Class::Type, Type(it) => *it, DType;
    bool: u8, Class::Int, Int(it) => *it != 0, bool;
    i8: i8, Class::Int, Int(it) => *it as i8, i8;
    i32: i32, Class::Int, Int(it) => *it as i32, i32;
    i64: i64, Class::Int, Int(it) => *it, i64;
    u64: u64, Class::Int, Int(it) => *it as u64, u64;
    f32: f32, Class::Float, Float(it) => *it as f32, f32;
    f64: f64, Class::Float, Float(it) => *it, f64;
}

/// Defines a group's `FUNCTIONS`. A declaration is `name(parameter: Kind[accepted], ...) on Chips |builder| body;`.
///
/// Without brackets a tensor may have any dtype and no blocked format. Without `on`, the chips are [`Chips::Both`].
/// What is generated for a function only packs and unpacks its arguments, which keeps the build short.
macro_rules! functions {
    (@or $default:expr) => { $default };
    (@or $default:expr, $given:expr) => { $given };
    ($(
        $name:ident($($parameter:ident: $kind:ty $([$accepted:expr])?),* $(,)?) $(on $chips:ident)? |$b:ident| $body:expr;
    )*) => {
        pub(super) static FUNCTIONS: &[&$crate::aclnn::declare::Function] = &[$({
            use std::ffi::c_void;

            use jumar_acl::sys::{aclError, aclrtStream};
            use $crate::aclnn::declare::{Chips, Code, Function, Kind, Parameter};
            use $crate::aclnn::objects::Handle;
            use $crate::aclnn::executor;

            unsafe extern "C" fn first($($parameter: <$kind as Kind>::C,)* size: *mut u64, made: *mut Handle) -> aclError {
                // SAFETY: aclnn's contract.
                unsafe { executor::first_phase(&FUNCTION, &[$($parameter.into()),*], size, made) }
            }

            extern "C" fn second(workspace: *mut c_void, size: u64, made: Handle, stream: aclrtStream) -> aclError {
                executor::second_phase(workspace, size, made, stream, &FUNCTION)
            }

            static FUNCTION: Function = Function {
                name: stringify!($name),
                first_phase_name: concat!(stringify!($name), "GetWorkspaceSize"),
                chips: functions!(@or Chips::Both $(, Chips::$chips)?),
                parameters: &[$(Parameter {
                    name: stringify!($parameter),
                    class: <$kind as Kind>::CLASS,
                    is_optional: <$kind as Kind>::IS_OPTIONAL,
                    accepted: functions!(@or $crate::aclnn::types::ANY $(, $accepted)?),
                }),*],
                body: |$b, arguments| {
                    let [$($parameter),*] = arguments else { unreachable!() };
                    $(let $parameter = <$kind as Kind>::given($parameter);)*
                    $body
                },
                first_phase: Code(first as *const c_void),
                second_phase: Code(second as *const c_void),
            };
            &FUNCTION
        }),*];
    };
}

pub(super) use functions;
