//! Dense row-major tensors: what kernels compute on.

mod bytes;
mod dtype;
pub(crate) mod walk;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use bytes::round_to_halves;
pub use dtype::{DType, Overflow};

#[derive(Clone, Debug)]
enum Values {
    Floats(Arc<Vec<f32>>),
    Ints(Arc<Vec<i64>>),
}

/// A dense row-major tensor that is cheap to clone.
///
/// Floating-point elements are held as `f32` and all others as `i64`, whatever the dtype. They are rounded to the
/// dtype only by [`Tensor::cast`] and [`Tensor::write_bytes`], so a kernel rounds once.
#[derive(Clone, Debug)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    values: Values,
}

impl Tensor {
    /// A float32 tensor. Panics unless there is one value for each element.
    pub fn from_floats(shape: &[usize], values: Vec<f32>) -> Self {
        assert_eq!(shape.iter().product::<usize>(), values.len());
        Self { dtype: DType::Float32, shape: shape.to_vec(), values: Values::Floats(Arc::new(values)) }
    }

    /// An int64 tensor. Panics unless there is one value for each element.
    pub fn from_ints(shape: &[usize], values: Vec<i64>) -> Self {
        assert_eq!(shape.iter().product::<usize>(), values.len());
        Self { dtype: DType::Int64, shape: shape.to_vec(), values: Values::Ints(Arc::new(values)) }
    }

    /// A tensor with `value` in every element.
    pub fn full(dtype: DType, shape: &[usize], value: f32) -> Self {
        Self::from_floats(&[], vec![value]).with_dtype(dtype).view(shape, &vec![0; shape.len()], 0)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as floats.
    pub fn floats(&self) -> Cow<'_, [f32]> {
        match &self.values {
            Values::Floats(values) => Cow::Borrowed(values),
            Values::Ints(values) => values.iter().map(|&value| value as f32).collect(),
        }
    }

    /// The elements as integers, truncated.
    pub fn ints(&self) -> Cow<'_, [i64]> {
        match &self.values {
            Values::Floats(values) => values.iter().map(|&value| value as i64).collect(),
            Values::Ints(values) => Cow::Borrowed(values),
        }
    }

    /// The same elements under another shape. Panics unless it has as many.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        assert_eq!(shape.iter().product::<usize>(), self.len());
        Self { dtype: self.dtype, shape: shape.to_vec(), values: self.values.clone() }
    }

    /// The same values under another dtype, not yet rounded to it.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        let values = match &self.values {
            Values::Floats(values) if dtype == DType::Bool => {
                Values::Ints(Arc::new(values.iter().map(|&value| (value != 0.0).into()).collect()))
            }
            Values::Floats(_) if !dtype.is_float() => Values::Ints(Arc::new(self.ints().into_owned())),
            Values::Ints(_) if dtype.is_float() => Values::Floats(Arc::new(self.floats().into_owned())),
            same => same.clone(),
        };
        Self { dtype, shape: self.shape.clone(), values }
    }

    /// The values rounded to `dtype`.
    pub fn cast(&self, dtype: DType, overflow: Overflow) -> Self {
        let mut tensor = self.with_dtype(dtype);
        match &mut tensor.values {
            Values::Floats(_) if dtype.size() >= 4 => {}
            Values::Floats(values) if dtype == DType::Float16 => {
                bytes::round_to_halves(Arc::make_mut(values).as_mut_slice(), overflow);
            }
            Values::Floats(values) => Arc::make_mut(values).iter_mut().for_each(|v| *v = dtype.round(*v, overflow)),
            Values::Ints(values) => Arc::make_mut(values).iter_mut().for_each(|v| *v = dtype.wrap(*v)),
        }
        tensor
    }

    /// A dense copy of the view that begins at element `start`. Panics if the view leaves the tensor.
    pub fn view(&self, shape: &[usize], strides: &[isize], start: usize) -> Self {
        let values = match &self.values {
            Values::Floats(values) => Values::Floats(Arc::new(walk::read_view(values, shape, strides, start))),
            Values::Ints(values) => Values::Ints(Arc::new(walk::read_view(values, shape, strides, start))),
        };
        Self { dtype: self.dtype, shape: shape.to_vec(), values }
    }

    /// Writes `source` into the view of its shape that begins at element `start`. Panics if the view leaves the tensor.
    pub fn write_view(&mut self, strides: &[isize], start: usize, source: &Self) {
        let shape = source.shape();
        match &mut self.values {
            Values::Floats(v) => walk::write_view(&mut Arc::make_mut(v)[..], shape, strides, start, &source.floats()),
            Values::Ints(v) => walk::write_view(&mut Arc::make_mut(v)[..], shape, strides, start, &source.ints()),
        }
    }

    /// The tensor whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self.clone();
        }
        let strides = walk::dense_strides(&self.shape);
        let (shape, strides): (Vec<_>, Vec<_>) = order.iter().map(|&axis| (self.shape[axis], strides[axis])).unzip();
        self.view(&shape, &strides, 0)
    }

    /// A tensor of `shape` made of the runs of `run` elements that begin at `starts`. Panics if one is out of range.
    pub fn take(&self, shape: &[usize], starts: &[usize], run: usize) -> Self {
        fn runs<T: Copy>(values: &[T], starts: &[usize], run: usize) -> Vec<T> {
            if run == 1 {
                return starts.iter().map(|&start| values[start]).collect();
            }
            starts.iter().map(|&start| &values[start..start + run]).collect::<Vec<_>>().concat()
        }
        let taken = match &self.values {
            Values::Floats(values) => Self::from_floats(shape, runs(values, starts, run)),
            Values::Ints(values) => Self::from_ints(shape, runs(values, starts, run)),
        };
        Self { dtype: self.dtype, ..taken }
    }
}
