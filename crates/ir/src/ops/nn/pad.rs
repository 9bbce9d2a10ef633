//! Padding by a constant, by repeating the edge and by reflection. A negative padding crops.

use super::arguments::{LARGEST_ATTRIBUTE, batched_shape, typed};
use super::taps::{self, Taps};
use crate::facts::Autocast;
use crate::gradient::{Gradients, Site};
use crate::ops::axes;
use crate::{Builder, Call, Graph, Literal, OpDef, Result, Scalar, Shape, Types, Value, args, check, shape};

/// The forward and backward signatures, the vendor's name for the mode, and the number of padded axes.
macro_rules! mode {
    ($name:literal, $mode:literal, $axes:literal) => {
        [
            OpDef::composite(concat!("aten.", $name, "(Tensor self, int[] padding)"), |b, call| {
                forward(b, call, $mode, $axes)
            }),
            OpDef::composite(
                concat!("aten.", $name, "_backward(Tensor grad_output, Tensor self, int[] padding)"),
                |b, call| backward(b, call, $mode, $axes),
            )
            .backward(),
        ]
    };
}

pub(super) fn definitions() -> Vec<OpDef> {
    let mut definitions = vec![
        OpDef::composite("aten.constant_pad_nd(Tensor self, int[] pad, Scalar value=0)", |b, call| {
            let padding = Padding::from_last_axis(call, "pad", &b.shape(call.operand()))?;
            let fits = padding.axes().all(|(size, before, after)| size + before.min(0) + after.min(0) >= 0);
            check!(fits, "pad", "is {:?}, which crops more than {:?}", call.ints("pad"), padding.input);
            padding.apply(b, call.operand(), args![; value = call.scalar("value")])
        }),
        // `paddings` holds what comes before and after each axis, from the first on, and none is negative.
        OpDef::primitive(
            "prim.pad(Tensor self, int[] paddings, str mode=\"constant\", Scalar value=0)",
            |g, call| {
                Ok(g.ty(call.operand()).with_shape(Padding::of_primitive(call, g.shape(call.operand()))?.output()))
            },
            lower,
        )
        .gradients(gradients)
        .autocast(Autocast::FollowFirst)
        .follows_neighbours(),
        OpDef::primitive(
            "prim.pad_backward(Tensor grad_output, int[] paddings, str mode)",
            |g, call| Ok(g.ty(call.operand()).with_shape(Padding::of_backward(g, call)?.input)),
            lower_backward,
        )
        .backward()
        .follows_neighbours(),
    ];
    let modes = [
        mode!("replication_pad1d", "edge", 1),
        mode!("replication_pad2d", "edge", 2),
        mode!("replication_pad3d", "edge", 3),
        mode!("reflection_pad1d", "reflect", 1),
        mode!("reflection_pad2d", "reflect", 2),
        mode!("reflection_pad3d", "reflect", 3),
    ];
    definitions.extend(modes.into_iter().flatten());
    definitions
}

struct Padding {
    input: Shape,
    /// Before and after each axis, from the first on.
    amounts: Shape,
}

impl Padding {
    /// Reads PyTorch's list, which starts at the last axis and may stop early.
    fn from_last_axis(call: &Call, name: &str, input: &[i64]) -> Result<Self> {
        let (given, most) = (call.ints(name), 2 * input.len());
        check!(given.len() % 2 == 0 && given.len() <= most, name, "must be at most {} pairs, not {given:?}", most / 2);
        let in_range = |amount: &i64| (-LARGEST_ATTRIBUTE..=LARGEST_ATTRIBUTE).contains(amount);
        check!(given.iter().all(in_range), name, "must be below 2^31, not {given:?}");
        let amounts = std::iter::repeat_n(0, most - given.len()).chain(given.rchunks(2).flatten().copied()).collect();
        Ok(Self { input: input.into(), amounts })
    }

    fn of_mode(g: &Graph, call: &Call, mode: &str, axes: usize) -> Result<Self> {
        let (input, given) = (g.shape(call.tensor("self")), call.ints("padding"));
        batched_shape("self", &input, axes)?;
        check!(given.len() == 2 * axes, "padding", "must have {} entries, not {given:?}", 2 * axes);
        let padding = Self::from_last_axis(call, "padding", &input)?;
        let leaves_some = padding.output()[input.len() - axes..].iter().all(|&size| size > 0);
        check!(leaves_some, "padding", "is {given:?}, which leaves nothing of {input:?}");
        padding.check_reach("padding", mode)?;
        Ok(padding)
    }

