//! Finding, opening and borrowing a device.

use std::ffi::c_void;
use std::fmt;

use jumar_acl::{Acl, Memory, Stream};
use jumar_emulator::Emulator;
use jumar_ir::{Chip, Target};

use super::turns::Turns;
use super::{aclnn, aclop, generated};
use crate::{Error, Result};

/// An Ascend device or its emulation. `Display` says which. Clones share it.
#[derive(Debug, Clone)]
pub struct Device {
    context: jumar_acl::Device,
    chip: Chip,
    aclop: aclop::Options,
    aclnn: aclnn::Library,
    pub(super) generated: generated::Workshop,
    turns: Turns,
}

impl Device {
    /// CANN's first device if CANN is installed, and otherwise the built-in emulator.
    ///
    /// A CANN that is present but broken is an error, and so is a device that is not `chip`.
    pub fn open(chip: Chip) -> Result<Self> {
        let device = Self::find(0)?.map_or_else(|| Self::emulator(chip), Ok)?;
        device.require(&chip)?;
        Ok(device)
    }

    /// CANN's device `index`, whatever its chip, or `None` if CANN is not installed.
    ///
    /// If another client has chosen the process-wide compile options, they stay as that client has them.
    pub fn find(index: i32) -> Result<Option<Self>> {
        let is_new = Acl::attach()?.is_none();
        let Some(acl) = Acl::find()? else { return Ok(None) };
        let device = Self::from_acl(jumar_acl::Device::open(&acl, index)?)?;
        Ok(Some(Self { aclop: aclop::Options::own_unless_chosen(&device.context, is_new)?, ..device }))
    }

    /// A new built-in emulator of `chip`, whether or not CANN is installed.
    pub fn emulator(chip: Chip) -> Result<Self> {
        Self::on_emulator(&Emulator::new(chip.name).map_err(|unknown| Error::Misuse(unknown.to_string()))?)
    }

    /// The device of an emulator that the caller keeps, to read its counters or to inject faults.
    pub fn on_emulator(emulator: &Emulator) -> Result<Self> {
        let device = Self::from_acl(emulator.open()?)?;
        Ok(Self { aclop: aclop::Options::own(&device.context)?, ..device })
    }

    /// The device of a host framework, such as `torch_npu`: the ACL that it has loaded, and the context that it has
    /// made current on this thread. Jumar never resets or finalises it, and treats its compile options as
    /// [`from_acl`](Self::from_acl) does.
    ///
    /// # Safety
    /// The host must keep the context alive as long as the result, and anything made from it, is used.
    pub unsafe fn borrow_current() -> Result<Self> {
        let acl = Acl::attach()?.ok_or(Error::NoHost)?;
        // SAFETY: the caller's promise.
        Self::from_acl(unsafe { jumar_acl::Device::borrow_current(&acl) }?)
    }

    /// A context that the caller has opened or borrowed.
    ///
    /// Its compile options stay as they are, and [`precision_loss`](crate::precision_loss) says what they cost. Only the
    /// kernel cache on disk, which changes no result, is turned on if nobody has decided about it.
    pub fn from_acl(context: jumar_acl::Device) -> Result<Self> {
        let aclop = aclop::Options::of_host(&context)?;
        let chip = context.soc_name()?.parse()?;
        Ok(Self {
            aclop,
            aclnn: aclnn::Library::default(),
            generated: generated::Workshop::default(),
            turns: Turns::of(&context, &chip),
            chip,
            context,
        })
    }

    /// The same device, told whether its host framework has `ACL_OP_JIT_COMPILE` on. ACL does not give that back.
    ///
    /// Loading a program then turns the option on while it compiles, and sets it back. The host must compile nothing
    /// meanwhile. Without this call the option is left alone, and each launch has to look its kernel up.
    #[must_use]
    pub fn with_host_jit(&self, is_on: bool) -> Self {
        Self { aclop: aclop::Options::of_host_with_jit(is_on), ..self.clone() }
    }

    /// Its chip.
    pub fn chip(&self) -> Chip {
        self.chip
    }

    /// What to compile for: its chip, and only the interfaces and functions that its CANN has.
    pub fn target(&self) -> Target {
        self.aclnn.target(self.context.acl(), self.chip)
    }

    /// Whether it is Jumar's emulator, built in or loaded in CANN's place.
    pub fn is_emulated(&self) -> bool {
        self.context.acl().is_emulated()
    }

    /// A stream that nobody else has. Dropping it waits for its work.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(&self.context)?)
    }

    /// A host framework's `aclrtStream`.
    ///
    /// # Safety
    /// `raw` must be a stream of this device, and nobody else may issue on it during a launch. It must outlive the
    /// result, and the last launch on any stream of each program that runs on it: CANN's kernels point into it.
    pub unsafe fn borrow_stream(&self, raw: *mut c_void) -> Stream {
        // SAFETY: the caller's promise.
        unsafe { Stream::borrow(&self.context, raw) }
    }

    /// Allocates `bytes`, and ACL adds the slack that kernels need after them. An error names the `purpose`.
    pub fn allocate(&self, bytes: u64, purpose: impl fmt::Display) -> Result<Memory> {
        Memory::new(&self.context, bytes as usize).map_err(|cause| {
            if !cause.is_out_of_memory() {
                return cause.into();
            }
            let free = self.context.memory_info().ok().map(|(free, _)| free as u64);
            Error::OutOfMemory { purpose: purpose.to_string(), needed: bytes, free }
        })
    }

    /// Fails at once, as allocating `bytes` would.
    #[cfg(feature = "cli")]
    pub(crate) fn require_memory(&self, bytes: u64, purpose: &str) -> Result<()> {
        match self.context.memory_info()?.0 as u64 {
            free if free < bytes => {
                Err(Error::OutOfMemory { purpose: purpose.into(), needed: bytes, free: Some(free) })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn context(&self) -> &jumar_acl::Device {
        &self.context
    }

    /// Its aclnn, or why there is none.
    pub(crate) fn aclnn(&self) -> Result<&jumar_acl::aclnn::Aclnn, &str> {
        self.aclnn.of(self.context.acl())
    }

    pub(super) fn aclop_options(&self) -> aclop::Options {
        self.aclop
    }

    pub(crate) fn turns(&self) -> &Turns {
        &self.turns
    }

    pub(crate) fn require(&self, chip: &Chip) -> Result<()> {
        if self.chip == *chip { Ok(()) } else { Err(Error::WrongChip { wanted: chip.name, found: self.chip.name }) }
    }

    pub(crate) fn require_own(&self, stream: &Stream) -> Result<()> {
        if *stream.device() == self.context {
            return Ok(());
        }
        Err(Error::Misuse("the stream is of another device: take it from the program's `Device` or a clone".into()))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.context.acl().directory() {
            None => write!(f, "the built-in emulator of an {:#}", self.chip),
            Some(folder) if self.is_emulated() => {
                write!(f, "the emulator of an {:#} in {}", self.chip, folder.display())
            }
            Some(folder) => write!(f, "an {:#} through the ACL in {}", self.chip, folder.display()),
        }
    }
}
