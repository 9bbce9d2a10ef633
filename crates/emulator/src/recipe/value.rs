//! A tensor inside an aclnn call: a strided view of an argument, a temporary or a constant.

use std::fmt;
use std::ops::Range;

use jumar_acl::Format;

use crate::catalog::Layout;
use crate::command::{compact, layout_of};
use crate::layout::{Blocking, lanes};
use crate::tensor::walk::dense_strides;
use crate::tensor::{DType, Tensor};

#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// The storage of one of the call's tensors, counted through its lists.
    Argument(usize),
    Temporary(usize),
    Host(Tensor),
}

/// Its views cost nothing. A kernel that cannot follow their strides has them copied first.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In elements, and never negative. A value in a blocked format is dense.
    pub strides: Vec<isize>,
    /// In bytes.
    pub offset: usize,
    pub format: Format,
    pub place: Place,
}

impl Value {
    pub fn new(dtype: DType, shape: &[usize], place: Place) -> Self {
        Self { dtype, shape: shape.to_vec(), strides: dense_strides(shape), offset: 0, format: Format::ND, place }
    }

    /// A constant that the host passes along with the kernel.
    pub fn host(tensor: Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape(), Place::Host(tensor.clone()))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_blocked(&self) -> bool {
        layout_of(self.format) != Layout::Plain
    }

    pub fn blocking(&self) -> Option<Blocking> {
        Blocking::new(layout_of(self.format), &self.shape, lanes(self.dtype))
    }

    /// The size and the stride of each axis.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.iter().zip(&self.strides).map(|(&size, &stride)| (size, stride as usize))
    }

    pub fn is_dense(&self) -> bool {
        let mut long_axes = self.axes().rev().filter(|(size, _)| *size != 1);
        self.is_empty() || long_axes.try_fold(1, |run, (size, stride)| (stride == run).then(|| run * size)).is_some()
    }

    /// The bytes that a kernel moves to read it: padding counts, and a broadcast element counts once.
    pub fn bytes(&self) -> usize {
        let elements: usize = match self.blocking() {
            Some(blocking) => blocking.storage_shape.iter().product(),
            None => self.axes().map(|(size, stride)| if stride == 0 { size.min(1) } else { size }).product(),
        };
        elements * self.dtype.size()
    }

    /// From its first byte to its last, in its place.
    pub fn extent(&self) -> Range<usize> {
        let bytes = match self.is_dense() {
            true => self.bytes(),
            false => (1 + self.axes().map(|(size, stride)| (size - 1) * stride).sum::<usize>()) * self.dtype.size(),
        };
        self.offset..self.offset + bytes
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { shape, strides, ..self.clone() }
    }

    /// The view with two axes swapped.
    pub fn swapped(&self, first: usize, second: usize) -> Self {
        let mut order: Vec<_> = (0..self.rank()).collect();
        order.swap(first, second);
        self.permuted(&order)
    }

    /// The view of `len` elements along `axis`, from `start`.
    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Self {
        assert!(start + len <= self.shape[axis], "the view leaves its tensor");
        let mut view = self.clone();
        view.shape[axis] = len;
        view.offset += start * self.strides[axis] as usize * self.dtype.size();
        view
    }

    /// The view with a new axis of one element.
    pub fn unsqueezed(&self, axis: usize) -> Self {
        let mut view = self.clone();
        view.shape.insert(axis, 1);
        view.strides.insert(axis, 1);
        view
    }

    /// The view of the matrices in its last two axes, transposed.
    pub fn transposed(&self) -> Self {
        self.swapped(self.rank() - 2, self.rank() - 1)
    }

    /// The view of the elements whose indices are all equal.
    pub fn diagonal(&self) -> Self {
        let len = self.shape.iter().copied().min().unwrap_or(1);
        Self { shape: vec![len], strides: vec![self.strides.iter().sum()], ..self.clone() }
    }

    /// The view that repeats it to `shape`, if it broadcasts to that.
    pub fn expanded(&self, shape: &[usize]) -> Option<Self> {
        let mut strides = vec![0; shape.len().checked_sub(self.rank())?];
        for ((size, stride), &wanted) in self.axes().zip(&shape[strides.len()..]) {
            strides.push(if size == wanted { stride as isize } else { (size == 1).then_some(0)? });
        }
        Some(Self { shape: shape.to_vec(), strides, ..self.clone() })
    }

    /// The first bytes of a dense value, as another dtype and shape, if it has that many.
    pub fn reinterpreted(&self, dtype: DType, shape: &[usize]) -> Option<Self> {
        let view = Self { offset: self.offset, ..Self::new(dtype, shape, self.place.clone()) };
        (self.is_dense() && view.bytes() <= self.bytes()).then_some(view)
    }
}

/// Strides and the offset are shown only where they say something.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{:?}", self.dtype, compact(&self.shape), self.format)?;
        if !self.is_dense() {
            write!(f, "/{}", compact(&self.strides))?;
        }
        if self.offset > 0 {
            write!(f, "+{}", self.offset / self.dtype.size())?;
        }
        Ok(())
    }
}
