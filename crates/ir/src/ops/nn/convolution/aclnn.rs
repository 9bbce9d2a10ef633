//! Convolutions on aclnn. One that cuts its input into patches, as a vision transformer's first does, is a matrix product.

use super::super::arguments::joined;
use super::geometry::Geometry;
use crate::{Args, Builder, DType, Result, Shape, TensorType, Value, args, shape};

impl Geometry {
    pub(super) fn convolve(&self, b: &mut Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
        b.ascend("aclnnConvolution", self.with_window(args![x, weight, bias]), &b.ty(x).with_shape(&self.output))
    }

    /// The transposed convolution that gives a plain one's input gradient. Unlike the backward function, it needs no input.
    pub(super) fn of_input_grad(&self) -> Self {
        let window = &self.window;
        let unreached =
            |axis: usize| (self.input[axis + 2] + 2 * window.padding[axis] - window.span(axis)) % window.stride[axis];
        let transposed = Some((0..window.kernel.len()).map(unreached).collect());
        Self { input: self.output.clone(), output: self.input.clone(), transposed, ..self.clone() }
    }

    pub(super) fn convolve_for_weight(&self, b: &mut Builder, grad: Value, x: Value) -> Result<Value> {
        let (ty, unwanted) = (b.ty(x).with_shape(&self.weight), b.ty(x).with_shape([0]));
        let weight = b.stand_in(&ty, if b.ty(x).numel() > b.ty(grad).numel() { x } else { grad })?;
        let args = args![grad, x, weight; biasSizes = [self.output[1]], outputMask = &[false, true, false][..]];
        let types = [unwanted.clone(), ty.with_dtype(DType::F32), unwanted];
        Ok(b.ascend_many("aclnnConvolutionBackward", self.with_window(args), &types)?[1])
    }

    fn with_window(&self, mut args: Args) -> Args {
        let window = &self.window;
        let extra = self.transposed.clone().unwrap_or_else(|| Shape::from_elem(0, window.kernel.len()));
        let attributes = args![;
            stride = &window.stride, padding = &window.padding, dilation = &window.dilation,
            transposed = self.transposed.is_some(), outputPadding = extra, groups = self.groups,
        ];
        args.named.extend(attributes.named);
        args
    }

    /// Whether its windows have several elements, and cover the input once.
    pub(super) fn cuts_patches(&self) -> bool {
        let window = &self.window;
        let covered = window.kernel.iter().zip(&self.output[2..]).map(|(kernel, places)| kernel * places);
        self.transposed.is_none()
            && self.groups == 1
            && window.kernel == window.stride
            && shape::numel(&window.kernel) > 1
            && !window.is_dilated()
            && window.padding.iter().all(|&padding| padding == 0)
            && covered.eq(self.input[2..].iter().copied())
    }

    pub(super) fn multiply_patches(
        &self,
        b: &mut Builder,
        x: Value,
        weight: Value,
        bias: Option<Value>,
    ) -> Result<Value> {
        let (patches, filters) = (self.patches(b, x)?, b.reshape(weight, [self.weight[0], -1])?);
        let rows = b.op("prim.matmul", args![patches, filters, bias; transpose_right = true])?;
        let rows = b.reshape(rows, [self.output[0], -1, self.output[1]])?;
        let maps = b.transpose(rows, 1, 2)?;
        b.reshape(maps, &self.output)
    }

    pub(super) fn patches_input_grad(&self, b: &mut Builder, grad: Value, weight: Value) -> Result<Value> {
        let (rows, filters) = (self.as_rows(b, grad)?, b.reshape(weight, [self.weight[0], -1])?);
        let (patches, (split, order)) = (b.matmul(rows, filters)?, self.patch_axes());
        let patches = b.reshape(patches, shape::permuted(&split, &order))?;
        let input_grad = b.permute(patches, shape::inverse(&order))?;
        b.reshape(input_grad, &self.input)
    }

    pub(super) fn patches_weight_grad(&self, b: &mut Builder, grad: Value, x: Value) -> Result<Value> {
        let (rows, patches) = (self.as_rows(b, grad)?, self.patches(b, x)?);
        let filters = b.op("prim.matmul", args![rows, patches; transpose_left = true, dtype = DType::F32])?;
        b.reinterpret(filters, 0, TensorType::new(DType::F32, &self.weight))
    }

    /// The input's shape with each spatial axis split into places and taps, and the order that puts the places first.
    fn patch_axes(&self) -> (Shape, Shape) {
        let pairs = self.output[2..].iter().zip(&self.window.kernel).flat_map(|(&places, &taps)| [places, taps]);
        let split = joined(&self.input[..2], &pairs.collect::<Shape>());
        let order = (0..split.len() as i64).step_by(2).chain((1..split.len() as i64).step_by(2)).collect();
        (split, order)
    }

    /// A row for each place of the window.
    fn patches(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (split, order) = self.patch_axes();
        let x = b.reshape(x, split)?;
        let patches = b.permute(x, order)?;
        b.reshape(patches, [-1, shape::numel(&self.weight[1..])])
    }

    /// The same for maps of the output's shape.
    fn as_rows(&self, b: &mut Builder, maps: Value) -> Result<Value> {
        let maps = b.reshape(maps, [self.output[0], self.output[1], -1])?;
        let rows = b.transpose(maps, 1, 2)?;
        b.reshape(rows, [-1, self.output[1]])
    }
}
