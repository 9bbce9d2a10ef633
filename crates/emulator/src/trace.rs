//! The trace of a client's commands: one JSON object on each line, the first of them a [`Header`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::chip::Chip;
use crate::fault::{Result, fault};

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub jumar_trace: u32,
    pub soc: String,
    /// For whoever reads the file: the chip whose rates stand in for those of `soc`.
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub priced_as: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// Ends a section and, unless the label is empty, starts the next.
    Mark(String),
    /// The stream of the launches that follow. Streams are numbered as they first launch, and a trace starts in 0.
    Stream(u32),
    Malloc(u64),
    Free(u64),
    Launch {
        op: String,
        /// Everything that the kernel is compiled for.
        command: String,
        ai_cpu: bool,
        kernels: Vec<Work>,
        /// Absent for an aclop command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        aclnn: Option<AclnnCall>,
    },
    DeviceCopy(u64),
    HostCopy(u64),
    Fill(u64),
    /// One command of the host, which runs these.
    Replay(Vec<Record>),
    /// An operation of HCCL, as this rank sees it.
    Collective {
        op: String,
        ranks: u64,
        input_bytes: u64,
        output_bytes: u64,
    },
}

impl Record {
    pub fn is_launch(&self) -> bool {
        !matches!(self, Self::Mark(_) | Self::Stream(_) | Self::Malloc(_) | Self::Free(_))
    }

    pub fn kernel_count(&self) -> usize {
        match self {
            Self::Launch { kernels, .. } => kernels.len(),
            _ => 1,
        }
    }
}

/// What a launch adds if it is an aclnn call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AclnnCall {
    /// In bytes.
    pub workspace: u64,
    /// The name of each kernel.
    pub kernels: Vec<String>,
}

/// One kernel that the device runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub purpose: Purpose,
    /// Read and written.
    pub bytes: u64,
    /// On the cube.
    pub flops: u64,
    #[serde(default, skip_serializing_if = "CubeMode::is_half")]
    pub cube: CubeMode,
    /// Of a generated kernel, the share of the core that ends last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busiest: Option<CoreWork>,
}

/// What one vector core does.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CoreWork {
    pub bytes: u64,
    pub cycles: u64,
}

/// What the cube multiplies, which sets its rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CubeMode {
    #[default]
    Half,
    Hf32,
    Float32,
}

impl CubeMode {
    fn is_half(&self) -> bool {
        *self == Self::Half
    }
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
    /// A kernel that leaves the cube idle.
    pub fn moving(purpose: Purpose, bytes: u64) -> Self {
        Self { purpose, bytes, flops: 0, cube: CubeMode::Half, busiest: None }
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.purpose, Purpose::HiddenConversion | Purpose::HiddenCast)
    }

    pub fn copy(bytes: u64) -> Self {
        Self::moving(Purpose::Layout, bytes.saturating_mul(2))
    }

    pub fn collective(input_bytes: u64, output_bytes: u64) -> Self {
        Self::moving(Purpose::Compute, input_bytes.saturating_add(output_bytes))
    }

    pub fn fill(bytes: u64) -> Self {
        Self::moving(Purpose::Compute, bytes)
    }
}

/// Writes each record at once, because a client may exit without telling the library.
#[derive(Debug)]
pub(crate) struct Writer {
    path: PathBuf,
    header: Header,
    /// Created at the first record, so that a child process that only loads the library leaves the file alone.
    file: Option<File>,
    /// A mark that came before the file, and is written with the first record.
    early_mark: Option<Record>,
    /// The token of the stream that the client has last issued to.
    pub stream: usize,
    stream_numbers: BTreeMap<usize, u32>,
    written_stream: u32,
}

impl Writer {
    pub fn new(path: PathBuf, chip: &Chip) -> Self {
        let (soc, priced_as) = (chip.name().to_owned(), chip.priced_as.map(str::to_owned));
        let header = Header { jumar_trace: VERSION, soc, priced_as };
        Self {
            path,
            header,
            file: None,
            early_mark: None,
            stream: 0,
            stream_numbers: BTreeMap::new(),
            written_stream: 0,
        }
    }

    /// Writes a mark, but leaves the file of a device that is not in use alone.
    pub fn mark_if_used(&mut self, label: &str) -> Result {
        let mark = Record::Mark(label.to_owned());
        if self.file.is_some() {
            return self.write(&mark);
        }
        self.early_mark = Some(mark);
        Ok(())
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
                self.early_mark.iter().try_for_each(|mark| write_line(file, mark))?;
                file
            }
        };
        if record.is_launch() && !matches!(record, Record::HostCopy(_)) {
            let unused = self.stream_numbers.len() as u32;
            let number = *self.stream_numbers.entry(self.stream).or_insert(unused);
            if std::mem::replace(&mut self.written_stream, number) != number {
                write_line(file, &Record::Stream(number))?;
            }
        }
        write_line(file, record)
    }
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}
