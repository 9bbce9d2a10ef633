//! What the shape rules of vendor ops share.
//!
//! A rule follows the vendor's prototype and `InferShape` function. It speaks of logical shapes, so it holds in every
//! format. The executor describes every feature map and filter to ACL with its channels first, and so do the rules.

use smallvec::{SmallVec, smallvec};

use super::command::Command;
use crate::check;
use crate::error::{Error, Result};
use crate::shape::{self, Shape};

/// In fused attention, each row's maximum and sum fill a block of 32 bytes.
pub(crate) const STATISTIC_COPIES: i64 = 8;

/// The shapes of a command's results.
pub(crate) type Shapes = SmallVec<[Shape; 2]>;

/// Checks a command's inputs and attributes, and gives the shapes of its results.
pub(crate) type ShapeRule = fn(&Command) -> Result<Shapes>;

/// Every input and every result has one shape.
pub(crate) fn alike(c: &Command) -> Result<Shapes> {
    let first = &c.inputs().next().ok_or_else(no_input)?.shape;
    match c.inputs().find(|other| !are_same(&other.shape, first)) {
        None => Ok(c.results.iter().map(|_| Shape::from_slice(first)).collect()),
        Some(other) => {
            Err(Error::Invalid(format!("its inputs must have one shape, but have {first:?} and {:?}", other.shape)))
        }
    }
}

/// The one result has the shape that all inputs broadcast to.
pub(crate) fn broadcast(c: &Command) -> Result<Shapes> {
    let mut inputs = c.inputs().map(|ty| &ty.shape[..]);
    let mut result = Shape::from_slice(inputs.next().ok_or_else(no_input)?);
    for next in inputs {
        if !result.ends_with(next) {
            result = shape::broadcast("", &result, next).map_err(|_| {
                Error::Invalid(format!("its inputs have the shapes {result:?} and {next:?}, which do not broadcast"))
            })?;
        }
    }
    Ok(smallvec![result])
}

/// A search of the input `sorted` for the input `sought`. One sequence serves all values, or each row has its own.
pub(crate) fn searched(c: &Command, sorted: &str, sought: &str) -> Result<Shapes> {
    let (sequences, values) = (c.at_least(sorted, 1)?, c.shape(sought)?);
    let rows = &sequences[..sequences.len() - 1];
    let fits = rows.is_empty() || (values.len() == sequences.len() && values.starts_with(rows));
    check!(fits, sought, "has shape {values:?}, which may differ from {sequences:?} only along the last axis");
    c.require(&["sorter"], sequences)?;
    gives([values])
}

fn no_input() -> Error {
    Error::Invalid("needs at least one input".into())
}

/// The vendor's kernels do not tell a scalar from a vector of one element.
pub(crate) fn are_same(left: &[i64], right: &[i64]) -> bool {
    left == right || matches!((left, right), ([], [1]) | ([1], []))
}

/// Results of these shapes.
pub(crate) fn gives<const N: usize>(shapes: [&[i64]; N]) -> Result<Shapes> {
    Ok(shapes.into_iter().map(Shape::from_slice).collect())
}

/// For results whose shapes follow from values that only the device knows.
pub(crate) fn as_stated(c: &Command) -> Result<Shapes> {
    Ok(c.results.iter().map(|ty| ty.shape.clone()).collect())
}

/// `shape` with `size` along `axis`. A scalar, which accepts axis 0, stays as it is.
pub(crate) fn resized(shape: &[i64], axis: usize, size: i64) -> Shape {
    shape.iter().enumerate().map(|(at, &own)| if at == axis { size } else { own }).collect()
}

/// The size of a dropout mask, which has a bit for each element, in blocks of 128.
pub(crate) fn mask_bytes(elements: i64) -> i64 {
    elements.saturating_add(127) / 128 * 16
}

/// A size computed from wild attributes. One that saturates is past the limit, so no stated type matches it.
pub(crate) fn saturated(size: i128) -> i64 {
    size.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
