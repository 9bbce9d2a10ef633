//! The overflow flag of the chips whose arithmetic saturates.

use jumar_acl::{DataType, Format, Op, Operand, Stream, TensorSpec};
use jumar_ir::Generation;

use super::Device;
use crate::Result;

/// The vendor's ops pass the flag as `f32[8]`.
const STATUS_SHAPE: [i64; 1] = [8];
const STATUS_BYTES: usize = 32;

impl Device {
    /// Waits for `stream`, and says whether any result has saturated since the last call.
    ///
    /// A 910A gives the largest finite value for an infinity, so loss scaling has only this to go by. On a chip that
    /// has infinities it is false at once. The flag belongs to the device, and so is shared by all its clients.
    pub fn take_overflow(&self, stream: &Stream) -> Result<bool> {
        if self.chip().generation != Generation::Ascend910 {
            return Ok(false);
        }
        let allocate = || self.allocate(STATUS_BYTES as u64, "the overflow flag");
        let (status, unread) = (allocate()?, allocate()?);
        let mut bytes = [0; STATUS_BYTES];
        let spec = TensorSpec::plain(DataType::FLOAT32, Format::ND, &STATUS_SHAPE);
        let operands = [Operand::Device { spec, bytes: STATUS_BYTES }];
        // Each op writes its input, which must start as zeros.
        let run = |op_type: &str| {
            status.write(0, &[0; STATUS_BYTES])?;
            let mut op = Op::new(self.context(), op_type, &operands, &operands, &[])?;
            op.set_input(0, status.address())?;
            op.set_output(0, unread.address())?;
            // SAFETY: both allocations outlive the wait, which happens after a failed launch too.
            unsafe { op.launch(&stream.bind()?) }.and(stream.synchronize())
        };
        run("NPUGetFloatStatus")?;
        status.read(0, &mut bytes)?;
        let overflowed = bytes[..4] != [0; 4];
        if overflowed {
            run("NPUClearFloatStatus")?;
        }
        Ok(overflowed)
    }
}
