//! An aclnn call, planned once and launched many times.

use std::ffi::c_void;
use std::{mem, ptr};

use super::abi::Frame;
use super::{Aclnn, Argument, Function, Object, Role};
use crate::sys::aclrtStream;
use crate::{Address, BoundStream, Device, Error, Result, Status};

/// The first phase reads no tensor, but takes two at one address for the same. So each is planned at a place of its own.
const PLANNED_SPACING: usize = 1 << 40;

type Launch = unsafe extern "C" fn(*mut c_void, u64, Object, aclrtStream) -> Status;

/// One operator with all its arguments but the addresses. Launching it allocates nothing outside the library.
#[derive(Debug)]
pub struct Call {
    function: Function,
    arguments: Vec<Argument>,
    /// One for each argument while there is a plan, and otherwise none.
    objects: Vec<Object>,
    /// Null if the call cannot be repeated, so that each launch plans it again.
    executor: Object,
    /// Where the executor has each operand.
    addresses: Vec<Address>,
    workspace_bytes: u64,
    list_items: Vec<Object>,
    aclnn: Aclnn,
    device: Device,
}

// SAFETY: the objects belong to no thread, and `Call` is their only owner.
unsafe impl Send for Call {}

impl Call {
    /// Has the library check the arguments and choose its kernels.
    ///
    /// # Safety
    /// `arguments` must be those of the function's first phase, in their order and of their C types, without its last two.
    pub unsafe fn new(device: &Device, aclnn: &Aclnn, function: Function, arguments: Vec<Argument>) -> Result<Self> {
        let floats = arguments.iter().filter(|it| matches!(it, Argument::Float(_) | Argument::Double(_))).count();
        if !Frame::holds(arguments.len() - floats + 2, floats) {
            return Err(Error::invalid(function.name, format!("{} arguments are too many", arguments.len())));
        }
        let operands = arguments.iter().flat_map(Argument::views).map(|view| view.operand + 1).max().unwrap_or(0);
        let _current = device.make_current()?;
        let mut call = Self {
            function,
            objects: Vec::with_capacity(arguments.len()),
            arguments,
            executor: ptr::null_mut(),
            addresses: (1..=operands).map(|position| Address(position * PLANNED_SPACING)).collect(),
            workspace_bytes: 0,
            list_items: Vec::new(),
            aclnn: aclnn.clone(),
            device: device.clone(),
        };
        call.workspace_bytes = call.plan()?;
        if call.has_list_beside_tensors() {
            call.forget_plan();
        // SAFETY: the executor has just been made.
        } else if unsafe { (aclnn.objects().aclSetAclOpExecutorRepeatable)(call.executor) } != Status::SUCCESS {
            // Reading the refusal's message clears it, or it would stand before the next failure's.
            drop(call.failure("aclSetAclOpExecutorRepeatable", Status::FAILURE));
            call.forget_plan();
        }
        Ok(call)
    }

    /// The vendor does not say how such tensors are numbered, so an executor cannot be given their new addresses.
    fn has_list_beside_tensors(&self) -> bool {
        let on_side = |side| self.arguments.iter().filter(move |argument| argument.role() == Some(side));
        let is_list = |it: &Argument| matches!(it, Argument::Tensors(..));
        [Role::Input, Role::Output].into_iter().any(|side| on_side(side).any(is_list) && on_side(side).count() > 1)
    }

    /// The device memory that it needs beside its operands.
    pub fn workspace_bytes(&self) -> u64 {
        self.workspace_bytes
    }

    /// Queues it. `operands` has the address that each [view](super::TensorView::operand) names.
    ///
    /// # Safety
    /// The stream must be of this call's device. The workspace, each operand's memory, and 32 bytes past its size
    /// rounded up to 32, must stay allocated until the stream is synchronized.
    pub unsafe fn launch(&mut self, operands: &[Address], workspace: Address, stream: &BoundStream<'_>) -> Result<()> {
        let operands = &operands[..self.addresses.len()];
        if !self.executor.is_null() {
            self.move_tensors(operands)?;
            // SAFETY: the caller's promise.
            return unsafe { self.enqueue(self.executor, self.workspace_bytes, workspace, stream) };
        }
        self.addresses.copy_from_slice(operands);
        let launched = self.plan().and_then(|bytes| {
            if bytes > self.workspace_bytes {
                let fault = format!("it now asks for {bytes} bytes of workspace, not {}", self.workspace_bytes);
                return Err(Error::invalid(self.function.name, fault));
            }
            // The second phase frees an executor that is not repeatable.
            let executor = mem::replace(&mut self.executor, ptr::null_mut());
            // SAFETY: the caller's promise.
            unsafe { self.enqueue(executor, bytes, workspace, stream) }
        });
        self.forget_plan();
        launched
    }

