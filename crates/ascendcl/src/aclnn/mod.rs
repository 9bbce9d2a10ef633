//! Exports aclnn's symbols, and chooses when each is looked up what stands behind it.
//!
//! torch_npu issues a function if `dlsym` finds it, and otherwise often takes another way. But the chip is known only at
//! run time. So each symbol is an indirect function (GNU IFUNC): the loader calls it, and it answers with the emulator's
//! function, with one that reports that the emulator lacks it, or with null.

use std::ffi::{CStr, c_int, c_void};
use std::io::Write;
use std::ptr;

use jumar_acl::sys::aclError;
use jumar_emulator::aclnn::{Interfaces, interfaces, refuse_missing, symbol};
use jumar_emulator::drop_in;

/// What torch_npu does if a function is absent.
#[derive(Clone, Copy)]
enum IfAbsent {
    Fails,
    /// Except on a 950, where it fails.
    TakesAclop,
    /// An older function, or several smaller ones.
    TakesOthers,
}

fn resolve(name: &str, if_absent: IfAbsent, stand_in: extern "C" fn() -> aclError) -> *const c_void {
    let found = symbol(name);
    // Any other client might call a null address, and might be linked while nothing has been initialised.
    let is_hidden = is_torch_npu_loaded() && {
        drop_in::start();
        match (interfaces(), if_absent) {
            (Some(Interfaces::AclopOnly), _) => true,
            _ if found.is_some() => false,
            (Some(Interfaces::Both), IfAbsent::TakesAclop) | (_, IfAbsent::TakesOthers) => {
                note_absence(name);
                true
            }
            _ => false,
        }
    };
    if is_hidden { ptr::null() } else { found.unwrap_or(stand_in as *const c_void) }
}

/// What follows is not what a device would run, so it must not pass in silence.
fn note_absence(symbol: &str) {
    if !symbol.ends_with("GetWorkspaceSize") {
        let _ =
            writeln!(std::io::stderr(), "Jumar's emulator lacks {symbol}, so torch_npu uses a fallback if it has one.");
    }
}

fn is_torch_npu_loaded() -> bool {
    unsafe extern "C" fn is_it(library: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library's description, whose name is a C string.
        unsafe { CStr::from_ptr((*library).dlpi_name) }.to_bytes().ends_with(b"/libtorch_npu.so").into()
    }
    // SAFETY: the callback only reads what it is given.
    unsafe { libc::dl_iterate_phdr(Some(is_it), ptr::null_mut()) != 0 }
}

/// The assembler marks a symbol only in its own module, so the marks and the functions are expanded side by side.
macro_rules! export {
    (objects { $($object:ident)* } $($if_absent:ident { $($function:ident)* })*) => {
        std::arch::global_asm!(
            $(concat!(".type ", stringify!($object), ", %gnu_indirect_function"),)*
            $($(
                concat!(".type ", stringify!($function), ", %gnu_indirect_function"),
                concat!(".type ", stringify!($function), "GetWorkspaceSize, %gnu_indirect_function"),
            )*)*
        );
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $object() -> *const c_void {
                symbol(stringify!($object)).unwrap_or(ptr::null())
            }
        )*
        $($(const _: () = {
            // It reads no arguments, which C's calling convention lets a caller pass all the same.
            extern "C" fn stand_in() -> aclError {
                refuse_missing(stringify!($function))
            }

            #[unsafe(export_name = concat!(stringify!($function), "GetWorkspaceSize"))]
            extern "C" fn first_phase() -> *const c_void {
                resolve(concat!(stringify!($function), "GetWorkspaceSize"), IfAbsent::$if_absent, stand_in)
            }

            #[unsafe(export_name = stringify!($function))]
            extern "C" fn second_phase() -> *const c_void {
                resolve(stringify!($function), IfAbsent::$if_absent, stand_in)
            }
        };)*)*
    };
}

include!("symbols.rs");
