//! Sliding windows over up to three axes, shared by convolutions and pools.

use std::ops::Range;

use super::shape::{count, sizes};
use super::{Call, Result, require};

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub input: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
}

impl Slide {
    const STILL: Self = Self { input: 1, kernel: 1, stride: 1, dilation: 1, pads: [0, 0] };

    /// The places of the window. With `ceil`, one more may reach past the padding if it does not begin in it.
    fn output(&self, ceil: bool) -> Result<usize> {
        require!(self.kernel > 0 && self.stride > 0 && self.dilation > 0, "a kernel size, stride or dilation is zero");
        let (padded, span) = (self.input + self.pads[0] + self.pads[1], (self.kernel - 1) * self.dilation + 1);
        let reach = if ceil { padded + self.stride - 1 } else { padded };
        require!(span <= reach, "a window of {span} is larger than the padded input of {padded}");
        let last = (reach - span) / self.stride;
        Ok(if ceil && last * self.stride >= self.input + self.pads[0] { last } else { last + 1 })
    }

    /// The places, among `output`, at which `tap` is inside the input, and the element that it meets at the first.
    fn inside(&self, tap: usize, output: usize) -> (Range<usize>, usize) {
        let offset = tap * self.dilation;
        let first = self.pads[0].saturating_sub(offset).div_ceil(self.stride);
        let end = (self.input + self.pads[0]).saturating_sub(offset).div_ceil(self.stride);
        (first..end.min(output), first * self.stride + offset - self.pads[0])
    }
}

/// Neighbouring places of a window at which one tap is inside the input.
#[derive(Clone, Copy)]
struct Run {
    output: usize,
    input: usize,
    len: usize,
}

/// A window and, for each of its taps in row-major order, what it meets in one plane.
pub struct Window {
    pub slides: Vec<Slide>,
    /// The places along each axis.
    pub output: Vec<usize>,
    step: usize,
    runs: Vec<Vec<Run>>,
}

impl Window {
    fn new(slides: Vec<Slide>, ceil: bool) -> Result<Self> {
        let output = slides.iter().map(|slide| slide.output(ceil)).collect::<Result<Vec<_>>>()?;
        Self::with_output(slides, output)
    }

    /// A window that stops at `output` places along each axis.
    pub fn with_output(slides: Vec<Slide>, output: Vec<usize>) -> Result<Self> {
        let taps = slides.iter().fold(1_usize, |taps, slide| taps.saturating_mul(slide.kernel));
        let places = output.iter().fold(1_usize, |places, &size| places.saturating_mul(size));
        // Each tap takes memory here, even one that meets only padding.
        let most_taps = slides.iter().fold(1_usize, |taps, slide| taps.saturating_mul(2 * slide.input)).max(1 << 20);
        require!(taps <= most_taps && places < 1 << 31, "a window with {taps} taps at {output:?} places is too large");
        let mut axes = [(Slide::STILL, 1); 3];
        axes[3 - slides.len()..].iter_mut().zip(slides.iter().zip(&output)).for_each(|(to, (a, b))| *to = (*a, *b));
        let [(d, depth), (h, height), (w, width)] = axes;
        let tap_runs = |tap: usize| {
            let (slices, z) = d.inside(tap / w.kernel / h.kernel, depth);
            let (rows, y) = h.inside(tap / w.kernel % h.kernel, height);
            let (columns, x) = w.inside(tap % w.kernel, width);
            let mut runs = Vec::new();
            for (slice, z) in slices.zip((z..).step_by(d.stride)).filter(|_| !columns.is_empty()) {
                runs.extend(rows.clone().zip((y..).step_by(h.stride)).map(|(row, y)| Run {
                    output: (slice * height + row) * width + columns.start,
                    input: (z * h.input + y) * w.input + x,
                    len: columns.len(),
                }));
            }
            runs
        };
        Ok(Self { runs: (0..taps).map(tap_runs).collect(), step: w.stride, slides, output })
    }

    /// A window from one list of each kind, with a pair of pads for each axis.
    pub fn from_lists(input: &[usize], [kernel, strides, dilations, pads]: [&[usize]; 4], ceil: bool) -> Result<Self> {
        let axes = input.len();
        let complete = [kernel, strides, dilations].iter().all(|list| list.len() == axes) && pads.len() == 2 * axes;
        require!(
            complete,
            "kernel {kernel:?}, strides {strides:?}, dilations {dilations:?} and pads {pads:?} are not for {axes} axes"
        );
        let slide = |a: usize| Slide {
            input: input[a],
            kernel: kernel[a],
            stride: strides[a],
            dilation: dilations[a],
            pads: [pads[2 * a], pads[2 * a + 1]],
        };
        Self::new((0..axes).map(slide).collect(), ceil)
    }

    pub fn taps(&self) -> usize {
        self.runs.len()
    }

    /// The elements in a plane of the input.
    pub fn plane(&self) -> usize {
        self.slides.iter().map(|slide| slide.input).product()
    }

    /// The elements in a plane of the output.
    pub fn places(&self) -> usize {
        count(&self.output)
    }

    /// Calls `visit` with each place at which `tap` is inside the input, and the element that it meets there.
    pub fn visit(&self, tap: usize, mut visit: impl FnMut(usize, usize)) {
        for run in &self.runs[tap] {
            (0..run.len).for_each(|i| visit(run.output + i, run.input + i * self.step));
        }
    }

    /// Copies what `tap` meets in `plane` to `row`, and leaves the places where it meets padding.
    pub fn unfold(&self, tap: usize, plane: &[f32], row: &mut [f32]) {
        if self.step > 1 {
            return self.visit(tap, |place, at| row[place] = plane[at]);
        }
        for run in &self.runs[tap] {
            row[run.output..][..run.len].copy_from_slice(&plane[run.input..][..run.len]);
        }
    }

    /// Adds `row` to what `tap` meets in `plane`.
    pub fn fold(&self, tap: usize, row: &[f32], plane: &mut [f32]) {
        if self.step > 1 {
            return self.visit(tap, |place, at| plane[at] += row[place]);
        }
        for run in &self.runs[tap] {
            plane[run.input..].iter_mut().zip(&row[run.output..][..run.len]).for_each(|(sum, value)| *sum += value);
        }
    }
}

/// The spatial entries of an attribute that has one for every axis, channels first, with ones for N and C.
pub fn spatial(call: &Call, name: &str) -> Result<Vec<usize>> {
    let values = call.ints(name)?;
    require!(values.starts_with(&[1, 1]), "{name} must begin with 1 for N and for C, not {values:?}");
    sizes(&values[2..])
}

/// Refuses `values` above the vendor's documented `limit`.
pub fn at_most(name: &str, values: &[usize], limit: usize) -> Result<()> {
    require!(values.iter().all(|&value| value <= limit), "{name} {values:?} exceeds the limit of {limit}");
    Ok(())
}
