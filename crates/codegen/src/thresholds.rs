//! Comparisons with a number, which need not wait for a clamp or a rounding of what they compare.
//!
//! A ReLU's gradient then tests the norm's float32 result, and its kernel never computes the activation.

use half::{bf16, f16};
use jumar_ir::DType;

use crate::expr::{Binary, Expr, Exprs, Id, Test};

/// `x < bound` or `x <= bound`, or the same with the sides swapped. It changes at most once as `x` grows.
#[derive(Clone, Copy)]
struct Threshold {
    test: Test,
    bound: f32,
    is_upper: bool,
}

impl Threshold {
    fn holds(self, x: f32) -> bool {
        let (left, right) = if self.is_upper { (x, self.bound) } else { (self.bound, x) };
        if self.test == Test::Lt { left < right } else { left <= right }
    }

    /// The one that holds of a float32 just where this holds of it rounded to `dtype`.
    fn before_rounding(self, dtype: DType) -> Self {
        let rounded = |x| if dtype == DType::F16 { f16::from_f32(x).to_f32() } else { bf16::from_f32(x).to_f32() };
        let holds = |rank| self.holds(rounded(of_rank(rank)));
        let infinite = i64::from(f32::INFINITY.to_bits());
        let (mut inside, mut outside) = if self.is_upper { (-infinite, infinite) } else { (infinite, -infinite) };
        while (inside - outside).abs() > 1 {
            let middle = (inside + outside) / 2;
            *(if holds(middle) { &mut inside } else { &mut outside }) = middle;
        }
        Self { test: Test::Le, bound: of_rank(inside), ..self }
    }
}

/// The float32 that is `rank` steps from zero.
fn of_rank(rank: i64) -> f32 {
    f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32)
}

impl Exprs {
    /// A comparison of an earlier value that gives the same for every input, NaN included.
    pub fn earlier_comparison(&mut self, test: Test, [left, right]: [Id; 2]) -> Option<(Test, [Id; 2])> {
        let number = |id: Id| if let Expr::Number(bits) = self.list[id] { Some(f32::from_bits(bits)) } else { None };
        let (x, bound) = number(right).map(|bound| (left, bound)).or_else(|| Some((right, number(left)?)))?;
        if !matches!(test, Test::Lt | Test::Le) || !bound.is_finite() {
            return None;
        }
        let threshold = Threshold { test, bound, is_upper: x == left };
        let (earlier, threshold) = match self.list[x] {
            Expr::Binary(op @ (Binary::Max | Binary::Min), unclamped, limit) => {
                let limit = number(limit).filter(|limit| !limit.is_nan())?;
                (threshold.holds(limit) == threshold.holds(op.identity() as f32)).then_some((unclamped, threshold))?
            }
            Expr::Widen(narrow) => match self.list[narrow] {
                Expr::Narrow(wide, dtype @ (DType::F16 | DType::BF16)) => (wide, threshold.before_rounding(dtype)),
                _ => return None,
            },
            _ => return None,
        };
        let bound = self.add(Expr::Number(threshold.bound.to_bits()));
        Some((threshold.test, if threshold.is_upper { [earlier, bound] } else { [bound, earlier] }))
    }
}
