//! Average pooling.

use super::arguments::{batched, batched_shape, floating, joined, typed, unbatched};
use super::max_pool::{pooled, within_limits};
use super::taps::{self, Taps};
use super::window::{Window, channels_first};
use crate::facts::Autocast;
use crate::{Args, Builder, Call, DType, Graph, OpDef, Result, Shape, TensorType, Types, Value, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.avg_pool2d(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
             bool ceil_mode=false, bool count_include_pad=true, int? divisor_override)",
            |b, call| forward(b, call, 2),
        ),
        OpDef::composite(
            "aten.avg_pool3d(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
             bool ceil_mode=false, bool count_include_pad=true, int? divisor_override)",
            |b, call| forward(b, call, 3),
        ),
        OpDef::composite(
            "aten.avg_pool2d_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, \
             int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override)",
            |b, call| backward(b, call, 2),
        )
        .backward(),
        OpDef::composite(
            "aten.avg_pool3d_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, \
             int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override)",
            |b, call| backward(b, call, 3),
        )
        .backward(),
        OpDef::primitive(
            "prim.avg_pool(Tensor self, int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, \
             bool count_include_pad=true, int? divisor_override)",
            |g, call| Pool::new(call, g.ty(floating(g, call, "self")?)).and(Ok(pooled(g, call)?.1)),
            lower,
        )
        .gradients(|s| s.backward("prim.avg_pool_backward", args![s.grad(), s.x().shape()]))
        .autocast(Autocast::FollowFirst)
        .prefers_aclop(),
        OpDef::primitive(
            "prim.avg_pool_backward(Tensor grad_output, int[] input_size, int[] kernel_size, int[] stride, \
             int[] padding, bool ceil_mode, bool count_include_pad=true, int? divisor_override)",
            |g, call| Ok(Pool::of_backward(g, call)?.input),
            lower_backward,
        )
        .backward()
        .prefers_aclop(),
    ]
}

fn with_divisor(call: &Call, x: Value) -> Args {
    args![x; count_include_pad = call.arg("count_include_pad"), divisor_override = call.arg("divisor_override")]
}

fn forward(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let x = batched(b, call, "self", axes)?;
    let pool = Pool::new(call, b.ty(x))?;
    let y = if pool.is_global() {
        b.op("aten.mean.dim", args![x, (2..axes as i64 + 2).collect::<Shape>(), true])?
    } else {
        b.op("prim.avg_pool", pool.window.with_pool_args(with_divisor(call, x)))?
    };
    unbatched(b, y, call.operand())
}

fn backward(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let input = b.ty(call.tensor("self")).clone();
    let pool = Pool::new(call, &input.with_shape(batched_shape("self", &input.shape, axes)?))?;
    typed(b, call, "grad_output", &input.with_shape(&pool.output.shape[axes + 2 - input.rank()..]))?;
    if pool.is_global() {
        let share = b.div(call.operand(), shape::numel(&pool.window.kernel))?;
        return b.expand(share, input.shape);
    }
    let mut args = with_divisor(call, batched(b, call, "grad_output", axes)?);
    args.positional.push(pool.input.shape.into());
    let input_grad = b.op("prim.avg_pool_backward", pool.window.with_pool_args(args))?;
    b.reshape(input_grad, input.shape)
}

struct Pool {
    input: TensorType,
    output: TensorType,
    window: Window,
    counts_padding: bool,
    divisor: Option<i64>,
}

/// The kernel that can run a pool.
enum Kernel {
    /// Float16 on the cube unit.
    Planar,
    /// Any dtype on the 910B, where a plane counts as a volume one element deep. Float16 volumes on the 910A.
    Volumetric,
    /// aclnn's, for planes or for volumes.
    Function,
}

impl Pool {
    fn new(call: &Call, input: &TensorType) -> Result<Self> {
        check!((4..=5).contains(&input.rank()), "self", "must have 4 or 5 axes, but is {input}");
        let (window, divisor) =
            (Window::of_pool(call, &input.shape[2..])?, call.optional("divisor_override", Call::int));
        check!(divisor != Some(0), "divisor_override", "must not be zero");
        let output = input.with_shape(joined(&input.shape[..2], &window.places("kernel_size", &input.shape[2..])?));
        Ok(Self { input: input.clone(), output, window, counts_padding: call.flag("count_include_pad"), divisor })
    }

    fn of_backward(g: &Graph, call: &Call) -> Result<Self> {
        let input = g.ty(floating(g, call, "grad_output")?).with_shape(call.ints("input_size"));
        input.check_limits()?;
        let pool = Self::new(call, &input)?;
        typed(g, call, "grad_output", &pool.output)?;
        Ok(pool)
    }

    fn is_padded(&self) -> bool {
        self.window.padding.iter().any(|&padding| padding > 0)
    }

    fn is_global(&self) -> bool {
        self.window.kernel[..] == self.input.shape[2..] && !self.is_padded() && self.divisor.is_none()
    }

