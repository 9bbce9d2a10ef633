//! The ops of the `arith` and `math` dialects, on scalars and on whole tiles.

use std::sync::Arc;

use super::tile::{Data, Element, Lanes, Tile, misuse, spread};
use crate::fault::{Result, ensure};
use crate::tensor::{Overflow, round_to_halves};

/// What one vector instruction covers, in one cycle.
pub const VECTOR_BYTES: usize = 256;

#[derive(Clone, Copy)]
enum Rule {
    Unary(fn(&[f32]) -> Vec<f32>),
    Binary(fn(&[f32], &[f32]) -> Vec<f32>),
    MultiplyAdd,
    /// Whether it holds for a pair that is less, equal, greater, or has a NaN.
    Compare([bool; 4]),
    /// It gives nothing where the result is not defined.
    Integer(fn(i64, i64) -> Option<i64>, Sign),
    Convert(Sign),
    Bitcast,
    Select,
}

#[derive(Clone, Copy)]
enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy)]
pub struct Arithmetic {
    rule: Rule,
    /// The vector instructions that the vendor's compiler makes of it, or none for a scalar loop.
    instructions: Option<usize>,
    pub from: Element,
    pub to: Element,
}

fn zip<A: Copy, B: Copy, T>(left: &[A], right: &[B], f: impl Fn(A, B) -> T) -> Vec<T> {
    match (left, right) {
        (&[a], _) => right.iter().map(|&b| f(a, b)).collect(),
        (_, &[b]) => left.iter().map(|&a| f(a, b)).collect(),
        _ => left.iter().zip(right).map(|(&a, &b)| f(a, b)).collect(),
    }
}

fn choose<T: Copy>(flags: &[i64], yes: &Lanes<T>, no: &Lanes<T>) -> Lanes<T> {
    if let &[flag] = flags {
        return if flag == 0 { no.clone() } else { yes.clone() };
    }
    let (yes, no) = (spread(yes, flags.len()), spread(no, flags.len()));
    let pairs = yes.iter().zip(no.iter());
    Arc::new(flags.iter().zip(pairs).map(|(&flag, (&yes, &no))| if flag == 0 { no } else { yes }).collect())
}

fn either(a: Option<Lanes<bool>>, b: Option<Lanes<bool>>) -> Option<Lanes<bool>> {
    match (a, b) {
        (Some(a), Some(b)) if !Arc::ptr_eq(&a, &b) => Some(zip(&a, &b, |a, b| a | b).into()),
        (a, b) => a.or(b),
    }
}

fn float_rule(name: &str) -> Option<(Rule, usize)> {
    macro_rules! unary {
        ($f:expr) => {
            Rule::Unary(|values| values.iter().copied().map($f).collect())
        };
    }
    macro_rules! binary {
        ($f:expr) => {
            Rule::Binary(|left, right| zip(left, right, $f))
        };
    }
    Some(match name {
        "addf" => (binary!(|a, b| a + b), 1),
        "subf" => (binary!(|a, b| a - b), 1),
        "mulf" => (binary!(|a, b| a * b), 1),
        "divf" => (binary!(|a, b| a / b), 1),
        "remf" => (binary!(|a, b| a % b), 5),
        "maximumf" => (binary!(|a: f32, b| if a > b || a.is_nan() { a } else { b }), 1),
        "minimumf" => (binary!(|a: f32, b| if a < b || a.is_nan() { a } else { b }), 1),
        "maxnumf" => (binary!(f32::max), 7),
        "minnumf" => (binary!(f32::min), 7),
        "powf" => (binary!(f32::powf), 35),
        "fma" => (Rule::MultiplyAdd, 2),
        "negf" => (unary!(|x| -x), 1),
        "absf" => (unary!(f32::abs), 1),
        "floor" => (unary!(f32::floor), 1),
        "ceil" => (unary!(f32::ceil), 1),
        "sqrt" => (unary!(f32::sqrt), 1),
        "rsqrt" => (unary!(|x| x.sqrt().recip()), 3),
        "exp" => (unary!(f32::exp), 1),
        "exp2" => (unary!(f32::exp2), 2),
        "log" => (unary!(f32::ln), 1),
        "log2" => (unary!(f32::log2), 4),
        // The vendor's compiler writes these two out, and so loses their precision near zero.
        "expm1" => (unary!(|x| x.exp() - 1.0), 2),
        "log1p" => (unary!(|x| (1.0 + x).ln()), 2),
        "tanh" => (unary!(f32::tanh), 7),
        "erf" => (unary!(libm::erff), 24),
        "tan" => (unary!(f32::tan), 32),
        "sin" => (unary!(f32::sin), 39),
        "cos" => (unary!(f32::cos), 44),
        "atan" => (unary!(f32::atan), 84),
        "select" => (Rule::Select, 1),
        "bitcast" => (Rule::Bitcast, 1),
        "extf" | "truncf" | "sitofp" | "fptosi" | "extsi" | "trunci" | "index_cast" => (Rule::Convert(Sign::Signed), 1),
        "uitofp" | "fptoui" | "extui" | "index_castui" => (Rule::Convert(Sign::Unsigned), 1),
        _ => return None,
    })
}