    /// Makes the objects and the executor for tensors at `addresses`, and gives the size of the workspace.
    fn plan(&mut self) -> Result<u64> {
        let (mut frame, mut bytes, mut executor) = (Frame::new(), 0u64, ptr::null_mut::<c_void>());
        for argument in &self.arguments {
            let object = argument.create(self.aclnn.objects(), &self.addresses, &mut self.list_items);
            let object = object.map_err(|call| self.failure(call, Status::FAILURE))?;
            self.objects.push(object);
            argument.pass(object, &mut frame);
        }
        frame.pointer(&raw mut bytes);
        frame.pointer(&raw mut executor);
        // SAFETY: the promise that `new` was given, and the last two pointers are to locals.
        let status = unsafe { frame.call(self.function.plan) };
        if status != Status::SUCCESS {
            return Err(self.failure(self.function.plan_name(), status));
        }
        self.executor = executor;
        Ok(bytes)
    }

    fn forget_plan(&mut self) {
        let (objects, executor) = (self.aclnn.objects(), mem::replace(&mut self.executor, ptr::null_mut()));
        // SAFETY: `plan` made each of these, and each is forgotten as it is destroyed.
        unsafe {
            if !executor.is_null() {
                let _ = (objects.aclDestroyAclOpExecutor)(executor);
            }
            for (argument, object) in self.arguments.iter().zip(self.objects.drain(..)) {
                argument.destroy(objects, object);
            }
        }
    }

    /// Tells the executor the addresses that have changed. A list is alone on its side, so a
    /// parameter's position among its side is also the tensor's. One that is left out is counted.
    fn move_tensors(&mut self, operands: &[Address]) -> Result<()> {
        let (objects, executor) = (self.aclnn.objects(), self.executor);
        let (mut inputs, mut outputs) = (0, 0);
        for (argument, &object) in self.arguments.iter().zip(&self.objects) {
            let Some(role) = argument.role() else { continue };
            for (item, view) in argument.views().iter().enumerate() {
                if self.addresses[view.operand] == operands[view.operand] {
                    continue;
                }
                let to = operands[view.operand].pointer();
                // SAFETY: the executor is repeatable, and the object is the one that it was planned with.
                let (call, status) = unsafe {
                    match (argument, role) {
                        (Argument::Tensor(..), Role::Output) => {
                            ("aclSetOutputTensorAddr", (objects.aclSetOutputTensorAddr)(executor, outputs, object, to))
                        }
                        (Argument::Tensor(..), _) => {
                            ("aclSetInputTensorAddr", (objects.aclSetInputTensorAddr)(executor, inputs, object, to))
                        }
                        (_, Role::Output) => (
                            "aclSetDynamicOutputTensorAddr",
                            (objects.aclSetDynamicOutputTensorAddr)(executor, outputs, item, object, to),
                        ),
                        _ => (
                            "aclSetDynamicInputTensorAddr",
                            (objects.aclSetDynamicInputTensorAddr)(executor, inputs, item, object, to),
                        ),
                    }
                };
                self.check(call, status)?;
                self.addresses[view.operand] = operands[view.operand];
            }
            inputs += usize::from(role != Role::Output);
            outputs += usize::from(role != Role::Input);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`launch`](Self::launch), with a live executor of this call.
    unsafe fn enqueue(&self, executor: Object, bytes: u64, workspace: Address, stream: &BoundStream<'_>) -> Result<()> {
        let workspace = if bytes == 0 { ptr::null_mut() } else { workspace.pointer() };
        // SAFETY: the caller's promise; every second phase has this signature.
        let status = unsafe {
            mem::transmute::<*const c_void, Launch>(self.function.launch)(workspace, bytes, executor, stream.raw())
        };
        self.check(self.function.name, status)
    }

    fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == Status::SUCCESS { Ok(()) } else { Err(self.failure(call, status)) }
    }

    fn failure(&self, call: &'static str, status: Status) -> Error {
        Error::recent(self.device.table(), call, status)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.forget_plan();
    }
}
