//! One operator command, as a client describes it.

use std::fmt;

use jumar_acl::{Format, STRICT_ATTR};

use crate::catalog::{Attr, Attrs, Layout};
use crate::tensor::{DType, Overflow, Tensor};

/// An input or output.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// Empty unless the client named it.
    pub name: String,
    pub dtype: DType,
    pub origin_format: Format,
    pub shape: Vec<usize>,
    pub storage_format: Format,
    pub storage_shape: Vec<usize>,
    /// Its value, if it lies on the host.
    pub host: Option<Tensor>,
}

impl Operand {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn layout(&self) -> Layout {
        layout_of(self.storage_format)
    }
}

pub(crate) fn layout_of(format: Format) -> Layout {
    match format {
        Format::NC1HWC0 => Layout::Nc1hwc0,
        Format::NDC1HWC0 => Layout::Ndc1hwc0,
        Format::FRACTAL_Z => Layout::FractalZ,
        Format::FRACTAL_Z_3D => Layout::FractalZ3d,
        Format::FRACTAL_NZ => Layout::FractalNz,
        _ => Layout::Plain,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub op_type: String,
    /// `None` is an optional operand that is left out.
    pub inputs: Vec<Option<Operand>>,
    pub outputs: Vec<Option<Operand>>,
    pub attrs: Attrs,
}

/// What tells one command from another.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key {
    text: String,
    is_strict: bool,
    /// The text leaves out long ones.
    constants: Vec<u8>,
}

impl Command {
    pub fn key(&self) -> Key {
        let mut constants = Vec::new();
        for value in self.inputs.iter().flatten().filter_map(|input| input.host.as_ref()) {
            let start = constants.len();
            constants.resize(start + value.len() * value.dtype().size(), 0);
            value.write_bytes(&mut constants[start..], Overflow::Infinity);
        }
        Key { text: self.to_string(), is_strict: self.is_strict(), constants }
    }

    /// Whether the command is Jumar's, from which nothing is tolerated.
    pub fn is_strict(&self) -> bool {
        self.flag(STRICT_ATTR)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.attrs.get(name) == Some(&Attr::Bool(true))
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Some(Attr::Int(value)) = self.attrs.get(name) { Some(*value) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(Attr::String(value)) = self.attrs.get(name) { Some(value) } else { None }
    }

    /// The elements of input `index`, if they are known when compiling.
    pub fn host_ints(&self, index: usize) -> Option<Vec<i64>> {
        Some(self.inputs.get(index)?.as_ref()?.host.as_ref()?.ints().into_owned())
    }
}

/// Longer host values are shown by their shape.
const MOST_VALUES_SHOWN: usize = 64;

pub(crate) fn compact(value: impl fmt::Debug) -> String {
    format!("{value:?}").replace(", ", ",")
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.host.as_ref().filter(|value| value.len() <= MOST_VALUES_SHOWN) {
            let values = if self.dtype.is_float() { compact(value.floats()) } else { compact(value.ints()) };
            return write!(f, "host {}{values}", self.dtype);
        }
        if !self.name.is_empty() {
            write!(f, "{}:", self.name)?;
        }
        write!(f, "{}{}{:?}", self.dtype, compact(&self.shape), self.origin_format)?;
        if self.storage_format != self.origin_format {
            write!(f, "@{:?}{}", self.storage_format, compact(&self.storage_shape))?;
        }
        Ok(())
    }
}

/// One line that says everything that a kernel is compiled for.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |operands: &[Option<Operand>]| {
            let shown = operands.iter().map(|operand| operand.as_ref().map_or("_".into(), Operand::to_string));
            shown.collect::<Vec<_>>().join(", ")
        };
        write!(f, "{} {} -> {}", self.op_type, list(&self.inputs), list(&self.outputs))?;
        for (name, value) in self.attrs.iter().filter(|(name, _)| *name != STRICT_ATTR) {
            let value: &dyn fmt::Debug = match value {
                Attr::Bool(value) => value,
                Attr::Int(value) => value,
                Attr::Float(value) => value,
                Attr::String(value) => value,
                Attr::Type(value) => value,
                Attr::Bools(value) => value,
                Attr::Ints(value) => value,
                Attr::Floats(value) => value,
                Attr::IntLists(value) => value,
            };
            write!(f, " {name}={}", compact(value))?;
        }
        Ok(())
    }
}
