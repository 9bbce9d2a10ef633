//! The aclnn that goes with a device.

use std::sync::{Arc, OnceLock};

use jumar_acl::Acl;
use jumar_acl::aclnn::Aclnn;
use jumar_ir::{Chip, Interface, Target};

/// Loaded when it is first asked for. Clones share that.
#[derive(Debug, Clone, Default)]
pub(in crate::executor) struct Library {
    loaded: Arc<OnceLock<Result<Aclnn, String>>>,
    target: Arc<OnceLock<Target>>,
}

impl Library {
    /// The library, or why there is none.
    pub fn of(&self, acl: &Acl) -> Result<&Aclnn, &str> {
        let load = || match acl.load_aclnn() {
            // SAFETY: an ACL that is linked in is the built-in emulator's, and these are its functions.
            Ok(None) => unsafe { Aclnn::from_lookup(jumar_emulator::aclnn::symbol) }
                .map_err(|symbol| format!("the emulator has no {symbol}")),
            Ok(Some(library)) => Ok(library),
            Err(lack) => Err(lack.to_string()),
        };
        self.loaded.get_or_init(load).as_ref().map_err(String::as_str)
    }

    /// The target for `chip` that uses only what `acl` and this library have.
    pub fn target(&self, acl: &Acl, chip: Chip) -> Target {
        *self.target.get_or_init(|| {
            let mut target = Target::new(chip);
            target.lacks_events = acl.require(jumar_acl::Interface::Events).is_err();
            if !target.offers(Interface::Aclnn) {
                return target;
            }
            let library = self.of(acl).ok();
            if library.is_none() && target.offers(Interface::Aclop) {
                target.interface = Some(Interface::Aclop);
            } else if acl.require(jumar_acl::Interface::Aclop).is_err() {
                target.interface = Some(Interface::Aclnn);
            }
            target.without_functions(|name| library.is_none_or(|library| library.function(name).is_none()))
        })
    }
}
