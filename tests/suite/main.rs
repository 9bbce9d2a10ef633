//! Tests of the whole product, in one binary because each is linked separately.

mod cases;
mod ops;
mod random;
mod rewrites;
mod training;
