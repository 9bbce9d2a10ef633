//! The type of a value: its elements, its logical shape and how it is stored.

mod blocking;
mod dtype;
mod dtype_set;
mod format;

use std::fmt;

use smallvec::SmallVec;

pub use blocking::StorageLoop;
pub use dtype::DType;
pub(crate) use dtype_set::DTypeSet;
pub use format::{Format, Padding};

use crate::error::{Error, Result};
use crate::shape::{self, Shape};

/// The types of a node's results.
pub type Types = SmallVec<[TensorType; 1]>;

/// The type of a value.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorType {
    /// The type of its elements.
    pub dtype: DType,
    /// The logical shape, which every axis and attribute refers to whatever the format.
    pub shape: Shape,
    /// The order of its bytes.
    pub format: Format,
    /// What the lanes hold that a blocked format adds.
    pub padding: Padding,
}

impl TensorType {
    /// The highest rank of any value.
    pub const MAX_RANK: usize = 16;
    /// The most elements in any value, counting an axis of size 0 as 1.
    pub const MAX_ELEMENTS: i64 = 1 << 40;

    /// A dense row-major tensor.
    pub fn new(dtype: DType, shape: impl AsRef<[i64]>) -> Self {
        Self { dtype, shape: Shape::from_slice(shape.as_ref()), format: Format::Plain, padding: Padding::Zero }
    }

    /// A plain tensor of this shape and another dtype.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self::new(dtype, &self.shape)
    }

    /// A plain tensor of this dtype and another shape.
    pub fn with_shape(&self, shape: impl AsRef<[i64]>) -> Self {
        Self::new(self.dtype, shape)
    }

    /// The same tensor stored in `format`, with zeros in any padding.
    pub fn with_format(&self, format: Format) -> Self {
        Self { format, ..Self::new(self.dtype, &self.shape) }
    }

    /// The number of logical axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of logical elements.
    pub fn numel(&self) -> i64 {
        shape::numel(&self.shape)
    }

    /// Whether the format stores more elements than the tensor has.
    pub fn is_padded(&self) -> bool {
        self.format != Format::Plain && self.stored_numel() != self.numel()
    }

    /// The size of its storage.
    pub fn bytes(&self) -> u64 {
        (self.stored_numel() as u64 * self.dtype.bits()).div_ceil(8)
    }

    /// Holding every value to these limits is what lets sizes be multiplied unchecked elsewhere.
    #[doc(hidden)]
    pub fn check_limits(&self) -> Result<()> {
        let elements = self.shape.iter().fold(1i64, |product, &size| product.saturating_mul(size.max(1)));
        let fault = if self.rank() > Self::MAX_RANK {
            format!("a tensor of rank {} is past the limit of {}", self.rank(), Self::MAX_RANK)
        } else if self.shape.iter().any(|&size| size < 0) {
            format!("{self} has a negative size")
        } else if elements > Self::MAX_ELEMENTS {
            format!("{self} is past the limit of 2^40 elements")
        } else if !self.format.takes_rank(self.rank()) {
            format!("{} cannot hold a tensor of rank {}", self.format, self.rank())
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }
}

/// Written out because `SmallVec` clones item by item, and every pass clones every type.
impl Clone for TensorType {
    fn clone(&self) -> Self {
        Self { shape: Shape::from_slice(&self.shape), ..*self }
    }
}

/// What a shape rule gave, without the formats that it may have copied from operands.
pub(crate) fn plain(mut types: Types) -> Types {
    types.iter_mut().for_each(|ty| (ty.format, ty.padding) = (Format::Plain, Padding::Zero));
    types
}

impl From<TensorType> for Types {
    fn from(ty: TensorType) -> Self {
        smallvec::smallvec![ty]
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.shape.iter().map(i64::to_string).collect();
        write!(f, "{}[{}]", self.dtype.short_name(), sizes.join(","))?;
        if self.format != Format::Plain {
            write!(f, "@{}", self.format)?;
        }
        if self.padding != Padding::Zero {
            write!(f, "({})", self.padding.name())?;
        }
        Ok(())
    }
}
