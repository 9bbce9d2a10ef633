//! Reading and setting the arguments of a call through a handle.

use std::borrow::{Borrow, BorrowMut};
use std::marker::PhantomData;
use std::ops::Deref;

use super::declare::{Parameter, Readable};
use super::{Handle, OpSet};
use crate::arg::Arg;
use crate::call::Call;
use crate::error::Result;

/// A parameter of the ops of `H`, whose argument is a `T`.
pub struct Key<H, T> {
    pub(super) parameter: &'static Parameter,
    types: PhantomData<fn(H) -> T>,
}

impl<H, T> Key<H, T> {
    pub(super) const fn new(parameter: &'static Parameter) -> Self {
        Self { parameter, types: PhantomData }
    }

    pub fn name(self) -> &'static str {
        self.parameter.name
    }
}

impl<H, T> Clone for Key<H, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H, T> Copy for Key<H, T> {}

/// A call, owned or borrowed, that is known to be of an op of `H`. It has a reader for each argument that `H` names.
///
/// ```compile_fail,E0308
/// # use jumar_ir::{Call, handles::{View, aten}};
/// fn alpha_of_a_product(mul: View<aten::Mul, &Call>) -> f64 {
///     mul.get(aten::Add::alpha)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct View<H, C = Call> {
    call: C,
    handle: PhantomData<H>,
}

impl Call {
    /// Whether its op is one of `ops`.
    #[doc(hidden)]
    #[inline]
    pub fn is(&self, ops: impl OpSet) -> bool {
        ops.contains(self.op())
    }

    /// Its arguments, if its op is one of `handle`'s.
    #[doc(hidden)]
    #[inline]
    pub fn view<H: Handle>(&self, handle: H) -> Option<View<H, &Self>> {
        self.is(handle).then_some(View { call: self, handle: PhantomData })
    }

    /// Like [`view`](Self::view), to set them.
    #[doc(hidden)]
    pub fn view_mut<H: Handle>(&mut self, handle: H) -> Option<View<H, &mut Self>> {
        self.is(handle).then_some(View { call: self, handle: PhantomData })
    }
}

impl<H, C: Borrow<Call>> View<H, C> {
    /// Panics if the argument is no `T`, which the op's normal form must then rule out.
    #[track_caller]
    pub fn get<T: Readable>(&self, key: Key<H, T>) -> T {
        let read = match self.position(key) {
            Some(position) => self.read_at(position, T::read),
            None => T::read(&Arg::None),
        };
        let Some(read) = read else { panic!("`{}` of {} is missing, or of another kind", key.name(), self.op()) };
        read
    }

    /// Where `key` stands among the op's parameters, if this op has it.
    pub fn position<T>(&self, key: Key<H, T>) -> Option<usize> {
        key.parameter.position_in(self.op())
    }

    /// The argument for `key`, whatever its kind.
    #[track_caller]
    pub fn arg<T>(&self, key: Key<H, T>) -> Arg {
        self.read_at(self.expected_position(key), Arg::clone)
    }

    /// A copy that borrows nothing.
    pub fn owned(&self) -> View<H> {
        View { call: self.call.borrow().clone(), handle: PhantomData }
    }

    /// A copy with one argument replaced.
    #[track_caller]
    pub fn with<T>(&self, key: Key<H, T>, arg: impl Into<Arg>) -> Result<View<H>> {
        let mut copy = self.owned();
        copy.set(key, arg)?;
        Ok(copy)
    }

    #[track_caller]
    fn expected_position<T>(&self, key: Key<H, T>) -> usize {
        let Some(position) = self.position(key) else { panic!("{} has no parameter `{}`", self.op(), key.name()) };
        position
    }
}

impl<H, C: BorrowMut<Call>> View<H, C> {
    /// Replaces an argument.
    #[track_caller]
    pub fn set<T>(&mut self, key: Key<H, T>, arg: impl Into<Arg>) -> Result<()> {
        let position = self.expected_position(key);
        self.call.borrow_mut().set_at(position, arg)
    }
}

impl<H, C: Borrow<Call>> Deref for View<H, C> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call.borrow()
    }
}

impl<H> From<View<H>> for Call {
    fn from(view: View<H>) -> Self {
        view.call
    }
}
