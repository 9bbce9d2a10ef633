//! Compiling and launching operators.

use std::sync::{Arc, Mutex};

use jumar_acl::sys::*;

use super::desc::aclSetTensorOriginShape;
use super::stream::on_stream;
use super::{Opaque, answer, list, text};
use crate::command::Command;
use crate::fault::{Result, ensure, fault};
use crate::plan::Plan;
use crate::runtime::{self, Buffer, Model, State, Token, lock};

pub(super) struct Handle {
    plan: Arc<Plan>,
    /// The streams that it has run on.
    streams: Mutex<Vec<Token>>,
}

impl Opaque for aclopHandle {
    type Value = Handle;
}

impl Handle {
    /// CANN's handle keeps a pointer into each of its streams under that stream's address, which a new stream may get.
    fn enter(&self, state: &State, stream: Token) -> Result {
        let mut streams = lock(&self.streams);
        if !streams.contains(&stream) {
            let is_sound = streams.iter().all(|&earlier| state.streams.exists(earlier));
            ensure!(is_sound, INVALID_PARAM, "the handle has outlived a stream that it ran on: {}", self.plan.command);
            streams.push(stream);
        }
        Ok(())
    }
}

/// A count, and that many pointers.
type Array<T> = (c_int, *const *const T);

/// # Safety
/// The arrays hold live buffers.
unsafe fn buffers(inputs: Array<aclDataBuffer>, outputs: Array<aclDataBuffer>) -> Result<Vec<Buffer>> {
    // SAFETY: the caller's promise.
    unsafe {
        let pointers = list(inputs.1, inputs.0)?.iter().chain(list(outputs.1, outputs.0)?);
        pointers.map(|&buffer| aclDataBuffer::get(buffer).copied()).collect()
    }
}

/// # Safety
/// The objects are alive, and the buffers, if any, of host inputs are readable.
unsafe fn command(
    op: *const c_char,
    inputs: Array<aclTensorDesc>,
    outputs: Array<aclTensorDesc>,
    attr: *const aclopAttr,
    buffers: &[Buffer],
) -> Result<Command> {
    // SAFETY: the caller's promise.
    unsafe {
        let op_type = text(op)?;
        let mut buffers = buffers.iter().copied();
        let mut operands = |(count, descs): Array<aclTensorDesc>| -> Result<Vec<_>> {
            let operands = list(descs, count)?.iter().map(|&desc| aclTensorDesc::get(desc)?.operand(buffers.next()));
            operands.collect::<Result<_>>().map_err(|fault| fault.within(&op_type))
        };
        let (inputs, outputs) = (operands(inputs)?, operands(outputs)?);
        let attrs = if attr.is_null() { Default::default() } else { aclopAttr::get(attr)?.clone() };
        Ok(Command { op_type, inputs, outputs, attrs })
    }
}

fn compile(state: &State, command: Command) -> Result<Arc<Plan>> {
    Plan::new(command, state.chip.family, state.options).map(Arc::new)
}

/// How a launching call finds its kernel, and what it writes back into its outputs' descriptions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Launcher {
    Compile,
    /// If a shape depends on data, the command runs at once and its output's description gets that shape.
    CompileAndFinish,
    /// It finishes likewise. A dynamic model also overwrites each output's origin shape with its storage shape.
    LookUp,
}

pub(super) unsafe fn aclopCompile(
    op: *const c_char,
    input_count: c_int,
    input_descs: *const *const aclTensorDesc,
    output_count: c_int,
    output_descs: *const *const aclTensorDesc,
    attr: *const aclopAttr,
    _: aclopEngineType,
    _: aclopCompileType,
    _path: *const c_char,
) -> Result {
    // SAFETY: ACL's contract.
    let command = unsafe { command(op, (input_count, input_descs), (output_count, output_descs), attr, &[]) }?;
    let device = runtime::current()?.device;
    let mut state = device.state();
    let (plan, jit) = (compile(&state, command)?, state.jit);
    state.models.add(plan, jit);
    Ok(())
}

pub(super) unsafe fn aclopCreateHandle(
    op: *const c_char,
    input_count: c_int,
    input_descs: *const *const aclTensorDesc,
    output_count: c_int,
    output_descs: *const *const aclTensorDesc,
    attr: *const aclopAttr,
    handle: *mut *mut aclopHandle,
) -> Result {
    // SAFETY: ACL's contract.
    unsafe {
        let command = command(op, (input_count, input_descs), (output_count, output_descs), attr, &[])?;
        let Model { plan, dynamic_because } = runtime::current()?.device.state().models.find(&command)?;
        if let Some(reason) = dynamic_because {
            // CANN makes the handle, and then packs the kernel's arguments wrongly.
            let message = "a handle cannot launch a dynamic model, so use aclopExecuteV2";
            return Err(fault!(API_NOT_SUPPORTED, "{message}: {reason}").within(&command));
        }
        answer(handle, || Ok(aclopHandle::create(Handle { plan, streams: Mutex::default() })))
    }
}

