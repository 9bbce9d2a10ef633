//! Building a graph from Python values.

use jumar::ir::{self, Arg, Args, Format, InputKind, Literal, Op, Origin, Output, Scalar, Stage, TensorType};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::error;

/// Whether there is an op of this name, with or without its overload.
#[pyfunction]
pub fn knows(op: &str) -> bool {
    Op::find(op).is_ok()
}

/// Whether there is an op of this name, and it computes another op's gradients.
#[pyfunction]
pub fn is_backward(op: &str) -> bool {
    Op::find(op).is_ok_and(Op::is_backward)
}

/// PyTorch's names for the dtypes that a graph's inputs and outputs may have.
#[pyfunction]
pub fn dtypes() -> Vec<&'static str> {
    let is_vendor_mask = |dtype: &&ir::DType| matches!(dtype, ir::DType::U1 | ir::DType::U16);
    ir::DType::ALL.iter().filter(|dtype| !is_vendor_mask(dtype)).map(|dtype| dtype.name()).collect()
}

/// The names of the storage formats.
#[pyfunction]
pub fn formats() -> Vec<&'static str> {
    Format::ALL.iter().map(|format| format.name()).collect()
}

/// The size of a tensor in a format, if the format takes its rank.
#[pyfunction]
pub fn storage_bytes(dtype: DType, shape: Vec<i64>, format: &str) -> PyResult<Option<u64>> {
    let ty = TensorType::new(dtype.0, shape).with_format(storage_format(format)?);
    Ok(ty.format.takes_rank(ty.rank()).then(|| ty.bytes()))
}

/// The type of a tensor's elements.
#[pyclass(frozen, eq, from_py_object)]
#[derive(Clone, Copy, PartialEq)]
pub struct DType(ir::DType);

#[pymethods]
impl DType {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        ir::DType::from_name(name).map(Self).ok_or_else(|| error(format_args!("unknown dtype `{name}`")))
    }
}

/// A tensor of the graph being built.
#[pyclass(frozen)]
pub struct Value {
    value: ir::Value,
    ty: TensorType,
}

#[pymethods]
impl Value {
    #[getter]
    fn dtype(&self) -> DType {
        DType(self.ty.dtype)
    }

    #[getter]
    fn shape(&self) -> &[i64] {
        &self.ty.shape
    }

    fn __repr__(&self) -> String {
        self.ty.to_string()
    }
}

/// Adds ops to a graph.
#[pyclass]
#[derive(Default)]
pub struct Builder(pub(crate) ir::Builder);

#[pymethods]
impl Builder {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn set_origin(&mut self, name: &str, source: Option<&str>, module: &str, recomputed: bool) {
        let origin = source.into_iter().fold(Origin::new(name), Origin::at).in_module(module);
        self.0.set_origin(if recomputed { origin.recomputed() } else { origin });
    }

    /// The graph so far, as `.jir` text.
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn begin_backward(&mut self) {
        self.0.set_stage(Stage::Backward);
    }

    #[getter]
    fn random_stream(&mut self) -> i64 {
        let stream = self.0.replace_random_stream(0);
        self.0.replace_random_stream(stream);
        stream
    }

    #[setter]
    fn set_random_stream(&mut self, stream: i64) {
        self.0.replace_random_stream(stream);
    }

    fn input(&mut self, name: &str, kind: &str, dtype: DType, shape: Vec<i64>, format: &str) -> PyResult<Value> {
        let kinds = [InputKind::Data, InputKind::Transient, InputKind::Parameter];
        let kind =
            kinds.into_iter().find(|known| known.name() == kind).ok_or_else(|| error("unknown kind of input"))?;
        let ty = TensorType::new(dtype.0, shape).with_format(storage_format(format)?);
        self.0.input(name, kind, ty).map(|value| self.typed(value)).map_err(error)
    }

