//! Which input elements PyTorch's interpolation modes read along one axis, and with what weights.

use super::super::taps::Taps;
use crate::Result;

/// A way to interpolate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest,
    NearestExact,
    Linear,
    Cubic,
    AntialiasedLinear,
    AntialiasedCubic,
}

impl Filter {
    /// Each filter, by the name that `prim.resize` knows it by.
    pub const NAMED: [(&str, Self); 6] = [
        ("nearest", Self::Nearest),
        ("nearest_exact", Self::NearestExact),
        ("linear", Self::Linear),
        ("cubic", Self::Cubic),
        ("linear_aa", Self::AntialiasedLinear),
        ("cubic_aa", Self::AntialiasedCubic),
    ];
}

/// One resized axis.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub input: i64,
    pub output: i64,
    /// The factor that the user asked for, if PyTorch samples by it and it is not the ratio of the sizes.
    pub scale: Option<f64>,
}

impl Axis {
    /// Takes a `scale` that is not positive as not given, as PyTorch does.
    pub fn new(input: i64, output: i64, scale: f64) -> Self {
        let by_sizes = Self { input, output, scale: None };
        let asked = Self { scale: Some(scale), ..by_sizes };
        if scale > 0.0 && asked.step(false) != by_sizes.step(false) { asked } else { by_sizes }
    }

    /// The distance in the input between two outputs.
    fn step(self, align_corners: bool) -> f64 {
        match self.scale {
            _ if align_corners && self.output == 1 => 0.0,
            _ if align_corners => (self.input - 1) as f64 / (self.output - 1) as f64,
            Some(scale) => 1.0 / scale,
            None => self.input as f64 / self.output as f64,
        }
    }

    /// A float32 factor from which the device derives the output's size, however it rounds.
    pub fn device_scale(self) -> Option<f64> {
        let nearest = self.scale.unwrap_or(self.output as f64 / self.input as f64) as f32;
        let gives_output = |scale: &f32| {
            [f64::from(*scale) * self.input as f64, (scale * self.input as f32).into()].map(|size| size as i64)
                == [self.output; 2]
        };
        [nearest, nearest.next_up()].into_iter().find(gives_output).map(f64::from)
    }

    pub fn taps(self, filter: Filter, align_corners: bool) -> Result<Taps> {
        let step = self.step(align_corners);
        let clamped = |at: i64| at.clamp(0, self.input - 1);
        Taps::new(self.input, self.output, (4.0 * step.max(1.0).min(self.input as f64)) as i64, |place| {
            let source = if align_corners { step * place as f64 } else { step * (place as f64 + 0.5) - 0.5 };
            let around = |source: f64, reach: i64, weight: &dyn Fn(f64) -> f64| {
                let first = source.min(self.input as f64 + 2.0).floor();
                let taps =
                    (1 - reach..=reach).map(|tap| (first as i64 + tap, weight((source - first - tap as f64).abs())));
                taps.filter(|tap| tap.1 != 0.0).map(|(at, weight)| (clamped(at), weight)).collect()
            };
            // The nearest element is found in float32, where PyTorch's roundings fall.
            match filter {
                Filter::Nearest => vec![(clamped((place as f32 * step as f32) as i64), 1.0)],
                Filter::NearestExact => vec![(clamped(((place as f32 + 0.5) * step as f32) as i64), 1.0)],
                Filter::Linear => around(source.clamp(0.0, (self.input - 1) as f64), 1, &triangle),
                Filter::Cubic => around(source, 2, &|distance| cubic(distance, -0.75)),
                Filter::AntialiasedLinear => self.antialiased(place, step, 1.0, triangle),
                Filter::AntialiasedCubic => self.antialiased(place, step, 2.0, |distance| cubic(distance, -0.5)),
            }
        })
    }

    /// Widens the filter by the step when shrinking, and makes its weights sum to one.
    fn antialiased(self, place: i64, step: f64, reach: f64, weight: fn(f64) -> f64) -> Vec<(i64, f64)> {
        let (centre, stretch) = (step * (place as f64 + 0.5), step.max(1.0));
        let edge = |side: f64| ((centre + side * reach * stretch + 0.5) as i64).clamp(0, self.input);
        let taps = (edge(-1.0)..edge(1.0)).map(|at| (at, weight(((at as f64 + 0.5 - centre) / stretch).abs())));
        let total: f64 = taps.clone().map(|tap| tap.1).sum();
        taps.filter(|tap| tap.1 != 0.0).map(|(at, weight)| (at, weight / total)).collect()
    }
}

fn triangle(distance: f64) -> f64 {
    (1.0 - distance).max(0.0)
}

/// Keys' cubic kernel, whose slope at a distance of one is `a`.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance {
        ..1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        1.0..2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        _ => 0.0,
    }
}
