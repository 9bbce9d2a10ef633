//! A value of a network, and the operations that have no weights.

use std::fmt;

use jumar_ir::{Arg, DType, Error, TensorType, Value, args, shape};

use super::{Network, Operand};

/// A value of the graph that a [`Network`] is building. [`Network::op`] reaches the ops that have no method here.
///
/// Negative axes count from the end.
#[derive(Clone, Copy)]
#[must_use]
pub struct Tensor<'n> {
    network: &'n Network,
    /// `None` once the network has a fault.
    value: Option<Value>,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            self.network.op(concat!("aten.", stringify!($name)), args![self])
        }
    )*};
}

impl<'n> Tensor<'n> {
    pub(super) fn new(network: &'n Network, value: Option<Value>) -> Self {
        Self { network, value }
    }

    /// The network that it belongs to.
    pub fn network(self) -> &'n Network {
        self.network
    }

    /// The sizes of its axes. After a fault there are none.
    pub fn shape(self) -> Vec<i64> {
        self.ty().shape.to_vec()
    }

    /// The size of one axis. Asking for an axis that it lacks is a fault, and gives 1.
    #[track_caller]
    pub fn size(self, axis: i64) -> i64 {
        let (shape, mut size) = (self.shape(), 1);
        let _ = self.network.build("size", |_| {
            size = shape.get(shape::wrap_axis("axis", axis, shape.len())?).copied().unwrap_or(1);
            self.value_in(self.network)
        });
        size
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    functions! {
        /// The absolute value.
        abs
        /// The same values, through which no gradient flows.
        detach
        /// The exponential.
        exp
        /// The Gaussian error linear unit, without approximation.
        gelu
        /// The natural logarithm.
        log
        /// The rectifier.
        relu
        /// The logistic function.
        sigmoid
        /// `x * sigmoid(x)`.
        silu
        /// The square root.
        sqrt
        /// The hyperbolic tangent.
        tanh
    }

    /// Each element to the power `exponent`.
    #[track_caller]
    pub fn pow(self, exponent: impl Operand) -> Self {
        self.binary("pow", exponent)
    }

    /// The product of matrices, or of batches of them, as by `torch.matmul`.
    #[track_caller]
    pub fn matmul(self, other: Tensor<'_>) -> Self {
        self.binary("matmul", other)
    }

    /// In another dtype.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        self.network.op("aten._to_copy", args![self, dtype])
    }

    /// In another shape, in which one size may be -1.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[i64]>) -> Self {
        self.network.op("aten.view", args![self, shape.as_ref()])
    }

    /// As a matrix with a row for each item of the batch.
    #[track_caller]
    pub fn flatten(self) -> Self {
        self.reshape([self.size(0), -1])
    }

    /// With its axes in `order`.
    #[track_caller]
    pub fn permute(self, order: impl AsRef<[i64]>) -> Self {
        self.network.op("aten.permute", args![self, order.as_ref()])
    }

    /// With two axes swapped.
    #[track_caller]
    pub fn transpose(self, first: i64, second: i64) -> Self {
        self.network.op("aten.transpose", args![self, first, second])
    }

    /// A range along `axis`.
    #[track_caller]
    pub fn slice(self, axis: i64, range: std::ops::Range<i64>) -> Self {
        self.network.op("aten.slice", args![self, axis, range.start, range.end])
    }

    /// This and `others`, joined along `axis`.
    #[track_caller]
    pub fn cat(self, others: &[Tensor<'_>], axis: i64) -> Self {
        self.network.build("cat", |b| {
            let parts =
                [self.value_in(self.network)].into_iter().chain(others.iter().map(|x| x.value_in(self.network)));
            b.op("aten.cat", args![parts.collect::<Result<Vec<_>, _>>()?, axis])
        })
    }

    /// The sum over `axes`, or over all if none is given. With `keep` they stay, with size 1.
    #[track_caller]
    pub fn sum(self, axes: impl AsRef<[i64]>, keep: bool) -> Self {
        self.network.op("aten.sum.dim_IntList", args![self, axes.as_ref(), keep])
    }

    /// The mean over `axes`, or over all if none is given. With `keep` they stay, with size 1.
    #[track_caller]
    pub fn mean(self, axes: impl AsRef<[i64]>, keep: bool) -> Self {
        self.network.op("aten.mean.dim", args![self, axes.as_ref(), keep])
    }

    /// The position of the largest element along `axis`.
    #[track_caller]
    pub fn argmax(self, axis: i64) -> Self {
        self.network.op("aten.argmax", args![self, axis])
    }

    /// The softmax along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: i64) -> Self {
        self.network.op("aten._softmax", args![self, axis, false])
    }

    /// The logarithm of the softmax along `axis`.
    #[track_caller]
    pub fn log_softmax(self, axis: i64) -> Self {
        self.network.op("aten._log_softmax", args![self, axis, false])
    }

    #[track_caller]
    pub(super) fn binary(self, name: &str, other: impl Operand) -> Self {
        self.network.build(name, |b| b.op(&format!("aten.{name}"), args![self, other.argument(self.network)?]))
    }

    pub(super) fn value_in(self, network: &Network) -> Result<Value, Error> {
        let own = self.value.filter(|_| std::ptr::eq(self.network, network));
        own.ok_or_else(|| Error::Invalid("reads a tensor of another network".into()))
    }

    fn ty(self) -> TensorType {
        self.value.map_or(TensorType::new(DType::F32, []), |value| self.network.ty(value))
    }
}

impl From<Tensor<'_>> for Arg {
    fn from(tensor: Tensor<'_>) -> Self {
        tensor.value.into()
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.ty())
    }
}
