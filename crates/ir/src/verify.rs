//! The invariants of a graph.
//!
//! - A node reads only earlier nodes, of its own stage or an earlier one. The builder cannot make it otherwise.
//! - A primitive has the types that its shape rule gives.
//! - An input has one result and a name of its own, and a constant has its literal's type.
//! - A `reinterpret` starts on a multiple of 64 bytes and stays inside its operand.
//! - A `strided` view is plain, has the dtype of its plain operand, and stays inside it.
//! - A vendor op has its prototype's inputs and results, the shapes that its rule gives, and on a given chip a kernel
//!   for their dtypes.
//! - A group has the types of its body's inputs and outputs, and all this holds of its body too.
//! - Every type is within the limits on rank and size, in a format that takes its rank.
//! - An output that updates an input has that input's dtype and shape, and no input is updated twice.
//!
//! `phase.rs` adds what holds only from some point of the pipeline on.

use rustc_hash::FxHashSet;

use crate::ascend;
use crate::call::Call;
use crate::chip::Chip;
use crate::error::{Error, Result};
use crate::graph::{Graph, InputKind, Node, Output};
use crate::handles::core;
use crate::op::{Dialect, Family, Meaning};
use crate::types::{DType, Format, TensorType, plain};

impl Graph {
    /// Checks every invariant, and names the first node that breaks one.
    pub fn verify(&self, chip: &Chip) -> Result<()> {
        for (_, node) in self.nodes() {
            self.verify_node(node, chip).map_err(|fault| node.blame(fault))?;
        }
        let mut names = FxHashSet::default();
        let mut inputs = self.inputs().iter().map(|&input| self.producer(input));
        if let Some(twin) = inputs.find(|input| !names.insert(input.origin.name())) {
            return Err(twin.blame(Error::Invalid("another input has this name".into())));
        }
        let mut updated = FxHashSet::default();
        for declared in self.outputs() {
            output(self, declared)?;
            if declared.updates.is_some_and(|input| !updated.insert(input)) {
                return invalid(format!("output `{}` updates an input that another output updates", declared.name));
            }
        }
        Ok(())
    }

    fn verify_node(&self, node: &Node, chip: &Chip) -> Result<()> {
        stated_types(self, node, &node.types)?;
        if node.op().dialect() == Dialect::Ascend && self.kernels_for(node, chip).next().is_none() {
            let dtypes = ascend::describe_dtypes(self, node, &node.types);
            return Err(Error::unsupported(format_args!("the {chip} has no kernel for {dtypes}")));
        }
        node.body().map_or(Ok(()), |body| body.graph().verify(chip))
    }
}

fn invalid(reason: String) -> Result<()> {
    Err(Error::Invalid(reason))
}

/// Checks that `call` can have results of these types.
pub(crate) fn stated_types(graph: &Graph, call: &Call, types: &[TensorType]) -> Result<()> {
    types.iter().try_for_each(TensorType::check_limits)?;
    match (&call.op().def().meaning, types) {
        (Meaning::Composite(_), _) => invalid("a composite op cannot be a node".into()),
        (Meaning::Primitive { infer, .. }, _) => same_types(types, &plain(infer(graph, call)?)),
        (Meaning::Vendor(facts), _) => facts.check(graph, call, types),
        (Meaning::Group, _) => crate::group::check_types(graph, call, types),
        (Meaning::Foreign, _) => crate::foreign::check_types(graph, call, types),
        (Meaning::Core, [ty]) => core_type(graph, call, ty),
        (Meaning::Core, _) => invalid(format!("has one result, not {}", types.len())),
    }
}

pub(crate) fn same_types(stated: &[TensorType], inferred: &[TensorType]) -> Result<()> {
    let list = |types: &[TensorType]| types.iter().map(TensorType::to_string).collect::<Vec<_>>().join(", ");
    if stated == inferred { Ok(()) } else { invalid(format!("gives {}, not {}", list(inferred), list(stated))) }
}

fn core_type(graph: &Graph, call: &Call, ty: &TensorType) -> Result<()> {
    if let Some(view) = call.view(core::Strided) {
        return strided_type(graph.ty(call.operand()), &view.strides(), view.offset(), ty);
    }
    let ty_as_list = std::slice::from_ref(ty);
    match call.op().family() {
        Family::Constant => same_types(ty_as_list, std::slice::from_ref(call.literal("value").ty())),
        Family::Reshape => {
            let (offset, held) = (call.int("offset"), graph.ty(call.operand()).bytes());
            crate::check!(offset >= 0 && offset % 64 == 0, "offset", "must be a multiple of 64, not {offset}");
            crate::check!(offset as u64 + ty.bytes() <= held, "x", "has {held} bytes, too few for {ty} at {offset}");
            Ok(())
        }
        _ if call.op().name() == InputKind::Seed.name() => same_types(ty_as_list, &[TensorType::new(DType::I64, [1])]),
        _ => Ok(()),
    }
}

fn strided_type(viewed: &TensorType, strides: &[i64], offset: i64, ty: &TensorType) -> Result<()> {
    let is_alike = viewed.dtype == ty.dtype && [viewed.format, ty.format] == [Format::Plain; 2];
    crate::check!(is_alike, "x", "is {viewed} and its view {ty}, but both must be plain and of one dtype");
    crate::check!(ty.dtype.bits() >= 8, "x", "has elements smaller than a byte");
    crate::check!(strides.len() == ty.rank(), "strides", "must have one item for each axis of {ty}");
    crate::check!(strides.iter().all(|&stride| stride >= 0), "strides", "must not be negative");
    crate::check!(offset >= 0, "offset", "must not be negative");
    let reaches = ty.shape.iter().zip(strides.iter()).map(|(size, stride)| stride.saturating_mul(size - 1));
    let end = if ty.numel() == 0 { offset } else { reaches.fold(offset, i64::saturating_add).saturating_add(1) };
    crate::check!(end <= viewed.numel(), "x", "has {} elements, but the view needs {end}", viewed.numel());
    Ok(())
}

pub(crate) fn output(graph: &Graph, output: &Output) -> Result<()> {
    let (name, ty) = (&output.name, graph.ty(output.value));
    if !output.format.takes_rank(ty.rank()) {
        return invalid(format!("output `{name}` is {ty}, which {} cannot hold", output.format));
    }
    let Some(input) = output.updates else { return Ok(()) };
    let (target, target_ty) = (graph.producer(input), graph.ty(input));
    if target.family() != Family::Input || target.stage > output.stage {
        return invalid(format!(
            "output `{name}` updates %{}, which is not an input of its stage",
            target.origin.name()
        ));
    }
    if (ty.dtype, &ty.shape) != (target_ty.dtype, &target_ty.shape) {
        return invalid(format!(
            "output `{name}` is {ty}, but updates %{}, which is {target_ty}",
            target.origin.name()
        ));
    }
    Ok(())
}
