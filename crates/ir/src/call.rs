//! An op with its arguments.

use std::iter::repeat_n;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::arg::{Arg, Args, Scalar};
use crate::error::Result;
use crate::graph::Value;
use crate::literal::Literal;
use crate::op::Op;
use crate::shape::Shape;
use crate::signature::Param;
use crate::types::DType;

/// An op with one argument for each of its parameters.
///
/// Arguments are read by the parameter's name. They were checked against the signature, so a reader panics only when
/// the code that calls it disagrees with that signature.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Call {
    op: Op,
    /// Names no value, so the copy of a node that each pass makes can share it whatever the operands become.
    slots: Arc<[Slot]>,
    operands: Operands,
}

type Operands = SmallVec<[Value; 4]>;

/// An argument, with each tensor replaced by its position among the operands.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Slot {
    Tensor(usize),
    Tensors(Box<[Option<usize>]>),
    Known(Arg),
}

/// The distinct lists of arguments that a builder has met.
#[derive(Debug, Clone, Default)]
pub(crate) struct ArgumentPool(FxHashSet<Arc<[Slot]>>);

impl Slot {
    fn known(&self) -> Option<&Arg> {
        if let Self::Known(arg) = self { Some(arg) } else { None }
    }

    fn tensor_count(&self) -> usize {
        match self {
            Self::Tensor(_) => 1,
            Self::Tensors(list) => list.iter().flatten().count(),
            Self::Known(_) => 0,
        }
    }

    fn is_given(&self) -> bool {
        !matches!(self, Self::Known(Arg::None))
    }
}

/// Written out because `SmallVec` clones item by item, and every pass clones every call.
impl Clone for Call {
    fn clone(&self) -> Self {
        Self { op: self.op, slots: self.slots.clone(), operands: Operands::from_slice(&self.operands) }
    }
}

impl Call {
    /// Binds `args` to the parameters of `op`.
    pub fn new(op: Op, args: Args) -> Result<Self> {
        Ok(Self::of_bound(op, op.signature().bind(args)?))
    }

    /// Shares its arguments with an equal call's in `pool`. A network repeats few of them, so they then stay in cache.
    pub(crate) fn pooled(mut self, pool: &mut ArgumentPool) -> Self {
        match pool.0.get(&self.slots) {
            Some(equal) => self.slots = equal.clone(),
            None => drop(pool.0.insert(self.slots.clone())),
        }
        self
    }

    fn of_bound(op: Op, args: Vec<Arg>) -> Self {
        let mut operands = Operands::new();
        let mut place = |value| {
            operands.push(value);
            operands.len() - 1
        };
        let slot = |arg| match arg {
            Arg::Value(value) => Slot::Tensor(place(value)),
            Arg::Values(values) => Slot::Tensors(values.into_iter().map(|value| value.map(&mut place)).collect()),
            known => Slot::Known(known),
        };
        let slots = args.into_iter().map(slot).collect();
        Self { op, slots, operands }
    }

    /// The op.
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// The arguments, in the order of [`Op::params`].
    pub fn args(&self) -> impl ExactSizeIterator<Item = Arg> {
        self.slots.iter().map(|slot| self.filled(slot))
    }

    /// The arguments that are no tensors of the graph, each with its parameter.
    #[doc(hidden)]
    pub fn known_args(&self) -> impl Iterator<Item = (&'static Param, &Arg)> {
        self.op.params().iter().zip(self.slots.iter()).filter_map(|(param, slot)| Some((param, slot.known()?)))
    }

    /// Replaces each argument that is no tensor of the graph, where `replacement` gives another such.
    #[doc(hidden)]
    pub fn replace_known(&mut self, replacement: impl Fn(&Param, &Arg) -> Option<Arg>) {
        for (position, param) in self.op.params().iter().enumerate() {
            if let Some(arg) = self.slots[position].known().and_then(|arg| replacement(param, arg)) {
                Arc::make_mut(&mut self.slots)[position] = Slot::Known(arg);
            }
        }
    }

