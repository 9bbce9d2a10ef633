//! Convolutions and their gradients on the cube unit.

use super::super::arguments::{along_channels, joined, zeros};
use super::super::window::channels_first;
use super::geometry::Geometry;
use super::oversize::Split;
use crate::{Args, Builder, DType, Result, TensorType, Value, args};

/// The op types for a depthwise, a 2-D and a 3-D convolution.
type OpTypes = [&'static str; 3];

const FORWARD: OpTypes = ["DepthwiseConv2D", "Conv2D", "Conv3D"];
const INPUT_GRAD: OpTypes = ["DepthwiseConv2DBackpropInput", "Conv2DBackpropInput", "Conv3DBackpropInput"];
const WEIGHT_GRAD: OpTypes = ["DepthwiseConv2DBackpropFilter", "Conv2DBackpropFilter", "Conv3DBackpropFilter"];

impl Geometry {
    pub fn lower(&self, b: &mut Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
        let ty = b.ty(x).with_shape(&self.output);
        if b.uses_aclnn() && self.cuts_patches() {
            return self.multiply_patches(b, x, weight, bias);
        }
        // The cube unit has no bfloat16 bias, and aclnn widens one itself.
        let bias_dtype = if ty.dtype == DType::BF16 && !b.uses_aclnn() { DType::F32 } else { ty.dtype };
        let bias = bias.map(|bias| b.cast(bias, bias_dtype)).transpose()?;
        let Some(extra) = &self.transposed else {
            if let Some(split) = Split::new(self) {
                let (x, weight) = (split.input(b, x)?, split.weight(b, weight)?);
                let y = split.inner.lower(b, x, weight, bias)?;
                return split.output(b, y);
            }
            if b.uses_aclnn() {
                return self.convolve(b, x, weight, bias);
            }
            let filter = b.reshape(weight, self.filter_shape())?;
            return self.issue(b, self.choose(FORWARD), args![x, filter, bias], &ty);
        };
        let plain = self.untransposed();
        if Split::new(&plain).is_some() {
            let y = plain.lower_input_grad(b, x, weight)?;
            let Some(bias) = bias else { return Ok(y) };
            let bias = along_channels(b, bias, ty.rank())?;
            let sum = b.add(y, bias)?;
            return b.cast(sum, ty.dtype);
        }
        if b.uses_aclnn() {
            return self.convolve(b, x, weight, bias);
        }
        let op_type = if ty.rank() == 4 { "Conv2DTranspose" } else { "Conv3DTranspose" };
        self.issue(b, op_type, args![&self.output, x, weight, bias; output_padding = joined(&[0, 0], extra)], &ty)
    }

    pub fn lower_input_grad(&self, b: &mut Builder, grad: Value, weight: Value) -> Result<Value> {
        if b.uses_aclnn() && self.cuts_patches() {
            return self.patches_input_grad(b, grad, weight);
        }
        if let Some(split) = Split::new(self) {
            let (grad, weight) = (split.output_grad(b, grad)?, split.weight(b, weight)?);
            let inner_grad = split.inner.lower_input_grad(b, grad, weight)?;
            return split.input_grad(b, inner_grad);
        }
        if b.uses_aclnn() {
            return self.of_input_grad().convolve(b, grad, weight, None);
        }
        let (filter, ty) = (b.reshape(weight, self.filter_shape())?, b.ty(grad).with_shape(&self.input));
        self.issue(b, self.choose(INPUT_GRAD), args![&self.input, filter, grad], &ty)
    }

    pub fn lower_weight_grad(&self, b: &mut Builder, grad: Value, x: Value) -> Result<Value> {
        if self.input[0] == 0 {
            return zeros(b, &TensorType::new(DType::F32, &self.weight));
        }
        if b.uses_aclnn() && self.cuts_patches() {
            return self.patches_weight_grad(b, grad, x);
        }
        if let Some(split) = Split::new(self) {
            let (grad, x) = (split.output_grad(b, grad)?, split.input(b, x)?);
            let inner_grad = split.inner.lower_weight_grad(b, grad, x)?;
            return split.weight_grad(b, inner_grad);
        }
        if b.uses_aclnn() {
            return self.convolve_for_weight(b, grad, x);
        }
        let ty = TensorType::new(DType::F32, self.filter_shape());
        let filter_grad = self.issue(b, self.choose(WEIGHT_GRAD), args![x, &ty.shape, grad], &ty)?;
        b.reshape(filter_grad, &self.weight)
    }

    /// The depthwise kernels want `[1, C, H, W]`, which has the same bytes as PyTorch's `[C, 1, H, W]`.
    fn filter_shape(&self) -> crate::Shape {
        if self.is_depthwise() { joined(&[1, self.groups], &self.window.kernel) } else { self.weight.clone() }
    }

    fn choose(&self, op_types: OpTypes) -> &'static str {
        op_types[if self.is_depthwise() { 0 } else { self.weight.len() - 3 }]
    }

    fn issue(&self, b: &mut Builder, op_type: &str, mut args: Args, ty: &TensorType) -> Result<Value> {
        let window = &self.window;
        let (strides, dilations) = (channels_first(&window.stride), channels_first(&window.dilation));
        let attributes =
            args![; strides = strides, pads = window.pads(), dilations = dilations, data_format = window.data_format()];
        args.named.extend(attributes.named);
        if !self.is_depthwise() {
            args.named.push(("groups".into(), self.groups.into()));
        }
        b.ascend(op_type, args, ty)
    }
}
