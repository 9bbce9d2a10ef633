//! What each generation of chips can do. No other module tells one generation from another.

use crate::target::Interface;
use crate::types::DType;

/// Chips of one generation share their kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// The 910A and its variants: a float16 cube unit that needs blocked formats, and arithmetic that saturates.
    Ascend910,
    /// The 910B series and the A3: float32 and bfloat16 on the cube unit too, plain matrices, and Inf and NaN.
    Ascend910B,
    /// The 950: only aclnn, and convolutions on plain tensors.
    Ascend950,
}

/// What lowerings, passes and the executor may ask of a chip, beside its rates and its rows of the operator table.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Capabilities {
    /// What the operator table and the docs call these chips.
    pub label: &'static str,
    /// The interfaces that it offers, the usual one first.
    pub interfaces: &'static [Interface],
    /// The float dtypes that it computes in.
    pub floats: &'static [DType],
    /// Whether an overflow gives the largest finite number and sets a flag, in place of an infinity.
    pub saturates: bool,
    /// Whether the cube unit multiplies float32, and so also HF32.
    pub cube_has_float32: bool,
    /// Whether the cube unit takes only blocked matrices.
    pub cube_needs_blocks: bool,
    /// Whether the vector unit compares, scales and narrows int32 itself, and not through floats.
    pub(crate) has_integer_instructions: bool,
    /// Whether the vector unit can gather 16-bit elements.
    pub(crate) has_vector_gather: bool,
    /// The size of a vector core's buffer, in bytes.
    pub buffer_bytes: i64,
    /// The vector cores beside each cube unit. Without any of its own, a chip runs no generated kernel.
    pub(crate) vector_cores_per_cube: u32,
    /// Whether a generated kernel takes the address at which the cores synchronise.
    pub has_sync_address: bool,
    /// Whether the pooling kernels take every float, and not float16 alone.
    pub(crate) pools_every_float: bool,
    /// Whether the batch norm kernel that tracks running statistics keeps the variance from going negative.
    pub(crate) floors_batch_variance: bool,
    /// Whether one kernel gives all the gradients of a layer norm. Where none does, the vendor's tables still list the
    /// op, so that a pass of CANN's can split it.
    pub has_whole_layer_norm_gradient: bool,
    /// The rows and columns of the largest float32 image whose padding's gradient the AI Core computes.
    pub(crate) largest_unpadded_image: (i64, i64),
    /// The shapes of tables that the gather kernel leaves to the AI CPU for some shapes of indices.
    pub(crate) tables_gathered_on_cpu: &'static [[i64; 2]],
    /// Whether the convolution kernels take only blocked tensors, so that aclnn converts every operand and result.
    pub convolves_in_blocks: bool,
    /// Whether aclnn's trilinear upsampling and the gradient of its nearest one cast 16-bit tensors to float32 and back.
    pub upsamples_in_float32: bool,
    /// Whether aclnn's batch norm saves the inverse deviation for its gradient, and not the variance.
    pub(crate) saves_inverse_deviation: bool,
    /// The fewest channels for which aclnn's batch norm centres its input before it squares it.
    pub(crate) channels_for_exact_variance: i64,
}

const FIRST_GENERATION: Capabilities = Capabilities {
    label: "910A",
    interfaces: &[Interface::Aclop],
    floats: &[DType::F16, DType::F32],
    saturates: true,
    cube_has_float32: false,
    cube_needs_blocks: true,
    has_integer_instructions: false,
    has_vector_gather: false,
    buffer_bytes: 256 * 1024,
    vector_cores_per_cube: 0,
    has_sync_address: false,
    pools_every_float: false,
    floors_batch_variance: false,
    has_whole_layer_norm_gradient: false,
    largest_unpadded_image: (960, 1920),
    tables_gathered_on_cpu: &[[7709, 512], [17191, 512]],
    convolves_in_blocks: true,
    upsamples_in_float32: true,
    saves_inverse_deviation: false,
    channels_for_exact_variance: i64::MAX,
};

const SECOND_GENERATION: Capabilities = Capabilities {
    label: "910B",
    interfaces: &[Interface::Aclnn, Interface::Aclop],
    floats: &[DType::F16, DType::BF16, DType::F32],
    saturates: false,
    cube_has_float32: true,
    cube_needs_blocks: false,
    has_integer_instructions: true,
    has_vector_gather: true,
    buffer_bytes: 192 * 1024,
    vector_cores_per_cube: 2,
    has_sync_address: true,
    pools_every_float: true,
    floors_batch_variance: true,
    has_whole_layer_norm_gradient: true,
    largest_unpadded_image: (800, 1500),
    tables_gathered_on_cpu: &[],
    convolves_in_blocks: true,
    upsamples_in_float32: true,
    saves_inverse_deviation: false,
    channels_for_exact_variance: 64,
};

/// What it inherits beside its dtypes is asked only of aclop's kernels.
const THIRD_GENERATION: Capabilities = Capabilities {
    label: "950",
    interfaces: &[Interface::Aclnn],
    has_sync_address: false,
    convolves_in_blocks: false,
    upsamples_in_float32: false,
    saves_inverse_deviation: true,
    channels_for_exact_variance: 0,
    ..SECOND_GENERATION
};

impl Generation {
    /// Every generation, oldest first.
    #[doc(hidden)]
    pub const ALL: &[Self] = &[Self::Ascend910, Self::Ascend910B, Self::Ascend950];

    /// What its chips can do.
    #[doc(hidden)]
    pub fn capabilities(self) -> &'static Capabilities {
        match self {
            Self::Ascend910 => &FIRST_GENERATION,
            Self::Ascend910B => &SECOND_GENERATION,
            Self::Ascend950 => &THIRD_GENERATION,
        }
    }

    /// The generation with this [label](Capabilities::label).
    pub(crate) fn from_label(label: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|generation| generation.capabilities().label == label)
    }
}