    /// The tensors that it reads, in order and with repeats.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.operands.iter().copied()
    }

    /// The [`operands`](Self::operands), each with its parameter.
    #[doc(hidden)]
    pub fn named_operands(&self) -> impl Iterator<Item = (&'static Param, Value)> {
        let params = self.op.params().iter().zip(self.slots.iter());
        params.flat_map(|(param, slot)| repeat_n(param, slot.tensor_count())).zip(self.operands())
    }

    /// The tensors that it reads, to be replaced.
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.operands.iter_mut()
    }

    /// The first tensor that it reads.
    #[track_caller]
    pub fn operand(&self) -> Value {
        self.operands().next().unwrap_or_else(|| panic!("{} reads no tensor", self.op))
    }

    /// Replaces an argument.
    #[track_caller]
    pub fn set(&mut self, name: &str, arg: impl Into<Arg>) -> Result<()> {
        self.set_at(self.position(name), arg)
    }

    /// Replaces the argument at a position in [`Op::params`].
    pub(crate) fn set_at(&mut self, position: usize, arg: impl Into<Arg>) -> Result<()> {
        match (&self.slots[position], self.op.params()[position].coerce(arg.into())?) {
            (&Slot::Tensor(at), Arg::Value(value)) => self.operands[at] = value,
            (Slot::Known(old), arg) if *old == arg => {}
            (Slot::Known(_), arg) if !matches!(arg, Arg::Value(_) | Arg::Values(_)) => {
                Arc::make_mut(&mut self.slots)[position] = Slot::Known(arg);
            }
            (_, arg) => {
                let mut args: Vec<_> = self.args().collect();
                args[position] = arg;
                *self = Self::of_bound(self.op, args);
            }
        }
        Ok(())
    }

    /// Whether the op has this parameter and it is not none.
    pub fn has(&self, name: &str) -> bool {
        self.op.params().iter().zip(self.slots.iter()).any(|(param, slot)| param.name == name && slot.is_given())
    }

    /// An argument of any kind.
    #[track_caller]
    pub fn arg(&self, name: &str) -> Arg {
        self.filled(self.slot(name))
    }

    /// An optional argument, through one of the readers: `call.optional("bias", Call::tensor)`.
    #[track_caller]
    pub fn optional<'a, T>(&'a self, name: &str, read: impl FnOnce(&'a Self, &str) -> T) -> Option<T> {
        self.slot(name).is_given().then(|| read(self, name))
    }

    /// A `Tensor`.
    #[track_caller]
    pub fn tensor(&self, name: &str) -> Value {
        let &Slot::Tensor(at) = self.slot(name) else { self.misread(name) };
        self.operands[at]
    }

    /// A `Tensor[]`.
    #[track_caller]
    pub fn tensors(&self, name: &str) -> Vec<Value> {
        self.arg(name).values().collect()
    }

    /// A `Tensor?[]`.
    #[track_caller]
    pub fn indices(&self, name: &str) -> Vec<Option<Value>> {
        let Arg::Values(values) = self.arg(name) else { self.misread(name) };
        values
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
        self.read(name, Arg::as_ints)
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
        let Some(found) = self.slot(name).known().and_then(extract) else { self.misread(name) };
        found
    }

    #[track_caller]
    fn misread(&self, name: &str) -> ! {
        panic!("`{name}` of {} is of another kind", self.op)
    }

    /// Shows `read` the argument at a position in [`Op::params`], without copying one that is known.
    pub(crate) fn read_at<T>(&self, position: usize, read: impl FnOnce(&Arg) -> T) -> T {
        match &self.slots[position] {
            Slot::Known(arg) => read(arg),
            tensors => read(&self.filled(tensors)),
        }
    }

    fn filled(&self, slot: &Slot) -> Arg {
        match slot {
            Slot::Tensor(at) => Arg::Value(self.operands[*at]),
            Slot::Tensors(list) => Arg::Values(list.iter().map(|at| at.map(|at| self.operands[at])).collect()),
            Slot::Known(arg) => arg.clone(),
        }
    }

    #[track_caller]
    fn slot(&self, name: &str) -> &Slot {
        &self.slots[self.position(name)]
    }

    #[track_caller]
    fn position(&self, name: &str) -> usize {
        let Some(position) = self.op.params().iter().position(|param| param.name == name) else {
            panic!("{} has no parameter `{name}`", self.op)
        };
        position
    }
}
