//! Interpolation on the vendor's kernels where they sample as PyTorch does, and otherwise by gathering.

use super::super::arguments::{joined, zeros};
use super::super::taps::{self, Taps};
use super::{Filter, Resize};
use crate::{Args, Builder, DType, Engine, Result, Shape, TensorType, Value, args, shape};

impl Resize {
    pub fn lower(&self, b: &mut Builder, x: Value) -> Result<Value> {
        if self.is_identity() {
            return Ok(x);
        }
        if b.uses_aclnn() {
            return if self.has_function() { self.upsample(b, x) } else { taps::resample(b, x, &self.taps()?) };
        }
        if self.has_planar_kernel() {
            let op_type = if self.filter == Filter::Nearest { "ResizeNearestNeighborV2" } else { "ResizeBilinearV2" };
            let (x, output) = (b.reshape(x, as_planes(&self.input).shape)?, as_planes(&self.output));
            let y = b.ascend(op_type, self.with_anchors(args![x, &output.shape[2..]]), &output)?;
            return b.reshape(y, &self.output.shape);
        }
        match self.volumetric(b, ["UpsampleNearest3d", "UpsampleTrilinear3d"], args![x], &self.output) {
            Some((op_type, args)) => b.ascend(op_type, args, &self.output),
            None => taps::resample(b, x, &self.taps()?),
        }
    }

    pub fn lower_backward(&self, b: &mut Builder, grad: Value) -> Result<Value> {
        if self.is_identity() {
            return Ok(grad);
        }
        if b.uses_aclnn() {
            let has_function = self.has_function() && self.input.dtype.is_float();
            return if has_function {
                self.upsample_backward(b, grad)
            } else {
                taps::resample_backward(b, grad, &self.taps()?)
            };
        }
        if self.has_planar_kernel() {
            let grad = b.reshape(grad, as_planes(&self.output).shape)?;
            let input_grad = self.lower_planar_backward(b, grad, &as_planes(&self.input))?;
            return b.reshape(input_grad, &self.input.shape);
        }
        let args = args![grad; input_size = &self.input.shape];
        match self.volumetric(b, ["UpsampleNearest3dGrad", "UpsampleTrilinear3dGrad"], args, &self.input) {
            Some((op_type, args)) => b.ascend(op_type, args, &self.input),
            None => taps::resample_backward(b, grad, &self.taps()?),
        }
    }

    fn lower_planar_backward(&self, b: &mut Builder, grad: Value, input: &TensorType) -> Result<Value> {
        if self.filter == Filter::Linear {
            // The kernel reads only the shape of the original image.
            let (wide, ty) = (b.cast(grad, DType::F32)?, input.with_dtype(DType::F32));
            let original = zeros(b, &ty)?;
            let input_grad = b.ascend("ResizeBilinearV2Grad", self.with_anchors(args![wide, original]), &ty)?;
            return b.cast(input_grad, input.dtype);
        }
        // The gradient's own kernel lacks float16, where a whole factor makes it a pool that sums.
        if input.dtype == DType::F16 && self.axes.iter().all(|axis| axis.output % axis.input == 0) {
            let factors: Shape = self.axes.iter().map(|axis| axis.output / axis.input).collect();
            return b.op("aten.avg_pool2d", args![grad, shape::with_rank(&factors, 2); divisor_override = 1]);
        }
        b.ascend("ResizeNearestNeighborV2Grad", self.with_anchors(args![grad, &input.shape[2..]]), input)
    }

    fn follows_sizes(&self) -> bool {
        self.axes.iter().all(|axis| axis.scale.is_none())
    }

    fn is_identity(&self) -> bool {
        self.follows_sizes() && self.input == self.output
    }

    /// The 2-D kernels take no scale.
    fn has_planar_kernel(&self) -> bool {
        self.axes.len() < 3 && self.follows_sizes() && matches!(self.filter, Filter::Nearest | Filter::Linear)
    }

    fn with_anchors(&self, mut args: Args) -> Args {
        let half_pixel = self.filter == Filter::Linear && !self.align_corners;
        args.named.extend(args![; align_corners = self.align_corners, half_pixel_centers = half_pixel].named);
        args
    }

    /// The op type and arguments of a 3-D kernel. It takes either the output's size or the scales, from which it
    /// derives that size. Gathering beats the AI CPU at the nearest mode.
    fn volumetric<'a>(
        &self,
        b: &Builder,
        [nearest, linear]: [&'a str; 2],
        mut args: Args,
        result: &TensorType,
    ) -> Option<(&'a str, Args)> {
        if self.axes.len() < 3 {
            return None;
        }
        args.named.push(if self.follows_sizes() {
            ("output_size".into(), self.output.shape[2..].into())
        } else {
            ("scales".into(), self.axes.iter().map(|axis| axis.device_scale()).collect::<Option<Vec<_>>>()?.into())
        });
        if self.filter == Filter::Linear {
            args.named.push(("align_corners".into(), self.align_corners.into()));
            return Some((linear, args));
        }
        let on_core = b.engine_for(nearest, args.clone(), std::slice::from_ref(result)) == Some(Engine::AiCore);
        (self.filter == Filter::Nearest && self.follows_sizes() && on_core).then_some((nearest, args))
    }

    fn taps(&self) -> Result<Vec<Taps>> {
        self.axes.iter().map(|axis| axis.taps(self.filter, self.align_corners)).collect()
    }
}

pub(super) fn as_planes(ty: &TensorType) -> TensorType {
    ty.with_shape(joined(&ty.shape[..2], &shape::with_rank(&ty.shape[2..], 2)))
}
