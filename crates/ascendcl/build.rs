//! Gives the library the name under which clients ask for it.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,-soname,libascendcl.so");
    println!("cargo::rerun-if-changed=build.rs");
}
