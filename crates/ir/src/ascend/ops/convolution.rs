//! Convolutions and their gradients.

use super::prelude::*;
use super::window::{Window, entries, spatial};

const PLANAR: &str = "aten.convolution(%map, %filter, {%channels,none}, padding=[1])";
const PLANAR_BACKWARD: &str = "%dx, %dw, %db = aten.convolution_backward(%map2, %map, %filter, [18], [1], [1], [1], false, [0], 1, [true, true, true])";
const GROUPED_BACKWARD: &str = "%dx, %dw, _ = aten.convolution_backward(%map2, %map, %grouped, none, [1], [1], [1], false, [0], 2, [true, true, false])";
const DEPTHWISE_BACKWARD: &str = "%dx, %dw, _ = \
    aten.convolution_backward(%map2, %map, %depthwise, none, [1], [1], [1], false, [0], 18, [true, true, false])";
const VOLUME_BACKWARD: &str = "%dx, %dw, _ = \
    aten.convolution_backward(%volume2, %volume, %cube, none, [1], [1], [1], false, [0], 1, [true, true, false])";

pub(super) fn definitions() -> Vec<VendorOp> {
    use Kind::{Depthwise, Planar, Volumetric};
    let with_rule = |rule, op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).family(Family::Convolution).formats(rule, PaddingRule::Sums)
    };
    let dense = |op_type, shapes: ShapeRule| with_rule(FormatRule::Convolution, op_type, shapes);
    let depthwise = |op_type, shapes: ShapeRule| with_rule(FormatRule::Depthwise, op_type, shapes);
    vec![
        dense("Conv2D", |c| Planar.forward(c))
            .cube_work(|c| Planar.forward_work(c))
            .sample(PLANAR)
            .sample("aten.convolution(%map, %grouped, none, padding=[1], groups=2)"),
        dense("Conv2DBackpropInput", |c| Planar.input_grad(c))
            .cube_work(|c| Planar.spreading_work(c, "out_backprop"))
            .sample(PLANAR_BACKWARD)
            .sample(GROUPED_BACKWARD),
        dense("Conv2DBackpropFilter", |c| Planar.filter_grad(c, "x"))
            .cube_work(|c| Planar.filter_grad_work(c))
            .sample(PLANAR_BACKWARD)
            .sample(GROUPED_BACKWARD),
        dense("Conv2DTranspose", |c| Planar.transposed(c))
            .cube_work(|c| Planar.spreading_work(c, "x"))
            .sample("aten.convolution(%map, %filter, {%channels,none}, padding=[1], transposed=true)"),
        dense("Conv3D", |c| Volumetric.forward(c))
            .cube_work(|c| Volumetric.forward_work(c))
            .sample("aten.convolution(%volume, %cube, {%channels,none}, padding=[1])"),
        dense("Conv3DBackpropInput", |c| Volumetric.input_grad(c))
            .cube_work(|c| Volumetric.spreading_work(c, "out_backprop"))
            .sample(VOLUME_BACKWARD),
        dense("Conv3DBackpropFilter", |c| Volumetric.filter_grad(c, "x"))
            .cube_work(|c| Volumetric.filter_grad_work(c))
            .sample(VOLUME_BACKWARD),
        dense("Conv3DTranspose", |c| Volumetric.transposed(c))
            .cube_work(|c| Volumetric.spreading_work(c, "x"))
            .sample("aten.convolution(%volume, %cube, {%channels,none}, padding=[1], transposed=true)"),
        depthwise("DepthwiseConv2D", |c| Depthwise.forward(c))
            .cube_work(|c| Depthwise.forward_work(c))
            .sample("aten.convolution(%map, %depthwise, {%channels,none}, padding=[1], groups=18)"),
        depthwise("DepthwiseConv2DBackpropInput", |c| Depthwise.input_grad(c))
            .cube_work(|c| Depthwise.spreading_work(c, "out_backprop"))
            .sample(DEPTHWISE_BACKWARD),
        depthwise("DepthwiseConv2DBackpropFilter", |c| Depthwise.filter_grad(c, "input"))
            .cube_work(|c| Depthwise.filter_grad_work(c))
            .sample(DEPTHWISE_BACKWARD),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Planar,
    Volumetric,
    /// Planar, with a group for each channel. The first two axes of its filter together count the result's channels.
    Depthwise,
}

