//! What the first phase of an aclnn call plans: the kernels that it launches, and where their operands lie.
//!
//! A recipe holds no address, so one serves every launch of a repeatable executor.

mod value;
mod workspace;

use std::fmt::Display;

pub(crate) use value::{Place, Value};

use crate::catalog::{Attrs, Op};
use crate::kernels::{Call, Kernel, Outputs};
use crate::trace::Work;

pub(crate) struct Recipe {
    pub function: &'static str,
    /// The function with its arguments, for traces and messages.
    pub call: Box<dyn Display + Send + Sync>,
    pub launches: Vec<Launch>,
    pub temporaries: Vec<Temporary>,
    pub workspace_bytes: usize,
}

/// One kernel, as the device sees it.
pub(crate) struct Launch {
    pub name: &'static str,
    pub work: Work,
    pub on_ai_cpu: bool,
    pub body: Body,
}

pub(crate) enum Body {
    /// Copies between two views of one shape, and converts the dtype or the format if they differ.
    Move { from: Value, to: Value },
    /// The operations hand their results on unrounded. Only `stores` reach memory, after the last of them.
    Compute { operations: Vec<Operation>, stores: Vec<Value> },
}

pub(crate) struct Operation {
    pub arithmetic: Arithmetic,
    pub attrs: Attrs,
    pub inputs: Vec<Option<Value>>,
    /// Each is a whole temporary.
    pub outputs: Vec<Value>,
    /// Whether float32 inputs lose the low bits of their mantissas.
    pub hf32: bool,
}

pub(crate) type Closure = Box<dyn Fn(&Call) -> Outputs + Send + Sync>;

pub(crate) enum Arithmetic {
    /// That of an aclop op type.
    Catalog(&'static Op, &'static Kernel),
    Own(Closure),
    /// Rounds its input to the dtype of its output, if that is another.
    Cast,
}

/// A result of a kernel.
pub(crate) struct Temporary {
    pub bytes: usize,
    pub home: Home,
    /// Whether its shape depends on data, so that `bytes` is only the most that it can take.
    pub finds_shape: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// It never leaves its kernel.
    Core,
    Workspace {
        offset: usize,
    },
    /// The kernel writes it straight into an output of the call.
    Argument {
        index: usize,
        offset: usize,
    },
}

impl Launch {
    /// Everything that it reads or writes.
    pub fn operands(&self) -> Vec<&Value> {
        match &self.body {
            Body::Move { from, to } => vec![from, to],
            Body::Compute { operations, stores } => {
                operations.iter().flat_map(|operation| operation.inputs.iter().flatten()).chain(stores).collect()
            }
        }
    }

    /// Whether all its results are empty.
    pub fn is_idle(&self) -> bool {
        match &self.body {
            Body::Move { to, .. } => to.is_empty(),
            Body::Compute { stores, .. } => !stores.is_empty() && stores.iter().all(Value::is_empty),
        }
    }
}
