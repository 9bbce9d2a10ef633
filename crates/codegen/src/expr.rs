//! What a kernel computes for one element. Arithmetic is in float32, and a bool is 0 or 1 there.

use jumar_ir::{DType, Scalar};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A position in [`Exprs`].
pub(crate) type Id = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Abs,
    Ceil,
    Erf,
    Exp,
    Floor,
    Log,
    Sqrt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
}

/// Only `Ne` holds of NaN.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    /// The bits of a float32.
    Number(u32),
    /// A number that depends on sizes, and so is given at launch.
    Argument(usize),
    /// An element of the access at this position, in the dtype that it is stored in.
    Load(usize, DType),
    /// The value of the op that is made in [pieces](crate::pieces). No schedule has it.
    Pieced,
    /// To float32.
    Widen(Id),
    /// From float32.
    Narrow(Id, DType),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The bits of a 16-bit float, as a signed integer.
    Bits(Id),
    /// Adds a number to an int64, exactly.
    Count(Id, i32),
    /// Compares the first two, and picks the third if the test holds and else the fourth.
    Select(Test, [Id; 4]),
    /// Combines its operand along the axes of the reduction at this position.
    Reduce(Binary, Id, usize),
}

impl Expr {
    pub fn number(value: f64) -> Self {
        Self::Number((value as f32).to_bits())
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::Load(_, dtype) | Self::Narrow(_, dtype) => dtype,
            Self::Count(..) => DType::I64,
            _ => DType::F32,
        }
    }

    /// Planning asks for these very often, so it does not go through `operands_mut`.
    pub fn operands(self) -> SmallVec<[Id; 4]> {
        let (ids, count) = match self {
            Self::Number(_) | Self::Argument(_) | Self::Load(..) | Self::Pieced => ([0; 4], 0),
            Self::Widen(x)
            | Self::Bits(x)
            | Self::Narrow(x, _)
            | Self::Unary(_, x)
            | Self::Reduce(_, x, _)
            | Self::Count(x, _) => ([x; 4], 1),
            Self::Binary(_, x, y) => ([x, y, 0, 0], 2),
            Self::Select(_, ids) => return SmallVec::from_slice(&ids),
        };
        SmallVec::from_buf_and_len(ids, count)
    }

    pub fn map(mut self, mut new: impl FnMut(Id) -> Id) -> Self {
        self.operands_mut().into_iter().for_each(|id| *id = new(*id));
        self
    }

    fn operands_mut(&mut self) -> SmallVec<[&mut Id; 4]> {
        match self {
            Self::Number(_) | Self::Argument(_) | Self::Load(..) | Self::Pieced => SmallVec::new(),
            Self::Widen(x)
            | Self::Bits(x)
            | Self::Narrow(x, _)
            | Self::Unary(_, x)
            | Self::Reduce(_, x, _)
            | Self::Count(x, _) => smallvec![x],
            Self::Binary(_, x, y) => smallvec![x, y],
            Self::Select(_, ids) => ids.iter_mut().collect(),
        }
    }
}

impl Binary {
    /// What a reduction starts from.
    pub fn identity(self) -> f64 {
        match self {
            Self::Add | Self::Sub => 0.0,
            Self::Mul | Self::Div => 1.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }
}

/// Distinct expressions, each after its operands.
#[derive(Debug, Clone, Default)]
pub(crate) struct Exprs {
    pub list: Vec<Expr>,
    known: FxHashMap<Expr, Id>,
}

impl Exprs {
    /// Adds an expression, or a simpler one that is equal to it for every input.
    pub fn add(&mut self, expr: Expr) -> Id {
        let is = |id: Id, value: f64| self.list[id] == Expr::number(value);
        match expr {
            Expr::Narrow(x, DType::F32) => return x,
            Expr::Widen(x) if self.list[x].dtype() == DType::F32 => return x,
            Expr::Widen(x) => match self.list[x] {
                Expr::Narrow(wide, dtype) if dtype == DType::Bool || self.is_exact_in(wide, dtype, 3) => return wide,
                _ => {}
            },
            Expr::Narrow(x, dtype) => match self.list[x] {
                Expr::Widen(narrow) if self.list[narrow].dtype() == dtype => return narrow,
                _ => {}
            },
            Expr::Binary(Binary::Mul | Binary::Div, x, y) if is(y, 1.0) => return x,
            Expr::Select(Test::Ne, [flag, zero, then, otherwise]) if is(zero, 0.0) => match self.list[flag] {
                Expr::Select(test, [x, y, one, nil]) if is(one, 1.0) && is(nil, 0.0) => {
                    return self.add(Expr::Select(test, [x, y, then, otherwise]));
                }
                _ => {}
            },
            Expr::Select(test, [x, y, then, otherwise]) => {
                if let Some((test, [x, y])) = self.earlier_comparison(test, [x, y]) {
                    return self.add(Expr::Select(test, [x, y, then, otherwise]));
                }
            }
            _ => {}
        }
        self.insert(expr)
    }

    /// Adds an expression as it is.
    pub fn insert(&mut self, expr: Expr) -> Id {
        *self.known.entry(expr).or_insert_with(|| {
            self.list.push(expr);
            self.list.len() - 1
        })
    }

    /// For each expression, whether one of `roots` needs it. The search stops at those that `is_leaf` holds for.
    pub fn needed_by(&self, roots: impl IntoIterator<Item = Id>, is_leaf: impl Fn(Id) -> bool) -> Vec<bool> {
        let mut needed = vec![false; self.list.len()];
        roots.into_iter().for_each(|root| needed[root] = true);
        for id in (0..needed.len()).rev() {
            if needed[id] && !is_leaf(id) {
                self.list[id].operands().into_iter().for_each(|operand| needed[operand] = true);
            }
        }
        needed
    }

    /// Whether rounding to `dtype` would change nothing, as far as `depth` steps show.
    fn is_exact_in(&self, id: Id, dtype: DType, depth: usize) -> bool {
        let all = |ids: &[Id]| depth > 0 && ids.iter().all(|&id| self.is_exact_in(id, dtype, depth - 1));
        match self.list[id] {
            Expr::Number(bits) => {
                let value = f64::from(f32::from_bits(bits));
                Scalar::Float(value).rounded_to(dtype).as_f64() == value
            }
            Expr::Widen(x) => [dtype, DType::Bool, DType::U1].contains(&self.list[x].dtype()),
            Expr::Unary(Unary::Abs, x) => all(&[x]),
            Expr::Binary(Binary::Mul, x, y) if self.list[y] == Expr::number(-1.0) => all(&[x]),
            Expr::Binary(Binary::Max | Binary::Min, x, y) | Expr::Select(_, [_, _, x, y]) => all(&[x, y]),
            _ => false,
        }
    }
}
