//! A command, prepared once and launched many times.

use std::ffi::CString;
use std::ptr;

use crate::error::{c_string, call, create};
use crate::operand::Operands;
use crate::sys::{aclopAttr, aclopCompileType, aclopEngineType, aclopHandle};
use crate::{Address, AttrValue, BoundStream, Device, Operand, Result, STRICT_ATTR};

/// One operator with its descriptions, buffers and attributes. Setting addresses and launching allocate nothing.
#[derive(Debug)]
pub struct Op {
    op_type: CString,
    inputs: Operands,
    outputs: Operands,
    attr: *mut aclopAttr,
    /// Null if each launch looks the kernel up.
    handle: *mut aclopHandle,
    device: Device,
}

// SAFETY: the objects belong to no thread, and `Op` is their only owner.
unsafe impl Send for Op {}

impl Op {
    /// Like [`without_handle`](Self::without_handle), with a handle that spares each launch the look-up of its kernel.
    ///
    /// JIT compilation must be on, and the kernel one of the AI Core. Any other kernel takes its shapes at launch, and
    /// CANN's handles pack its arguments wrongly.
    pub fn new(
        device: &Device,
        op_type: &str,
        inputs: &[Operand<'_>],
        outputs: &[Operand<'_>],
        attrs: &[(&str, AttrValue<'_>)],
    ) -> Result<Self> {
        let _current = device.make_current()?;
        let mut op = Self::compiled(device, op_type, inputs, outputs, attrs)?;
        let Self { op_type, inputs, outputs, attr, handle, .. } = &mut op;
        let (name, sources, targets) = (op_type.as_ptr(), inputs.descs.as_ptr(), outputs.descs.as_ptr());
        // SAFETY: `op` keeps every object alive, and the counts are the arrays' own.
        unsafe {
            call!(device.table(), aclopCreateHandle(name, inputs.count, sources, outputs.count, targets, *attr, handle))
        }?;
        Ok(op)
    }

    /// Describes a command and compiles its kernel, which can take seconds on a device. Operands go in the prototype's
    /// order, and a constant's data must fill its description.
    pub fn without_handle(
        device: &Device,
        op_type: &str,
        inputs: &[Operand<'_>],
        outputs: &[Operand<'_>],
        attrs: &[(&str, AttrValue<'_>)],
    ) -> Result<Self> {
        let _current = device.make_current()?;
        Self::compiled(device, op_type, inputs, outputs, attrs)
    }

    /// The device's context must be current.
    fn compiled(
        device: &Device,
        op_type: &str,
        inputs: &[Operand<'_>],
        outputs: &[Operand<'_>],
        attrs: &[(&str, AttrValue<'_>)],
    ) -> Result<Self> {
        let op = Self {
            op_type: c_string("aclopCompile", op_type)?,
            inputs: Operands::new(device.acl(), inputs)?,
            outputs: Operands::new(device.acl(), outputs)?,
            // SAFETY: takes no arguments.
            attr: unsafe { create!(device.table(), aclopCreateAttr()) }?,
            handle: ptr::null_mut(),
            device: device.clone(),
        };
        for (name, value) in [(STRICT_ATTR, AttrValue::Bool(true))].iter().chain(attrs) {
            // SAFETY: `op` keeps the object alive.
            unsafe { value.set(device.table(), op.attr, name) }?;
        }
        op.compile()?;
        Ok(op)
    }

    fn compile(&self) -> Result<()> {
        let (table, op, attr) = (self.device.table(), self.op_type.as_ptr(), self.attr);
        let (input_count, inputs) = (self.inputs.count, self.inputs.descs.as_ptr());
        let (output_count, outputs) = (self.outputs.count, self.outputs.descs.as_ptr());
        let (engine, origin) = (aclopEngineType::SYSTEM, aclopCompileType::SYSTEM);
        // SAFETY: `self` keeps every object alive, and the counts are the arrays' own.
        unsafe {
            call!(
                table,
                aclopCompile(op, input_count, inputs, output_count, outputs, attr, engine, origin, ptr::null())
            )
        }
    }

    /// Points input `index` at `address` for later launches. It costs no call if the address is unchanged.
    pub fn set_input(&mut self, index: usize, address: Address) -> Result<()> {
        self.inputs.set_address(index, address)
    }

    /// Points output `index` at `address` for later launches. It costs no call if the address is unchanged.
    pub fn set_output(&mut self, index: usize, address: Address) -> Result<()> {
        self.outputs.set_address(index, address)
    }

    /// Queues the command.
    ///
    /// # Safety
    /// The stream must be of this op's device. Each operand's memory, and `32` bytes past its size rounded up to 32,
    /// must stay allocated until the stream is synchronized.
    pub unsafe fn launch(&self, stream: &BoundStream<'_>) -> Result<()> {
        if self.handle.is_null() {
            // SAFETY: the caller's promise.
            return unsafe { self.look_up_and_launch(stream) };
        }
        let Self { inputs, outputs, .. } = self;
        let (table, sources, targets) = (self.device.table(), inputs.buffers.as_ptr().cast(), outputs.buffers.as_ptr());
        // SAFETY: `self` keeps every object alive, and the caller the memory.
        unsafe {
            call!(table, aclopExecWithHandle(self.handle, inputs.count, sources, outputs.count, targets, stream.raw()))
        }
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn look_up_and_launch(&self, stream: &BoundStream<'_>) -> Result<()> {
        self.outputs.restore_origin_shapes()?;
        let arrays = |list: &Operands| (list.count, list.descs.as_ptr() as _, list.buffers.as_ptr().cast_mut());
        let ((input_count, input_descs, inputs), (output_count, output_descs, outputs)) =
            (arrays(&self.inputs), arrays(&self.outputs));
        let (table, op, stream) = (self.device.table(), self.op_type.as_ptr(), stream.raw());
        // SAFETY: `self` keeps every object alive, and the caller the memory. ACL may write to a description, which is
        // its own object, but not to the arrays.
        unsafe {
            call!(
                table,
                aclopExecuteV2(
                    op,
                    input_count,
                    input_descs,
                    inputs,
                    output_count,
                    output_descs,
                    outputs,
                    self.attr,
                    stream
                )
            )
        }
    }
}

impl Drop for Op {
    fn drop(&mut self) {
        let table = self.device.table();
        // SAFETY: both objects were created by `self`, and are destroyed once.
        unsafe {
            if !self.handle.is_null() {
                (table.aclopDestroyHandle)(self.handle);
            }
            (table.aclopDestroyAttr)(self.attr);
        }
    }
}