impl Kind {
    fn rank(self) -> usize {
        if self == Self::Volumetric { 5 } else { 4 }
    }

    /// The shape of the convolution of `x` with `filter`.
    fn convolved(self, c: &Command, x: &[i64], filter: &[i64]) -> Result<Shape> {
        let rank = self.rank();
        let (channels, fits) = if self == Self::Depthwise {
            (filter[0] * filter[1], (filter[0] * filter[1]).checked_rem(x[1]) == Some(0))
        } else {
            let groups = c.int_or("groups", 1);
            check!(groups > 0 && filter[0] % groups == 0, "groups", "must divide {}, but is {groups}", filter[0]);
            (filter[0], filter[1].checked_mul(groups) == Some(x[1]))
        };
        if !fits {
            let fault = format!("a weight of shape {filter:?} does not fit the {} channels of its input", x[1]);
            return Err(crate::Error::Invalid(fault));
        }
        let window = Window {
            kernel: Shape::from_slice(&filter[2..]),
            strides: spatial(c, "strides", rank)?,
            dilations: spatial(c, "dilations", rank)?,
            pads: entries(c, "pads", 2 * (rank - 2), 0)?,
            ceil_mode: false,
        };
        window.over(x, channels)
    }

    /// The shape that the input `name` spells out.
    fn sizes(self, c: &Command, name: &str) -> Result<Shape> {
        c.list_of(name, self.rank())?;
        c.sizes(name)
    }

    fn forward(self, c: &Command) -> Result<Shapes> {
        let result = self.convolved(c, c.ranked("x", self.rank())?, c.ranked("filter", self.rank())?)?;
        c.require_elements(&["bias"], result[1])?;
        gives([&result])
    }

    fn input_grad(self, c: &Command) -> Result<Shapes> {
        let x = self.sizes(c, "input_size")?;
        c.require(&["out_backprop"], &self.convolved(c, &x, c.ranked("filter", self.rank())?)?)?;
        gives([&x])
    }

    fn filter_grad(self, c: &Command, x: &str) -> Result<Shapes> {
        let filter = self.sizes(c, "filter_size")?;
        c.require(&["out_backprop"], &self.convolved(c, c.ranked(x, self.rank())?, &filter)?)?;
        gives([&filter])
    }

    /// Without its output padding, the result convolves to `x`.
    fn transposed(self, c: &Command) -> Result<Shapes> {
        let (result, extra) = (self.sizes(c, "input_size")?, entries(c, "output_padding", self.rank(), 0)?);
        let unpadded: Shape = result.iter().zip(extra).map(|(size, extra)| size - extra).collect();
        c.require(&["x"], &self.convolved(c, &unpadded, c.ranked("filter", self.rank())?)?)?;
        c.require_elements(&["bias"], result[1])?;
        gives([&result])
    }

    /// Each of the `elements` on the convolved side meets one filter.
    fn work(self, elements: i64, filter: &[i64]) -> Option<CubeWork> {
        let one_filter = filter.get(if self == Self::Depthwise { 2 } else { 1 }..)?;
        Some(CubeWork { sums: elements, products_in_each: shape::numel(one_filter) })
    }

    fn forward_work(self, c: &Command) -> Option<CubeWork> {
        self.work(c.results[0].numel(), c.shape("filter").ok()?)
    }

    fn spreading_work(self, c: &Command, convolved: &str) -> Option<CubeWork> {
        self.work(c.input(convolved).ok()?.numel(), c.shape("filter").ok()?)
    }

    fn filter_grad_work(self, c: &Command) -> Option<CubeWork> {
        self.work(c.input("out_backprop").ok()?.numel(), &c.results[0].shape)
    }
}
