//! The `ascend.*` dialect: the vendor's op types.
//!
//! Each has an entry with the vendor's prototype and kernels, and a [`VendorOp`] that says what it means. aclop's are in
//! `operators.txt` and `ops`, and aclnn's in `functions.txt` and `functions`.

mod command;
mod definition;
mod functions;
mod kernel;
mod ops;
mod prototype;
mod rules;
mod shapes;
mod support;
mod table;

use smallvec::SmallVec;

pub use definition::Sample;
pub(crate) use definition::VendorFacts;
pub use kernel::{Engine, Kernel};
pub(crate) use ops::is_tiled_layer_norm;
pub use prototype::{CParameter, CType};
pub use rules::{FormatRule, PaddingRule, Property};
pub(crate) use support::Support;
pub(crate) use table::{FunctionSet, require_definitions};

use self::command::Command;
use crate::arg::Arg;
use crate::call::Call;
use crate::chip::Chip;
use crate::graph::{Graph, Node};
use crate::literal::Literal;
use crate::op::{Meaning, Op, OpDef};
use crate::signature::ParamKind;
use crate::target::Interface;
use crate::types::{DType, TensorType};

/// What definitions are written in.
pub(crate) mod prelude {
    pub(crate) use super::command::Command;
    pub(crate) use super::definition::{CubeWork, VendorOp};
    pub(crate) use super::shapes::*;
    pub(crate) use super::support::Candidate;
    pub(crate) use crate::{DType, Family, FormatRule, PaddingRule, Property, Result, Shape, check, shape};
}

/// What the name of each vendor op starts with.
const PREFIX: &str = "ascend.";

pub(crate) fn definitions() -> impl Iterator<Item = OpDef> {
    ops::definitions().chain(functions::definitions())
}

impl Op {
    /// The vendor op that ACL knows by this name.
    pub(crate) fn of_vendor(op_type: &str) -> crate::Result<Self> {
        Self::find(&[PREFIX, op_type].concat())
    }

    /// The interface that runs a vendor op.
    #[doc(hidden)]
    pub fn interface(self) -> Option<Interface> {
        self.vendor_facts()
            .map(|facts| if facts.entry.function.is_some() { Interface::Aclnn } else { Interface::Aclop })
    }

    /// The parameters of an aclnn function's first phase, without its last two.
    #[doc(hidden)]
    pub fn c_parameters(self) -> &'static [CParameter] {
        self.prototype().map_or(&[], |prototype| &prototype.parameters)
    }

    /// The first version of CANN that is known to have an aclnn function.
    #[doc(hidden)]
    pub fn first_cann(self) -> &'static str {
        self.prototype().map_or("", |prototype| prototype.first_cann)
    }

    fn prototype(self) -> Option<&'static prototype::Prototype> {
        self.vendor_facts()?.entry.function.as_ref()
    }

    /// The name that ACL knows a vendor op by: `Conv2D`, `aclnnAdd`.
    pub fn op_type(self) -> &'static str {
        self.name().strip_prefix(PREFIX).unwrap_or(self.name())
    }

    /// How a vendor op's formats are decided.
    #[doc(hidden)]
    pub fn format_rule(self) -> FormatRule {
        self.vendor_facts().map_or(FormatRule::Listed, |facts| facts.op.format_rule)
    }

    /// What a vendor op needs and leaves in padding lanes.
    #[doc(hidden)]
    pub fn padding_rule(self) -> PaddingRule {
        self.vendor_facts().map_or(PaddingRule::Moves, |facts| facts.op.padding_rule)
    }

    /// Whether it may read or change some state beside its tensors, so that it may not be merged, moved or dropped.
    #[doc(hidden)]
    pub fn has_effect(self) -> bool {
        self.has_property(Property::HasEffect) || matches!(self.def().meaning, Meaning::Foreign)
    }

    /// Whether it is a vendor op whose definition declares `property`.
    #[doc(hidden)]
    pub fn has_property(self, property: Property) -> bool {
        self.vendor_facts().is_some_and(|facts| facts.op.properties.contains(&property))
    }

    /// What `jumar selftest` runs in order to issue a vendor op.
    #[doc(hidden)]
    pub fn samples(self) -> &'static [Sample] {
        self.vendor_facts().map_or(&[], |facts| &facts.op.samples)
    }

    /// The kernels of a vendor op on `chip`.
    #[doc(hidden)]
    pub fn kernels(self, chip: &Chip) -> impl Iterator<Item = &'static Kernel> + use<> {
        let chip = *chip;
        self.vendor_facts()
            .map_or(&[][..], |facts| facts.entry.kernels())
            .iter()
            .filter(move |kernel| chip.runs_kernels_of(kernel.generation))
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
        let result = self.vendor_facts()?.entry.results.get(position)?.name;
        self.params().iter().any(|param| param.is_tensor() && param.name == result).then_some(result)
    }

    pub(crate) fn vendor_facts(self) -> Option<&'static VendorFacts> {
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

    /// The operations that a vendor op's node asks of the cube unit.
    #[doc(hidden)]
    pub fn cube_flops(&self, node: &Node) -> u64 {
        let work = node.op().vendor_facts().and_then(|facts| facts.op.cube_work);
        let work = work.and_then(|work| work(&Command::new(self, node, &node.types)));
        work.map_or(0, |work| (work.sums as u64).saturating_mul(work.products_in_each as u64).saturating_mul(2))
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
