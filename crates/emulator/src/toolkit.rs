//! A folder that other programs take for a CANN toolkit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The drop-in library as Cargo builds it. Under ACL's name it would be mistaken for CANN by every `cargo run`.
const BUILT_LIBRARY: &str = "libjumar_ascendcl.so";
const LIBRARY: &str = "libascendcl.so";
/// The other libraries that `torch_npu` links against or opens.
const ALIASES: [&str; 12] = [
    "libacl_op_compiler.so",
    "libacl_tdt_channel.so",
    "libascend_hal.so",
    "libascendsk.so",
    "libge_runner.so",
    "libgraph.so",
    "libhccl.so",
    "libhcomm.so",
    "libmsprofiler.so",
    "libmspti.so",
    "libnnopbase.so",
    "libopapi.so",
];
const SCRIPT_HEAD: &str = "# Source this file to put Jumar's emulator in the place of CANN.\n";

/// Why a toolkit folder could not be laid out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolkitError {
    /// The drop-in library is not beside the program.
    #[error("cannot find {BUILT_LIBRARY} beside this program: use the Python package's `jumar`, or `cargo run`")]
    NoLibrary,
    /// The folder holds something else, which might be a real toolkit.
    #[error("{} is not empty, and is not an emulator's folder", .0.display())]
    Occupied(PathBuf),
    /// The system's loader would split the folder's path in two.
    #[error("{} cannot go in LD_LIBRARY_PATH, because it contains ':' or ';'", .0.display())]
    Separator(PathBuf),
    /// Writing failed.
    #[error("cannot write to {}: {reason}", path.display())]
    Write {
        /// The folder.
        path: PathBuf,
        /// The system's reason.
        reason: io::Error,
    },
}

/// Lays out `folder` like a CANN toolkit whose libraries are the emulator, and returns the path of its `set_env.sh`.
///
/// The folder must be new, empty, or one that this function made, which is then brought up to date.
pub fn lay_out_toolkit(folder: &Path) -> Result<PathBuf, ToolkitError> {
    let library = built_library().ok_or(ToolkitError::NoLibrary)?;
    let failed = |reason| ToolkitError::Write { path: folder.to_owned(), reason };
    let home = std::path::absolute(folder).map_err(failed)?;
    if home.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)) {
        return Err(ToolkitError::Separator(home));
    }
    let script = home.join("set_env.sh");
    let ours = fs::read(&script).is_ok_and(|text| text.starts_with(SCRIPT_HEAD.as_bytes()));
    if !ours && fs::read_dir(&home).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(ToolkitError::Occupied(folder.to_owned()));
    }
    write(&home, &script, &library).map_err(failed)?;
    Ok(script)
}

/// In a wheel the library lies beside the native module. Cargo leaves it beside the program, or in `deps`.
fn built_library() -> Option<PathBuf> {
    let module = jumar_acl::library_folder(built_library as fn() -> _ as usize).filter(|folder| folder.is_absolute());
    let program = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let folders = module.into_iter().chain(program).flat_map(|folder| [folder.join("deps"), folder]);
    folders.map(|folder| folder.join(BUILT_LIBRARY)).find(|path| path.is_file())
}

fn write(home: &Path, script: &Path, library: &Path) -> io::Result<()> {
    // The script goes first, so that a folder that is left half done is known as ours.
    fs::create_dir_all(home)?;
    fs::write(script, script_text(home.as_os_str()))?;
    ["lib64", "opp", "runtime", "compiler"].iter().try_for_each(|name| fs::create_dir_all(home.join(name)))?;
    // A process that has the old library loaded would crash if it were overwritten in place.
    let lib64 = home.join("lib64");
    let copy = tempfile::NamedTempFile::new_in(&lib64)?;
    fs::copy(library, &copy)?;
    copy.persist(lib64.join(LIBRARY))?;
    let missing = ALIASES.iter().map(|alias| lib64.join(alias)).filter(|alias| !alias.exists());
    missing.into_iter().try_for_each(|alias| symlink(LIBRARY, alias))
}

fn script_text(home: &OsStr) -> Vec<u8> {
    let quoted = home.as_bytes().split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    let rest = r#"'
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
"#;
    [SCRIPT_HEAD.as_bytes(), b"export ASCEND_HOME_PATH='", &quoted, rest.as_bytes()].concat()
}
