//! The values in a core's buffer, which know which of their elements were never written.

use std::sync::Arc;

use half::{bf16, f16};

use crate::fault::{Fault, Result, ensure, fault};
use crate::tensor::DType;
use crate::tensor::walk::{dense_strides, read_view, write_view};

/// No vector core has a larger buffer.
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F16,
    BF16,
    /// Of so many bits. A flag is held as 0 or 1, and any other with its sign.
    Int(u32),
}

impl Element {
    pub const FLAG: Self = Self::Int(1);
    pub const INDEX: Self = Self::Int(64);

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f32" => Self::F32,
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "index" => Self::INDEX,
            _ => Self::Int(name.strip_prefix('i')?.parse().ok().filter(|bits| [1, 8, 16, 32, 64].contains(bits))?),
        })
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::Float32,
            Self::F16 => DType::Float16,
            Self::BF16 => DType::BFloat16,
            Self::Int(1) => DType::Bool,
            Self::Int(8) => DType::Int8,
            Self::Int(16) => DType::Int16,
            Self::Int(32) => DType::Int32,
            Self::Int(_) => DType::Int64,
        }
    }

    pub fn size(self) -> usize {
        self.dtype().size()
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Self::Int(_))
    }

    fn spare_bits(self) -> u32 {
        if let Self::Int(bits) = self { 64 - bits } else { 0 }
    }

    pub fn signed(self, value: i64) -> i64 {
        value << self.spare_bits() >> self.spare_bits()
    }

    pub fn unsigned(self, value: i64) -> i64 {
        (value.cast_unsigned() << self.spare_bits() >> self.spare_bits()).cast_signed()
    }

    pub fn wrapped(self, value: i64) -> i64 {
        if self == Self::FLAG { value & 1 } else { self.signed(value) }
    }

    pub fn float_of_bits(self, bits: i64) -> f32 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f32(),
            Self::BF16 => bf16::from_bits(bits as u16).to_f32(),
            _ => f32::from_bits(bits as u32),
        }
    }

    pub fn bits_of_float(self, value: f32) -> i64 {
        match self {
            Self::F16 => f16::from_f32(value).to_bits().into(),
            Self::BF16 => bf16::from_f32(value).to_bits().into(),
            _ => value.to_bits().into(),
        }
    }
}

/// A value for each element in row-major order, or one for all.
pub type Lanes<T> = Arc<Vec<T>>;

#[derive(Clone)]
pub enum Data {
    Floats(Lanes<f32>),
    Ints(Lanes<i64>),
}

#[derive(Clone)]
pub struct Tile {
    pub element: Element,
    pub shape: Vec<usize>,
    pub data: Data,
    /// Which elements depend on memory that was never written, if any may.
    pub unfilled: Option<Lanes<bool>>,
}

/// Where some elements lie among others. Nothing in it is negative.
#[derive(Clone, Debug)]
pub struct View {
    pub offset: usize,
    pub sizes: Vec<usize>,
    pub strides: Vec<isize>,
}

impl View {
    pub fn dense(shape: &[usize]) -> Self {
        Self { offset: 0, sizes: shape.to_vec(), strides: dense_strides(shape) }
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// One past its last element.
    pub fn end(&self) -> usize {
        let reach = |(&size, &stride): (&usize, &isize)| size.saturating_sub(1).saturating_mul(stride as usize);
        let last = self.sizes.iter().zip(&self.strides).map(reach).fold(self.offset, usize::saturating_add);
        if self.len() == 0 { 0 } else { last.saturating_add(1) }
    }

    /// How many elements lie side by side, in order, at the end of each row.
    pub fn run(&self) -> usize {
        let mut run = 1_usize;
        for (&size, &stride) in self.sizes.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1) {
            if stride as usize != run {
                break;
            }
            run = run.saturating_mul(size);
        }
        run
    }

    fn is_all_of(&self, count: usize) -> bool {
        self.offset == 0 && self.run() == count && self.len() == count
    }
}

pub fn misuse(problem: impl std::fmt::Display) -> Fault {
    fault!(AI_CORE_EXCEPTION, "{problem}")
}

pub fn check_room(element: Element, shape: &[usize]) -> Result {
    let bytes = shape.iter().fold(element.size(), |bytes, &size| bytes.saturating_mul(size.max(1)));
    // The vendor's compiler narrows indices, and folds those of a map.
    let limit = if element == Element::INDEX { 8 * MOST_BYTES } else { 2 * MOST_BYTES };
    ensure!(bytes <= limit, AI_CORE_EXCEPTION, "a tile of shape {shape:?} does not fit a core's buffer");
    Ok(())
}

