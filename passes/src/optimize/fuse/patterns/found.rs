//! The names in a pattern, and what a match binds them to.

use jumar_ir::{Arg, DType, Scalar, TensorType, Value};

/// A name for a part of a pattern. [`names!`] declares those of one module's patterns, so no other is in scope there.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Name(pub(super) u8);

/// The name of the costly value that fusing is meant to remove. While anything else still reads it, as a gradient that
/// no pattern matches does, the fused op would only add work.
pub(super) const REMOVED: Name = Name(u8::MAX);

/// Declares a module `name` with a [`Name`] for each word.
macro_rules! names {
    ($($name:ident),*) => {
        mod name {
            use crate::optimize::fuse::patterns::found::Name;

            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Position { $($name),* }

            $(pub(super) const $name: Name = Name(Position::$name as u8);)*
        }
    };
}
pub(super) use names;

/// What the names of a pattern stand for.
#[derive(Default, Clone)]
pub(super) struct Match {
    pub(super) inputs: Vec<(Name, Arg)>,
    /// Values of the graph that was searched, and the names that are left out.
    pub(super) inner: Vec<(Name, Arg)>,
    pub(super) inner_types: Vec<(Name, TensorType)>,
}

impl Match {
    pub(super) fn get(&self, name: Name) -> Option<&Arg> {
        self.binding(name).filter(|arg| **arg != Arg::None)
    }

    /// A value that the fused op no longer needs, in the graph that was searched, and its dtype.
    pub(super) fn inner(&self, name: Name) -> Option<(Value, DType)> {
        Some((self.tensor(name)?, self.inner_type(name)?.dtype))
    }

    pub(super) fn inner_type(&self, name: Name) -> Option<&TensorType> {
        self.inner_types.iter().find(|(own, _)| *own == name).map(|(_, ty)| ty)
    }

    pub(super) fn inner_dtype(&self, name: Name) -> Option<DType> {
        self.inner(name).map(|(_, dtype)| dtype)
    }

    /// Moves the inputs to the graph that is being built.
    pub(super) fn map_inputs(&mut self, mapped: impl Fn(Value) -> Value) {
        for (_, arg) in &mut self.inputs {
            *arg = arg.as_value().map_or(arg.clone(), |input| mapped(input).into());
        }
    }

    /// A tensor whose presence the fusion has checked.
    pub(super) fn accepted(&self, name: Name) -> Value {
        self.tensor(name).expect("the fusion accepts only matches with this tensor")
    }

    pub(super) fn binding(&self, name: Name) -> Option<&Arg> {
        self.inputs.iter().chain(&self.inner).find(|(own, _)| *own == name).map(|(_, arg)| arg)
    }

    pub(super) fn tensor(&self, name: Name) -> Option<Value> {
        self.get(name)?.as_value()
    }

    pub(super) fn number(&self, name: Name) -> Option<f64> {
        self.get(name)?.as_scalar().map(Scalar::as_f64)
    }
}
