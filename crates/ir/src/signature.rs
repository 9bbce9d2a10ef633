//! An op's parameters, written as ATen writes its schemas, and the binding of arguments to them.

use crate::arg::{Arg, Args, Scalar};
use crate::error::{Error, Result};
use crate::{check, text};

/// What a parameter accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParamKind {
    /// `Tensor`.
    Tensor,
    /// `Operand`: a tensor or a number.
    Operand,
    /// `Input`, of an `ascend.*` op: a tensor on the device or on the host.
    Input,
    /// `Tensor[]`.
    Tensors,
    /// `Tensor?[]`: a list of tensors with gaps.
    Indices,
    /// `Literal`.
    Literal,
    /// `Scalar`: any number.
    Scalar,
    /// `bool`.
    Bool,
    /// `int`.
    Int,
    /// `float`.
    Float,
    /// `bool[]`.
    Bools,
    /// `int[]`. `int[2]` also takes one integer and repeats it.
    Ints,
    /// `float[]`.
    Floats,
    /// `str`.
    Str,
    /// `ScalarType`.
    DType,
    /// `Body`: the commands of a group.
    #[doc(hidden)]
    Body,
}

const KINDS: [(&str, ParamKind); 16] = [
    ("Tensor", ParamKind::Tensor),
    ("Operand", ParamKind::Operand),
    ("Input", ParamKind::Input),
    ("Tensor[]", ParamKind::Tensors),
    ("Tensor?[]", ParamKind::Indices),
    ("Literal", ParamKind::Literal),
    ("Scalar", ParamKind::Scalar),
    ("bool", ParamKind::Bool),
    ("int", ParamKind::Int),
    ("float", ParamKind::Float),
    ("bool[]", ParamKind::Bools),
    ("int[]", ParamKind::Ints),
    ("float[]", ParamKind::Floats),
    ("str", ParamKind::Str),
    ("ScalarType", ParamKind::DType),
    ("Body", ParamKind::Body),
];

/// One parameter of an op.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Param {
    /// Its name.
    pub name: &'static str,
    /// What it accepts.
    pub kind: ParamKind,
    /// Whether it also accepts [`Arg::None`].
    pub optional: bool,
    /// What it is when no argument is given. An optional parameter defaults to none.
    pub default: Option<Arg>,
    repeats: Option<usize>,
}

