//! Graphs and tensors on disk.

mod atomic;
mod tensors;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jumar_ir::Graph;

use crate::{Error, Result};
pub(crate) use atomic::write_atomically;
#[cfg(feature = "cli")]
pub(crate) use atomic::{require_distinct, require_writable};
#[cfg(feature = "cli")]
pub(crate) use tensors::{TensorFile, literal, reference_literal};
pub use tensors::{read_tensors, write_tensors};
pub(crate) use tensors::{read_with_metadata, write_with_metadata};

/// The size of the largest `.jir` file that is read. A training graph of 100,000 nodes takes about a fifth of it.
const MAX_GRAPH_BYTES: u64 = 64 << 20;

/// Reads a `.jir` file, which is UTF-8 text of at most 64 MiB.
pub fn read_graph(path: impl AsRef<Path>) -> Result<Graph> {
    let path = path.as_ref();
    Ok(Graph::parse(&read_graph_text(path)?, &path.to_string_lossy())?)
}

pub(crate) fn read_graph_text(path: &Path) -> Result<String> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pt2")) {
        let advice = "is from torch.export, which only `jumar compile` and `jumar explain` of the Python package read";
        return Err(Error::file(path, advice));
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_GRAPH_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::file(path, cause))? as u64 > MAX_GRAPH_BYTES {
        return Err(Error::file(path, format_args!("is past the limit of {} MiB for a graph", MAX_GRAPH_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|cause| {
        let line = cause.as_bytes()[..cause.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::file(path, format_args!("is not UTF-8 text at line {line}; if it is a graph, save it as UTF-8"))
    })
}