pub(super) unsafe fn aclopDestroyHandle(handle: *mut aclopHandle) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclopHandle::destroy(handle) }
}

pub(super) unsafe fn aclopExecWithHandle(
    handle: *mut aclopHandle,
    input_count: c_int,
    inputs: *const *const aclDataBuffer,
    output_count: c_int,
    outputs: *const *mut aclDataBuffer,
    stream: aclrtStream,
) -> Result {
    // SAFETY: ACL's contract.
    let (handle @ Handle { plan, .. }, buffers) =
        unsafe { (aclopHandle::get(handle)?, buffers((input_count, inputs), (output_count, outputs.cast()))?) };
    let expected = (plan.command.inputs.len(), plan.command.outputs.len());
    let given = (input_count as usize, output_count as usize);
    ensure!(given == expected, OP_INPUT_NOT_MATCH, "{given:?} buffers are given to {}", plan.command);
    on_stream(stream, |state, stream| {
        state.graphs.refuse_aclop(stream).map_err(|fault| fault.within(&plan.command))?;
        handle.enter(state, stream)?;
        state.launch(stream, plan.clone(), &buffers)
    })
}

/// Describes a command and queues it.
///
/// # Safety
/// ACL's contract for the launching calls. The output descriptions are writable, except for [`Launcher::Compile`].
unsafe fn launch(
    op: *const c_char,
    (input_count, input_descs, inputs): Side,
    (output_count, output_descs, outputs): Side,
    attr: *const aclopAttr,
    stream: aclrtStream,
    launcher: Launcher,
) -> Result {
    // SAFETY: the caller's promise.
    let buffers = unsafe { buffers((input_count, inputs), (output_count, outputs)) }?;
    // SAFETY: the caller's promise.
    let command = unsafe { command(op, (input_count, input_descs), (output_count, output_descs), attr, &buffers) }?;
    let new_shapes = on_stream(stream, |state, stream| {
        state.graphs.refuse_aclop(stream).map_err(|fault| fault.within(&command))?;
        let Model { plan, dynamic_because } = match launcher {
            Launcher::LookUp => state.models.find(&command)?,
            _ => Model { plan: compile(state, command)?, dynamic_because: None },
        };
        state.launch(stream, plan.clone(), &buffers)?;
        if launcher != Launcher::Compile && plan.kernel.finds_shape && !plan.is_empty() {
            state.synchronize(state.streams.end(stream))?;
            return Ok(std::mem::take(&mut state.found_shapes).into_iter().enumerate().collect::<Vec<_>>());
        }
        let blocked = plan.outputs().filter(|port| dynamic_because.is_some() && port.stored.is_some());
        Ok(blocked.map(|port| (port.position - plan.command.inputs.len(), port.stored_shape().to_vec())).collect())
    })?;
    new_shapes.into_iter().try_for_each(|(output, shape)| {
        let dims: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        // SAFETY: the command has this output, whose description the caller lets us write.
        unsafe {
            aclSetTensorOriginShape(output_descs.add(output).read().cast_mut(), dims.len() as c_int, dims.as_ptr())
        }
    })
}

/// A count, and that many descriptions and buffers.
type Side = (c_int, *const *const aclTensorDesc, *const *const aclDataBuffer);

/// The launching calls differ in which pointers are constant, and in arguments that the emulator ignores.
macro_rules! launchers {
    ($($name:ident($descs:ty, $inputs:ty, $outputs:ty, $attr:ty $(; $($ignored:ty),*)?) => $launcher:ident;)*) => {$(
        pub(super) unsafe fn $name(
            op: *const c_char,
            input_count: c_int,
            input_descs: $descs,
            inputs: $inputs,
            output_count: c_int,
            output_descs: $descs,
            outputs: $outputs,
            attr: $attr,
            $($(_: $ignored,)*)?
            stream: aclrtStream,
        ) -> Result {
            let inputs = (input_count, input_descs as _, inputs as _);
            // SAFETY: ACL's contract.
            unsafe { launch(op, inputs, (output_count, output_descs as _, outputs as _), attr, stream, Launcher::$launcher) }
        }
    )*};
}

type Descs = *mut *mut aclTensorDesc;
type Buffers = *mut *mut aclDataBuffer;

launchers! {
    aclopCompileAndExecute(
        *const *const aclTensorDesc, *const *const aclDataBuffer, *const *mut aclDataBuffer, *const aclopAttr;
        aclopEngineType, aclopCompileType, *const c_char
    ) => Compile;
    aclopCompileAndExecuteV2(Descs, Buffers, Buffers, *mut aclopAttr; aclopEngineType, aclopCompileType, *const c_char)
        => CompileAndFinish;
    aclopExecuteV2(Descs, Buffers, Buffers, *mut aclopAttr) => LookUp;
}
