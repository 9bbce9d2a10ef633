//! The shapes and attributes for which the AI Core refuses an op whose dtypes its kernels list.
//!
//! These follow the `check_supported` functions of CANN 8.1.RC1 for static shapes. Where the kernel for dynamic shapes
//! refuses, CANN tries the static one, so only what both refuse is here.

use super::kernel::{Engine, Kernel, Shapes};
use crate::arg::Arg;
use crate::call::Call;
use crate::chip::{Capabilities, Chip};
use crate::graph::Graph;
use crate::shape::{self, Shape};
use crate::types::{DType, TensorType};

/// Which of the kernels that take a call's dtypes can run it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Support {
    on_core: bool,
    shapes: Shapes,
}

impl Support {
    pub const UNLIMITED: Self = Self { on_core: true, shapes: Shapes::Any };

    /// `dtypes` are those that the call's inputs and results will have, which may be wider than they are now.
    pub fn of(graph: &Graph, call: &Call, types: &[TensorType], dtypes: &[Option<DType>], chip: &Chip) -> Self {
        let command = Command { graph, call, types, dtypes, chip: chip.capabilities() };
        let shapes = match call.op().op_type() {
            "LayerNormV3" | "LayerNormXBackpropV3" => command.layer_norm_shapes(),
            _ => None,
        };
        // A call too malformed to judge is left for the device to refuse.
        Self { on_core: command.runs_on_core().unwrap_or(true), shapes: shapes.unwrap_or(Shapes::Any) }
    }

    pub fn admits(self, kernel: &Kernel) -> bool {
        let fits = kernel.shapes == Shapes::Any || self.shapes == Shapes::Any || kernel.shapes == self.shapes;
        fits && (self.on_core || kernel.engine != Engine::AiCore)
    }
}

/// Whether a layer norm of `x` by `weight` gets the kernels for whole tiles, which take a single dtype.
pub(crate) fn is_tiled_layer_norm(x: &[i64], weight: &[i64]) -> bool {
    matches!((x, weight), ([.., rows, columns], [_]) if rows % 16 == 0 && columns % 16 == 0 && *columns < 4096)
}

struct Command<'c> {
    graph: &'c Graph,
    call: &'c Call,
    types: &'c [TensorType],
    dtypes: &'c [Option<DType>],
    chip: &'c Capabilities,
}

