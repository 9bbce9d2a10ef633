//! Layers and losses. Their weights have the names, shapes and first values that `torch.nn` gives them.

use jumar_ir::{Arg, args, check, shape};

use super::{Init, Tensor};

const NORM_EPSILON: f64 = 1e-5;
const BATCH_NORM_MOMENTUM: f64 = 0.1;
/// ATen's code for averaging a loss.
const MEAN: i64 = 1;
const IGNORED_LABEL: i64 = -100;

/// The settings of a [convolution](Tensor::conv). Each holds for all spatial axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Conv {
    channels: i64,
    kernel: i64,
    stride: i64,
    padding: i64,
    dilation: i64,
    groups: i64,
    has_bias: bool,
}

impl Conv {
    /// A convolution to `channels` channels, with a bias, stride 1 and no padding.
    pub fn new(channels: i64, kernel: i64) -> Self {
        Self { channels, kernel, stride: 1, padding: 0, dilation: 1, groups: 1, has_bias: true }
    }

    /// Sets the step between windows.
    pub fn stride(self, stride: i64) -> Self {
        Self { stride, ..self }
    }

    /// Sets the number of zeros added on each side.
    pub fn padding(self, padding: i64) -> Self {
        Self { padding, ..self }
    }

    /// Sets the step between the elements of a window.
    pub fn dilation(self, dilation: i64) -> Self {
        Self { dilation, ..self }
    }

    /// Splits the channels into groups that do not meet.
    pub fn groups(self, groups: i64) -> Self {
        Self { groups, ..self }
    }

    /// Leaves out the bias.
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }
}

