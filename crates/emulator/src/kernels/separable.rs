//! Linear maps that act on each axis by itself, such as resizing, and their transposes, which are their gradients.

use super::compute::build;
use super::shape::{around, expect, resized};
use super::{Call, Outputs, Result, require};
use crate::tensor::Tensor;

/// The inputs that make one output, each with its weight.
pub type Terms = Vec<(usize, f32)>;

/// A sparse matrix that acts along one axis.
pub struct AxisMap {
    /// The sizes of the input and of the output.
    sizes: [usize; 2],
    /// Positions in the input and in the output, and their weight.
    entries: Vec<([usize; 2], f32)>,
}

impl AxisMap {
    pub fn new(input: usize, output: usize, terms: &dyn Fn(usize) -> Terms) -> Self {
        let outputs = (0..output).filter(|_| input > 0);
        let entries = outputs.flat_map(|to| terms(to).into_iter().map(move |(from, weight)| ([from, to], weight)));
        Self { sizes: [input, output], entries: entries.collect() }
    }

    /// Maps `x` along `axis` from side `from`, 0 for the input, to the other.
    fn apply(&self, x: &Tensor, axis: usize, from: usize) -> Tensor {
        let ((_, size, run), values, to) = (around(x.shape(), axis), x.floats(), 1 - from);
        build(&resized(x.shape(), axis, self.sizes[to]), self.sizes[to] * run, &|index, out: &mut [f32]| {
            let values = &values[index * size * run..];
            for (at, weight) in &self.entries {
                let terms = &values[at[from] * run..][..run];
                out[at[to] * run..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
            }
        })
    }
}

/// A map for each of a tensor's last axes.
pub struct Separable {
    leading: Vec<usize>,
    maps: Vec<AxisMap>,
}

impl Separable {
    pub fn new(input: &[usize], maps: Vec<AxisMap>) -> Result<Self> {
        require!(input.len() >= maps.len(), "shape {input:?} has fewer than {} axes", maps.len());
        Ok(Self { leading: input[..input.len() - maps.len()].to_vec(), maps })
    }

    fn shape(&self, side: usize) -> Vec<usize> {
        self.leading.iter().copied().chain(self.maps.iter().map(|map| map.sizes[side])).collect()
    }

    fn run(&self, x: &Tensor, from: usize) -> Outputs {
        expect("the input", x, &self.shape(from))?;
        let axes = self.maps.iter().enumerate().rev();
        Ok(vec![axes.fold(x.clone(), |x, (axis, map)| map.apply(&x, self.leading.len() + axis, from))])
    }

    /// Maps the first input.
    pub fn apply(&self, call: &Call) -> Outputs {
        call.expect_output(&self.shape(1))?;
        self.apply_to(call.input(0)?)
    }

    pub fn apply_to(&self, x: &Tensor) -> Outputs {
        self.run(x, 0)
    }

    pub fn apply_transposed(&self, dy: &Tensor) -> Outputs {
        self.run(dy, 1)
    }
}