impl Command<'_> {
    fn runs_on_core(&self) -> Option<bool> {
        Some(match self.call.op().op_type() {
            "AvgPoolV2" => self.pools_on_core()?,
            "GatherElements" => self.gathers_elements_on_core()?,
            "GatherV2" => {
                let table = self.shape("x")?;
                let is_listed_table = self.chip.tables_gathered_on_cpu.iter().any(|listed| table[..] == *listed);
                !(is_listed_table && matches!(self.shape("indices")?[..], [1 | 128] | [64, 128]))
            }
            "GridSampler2D" => self.is_among("interpolation_mode", &["bilinear", "bicubic"]),
            "GridSampler3D" => {
                self.is_among("interpolation_mode", &["bilinear"])
                    && self.is_among("padding_mode", &["zeros", "border"])
            }
            // The vector unit must be able to multiply by `alpha`.
            "InplaceIndexAdd" if self.call.has("alpha") => {
                self.dtype(0)?.is_float() || (self.dtype(0)? == DType::I32 && self.chip.has_integer_instructions)
            }
            "LayerNormGradV3" => self.chip.has_whole_layer_norm_gradient,
            "MaxPool3DGrad" => matches!(self.dtype(0)?, DType::F16 | DType::F32) && self.dtype(3)? == DType::F32,
            "PadV3Grad" => self.unpads_on_core()?,
            "StridedSliceGrad" => {
                let (sizes, steps) = (self.ints("shape")?, self.ints("strides")?);
                sizes.iter().zip(steps).all(|(size, step)| step > 0 && size % step == 0)
            }
            _ => true,
        })
    }

    fn layer_norm_shapes(&self) -> Option<Shapes> {
        let is_tiled = is_tiled_layer_norm(&self.shape("x")?, &self.shape("gamma")?);
        Some(if is_tiled { Shapes::Tiled } else { Shapes::Untiled })
    }

    fn pools_on_core(&self) -> Option<bool> {
        let first = if self.is_among("data_format", &["NCHW"]) { 2 } else { 1 };
        let plane = |sizes: &[i64]| Some((*sizes.get(first)?, *sizes.get(first + 1)?));
        let ((height, width), (rows, columns)) = (plane(&self.ints("ksize")?)?, plane(&self.types.first()?.shape)?);
        let is_small = height.saturating_mul(width) <= 255 || height.max(width) <= 20;
        let is_global = self.call.optional("global_pooling", Call::flag) == Some(true);
        let divisor = self.call.optional("divisor_override", Call::int).unwrap_or(0);
        let gives_a_column = rows != 1 && columns == 1;
        Some((is_small || !gives_a_column) && (is_global || height.max(width) <= 255) && (0..=255).contains(&divisor))
    }

    fn unpads_on_core(&self) -> Option<bool> {
        let (rows, columns) = self.chip.largest_unpadded_image;
        let scale = if self.dtype(0)? == DType::F16 { 2 } else { 1 };
        let shape = self.shape("x")?;
        let &[.., height, width] = &shape[..] else { return None };
        let fits = shape.len() <= 4 && height <= scale * rows && width <= scale * columns;
        Some(fits && self.is_among("mode", &["reflect", "edge"]))
    }

    /// Many elements of a large tensor are gathered on the core only along rows that fit a core's buffer.
    fn gathers_elements_on_core(&self) -> Option<bool> {
        let (x, index) = (self.shape("x")?, self.shape("index")?);
        let axis = shape::wrap_axis("dim", self.call.optional("dim", Call::int).unwrap_or(0), x.len()).ok()?;
        let (width, index_width) = (self.bytes(0)?, self.bytes(1)?);
        let stored = (shape::numel(&x) * width + 31) / 32 * 32;
        if stored > i32::MAX.into() || x[axis] > (i32::MAX / 2).into() {
            return Some(false);
        }
        if stored < 3000 * 1024 || shape::numel(&index) < 2048 {
            return Some(true);
        }
        if axis + 1 != x.len() || index.len() != x.len() {
            return Some(false);
        }
        let buffer = self.chip.buffer_bytes - 2 * 1024;
        let (picks, row_bytes, per_block) = (index[axis], x[axis] * width, 32 / width.min(index_width));
        let working_set = row_bytes + picks * (width + index_width);
        if x[..axis] != index[..axis] {
            return Some(picks >= per_block && working_set < buffer);
        }
        let has_vector_gather = self.chip.has_vector_gather && matches!(self.dtype(0)?, DType::F16 | DType::BF16);
        let rows_at_once = (1..=per_block).find(|rows| rows * picks % per_block == 0)?;
        Some(
            (has_vector_gather && working_set + picks * index_width < buffer)
                || (rows_at_once == 1 && row_bytes <= buffer / 2)
                || rows_at_once * working_set < buffer,
        )
    }

    fn dtype(&self, slot: usize) -> Option<DType> {
        *self.dtypes.get(slot)?
    }

    fn bytes(&self, slot: usize) -> Option<i64> {
        Some(self.dtype(slot)?.bits().div_ceil(8) as i64)
    }

    fn shape(&self, name: &str) -> Option<Shape> {
        match self.call.arg(name) {
            Arg::Literal(literal) => Some(literal.ty().shape.clone()),
            other => other.as_value().map(|value| self.graph.shape(value)),
        }
    }

    fn ints(&self, name: &str) -> Option<Shape> {
        matches!(self.call.arg(name), Arg::Ints(_) | Arg::Literal(_)).then(|| self.call.ints(name))
    }

    /// Whether a string attribute is one of `choices`, the first of which is its default.
    fn is_among(&self, name: &str, choices: &[&str]) -> bool {
        self.call.optional(name, Call::str).is_none_or(|given| choices.contains(&given))
    }
}
