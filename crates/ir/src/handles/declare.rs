//! Declaring handles, and checking them against the ops' definitions.

use std::sync::{Arc, OnceLock};

use crate::arg::{Arg, Scalar};
use crate::graph::Value;
use crate::literal::Literal;
use crate::op::Op;
use crate::shape::Shape;
use crate::signature::ParamKind;
use crate::types::DType;

/// What a handle claims.
pub struct Declaration {
    pub(super) members: Members,
    pub(super) parameters: &'static [&'static Parameter],
}

pub(super) enum Members {
    One { name: &'static str, op: OnceLock<Op> },
    Group { name: &'static str, contains: fn(Op) -> bool },
}

/// A parameter that a handle names.
pub(super) struct Parameter {
    pub name: &'static str,
    pub fits: fn(ParamKind) -> bool,
    /// False if only some ops of a group have it.
    pub is_in_all: bool,
    /// Known for the handle of one op. The ops of a group may each have it elsewhere.
    pub position: OnceLock<usize>,
}

impl Parameter {
    /// A trailing underscore only keeps an identifier from being a keyword, as in `self_`.
    pub const fn new<T: Readable>(identifier: &'static str, is_in_all: bool) -> Self {
        let name = match identifier.as_bytes() {
            [.., b'_'] => identifier.split_at(identifier.len() - 1).0,
            _ => identifier,
        };
        Self { name, fits: T::fits, is_in_all, position: OnceLock::new() }
    }

    pub fn position_in(&self, op: Op) -> Option<usize> {
        self.position.get().copied().or_else(|| op.params().iter().position(|param| param.name == self.name))
    }

    fn check(&self, handle: &str, members: &[Op]) -> Result<(), String> {
        let name = self.name;
        for &op in members {
            match self.position_in(op).map(|position| op.params()[position].kind) {
                Some(kind) if !(self.fits)(kind) => {
                    return Err(format!("{handle} misreads `{name}` of {op}, which is of the kind {kind:?}"));
                }
                None if self.is_in_all => return Err(format!("{handle} names `{name}`, which {op} does not have")),
                _ => {}
            }
        }
        let exists = members.iter().any(|&op| self.position_in(op).is_some());
        if exists { Ok(()) } else { Err(format!("{handle} names `{name}`, which none of its ops has")) }
    }
}

impl Declaration {
    pub(super) fn resolve(&self, ops: &[Op], find: impl Fn(&str) -> Option<Op>) -> Result<(), String> {
        match &self.members {
            Members::One { name, op: resolved } => {
                let op = find(name).filter(|op| op.name() == *name).ok_or_else(|| format!("no op is called {name}"))?;
                for parameter in self.parameters {
                    parameter.check(name, &[op])?;
                    parameter.position_in(op).map(|position| parameter.position.set(position));
                }
                resolved.get_or_init(|| op);
                Ok(())
            }
            Members::Group { name, contains } => {
                let members: Vec<_> = ops.iter().copied().filter(|&op| contains(op)).collect();
                if members.is_empty() {
                    return Err(format!("no op is in the group {name}"));
                }
                self.parameters.iter().try_for_each(|parameter| parameter.check(name, &members))
            }
        }
    }

    /// Whoever holds an op has started the registry, so the handle is resolved.
    #[inline]
    pub(super) fn contains(&self, op: Op) -> bool {
        match &self.members {
            Members::One { op: own, .. } => own.get() == Some(&op),
            Members::Group { contains, .. } => contains(op),
        }
    }

    pub(super) fn op(&self) -> Op {
        let Members::One { name, op } = &self.members else { unreachable!("only the handle of one op converts to it") };
        op.get().copied().unwrap_or_else(|| Op::find(name).expect("the registry checks every handle as it starts"))
    }
}

/// What an argument can be read as. An `Option` is `None` for any argument that is not of its type.
pub trait Readable: Sized {
    fn fits(kind: ParamKind) -> bool;
    fn read(arg: &Arg) -> Option<Self>;
}

macro_rules! readable {
    ($($ty:ty: $kinds:pat => $read:expr,)*) => {
        $(impl Readable for $ty {
            fn fits(kind: ParamKind) -> bool {
                use ParamKind::*;
                matches!(kind, $kinds)
            }

            #[inline]
            fn read(arg: &Arg) -> Option<Self> {
                let read: fn(&Arg) -> Option<Self> = $read;
                read(arg)
            }
        })*
    };
}

readable! {
    Arg: Operand | Input => |arg| Some(arg.clone()),
    Value: Tensor | Operand | Input => Arg::as_value,
    Scalar: Scalar | Operand => Arg::as_scalar,
    bool: Bool => |arg| Some(arg.as_scalar()?.as_i64() != 0),
    i64: Int => |arg| Some(arg.as_scalar()?.as_i64()),
    f64: Float | Scalar | Operand => |arg| Some(arg.as_scalar()?.as_f64()),
    Shape: Ints | Input => Arg::as_ints,
    Literal: Literal | Input => |arg| if let Arg::Literal(literal) = arg { Some(literal.clone()) } else { None },
    Arc<str>: Str => |arg| if let Arg::Str(text) = arg { Some(text.clone()) } else { None },
    DType: DType => |arg| if let Arg::DType(dtype) = arg { Some(*dtype) } else { None },
}

impl<T: Readable> Readable for Option<T> {
    fn fits(kind: ParamKind) -> bool {
        T::fits(kind)
    }

    fn read(arg: &Arg) -> Option<Self> {
        Some(T::read(arg))
    }
}

/// Declares the handles of single ops: `Add = "aten.add" { alpha: f64 };`.
macro_rules! ops {
    ($($handle:ident = $name:literal $({ $($key:ident: $ty:ty),* $(,)? })?;)*) => {
        pub(in $crate::handles) const ALL: &[fn() -> &'static Declaration] = &[$($handle::declaration),*];
        $(
            handle!($handle, Members::One { name: $name, op: std::sync::OnceLock::new() }, $($($key: $ty = true),*)?);

            impl From<$handle> for Op {
                fn from(_: $handle) -> Self {
                    $handle::declaration().op()
                }
            }
        )*
    };
}

/// Declares the handles of groups, each with a test for its ops, the parameters that all of them have, and after
/// `perhaps` those that only some have. The test runs as the registry starts, so it must not look an op up.
macro_rules! groups {
    ($(
        $(#[$doc:meta])*
        $handle:ident { $($key:ident: $ty:ty),* $(,)? } $(perhaps { $($rare:ident: $rare_ty:ty),* $(,)? })?
            = $contains:expr;
    )*) => {
        pub(in $crate::handles) const ALL: &[fn() -> &'static Declaration] = &[$($handle::declaration),*];
        $(handle!(
            $(#[$doc])* $handle,
            Members::Group { name: stringify!($handle), contains: $contains },
            $($key: $ty = true),* $($(, $rare: Option<$rare_ty> = false)*)?
        );)*
    };
}

macro_rules! handle {
    ($(#[$doc:meta])* $handle:ident, $members:expr, $($(,)? $key:ident: $ty:ty = $is_in_all:literal)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $handle;

        #[allow(non_upper_case_globals)]
        impl $handle {
            $(pub const $key: $crate::handles::Key<$handle, $ty> = {
                static PARAMETER: Parameter = Parameter::new::<$ty>(stringify!($key), $is_in_all);
                $crate::handles::Key::new(&PARAMETER)
            };)*
        }

        impl<C: std::borrow::Borrow<Call>> $crate::handles::View<$handle, C> {
            $(#[track_caller]
            pub fn $key(&self) -> $ty {
                self.get($handle::$key)
            })*
        }

        impl Handle for $handle {
            #[inline]
            fn declaration() -> &'static Declaration {
                static PARAMETERS: &[&Parameter] = &[$($handle::$key.parameter),*];
                static DECLARATION: Declaration = Declaration { members: $members, parameters: PARAMETERS };
                &DECLARATION
            }
        }

        impl OpSet for $handle {
            #[inline]
            fn contains(self, op: Op) -> bool {
                Self::declaration().contains(op)
            }
        }

        impl<Other: OpSet> std::ops::BitOr<Other> for $handle {
            type Output = Union<Self, Other>;

            fn bitor(self, other: Other) -> Self::Output {
                Union(self, other)
            }
        }
    };
}

/// What a list of handles needs in scope.
pub(super) mod prelude {
    pub(in crate::handles) use super::{Declaration, Members, Parameter};
    pub(in crate::handles) use crate::handles::{Handle, OpSet, Union};
    pub(in crate::handles) use crate::{Arg, Call, Op, Shape, Value};
}
