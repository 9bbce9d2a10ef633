//! The arithmetic of each op type, as the vendor defines it, on tensors in their origin shapes.
//!
//! To add an op type, write its function, list it in its module's `KERNELS`, and add its facts to the catalog.

mod call;
mod movement;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use call::{Call, Declared};

use crate::tensor::Tensor;

/// Why a kernel will not run a command.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

type Result<T> = std::result::Result<T, Refusal>;
type Outputs = Result<Vec<Tensor>>;

/// Returns a [`Refusal`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::kernels::Refusal(format!($($message)+)));
        }
    };
}
use require;

/// What a kernel does with the padding of a blocked operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    /// It neither reads padding into results nor promises anything of its outputs' padding.
    Ignored,
    /// It treats each lane alike, so it may be run on storage shapes, and computes on padding too.
    Wise,
    /// It treats each channel alike, so it may be run with the channels padded to whole blocks.
    PerChannel,
    /// It sums over padded axes of these inputs, so their padding must be zero.
    Summed(&'static [usize]),
}

/// The arithmetic of one op type.
#[derive(Debug)]
pub struct Kernel {
    name: &'static str,
    compute: fn(&Call) -> Outputs,
    /// What it does with padding.
    pub lanes: Lanes,
    /// The input that is a bit mask. It is passed as it is stored, in its storage shape, and never converted.
    pub mask_input: Option<usize>,
    /// The output that is a bit mask. It is declared and returned in its storage shape, and never converted.
    pub mask_output: Option<usize>,
}

const FAMILIES: &[&[Kernel]] = &[movement::KERNELS];

impl Kernel {
    const fn new(name: &'static str, compute: fn(&Call) -> Outputs) -> Self {
        Self { name, compute, lanes: Lanes::Ignored, mask_input: None, mask_output: None }
    }

    const fn lanewise(name: &'static str, compute: fn(&Call) -> Outputs) -> Self {
        Self { lanes: Lanes::Wise, ..Self::new(name, compute) }
    }

    /// The kernel of the op type with this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Kernel>> =
            LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|kernel| (kernel.name, kernel)).collect());
        BY_NAME.get(name).copied()
    }

    /// Computes one tensor for each declared output, with its declared shape and dtype, not yet rounded.
    pub fn run(&self, call: &Call) -> Outputs {
        let results = (self.compute)(call)?;
        let count = call.outputs.len();
        require!(count <= results.len(), "{count} outputs are declared, but there are {}", results.len());
        let outputs = call.outputs.iter().zip(results).enumerate();
        outputs
            .map(|(index, (declared, result))| {
                let Some(Declared { dtype, shape }) = declared else { return Ok(result) };
                let fits = if call.strict {
                    shape.iter().filter(|size| **size != 1).eq(result.shape().iter().filter(|size| **size != 1))
                } else {
                    shape.iter().product::<usize>() == result.len()
                };
                require!(fits, "output {index} is declared as {shape:?}, but comes out as {:?}", result.shape());
                Ok(result.reshaped(shape).with_dtype(*dtype))
            })
            .collect()
    }
}
