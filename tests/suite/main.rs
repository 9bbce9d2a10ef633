//! Tests of the whole product, in one binary because each is linked separately.

mod allocation;
mod borrowing;
mod cases;
mod checking;
mod chips;
#[cfg(feature = "cli")]
mod cli;
mod common;
mod costs;
mod docs;
mod effects;
mod executor;
mod faults;
mod generated;
mod idle_step;
mod kernels;
mod neighbours;
mod overflow;
mod provenance;
mod random;
mod released;
mod replay;
mod reports;
mod resnet;
mod rewrites;
mod stages;
mod streams;
mod strides;
mod text;
mod training;
mod vendor_shapes;
