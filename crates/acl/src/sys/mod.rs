//! The C interface itself, under the vendor's names.
//!
//! [`with_functions!`](crate::with_functions) is the one declaration of every function. The loader, the emulator, the
//! drop-in library's exports and the check against the vendor's headers are all generated from it.

#![allow(non_camel_case_types, non_snake_case)]

mod functions;
mod structs;
mod types;

pub use std::ffi::{c_char, c_int, c_void};

pub use structs::*;
pub use types::*;

macro_rules! define_table {
    (used { $(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty;)* } provided $provided:tt) => {
        /// The functions that Jumar calls.
        #[derive(Clone, Copy, Debug)]
        pub struct Table {
            $(
                #[doc = concat!("ACL's `", stringify!($name), "`.")]
                pub $name: unsafe extern "C" fn($($arg: $ty),*) -> $ret,
            )*
        }

        impl Table {
            /// Fills the table from `lookup`, or names the first symbol that it lacks.
            ///
            /// # Safety
            /// `lookup` must give the address of ACL's function of that name.
            pub(crate) unsafe fn resolve(lookup: impl Fn(&str) -> Option<*mut c_void>) -> Result<Self, &'static str> {
                Ok(Self {$(
                    $name: {
                        let address = lookup(stringify!($name)).ok_or(stringify!($name))?;
                        // SAFETY: the caller vouches for the address, and a test compares the type with the headers.
                        unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($ty),*) -> $ret>(address) }
                    },
                )*})
            }
        }
    };
}

crate::with_functions!(define_table);