impl Param {
    /// Parses `int[2] stride=1`.
    fn parse(declaration: &'static str) -> Option<Self> {
        let (kind, rest) = declaration.trim().split_once(' ')?;
        let (kind, optional) = kind.strip_suffix('?').map_or((kind, false), |kind| (kind, true));
        let repeats = kind.strip_prefix("int[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
        let kind = if repeats.is_some() { ParamKind::Ints } else { KINDS.iter().find(|known| known.0 == kind)?.1 };
        let (name, default) = match rest.split_once('=') {
            Some((name, default)) => (name, Some(text::parse_default(default)?)),
            None => (rest, optional.then_some(Arg::None)),
        };
        let mut param = Self { name, kind, optional, default: None, repeats };
        param.default = default.map(|default| param.coerce(default)).transpose().ok()?;
        Some(param)
    }

    /// Whether it takes tensors, as against attributes.
    pub fn is_tensor(&self) -> bool {
        use ParamKind::*;
        matches!(self.kind, Tensor | Operand | Input | Tensors | Indices)
    }

    /// Gives `arg` the one representation that this parameter's kind has.
    pub(crate) fn coerce(&self, arg: Arg) -> Result<Arg> {
        use ParamKind as Kind;
        let floats = |numbers: &mut dyn Iterator<Item = f64>| Arg::Scalars(numbers.map(Scalar::Float).collect());
        Ok(match (self.kind, arg) {
            (_, Arg::None) if self.optional => Arg::None,
            (Kind::Tensor | Kind::Operand | Kind::Input, arg @ Arg::Value(_))
            | (Kind::Operand | Kind::Scalar | Kind::Input, arg @ Arg::Scalar(_))
            | (Kind::Input | Kind::Literal, arg @ Arg::Literal(_))
            | (Kind::Input, arg @ Arg::Ints(_))
            | (Kind::Indices, arg @ Arg::Values(_))
            | (Kind::Str, arg @ Arg::Str(_))
            | (Kind::Body, arg @ Arg::Body(_))
            | (Kind::DType, arg @ Arg::DType(_)) => arg,
            (Kind::Tensors, Arg::Values(values)) if values.iter().all(Option::is_some) => Arg::Values(values),
            (Kind::Tensors | Kind::Indices, Arg::Ints(ints)) if ints.is_empty() => Arg::Values(Vec::new()),
            (Kind::Bool, Arg::Scalar(flag @ (Scalar::Bool(_) | Scalar::Int(0 | 1)))) => (flag.as_i64() != 0).into(),
            (Kind::Int, Arg::Scalar(int @ (Scalar::Int(_) | Scalar::Bool(_)))) => int.as_i64().into(),
            (Kind::Float, Arg::Scalar(number)) => number.as_f64().into(),
            (Kind::Ints, Arg::Scalar(Scalar::Int(int))) => vec![int; self.repeats.unwrap_or(1)].into(),
            (Kind::Ints, Arg::Ints(ints)) => match (self.repeats, &ints[..]) {
                (Some(count), &[int]) => vec![int; count].into(),
                _ => Arg::Ints(ints),
            },
            (Kind::Floats, Arg::Ints(ints)) => floats(&mut ints.iter().map(|&int| int as f64)),
            (Kind::Floats, Arg::Scalars(numbers)) => floats(&mut numbers.iter().map(|number| number.as_f64())),
            (Kind::Bools, Arg::Scalars(flags)) if flags.iter().all(|flag| matches!(flag, Scalar::Bool(_))) => {
                Arg::Scalars(flags)
            }
            (kind, _) => {
                let expected = KINDS.iter().find(|known| known.1 == kind).map_or("", |known| known.0);
                return Err(Error::argument(self.name, format_args!("must be of type {expected}")));
            }
        })
    }
}

/// An op's names and parameters.
#[derive(Debug)]
pub(crate) struct Signature {
    pub name: &'static str,
    /// The ATen overloads that it stands for.
    pub overloads: Vec<&'static str>,
    pub params: Vec<Param>,
}

impl Signature {
    /// Parses `aten.add{Tensor,Scalar}(Tensor self, Operand other, Scalar alpha=1)`.
    pub fn parse(schema: &'static str) -> Result<Self> {
        let malformed = |part: &str| Error::Invalid(format!("cannot read `{}` in the signature {schema}", part.trim()));
        let (head, params) =
            schema.strip_suffix(')').and_then(|s| s.split_once('(')).ok_or_else(|| malformed(schema))?;
        let (name, overloads) = match head.strip_suffix('}').and_then(|head| head.split_once('{')) {
            Some((name, overloads)) => (name, overloads.split(',').map(str::trim).collect()),
            None => (head, vec!["default"]),
        };
        let mut in_list = false;
        let ends_param = |c: char| {
            in_list = c == '[' || (in_list && c != ']');
            c == ',' && !in_list
        };
        let declarations = params.split(ends_param).filter(|declaration| !matches!(declaration.trim(), "" | "*"));
        let params =
            declarations.map(|text| Param::parse(text).ok_or_else(|| malformed(text))).collect::<Result<_>>()?;
        Ok(Self { name, overloads, params })
    }

    /// One argument for each parameter, in their order.
    pub fn bind(&self, Args { positional, mut named }: Args) -> Result<Vec<Arg>> {
        let (given, most) = (positional.len(), self.params.len());
        if given > most {
            return Err(Error::Invalid(format!("{} takes at most {most} arguments, not {given}", self.name)));
        }
        for (count, (name, _)) in named.iter().enumerate() {
            let Some(position) = self.params.iter().position(|param| param.name == name) else {
                let names: Vec<_> = self.params.iter().map(|param| param.name).collect();
                return Err(Error::argument(
                    name,
                    format_args!("is unknown; {} takes {}", self.name, names.join(", ")),
                ));
            };
            check!(
                position >= given && named[..count].iter().all(|earlier| earlier.0 != *name),
                name,
                "is given twice"
            );
        }
        let (mut positional, mut bound) = (positional.into_iter(), Vec::with_capacity(most));
        for param in &self.params {
            let by_name = || named.iter().position(|arg| arg.0 == param.name).map(|at| named.swap_remove(at).1);
            bound.push(match positional.next().or_else(by_name) {
                Some(arg) => param.coerce(arg)?,
                None => param.default.clone().ok_or_else(|| Error::argument(param.name, "is missing"))?,
            });
        }
        Ok(bound)
    }
}
