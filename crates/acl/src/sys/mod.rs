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
            /// Fills the table from `lookup`, and names the functions that it lacks. A call to one of those fails.
            ///
            /// # Safety
            /// `lookup` must give the address of ACL's function of that name.
            pub(crate) unsafe fn resolve(lookup: impl Fn(&str) -> Option<*mut c_void>) -> (Self, Vec<&'static str>) {
                let mut missing = Vec::new();
                let table = Self {$(
                    $name: match lookup(stringify!($name)) {
                        // SAFETY: the caller vouches for the address, and a test compares the type with the headers.
                        Some(address) => unsafe {
                            std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($ty),*) -> $ret>(address)
                        },
                        None => {
                            extern "C" fn refuse($(_: $ty),*) -> $ret {
                                Refusal::VALUE
                            }
                            missing.push(stringify!($name));
                            refuse
                        }
                    },
                )*};
                (table, missing)
            }
        }
    };
}

crate::with_functions!(define_table);

/// What a function that the libraries lack returns.
trait Refusal {
    const VALUE: Self;
}

impl Refusal for aclError {
    const VALUE: Self = Self::API_NOT_SUPPORTED;
}

impl Refusal for () {
    const VALUE: Self = ();
}

impl Refusal for usize {
    const VALUE: Self = 0;
}

impl<T> Refusal for *const T {
    const VALUE: Self = std::ptr::null();
}

impl<T> Refusal for *mut T {
    const VALUE: Self = std::ptr::null_mut();
}
