//! The C functions that keep an executor for many launches, and give its tensors new addresses.

#![allow(non_snake_case, reason = "the names are aclnn's")]

use std::ffi::c_void;

use jumar_acl::sys::aclError;

use super::declare::{Class, Direction};
use super::executor::Executor;
use super::object_calls::c_functions;
use super::objects::{Handle, Object, objects};
use crate::fault::{Fault, INNER, Result, check, invalid, null_argument};

/// What the address of a tensor in a repeatable executor must be a multiple of.
const ALIGNMENT: usize = 32;

/// What an index counts. A tensor that is changed in place is both an input and an output.
#[derive(Clone, Copy, Debug)]
enum Side {
    /// The inputs, then the outputs.
    All,
    Inputs,
    Outputs,
}

impl Executor {
    /// The objects of the tensor and list parameters on one side, null ones included.
    fn parameters(&self, side: Side) -> Vec<Handle> {
        let without = |excluded| {
            let pairs = self.function.parameters.iter().zip(&self.sources.parameters);
            let is_on_side = move |class| matches!(class, Class::Tensor(it) | Class::Tensors(it) if it != excluded);
            pairs.filter(move |(parameter, _)| is_on_side(parameter.class)).map(|(_, handle)| *handle)
        };
        match side {
            Side::Inputs => without(Direction::Out).collect(),
            Side::Outputs => without(Direction::In).collect(),
            Side::All => without(Direction::Out).chain(without(Direction::In)).collect(),
        }
    }
}

/// Moves `object`, which is tensor number `index`; or, given `item`, a tensor of the list that is parameter `index`.
fn move_tensor(executor: Handle, side: Side, index: usize, item: Option<usize>, object: Handle, to: usize) -> Result {
    let mut objects = objects();
    let executor = objects.executor(executor)?.clone();
    if object == Handle::NULL || to == 0 {
        return Err(null_argument());
    }
    let call = &executor.recipe.call;
    check!(executor.is_repeatable, "an address is set on an executor that is not repeatable, in {call}");
    check!(to.is_multiple_of(ALIGNMENT), "the address {to:#x} is not a multiple of {ALIGNMENT}, in {call}");
    let items = |handle| match objects.get(handle) {
        Ok(Object::Tensors(items)) => items.clone(),
        _ => vec![handle],
    };
    let parameters = executor.parameters(side);
    let counted = if item.is_some() { parameters } else { parameters.into_iter().flat_map(items).collect() };
    check!(counted.get(index) == Some(&object), "the object is not number {index} among {side:?}, in {call}");
    let tensor = items(object).get(item.unwrap_or(0)).copied();
    objects.tensor_mut(tensor.ok_or_else(|| invalid!("the list is too short, in {call}"))?)?.address = to;
    Ok(())
}

c_functions! {
    fn aclSetAclOpExecutorRepeatable(executor: Handle) -> aclError {
        let mut objects = objects();
        let executor = objects.executor(executor)?;
        if let Some(reason) = executor.single_use_because {
            let message = format!("the executor cannot be repeatable, because {reason}");
            return Err(Fault::new(INNER, message).within(&executor.recipe.call));
        }
        executor.is_repeatable = true;
        Ok(())
    }
    fn aclDestroyAclOpExecutor(executor: Handle) -> aclError {
        let mut objects = objects();
        objects.executor(executor)?;
        objects.remove(executor);
        Ok(())
    }

    fn aclSetTensorAddr(executor: Handle, index: usize, tensor: Handle, to: *mut c_void) -> aclError {
        move_tensor(executor, Side::All, index, None, tensor, to.addr())
    }
    fn aclSetInputTensorAddr(executor: Handle, index: usize, tensor: Handle, to: *mut c_void) -> aclError {
        move_tensor(executor, Side::Inputs, index, None, tensor, to.addr())
    }
    fn aclSetOutputTensorAddr(executor: Handle, index: usize, tensor: Handle, to: *mut c_void) -> aclError {
        move_tensor(executor, Side::Outputs, index, None, tensor, to.addr())
    }
    fn aclSetDynamicTensorAddr(executor: Handle, index: usize, item: usize, list: Handle, to: *mut c_void) -> aclError {
        move_tensor(executor, Side::All, index, Some(item), list, to.addr())
    }
    fn aclSetDynamicInputTensorAddr(
        executor: Handle, index: usize, item: usize, list: Handle, to: *mut c_void,
    ) -> aclError {
        move_tensor(executor, Side::Inputs, index, Some(item), list, to.addr())
    }
    fn aclSetDynamicOutputTensorAddr(
        executor: Handle, index: usize, item: usize, list: Handle, to: *mut c_void,
    ) -> aclError {
        move_tensor(executor, Side::Outputs, index, Some(item), list, to.addr())
    }
}
