//! The kernel rows of `operators.txt`.

use crate::chip::Generation;
use crate::types::{DType, Format};

/// The processor that runs a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The cube and vector units.
    AiCore,
    /// The general-purpose cores, which are far slower.
    AiCpu,
}

/// The shapes for which a selector of the vendor's offers a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shapes {
    Any,
    /// Those of [`is_tiled_layer_norm`](super::is_tiled_layer_norm).
    Tiled,
    Untiled,
}

/// Dtypes and formats that an op runs in. Each list has a slot for each input of the prototype, then for each output.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    /// The chips that have it.
    pub generation: Generation,
    /// Where it runs.
    pub engine: Engine,
    /// The formats, or none where the op's [`FormatRule`](super::FormatRule) decides.
    pub formats: Vec<Format>,
    pub(super) shapes: Shapes,
    /// A set of dtypes for each slot, as bits.
    dtypes: Vec<u16>,
}

fn bit(dtype: DType) -> u16 {
    1 << dtype as u16
}

impl Kernel {
    /// Whether the first of its slots that takes floats takes this one. A slot that takes any dtype is not counted.
    pub fn computes_in(&self, float: DType) -> bool {
        let floats = bit(DType::F16) | bit(DType::BF16) | bit(DType::F32);
        self.dtypes.iter().find(|&&set| set != u16::MAX && set & floats != 0).is_some_and(|set| set & bit(float) != 0)
    }

    /// Whether it takes these dtypes, where `None` is an input left out. The last slot also serves further results.
    pub(crate) fn takes(&self, dtypes: &[Option<DType>]) -> bool {
        let allowed = self.dtypes.iter().chain(self.dtypes.last().into_iter().cycle());
        dtypes.iter().zip(allowed).all(|(dtype, set)| dtype.is_none_or(|dtype| set & bit(dtype) != 0))
    }

    /// Parses lines such as `910A core NC1HWC0 NC1HWC0: f16 f16, f32 f32`.
    pub(super) fn parse_all(lines: &str) -> Vec<Self> {
        lines.lines().flat_map(|line| Self::parse_line(line).expect("the operator table is well formed")).collect()
    }

    fn parse_line(line: &str) -> Option<Vec<Self>> {
        let (head, rows) = line.split_once(": ")?;
        let mut words = head.split_whitespace().peekable();
        let generation = Generation::from_label(words.next()?)?;
        let engine = if words.next()? == "core" { Engine::AiCore } else { Engine::AiCpu };
        let shapes = match words.next_if(|word| word.ends_with("tiled")) {
            Some("tiled") => Shapes::Tiled,
            Some(_) => Shapes::Untiled,
            None => Shapes::Any,
        };
        let formats: Vec<Format> = words.map(Format::from_name).collect::<Option<_>>()?;
        let set = |cell: &str| match cell {
            "-" => Some(0),
            "*" => Some(u16::MAX),
            names => names.split('|').map(|name| DType::from_name(name).map(bit)).sum(),
        };
        let kernel = |row: &str| {
            let dtypes = row.split_whitespace().map(set).collect::<Option<_>>()?;
            Some(Self { generation, engine, formats: formats.clone(), shapes, dtypes })
        };
        rows.split(", ").map(kernel).collect()
    }
}
