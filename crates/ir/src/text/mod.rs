//! The `.jir` text form, which `docs/ir.md` describes.

mod lexer;
mod parser;
mod printer;
mod report;
mod survey;

pub(crate) use parser::parse_default;

/// The version of the text form that is written. Every earlier one is read.
pub const JIR_VERSION: i64 = 1;
