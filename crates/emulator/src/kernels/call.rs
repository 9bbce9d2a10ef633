//! One command, as a kernel sees it.

use super::{Refusal, Result, require};
use crate::catalog::{Attrs, Family, Op};
use crate::tensor::{DType, Tensor};

/// What a command says of one of its outputs.
#[derive(Clone, Debug)]
pub struct Declared {
    /// Its dtype.
    pub dtype: DType,
    /// Its origin shape.
    pub shape: Vec<usize>,
}

/// The operands and attributes of one command.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The op type, which gives the defaults of attributes.
    pub op: &'static Op,
    /// The chip's family, on which some limits depend.
    pub family: Family,
    /// The attributes that the command gives.
    pub attrs: &'a Attrs,
    /// The inputs, with `None` for an absent optional one.
    pub inputs: &'a [Option<Tensor>],
    /// The outputs, with `None` for an absent optional one.
    pub outputs: &'a [Option<Declared>],
    /// Whether to refuse what only the vendor's own client gets away with, such as an output declared in another
    /// shape of the same size.
    pub strict: bool,
}

impl Call<'_> {
    pub(super) fn input(&self, index: usize) -> Result<&Tensor> {
        require!(index < self.inputs.len(), "input {index} is missing");
        self.inputs[index].as_ref().ok_or_else(|| Refusal(format!("input {index} is missing")))
    }
}
