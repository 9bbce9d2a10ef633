//! An op with its arguments.

use std::sync::Arc;

use crate::arg::{Arg, Args, Scalar};
use crate::error::Result;
use crate::graph::Value;
use crate::literal::Literal;
use crate::op::Op;
use crate::shape::Shape;
use crate::types::DType;

/// An op with one argument for each of its parameters.
///
/// Arguments are read by the parameter's name. They were checked against the signature, so a reader panics only when
/// the code that calls it disagrees with that signature.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Call {
    op: Op,
    /// Shared between copies, since a pass leaves most nodes as they are.
    args: Arc<[Arg]>,
}

impl Call {
    /// Binds `args` to the parameters of `op`.
    pub fn new(op: Op, args: Args) -> Result<Self> {
        Ok(Self { op, args: op.signature().bind(args)?.into() })
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The arguments, in the order of [`Op::params`].
    pub fn args(&self) -> &[Arg] {
        &self.args
    }

    pub(crate) fn args_mut(&mut self) -> &mut [Arg] {
        Arc::make_mut(&mut self.args)
    }

    /// The tensors that it reads, in order and with repeats.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.args.iter().flat_map(Arg::values)
    }

    /// The tensors that it reads, to be replaced.
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args_mut().iter_mut().flat_map(Arg::values_mut)
    }

    /// The first tensor that it reads.
    #[track_caller]
    pub fn operand(&self) -> Value {
        self.operands().next().unwrap_or_else(|| panic!("{} reads no tensor", self.op))
    }

    /// Replaces an argument.
    #[track_caller]
    pub fn set(&mut self, name: &str, arg: impl Into<Arg>) -> Result<()> {
        let position = self.position(name);
        self.args_mut()[position] = self.op.params()[position].coerce(arg.into())?;
        Ok(())
    }

    /// Whether the op has this parameter and it is not none.
    pub fn has(&self, name: &str) -> bool {
        self.op.params().iter().zip(self.args()).any(|(param, arg)| param.name == name && *arg != Arg::None)
    }

    /// An argument of any kind.
    #[track_caller]
    pub fn arg(&self, name: &str) -> &Arg {
        &self.args[self.position(name)]
    }

    /// An optional argument, through one of the readers: `call.optional("bias", Call::tensor)`.
    #[track_caller]
    pub fn optional<'a, T>(&'a self, name: &str, read: impl FnOnce(&'a Self, &str) -> T) -> Option<T> {
        (*self.arg(name) != Arg::None).then(|| read(self, name))
    }

    /// A `Tensor`.
    #[track_caller]
    pub fn tensor(&self, name: &str) -> Value {
        self.read(name, Arg::as_value)
    }

    /// A `Tensor[]`.
    #[track_caller]
    pub fn tensors(&self, name: &str) -> Vec<Value> {
        self.arg(name).values().collect()
    }

    /// A `Tensor?[]`.
    #[track_caller]
    pub fn indices(&self, name: &str) -> &[Option<Value>] {
        self.read(name, |arg| if let Arg::Values(values) = arg { Some(values) } else { None })
    }

    /// A `Literal`, or a host input.
    #[track_caller]
    pub fn literal(&self, name: &str) -> &Literal {
        self.read(name, |arg| if let Arg::Literal(literal) = arg { Some(literal) } else { None })
    }

    /// A `Scalar`.
    #[track_caller]
    pub fn scalar(&self, name: &str) -> Scalar {
        self.read(name, Arg::as_scalar)
    }

    /// A `bool`.
    #[track_caller]
    pub fn flag(&self, name: &str) -> bool {
        self.scalar(name).as_i64() != 0
    }

    /// An `int`.
    #[track_caller]
    pub fn int(&self, name: &str) -> i64 {
        self.scalar(name).as_i64()
    }

    /// A `float`, or a `Scalar` as one.
    #[track_caller]
    pub fn float(&self, name: &str) -> f64 {
        self.scalar(name).as_f64()
    }

    /// An `int[]`, or a host input of integers.
    #[track_caller]
    pub fn ints(&self, name: &str) -> Shape {
        self.read(name, |arg| match arg {
            Arg::Ints(ints) => Some(ints.clone()),
            Arg::Literal(literal) => Some(literal.elements().map(Scalar::as_i64).collect()),
            _ => None,
        })
    }

    /// A `float[]`.
    #[track_caller]
    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.scalars(name).iter().map(|number| number.as_f64()).collect()
    }

    /// A `bool[]`.
    #[track_caller]
    pub fn flags(&self, name: &str) -> Vec<bool> {
        self.scalars(name).iter().map(|flag| flag.as_i64() != 0).collect()
    }

    /// A `str`.
    #[track_caller]
    pub fn str(&self, name: &str) -> &str {
        self.read(name, |arg| if let Arg::Str(text) = arg { Some(text) } else { None })
    }

    /// A `ScalarType`.
    #[track_caller]
    pub fn dtype(&self, name: &str) -> DType {
        self.read(name, |arg| if let Arg::DType(dtype) = arg { Some(*dtype) } else { None })
    }

    #[track_caller]
    fn scalars(&self, name: &str) -> &[Scalar] {
        self.read(name, |arg| if let Arg::Scalars(scalars) = arg { Some(scalars) } else { None })
    }

    #[track_caller]
    fn read<'a, T>(&'a self, name: &str, extract: impl FnOnce(&'a Arg) -> Option<T>) -> T {
        let Some(found) = extract(self.arg(name)) else { panic!("`{name}` of {} is of another kind", self.op) };
        found
    }

    #[track_caller]
    fn position(&self, name: &str) -> usize {
        let Some(position) = self.op.params().iter().position(|param| param.name == name) else {
            panic!("{} has no parameter `{name}`", self.op)
        };
        position
    }
}
