//! How much boxes overlap, as the losses of detectors measure it, and the gradients.

use std::f32::consts::PI;
use std::ops::{Add, Div, Mul, Sub};

use super::shape::{dims, expect, fit};
use super::{Call, Kernel, Outputs, Result, emulates};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("GIoU", |c| overlaps(c, Penalty::Hull)),
    Kernel::new("DIoU", |c| overlaps(c, Penalty::Distance)),
    Kernel::new("CIoU", |c| overlaps(c, Penalty::DistanceAndShape)),
    Kernel::new("GIoUGrad", |c| overlap_grads(c, Penalty::Hull)),
    Kernel::new("DIoUGrad", |c| overlap_grads(c, Penalty::Distance)),
    Kernel::new("CIoUGrad", |c| overlap_grads(c, Penalty::DistanceAndShape)),
];

const EPSILON: f32 = 1e-9;

/// What is taken off the intersection over union.
#[derive(Clone, Copy)]
enum Penalty {
    Hull,
    Distance,
    DistanceAndShape,
}

/// A value, and its derivatives by the coordinates of both boxes.
#[derive(Clone, Copy)]
struct Dual(f32, [f32; 8]);

impl Dual {
    fn constant(value: f32) -> Self {
        Self(value, [0.0; 8])
    }

    fn max(self, other: Self) -> Self {
        if self.0 >= other.0 { self } else { other }
    }

    fn min(self, other: Self) -> Self {
        if self.0 <= other.0 { self } else { other }
    }

    fn atan(self) -> Self {
        Self(self.0.atan(), self.1.map(|slope| slope / (1.0 + self.0 * self.0)))
    }
}

/// Implements operators, each from its value and its derivatives by both operands.
macro_rules! operators {
    ($($operator:ident $method:ident($a:ident, $b:ident) => $rule:expr;)*) => {$(
        impl $operator for Dual {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                let (value, by_a, by_b) = (|$a: f32, $b: f32| $rule)(self.0, other.0);
                Self(value, std::array::from_fn(|at| f32::mul_add(by_a, self.1[at], by_b * other.1[at])))
            }
        }
    )*};
}

operators! {
    Add add(a, b) => (a + b, 1.0, 1.0);
    Sub sub(a, b) => (a - b, 1.0, -1.0);
    Mul mul(a, b) => (a * b, b, a);
    Div div(a, b) => (a / b, b.recip(), -a / (b * b));
}

/// The two sets of boxes in input `first` and the next, each with a row for each coordinate.
struct Boxes {
    sets: [Vec<f32>; 2],
    /// Whether a box is given by its centre and size, and not by its corners.
    is_centred: bool,
}

impl Boxes {
    fn new(call: &Call, first: usize) -> Result<Self> {
        call.choice("mode", &[("iou", ())])?;
        emulates!(!call.flag("is_cross")?, "is_cross");
        let (a, b) = (call.input(first)?, call.input(first + 1)?);
        expect("bboxes", a, &[4, dims::<2>("bboxes", a)?[1]])?;
        expect("gtboxes", b, a.shape())?;
        Ok(Self { sets: [a, b].map(|set| set.floats().into_owned()), is_centred: call.flag("trans")? })
    }

    fn len(&self) -> usize {
        self.sets[0].len() / 4
    }

    /// The lower and the upper bound of one box along an axis.
    fn bounds(&self, set: usize, index: usize, axis: usize) -> [Dual; 2] {
        let [first, second] = [axis, axis + 2].map(|row| {
            Dual(self.sets[set][row * self.len() + index], std::array::from_fn(|at| f32::from(at == 4 * set + row)))
        });
        let half = second * Dual::constant(0.5);
        if self.is_centred { [first - half, first + half] } else { [first, second] }
    }

    /// The overlap of one pair, and the difference between the angles of their diagonals.
    fn overlap(&self, index: usize, penalty: Penalty) -> (Dual, f32) {
        let along = |measure: fn([Dual; 2], [Dual; 2]) -> Dual| {
            [0, 1].map(|axis| measure(self.bounds(0, index, axis), self.bounds(1, index, axis)))
        };
        let epsilon = Dual::constant(EPSILON);
        let (area, square) = (|[w, h]: [Dual; 2]| w * h, |[x, y]: [Dual; 2]| x * x + y * y);
        let sizes = [along(|a, _| a[1] - a[0]), along(|_, b| b[1] - b[0])];
        let shared = area(along(|a, b| (a[1].min(b[1]) - a[0].max(b[0])).max(Dual::constant(0.0))));
        let (union, hull) =
            (area(sizes[0]) + area(sizes[1]) - shared + epsilon, along(|a, b| a[1].max(b[1]) - a[0].min(b[0])));
        let distance =
            square(along(|a, b| (b[0] + b[1] - a[0] - a[1]) * Dual::constant(0.5))) / (square(hull) + epsilon);
        let [own_angle, true_angle] = sizes.map(|[w, h]| (w / (h + epsilon)).atan());
        let (ratio, turn) = (shared / union, true_angle - own_angle);
        let penalty = match penalty {
            Penalty::Hull => (area(hull) - union) / area(hull),
            Penalty::Distance => distance,
            Penalty::DistanceAndShape => {
                let mismatch = turn * turn * Dual::constant(4.0 / (PI * PI));
                distance + mismatch * Dual::constant(mismatch.0 / (1.0 + EPSILON - ratio.0 + mismatch.0))
            }
        };
        (ratio - penalty, turn.0)
    }
}

fn overlaps(call: &Call, penalty: Penalty) -> Outputs {
    let boxes = Boxes::new(call, 0)?;
    let pairs = (0..boxes.len()).map(|index| boxes.overlap(index, penalty));
    let (overlaps, turns) = pairs.map(|(overlap, turn)| (overlap.0, turn)).unzip();
    Ok([overlaps, turns].map(|values| Tensor::from_floats(&[1, boxes.len()], values)).into())
}

fn overlap_grads(call: &Call, penalty: Penalty) -> Outputs {
    let boxes = Boxes::new(call, 1)?;
    let (dy, len) = (fit("dy", call.input(0)?, &[boxes.len()])?, boxes.len());
    let mut grads = vec![0.0; 8 * len];
    for (index, dy) in dy.floats().iter().enumerate() {
        let slopes = boxes.overlap(index, penalty).0.1;
        slopes.iter().enumerate().for_each(|(row, slope)| grads[row * len + index] = dy * slope);
    }
    Ok([&grads[..4 * len], &grads[4 * len..]].map(|grads| Tensor::from_floats(&[4, len], grads.to_vec())).into())
}
