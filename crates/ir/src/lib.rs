//! Jumar's graph, its operators and its text form.
//!
//! A [`Graph`] holds two dialects. `aten.*` ops, with a few `prim.*` ones, have PyTorch's semantics on logical shapes.
//! `ascend.*` ops are the vendor's op types for one [`Chip`]. Graphs are made by a [`Builder`], which checks every
//! argument and infers every type as it goes, and they never change: a pass [rewrites](Graph::rewrite) one into the next.
//!
//! Items that are hidden from this documentation serve Jumar's other crates, and may change in any release.

mod arg;
mod ascend;
mod builder;
mod call;
mod chip;
mod error;
mod facts;
mod foreign;
mod gradient;
mod graph;
mod group;
#[doc(hidden)]
pub mod handles;
mod literal;

mod op;
mod ops;
mod origin;
mod phase;
mod provenance;
mod rewrite;
pub mod shape;
mod signature;
mod target;
mod text;
mod types;
mod value_map;
mod verify;

pub use arg::{Arg, Args, Scalar};
#[doc(hidden)]
pub use ascend::{CParameter, CType, Engine, FormatRule, Kernel, PaddingRule, Property, Sample};
pub use builder::{Builder, DEVICE_RANK};
pub use call::Call;
#[doc(hidden)]
pub use chip::Capabilities;
pub use chip::{Chip, Generation};
pub use error::{Error, Result};
#[doc(hidden)]
pub use facts::{Autocast, MaskedOperand, OnInfinity, Pole, Preference};
pub use gradient::GradientRule;
pub use graph::{Graph, InputKind, Node, NodeId, Output, Stage, Value, Values};
#[doc(hidden)]
pub use group::Body;
pub use literal::Literal;

pub use op::{Dialect, Family, Op, OpDef};
#[doc(hidden)]
pub use origin::MissedFusion;
pub use origin::{Origin, Removal, Replaced};
#[doc(hidden)]
pub use phase::Phase;
pub use rewrite::Rewriter;
pub use shape::Shape;
pub use signature::{Param, ParamKind};
pub use target::{Interface, Target};
pub use text::JIR_VERSION;
#[doc(hidden)]
pub use types::StorageLoop;
pub use types::{DType, Format, Padding, TensorType, Types};
#[doc(hidden)]
pub use value_map::ValueMap;