/// Values are held as `i64`, so an unsigned one of 64 bits may look negative.
fn unsigned(a: i64, b: i64, f: fn(u64, u64) -> Option<u64>) -> Option<i64> {
    f(a.cast_unsigned(), b.cast_unsigned()).map(u64::cast_signed)
}

fn integer_rule(name: &str) -> Option<(Rule, Option<usize>)> {
    let (f, instructions): (fn(i64, i64) -> Option<i64>, _) = match name {
        "addi" => (|a, b| Some(a.wrapping_add(b)), Some(1)),
        "subi" => (|a, b| Some(a.wrapping_sub(b)), Some(1)),
        "muli" => (|a, b| Some(a.wrapping_mul(b)), Some(1)),
        "andi" => (|a, b| Some(a & b), Some(1)),
        "ori" => (|a, b| Some(a | b), Some(1)),
        "xori" => (|a, b| Some(a ^ b), Some(4)),
        "maxsi" => (|a, b| Some(a.max(b)), Some(1)),
        "maxui" => (|a, b| unsigned(a, b, |a, b| Some(a.max(b))), Some(1)),
        "minsi" => (|a, b| Some(a.min(b)), Some(1)),
        "minui" => (|a, b| unsigned(a, b, |a, b| Some(a.min(b))), Some(1)),
        "divsi" => (i64::checked_div, Some(4)),
        "divui" => (|a, b| unsigned(a, b, u64::checked_div), Some(4)),
        "floordivsi" => (|a, b| Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0))), None),
        "ceildivui" => (|a, b| unsigned(a, b, |a, b| (b != 0).then(|| a.div_ceil(b))), None),
        "ceildivsi" => (|a, b| Some(a.checked_div(b)? + i64::from(a % b != 0 && (a < 0) == (b < 0))), None),
        "remsi" => (i64::checked_rem, None),
        "remui" => (|a, b| unsigned(a, b, u64::checked_rem), None),
        "shli" => (|a, b| a.checked_shl(b.try_into().ok()?), None),
        "shrsi" => (|a, b| a.checked_shr(b.try_into().ok()?), None),
        "shrui" => (|a, b| unsigned(a, b, |a, b| a.checked_shr(b.try_into().ok()?)), None),
        _ => return None,
    };
    Some((Rule::Integer(f, if name.ends_with("ui") { Sign::Unsigned } else { Sign::Signed }), instructions))
}

fn float_comparison(predicate: &str) -> Option<Rule> {
    let (order, relation) = predicate.split_at_checked(1)?;
    let [less, equal, greater] = match relation {
        "lt" => [true, false, false],
        "le" => [true, true, false],
        "eq" => [false, true, false],
        "ge" => [false, true, true],
        "gt" => [false, false, true],
        "ne" => [true, false, true],
        "rd" if order == "o" => [true; 3],
        "no" if order == "u" => [false; 3],
        _ => return None,
    };
    matches!(order, "o" | "u").then_some(Rule::Compare([less, equal, greater, order == "u"]))
}