/// Layers. One called `fc` has the weights `fc.weight` and `fc.bias`, and two layers of one name share them.
impl Tensor<'_> {
    /// `nn.Linear` along the last axis.
    #[track_caller]
    pub fn linear(self, name: &str, features: i64) -> Self {
        self.project(name, features, true)
    }

    /// `nn.Linear` with `bias=False`.
    #[track_caller]
    pub fn linear_without_bias(self, name: &str, features: i64) -> Self {
        self.project(name, features, false)
    }

    /// `nn.Conv1d`, `nn.Conv2d` or `nn.Conv3d`, as the rank calls for.
    #[track_caller]
    pub fn conv(self, name: &str, conv: Conv) -> Self {
        let _layer = self.network().enter_layer(name);
        let (channels, shape) = (self.size(1), self.shape());
        let checked = self.network().build(name, |_| {
            check!(conv.groups > 0 && channels % conv.groups == 0, "groups", "must divide {channels} channels");
            check!((3..=5).contains(&shape.len()), "self", "must have 3 to 5 axes, not the shape {shape:?}");
            self.value_in(self.network())
        });
        let each = |setting: i64| vec![setting; shape.len().saturating_sub(2)];
        let filter = [vec![conv.channels, channels / conv.groups.max(1)], each(conv.kernel)].concat();
        let (weight, bias) = self.weight_and_bias(name, &filter, conv.has_bias);
        let [stride, padding, dilation] = [conv.stride, conv.padding, conv.dilation].map(each);
        let args = args![checked, weight, bias, stride, padding, dilation, false, each(0), conv.groups];
        self.network().op("aten.convolution", args)
    }

    /// `nn.BatchNorm1d`, `nn.BatchNorm2d` or `nn.BatchNorm3d`, with the buffers `running_mean` and `running_var`.
    #[track_caller]
    pub fn batch_norm(self, name: &str) -> Self {
        let _layer = self.network().enter_layer(name);
        let (net, channels) = (self.network(), self.size(1));
        let (weight, bias) = self.scale_and_shift(name, channels);
        let (mean_name, variance_name) = (format!("{name}.running_mean"), format!("{name}.running_var"));
        let mean = net.buffer(&mean_name, [channels], Init::Constant(0.0));
        let variance = net.buffer(&variance_name, [channels], Init::Constant(1.0));
        if !net.is_training() {
            let args = args![self, weight, bias, mean, variance, BATCH_NORM_MOMENTUM, NORM_EPSILON];
            return net.op("aten._native_batch_norm_legit_no_training", args);
        }
        let args = args![self, weight, bias, mean, variance, true, BATCH_NORM_MOMENTUM, NORM_EPSILON];
        let [normalized, _, _, mean, variance] = net.results("aten._native_batch_norm_legit_functional", args);
        net.assign(&mean_name, mean);
        net.assign(&variance_name, variance);
        normalized
    }

    /// `nn.LayerNorm` along the last axis.
    #[track_caller]
    pub fn layer_norm(self, name: &str) -> Self {
        let _layer = self.network().enter_layer(name);
        let features = self.size(-1);
        let (weight, bias) = self.scale_and_shift(name, features);
        self.network().op("aten.native_layer_norm", args![self, [features], weight, bias, NORM_EPSILON])
    }

    /// `nn.Embedding`: for each of these indices, a row of a table.
    #[track_caller]
    pub fn embedding(self, name: &str, rows: i64, features: i64) -> Self {
        let _layer = self.network().enter_layer(name);
        let table = self.network().parameter(&format!("{name}.weight"), [rows, features], Init::Normal(1.0));
        self.network().op("aten.embedding", args![table, self])
    }

    /// `nn.Dropout`, which does nothing in a network for inference.
    #[track_caller]
    pub fn dropout(self, probability: f64) -> Self {
        if self.network().is_training() {
            self.network().op("aten.native_dropout", args![self, probability, true])
        } else {
            self
        }
    }

    /// `nn.MaxPool2d`.
    #[track_caller]
    pub fn max_pool2d(self, kernel: i64, stride: i64, padding: i64) -> Self {
        self.network().op("aten.max_pool2d_with_indices", args![self, [kernel; 2], [stride; 2], [padding; 2]])
    }

    /// `nn.AvgPool2d`.
    #[track_caller]
    pub fn avg_pool2d(self, kernel: i64, stride: i64, padding: i64) -> Self {
        self.network().op("aten.avg_pool2d", args![self, [kernel; 2], [stride; 2], [padding; 2]])
    }

    #[track_caller]
    fn project(self, name: &str, features: i64, has_bias: bool) -> Self {
        let _layer = self.network().enter_layer(name);
        let (depth, mut shape) = (self.size(-1), self.shape());
        let (weight, bias) = self.weight_and_bias(name, &[features, depth], has_bias);
        let rows = self.reshape([-1, depth]);
        shape.pop();
        shape.push(features);
        self.network().op("prim.matmul", args![rows, weight, bias; transpose_right = true]).reshape(shape)
    }

    #[track_caller]
    fn weight_and_bias(self, name: &str, shape: &[i64], has_bias: bool) -> (Self, Arg) {
        let (net, fan_in) = (self.network(), shape::numel(&shape[1..]));
        let init = Init::Uniform(if fan_in > 0 { (fan_in as f32).sqrt().recip() } else { 0.0 });
        let dtype = self.dtype();
        let _ = net.build(name, |_| {
            check!(dtype.is_float(), "self", "must hold floats, not {dtype}");
            self.value_in(net)
        });
        let weight = net.parameter(&format!("{name}.weight"), shape, init).cast(dtype);
        if !has_bias {
            return (weight, Arg::None);
        }
        (weight, net.parameter(&format!("{name}.bias"), [shape[0]], init).cast(dtype).into())
    }

    #[track_caller]
    fn scale_and_shift(self, name: &str, size: i64) -> (Self, Self) {
        let scale = self.network().parameter(&format!("{name}.weight"), [size], Init::Constant(1.0));
        (scale, self.network().parameter(&format!("{name}.bias"), [size], Init::Constant(0.0)))
    }
}

/// Losses, each averaged over the batch.
impl Tensor<'_> {
    /// The cross entropy between logits of shape `[batch, classes]` and int64 labels. A label of -100 is left out.
    #[track_caller]
    pub fn cross_entropy(self, labels: Tensor<'_>) -> Self {
        let log_probabilities = self.log_softmax(1);
        self.network().build("cross_entropy", |b| {
            let labels = labels.value_in(self.network())?;
            b.op("aten.nll_loss_forward", args![log_probabilities, labels, Arg::None, MEAN, IGNORED_LABEL])
        })
    }

    /// The cross entropy between the sigmoid of these logits and probabilities of the same shape.
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(self, target: Tensor<'_>) -> Self {
        self.binary("binary_cross_entropy_with_logits", target)
    }

    /// The mean of the squared differences.
    #[track_caller]
    pub fn mse_loss(self, target: Tensor<'_>) -> Self {
        self.binary("mse_loss", target)
    }
}
