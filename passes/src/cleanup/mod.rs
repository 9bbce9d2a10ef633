//! Passes that serve every part of the pipeline.

pub(crate) mod common_subexpressions;
pub(crate) mod dead_code;
pub(crate) mod infer_shapes;