    fn of_primitive(call: &Call, input: Shape) -> Result<Self> {
        let (amounts, mode) = (call.ints("paddings"), call.str("mode"));
        let fits = amounts.len() == 2 * input.len() && amounts.iter().all(|n| (0..=LARGEST_ATTRIBUTE).contains(n));
        check!(fits, "paddings", "must be two amounts in [0, 2^31) for each axis of {input:?}, not {amounts:?}");
        check!(["constant", "edge", "reflect"].contains(&mode), "mode", "must be constant, edge or reflect");
        let padding = Self { input, amounts };
        padding.check_reach("paddings", mode)?;
        Ok(padding)
    }

    fn of_backward(g: &Graph, call: &Call) -> Result<Self> {
        let (output, amounts) = (g.shape(call.operand()), call.ints("paddings"));
        check!(call.str("mode") != "constant", "mode", "must be edge or reflect");
        let unpadded = |(size, pair): (&i64, &[i64])| pair.iter().fold(*size, |size, &n| size.saturating_sub(n));
        check!(amounts.len() == 2 * output.len(), "paddings", "must have two entries for each axis of {output:?}");
        Self::of_primitive(call, output.iter().zip(amounts.chunks(2)).map(unpadded).collect())
    }

    fn check_reach(&self, name: &str, mode: &str) -> Result<()> {
        for (size, before, after) in self.axes().filter(|&(_, before, after)| before.max(after) > 0) {
            let reach = before.max(after);
            check!(mode != "reflect" || reach < size, name, "must be below the size {size} to reflect, not {reach}");
            check!(mode != "edge" || size > 0, name, "has no edge to repeat in {:?}", self.input);
        }
        Ok(())
    }

    /// The size of each axis, and its padding before and after.
    fn axes(&self) -> impl Iterator<Item = (i64, i64, i64)> {
        self.input.iter().zip(self.amounts.chunks(2)).map(|(&size, pair)| (size, pair[0], pair[1]))
    }

    fn output(&self) -> Shape {
        self.axes().map(|(size, before, after)| size + before + after).collect()
    }

    /// The amounts of the last `axes` in PyTorch's order, which is also aclnn's.
    fn last_axes_first(&self, axes: usize) -> Shape {
        self.amounts.rchunks(2).take(axes).flatten().copied().collect()
    }

    /// The amounts with the negative ones taken as zero, or none if nothing is added.
    fn added(&self) -> Option<Shape> {
        self.amounts
            .iter()
            .any(|&amount| amount > 0)
            .then(|| self.amounts.iter().map(|&amount| amount.max(0)).collect())
    }

    /// Pads before it crops, because a reflection may read what the other side crops.
    fn apply(&self, b: &mut Builder, mut x: Value, mut mode: crate::Args) -> Result<Value> {
        if let Some(added) = self.added() {
            mode.positional = vec![x.into(), added.into()];
            x = b.op("prim.pad", mode)?;
        }
        for (axis, (_, before, after)) in
            self.axes().enumerate().filter(|(_, (_, before, after))| *before.min(after) < 0)
        {
            x = b.slice(x, axis, -before.min(0), b.shape(x)[axis] + after.min(0))?;
        }
        Ok(x)
    }

    /// The vendor's modes other than `constant` pad the last two axes of four.
    fn on_planes(&self) -> Option<Self> {
        let leading = self.input.len().saturating_sub(2);
        let outer = shape::with_rank(&self.input[..leading], 2);
        let (batch, channels) = outer.split_at(outer.len() - 1);
        let plane = shape::with_rank(&self.input[leading..], 2);
        let mut amounts = Shape::from(&self.amounts[2 * leading..]);
        amounts.insert_many(0, std::iter::repeat_n(0, 8 - amounts.len()));
        let input = [shape::numel(batch), channels[0], plane[0], plane[1]][..].into();
        self.amounts[..2 * leading].iter().all(|&amount| amount == 0).then_some(Self { input, amounts })
    }

    fn taps(&self, mode: &str) -> Result<Vec<Taps>> {
        let along = |(size, before, after): (i64, i64, i64)| {
            Taps::new(size, size + before + after, 1, |place| {
                let (at, last) = (place - before, size - 1);
                vec![(if mode == "edge" { at.clamp(0, last) } else { last - (last - at.abs()).abs() }, 1.0)]
            })
        };
        self.axes().skip_while(|&(_, before, after)| before + after == 0).map(along).collect()
    }
}

fn forward(b: &mut Builder, call: &Call, mode: &str, axes: usize) -> Result<Value> {
    Padding::of_mode(b, call, mode, axes)?.apply(b, call.operand(), args![; mode = mode])
}

