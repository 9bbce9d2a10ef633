//! The overflow flag of the chips whose arithmetic saturates.

use jumar_acl::{Address, DataType, Format, Memory, Op, Operand, Stream, TensorSpec};
use jumar_ir::Generation;

use super::Device;
use crate::Result;

const STATUS_BYTES: usize = 32;

/// The flag's commands, and the status that they copy it to. The flag belongs to the device, not to a stream.
#[derive(Debug)]
pub(crate) struct OverflowFlag {
    get: Op,
    clear: Op,
    /// Eight floats, which `get` makes ones if the flag is set, and otherwise leaves as they are.
    status: Memory,
    /// Both commands write eight zeros to their output.
    unread: Memory,
}

impl OverflowFlag {
    /// `None` on a chip that has infinities.
    pub fn new(device: &Device) -> Result<Option<Self>> {
        if device.chip().generation != Generation::Ascend910 {
            return Ok(None);
        }
        let allocate = || device.allocate(STATUS_BYTES as u64, "the overflow flag");
        let prepare = |op_type| Op::new(device.context(), op_type, &[Self::operand()], &[Self::operand()], &[]);
        let (mut get, clear) = (prepare("NPUGetFloatStatus")?, prepare("NPUClearFloatStatus")?);
        let (status, unread) = (allocate()?, allocate()?);
        status.write(0, &[0; STATUS_BYTES])?;
        get.set_input(0, status.address())?;
        get.set_output(0, unread.address())?;
        Ok(Some(Self { get, clear, status, unread }))
    }

    /// The type of the status.
    pub fn operand() -> Operand<'static> {
        Operand::Device { spec: TensorSpec::plain(DataType::FLOAT32, Format::ND, &[8]), bytes: STATUS_BYTES }
    }

    pub fn status(&self) -> Address {
        self.status.address()
    }

    /// Queues setting the status if the flag is set.
    ///
    /// # Safety
    /// The stream must be of this device, and `self` must live until it is synchronized.
    pub unsafe fn get(&self, stream: &Stream) -> jumar_acl::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.get.launch(&stream.bind()?) }
    }

    /// Queues clearing the flag, and if asked the status too.
    ///
    /// # Safety
    /// As for [`get`](Self::get).
    pub unsafe fn clear(&mut self, stream: &Stream, with_status: bool) -> jumar_acl::Result<()> {
        let (kept, zeroed) = if with_status { (&self.unread, &self.status) } else { (&self.status, &self.unread) };
        self.clear.set_input(0, kept.address())?;
        self.clear.set_output(0, zeroed.address())?;
        // SAFETY: the caller's promise.
        unsafe { self.clear.launch(&stream.bind()?) }
    }
}

impl Device {
    /// Waits for `stream`, and says whether any result has saturated since the last call.
    ///
    /// A 910A gives the largest finite value for an infinity, so loss scaling has only this to go by. On a chip that
    /// has infinities it is false at once. The flag belongs to the device, and so is shared by all its clients.
    pub fn take_overflow(&self, stream: &Stream) -> Result<bool> {
        self.require_own(stream)?;
        let Some(mut flag) = OverflowFlag::new(self)? else { return Ok(false) };
        // SAFETY: the flag outlives the wait, which happens after a failed launch too.
        unsafe { flag.get(stream).and_then(|()| flag.clear(stream, false)) }.and(stream.synchronize())?;
        let mut first = [0; 4];
        flag.status.read(0, &mut first)?;
        Ok(first != [0; 4])
    }
}
