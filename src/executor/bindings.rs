//! The caller's memory for one launch.

use jumar_acl::Address;
use jumar_passes::Region;

/// The device memory of one launch. What the stage does not touch may be `Address(0)`; see
/// [`StagePlan::regions`](jumar_passes::StagePlan::regions).
#[derive(Debug, Clone, Copy)]
pub struct Bindings<'a> {
    inputs: &'a [Address],
    outputs: &'a [Address],
    saved: Address,
    scratch: Address,
    pub(super) workspace: Option<Address>,
    pub(super) has_slack: bool,
}

impl<'a> Bindings<'a> {
    /// Inputs and outputs go in the graph's order. An output that updates an input needs no address of its own.
    /// `saved` has [`Program::saved_bytes`](crate::Program::saved_bytes), and `scratch` the stage's `scratch_bytes`.
    pub fn new(inputs: &'a [Address], outputs: &'a [Address], saved: Address, scratch: Address) -> Self {
        Self { inputs, outputs, saved, scratch, workspace: None, has_slack: false }
    }

    /// Lets a launch overwrite the bytes after each output and updated input, up to a multiple of 32.
    ///
    /// Kernels store whole blocks of 32 bytes. So by default a tensor that ends inside a block is written elsewhere and
    /// then copied. This spares the copies where no tensor has a neighbour, as after `aclrtMalloc`.
    #[must_use]
    pub fn with_slack(self) -> Self {
        Self { has_slack: true, ..self }
    }

    /// Lends a launch the workspace of [`Executable::workspace_bytes`](super::Executable::workspace_bytes), which the
    /// program otherwise allocates for each stream and keeps.
    #[doc(hidden)]
    #[must_use]
    pub fn with_workspace(self, workspace: Address) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// `Address(0)` if the caller has given none.
    #[doc(hidden)]
    pub fn address(&self, region: Region) -> Address {
        match region {
            Region::Input(position) => self.inputs.get(position).copied().unwrap_or_default(),
            Region::Output(position) => self.outputs.get(position).copied().unwrap_or_default(),
            Region::Saved => self.saved,
            Region::Scratch => self.scratch,
            _ => Address(0),
        }
    }
}
