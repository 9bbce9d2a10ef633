//! What Jumar declares about a vendor op.

use super::command::Command;
use super::kernel::Tiling;
use super::rules::{FormatRule, PaddingRule, Property};
use super::shapes::{self, ShapeRule};
use super::support::Candidate;
use super::table::{self, Entry};
use crate::arg::Arg;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::op::{Family, Meaning, OpDef};
use crate::types::{DType, TensorType};

/// The definition of a vendor op. What it leaves out gets the cautious default: no family, the formats that its kernels
/// list, and padding that must be zero and is left as junk.
pub(crate) struct VendorOp {
    op_type: &'static str,
    shape_rule: ShapeRule,
    family: Family,
    pub(super) format_rule: FormatRule,
    pub(super) padding_rule: PaddingRule,
    pub(super) properties: Vec<Property>,
    pub(super) runs_on_core: Option<fn(&Candidate) -> Option<bool>>,
    pub(super) tiling: Option<fn(&Command) -> Option<Tiling>>,
    pub(super) cube_work: Option<fn(&Command) -> Option<CubeWork>>,
    pub(super) samples: Vec<Sample>,
}

/// What a command asks of the cube unit.
pub(crate) struct CubeWork {
    pub sums: i64,
    pub products_in_each: i64,
}

/// A few statements whose lowering issues a vendor op. `src/selftest/tensors.txt` explains their form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The statements.
    pub statements: &'static str,
    /// The dtypes to try them in.
    pub dtypes: &'static [DType],
}

impl VendorOp {
    /// The op type of this name in `operators.txt`, whose results have the shapes that `shape_rule` gives.
    pub fn new(op_type: &'static str, shape_rule: ShapeRule) -> Self {
        Self {
            op_type,
            shape_rule,
            family: Family::Other,
            format_rule: FormatRule::Listed,
            padding_rule: PaddingRule::Unknown,
            properties: Vec::new(),
            runs_on_core: None,
            tiling: None,
            cube_work: None,
            samples: Vec::new(),
        }
    }

    /// The function of this name in `functions.txt`. All take only plain tensors.
    pub fn function(name: &'static str, shape_rule: ShapeRule) -> Self {
        Self::new(name, shape_rule).formats(FormatRule::Plain, PaddingRule::Unknown)
    }

    /// An elementwise op of the vendor's pattern `formatAgnostic`: its tensors have one shape, and any one format.
    pub fn agnostic(op_type: &'static str, padding: PaddingRule) -> Self {
        Self::new(op_type, shapes::alike).family(Family::Elementwise).formats(FormatRule::SameShape, padding)
    }

    /// An elementwise op of the vendor's pattern `broadcast`.
    pub fn broadcasting(op_type: &'static str, padding: PaddingRule) -> Self {
        Self::new(op_type, shapes::broadcast).family(Family::Elementwise).formats(FormatRule::Broadcast, padding)
    }

    /// Declares what passes may assume.
    pub fn family(self, family: Family) -> Self {
        Self { family, ..self }
    }

    /// Declares how its formats are decided, and what it needs and leaves in their padding.
    pub fn formats(self, format_rule: FormatRule, padding_rule: PaddingRule) -> Self {
        Self { format_rule, padding_rule, ..self }
    }

    pub fn property(mut self, property: Property) -> Self {
        self.properties.push(property);
        self
    }

    /// Says which calls the AI Core takes, of those whose dtypes it lists. `None` is a call too malformed to judge.
    ///
    /// Conditions follow the vendor's `check_supported` functions for static shapes. Where the kernel for dynamic
    /// shapes refuses, CANN tries the static one, so only what both refuse counts.
    pub fn on_core_if(self, condition: fn(&Candidate) -> Option<bool>) -> Self {
        Self { runs_on_core: Some(condition), ..self }
    }

    /// Says whether a call gets the table's `tiled` rows or its `untiled` ones.
    pub fn tiling(self, tiling: fn(&Command) -> Option<Tiling>) -> Self {
        Self { tiling: Some(tiling), ..self }
    }

    /// Gives the cost model its work on the cube unit.
    pub fn cube_work(self, work: fn(&Command) -> Option<CubeWork>) -> Self {
        Self { cube_work: Some(work), ..self }
    }

    /// Adds statements that issue it, which `jumar selftest` runs in each float dtype.
    pub fn sample(mut self, statements: &'static str) -> Self {
        self.samples.push(Sample { statements, dtypes: &[DType::F32, DType::F16, DType::BF16] });
        self
    }

    /// Like [`sample`](Self::sample), in integers and bools too.
    pub fn sample_any(mut self, statements: &'static str) -> Self {
        use DType::{BF16, Bool, F16, F32, I32, I64};
        self.samples.push(Sample { statements, dtypes: &[F32, F16, BF16, I32, I64, Bool] });
        self
    }

    /// Joins it to its entry in the table, for any module's list of definitions.
    pub fn define(self) -> OpDef {
        let (entry, family) = (table::entry(self.op_type), self.family);
        OpDef::new(entry.schema, Meaning::Vendor(Box::new(VendorFacts { op: self, entry }))).family(family)
    }
}

/// All that is known of a vendor op, beyond its signature.
pub(crate) struct VendorFacts {
    pub(super) op: VendorOp,
    pub(super) entry: &'static Entry,
}

impl VendorFacts {
    /// Checks that `call` has its prototype's inputs and results, and that these have the shapes of its rule.
    pub fn check(&self, graph: &Graph, call: &Call, types: &[TensorType]) -> Result<()> {
        self.check_result_count(types.len())?;
        for (param, arg) in call.known_args().take_while(|(param, _)| param.is_tensor()) {
            let is_on_device = *arg == Arg::None || self.entry.function.is_none();
            crate::check!(is_on_device, param.name, "must be a tensor on the device");
            let is_typed = matches!(arg, Arg::None | Arg::Literal(_));
            crate::check!(is_typed, param.name, "must be a tensor, or a host literal such as i32[2]{{4, 8}}");
        }
        let shapes = (self.op.shape_rule)(&Command::new(graph, call, types))?;
        if shapes.len() < types.len() {
            return Err(Error::Invalid(format!("gives {} results, not {}", shapes.len(), types.len())));
        }
        let Some(at) = shapes.iter().zip(types).position(|(shape, ty)| !shapes::are_same(shape, &ty.shape)) else {
            return Ok(());
        };
        let name = self.entry.results[at.min(self.entry.results.len() - 1)].name;
        Err(Error::Invalid(format!("its result `{name}` has shape {:?}, but is stated as {}", shapes[at], types[at])))
    }

    fn check_result_count(&self, count: usize) -> Result<()> {
        let results = &self.entry.results;
        let required = results.iter().filter(|result| !result.is_optional).count();
        if count < required.max(1) || (count > results.len() && !results.iter().any(|result| result.is_dynamic)) {
            let names = Vec::from_iter(results.iter().map(|result| result.name)).join(", ");
            return Err(Error::Invalid(format!("has the results ({names}), but {count} types are given")));
        }
        Ok(())
    }
}
