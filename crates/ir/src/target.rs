//! What a graph is lowered for: a chip, the vendor's interfaces that may be used, and what its CANN lacks.

use std::fmt;
use std::str::FromStr;

use crate::ascend::FunctionSet;
use crate::chip::Chip;
use crate::error::{Error, Result};
use crate::op::Op;
use crate::refuse;

/// A way to have the device run an operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interface {
    /// Single operators, which CANN compiles on the user's machine for one shape at a time. They take blocked formats.
    Aclop,
    /// Prebuilt operators, which take any shape at once, and only plain tensors.
    Aclnn,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aclop => "aclop",
            Self::Aclnn => "aclnn",
        })
    }
}

impl FromStr for Interface {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let is_named = |interface: &Self| interface.to_string().eq_ignore_ascii_case(name.trim());
        let unknown = || Error::Invalid(format!("unknown interface `{name}`; the interfaces are aclop and aclnn"));
        [Self::Aclop, Self::Aclnn].into_iter().find(is_named).ok_or_else(unknown)
    }
}

/// What a graph is lowered for.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// The chip.
    pub chip: Chip,
    /// Whether a float32 op that the chip has only in float16 may run in that.
    pub allow_float16: bool,
    /// The one interface to use. With `None`, each op gets the better of those that the chip has.
    pub interface: Option<Interface>,
    /// Whether groups of vector commands run as kernels that Jumar writes, on a chip that can run such. They do by default.
    pub generate_kernels: bool,
    missing: FunctionSet,
    /// Whether its CANN lacks the events that a second stream needs.
    #[doc(hidden)]
    pub lacks_events: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self::new(Chip::default())
    }
}

impl Target {
    /// A chip with the latest CANN, and with no loss of precision allowed.
    pub fn new(chip: Chip) -> Self {
        let missing = FunctionSet::default();
        Self { chip, allow_float16: false, interface: None, generate_kernels: true, missing, lacks_events: false }
    }

    /// Whether kernels are asked for, and the chip runs such.
    #[doc(hidden)]
    pub fn has_kernels(&self) -> bool {
        self.generate_kernels && self.chip.vector_cores() > 0
    }

    /// The same on a CANN that lacks the aclnn functions whose names `is_missing` holds for.
    #[doc(hidden)]
    pub fn without_functions(self, is_missing: impl Fn(&'static str) -> bool) -> Self {
        Self { missing: FunctionSet::those(is_missing), ..self }
    }

    /// The interfaces that may be used, the usual one first.
    #[doc(hidden)]
    pub fn interfaces(&self) -> impl Iterator<Item = Interface> + use<> {
        let forced = self.interface;
        self.chip.capabilities().interfaces.iter().copied().filter(move |&it| forced.is_none_or(|forced| forced == it))
    }

    /// Whether `interface` may be used.
    #[doc(hidden)]
    pub fn offers(&self, interface: Interface) -> bool {
        self.interfaces().any(|offered| offered == interface)
    }

    /// The interface of an op that has no reason to take another. It is an error if the chip lacks the forced one.
    #[doc(hidden)]
    pub fn usual_interface(&self) -> Result<Interface> {
        let (chip, forced) = (self.chip, self.interface.unwrap_or(Interface::Aclop));
        let lack = || Error::Invalid(format!("the {chip:#} has no {forced}; leave the interface for Jumar to choose"));
        self.interfaces().next().ok_or_else(lack)
    }

    /// Whether a vendor op may be issued, in some dtype.
    #[doc(hidden)]
    pub fn has(&self, op: impl Into<Op>) -> bool {
        let op = op.into();
        op.interface().is_some_and(|it| self.offers(it)) && op.runs_on(&self.chip) && !self.missing.contains(op)
    }

    /// Refuses a vendor op of an interface that may not be used, or one that the CANN lacks.
    pub(crate) fn admit(&self, op: Op) -> Result<()> {
        let (chip, name) = (self.chip, op.op_type());
        match op.interface() {
            Some(interface) if !chip.capabilities().interfaces.contains(&interface) => {
                refuse!("{name} is an operator of {interface}, which the {chip:#} lacks")
            }
            Some(interface) if !self.offers(interface) => {
                refuse!("{name} is an operator of {interface}, and another interface is forced")
            }
            _ if self.missing.contains(op) => {
                refuse!("the installed CANN has no {name}; it needs CANN {} or later", op.first_cann())
            }
            _ => Ok(()),
        }
    }
}
