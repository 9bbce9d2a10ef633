//! Writing a file so that a failure loses nothing.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Replaces the file in one step, so that a failure leaves the old one.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || match draft(path)? {
        None => fs::write(path, bytes),
        Some((mut draft, target)) => {
            draft.write_all(bytes)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(target).map(drop)?)
        }
    };
    write().map_err(|cause| unwritable(path, &cause))
}

/// Fails as writing would, and changes nothing, so that long work is not done in vain.
#[cfg(feature = "cli")]
pub(crate) fn require_writable(path: &Path) -> Result<()> {
    draft(path).map(drop).map_err(|cause| unwritable(path, &cause))
}

/// Fails if writing `output` would replace `input`, by whatever path or link.
#[cfg(feature = "cli")]
pub(crate) fn require_distinct(output: &Path, input: &Path) -> Result<()> {
    match [output, input].map(fs::canonicalize) {
        [Ok(written), Ok(read)] if written == read && read.is_file() => {
            Err(Error::file(output, "is the input, and would be overwritten; name another file"))
        }
        _ => Ok(()),
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    // The cause's own text would name the draft.
    Error::file(path, format_args!("cannot be written: {}", cause.kind()))
}

/// A new file beside the one that `path` leads to, and that one's path. A pipe or a device is written to and never
/// replaced, so has none.
fn draft(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let old = fs::metadata(path).ok();
    let target = match &old {
        None => std::path::absolute(path)?,
        Some(old) if old.is_file() => fs::canonicalize(path)?,
        Some(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Some(_) => return Ok(None),
    };
    let folder = target.parent().unwrap_or(&target);
    let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(Some((draft, target)))
}
