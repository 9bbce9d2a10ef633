//! Trilinear upsampling of 16-bit volumes by two, and its gradient. Each result mixes its neighbours along three axes,
//! which no formula can say, so it has a kernel of its own.
//!
//! A job makes some rows of one plane. It blends the planes that they need, and then resamples the rows and the columns.

use jumar_ir::handles::ascend;
use jumar_ir::{Chip, DType, Graph, Node};

use crate::price::Work;
use crate::refusal::{Refusal, Result};
use crate::room::RESERVED_BYTES;
use crate::tiling::{LANES, VECTOR, divide_up};

/// A tile is transposed, and so has a multiple of the float32 elements of 32 bytes as rows.
const ROW_STEP: i64 = 8;
/// The buffer that the vendor's compiler takes for each element of the smaller volume's tile.
const BYTES_PER_ELEMENT: i64 = 96;
/// The vector instructions for each of those elements, in the upsampling and in its gradient.
const INSTRUCTIONS: [i64; 2] = [40, 80];

#[derive(Debug, Clone)]
pub(crate) struct Upsample {
    pub dtype: DType,
    pub is_gradient: bool,
    /// The batch times the channels.
    pub volumes: i64,
    /// The depth, height and width of the smaller volume.
    pub sizes: [i64; 3],
    /// The rows and columns of a tile of the smaller volume.
    pub tile: [i64; 2],
}

pub(crate) fn is_upsample(node: &Node) -> bool {
    node.is(ascend::AclnnUpsampleTrilinear3d | ascend::AclnnUpsampleTrilinear3dBackward)
}

impl Upsample {
    pub fn new(graph: &Graph, node: &Node, chip: &Chip) -> Result<Self> {
        let is_gradient = node.is(ascend::AclnnUpsampleTrilinear3dBackward);
        let (source, result) = (graph.ty(node.operand()), &node.types[0]);
        let (small, large) = if is_gradient { (result, source) } else { (source, result) };
        let [batch, channels, depth, height, width] = small.shape[..] else { return Err(Refusal::Op) };
        let doubles = large.shape[2..].iter().zip(&small.shape[2..]).all(|(&large, &small)| large == 2 * small);
        let follows_sizes = ["scalesD", "scalesH", "scalesW"].iter().all(|name| [0.0, 2.0].contains(&node.float(name)));
        let is_narrow = matches!(small.dtype, DType::F16 | DType::BF16) && small.numel() > 0;
        if !doubles || !follows_sizes || !is_narrow || node.flag("alignCorners") {
            return Err(Refusal::Op);
        }
        let columns = divide_up(width, LANES) * LANES;
        let most_rows = (chip.capabilities().buffer_bytes - RESERVED_BYTES) / BYTES_PER_ELEMENT / columns;
        if most_rows < ROW_STEP {
            return Err(Refusal::Size);
        }
        let tiles = divide_up(height, most_rows / ROW_STEP * ROW_STEP);
        let tile = [divide_up(height, tiles * ROW_STEP) * ROW_STEP, columns];
        Ok(Self { dtype: small.dtype, is_gradient, volumes: batch * channels, sizes: [depth, height, width], tile })
    }

    /// How many times larger than the smaller volume the source is along each axis, and the result.
    pub fn scales(&self) -> [i64; 2] {
        if self.is_gradient { [2, 1] } else { [1, 2] }
    }

    /// The planes that one plane of the result is blended from.
    pub fn taps(&self) -> i64 {
        2 * self.scales()[0]
    }

    pub fn tiles_per_plane(&self) -> i64 {
        divide_up(self.sizes[1], self.tile[0])
    }

    pub fn jobs(&self) -> i64 {
        self.volumes * self.sizes[0] * self.scales()[1] * self.tiles_per_plane()
    }

    pub fn work(&self, chip: &Chip) -> Work {
        let ([_, height, width], [from, to], tiles) = (self.sizes, self.scales(), self.tiles_per_plane());
        // Each tile reads the rows next to it too.
        let read = self.taps() * (from * height + 2 * (tiles - 1)) * from * width;
        let bytes = 2.0 * (read + to * height * to * width) as f64 / tiles as f64;
        let cycles = INSTRUCTIONS[usize::from(self.is_gradient)] * self.tile[0] * self.tile[1] / VECTOR;
        Work::of_equal_jobs(self.jobs(), [bytes, cycles as f64], chip)
    }
}
