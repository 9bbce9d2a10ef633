//! One command, as a kernel sees it.

use super::shape::sizes;
use super::{Refusal, Result, require};
use crate::catalog::{Attr, Attrs, Family, Op};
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
    pub(crate) fn optional(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index)?.as_ref()
    }

    pub(crate) fn input(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or_else(|| Refusal(format!("input {index} is missing")))
    }

    /// An optional input, or a scalar that stands for it.
    pub(crate) fn input_or(&self, index: usize, value: f32) -> Tensor {
        self.optional(index).cloned().unwrap_or_else(|| Tensor::full(DType::Float32, &[], value))
    }

    /// The first `N` inputs.
    pub(crate) fn first<const N: usize>(&self) -> Result<[&Tensor; N]> {
        let inputs = (0..N).map(|index| self.input(index)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| inputs[index]))
    }

    /// The inputs of a dynamic slot that begins at `start`.
    pub(crate) fn rest(&self, start: usize) -> Result<Vec<&Tensor>> {
        (start..self.inputs.len().max(start + 1)).map(|index| self.input(index)).collect()
    }

    /// All inputs, whose number the attribute `N` must state.
    pub(crate) fn counted(&self) -> Result<Vec<&Tensor>> {
        let (inputs, stated) = (self.rest(0)?, self.int("N")?);
        require!(stated == inputs.len() as i64, "N is {stated}, but there are {} inputs", inputs.len());
        Ok(inputs)
    }

    /// An input that must have one element, as a scalar.
    pub(crate) fn scalar(&self, index: usize) -> Result<Tensor> {
        let input = self.input(index)?;
        require!(input.len() == 1, "input {index} must have one element, not shape {:?}", input.shape());
        Ok(input.reshaped(&[]))
    }

    pub(crate) fn float_input(&self, index: usize) -> Result<f32> {
        Ok(self.scalar(index)?.floats()[0])
    }

    pub(crate) fn int_input(&self, index: usize) -> Result<i64> {
        Ok(self.scalar(index)?.ints()[0])
    }

    pub(crate) fn ints_input(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.input(index)?.ints().into_owned())
    }

    pub(crate) fn sizes_input(&self, index: usize) -> Result<Vec<usize>> {
        sizes(&self.ints_input(index)?)
    }

    pub(crate) fn declared(&self, index: usize) -> Result<&Declared> {
        let output = self.outputs.get(index).and_then(Option::as_ref);
        output.ok_or_else(|| Refusal(format!("output {index} is missing")))
    }

    /// What is left in an output that the device's kernel does not write.
    pub(crate) fn unwritten(&self, index: usize) -> Tensor {
        Tensor::full(DType::Float32, self.declared(index).map_or(&[], |output| &output.shape), f32::NAN)
    }

    /// Refuses a first output of `shape` before it is allocated, unless it has the declared size.
    pub(crate) fn expect_output(&self, shape: &[usize]) -> Result<()> {
        let declared = &self.declared(0)?.shape;
        let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        require!(
            count == Some(declared.iter().product()),
            "output 0 is declared as {declared:?}, but comes out as {shape:?}"
        );
        Ok(())
    }

    fn attr<'a, T>(&'a self, name: &str, read: fn(&'a Attr) -> Option<T>) -> Result<T> {
        let default = || self.op.attr(name).filter(|spec| !spec.required).map(|spec| &spec.default);
        let value = self.attrs.get(name).or_else(default);
        let value = value.ok_or_else(|| Refusal(format!("attribute {name} is required")))?;
        read(value).ok_or_else(|| Refusal(format!("attribute {name} has the wrong type: {value:?}")))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name)? != 0)
    }

    pub(crate) fn int(&self, name: &str) -> Result<i64> {
        self.attr(name, |value| match value {
            Attr::Int(value) => Some(*value),
            Attr::Bool(value) => Some((*value).into()),
            _ => None,
        })
    }

    pub(crate) fn float(&self, name: &str) -> Result<f32> {
        self.attr(name, |value| if let Attr::Float(value) = value { Some(*value) } else { None })
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str> {
        self.attr(name, |value| if let Attr::String(value) = value { Some(value.as_str()) } else { None })
    }

    pub(crate) fn ints(&self, name: &str) -> Result<&[i64]> {
        self.attr(name, |value| match value {
            Attr::Ints(values) => Some(values.as_slice()),
            Attr::Int(value) => Some(std::slice::from_ref(value)),
            _ => None,
        })
    }

    pub(crate) fn floats(&self, name: &str) -> Result<&[f32]> {
        self.attr(name, |value| if let Attr::Floats(values) = value { Some(values.as_slice()) } else { None })
    }

    /// What `options` pairs with the text of an attribute.
    pub(crate) fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?;
        let found = options.iter().find(|option| option.0 == text).map(|option| option.1);
        found.ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|option| option.0).collect();
            Refusal(format!("the emulator has no {name} {text:?}, only {names:?}"))
        })
    }

    /// Refuses a `data_format` in which the channels do not come first.
    pub(crate) fn channels_first(&self) -> Result<()> {
        self.choice("data_format", &[("NCHW", ()), ("NCDHW", ())])
    }
}