    fn constant(&mut self, dtype: DType, shape: Vec<i64>, bytes: &[u8]) -> PyResult<Value> {
        let literal = Literal::from_bytes(dtype.0, shape, bytes).map_err(error)?;
        self.0.constant(literal).map(|value| self.typed(value)).map_err(error)
    }

    /// An error gives the cause alone, since the caller knows the node.
    fn call(&mut self, op: &str, args: Vec<Bound<'_, PyAny>>, kwargs: &Bound<'_, PyDict>) -> PyResult<Vec<Value>> {
        let positional = args.iter().map(argument).collect::<PyResult<_>>()?;
        let named = kwargs.iter().map(|(name, arg)| Ok((name.extract::<String>()?.into(), argument(&arg)?)));
        let args = Args::new(positional, named.collect::<PyResult<_>>()?);
        let results = self.0.call(op, args).map_err(|fault| error(fault.cause()))?;
        Ok(results.into_iter().map(|value| self.typed(value)).collect())
    }

    /// Gives results of these dtypes and shapes, and then the token for the next call's `after`.
    fn foreign(
        &mut self,
        call: i64,
        ops: &str,
        operands: Vec<PyRef<'_, Value>>,
        after: Option<&Value>,
        results: Vec<(DType, Vec<i64>)>,
    ) -> PyResult<Vec<Value>> {
        let operands = Vec::from_iter(operands.iter().map(|operand| operand.value));
        let types = results.into_iter().map(|(dtype, shape)| TensorType::new(dtype.0, shape));
        let results = self.0.foreign((call, ops), &operands, after.map(|token| token.value), types).map_err(error)?;
        Ok(results.into_iter().map(|value| self.typed(value)).collect())
    }

    fn output(&mut self, name: &str, value: &Value, format: &str) -> PyResult<()> {
        self.0.output(Output::new(name, value.value).in_format(storage_format(format)?)).map_err(error)
    }

    fn update(&mut self, name: &str, value: &Value, input: &Value) -> PyResult<()> {
        self.0.output(Output::new(name, value.value).updating(input.value)).map_err(error)
    }
}

impl Builder {
    fn typed(&self, value: ir::Value) -> Value {
        Value { value, ty: self.0.ty(value).clone() }
    }
}

fn storage_format(name: &str) -> PyResult<Format> {
    Format::from_name(name).ok_or_else(|| error(format_args!("unknown format `{name}`")))
}

fn argument(object: &Bound<'_, PyAny>) -> PyResult<Arg> {
    Ok(if object.is_none() {
        Arg::None
    } else if let Ok(value) = object.cast::<Value>() {
        value.get().value.into()
    } else if let Ok(dtype) = object.cast::<DType>() {
        dtype.get().0.into()
    } else if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        object.extract::<i64>().map_err(|_| error(format_args!("{object} does not fit an int64")))?.into()
    } else if let Ok(number) = object.cast::<PyFloat>() {
        number.value().into()
    } else if let Ok(text) = object.cast::<PyString>() {
        text.to_str()?.into()
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let elements: Vec<Arg> = object.try_iter()?.map(|element| argument(&element?)).collect::<PyResult<_>>()?;
        list(&elements).ok_or_else(|| error(format_args!("Jumar takes no list such as {object}")))?
    } else {
        return Err(error(format_args!("Jumar takes no argument of type {}", object.get_type().name()?)));
    })
}

fn list(elements: &[Arg]) -> Option<Arg> {
    let int = |element: &Arg| if let Arg::Scalar(Scalar::Int(int)) = element { Some(*int) } else { None };
    let tensor_or_gap = |element: &Arg| if *element == Arg::None { Some(None) } else { element.as_value().map(Some) };
    (elements.iter().map(int).collect::<Option<_>>().map(Arg::Ints))
        .or_else(|| elements.iter().map(Arg::as_scalar).collect::<Option<_>>().map(Arg::Scalars))
        .or_else(|| elements.iter().map(tensor_or_gap).collect::<Option<_>>().map(Arg::Values))
}
