//! The `ascend.*` dialect: the vendor's op types, read from `operators.txt`.

mod kernel;
mod support;
mod traits;

use std::sync::OnceLock;

use smallvec::SmallVec;

pub use kernel::{Engine, Kernel};
pub(crate) use support::{Support, is_tiled_layer_norm};
pub use traits::{FormatRule, PaddingRule};

use crate::arg::Arg;
use crate::call::Call;
use crate::chip::Chip;
use crate::error::{Error, Result};
use crate::graph::{Graph, Node};
use crate::literal::Literal;
use crate::op::{Meaning, Op, OpDef};
use crate::signature::ParamKind;
use crate::types::{DType, TensorType};

const TABLE: &str = include_str!("operators.txt");

/// What the table says of one op type, beyond its signature.
pub(crate) struct VendorFacts {
    /// The prototype's outputs. `?` ends an optional one and `*` a dynamic one.
    results: Vec<&'static str>,
    format_rule: FormatRule,
    padding_rule: PaddingRule,
    kernel_lines: &'static str,
    /// Parsed on first use, since a graph needs few of the ops.
    kernels: OnceLock<Vec<Kernel>>,
}

pub(crate) fn definitions() -> impl Iterator<Item = OpDef> {
    TABLE.split("\n\n").filter(|entry| entry.starts_with("ascend.")).map(|entry| {
        let (head, kernel_lines) = entry.split_once('\n').unwrap_or((entry, ""));
        let (schema, tail) = head.split_once(" -> ").expect("an entry starts with a prototype");
        let (results, pattern) = tail.split_once("; ").unwrap_or((tail, ""));
        let op_type = schema.trim_start_matches("ascend.").split('(').next().unwrap_or_default();
        let (family, format_rule, padding_rule) = traits::classify(op_type, pattern);
        let facts = VendorFacts {
            results: results.split(", ").collect(),
            format_rule,
            padding_rule,
            kernel_lines,
            kernels: OnceLock::new(),
        };
        OpDef::new(schema, Meaning::Vendor(facts)).family(family)
    })
}

impl VendorFacts {
    pub(crate) fn check(&self, graph: &Graph, call: &Call, types: &[TensorType]) -> Result<()> {
        let required = self.results.iter().filter(|name| !name.ends_with('?')).count();
        let is_dynamic = self.results.iter().any(|name| name.ends_with('*'));
        if types.len() < required || (types.len() > self.results.len() && !is_dynamic) {
            let names = self.results.join(", ");
            return Err(Error::Invalid(format!("has the results ({names}), but {} types are given", types.len())));
        }
        for (param, arg) in call.op().params().iter().zip(inputs(call)) {
            let is_typed = arg == Arg::None || dtype_of(graph, &arg).is_some();
            crate::check!(is_typed, param.name, "must be a tensor, or a host literal such as i32[2]{{4, 8}}");
        }
        Ok(())
    }
}

impl Op {
    /// The name that ACL knows a vendor op by: `Conv2D`.
    pub fn op_type(self) -> &'static str {
        self.name().trim_start_matches("ascend.")
    }

    /// How a vendor op's formats are decided.
    #[doc(hidden)]
    pub fn format_rule(self) -> FormatRule {
        self.vendor_facts().map_or(FormatRule::Listed, |facts| facts.format_rule)
    }

    /// What a vendor op needs and leaves in padding lanes.
    #[doc(hidden)]
    pub fn padding_rule(self) -> PaddingRule {
        self.vendor_facts().map_or(PaddingRule::Moves, |facts| facts.padding_rule)
    }

    /// Whether it reads or changes the device's own state, so that it may not be merged, moved or dropped.
    #[doc(hidden)]
    pub fn has_effect(self) -> bool {
        matches!(self.name(), "ascend.NPUGetFloatStatus" | "ascend.NPUClearFloatStatus")
    }

    /// The kernels of a vendor op on `chip`.
    #[doc(hidden)]
    pub fn kernels(self, chip: &Chip) -> impl Iterator<Item = &'static Kernel> + use<> {
        let parsed = |facts: &'static VendorFacts| facts.kernels.get_or_init(|| Kernel::parse_all(facts.kernel_lines));
        let chip = *chip;
        self.vendor_facts().into_iter().flat_map(parsed).filter(move |kernel| chip.runs_kernels_of(kernel.generation))
    }

    /// Whether `chip` has any kernel for a vendor op.
    #[doc(hidden)]
    pub fn runs_on(self, chip: &Chip) -> bool {
        self.kernels(chip).next().is_some()
    }

    /// The parameter whose buffer a vendor op overwrites with its result at `position`. The prototypes say so by
    /// giving the two one name.
    #[doc(hidden)]
    pub fn overwritten_by(self, position: usize) -> Option<&'static str> {
        let result = self.vendor_facts()?.results.get(position)?.trim_end_matches(['?', '*']);
        self.params().iter().any(|param| param.is_tensor() && param.name == result).then_some(result)
    }

    fn vendor_facts(self) -> Option<&'static VendorFacts> {
        if let Meaning::Vendor(facts) = &self.def().meaning { Some(facts) } else { None }
    }
}

