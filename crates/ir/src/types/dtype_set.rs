//! Sets of element types.

use super::DType;

/// A set of dtypes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct DTypeSet(u64);

const _: () = assert!(DType::ALL.len() < u64::BITS as usize, "each dtype needs a bit, and `ANY` one more");

impl DTypeSet {
    pub const EMPTY: Self = Self(0);
    /// No condition on the dtype. It differs from a set that lists every one.
    pub const ANY: Self = Self(u64::MAX);

    pub fn contains(self, dtype: DType) -> bool {
        self.0 & bit(dtype) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

impl FromIterator<DType> for DTypeSet {
    fn from_iter<I: IntoIterator<Item = DType>>(dtypes: I) -> Self {
        Self(dtypes.into_iter().fold(0, |bits, dtype| bits | bit(dtype)))
    }
}

fn bit(dtype: DType) -> u64 {
    1 << dtype as u32
}