fn integer_comparison(predicate: &str) -> Option<Rule> {
    let f: fn(i64, i64) -> Option<i64> = match predicate {
        "eq" => |a, b| Some((a == b).into()),
        "ne" => |a, b| Some((a != b).into()),
        "slt" => |a, b| Some((a < b).into()),
        "ult" => |a, b| unsigned(a, b, |a, b| Some((a < b).into())),
        "sle" => |a, b| Some((a <= b).into()),
        "ule" => |a, b| unsigned(a, b, |a, b| Some((a <= b).into())),
        "sgt" => |a, b| Some((a > b).into()),
        "ugt" => |a, b| unsigned(a, b, |a, b| Some((a > b).into())),
        "sge" => |a, b| Some((a >= b).into()),
        "uge" => |a, b| unsigned(a, b, |a, b| Some((a >= b).into())),
        _ => return None,
    };
    Some(Rule::Integer(f, if predicate.starts_with('u') { Sign::Unsigned } else { Sign::Signed }))
}

impl Arithmetic {
    /// `name` is without its dialect, and only a comparison has a `predicate`.
    pub fn new(name: &str, predicate: &str, from: Element, to: Element) -> Option<Self> {
        let (rule, instructions, to) = match name {
            "cmpf" => (float_comparison(predicate)?, Some(1), Element::FLAG),
            "cmpi" => (integer_comparison(predicate)?, Some(3), Element::FLAG),
            _ => {
                let (rule, instructions) = float_rule(name).map(|it| (it.0, Some(it.1))).or(integer_rule(name))?;
                (rule, instructions, to)
            }
        };
        let is_wide_integer = matches!(rule, Rule::Integer(..)) && from == Element::INDEX;
        Some(Self { rule, instructions: instructions.filter(|_| !is_wide_integer), from, to })
    }

    pub fn arity(&self) -> usize {
        match self.rule {
            Rule::Unary(_) | Rule::Convert(_) | Rule::Bitcast => 1,
            Rule::Binary(_) | Rule::Compare(_) | Rule::Integer(..) => 2,
            Rule::MultiplyAdd | Rule::Select => 3,
        }
    }

    pub fn cycles(&self, count: usize) -> usize {
        let passes = (count * self.from.size().max(self.to.size())).div_ceil(VECTOR_BYTES);
        self.instructions.map_or(count, |instructions| instructions * passes)
    }

    fn read(&self, sign: Sign, value: i64) -> i64 {
        match sign {
            Sign::Signed => self.from.signed(value),
            Sign::Unsigned => self.from.unsigned(value),
        }
    }

    /// The result for integer scalars, if it is one too.
    pub fn on_integers(&self, operands: &[i64]) -> Result<Option<i64>> {
        let result = match (self.rule, operands) {
            (Rule::Integer(f, sign), &[a, b]) => f(self.read(sign, a), self.read(sign, b))
                .ok_or_else(|| misuse(format!("it has no value for {a} and {b}")))?,
            (Rule::Convert(sign), &[value]) if !self.to.is_float() => self.read(sign, value),
            (Rule::Select, &[flag, yes, no]) => [no, yes][usize::from(flag != 0)],
            _ => return Ok(None),
        };
        Ok(Some(self.to.wrapped(result)))
    }

