//! The two phases of a call, and the executor that the first hands to the second.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use jumar_acl::sys::{aclError, aclrtStream};

use super::Builder;
use super::arguments::{Invocation, Raw, Sources};
use super::declare::Function;
use super::object_calls::answer;
use super::objects::{Handle, Object, Objects, create, objects};
use crate::abi::{guard, on_stream};
use crate::catalog::Family;
use crate::fault::{Fault, INNER_NULL, NO_KERNEL, Result, check, invalid, null_argument};
use crate::recipe::{Home, Recipe};
use crate::runtime::{self, Submission, Task, lock};

#[derive(Clone)]
pub(super) struct Executor {
    pub function: &'static Function,
    family: Family,
    pub recipe: Arc<Recipe>,
    pub sources: Arc<Sources>,
    /// Why the vendor's library may refuse to make it repeatable.
    pub single_use_because: Option<&'static str>,
    pub is_repeatable: bool,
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
    pub fn executor(&mut self, handle: Handle) -> Result<&mut Executor> {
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
}

/// Fails a call of a function that the vendor has and the emulator does not.
pub fn refuse_missing(name: &'static str) -> aclError {
    guard(name, || Err(Fault::new(NO_KERNEL, format!("Jumar's emulator lacks {name}, which CANN has"))))
}
