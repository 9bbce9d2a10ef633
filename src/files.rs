//! Graphs and tensors on disk.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jumar_ir::{DType, Graph, Literal};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};

use crate::{Error, Result, Tensors};

/// The size of the largest `.jir` file that is read. A training graph of 100,000 nodes takes about a fifth of it.
pub const MAX_GRAPH_BYTES: u64 = 64 << 20;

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

/// Reads a `.jir` file.
pub fn read_graph(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    Ok(Graph::parse(&read_graph_text(path)?, &path.to_string_lossy())?)
}

pub(crate) fn read_graph_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_GRAPH_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::file(path, cause))? as u64 > MAX_GRAPH_BYTES {
        return Err(Error::file(path, format_args!("is past the limit of {} MiB for a graph", MAX_GRAPH_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|cause| Error::file(path, format_args!("is not UTF-8 text: {cause}")))
}

/// Reads a safetensors file. A tensor that is cut short, or of a dtype that Jumar lacks, is refused by name.
pub fn read_tensors(path: impl AsRef<Path>) -> Result<Tensors> {
    Ok(read_with_metadata(path.as_ref())?.0)
}

/// The free-form text in the header of a safetensors file.
type Notes = HashMap<String, String>;

pub(crate) fn read_with_metadata(path: &Path) -> Result<(Tensors, Notes)> {
    read_with(path, literal)
}

/// Like [`read_tensors`], but takes float64, in which references are often computed, and rounds it to float32.
pub fn read_reference_tensors(path: impl AsRef<Path>) -> Result<Tensors> {
    read_with(path.as_ref(), |shape, view| match view.dtype() {
        Dtype::F64 => {
            let elements = view.data().as_chunks().0.iter().map(|&element| f64::from_le_bytes(element));
            Ok(Literal::new(DType::F32, shape, elements)?)
        }
        _ => literal(shape, view),
    })
    .map(|(tensors, _)| tensors)
}

fn read_with(path: &Path, convert: impl Fn(Vec<i64>, &TensorView<'_>) -> Result<Literal>) -> Result<(Tensors, Notes)> {
    if !fs::metadata(path).map_err(|cause| Error::file(path, cause))?.is_file() {
        return Err(Error::file(path, "is not a regular file"));
    }
    let bytes = fs::read(path).map_err(|cause| Error::file(path, cause))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|cause| match first_cut_short(&bytes) {
        Some(name) => Error::file(path, Error::tensor(&name, "is cut short: the file ends before it does")),
        None => Error::file(path, format_args!("is not a whole safetensors file: {cause}")),
    })?;
    let mut views = file.tensors();
    views.sort_by(|(left, _), (right, _)| left.cmp(right));
    let read = |(name, view): (String, TensorView<'_>)| {
        let shape = view.shape().iter().map(|&size| size as i64).collect();
        match convert(shape, &view) {
            Ok(tensor) => Ok((name, tensor)),
            Err(cause) => Err(Error::file(path, Error::tensor(&name, format_args!("cannot be read: {cause}")))),
        }
    };
    let notes = SafeTensors::read_metadata(&bytes).ok().and_then(|(_, header)| header.metadata().clone());
    Ok((views.into_iter().map(read).collect::<Result<_>>()?, notes.unwrap_or_default()))
}

fn literal(shape: Vec<i64>, view: &TensorView<'_>) -> Result<Literal> {
    let known = DTYPES.iter().find(|(_, stored)| *stored == view.dtype());
    let (dtype, _) = known.ok_or_else(|| Error::Misuse(format!("Jumar has no dtype {}", view.dtype())))?;
    Ok(Literal::from_bytes(*dtype, shape, view.data())?)
}

fn first_cut_short(file: &[u8]) -> Option<String> {
    let (length, rest) = file.split_first_chunk()?;
    let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    let header: Metadata = serde_json::from_slice(header).ok()?;
    header.offset_keys().into_iter().find(|name| header.info(name).is_some_and(|it| it.data_offsets.1 > data.len()))
}

/// Writes a safetensors file. If that fails, a file that was there stays as it was.
pub fn write_tensors(path: impl AsRef<Path>, tensors: &Tensors) -> Result<()> {
    write_with_metadata(path.as_ref(), tensors, None)
}

pub(crate) fn write_with_metadata(path: &Path, tensors: &Tensors, notes: Option<Notes>) -> Result<()> {
    let mut views = Vec::new();
    for (name, tensor) in tensors {
        let (ty, refusal) = (tensor.ty(), || Error::tensor(name, "is of a dtype that safetensors lacks"));
        let (_, dtype) = DTYPES.iter().find(|(own, _)| *own == ty.dtype).ok_or_else(refusal)?;
        let view = TensorView::new(*dtype, ty.shape.iter().map(|&size| size as usize).collect(), tensor.bytes());
        views.push((name, view.map_err(|cause| Error::tensor(name, cause))?));
    }
    write_atomically(path, &safetensors::serialize(views, notes).map_err(|cause| Error::file(path, cause))?)
}

/// Replaces the file in one step, so that a failure leaves the old one.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).map_err(|cause| Error::file(path, format_args!("cannot be written: {}", cause.kind())))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A pipe or a device is written to, never replaced.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    let target = if old.is_some() { fs::canonicalize(path) } else { std::path::absolute(path) }?;
    let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(target.parent().unwrap_or(&target))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(&target).map(drop)?)
}
