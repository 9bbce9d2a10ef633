//! The arithmetic of each op type, as the vendor defines it, on tensors in their origin shapes.
//!
//! To add an op type, write its function, list it in its module's `KERNELS`, and give it an entry in `catalog/ops.txt`.

pub(crate) mod activation;
pub(crate) mod arithmetic;
mod attention;
mod batch_norm;
mod box_overlap;
mod boxes;
mod call;
pub(crate) mod compute;
mod convolution;
mod create;
mod ctc;
mod deformable;
mod diagonal;
mod distance;
mod embedding_bag;
mod float_status;
mod grid_sample;
mod group_norm;
pub(crate) mod indexing;
pub(crate) mod layer_norm;
mod linear_algebra;
mod loss;
pub(crate) mod lstm_sweep;
pub(crate) mod matmul;
pub(crate) mod movement;
mod optimizer;
mod pad;
pub(crate) mod pool;
mod quantize;
pub(crate) mod random;
mod recurrent;
pub(crate) mod reduce;
mod regions;
pub(crate) mod resize;
mod rotated_boxes;
mod search;
pub(crate) mod separable;
pub(crate) mod shape;
mod softmax;
mod sync_batch_norm;
#[cfg(test)]
mod tests;
mod unique;
pub(crate) mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use call::{Call, Declared};

use crate::tensor::Tensor;

/// Why a kernel will not run a command.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);

/// What aclnn's first phase reports when it finds the fault itself.
impl From<Refusal> for crate::fault::Fault {
    fn from(refusal: Refusal) -> Self {
        crate::fault::invalid!("{refusal}")
    }
}

const MAX_RANK: usize = 8;

pub(crate) type Result<T> = std::result::Result<T, Refusal>;
pub(crate) type Outputs = Result<Vec<Tensor>>;
type Difference = fn(&Call) -> Result<Tensor>;

/// Returns a [`Refusal`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::kernels::Refusal(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// The refusal of something that the device can do.
fn lacks(what: &str) -> Refusal {
    Refusal(format!("the emulator lacks {what}"))
}

/// Returns the refusal of what the emulator [`lacks`] unless the condition holds.
macro_rules! emulates {
    ($condition:expr, $what:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::kernels::lacks($what));
        }
    };
}
use emulates;

/// What a kernel does with the padding of a blocked operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    /// It neither reads padding into results nor promises anything of its outputs' padding.
    Ignored,
    /// It treats each lane alike, so it may be run on storage shapes, and computes on padding too.
    Wise,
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
    /// The inputs that it changes in place, although they are not outputs.
    pub updates: &'static [usize],
    /// Whether the shapes of its outputs depend on data, so that those declared are only the largest.
    pub finds_shape: bool,
    /// What the first generation's kernel subtracts on the way, in its input's dtype, and so can overflow.
    pub difference: Option<Difference>,
}

const FAMILIES: &[&[Kernel]] = &[
    activation::KERNELS,
    arithmetic::KERNELS,
    attention::KERNELS,
    batch_norm::KERNELS,
    box_overlap::KERNELS,
    boxes::KERNELS,
    convolution::KERNELS,
    create::KERNELS,
    ctc::KERNELS,
    deformable::KERNELS,
    diagonal::KERNELS,
    distance::KERNELS,
    embedding_bag::KERNELS,
    float_status::KERNELS,
    grid_sample::KERNELS,
    group_norm::KERNELS,
    indexing::KERNELS,
    layer_norm::KERNELS,
    linear_algebra::KERNELS,
    loss::KERNELS,
    matmul::KERNELS,
    movement::KERNELS,
    optimizer::KERNELS,
    pad::KERNELS,
    pool::KERNELS,
    quantize::KERNELS,
    random::KERNELS,
    recurrent::KERNELS,
    reduce::KERNELS,
    regions::KERNELS,
    resize::KERNELS,
    rotated_boxes::KERNELS,
    search::KERNELS,
    softmax::KERNELS,
    sync_batch_norm::KERNELS,
    unique::KERNELS,
];

impl Kernel {
    const fn new(name: &'static str, compute: fn(&Call) -> Outputs) -> Self {
        Self {
            name,
            compute,
            lanes: Lanes::Ignored,
            mask_input: None,
            mask_output: None,
            updates: &[],
            finds_shape: false,
            difference: None,
        }
    }

    const fn lanewise(name: &'static str, compute: fn(&Call) -> Outputs) -> Self {
        Self { lanes: Lanes::Wise, ..Self::new(name, compute) }
    }

    const fn summing(name: &'static str, inputs: &'static [usize], compute: fn(&Call) -> Outputs) -> Self {
        Self { lanes: Lanes::Summed(inputs), ..Self::new(name, compute) }
    }

    const fn reading_mask(self, input: usize) -> Self {
        Self { mask_input: Some(input), ..self }
    }

    const fn writing_mask(self, output: usize) -> Self {
        Self { mask_output: Some(output), ..self }
    }

    const fn updating(self, inputs: &'static [usize]) -> Self {
        Self { updates: inputs, ..self }
    }

    const fn subtracting(self, difference: Difference) -> Self {
        Self { difference: Some(difference), ..self }
    }

    const fn finding_shape(name: &'static str, compute: fn(&Call) -> Outputs) -> Self {
        Self { finds_shape: true, ..Self::new(name, compute) }
    }

    /// The kernel of the op type with this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Kernel>> =
            LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|kernel| (kernel.name, kernel)).collect());
        BY_NAME.get(name).copied()
    }

    /// Computes one tensor for each declared output, with its declared shape and dtype, not yet rounded, and
    /// then one for each input that it [`updates`](Self::updates).
    pub fn run(&self, call: &Call) -> Outputs {
        let rank = call.inputs.iter().flatten().map(Tensor::rank).max().unwrap_or(0);
        require!(rank <= MAX_RANK, "an input has {rank} axes, and the limit is {MAX_RANK}");
        let empty = |output: &Option<Declared>| {
            output.as_ref().filter(|output| output.shape.contains(&0)).map(|o| Tensor::full(o.dtype, &o.shape, 0.0))
        };
        if let Some(nothing) = call.outputs.iter().map(empty).collect() {
            return Ok(nothing);
        }
        let mut results = (self.compute)(call)?;
        let updated = results.split_off(results.len() - self.updates.len()).into_iter().zip(self.updates);
        let updated = updated.map(|(value, &index)| Ok(value.with_dtype(call.input(index)?.dtype())));
        let count = call.outputs.len();
        require!(count <= results.len(), "{count} outputs are declared, but there are {}", results.len());
        let outputs = call.outputs.iter().zip(results).enumerate();
        outputs
            .map(|(index, (declared, result))| {
                let Some(Declared { dtype, shape }) = declared else { return Ok(result) };
                if self.finds_shape {
                    require!(result.len() <= shape::count(shape), "{:?} does not fit into {shape:?}", result.shape());
                    return Ok(result.with_dtype(*dtype));
                }
                let fits = if call.strict {
                    shape::alike(shape, result.shape())
                } else {
                    shape.iter().product::<usize>() == result.len()
                };
                require!(fits, "output {index} is declared as {shape:?}, but comes out as {:?}", result.shape());
                Ok(result.reshaped(shape).with_dtype(*dtype))
            })
            .chain(updated)
            .collect()
    }
}
