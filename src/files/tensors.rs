//! Safetensors files.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use jumar_ir::{DType, Literal};
use safetensors::Dtype;
use safetensors::tensor::{TensorInfo, TensorView};
use serde::Deserialize;

use super::write_atomically;
use crate::{Error, Result, Tensors};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The key of a header's free-form text, which no tensor can have.
const NOTES_KEY: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 8] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
];

/// Reads a safetensors file. A tensor that is cut short, or of a dtype that Jumar lacks, is refused by name.
pub fn read_tensors(path: impl AsRef<Path>) -> Result<Tensors> {
    Ok(read_with_metadata(path.as_ref())?.0)
}

/// The free-form text in the header of a safetensors file.
type Notes = HashMap<String, String>;

pub(crate) fn read_with_metadata(path: &Path) -> Result<(Tensors, Notes)> {
    let file = TensorFile::open(path)?;
    let notes = file.notes.clone();
    Ok((file.read(literal)?, notes))
}

/// The library's own type for this refuses a bad tensor without naming it.
#[derive(Deserialize)]
struct Header {
    #[serde(rename = "__metadata__")]
    notes: Option<Notes>,
    #[serde(flatten)]
    entries: BTreeMap<String, serde_json::Value>,
}

/// A file whose header has been read, and agrees with its length.
pub(crate) struct TensorFile<'a> {
    path: &'a Path,
    /// Stands at the first tensor.
    file: File,
    notes: Notes,
    /// In the order of the file.
    entries: Vec<(String, TensorInfo)>,
}

impl<'a> TensorFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let unreadable = |cause: io::Error| Error::file(path, cause);
        let broken = |cause: &dyn Display| Error::file(path, format_args!("is not a whole safetensors file: {cause}"));
        let facts = fs::metadata(path).map_err(unreadable)?;
        if !facts.is_file() {
            return Err(Error::file(path, "is not a regular file"));
        }
        let (mut file, mut length) = (File::open(path).map_err(unreadable)?, [0; 8]);
        let length = file.read_exact(&mut length).ok().map(|()| u64::from_le_bytes(length));
        let Some(length) = length.filter(|&length| length <= MAX_HEADER_BYTES && 8 + length <= facts.len()) else {
            return Err(broken(&"it does not start with a whole header"));
        };
        let header: Header = serde_json::from_reader(BufReader::new((&file).take(length))).map_err(|it| broken(&it))?;

        let mut opened = Self { path, file, notes: header.notes.unwrap_or_default(), entries: Vec::new() };
        for (name, entry) in header.entries {
            let entry = TensorInfo::deserialize(entry).map_err(|cause| opened.refuse_to_read(&name, cause))?;
            opened.entries.push((name, entry));
        }
        opened.entries.sort_by_key(|(_, entry)| entry.data_offsets);
        let (mut position, data_bytes) = (0, facts.len() - 8 - length);
        for (name, TensorInfo { data_offsets: (start, end), .. }) in &opened.entries {
            if *start != position || end < start {
                return Err(opened.refuse(name, "does not start where the tensor before it ends"));
            }
            if *end as u64 > data_bytes {
                return Err(opened.refuse(name, "is cut short: the file ends before it does"));
            }
            position = *end;
        }
        if (position as u64) < data_bytes { Err(broken(&"it goes on after its last tensor")) } else { Ok(opened) }
    }

    #[cfg(feature = "cli")]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name.as_str())
    }

    /// Reads one tensor at a time, so that the file's bytes are in memory only once.
    pub fn read(self, convert: fn(&TensorInfo, Vec<u8>) -> Result<Literal>) -> Result<Tensors> {
        let read = |(name, entry): &(String, TensorInfo)| {
            let (length, mut bytes) = (entry.data_offsets.1 - entry.data_offsets.0, Vec::new());
            if bytes.try_reserve_exact(length).is_err() {
                return Err(self.refuse(name, format_args!("has {length} bytes, which do not fit in memory")));
            }
            (&self.file).take(length as u64).read_to_end(&mut bytes).map_err(|it| self.refuse_to_read(name, it))?;
            Ok((name.clone(), convert(entry, bytes).map_err(|cause| self.refuse_to_read(name, cause))?))
        };
        self.entries.iter().map(read).collect()
    }

    fn refuse_to_read(&self, name: &str, cause: impl Display) -> Error {
        self.refuse(name, format_args!("cannot be read: {cause}"))
    }

    pub fn refuse(&self, name: &str, reason: impl Display) -> Error {
        Error::file(self.path, Error::tensor(name, reason))
    }
}

pub(crate) fn literal(entry: &TensorInfo, bytes: Vec<u8>) -> Result<Literal> {
    let known = DTYPES.iter().find(|(_, stored)| *stored == entry.dtype);
    let (dtype, _) = known.ok_or_else(|| Error::Misuse(format!("Jumar has no dtype {}", entry.dtype)))?;
    Ok(Literal::from_bytes(*dtype, shape(entry), bytes)?)
}

/// Like [`literal`], but takes float64, in which references are often computed, and rounds it to float32.
#[cfg(feature = "cli")]
pub(crate) fn reference_literal(entry: &TensorInfo, bytes: Vec<u8>) -> Result<Literal> {
    if entry.dtype != Dtype::F64 {
        return literal(entry, bytes);
    }
    Ok(Literal::new(DType::F32, shape(entry), bytes.as_chunks().0.iter().map(|&element| f64::from_le_bytes(element)))?)
}

fn shape(entry: &TensorInfo) -> Vec<i64> {
    entry.shape.iter().map(|&size| size.try_into().unwrap_or(i64::MAX)).collect()
}

/// Writes a safetensors file. If that fails, a file that was there stays as it was.
pub fn write_tensors(path: impl AsRef<Path>, tensors: &Tensors) -> Result<()> {
    write_with_metadata(path.as_ref(), tensors, None)
}

pub(crate) fn write_with_metadata(path: &Path, tensors: &Tensors, notes: Option<Notes>) -> Result<()> {
    let mut views = Vec::new();
    if tensors.contains_key(NOTES_KEY) {
        return Err(Error::tensor(NOTES_KEY, "has a name that safetensors keeps for itself"));
    }
    for (name, tensor) in tensors {
        let (ty, refusal) = (tensor.ty(), || Error::tensor(name, "is of a dtype that safetensors lacks"));
        let (_, dtype) = DTYPES.iter().find(|(own, _)| *own == ty.dtype).ok_or_else(refusal)?;
        let view = TensorView::new(*dtype, ty.shape.iter().map(|&size| size as usize).collect(), tensor.bytes());
        views.push((name, view.map_err(|cause| Error::tensor(name, cause))?));
    }
    write_atomically(path, &safetensors::serialize(views, notes).map_err(|cause| Error::file(path, cause))?)
}
