//! A strict command described through the raw interface, so that each of ACL's calls can be made alone.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, null, null_mut};

use jumar_acl::sys::*;
use jumar_acl::{DataType, Format, STRICT_ATTR, Status};
use jumar_emulator::drop_in::*;

use crate::bench::{Array, Input};
use crate::client;

/// It has one output, and runs on the default stream.
pub struct Raw {
    op_type: &'static CStr,
    descs: Vec<*mut aclTensorDesc>,
    buffers: Vec<*mut aclDataBuffer>,
    attr: *mut aclopAttr,
}

/// The status, and the message if it is a failure.
fn outcome(status: Status) -> Result<(), (Status, String)> {
    client::outcome(status, Status::SUCCESS)
}

fn describe(input: &Input) -> (*mut aclTensorDesc, *mut aclDataBuffer) {
    // SAFETY: each pointer comes with its length, and the calls copy what it points to.
    unsafe {
        match input {
            Input::Absent => (
                aclCreateTensorDesc(DataType::UNDEFINED, 0, null(), Format::UNDEFINED),
                aclCreateDataBuffer(null_mut(), 0),
            ),
            Input::Ints(ints) => {
                let desc = aclCreateTensorDesc(DataType::INT64, 1, &(ints.len() as i64), Format::ND);
                outcome(aclSetTensorConst(desc, ints.as_ptr().cast_mut().cast(), size_of_val(*ints))).unwrap();
                (desc, aclCreateDataBuffer(null_mut(), 0))
            }
            Input::On(Array { dtype, shape, storage, memory }) => {
                let origin = if shape.len() == 4 { Format::NCHW } else { Format::ND };
                let desc = aclCreateTensorDesc(*dtype, shape.len() as _, shape.as_ptr(), origin);
                if let Some((format, shape)) = storage {
                    outcome(aclSetTensorFormat(desc, *format)).unwrap();
                    outcome(aclSetTensorShape(desc, shape.len() as _, shape.as_ptr())).unwrap();
                }
                (desc, aclCreateDataBuffer(ptr::without_provenance_mut::<c_void>(memory.address().0), memory.size()))
            }
        }
    }
}

impl Raw {
    pub fn new(op_type: &'static CStr, inputs: &[Input], output: &Array, attrs: &[(&CStr, i64)]) -> Self {
        let (descs, buffers) = inputs.iter().chain([&Input::On(output)]).map(describe).unzip();
        // SAFETY: the names are C strings.
        unsafe {
            let attr = aclopCreateAttr();
            outcome(aclopSetAttrBool(attr, CString::new(STRICT_ATTR).unwrap().as_ptr(), 1)).unwrap();
            attrs.iter().for_each(|(name, value)| outcome(aclopSetAttrInt(attr, name.as_ptr(), *value)).unwrap());
            Self { op_type, descs, buffers, attr }
        }
    }

    /// The number of inputs, their descriptions, and the output's.
    fn sides(&self) -> (c_int, *const *const aclTensorDesc, *const *const aclTensorDesc) {
        let count = self.descs.len() - 1;
        (count as _, self.descs.as_ptr().cast(), self.descs[count..].as_ptr().cast())
    }

    pub fn compile(&self) -> Result<(), (Status, String)> {
        let ((count, inputs, output), op) = (self.sides(), self.op_type.as_ptr());
        let (engine, origin) = (aclopEngineType::SYSTEM, aclopCompileType::SYSTEM);
        // SAFETY: `self` keeps every object alive.
        outcome(unsafe { aclopCompile(op, count, inputs, 1, output, self.attr, engine, origin, null()) })
    }

    /// Creates a handle, and destroys it.
    pub fn try_handle(&self) -> Result<(), (Status, String)> {
        let ((count, inputs, output), mut handle) = (self.sides(), null_mut());
        // SAFETY: `self` keeps every object alive.
        unsafe {
            outcome(aclopCreateHandle(self.op_type.as_ptr(), count, inputs, 1, output, self.attr, &mut handle))?;
            aclopDestroyHandle(handle);
        }
        Ok(())
    }

    /// Launches it by `aclopExecuteV2`, and waits.
    pub fn execute(&mut self) -> Result<(), (Status, String)> {
        let (op, count) = (self.op_type.as_ptr(), self.descs.len() - 1);
        let (descs, buffers) = (self.descs.as_mut_ptr(), self.buffers.as_mut_ptr());
        // SAFETY: `self` keeps every object alive, and the output's come after the inputs'.
        unsafe {
            let (desc, buffer) = (descs.add(count), buffers.add(count));
            outcome(aclopExecuteV2(op, count as _, descs, buffers, 1, desc, buffer, self.attr, null_mut()))?;
            outcome(aclrtSynchronizeStream(null_mut()))
        }
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // SAFETY: the objects were created by `self`, and are destroyed once.
        unsafe {
            aclopDestroyAttr(self.attr);
            self.descs.iter().for_each(|desc| aclDestroyTensorDesc(*desc));
            self.buffers.iter().for_each(|buffer| _ = aclDestroyDataBuffer(*buffer));
        }
    }
}