impl Graph {
    /// The kernels on `chip` that can run a vendor op's node. The first is on the engine that the device will use.
    ///
    /// A stored graph may hold a node that every kernel for its dtypes refuses, and that CANN must cast or split to run.
    /// Then those kernels are given.
    #[doc(hidden)]
    pub fn kernels_for(&self, node: &Node, chip: &Chip) -> impl Iterator<Item = &'static Kernel> + use<> {
        let inputs = inputs(node).map(|arg| dtype_of(self, &arg));
        let dtypes: SlotDTypes = inputs.chain(node.types.iter().map(|ty| Some(ty.dtype))).collect();
        let mut support = Support::of(self, node, &node.types, &dtypes, chip);
        let runs = |kernel: &Kernel| support.admits(kernel) && kernel.takes(&dtypes);
        if support != Support::UNLIMITED && !node.op().kernels(chip).any(runs) {
            support = Support::UNLIMITED;
        }
        node.op().kernels(chip).filter(move |kernel| support.admits(kernel) && kernel.takes(&dtypes))
    }
}

/// The dtype of each input and result of a vendor op. `None` is an input left out.
pub(crate) type SlotDTypes = SmallVec<[Option<DType>; 16]>;

/// The arguments of a vendor op that are its prototype's inputs, which all come before its attributes.
pub(crate) fn inputs(call: &Call) -> impl Iterator<Item = Arg> {
    call.args().take(call.op().input_count())
}

/// The dtype of an input, or of the first tensor of a dynamic one.
pub(crate) fn dtype_of(graph: &Graph, arg: &Arg) -> Option<DType> {
    match arg {
        Arg::Literal(literal) => Some(literal.ty().dtype),
        other => other.values().next().map(|value| graph.dtype(value)),
    }
}

pub(crate) fn describe_dtypes(graph: &Graph, call: &Call, types: &[TensorType]) -> String {
    let inputs: Vec<_> = inputs(call).filter_map(|arg| dtype_of(graph, &arg)).map(DType::name).collect();
    let results: Vec<_> = types.iter().map(|ty| ty.dtype.name()).collect();
    format!("({}) -> ({})", inputs.join(", "), results.join(", "))
}

/// Turns each number given as an input into a host literal.
pub(crate) fn settle_numbers(call: &mut Call, dtype: DType) {
    settle(call, |arg| Some(Literal::scalar(dtype, arg.as_scalar()?)));
}

/// Turns each list of integers given as an input into a host literal.
pub(crate) fn settle_integer_lists(call: &mut Call, dtype: DType) {
    settle(
        call,
        |arg| if let Arg::Ints(list) = arg { Some(Literal::vector(dtype, list.iter().copied())) } else { None },
    );
}

fn settle(call: &mut Call, literal_for: impl Fn(&Arg) -> Option<Literal>) {
    call.replace_known(|param, arg| (param.kind == ParamKind::Input).then(|| literal_for(arg))?.map(Arg::from));
}
