//! What the device knows of each op type: its prototype, and its kernels on each family of chips.
//!
//! The facts are in `ops.txt`, whose head explains its form. It lists the op types that have a kernel here.

mod parse;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use crate::tensor::DType;

/// Chips that share their kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// The first generation, of which the 910A is one.
    Ascend910,
    /// The 910B1 to 910B4, and the A3.
    Ascend910B,
    /// It has no aclop, and so no kernels in the catalog.
    Ascend950,
}

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Attr {
    Bool(bool),
    Int(i64),
    Float(f32),
    String(String),
    Type(DType),
    Bools(Vec<bool>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    IntLists(Vec<Vec<i64>>),
}

/// A command's attributes, by name.
pub type Attrs = BTreeMap<String, Attr>;

/// An attribute in a prototype.
#[derive(Debug)]
pub struct AttrSpec {
    /// Its name.
    pub name: &'static str,
    /// Its default; for a required attribute, only an example of its type.
    pub default: Attr,
    /// Whether a command must give it.
    pub required: bool,
}

/// How many tensors fill a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    /// One.
    Required,
    /// None or one.
    Optional,
    /// Any number.
    Dynamic,
}

/// An input or output in a prototype.
#[derive(Debug)]
pub struct Slot {
    /// Its name.
    pub name: &'static str,
    /// How many tensors fill it.
    pub arity: Arity,
    /// The dtypes that the prototype lists. They are advisory: the kernels decide.
    pub dtypes: Vec<DType>,
}

/// How a kernel holds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// The origin layout, under any of its names.
    Plain,
    /// `NC1HWC0`.
    Nc1hwc0,
    /// `NDC1HWC0`.
    Ndc1hwc0,
    /// `FRACTAL_Z`.
    FractalZ,
    /// `FRACTAL_Z_3D`.
    FractalZ3d,
    /// `FRACTAL_NZ`.
    FractalNz,
    /// Whatever the kernel's [`Pattern`] allows.
    Any,
}

/// The rule that gives the layouts of a kernel whose rows say [`Layout::Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Any layout, the same for all operands.
    Agnostic,
    /// Any layout whose blocked axes are not broadcast.
    Broadcast,
    /// A blocked layout stays if its blocked axes are not reduced.
    Reduce,
    /// A function of the shapes decides. The rows, if any, are what it offered for sample shapes, for floats only.
    Selector,
}

/// The shapes for which a selector offers a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Any.
    Always,
    /// A layer norm with a vector of weights, whose last two axes are multiples of 16 and whose last is under 4096.
    Tiled,
    /// Any other layer norm.
    Untiled,
}

/// One way to run a kernel.
#[derive(Debug)]
pub struct Row {
    /// A cell for each of the prototype's inputs, then outputs. `None` leaves a slot free.
    pub cells: Vec<Option<(DType, Layout)>>,
    /// When it is offered.
    pub condition: Condition,
}

/// An op type's kernel on the AI Cores of one family.
#[derive(Debug, Default)]
pub struct CoreKernel {
    /// The rule for its layouts, if the rows do not say it all.
    pub pattern: Option<Pattern>,
    /// The ways to run it. Empty where a selector decides, or the vendor's compiler rewrites the op into others.
    pub rows: Vec<Row>,
    /// The further ways of its twin, which takes constant inputs as attributes.
    pub twin_rows: Vec<Row>,
    /// Whether the tables list it without a kernel, so that only a closed pass of the vendor's compiler could run it.
    pub is_unbacked: bool,
    /// Whether the vendor's compiler rewrites it into other ops, which may take dtypes that its rows lack.
    pub is_rewritten: bool,
}

/// An op type.
#[derive(Debug, Default)]
pub struct Op {
    /// Its name.
    pub name: &'static str,
    /// False if the vendor publishes no prototype, so that only its own client may rely on it.
    pub public: bool,
    /// Its inputs, in order.
    pub inputs: Vec<Slot>,
    /// Its outputs, in order.
    pub outputs: Vec<Slot>,
    /// Its attributes.
    pub attrs: Vec<AttrSpec>,
    /// If it has an AI CPU kernel, the dtypes that it takes for each input, then output.
    pub cpu: Option<Vec<Vec<DType>>>,
    cores: [Option<CoreKernel>; 2],
}

impl Op {
    /// The op type with this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        OPS.get(name)
    }

    /// Its AI Core kernel on `family`, if it has one.
    pub fn core(&self, family: Family) -> Option<&CoreKernel> {
        self.cores.get(family as usize)?.as_ref()
    }

    /// Its attribute with this name.
    pub fn attr(&self, name: &str) -> Option<&AttrSpec> {
        self.attrs.iter().find(|attr| attr.name == name)
    }
}

static OPS: LazyLock<HashMap<&str, Op>> =
    LazyLock::new(|| parse::ops(include_str!("ops.txt")).unwrap_or_else(|fault| panic!("{fault}")));