fn backward(b: &mut Builder, call: &Call, mode: &str, axes: usize) -> Result<Value> {
    let padding = Padding::of_mode(b, call, mode, axes)?;
    let grad = typed(b, call, "grad_output", &b.ty(call.tensor("self")).with_shape(padding.output()))?;
    let cropped = Padding { input: padding.output(), amounts: padding.amounts.iter().map(|&n| -n.min(0)).collect() };
    let grad = cropped.apply(b, grad, args![])?;
    padding.added().map_or(Ok(grad), |added| b.op("prim.pad_backward", args![grad, added, mode]))
}

fn gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    if s.str("mode") != "constant" {
        return s.backward("prim.pad_backward", args![s.grad()]);
    }
    let crops: Shape = s.ints("paddings").rchunks(2).flatten().map(|amount| -amount).collect();
    vec![s.grad().with("constant_pad_nd", crops)]
}

fn lower(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let (x, mode, ty) = (call.operand(), call.str("mode"), &types[0]);
    let (padding, value) = (Padding::of_primitive(call, b.shape(x))?, call.scalar("value"));
    if mode == "constant" {
        return if b.ty(x).numel() == 0 { b.full(&ty.shape, value, ty.dtype) } else { surround(b, x, &padding, value) };
    }
    let Some(planes) = padding.on_planes() else { return taps::resample(b, x, &padding.taps(mode)?) };
    let (x, padded) = (b.reshape(x, &planes.input)?, ty.with_shape(planes.output()));
    let y = match mode {
        "edge" if b.uses_aclnn() => b.ascend("aclnnReplicationPad2d", args![x, planes.last_axes_first(2)], &padded)?,
        _ if b.uses_aclnn() => b.ascend("aclnnReflectionPad2d", args![x, planes.last_axes_first(2)], &padded)?,
        "edge" => b.ascend("PadV3", pad_arguments(b, x, &planes, mode, value), &padded)?,
        _ => b.ascend(
            "MirrorPad",
            args![x, Literal::new(crate::DType::I32, [4, 2], planes.amounts)?; mode = "REFLECT"],
            &padded,
        )?,
    };
    b.reshape(y, &ty.shape)
}

fn pad_arguments(g: &Graph, x: Value, padding: &Padding, mode: &str, value: Scalar) -> crate::Args {
    args![x, &padding.amounts, Literal::scalar(g.dtype(x), value); mode = mode, paddings_contiguous = true]
}

/// Pads with a constant. For int64, which only the AI CPU pads, the margins are joined on instead.
fn surround(b: &mut Builder, mut x: Value, padding: &Padding, value: Scalar) -> Result<Value> {
    let (args, ty) = (pad_arguments(b, x, padding, "constant", value), b.ty(x).with_shape(padding.output()));
    if b.uses_aclnn() && ty.rank() <= axes::DEVICE_RANK {
        return b.ascend(
            "aclnnConstantPadNd",
            args![x, padding.last_axes_first(ty.rank()), value.rounded_to(ty.dtype)],
            &ty,
        );
    }
    if b.runs_on_core("PadV3", args.clone(), std::slice::from_ref(&ty)) {
        return b.ascend("PadV3", args, &ty);
    }
    for (axis, (_, before, after)) in padding.axes().enumerate().filter(|(_, (_, before, after))| before + after > 0) {
        let mut margin = |size| b.full(axes::resized(&b.shape(x), axis, size), value, ty.dtype);
        let parts = [margin(before)?, x, margin(after)?];
        x = b.cat(&parts, axis)?;
    }
    Ok(x)
}

fn lower_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let (grad, mode, padding) = (call.operand(), call.str("mode"), Padding::of_backward(b, call)?);
    if let Some(planes) = padding.on_planes() {
        let (grad, ty) = (b.reshape(grad, planes.output())?, types[0].with_shape(&planes.input));
        let pads_less_than_size = planes.axes().all(|(size, before, after)| before.max(after) < size);
        if b.uses_aclnn() && ty.dtype.is_float() && pads_less_than_size {
            let function =
                if mode == "edge" { "aclnnReplicationPad2dBackward" } else { "aclnnReflectionPad2dBackward" };
            let input = b.stand_in(&ty, grad)?;
            let y = b.ascend(function, args![grad, input, planes.last_axes_first(2)], &ty)?;
            return b.reshape(y, &types[0].shape);
        }
        let args = args![grad, planes.amounts; mode = mode, paddings_contiguous = true];
        if !b.uses_aclnn() && b.runs_on_core("PadV3Grad", args.clone(), std::slice::from_ref(&ty)) {
            let y = b.ascend("PadV3Grad", args, &ty)?;
            return b.reshape(y, &types[0].shape);
        }
    }
    taps::resample_backward(b, grad, &padding.taps(mode)?)
}
