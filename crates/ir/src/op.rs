//! What an op is, and the registry that finds one by name.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use crate::ascend::{self, VendorFacts};
use crate::builder::Builder;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::gradient::Gradient;
use crate::graph::{Graph, Values};

use crate::ops;
use crate::signature::{Param, Signature};
use crate::types::Types;

/// Which language an op belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Inputs, constants and `reinterpret`, which issue no command and may stand in any graph.
    Core,
    /// PyTorch's semantics on logical shapes: `aten.*`, `prim.*` and users' own ops.
    Aten,
    /// The vendor's op types.
    Ascend,
    /// `group`: vendor ops that run as one generated kernel.
    Generated,
    /// `foreign`: ops that the host framework runs between the commands.
    Foreign,
}

/// What passes may assume about an op. Positions and names of arguments are given for the ATen dialect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// A tensor that the caller gives.
    Input,
    /// A tensor that the graph holds.
    Constant,
    /// Gives its operand's elements, in their order, another shape.
    Reshape,
    /// Reorders axes by `dims`.
    Permute,
    /// Repeats its operand along new axes and axes of size 1.
    Broadcast,
    /// Changes the dtype.
    Cast,
    /// Changes the storage format.
    Conversion,
    /// Gives one number everywhere, in the shape `size`.
    Fill,
    /// Computes each element from the same elements of its broadcast operands. No argument is an axis or a shape.
    Elementwise,
    /// Reduces the sorted axes `dim` of one tensor, keeping them if `keepdim`.
    Reduce,
    /// Works along the axis `dim` of operands and results that all have one rank, and treats the other axes alike.
    AlongAxis,
    /// Joins `tensors` along `dim`.
    Concat,
    /// Takes a range along `dim`.
    Slice,
    /// Multiplies matrices.
    MatMul,
    /// A convolution or one of its gradients.
    Convolution,
    /// Nothing may be assumed.
    Other,
}

type Infer = dyn Fn(&Graph, &Call) -> Result<Types> + Send + Sync;
type Expand = dyn Fn(&mut Builder, &Call) -> Result<Values> + Send + Sync;
pub(crate) type Lower = dyn Fn(&mut Builder, &Call, &Types) -> Result<Values> + Send + Sync;
type Normalize = dyn Fn(&mut Builder, &mut Call) -> Result<Option<Values>> + Send + Sync;

pub(crate) enum Meaning {
    /// Its node states its types and needs no lowering.
    Core,
    Composite(Box<Expand>),
    Primitive {
        infer: Box<Infer>,
        lower: Box<Lower>,
    },
    Vendor(Box<VendorFacts>),
    Group,
    Foreign,
}

/// The definition of an op.
///
/// A signature reads like ATen's: `aten.add{Tensor,Scalar}(Tensor self, Operand other, Scalar alpha=1)`. Braces list the
/// overloads that the definition stands for; without them it is the default overload. [`ParamKind`](crate::ParamKind)
/// lists the types, and a `?` after one makes it optional.
pub struct OpDef {
    pub(crate) schema: &'static str,
    family: Family,
    pub(crate) normalize: Option<Box<Normalize>>,
    pub(crate) gradient: Gradient,
    pub(crate) facts: Facts,
    pub(crate) meaning: Meaning,
}

impl OpDef {
    pub(crate) fn new(schema: &'static str, meaning: Meaning) -> Self {
        Self {
            schema,
            family: Family::Other,
            normalize: None,
            gradient: Gradient::Undeclared,
            facts: Facts::default(),
            meaning,
        }
    }

    /// An op that is a few lines over the builder. It never becomes a node: the ops that it adds do, and it inherits
    /// their shape rules, gradients and lowerings.
    pub fn composite<R: Into<Values>>(
        signature: &'static str,
        expand: impl Fn(&mut Builder, &Call) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self::new(signature, Meaning::Composite(Box::new(move |b, call| expand(b, call).map(Into::into))))
    }

    /// An op that stays whole until lowering.
    ///
    /// `infer` checks the arguments and gives the results' types. `lower` gets those types, and builds the results from
    /// [vendor ops](Builder::ascend) and from other ops, which are lowered as they are added. It may ask which
    /// [interface](Builder::interface) is wanted. If it refuses one, it is run again for the chip's other.
    pub fn primitive<T: Into<Types>, R: Into<Values>>(
        signature: &'static str,
        infer: impl Fn(&Graph, &Call) -> Result<T> + Send + Sync + 'static,
        lower: impl Fn(&mut Builder, &Call, &Types) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let infer: Box<Infer> = Box::new(move |graph, call| infer(graph, call).map(Into::into));
        let lower: Box<Lower> = Box::new(move |b, call, types| lower(b, call, types).map(Into::into));
        Self::new(signature, Meaning::Primitive { infer, lower })
    }

