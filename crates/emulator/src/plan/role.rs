//! The kinds of op type that have rules of their own for formats, padding or cost.

use crate::catalog::Op;
use crate::kernels::{Kernel, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Its whole job is to change the format.
    Conversion,
    /// The indices are those of the operand whose every element meets a whole filter, and of that filter. `None` is the
    /// output.
    Convolution {
        data: Option<usize>,
        filter: Option<usize>,
    },
    MatMul,
    /// Fused attention, or its gradient.
    Attention,
    Elementwise,
    Reduction,
    /// Joins or cuts tensors along an axis.
    Cut,
    Other,
}

impl Role {
    pub fn of(op: &Op, kernel: &Kernel) -> Self {
        let name = op.name;
        if name.starts_with("Conv2D") || name.starts_with("Conv3D") || name.starts_with("DepthwiseConv2D") {
            let (data, filter) = match name {
                _ if name.ends_with("BackpropInput") => (Some(2), Some(1)),
                _ if name.ends_with("BackpropFilter") => (Some(2), None),
                _ if name.ends_with("Transpose") => (Some(1), Some(2)),
                _ => (None, Some(1)),
            };
            return Self::Convolution { data, filter };
        }
        match name {
            "Identity" | "TransData" => Self::Conversion,
            "MatMul" | "MatMulV2" | "BatchMatMul" | "BatchMatMulV2" => Self::MatMul,
            "FlashAttentionScore" | "FlashAttentionScoreGrad" => Self::Attention,
            "ConcatD" | "SplitD" | "SplitVD" | "Slice" => Self::Cut,
            _ if name.starts_with("Reduce") => Self::Reduction,
            _ if kernel.lanes == Lanes::Wise => Self::Elementwise,
            _ => Self::Other,
        }
    }

    pub fn is_cube(self) -> bool {
        matches!(self, Self::Convolution { .. } | Self::MatMul)
    }
}
