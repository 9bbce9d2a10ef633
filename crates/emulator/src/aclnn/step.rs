//! One kernel of a call, while it is being described.
//!
//! Its dtypes are not checked against aclop's kernel tables: aclnn has kernels of its own, and the 950 has no table.
//! What a function accepts is in its declaration. The 910B's table says only whether an elementwise kernel runs on the
//! AI CPU.

use jumar_acl::Format;

use super::Builder;
use super::arguments::MOST_ELEMENTS;
use crate::catalog::{Attr, Attrs, Op, Pattern};
use crate::fault::{Result, check};
use crate::kernels::shape::broadcast;
use crate::kernels::{Call, Kernel, Outputs};
use crate::recipe::{Arithmetic, Closure, Operation, Value};
use crate::tensor::{DType, Tensor};
use crate::trace::{CubeMode, Purpose, Work};

#[must_use = "a kernel is emitted when its results are named"]
pub struct Step<'a> {
    builder: &'a Builder,
    name: &'static str,
    arithmetic: Arithmetic,
    inputs: Vec<Option<Value>>,
    attrs: Attrs,
    purpose: Purpose,
    flops: u64,
    bytes: Option<usize>,
    format: Format,
    hf32: bool,
    follows_strides: bool,
    finds_shape: bool,
    on_ai_cpu: bool,
}

impl Builder {
    /// Starts the kernel of an aclop op type. `catalog/ops.txt` has its inputs, outputs and attributes.
    pub fn kernel(&self, op_type: &'static str, inputs: &[&Value]) -> Step<'_> {
        let found = Op::find(op_type).zip(Kernel::find(op_type));
        let (op, kernel) = found.unwrap_or_else(|| panic!("there is no op type {op_type}"));
        Step { finds_shape: kernel.finds_shape, ..self.step(op_type, Arithmetic::Catalog(op, kernel), inputs) }
    }

    /// Starts a kernel that only aclnn has, with its own arithmetic.
    pub fn own(
        &self,
        name: &'static str,
        inputs: &[&Value],
        compute: impl Fn(&Call) -> Outputs + Send + Sync + 'static,
    ) -> Step<'_> {
        self.step(name, Arithmetic::Own(Box::new(compute) as Closure), inputs)
    }

    /// An elementwise kernel without attributes, whose result has the dtype of its first input.
    pub fn map(&self, op_type: &'static str, inputs: &[&Value]) -> Result<Value> {
        self.kernel(op_type, inputs).elementwise(inputs[0].dtype)
    }

