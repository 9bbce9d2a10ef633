//! Tables of C functions that only some versions of CANN have, and that are found by name.

/// Declares a struct of function pointers, and `from_lookup`, which fills it.
macro_rules! function_table {
    ($(#[$attribute:meta])* $visibility:vis struct $table:ident { $(fn $name:ident($($ty:ty),*) -> $ret:ty;)* }) => {
        $(#[$attribute])*
        #[expect(non_snake_case, reason = "these are the vendor's names")]
        $visibility struct $table {
            $($name: unsafe extern "C" fn($($ty),*) -> $ret,)*
        }

        impl $table {
            /// The functions that `lookup` gives, or else the name of one that it lacks.
            ///
            /// # Safety
            /// The functions must behave as the vendor's do, and stay loaded until the process ends.
            $visibility unsafe fn from_lookup(
                lookup: impl Fn(&str) -> Option<*const std::ffi::c_void>,
            ) -> Result<Self, &'static str> {
                Ok(Self {$(
                    // SAFETY: the caller vouches for the address, and the type is that of the vendor's header.
                    $name: unsafe {
                        std::mem::transmute::<*const std::ffi::c_void, unsafe extern "C" fn($($ty),*) -> $ret>(
                            lookup(stringify!($name)).ok_or(stringify!($name))?,
                        )
                    },
                )*})
            }
        }
    };
}

pub(crate) use function_table;
