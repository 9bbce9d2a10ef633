//! Keeps binaries and verdicts on disk.
//!
//! An entry holds its whole key and a checksum, and is replaced in one step. So one that is damaged, half written, or of
//! another key with the same hash is only missing, and any number of processes may share the folder.

use std::path::PathBuf;
use std::{env, fs};

use crate::files::write_atomically;

const HEADER: &str = "jumar kernel cache 1\n";

#[derive(Debug, Clone)]
pub(super) struct Cache {
    pub folder: Option<PathBuf>,
}

impl Cache {
    /// The one that the environment names.
    pub fn of_user() -> Self {
        let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let shared = || named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
        Self { folder: named("JUMAR_CACHE_DIR").or_else(|| Some(shared()?.join("jumar"))).map(|it| it.join("kernels")) }
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(key)?).ok()?;
        let (checked, sum) = entry.split_last_chunk()?;
        let content = checked.strip_prefix(head(key).as_bytes())?;
        (crc32fast::hash(checked).to_le_bytes() == *sum).then(|| content.to_vec())
    }

    /// Says why if it cannot.
    pub fn put(&self, key: &str, content: &[u8]) -> Result<(), String> {
        let path = self.path(key).ok_or("neither JUMAR_CACHE_DIR nor HOME is set")?;
        let mut entry = [head(key).as_bytes(), content].concat();
        entry.extend(crc32fast::hash(&entry).to_le_bytes());
        // If this fails, so does writing, which names the file.
        _ = path.parent().map(fs::create_dir_all);
        write_atomically(&path, &entry).map_err(|fault| fault.to_string())
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        // FNV-1a, which unlike the standard hasher is the same in every release.
        let hash = key
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Some(self.folder.as_ref()?.join(format!("{hash:016x}")))
    }
}

fn head(key: &str) -> String {
    format!("{HEADER}{}\n{key}", key.len())
}
