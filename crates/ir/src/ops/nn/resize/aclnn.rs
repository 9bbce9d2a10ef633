//! Interpolation on aclnn, whose functions all run on the AI Core.

use super::lower::as_planes;
use super::{Axis, Filter, Resize};
use crate::{Arg, Args, Builder, DType, Result, TensorType, Value, args};

/// By the filter, for planes and for volumes.
const FORWARD: [[&str; 2]; 2] =
    [["aclnnUpsampleNearest2dV2", "aclnnUpsampleNearest3d"], ["aclnnUpsampleBilinear2d", "aclnnUpsampleTrilinear3d"]];
const BACKWARD: [[&str; 2]; 2] = [
    ["aclnnUpsampleNearest2dBackward", "aclnnUpsampleNearest3dBackward"],
    ["aclnnUpsampleBilinear2dBackwardV2", "aclnnUpsampleTrilinear3dBackward"],
];

impl Resize {
    /// A scale must lead from the input's size to the output's. The nearest element hangs on how one is rounded, so
    /// that filter takes none.
    pub(super) fn has_function(&self) -> bool {
        let takes_scale = |axis: &Axis| {
            let leads = |scale: f64| (axis.input as f64 * scale) as i64 == axis.output && axis.input != axis.output;
            axis.scale.is_none_or(|scale| self.filter == Filter::Linear && leads(scale))
        };
        let has_dtype = self.input.dtype.is_float() || self.input.dtype == DType::U8;
        matches!(self.filter, Filter::Nearest | Filter::Linear) && has_dtype && self.axes.iter().all(takes_scale)
    }

    pub(super) fn upsample(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (input, output) = (self.as_issued(&self.input), self.as_issued(&self.output));
        let args = self.with_sampling(args![b.reshape(x, input.shape)?, &output.shape[2..]]);
        let y = b.ascend(self.function(FORWARD), args, &output)?;
        b.reshape(y, &self.output.shape)
    }

    pub(super) fn upsample_backward(&self, b: &mut Builder, grad: Value) -> Result<Value> {
        if self.axes.len() == 3 && !b.has(self.function(BACKWARD)) {
            return self.planes_then_depth(b, grad);
        }
        let (input, output) = (self.as_issued(&self.input), self.as_issued(&self.output));
        let args = self.with_sampling(args![b.reshape(grad, &output.shape)?, &output.shape[2..], &input.shape]);
        let input_grad = b.ascend(self.function(BACKWARD), args, &input)?;
        b.reshape(input_grad, &self.input.shape)
    }

    /// The gradient for volumes as two for planes: along the height and the width, and then along the depth.
    fn planes_then_depth(&self, b: &mut Builder, grad: Value) -> Result<Value> {
        let (&[batch, channels, ..], &[depth, height, width]) = (&self.input.shape[..], &self.axes[..]) else {
            unreachable!("a volume has three spatial axes")
        };
        let plane = Axis::new(height.input * width.input, height.input * width.input, 0.0);
        let steps = [(channels * depth.output, [height, width]), (channels, [depth, plane])];
        let input_grad = steps.into_iter().try_fold(grad, |grad, (maps, [rows, columns])| {
            let input = self.input.with_shape([batch, maps, rows.input, columns.input]);
            let output = input.with_shape([batch, maps, rows.output, columns.output]);
            let grad = b.reshape(grad, &output.shape)?;
            Self { input, output, axes: vec![rows, columns], ..*self }.lower_backward(b, grad)
        })?;
        b.reshape(input_grad, &self.input.shape)
    }

    fn function(&self, names: [[&'static str; 2]; 2]) -> &'static str {
        names[usize::from(self.filter == Filter::Linear)][usize::from(self.axes.len() == 3)]
    }

    /// A line is a plane of one row.
    fn as_issued(&self, ty: &TensorType) -> TensorType {
        if self.axes.len() == 1 { as_planes(ty) } else { ty.clone() }
    }

    /// Adds how the corners lie, and the scales. Zero stands for the ratio of the sizes.
    fn with_sampling(&self, mut args: Args) -> Args {
        args.positional.extend((self.filter == Filter::Linear).then_some(Arg::from(self.align_corners)));
        args.positional.extend((self.axes.len() == 1).then_some(Arg::from(0.0)));
        args.positional.extend(self.axes.iter().map(|axis| Arg::from(axis.scale.unwrap_or(0.0))));
        args
    }
}
