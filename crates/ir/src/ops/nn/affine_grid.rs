//! Sampling grids from affine maps: one matrix product with a constant, forward and backward.

use super::arguments::{LARGEST_ATTRIBUTE, floating, joined, typed};
use crate::{Builder, Call, DType, Literal, OpDef, Result, Shape, Value, args, check, refuse, shape};

/// The most points in a grid, whose coordinates are a constant of the program.
const MOST_POINTS: i64 = 1 << 26;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite("aten.affine_grid_generator(Tensor theta, int[] size, bool align_corners)", |b, call| {
            let (grid, ty) = (Grid::new(call)?, b.ty(floating(b, call, "theta")?).clone());
            let theta = typed(b, call, "theta", &ty.with_shape([grid.batch, grid.axes(), grid.axes() + 1]))?;
            let base = grid.base(b, ty.dtype)?;
            let points = b.op("prim.matmul", args![base, theta; transpose_right = true])?;
            b.reshape(points, grid.shape())
        }),
        OpDef::composite(
            "aten.affine_grid_generator_backward(Tensor grad, int[] size, bool align_corners)",
            |b, call| {
                let (grid, ty) = (Grid::new(call)?, b.ty(floating(b, call, "grad")?).clone());
                let grad = typed(b, call, "grad", &ty.with_shape(grid.shape()))?;
                let (base, grad) =
                    (grid.base(b, ty.dtype)?, b.reshape(grad, [grid.batch, grid.points(), grid.axes()])?);
                b.op("prim.matmul", args![grad, base; transpose_left = true])
            },
        )
        .backward(),
    ]
}

struct Grid {
    batch: i64,
    spatial: Shape,
    align_corners: bool,
}

impl Grid {
    fn new(call: &Call) -> Result<Self> {
        let size = call.ints("size");
        check!((4..=5).contains(&size.len()), "size", "must be [N, C, H, W] or [N, C, D, H, W], not {size:?}");
        let fits = size[0] >= 0 && size[1..].iter().all(|size| (1..=LARGEST_ATTRIBUTE).contains(size));
        check!(fits, "size", "must be in [1, 2^31), not {size:?}");
        Ok(Self { batch: size[0], spatial: size[2..].into(), align_corners: call.flag("align_corners") })
    }

    fn axes(&self) -> i64 {
        self.spatial.len() as i64
    }

    fn points(&self) -> i64 {
        shape::numel(&self.spatial)
    }

    fn shape(&self) -> Shape {
        joined(&joined(&[self.batch], &self.spatial), &[self.axes()])
    }

    /// A row for each point: its coordinates in [-1, 1] from the last axis to the first, then a one.
    fn base(&self, b: &mut Builder, dtype: DType) -> Result<Value> {
        if self.points() > MOST_POINTS {
            refuse!("a grid has at most {MOST_POINTS} points, not {:?}", self.spatial);
        }
        let coordinate =
            |at: i64, size: i64| (2 * at + 1 - size) as f64 / (size - i64::from(self.align_corners)).max(1) as f64;
        let row = |point: i64| {
            let coordinates =
                self.spatial.iter().rev().scan(point, move |rest, &size| {
                    Some(coordinate(std::mem::replace(rest, *rest / size) % size, size))
                });
            coordinates.chain([1.0])
        };
        b.constant(Literal::new(dtype, [self.points(), self.axes() + 1], (0..self.points()).flat_map(row))?)
    }
}
