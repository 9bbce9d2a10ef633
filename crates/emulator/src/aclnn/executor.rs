//! The two phases of a call, and executors that are kept for reuse.

#![allow(non_snake_case, reason = "the names are aclnn's")]

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use jumar_acl::sys::{aclError, aclrtStream};

use super::Builder;
use super::arguments::{Invocation, Raw, Sources};
use super::declare::{Class, Direction, Function};
use super::objects::{Handle, Object, Objects, answer, c_functions, create, objects};
use crate::abi::{guard, on_stream};
use crate::catalog::Family;
use crate::fault::{Fault, INNER, INNER_NULL, NO_KERNEL, Result, check, invalid, null_argument};
use crate::recipe::{Home, Recipe};
use crate::runtime::{self, Submission, Task, lock};

/// What the address of a tensor in a repeatable executor must be a multiple of.
const ALIGNMENT: usize = 32;

#[derive(Clone)]
pub(super) struct Executor {
    function: &'static Function,
    family: Family,
    recipe: Arc<Recipe>,
    sources: Arc<Sources>,
    /// Why the vendor's library may refuse to make it repeatable.
    single_use_because: Option<&'static str>,
    is_repeatable: bool,
}

/// Checks the arguments and plans the kernels.
///
/// # Safety
/// A text is null or a C string, and the other pointers are null or writable.
#[inline(never)]
pub(super) unsafe fn first_phase(
    function: &'static Function,
    raw: &[Raw],
    workspace_size: *mut u64,
    executor: *mut Handle,
) -> aclError {
    guard(function.first_phase_name, || {
        if workspace_size.is_null() || executor.is_null() {
            return Err(null_argument().within(function.name));
        }
        // SAFETY: the caller's promise.
        unsafe {
            let planned = plan(function, raw)?;
            answer(workspace_size, planned.recipe.workspace_bytes as u64)?;
            answer(executor, create(Object::Executor(planned))?)
        }
    })
}

/// # Safety
/// A text is null or a C string.
unsafe fn plan(function: &'static Function, raw: &[Raw]) -> Result<Executor> {
    let chip = runtime::current_or_first()?.chip;
    if !function.chips.include(chip.family) {
        let whose = if chip.family == Family::Ascend910 { "the emulator's" } else { "the" };
        return Err(Fault::new(NO_KERNEL, format!("{whose} {} has no {}", chip.name(), function.name)));
    }
    let objects = objects();
    // SAFETY: the caller's promise.
    let (invocation, sources) = unsafe { Invocation::read(function, raw, &objects) }?;
    let builder = Builder::new(chip.family, addresses(&objects, &sources)?);
    drop(objects);
    invocation.check().map_err(|fault| fault.within(&invocation))?;
    if !invocation.has_nothing_to_do() {
        (function.body)(&builder, &invocation.arguments).map_err(|fault| fault.within(&invocation))?;
    }
    let (recipe, single_use_because) = builder.finish(invocation);
    let (recipe, sources) = (Arc::new(recipe), Arc::new(sources));
    Ok(Executor { function, family: chip.family, recipe, sources, single_use_because, is_repeatable: false })
}

fn addresses(objects: &Objects, sources: &Sources) -> Result<Vec<usize>> {
    sources.tensors.iter().map(|&tensor| Ok(objects.tensor(tensor)?.address)).collect()
}

/// Puts the call on a stream. Whether or not that works, an executor that is not repeatable is freed.
#[inline(never)]
pub(super) fn second_phase(
    workspace: *mut c_void,
    size: u64,
    executor: Handle,
    stream: aclrtStream,
    function: &'static Function,
) -> aclError {
    let claimed = objects().claim(executor);
    guard(function.name, || {
        let executor = claimed.map_err(|fault| fault.within(function.name))?;
        let call = executor.bind(function, workspace.addr(), size);
        executor.submit(call.map_err(|fault| fault.within(&executor.recipe.call))?, stream)
    })
}

impl Objects {
    fn executor(&mut self, handle: Handle) -> Result<&mut Executor> {
        match self.get_mut(handle) {
            Ok(Object::Executor(executor)) => Ok(executor),
            _ if handle == Handle::NULL => Err(Fault::new(INNER_NULL, "the executor is null".to_owned())),
            _ => Err(invalid!("the executor is freed: its second phase does that, unless it is repeatable")),
        }
    }

    fn claim(&mut self, handle: Handle) -> Result<Executor> {
        let executor = self.executor(handle)?.clone();
        if !executor.is_repeatable {
            self.remove(handle);
        }
        Ok(executor)
    }
}

impl Executor {
    /// Freezes the addresses as they are now.
    fn bind(&self, function: &Function, workspace: usize, size: u64) -> Result<Submission> {
        check!(function.name == self.function.name, "{} is given another function's executor", function.name);
        let needed = self.recipe.workspace_bytes;
        check!(size >= needed as u64, "the workspace has {size} bytes, but the call takes {needed}");
        if needed > 0 && workspace == 0 {
            return Err(null_argument().about("the workspace"));
        }
        let objects = objects();
        // A repeatable executor has its own copy of scalars and arrays.
        let mut arguments = self.sources.parameters.iter().filter(|it| **it != Handle::NULL && !self.is_repeatable);
        let addresses = arguments.try_for_each(|&it| objects.get(it).map(drop)).and(addresses(&objects, &self.sources));
        let addresses = addresses.map_err(|fault| fault.about("an argument must outlive the second phase"))?;
        Ok(Submission { recipe: self.recipe.clone(), addresses, workspace, found_shapes: Mutex::default() })
    }

    /// If an output's shape depends on data, this waits for the call and gives the client's tensor that shape.
    fn submit(&self, call: Submission, stream: aclrtStream) -> Result {
        let (call, temporaries) = (Arc::new(call), &self.recipe.temporaries);
        on_stream(stream, |state, stream| {
            check!(state.chip.family == self.family, "{} was planned for another chip", self.recipe.call);
            let waits = temporaries.iter().any(|temporary| temporary.finds_shape);
            if waits {
                state.graphs.refuse_capturing(stream, "wait for a shape that depends on data on a stream")?;
            }
            state.issue(stream, Task::Aclnn(call.clone()))?;
            if waits { state.synchronize(state.streams.end(stream)) } else { Ok(()) }
        })?;
        for (&temporary, shape) in lock(&call.found_shapes).iter() {
            if let Home::Argument { index, .. } = temporaries[temporary].home {
                objects().tensor_mut(self.sources.tensors[index])?.resize(shape);
            }
        }
        Ok(())
    }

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

/// What an index counts. A tensor that is changed in place is both an input and an output.
#[derive(Clone, Copy, Debug)]
enum Side {
    /// The inputs, then the outputs.
    All,
    Inputs,
    Outputs,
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
    check!(to.is_multiple_of(ALIGNMENT), "the address {to:#x} is no multiple of {ALIGNMENT}, in {call}");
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

/// Fails a call of a function that the vendor has and the emulator does not.
pub fn refuse_missing(name: &'static str) -> aclError {
    guard(name, || Err(Fault::new(NO_KERNEL, format!("Jumar's emulator lacks {name}, which CANN has"))))
}