fn read<T: Copy>(lanes: &Lanes<T>, view: &View) -> Lanes<T> {
    match lanes.len() == 1 || view.is_all_of(lanes.len()) {
        true => lanes.clone(),
        false => read_view(lanes, &view.sizes, &view.strides, view.offset).into(),
    }
}

pub fn spread<T: Copy>(lanes: &Lanes<T>, count: usize) -> Lanes<T> {
    if lanes.len() == count { lanes.clone() } else { vec![lanes[0]; count].into() }
}

fn write<T: Copy>(lanes: &mut Lanes<T>, count: usize, view: &View, source: &Lanes<T>) {
    if lanes.len() != count {
        *lanes = spread(lanes, count);
    }
    write_view(&mut Arc::make_mut(lanes)[..], &view.sizes, &view.strides, view.offset, &spread(source, view.len()));
}

impl Tile {
    pub fn new(element: Element, shape: &[usize], data: Data) -> Self {
        Self { element, shape: shape.to_vec(), data, unfilled: None }
    }

    pub fn zeros(element: Element, shape: &[usize]) -> Self {
        let data = if element.is_float() { Data::Floats(vec![0.0].into()) } else { Data::Ints(vec![0].into()) };
        Self::new(element, shape, data)
    }

    pub fn integer(element: Element, value: i64) -> Self {
        Self::new(element, &[], Data::Ints(vec![value].into()))
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn floats(&self) -> Result<&Lanes<f32>> {
        if let Data::Floats(values) = &self.data { Ok(values) } else { Err(misuse("an operand is not a float")) }
    }

    pub fn ints(&self) -> Result<&Lanes<i64>> {
        if let Data::Ints(values) = &self.data { Ok(values) } else { Err(misuse("an operand is not an integer")) }
    }

    /// The row-major position of the first element that depends on memory that was never written.
    pub fn first_unfilled(&self) -> Option<usize> {
        self.unfilled.as_ref()?.iter().position(|&is_unfilled| is_unfilled).filter(|_| self.len() > 0)
    }

    fn check_inside(&self, view: &View) -> Result {
        ensure!(view.end() <= self.len(), AI_CORE_EXCEPTION, "{view:?} leaves a tile of shape {:?}", self.shape);
        check_room(self.element, &view.sizes)
    }

    pub fn read(&self, view: &View) -> Result<Self> {
        self.check_inside(view)?;
        let data = match &self.data {
            Data::Floats(values) => Data::Floats(read(values, view)),
            Data::Ints(values) => Data::Ints(read(values, view)),
        };
        let unfilled = self.unfilled.as_ref().map(|flags| read(flags, view)).filter(|flags| flags.contains(&true));
        Ok(Self { element: self.element, shape: view.sizes.clone(), data, unfilled })
    }

    pub fn write(&mut self, view: &View, source: &Self) -> Result {
        self.check_inside(view)?;
        let count = self.len();
        if view.is_all_of(count) {
            (self.data, self.unfilled) = (source.data.clone(), source.unfilled.clone());
            return Ok(());
        }
        match &mut self.data {
            Data::Floats(values) => write(values, count, view, source.floats()?),
            Data::Ints(values) => write(values, count, view, source.ints()?),
        }
        if self.unfilled.is_some() || source.unfilled.is_some() {
            let none = || Lanes::from(vec![false]);
            write(self.unfilled.get_or_insert_with(none), count, view, &source.unfilled.clone().unwrap_or_else(none));
        }
        Ok(())
    }

    /// The tile in `shape`, for each of whose axes `sources` has its own, or none if it is repeated there.
    pub fn rearranged(&self, shape: &[usize], sources: &[Option<usize>]) -> Result<Self> {
        let are_all_used = (0..self.shape.len()).all(|axis| sources.contains(&Some(axis)));
        let fits = |(size, source): (&usize, &Option<usize>)| source.is_none_or(|it| self.shape.get(it) == Some(size));
        let is_valid = are_all_used && shape.len() == sources.len() && shape.iter().zip(sources).all(fits);
        ensure!(is_valid, AI_CORE_EXCEPTION, "a tile of shape {:?} does not become {shape:?}", self.shape);
        let own = dense_strides(&self.shape);
        let strides = sources.iter().map(|source| source.map_or(0, |axis| own[axis])).collect();
        self.read(&View { offset: 0, sizes: shape.to_vec(), strides })
    }
}
