//! What lowerings share where they issue aclnn's functions.

use super::Builder;
use crate::arg::{Arg, Args};
use crate::call::Call;
use crate::error::Result;
use crate::graph::Value;
use crate::op::Op;
use crate::target::Interface;
use crate::types::TensorType;
use crate::{args, call, shape};

/// One operator under its two names: aclop's, then aclnn's.
pub(crate) type Twins = [&'static str; 2];

impl Builder {
    /// Whether the lowering at hand should issue aclnn's functions.
    pub(crate) fn uses_aclnn(&self) -> bool {
        self.interface == Interface::Aclnn
    }

    /// Whether the target has the vendor op of this name, in some dtype.
    pub(crate) fn has(&self, op_type: &str) -> bool {
        Op::of_vendor(op_type).is_ok_and(|op| self.target().has(op))
    }

    /// Adds whichever of two vendor ops that take the same arguments is of the wanted interface.
    pub(crate) fn either(&mut self, twins: Twins, args: Args, ty: &TensorType) -> Result<Value> {
        self.ascend(twins[usize::from(self.uses_aclnn())], args, ty)
    }

    /// A view of the plain tensor `x`, which only an aclnn function can read. Strides and the offset count elements.
    pub(crate) fn strided(&mut self, x: Value, shape: &[i64], strides: &[i64], offset: i64) -> Result<Value> {
        let ty = self.ty(x).with_shape(shape);
        Ok(self.emit(call!(core::Strided(x, strides, offset)).bind()?, ty)?[0])
    }

    /// A dense copy of such a view. That is how the vendor's client transposes, slices and broadcasts.
    pub(crate) fn copy_of_view(&mut self, x: Value, shape: &[i64], strides: &[i64], offset: i64) -> Result<Value> {
        let view = self.strided(x, shape, strides, offset)?;
        self.ascend("aclnnInplaceCopy", args![view], &self.ty(view).clone())
    }

    /// A tensor for a function that reads only its type: the first bytes of `spare` if that has enough, or else zeros.
    pub(crate) fn stand_in(&mut self, ty: &TensorType, spare: Value) -> Result<Value> {
        const RECENT_NODES: usize = 16;
        let is_large_enough = self.dtype(spare) == ty.dtype && self.ty(spare).numel() >= shape::numel(&ty.shape);
        // The input's gradient has just read the weight itself.
        let recent = self.nodes().rev().take(RECENT_NODES).filter(|(_, node)| node.stage == self.stage());
        let alike = || recent.flat_map(|(_, node)| node.operands()).find(|&operand| self.ty(operand) == ty);
        if let Some(source) = is_large_enough.then_some(spare).or_else(alike) {
            return self.reinterpret(source, 0, ty.clone());
        }
        self.full(&ty.shape, 0, ty.dtype)
    }

    /// aclnn takes every tensor from the device, so each host input becomes a constant.
    pub(super) fn place_host_inputs(&mut self, call: &mut Call) -> Result<()> {
        for position in 0..call.op().input_count() {
            if let Arg::Literal(literal) = call.read_at(position, Arg::clone) {
                call.set_at(position, self.constant(literal)?)?;
            }
        }
        Ok(())
    }
}
