//! Lets maturin find the emulator's drop-in library, which `jumar emulator` expects beside the native module.

use std::path::PathBuf;
use std::{env, io, os::unix};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    // A link, because Cargo may build the library after this script has run.
    let link = out_dir.join("libjumar_ascendcl.so");
    if link.is_symlink() { Ok(()) } else { unix::fs::symlink("../../../deps/libjumar_ascendcl.so", link) }
}
