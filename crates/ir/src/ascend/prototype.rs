//! The C prototypes of aclnn's functions, as `functions.txt` writes them.

use super::PREFIX;
use super::table::ResultSlot;

/// The oldest CANN whose headers were read.
const OLDEST_CANN: &str = "8.1.RC1";

/// How an aclnn function takes a parameter. The head of `functions.txt` explains each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table explains them")]
pub enum CType {
    Tensor,
    OptionalTensor,
    Tensors,
    TensorInList,
    Out,
    OptionalOut,
    OutInList,
    InOut,
    Filled,
    Null,
    Scalar,
    Ints,
    Bools,
    /// Of any width.
    Integer,
    Bool,
    Double,
    Float,
    Str,
    DType,
    ResultDType,
}

/// Each type as the table writes it, and as an op's signature does if it is an argument there.
const TYPES: [(&str, CType, Option<&str>); 23] = [
    ("Tensor", CType::Tensor, Some("Input")),
    ("Tensor?", CType::OptionalTensor, Some("Input?")),
    ("Tensor[]", CType::Tensors, Some("Tensor[]")),
    ("Tensor[1]", CType::TensorInList, Some("Input")),
    ("out", CType::Out, None),
    ("out?", CType::OptionalOut, None),
    ("out[1]", CType::OutInList, None),
    ("inout", CType::InOut, Some("Input")),
    ("filled", CType::Filled, None),
    ("null", CType::Null, None),
    ("Scalar", CType::Scalar, Some("Scalar")),
    ("int[]", CType::Ints, Some("int[]")),
    ("bool[]", CType::Bools, Some("bool[]")),
    ("int64", CType::Integer, Some("int")),
    ("uint64", CType::Integer, Some("int")),
    ("int32", CType::Integer, Some("int")),
    ("int8", CType::Integer, Some("int")),
    ("bool", CType::Bool, Some("bool")),
    ("double", CType::Double, Some("float")),
    ("float", CType::Float, Some("float")),
    ("str", CType::Str, Some("str")),
    ("dtype", CType::DType, Some("ScalarType")),
    ("result_dtype", CType::ResultDType, None),
];

impl CType {
    /// Whether it is one of the op's inputs.
    pub fn is_input(self) -> bool {
        matches!(self, Self::Tensor | Self::OptionalTensor | Self::Tensors | Self::TensorInList | Self::InOut)
    }

    /// Whether it is one of the op's results.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Out | Self::OptionalOut | Self::OutInList | Self::InOut | Self::Filled)
    }
}

/// One parameter of an aclnn function's first phase.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CParameter {
    /// The vendor's name, which is also the op's.
    pub name: &'static str,
    /// How it is passed.
    pub ty: CType,
}

/// What an entry's first line says.
pub(super) struct Prototype {
    pub name: &'static str,
    pub parameters: Vec<CParameter>,
    pub first_cann: &'static str,
    /// The op's signature, in which the inputs come first.
    pub schema: String,
}

impl Prototype {
    pub fn parse(line: &'static str) -> Result<Self, String> {
        let (head, first_cann) = line.split_once("; since ").unwrap_or((line, OLDEST_CANN));
        let parts = head.trim_ascii_end().strip_suffix(')').and_then(|head| head.split_once('('));
        let (name, declarations) = parts.ok_or("expected `aclnnName(parameters)`, or an indented row")?;
        let (mut parameters, mut inputs, mut attributes) = (Vec::new(), Vec::new(), Vec::new());
        for declaration in declarations.split(',').map(str::trim_ascii) {
            let (word, rest) = declaration.split_once(' ').unwrap_or_default();
            let known = TYPES.iter().find(|known| known.0 == word);
            let &(_, ty, kind) = known.ok_or_else(|| format!("cannot read the parameter `{declaration}`"))?;
            parameters.push(CParameter { name: rest.split_once('=').map_or(rest, |(name, _)| name), ty });
            if ty.is_input() { &mut inputs } else { &mut attributes }.extend(kind.map(|kind| format!("{kind} {rest}")));
        }
        let schema = format!("{PREFIX}{name}({})", [inputs, attributes].concat().join(", "));
        Ok(Self { name, parameters, first_cann: first_cann.trim_ascii(), schema })
    }

    pub fn results(&self) -> Vec<ResultSlot> {
        let results = self.parameters.iter().filter(|parameter| parameter.ty.is_result());
        results.map(|result| ResultSlot { name: result.name, is_optional: false, is_dynamic: false }).collect()
    }
}
