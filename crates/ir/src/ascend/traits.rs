//! What passes may assume about each vendor op.

use crate::op::Family;

/// How the formats of a vendor op are decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatRule {
    /// Its kernels list them.
    Listed,
}

pub(super) fn classify(op_type: &str, _pattern: &str) -> (Family, FormatRule) {
    (if op_type == "Cast" { Family::Cast } else { Family::Other }, FormatRule::Listed)
}
