//! Runs every shape rule and argument check again.
//!
//! The builder types each node as it is added, so on a sound graph this changes nothing. It is the pass to run after
//! one that replaced values with others of a new type.

use jumar_ir::{Dialect, Graph, Target};

use crate::Result;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    graph.rewrite(|b, _, call| Ok((call.op().dialect() == Dialect::Aten).then(|| b.apply(call.clone())).transpose()?))
}
