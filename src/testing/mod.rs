//! Tools for testing passes and programs: the snapshot harness, sample inputs, and comparison of results.
//!
//! A test of a pass is one small `.jir` file and its [`snapshot`]:
//!
//! ```no_run
//! use jumar::{Pass, Pipeline, testing};
//!
//! let mine = Pass::new("mine", |graph, _target| Ok(graph.clone()));
//! let pipeline = Pipeline::default().with_pass_after("cse", mine)?;
//! insta::assert_snapshot!(testing::snapshot("tests/cases/mine.jir", &pipeline)?);
//! # Ok::<(), jumar::Error>(())
//! ```

mod case;
mod compare;
mod samples;

pub use case::snapshot;
pub(crate) use compare::Difference;
pub use compare::Tolerance;
pub use samples::Samples;