    /// Windows that hang over the padding are left to gathering, since the vendor does not say how it counts them.
    fn kernel(&self, b: &Builder) -> Option<Kernel> {
        let has_divisor = self.divisor.is_none_or(|divisor| (1..=255).contains(&divisor));
        let is_half = self.input.dtype == DType::F16;
        if !within_limits(&self.window) || self.window.ceil_mode || !has_divisor {
            None
        } else if b.uses_aclnn() {
            let is_within_input =
                self.window.kernel.iter().zip(&self.input.shape[2..]).all(|(kernel, size)| kernel <= size);
            is_within_input.then_some(Kernel::Function)
        } else if is_half && self.input.rank() == 4 {
            Some(Kernel::Planar)
        } else {
            (is_half || b.target().chip.capabilities().pools_every_float).then_some(Kernel::Volumetric)
        }
    }

    /// Adds aclnn's function for planes or the one for volumes. It takes zero for no divisor.
    fn issue(&self, b: &mut Builder, functions: [&str; 2], mut args: Args, ty: &TensorType) -> Result<Value> {
        let Window { kernel, stride, padding, .. } = &self.window;
        args.positional
            .extend(args![kernel, stride, padding, false, self.counts_padding, self.divisor.unwrap_or(0)].positional);
        b.ascend(functions[self.input.rank() - 4], args, ty)
    }

    fn with_planar_attributes(&self, mut args: Args) -> Args {
        let (window, exclusive) = (&self.window, !self.counts_padding || !self.is_padded());
        let attributes = args![;
            ksize = channels_first(&window.kernel), strides = channels_first(&window.stride),
            padding_mode = "CALCULATED", pads = window.pads(), data_format = "NCHW", exclusive = exclusive,
        ];
        args.named.extend(attributes.named);
        args
    }

    fn with_volumetric_attributes(&self, mut args: Args) -> Args {
        let mut pads = self.window.pads();
        pads.insert_many(0, std::iter::repeat_n(0, 6 - pads.len()));
        let attributes = args![;
            ksize = shape::with_rank(&self.window.kernel, 5), strides = shape::with_rank(&self.window.stride, 5),
            pads = pads, count_include_pad = self.counts_padding, divisor_override = self.divisor,
            data_format = "NCDHW",
        ];
        args.named.extend(attributes.named);
        args
    }

    /// The divisor of a window is a product over the axes. An override goes to the first.
    fn taps(&self) -> Result<Vec<Taps>> {
        let along = |(axis, &size): (usize, &i64)| {
            let margin = if self.counts_padding { self.window.padding[axis] } else { 0 };
            Taps::new(size, self.output.shape[axis + 2], self.window.kernel[axis], |place| {
                let within = |margin: i64| {
                    self.window.covered(axis, place).filter(move |at| (-margin..size + margin).contains(at))
                };
                let divisor = match self.divisor {
                    Some(divisor) if axis == 0 => divisor,
                    Some(_) => 1,
                    None => within(margin).count() as i64,
                };
                within(0).map(|at| (at, 1.0 / divisor as f64)).collect()
            })
        };
        self.input.shape[2..].iter().enumerate().map(along).collect()
    }
}

fn as_volume(ty: &TensorType) -> TensorType {
    ty.with_shape(joined(&ty.shape[..2], &shape::with_rank(&ty.shape[2..], 3)))
}

fn lower(b: &mut Builder, call: &Call, _: &Types) -> Result<Value> {
    let (x, pool) = (call.operand(), Pool::new(call, b.ty(call.operand()))?);
    match pool.kernel(b) {
        Some(Kernel::Planar) => {
            b.ascend("AvgPoolV2", pool.with_planar_attributes(args![x; divisor_override = pool.divisor]), &pool.output)
        }
        Some(Kernel::Volumetric) => {
            let volume = b.reshape(x, as_volume(&pool.input).shape)?;
            let y = b.ascend("AvgPool3D", pool.with_volumetric_attributes(args![volume]), &as_volume(&pool.output))?;
            b.reshape(y, pool.output.shape)
        }
        Some(Kernel::Function) => pool.issue(b, ["aclnnAvgPool2d", "aclnnAvgPool3d"], args![x], &pool.output),
        None => taps::resample(b, x, &pool.taps()?),
    }
}

fn lower_backward(b: &mut Builder, call: &Call, _: &Types) -> Result<Value> {
    let (grad, pool) = (call.operand(), Pool::of_backward(b, call)?);
    match pool.kernel(b) {
        Some(Kernel::Planar) if pool.divisor.is_none() => {
            b.ascend("AvgPoolV2Grad", pool.with_planar_attributes(args![&pool.input.shape, grad]), &pool.input)
        }
        Some(Kernel::Volumetric) => {
            let (input, grad) = (as_volume(&pool.input), b.reshape(grad, as_volume(&pool.output).shape)?);
            let y = b.ascend("AvgPool3DGrad", pool.with_volumetric_attributes(args![&input.shape, grad]), &input)?;
            b.reshape(y, pool.input.shape)
        }
        Some(Kernel::Function) => {
            let input = b.stand_in(&pool.input, grad)?;
            pool.issue(b, ["aclnnAvgPool2dBackward", "aclnnAvgPool3dBackward"], args![grad, input], &pool.input)
        }
        _ => taps::resample_backward(b, grad, &pool.taps()?),
    }
}