    /// Declares what passes may assume.
    pub fn family(self, family: Family) -> Self {
        Self { family, ..self }
    }

    /// Adds a first step that puts the arguments in their one canonical form (axes wrapped, operands promoted), so that
    /// passes meet no other. It may instead return the results, and then the call adds no node of its own.
    pub fn normalized(
        self,
        normalize: impl Fn(&mut Builder, &mut Call) -> Result<Option<Values>> + Send + Sync + 'static,
    ) -> Self {
        Self { normalize: Some(Box::new(normalize)), ..self }
    }

    /// Makes the op known to every builder and parser in the process.
    pub fn register(self) -> Result<Op> {
        REGISTRY.write().unwrap_or_else(PoisonError::into_inner).add(self)
    }
}

struct Registered {
    signature: Signature,
    def: OpDef,
}

/// A registered op.
#[derive(Clone, Copy)]
pub struct Op(&'static Registered);

impl Op {
    /// The op called `name`, with or without its overload: `aten.add` or `aten.add.Tensor`.
    pub fn find(name: &str) -> Result<Self> {
        let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
        registry.by_name.get(name).copied().ok_or_else(|| Error::UnknownOp(name.to_owned()))
    }

    /// Every op, sorted by name.
    pub fn all() -> Vec<Self> {
        let mut ops = REGISTRY.read().unwrap_or_else(PoisonError::into_inner).ops.clone();
        ops.sort_by_key(|op| op.name());
        ops
    }

    /// Its name, with the dialect.
    pub fn name(self) -> &'static str {
        self.signature().name
    }

    /// PyTorch's full names for the overloads that it stands for: `aten.relu.default`, `aten.sum.dim_IntList`.
    pub fn overloads(self) -> impl Iterator<Item = String> {
        let name = self.name();
        let names_overload = name.matches('.').count() > 1;
        let full_name = move |overload| if names_overload { name.to_owned() } else { format!("{name}.{overload}") };
        self.signature().overloads.iter().map(full_name)
    }

    /// Its parameters.
    pub fn params(self) -> &'static [Param] {
        &self.signature().params
    }

    /// What passes may assume about it.
    pub fn family(self) -> Family {
        self.def().family
    }

    /// The language that it belongs to.
    pub fn dialect(self) -> Dialect {
        match self.def().meaning {
            Meaning::Core => Dialect::Core,
            Meaning::Composite(_) | Meaning::Primitive { .. } => Dialect::Aten,
            Meaning::Vendor(_) => Dialect::Ascend,
            Meaning::Group => Dialect::Generated,
            Meaning::Foreign => Dialect::Foreign,
        }
    }

    /// Whether it is only a way to add other ops.
    pub fn is_composite(self) -> bool {
        matches!(self.def().meaning, Meaning::Composite(_))
    }

    /// How many of its first parameters take tensors. For a vendor op those are its prototype's inputs.
    #[doc(hidden)]
    pub fn input_count(self) -> usize {
        self.params().iter().take_while(|param| param.is_tensor()).count()
    }

    pub(crate) fn signature(self) -> &'static Signature {
        &self.0.signature
    }

    pub(crate) fn def(self) -> &'static OpDef {
        &self.0.def
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Default)]
struct Registry {
    ops: Vec<Op>,
    by_name: FxHashMap<String, Op>,
}

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    let structural = [crate::group::definition(), crate::foreign::definition()];
    for def in ops::definitions().into_iter().chain(ascend::definitions()).chain(structural) {
        registry.add(def).expect("a built-in op has a good signature and a name of its own");
    }
    if let Err(fault) = crate::handles::resolve(&registry.ops, |name| registry.by_name.get(name).copied()) {
        panic!("a handle does not fit the ops' definitions: {fault}");
    }
    ascend::require_definitions(|name| registry.by_name.contains_key(name));
    RwLock::new(registry)
});

impl Registry {
    fn add(&mut self, def: OpDef) -> Result<Op> {
        let op = Op(Box::leak(Box::new(Registered { signature: Signature::parse(def.schema)?, def })));
        let names: Vec<String> = op.overloads().chain([op.name().to_owned()]).collect();
        if let Some(taken) = names.iter().find(|name| self.by_name.contains_key(*name)) {
            return Err(Error::Invalid(format!("there is already an op called {taken}")));
        }
        self.by_name.extend(names.into_iter().map(|name| (name, op)));
        self.ops.push(op);
        Ok(op)
    }
}
