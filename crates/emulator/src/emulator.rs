//! The emulator as part of a Rust program.

use std::path::PathBuf;
use std::sync::Arc;

use jumar_acl::Acl;

use crate::chip::{Chip, UnknownChip};
use crate::runtime::{self, Device};
use crate::trace::{Record, Writer};

/// One emulated chip. A process may have any number; they share nothing. Clones are the same chip.
#[derive(Clone)]
pub struct Emulator(Arc<Device>);

/// What a chip has been asked to do, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// ACL calls that [`Emulator::fail_call`] can make fail: all but those that release something.
    pub calls: u64,
    /// Operator commands, of either interface.
    pub launches: u64,
    /// Those of them that are aclnn calls.
    pub aclnn_calls: u64,
    /// Those of them that have no AI Core kernel.
    pub ai_cpu_launches: u64,
    /// Format conversions that CANN would run inside a command.
    pub hidden_conversions: u64,
    /// Casts that CANN would run inside a command.
    pub hidden_casts: u64,
    /// Replays of graphs. What a graph holds is counted once, when it is captured.
    pub replays: u64,
    /// Copies within the device.
    pub device_copies: u64,
    /// Bytes copied to or from the host.
    pub host_copy_bytes: u64,
    /// Waits for a stream or the device.
    pub synchronizes: u64,
    /// Allocations of device memory.
    pub allocations: u64,
    /// Device memory held now.
    pub live_bytes: usize,
    /// The most device memory ever held.
    pub peak_bytes: usize,
    /// Streams, events, graphs, descriptions, data buffers, attribute sets, op handles and aclnn objects that exist now.
    pub live_handles: usize,
}

impl Emulator {
    /// A chip such as `Ascend910A`, `Ascend910B2`, `Ascend910_9382` or `Ascend950PR_9599`, in any letter case.
    ///
    /// An unknown model of the last three's series keeps its name, and has their memory and rates.
    pub fn new(soc: &str) -> Result<Self, UnknownChip> {
        Self::with_mode(soc, false)
    }

    /// A chip that checks, counts and traces commands, but stores and computes nothing. Its memory reads as zeros.
    pub fn dry(soc: &str) -> Result<Self, UnknownChip> {
        Self::with_mode(soc, true)
    }

    fn with_mode(soc: &str, dry: bool) -> Result<Self, UnknownChip> {
        let chip = Chip::named(soc)?;
        Ok(Self(runtime::register(|index| Device::new(index, chip, dry))))
    }

    /// Opens the chip as CANN's would be opened. The result keeps it alive.
    pub fn open(&self) -> jumar_acl::Result<jumar_acl::Device> {
        // SAFETY: the table is the emulator's implementation of ACL.
        jumar_acl::Device::open(&unsafe { Acl::from_table(crate::abi::TABLE) }, self.0.index)
    }

    /// The counters as they stand. Work is counted when it is issued.
    pub fn counters(&self) -> Counters {
        self.0.counters()
    }

    /// Writes what follows to a trace file, for [`Audit`](crate::Audit). The file is replaced at the first record.
    pub fn trace_to(&self, path: impl Into<PathBuf>) {
        self.0.state().trace = Some(Writer::new(path.into(), &self.0.chip));
    }

    /// Ends a section of the trace and, unless `label` is empty, starts the next.
    pub fn mark(&self, label: &str) -> std::io::Result<()> {
        self.0.state().record(|| Record::Mark(label.to_owned())).map_err(|fault| std::io::Error::other(fault.message))
    }

    /// For tests: the text that a compile option was last set to, which ACL itself does not give back.
    #[doc(hidden)]
    pub fn compile_option(&self, option: jumar_acl::CompileOption) -> Option<String> {
        self.0.state().option_texts.get(&option).cloned()
    }

    /// For tests: whether JIT compilation is on now. ACL gives back only the chip's default.
    #[doc(hidden)]
    pub fn is_jit_on(&self) -> bool {
        self.0.state().jit
    }

    /// For tests: lets `after` more calls succeed and fails the next, once. `None` cancels that.
    pub fn fail_call(&self, after: Option<u64>) {
        self.0.fail_call(after);
    }

    /// For tests: the function that the last [`fail_call`](Self::fail_call) made fail, if it has come yet.
    pub fn failed_call(&self) -> Option<&'static str> {
        self.0.failed_call()
    }

    /// For tests: sets the size of device memory.
    pub fn limit_memory(&self, bytes: usize) {
        self.0.state().memory.capacity = bytes.min(self.0.chip.memory_bytes);
    }

    /// For tests: makes the first output of one op type wrong, though finite. `None` mends it.
    pub fn break_kernel(&self, op_type: Option<&str>) {
        self.0.state().broken_op = op_type.map(str::to_owned);
    }
}

impl std::fmt::Debug for Emulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Emulator").field(&self.0.chip.name()).finish()
    }
}
