//! The trace of a client's commands: one JSON object on each line, the first of them a [`Header`].

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::fault::{Result, fault};

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub jumar_trace: u32,
    pub soc: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// Ends a section and, unless the label is empty, starts the next.
    Mark(String),
    Malloc(u64),
    Free(u64),
    Launch {
        op: String,
        /// Everything that the kernel is compiled for.
        command: String,
        ai_cpu: bool,
        kernels: Vec<Work>,
    },
    DeviceCopy(u64),
    HostCopy(u64),
    Fill(u64),
}

/// One kernel that the device runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub purpose: Purpose,
    /// Read and written.
    pub bytes: u64,
    /// On the cube.
    pub flops: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Compute,
    /// The command itself only rearranges or copies.
    Layout,
    HiddenConversion,
    HiddenCast,
}

impl Work {
    pub fn copy(bytes: u64) -> Self {
        Self { purpose: Purpose::Layout, bytes: bytes.saturating_mul(2), flops: 0 }
    }

    pub fn fill(bytes: u64) -> Self {
        Self { purpose: Purpose::Compute, bytes, flops: 0 }
    }
}

/// Writes each record at once, because a client may exit without telling the library.
#[derive(Debug)]
pub(crate) struct Writer {
    path: PathBuf,
    header: Header,
    /// Created at the first record, so that a child process that only loads the library leaves the file alone.
    file: Option<File>,
}

impl Writer {
    pub fn new(path: PathBuf, soc: &str) -> Self {
        Self { path, header: Header { jumar_trace: VERSION, soc: soc.to_owned() }, file: None }
    }

    pub fn write(&mut self, record: &Record) -> Result {
        self.append(record).map_err(|error| fault!(WRITE_FILE, "cannot write {}: {error}", self.path.display()))
    }

    fn append(&mut self, record: &Record) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = self.file.insert(File::create(&self.path)?);
                write_line(file, &self.header)?;
                file
            }
        };
        write_line(file, record)
    }
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}