    fn step(&self, name: &'static str, arithmetic: Arithmetic, inputs: &[&Value]) -> Step<'_> {
        Step {
            builder: self,
            name,
            arithmetic,
            inputs: inputs.iter().map(|&input| Some(input.clone())).collect(),
            attrs: Attrs::new(),
            purpose: Purpose::Compute,
            flops: 0,
            bytes: None,
            format: Format::ND,
            hf32: false,
            follows_strides: false,
            finds_shape: false,
            on_ai_cpu: false,
        }
    }
}

impl Step<'_> {
    /// Adds the next input, which may be an absent optional one.
    pub fn input<'v>(mut self, input: impl Into<Option<&'v Value>>) -> Self {
        self.inputs.push(input.into().cloned());
        self
    }

    /// Adds a constant vector as the next input.
    pub fn ints(self, values: &[i64]) -> Self {
        self.input(&Value::host(Tensor::from_ints(&[values.len()], values.to_vec())))
    }

    /// Adds a constant vector of sizes or axes as the next input.
    pub fn sizes(self, values: &[usize]) -> Self {
        self.ints(&values.iter().map(|&value| value as i64).collect::<Vec<_>>())
    }

    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.insert(name.to_owned(), value.into());
        self
    }

    /// The vendor's name for the kernel, where that is not the op type's.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Its arithmetic on the cube, which runs at the rate of its first input's dtype.
    pub fn flops(self, flops: usize) -> Self {
        Self { flops: flops as u64, ..self }
    }

    /// Whether the cube drops float32 to HF32.
    pub fn hf32(self, hf32: bool) -> Self {
        Self { hf32, ..self }
    }

    /// The bytes that it reads and writes, where that is not all of every operand.
    pub fn moving(self, bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// It only rearranges data.
    pub fn rearranging(self) -> Self {
        Self { purpose: Purpose::Layout, ..self }
    }

    /// Whether it reads strided inputs where they lie. Otherwise they are made dense first.
    pub fn following_strides(self, follows_strides: bool) -> Self {
        Self { follows_strides, ..self }
    }

    /// The format in which it writes its first result.
    pub fn writing(self, format: Format) -> Self {
        Self { format, ..self }
    }

    pub fn on_ai_cpu(self, on_ai_cpu: bool) -> Self {
        Self { on_ai_cpu, ..self }
    }

    /// Emits it with one result, to whose shape its inputs broadcast.
    pub fn elementwise(mut self, dtype: DType) -> Result<Value> {
        let shape = broadcast(&self.inputs.iter().flatten().map(|input| &input.shape[..]).collect::<Vec<_>>())?;
        self.on_ai_cpu |= self.core_lacks_dtype();
        self.result(dtype, &shape)
    }

    /// Whether the chip's table leaves this dtype to the AI CPU. A selector's rows say nothing of integers.
    fn core_lacks_dtype(&self) -> bool {
        let (Arithmetic::Catalog(op, _), Some(Some(first))) = (&self.arithmetic, self.inputs.first()) else {
            return false;
        };
        let Some(core) = op.core(self.builder.family).filter(|_| op.cpu.is_some()) else { return false };
        let is_silent = core.rows.is_empty() || core.pattern == Some(Pattern::Selector);
        let takes = |dtype| core.rows.iter().any(|row| row.cells[0].is_none_or(|cell| cell.0 == dtype));
        let is_taken = takes(first.dtype) || (first.dtype == DType::Bool && takes(DType::Int8));
        first.dtype == DType::Float64 || !(is_silent || is_taken)
    }

    /// Emits it with one result, of the dtype and shape of `model`.
    pub fn like(self, model: &Value) -> Result<Value> {
        self.result(model.dtype, &model.shape)
    }

    /// Emits it with one result.
    pub fn result(self, dtype: DType, shape: &[usize]) -> Result<Value> {
        Ok(self.result_list(&[(dtype, shape)])?.remove(0))
    }

    /// [`result_list`](Self::result_list) for a number of results that is fixed.
    pub fn results<const N: usize>(self, outputs: [(DType, &[usize]); N]) -> Result<[Value; N]> {
        Ok(self.result_list(&outputs)?.try_into().expect("there is a result for each output"))
    }

    /// Emits it. Name the op type's first outputs, and then the new value of each input that it updates in place.
    pub fn result_list(self, outputs: &[(DType, &[usize])]) -> Result<Vec<Value>> {
        let Self { builder: b, name, arithmetic, mut inputs, attrs, purpose, flops, hf32, .. } = self;
        if !self.follows_strides && !b.is_fusing() {
            inputs.iter_mut().flatten().for_each(|input| *input = b.dense(input));
        }
        let mut results = Vec::with_capacity(outputs.len());
        for &(dtype, shape) in outputs {
            let bound = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size.max(1)));
            check!(bound as i128 <= MOST_ELEMENTS, "a result of shape {shape:?} is too large");
            let format = if results.is_empty() { self.format } else { Format::ND };
            results.push(b.temporary(dtype, shape, format, self.finds_shape));
        }
        let is_wide = flops > 0 && inputs.iter().flatten().next().is_some_and(|first| first.dtype == DType::Float32);
        let cube = match (is_wide, hf32) {
            (false, _) => CubeMode::Half,
            (true, true) => CubeMode::Hf32,
            (true, false) => CubeMode::Float32,
        };
        let operation = Operation { arithmetic, attrs, inputs, outputs: results.clone(), hf32 };
        b.emit(name, operation, Work { purpose, bytes: 0, flops, cube, busiest: None }, self.on_ai_cpu);
        if let Some(bytes) = self.bytes {
            b.reprice(|work| work.bytes = bytes as u64);
        }
        Ok(results)
    }
}

macro_rules! attr_from {
    ($($ty:ty => |$it:ident| $attr:expr;)*) => {$(
        impl From<$ty> for Attr {
            fn from($it: $ty) -> Self {
                $attr
            }
        }
    )*};
}

attr_from! {
    bool => |it| Self::Bool(it);
    i32 => |it| Self::Int(it.into());
    i64 => |it| Self::Int(it);
    usize => |it| Self::Int(it as i64);
    f32 => |it| Self::Float(it);
    f64 => |it| Self::Float(it as f32);
    super::scalar::Scalar => |it| Self::Float(it.float as f32);
    &str => |it| Self::String(it.to_owned());
    DType => |it| Self::Type(it);
    &[bool] => |it| Self::Bools(it.to_vec());
    &[i64] => |it| Self::Ints(it.to_vec());
    Vec<i64> => |it| Self::Ints(it);
    &[usize] => |it| Self::Ints(it.iter().map(|&size| size as i64).collect());
    &[f32] => |it| Self::Floats(it.to_vec());
}
