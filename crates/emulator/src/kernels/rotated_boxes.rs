//! How much rotated boxes overlap. A box is a column of its centre, its size and its angle in degrees.

use super::shape::{dims, expect};
use super::{Call, Kernel, Outputs, Result, emulates};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[Kernel::new("RotatedIou", overlaps)];

type Point = [f64; 2];

/// The corners of each box, anticlockwise.
fn polygons(call: &Call, index: usize) -> Result<Vec<[Point; 4]>> {
    let (name, x) = (call.op.inputs[index].name, call.input(index)?);
    let [batch, _, count] = dims(name, x)?;
    expect(name, x, &[batch, 5, count])?;
    let corners = |values: &[f32; 5]| {
        let [x, y, width, height, angle] = values.map(f64::from);
        let (sin, cos) = angle.to_radians().sin_cos();
        let offsets = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[u, v]| [u * width, v * height]);
        offsets.map(|[u, v]| [x + u * cos - v * sin, y + u * sin + v * cos])
    };
    Ok(x.permuted(&[0, 2, 1]).floats().as_chunks().0.iter().map(corners).collect())
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    polygon.iter().copied().zip(polygon.iter().copied().cycle().skip(1))
}

fn area(polygon: &[Point]) -> f64 {
    edges(polygon).map(|(a, b)| a[0] * b[1] - a[1] * b[0]).sum::<f64>().abs() / 2.0
}

/// The part of a convex polygon to the left of a line.
fn clipped(polygon: Vec<Point>, (from, to): (Point, Point)) -> Vec<Point> {
    let side = |[x, y]: Point| (to[0] - from[0]) * (y - from[1]) - (to[1] - from[1]) * (x - from[0]);
    let mut kept = Vec::new();
    for (a, b) in edges(&polygon) {
        if side(a) >= 0.0 {
            kept.push(a);
        }
        if side(a) * side(b) < 0.0 {
            let share = side(a) / (side(a) - side(b));
            kept.push([0, 1].map(|axis| a[axis] + share * (b[axis] - a[axis])));
        }
    }
    kept
}

fn overlaps(call: &Call) -> Outputs {
    emulates!(!call.flag("trans")? && call.flag("is_cross")?, "boxes that are given by corners, or paired");
    call.choice("mode", &[("iou", ())])?;
    let (boxes, queries) = (polygons(call, 0)?, polygons(call, 1)?);
    let (batch, rows, columns) = (call.input(0)?.shape()[0], call.input(0)?.shape()[2], call.input(1)?.shape()[2]);
    expect("query_boxes", call.input(1)?, &[batch, 5, columns])?;
    call.expect_output(&[batch, rows, columns])?;
    let overlap = |at: usize| {
        let (own, query) = (&boxes[at / columns], &queries[at / (rows * columns) * columns + at % columns]);
        let shared = area(&edges(query).fold(own.to_vec(), clipped));
        (shared / (area(own) + area(query) - shared)) as f32
    };
    Ok(vec![Tensor::from_floats(&[batch, rows, columns], (0..batch * rows * columns).map(overlap).collect())])
}
