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
    /// Null only while `new` is at work.
    handle: *mut aclopHandle,
    device: Device,
}

// SAFETY: the objects belong to no thread, and `Op` is their only owner.
unsafe impl Send for Op {}

impl Op {
    /// Describes a command and compiles its kernel, which can take seconds on a device. Operands go in the prototype's
    /// order, and a constant's data must fill its description.
    pub fn new(
        device: &Device,
        op_type: &str,
        inputs: &[Operand<'_>],
        outputs: &[Operand<'_>],
        attrs: &[(&str, AttrValue<'_>)],
    ) -> Result<Self> {
        let _current = device.make_current()?;
        let mut op = Self {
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

    /// The handle spares each launch the look-up of its kernel.
    fn compile(&mut self) -> Result<()> {
        let (table, op, attr) = (self.device.table(), self.op_type.as_ptr(), self.attr);
        let (input_count, inputs) = (self.inputs.count, self.inputs.descs.as_ptr());
        let (output_count, outputs) = (self.outputs.count, self.outputs.descs.as_ptr());
        let (engine, origin) = (aclopEngineType::SYSTEM, aclopCompileType::SYSTEM);
        // SAFETY: `self` keeps every object alive, and the counts are the arrays' own.
        unsafe {
            call!(
                table,
                aclopCompile(op, input_count, inputs, output_count, outputs, attr, engine, origin, ptr::null())
            )?;
            call!(table, aclopCreateHandle(op, input_count, inputs, output_count, outputs, attr, &mut self.handle))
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
        let Self { inputs, outputs, .. } = self;
        let (table, sources, targets) = (self.device.table(), inputs.buffers.as_ptr().cast(), outputs.buffers.as_ptr());
        // SAFETY: `self` keeps every object alive, and the caller the memory.
        unsafe {
            call!(table, aclopExecWithHandle(self.handle, inputs.count, sources, outputs.count, targets, stream.raw()))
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
