//! Random inputs for a graph.

use std::collections::BTreeMap;
use std::ops::Range;

use jumar_ir::{Graph, InputKind, Literal, Scalar};

use crate::{Error, Result, Tensors};

/// Draws inputs from a seed. Floats lie in -1..1 and integers in 0..2, unless an input has a range of its own.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    seed: u64,
    ranges: BTreeMap<String, Range<f64>>,
}

impl Samples {
    /// The same seed gives the same tensors.
    pub fn new(seed: u64) -> Self {
        Self { seed, ranges: BTreeMap::new() }
    }

    /// Sets the range of one input, such as a variance or an index.
    pub fn with_range(mut self, input: &str, range: Range<f64>) -> Self {
        self.ranges.insert(input.to_owned(), range);
        self
    }

    /// A tensor for each input of `graph`.
    pub fn inputs(&self, graph: &Graph) -> Result<Tensors> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let mut tensors = Tensors::new();
        for node in graph.inputs().iter().map(|&input| graph.producer(input)) {
            let (name, ty) = (node.origin.name(), &node.types[0]);
            let usual = match node.input_kind() {
                Some(InputKind::Seed) => 0.0..1e9,
                _ if ty.dtype.is_float() => -1.0..1.0,
                _ => 0.0..2.0,
            };
            let Range { start, end } = self.ranges.get(name).cloned().unwrap_or(usual);
            let draw = |_| match start + (end - start) * random.f64() {
                real if ty.dtype.is_float() => Scalar::Float(real),
                real => Scalar::Int(real.floor() as i64),
            };
            tensors.insert(name.to_owned(), Literal::new(ty.dtype, &ty.shape, (0..ty.numel()).map(draw))?);
        }
        match self.ranges.keys().find(|name| !tensors.contains_key(*name)) {
            Some(name) => Err(Error::tensor(name, "has a range, but is not an input of the graph")),
            None => Ok(tensors),
        }
    }
}