    /// A scalar among the operands stands for every element.
    pub fn on_tiles(&self, operands: &[&Tile]) -> Result<Tile> {
        let shape = operands.iter().map(|it| &it.shape).find(|shape| !shape.is_empty()).unwrap_or(&operands[0].shape);
        let are_alike = operands.iter().all(|it| it.shape.is_empty() || it.shape == *shape);
        ensure!(are_alike, AI_CORE_EXCEPTION, "the operands' shapes differ");
        let unfilled = match (self.rule, operands) {
            (Rule::Select, &[flags, yes, no]) if yes.unfilled.is_some() || no.unfilled.is_some() => {
                let [yes, no] = [yes, no].map(|it| it.unfilled.clone().unwrap_or_else(|| vec![false].into()));
                either(flags.unfilled.clone(), Some(choose(flags.ints()?, &yes, &no)))
            }
            _ => operands.iter().map(|it| it.unfilled.clone()).fold(None, either),
        };
        Ok(Tile { element: self.to, shape: shape.clone(), data: self.compute(operands)?, unfilled })
    }

    fn compute(&self, operands: &[&Tile]) -> Result<Data> {
        let (first, floats, ints) = (operands[0], |at: usize| operands[at].floats(), |at: usize| operands[at].ints());
        Ok(match (self.rule, &first.data) {
            (Rule::Unary(f), _) => self.rounded(f(floats(0)?)),
            (Rule::Binary(f), _) => self.rounded(f(floats(0)?, floats(1)?)),
            (Rule::MultiplyAdd, _) => {
                self.rounded(zip(&zip(floats(0)?, floats(1)?, |a, b| a * b), floats(2)?, |a, b| a + b))
            }
            (Rule::Compare([less, equal, greater, unordered]), _) => {
                let holds = |a: f32, b: f32| {
                    let is_unordered = a.is_nan() | b.is_nan();
                    i64::from(less & (a < b) | equal & (a == b) | greater & (a > b) | unordered & is_unordered)
                };
                Data::Ints(zip(floats(0)?, floats(1)?, holds).into())
            }
            (Rule::Integer(f, sign), _) => {
                self.wrapped(zip(ints(0)?, ints(1)?, |a, b| f(self.read(sign, a), self.read(sign, b)).unwrap_or(-1)))
            }
            (Rule::Select, _) if self.to.is_float() => Data::Floats(choose(ints(0)?, floats(1)?, floats(2)?)),
            (Rule::Select, _) => Data::Ints(choose(ints(0)?, ints(1)?, ints(2)?)),
            (Rule::Convert(_), Data::Floats(_)) if self.to == Element::F32 => first.data.clone(),
            (Rule::Convert(_), Data::Floats(values)) if self.to.is_float() => self.rounded(values.to_vec()),
            (Rule::Convert(_), Data::Floats(values)) => self.wrapped(values.iter().map(|&it| it as i64).collect()),
            (Rule::Convert(sign), Data::Ints(values)) => {
                let values = values.iter().map(|&it| self.read(sign, it));
                match sign {
                    _ if !self.to.is_float() => self.wrapped(values.collect()),
                    Sign::Signed => self.rounded(values.map(|it| it as f32).collect()),
                    Sign::Unsigned => self.rounded(values.map(|it| it.cast_unsigned() as f32).collect()),
                }
            }
            (Rule::Bitcast, data) => {
                let bits = match data {
                    Data::Floats(values) => values.iter().map(|&it| self.from.bits_of_float(it)).collect(),
                    Data::Ints(values) => values.to_vec(),
                };
                match self.to.is_float() {
                    true => Data::Floats(Arc::new(bits.into_iter().map(|it| self.to.float_of_bits(it)).collect())),
                    false => self.wrapped(bits),
                }
            }
        })
    }

    fn rounded(&self, values: Vec<f32>) -> Data {
        rounded(self.to, values)
    }

    fn wrapped(&self, mut values: Vec<i64>) -> Data {
        values.iter_mut().for_each(|value| *value = self.to.wrapped(*value));
        Data::Ints(values.into())
    }
}

pub fn rounded(element: Element, mut values: Vec<f32>) -> Data {
    match element {
        Element::F16 => round_to_halves(&mut values, Overflow::Infinity),
        Element::BF16 => values.iter_mut().for_each(|value| *value = half::bf16::from_f32(*value).to_f32()),
        _ => {}
    }
    Data::Floats(values.into())
}
