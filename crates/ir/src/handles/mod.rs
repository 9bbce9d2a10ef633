//! Typed names for ops and their arguments, so that a misspelt one does not compile.
//!
//! A handle stands for one op ([`aten::Add`]) or for a group of ops ([`family::Reduce`]). A call gives its arguments
//! only to a [`View`] through a handle that it matches, so an argument of another op does not compile either. When the
//! registry starts, it checks each handle and each argument against the definitions. To name another, add it to its list.
//!
//! ```
//! use jumar_ir::handles::aten;
//! use jumar_ir::{Builder, DType, InputKind, TensorType, call};
//!
//! let mut b = Builder::new();
//! let x = b.input("x", InputKind::Data, TensorType::new(DType::F32, [2]))?;
//! let y = b.make(call!(aten::Add(x, x; alpha = 2.0)))?;
//! assert!(b.producer(y).is(aten::Add | aten::Sub));
//! let add = b.producer(y).view(aten::Add).unwrap();
//! assert_eq!((add.alpha(), add.with(aten::Add::alpha, 3.0)?.alpha()), (2.0, 3.0));
//! # Ok::<(), jumar_ir::Error>(())
//! ```

#![allow(missing_docs)]

#[macro_use]
mod declare;
mod draft;
mod groups;
mod ops;
#[cfg(test)]
mod tests;
mod view;

use std::ops::BitOr;

pub use declare::{Declaration, Readable};
pub use draft::Draft;
pub use groups::{family, group, vendor};
pub use ops::{ascend, aten, core, prim};
pub use view::{Key, View};

use crate::op::Op;

/// A set of ops: a handle, or several joined by `|`.
pub trait OpSet: Copy {
    fn contains(self, op: Op) -> bool;
}

/// An op, or a group of ops, with the arguments that may be read of it.
pub trait Handle: OpSet {
    fn declaration() -> &'static Declaration;
}

#[derive(Clone, Copy)]
pub struct Union<A, B>(A, B);

impl<A: OpSet, B: OpSet> OpSet for Union<A, B> {
    #[inline]
    fn contains(self, op: Op) -> bool {
        self.0.contains(op) || self.1.contains(op)
    }
}

impl<A, B, C: OpSet> BitOr<C> for Union<A, B> {
    type Output = Union<Self, C>;

    fn bitor(self, other: C) -> Self::Output {
        Union(self, other)
    }
}

impl Op {
    /// Whether it is one of `ops`.
    #[doc(hidden)]
    #[inline]
    pub fn is(self, ops: impl OpSet) -> bool {
        ops.contains(self)
    }
}

/// Ties every handle to the built-in `ops`, or says what is wrong with the first that does not fit them.
pub(crate) fn resolve(ops: &[Op], find: impl Fn(&str) -> Option<Op>) -> Result<(), String> {
    // Groups come last, since they may be made of single ops.
    let lists = [core::ALL, aten::ALL, prim::ALL, ascend::ALL, family::ALL, group::ALL, vendor::ALL];
    lists.into_iter().flatten().try_for_each(|declaration| declaration().resolve(ops, &find))
}
