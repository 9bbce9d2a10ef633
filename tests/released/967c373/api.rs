//! Every public item of the release, used as a dependent crate may use it. `.ci/released/run` compiles this file.
//!
//! It was generated from the release's rustdoc JSON, and is never edited: an error here is a broken promise. A plain
//! function is coerced to its signature, and a generic or `const` one is called from a function with that signature.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::BufRead;
use std::ops::{Add, Deref, DerefMut, Div, Mul, Neg, Range, Sub};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use jumar::{acl, emulator, files, ir, nn, passes, testing, train};

trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

fn ir_macros(x: ir::Value, stride: i64) -> ir::Result<()> {
    let _: [ir::Args; 4] = [ir::args![], ir::args![x, [0, 2],], ir::args![x; keepdim = true], ir::args![; a = 1, b = x,]];
    ir::check!(stride > 0, "stride", "must be positive, not {stride}");
    ir::refuse!("a stride of {}", stride)
}

fn acl_device() {
    let _: fn(&acl::Acl) -> acl::Result<u32> = acl::Device::count;
    let _: fn(&acl::Acl, i32) -> acl::Result<acl::Device> = acl::Device::open;
    let _: unsafe fn(&acl::Acl) -> acl::Result<acl::Device> = acl::Device::borrow_current;
    let _: fn(&acl::Device) -> &acl::Acl = acl::Device::acl;
    let _: fn(&acl::Device) -> acl::Result<String> = acl::Device::soc_name;
    let _: fn(&acl::Device) -> acl::Result<(usize, usize)> = acl::Device::memory_info;
    { fn implements(it: acl::Device) -> impl AutoTraits + Clone + Debug + PartialEq { it } }
}

fn acl_error() {
    let _ = |it: acl::Error| -> &'static str { it.call };
    let _ = |it: acl::Error| -> acl::Status { it.status };
    let _ = |it: acl::Error| -> String { it.message };
    let _: fn(&acl::Error) -> bool = acl::Error::is_out_of_memory;
    { fn implements(it: acl::Error) -> impl AutoTraits + Clone + Debug + std::error::Error + Display { it } }
}

fn acl_result<T, E>() {
    let _: fn(acl::Result<T, E>) -> Result<T, E> = |it| it;
    let _: fn(acl::Result<T>) -> acl::Result<T, acl::Error> = |it| it;
}

fn acl_acl() {
    let _: fn() -> Result<Option<acl::Acl>, acl::LoadError> = acl::Acl::find;
    let _: fn() -> Result<Option<acl::Acl>, acl::LoadError> = acl::Acl::attach;
    let _: fn(&Path) -> Result<acl::Acl, acl::LoadError> = acl::Acl::open;
    let _: fn(&acl::Acl) -> Option<&Path> = acl::Acl::directory;
    let _: fn(&acl::Acl) -> bool = acl::Acl::is_emulated;
    { fn implements(it: acl::Acl) -> impl AutoTraits + Clone + Debug { it } }
}

fn acl_load_error() {
    let _: fn(PathBuf, String) -> acl::LoadError = |path, reason| acl::LoadError::Library { path, reason };
    let _: fn(PathBuf, &'static str) -> acl::LoadError = |directory, symbol| acl::LoadError::MissingSymbol { directory, symbol };
    let _: fn(PathBuf) -> acl::LoadError = acl::LoadError::NoEnvironment;
    { fn implements(it: acl::LoadError) -> impl AutoTraits + Debug + std::error::Error + Display { it } }
}

fn acl_address() {
    let _ = |it: acl::Address| -> usize { it.0 };
    let _ = |it: acl::Address| acl::Address { 0: it.0 };
    let _: fn(acl::Address, usize) -> acl::Address = acl::Address::offset;
    { fn implements(it: acl::Address) -> impl AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + PartialOrd + Ord + Hash { it } }
}

fn acl_memory() {
    let _: fn(&acl::Device, usize) -> acl::Result<acl::Memory> = acl::Memory::new;
    let _: fn(&acl::Memory) -> acl::Address = acl::Memory::address;
    let _: fn(&acl::Memory) -> usize = acl::Memory::size;
    let _: fn(&acl::Memory, usize, &[u8]) -> acl::Result<()> = acl::Memory::write;
    let _: fn(&acl::Memory, usize, &mut [u8]) -> acl::Result<()> = acl::Memory::read;
    { fn implements(it: acl::Memory) -> impl AutoTraits + Debug { it } }
}

fn acl_bound_stream<'a>() {
    let _: unsafe fn(&acl::BoundStream<'a>, acl::Address, acl::Address, usize) -> acl::Result<()> = acl::BoundStream::copy;
    let _: fn(&acl::BoundStream<'a>) -> acl::Result<()> = acl::BoundStream::synchronize;
    { fn implements<'a>(it: acl::BoundStream<'a>) -> impl Unpin + UnwindSafe + RefUnwindSafe { it } }
}

fn acl_stream() {
    let _: fn(&acl::Device) -> acl::Result<acl::Stream> = acl::Stream::new;
    let _: unsafe fn(&acl::Device, *mut c_void) -> acl::Stream = acl::Stream::borrow;
    let _: fn(&acl::Stream) -> &acl::Device = acl::Stream::device;
    let _: fn(&acl::Stream) -> acl::Result<acl::BoundStream<'_>> = acl::Stream::bind;
    let _: fn(&acl::Stream) -> acl::Result<()> = acl::Stream::synchronize;
    { fn implements(it: acl::Stream) -> impl Unpin + UnwindSafe + RefUnwindSafe + Debug + Send { it } }
}

fn emulator_audit() {
    let _ = |it: emulator::Audit| -> &'static str { it.soc };
    let _ = |it: emulator::Audit| -> Vec<emulator::Section> { it.sections };
    fn read(trace: impl BufRead) -> Result<emulator::Audit, emulator::AuditError> { emulator::Audit::read(trace) }
    { fn implements(it: emulator::Audit) -> impl AutoTraits + Clone + Debug + serde::Serialize + Display { it } }
}

fn emulator_audit_error() {
    let _: fn(std::io::Error) -> emulator::AuditError = emulator::AuditError::Io;
    let _: emulator::AuditError = emulator::AuditError::NotATrace;
    let _: fn(u32) -> emulator::AuditError = emulator::AuditError::Version;
    let _: fn(emulator::UnknownChip) -> emulator::AuditError = emulator::AuditError::Chip;
    let _: fn(usize, String) -> emulator::AuditError = |line, reason| emulator::AuditError::Line { line, reason };
    { fn implements(it: emulator::AuditError) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display { it } }
    { fn implements(it: emulator::AuditError) -> impl From<std::io::Error> { it } }
    { fn implements(it: emulator::AuditError) -> impl From<emulator::UnknownChip> { it } }
}

fn emulator_op_cost() {
    let _ = |it: emulator::OpCost| -> String { it.name };
    let _ = |it: emulator::OpCost| -> u64 { it.kernels };
    let _ = |it: emulator::OpCost| -> u64 { it.ai_cpu_kernels };
    let _ = |it: emulator::OpCost| -> u64 { it.bytes };
    let _ = |it: emulator::OpCost| -> f64 { it.modelled_ms };
    { fn implements(it: emulator::OpCost) -> impl AutoTraits + Clone + Debug + Default + serde::Serialize { it } }
}

fn emulator_section() {
    let _ = |it: emulator::Section| -> String { it.label };
    let _ = |it: emulator::Section| -> u64 { it.launches };
    let _ = |it: emulator::Section| -> u64 { it.kernels };
    let _ = |it: emulator::Section| -> u64 { it.hidden_conversions };
    let _ = |it: emulator::Section| -> u64 { it.hidden_casts };
    let _ = |it: emulator::Section| -> u64 { it.ai_cpu_launches };
    let _ = |it: emulator::Section| -> usize { it.distinct_commands };
    let _ = |it: emulator::Section| -> u64 { it.traffic_bytes };
    let _ = |it: emulator::Section| -> u64 { it.layout_bytes };
    let _ = |it: emulator::Section| -> u64 { it.host_copy_bytes };
    let _ = |it: emulator::Section| -> u64 { it.peak_bytes };
    let _ = |it: emulator::Section| -> f64 { it.modelled_ms };
    let _ = |it: emulator::Section| -> f64 { it.cube_ms };
    let _ = |it: emulator::Section| -> Vec<emulator::OpCost> { it.ops };
    { fn implements(it: emulator::Section) -> impl AutoTraits + Clone + Debug + Default + serde::Serialize { it } }
}

fn emulator_unknown_chip() {
    { fn implements(it: emulator::UnknownChip) -> impl AutoTraits + Debug + std::error::Error + Display { it } }
}

fn emulator_counters() {
    let _ = |it: emulator::Counters| -> u64 { it.calls };
    let _ = |it: emulator::Counters| -> u64 { it.launches };
    let _ = |it: emulator::Counters| -> u64 { it.ai_cpu_launches };
    let _ = |it: emulator::Counters| -> u64 { it.hidden_conversions };
    let _ = |it: emulator::Counters| -> u64 { it.hidden_casts };
    let _ = |it: emulator::Counters| -> u64 { it.device_copies };
    let _ = |it: emulator::Counters| -> u64 { it.host_copy_bytes };
    let _ = |it: emulator::Counters| -> u64 { it.synchronizes };
    let _ = |it: emulator::Counters| -> u64 { it.allocations };
    let _ = |it: emulator::Counters| -> usize { it.live_bytes };
    let _ = |it: emulator::Counters| -> usize { it.peak_bytes };
    let _ = |it: emulator::Counters| -> usize { it.live_handles };
    { fn implements(it: emulator::Counters) -> impl AutoTraits + Clone + Copy + Debug + Default + PartialEq + Eq + serde::Serialize { it } }
}

fn emulator_emulator() {
    let _: fn(&str) -> Result<emulator::Emulator, emulator::UnknownChip> = emulator::Emulator::new;
    let _: fn(&str) -> Result<emulator::Emulator, emulator::UnknownChip> = emulator::Emulator::dry;
    let _: fn(&emulator::Emulator) -> acl::Result<acl::Device> = emulator::Emulator::open;
    let _: fn(&emulator::Emulator) -> emulator::Counters = emulator::Emulator::counters;
    fn trace_to(this: &emulator::Emulator, path: impl Into<PathBuf>) { emulator::Emulator::trace_to(this, path) }
    let _: fn(&emulator::Emulator, &str) -> std::io::Result<()> = emulator::Emulator::mark;
    let _: fn(&emulator::Emulator, Option<u64>) = emulator::Emulator::fail_call;
    let _: fn(&emulator::Emulator) -> Option<&'static str> = emulator::Emulator::failed_call;
    let _: fn(&emulator::Emulator, usize) = emulator::Emulator::limit_memory;
    let _: fn(&emulator::Emulator, Option<&str>) = emulator::Emulator::break_kernel;
    { fn implements(it: emulator::Emulator) -> impl AutoTraits + Clone + Debug { it } }
}

fn emulator_toolkit_error() {
    let _: emulator::ToolkitError = emulator::ToolkitError::NoLibrary;
    let _: fn(PathBuf) -> emulator::ToolkitError = emulator::ToolkitError::Occupied;
    let _: fn(PathBuf) -> emulator::ToolkitError = emulator::ToolkitError::Separator;
    let _: fn(PathBuf, std::io::Error) -> emulator::ToolkitError = |path, reason| emulator::ToolkitError::Write { path, reason };
    { fn implements(it: emulator::ToolkitError) -> impl Send + Sync + Unpin + Debug + std::error::Error + Display { it } }
}

fn emulator_free_items() {
    let _: fn(&Path) -> Result<PathBuf, emulator::ToolkitError> = emulator::lay_out_toolkit;
}

fn ir_shape_shape() {
    let _: fn(ir::shape::Shape) -> smallvec::SmallVec<[i64; 6]> = |it| it;
}

fn ir_arg() {
    let _: ir::Arg = ir::Arg::None;
    let _: fn(ir::Value) -> ir::Arg = ir::Arg::Value;
    let _: fn(Vec<Option<ir::Value>>) -> ir::Arg = ir::Arg::Values;
    let _: fn(ir::Literal) -> ir::Arg = ir::Arg::Literal;
    let _: fn(ir::Scalar) -> ir::Arg = ir::Arg::Scalar;
    let _: fn(ir::Shape) -> ir::Arg = ir::Arg::Ints;
    let _: fn(Vec<ir::Scalar>) -> ir::Arg = ir::Arg::Scalars;
    let _: fn(Arc<str>) -> ir::Arg = ir::Arg::Str;
    let _: fn(ir::DType) -> ir::Arg = ir::Arg::DType;
    fn values(this: &ir::Arg) -> impl Iterator<Item = ir::Value> { ir::Arg::values(this) }
    let _: fn(&ir::Arg) -> Option<ir::Value> = ir::Arg::as_value;
    let _: fn(&ir::Arg) -> Option<ir::Scalar> = ir::Arg::as_scalar;
    { fn implements(it: ir::Arg) -> impl AutoTraits + Debug + Clone + PartialEq + Eq + Hash { it } }
    { fn implements(it: ir::Arg) -> impl From<ir::Value> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r [ir::Value]> { it } }
    { fn implements(it: ir::Arg) -> impl From<Vec<ir::Value>> { it } }
    { fn implements(it: ir::Arg) -> impl From<Vec<Option<ir::Value>>> { it } }
    { fn implements(it: ir::Arg) -> impl From<ir::Literal> { it } }
    { fn implements(it: ir::Arg) -> impl From<smallvec::SmallVec<[i64; 6]>> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r smallvec::SmallVec<[i64; 6]>> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r [i64]> { it } }
    { fn implements(it: ir::Arg) -> impl From<Vec<i64>> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r [f64]> { it } }
    { fn implements(it: ir::Arg) -> impl From<Vec<f64>> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r [bool]> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r str> { it } }
    { fn implements(it: ir::Arg) -> impl From<ir::DType> { it } }
    { fn implements<'r>(it: ir::Arg) -> impl From<&'r ir::Arg> { it } }
    { fn implements<T: Into<ir::Scalar>>(it: ir::Arg) -> impl From<T> { it } }
    { fn implements<const N: usize>(it: ir::Arg) -> impl From<[i64; N]> { it } }
    { fn implements<T: Into<ir::Arg>>(it: ir::Arg) -> impl From<Option<T>> { it } }
}

fn ir_args() {
    let _ = |it: ir::Args| -> Vec<ir::Arg> { it.positional };
    let _ = |it: ir::Args| -> Vec<(Cow<'static, str>, ir::Arg)> { it.named };
    let _: fn(Vec<ir::Arg>, Vec<(Cow<'static, str>, ir::Arg)>) -> ir::Args = ir::Args::new;
    { fn implements(it: ir::Args) -> impl AutoTraits + Debug + Clone + Default { it } }
}

fn ir_scalar() {
    let _: fn(bool) -> ir::Scalar = ir::Scalar::Bool;
    let _: fn(i64) -> ir::Scalar = ir::Scalar::Int;
    let _: fn(f64) -> ir::Scalar = ir::Scalar::Float;
    let _: fn(ir::Scalar) -> f64 = ir::Scalar::as_f64;
    let _: fn(ir::Scalar) -> i64 = ir::Scalar::as_i64;
    let _: fn(ir::Scalar) -> ir::DType = ir::Scalar::dtype;
    { fn implements(it: ir::Scalar) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + Display { it } }
    { fn implements(it: ir::Scalar) -> impl From<bool> { it } }
    { fn implements(it: ir::Scalar) -> impl From<i64> { it } }
    { fn implements(it: ir::Scalar) -> impl From<i32> { it } }
    { fn implements(it: ir::Scalar) -> impl From<usize> { it } }
    { fn implements(it: ir::Scalar) -> impl From<f64> { it } }
    { fn implements(it: ir::Scalar) -> impl From<f32> { it } }
}

fn ir_builder() {
    let _: fn(&ir::Builder) -> ir::Target = ir::Builder::target;
    let _: fn(&ir::Builder, usize) -> bool = ir::Builder::is_read;
    let _: fn(&mut ir::Builder, &str, ir::Args, &ir::TensorType) -> ir::Result<ir::Value> = ir::Builder::ascend;
    let _: fn(&mut ir::Builder, &str, ir::Args, &[ir::TensorType]) -> ir::Result<ir::Values> = ir::Builder::ascend_many;
    let _: fn(&mut ir::Builder, ir::Value, u64, ir::TensorType) -> ir::Result<ir::Value> = ir::Builder::reinterpret;
    fn add(this: &mut ir::Builder, left: ir::Value, right: impl Into<ir::Arg>) -> ir::Result<ir::Value> { ir::Builder::add(this, left, right) }
    fn sub(this: &mut ir::Builder, left: ir::Value, right: impl Into<ir::Arg>) -> ir::Result<ir::Value> { ir::Builder::sub(this, left, right) }
    fn mul(this: &mut ir::Builder, left: ir::Value, right: impl Into<ir::Arg>) -> ir::Result<ir::Value> { ir::Builder::mul(this, left, right) }
    fn div(this: &mut ir::Builder, left: ir::Value, right: impl Into<ir::Arg>) -> ir::Result<ir::Value> { ir::Builder::div(this, left, right) }
    let _: fn(&mut ir::Builder, ir::Value, ir::DType) -> ir::Result<ir::Value> = ir::Builder::cast;
    fn reshape(this: &mut ir::Builder, x: ir::Value, shape: impl AsRef<[i64]>) -> ir::Result<ir::Value> { ir::Builder::reshape(this, x, shape) }
    fn permute(this: &mut ir::Builder, x: ir::Value, order: impl AsRef<[i64]>) -> ir::Result<ir::Value> { ir::Builder::permute(this, x, order) }
    let _: fn(&mut ir::Builder, ir::Value, i64, i64) -> ir::Result<ir::Value> = ir::Builder::transpose;
    fn expand(this: &mut ir::Builder, x: ir::Value, shape: impl AsRef<[i64]>) -> ir::Result<ir::Value> { ir::Builder::expand(this, x, shape) }
    let _: fn(&mut ir::Builder, ir::Value, usize, i64, i64) -> ir::Result<ir::Value> = ir::Builder::slice;
    let _: fn(&mut ir::Builder, &[ir::Value], usize) -> ir::Result<ir::Value> = ir::Builder::cat;
    fn full(this: &mut ir::Builder, shape: impl AsRef<[i64]>, value: impl Into<ir::Scalar>, dtype: ir::DType) -> ir::Result<ir::Value> { ir::Builder::full(this, shape, value, dtype) }
    fn sum(this: &mut ir::Builder, x: ir::Value, axes: impl AsRef<[i64]>, keep: bool) -> ir::Result<ir::Value> { ir::Builder::sum(this, x, axes, keep) }
    let _: fn(&mut ir::Builder, ir::Value, ir::Value) -> ir::Result<ir::Value> = ir::Builder::matmul;
    let _: fn() -> ir::Builder = ir::Builder::new;
    let _: fn(&mut ir::Builder, ir::Origin) = ir::Builder::set_origin;
    let _: fn(&mut ir::Builder, ir::Stage) = ir::Builder::set_stage;
    let _: fn(&ir::Builder) -> ir::Stage = ir::Builder::stage;
    let _: fn(&mut ir::Builder, &str, ir::InputKind, ir::TensorType) -> ir::Result<ir::Value> = ir::Builder::input;
    let _: fn(&mut ir::Builder, ir::Literal) -> ir::Result<ir::Value> = ir::Builder::constant;
    let _: fn(&mut ir::Builder) -> ir::Result<(ir::Value, i64)> = ir::Builder::random_stream;
    let _: fn(&mut ir::Builder, &str, ir::Args) -> ir::Result<ir::Values> = ir::Builder::call;
    let _: fn(&mut ir::Builder, &str, ir::Args) -> ir::Result<ir::Value> = ir::Builder::op;
    let _: fn(&mut ir::Builder, ir::Call) -> ir::Result<ir::Values> = ir::Builder::apply;
    fn emit(this: &mut ir::Builder, call: ir::Call, types: impl Into<ir::Types>) -> ir::Result<ir::Values> { ir::Builder::emit(this, call, types) }
    let _: fn(&mut ir::Builder, ir::Output) -> ir::Result<()> = ir::Builder::output;
    let _: fn(ir::Builder) -> ir::Graph = ir::Builder::finish;
    { fn implements(it: ir::Builder) -> impl Send + Sync + Unpin + Debug + Clone + Default + Deref<Target = ir::Graph> { it } }
}

fn ir_target() {
    let _ = |it: ir::Target| -> ir::Chip { it.chip };
    let _ = |it: ir::Target| -> bool { it.allow_float16 };
    let _: fn(ir::Chip) -> ir::Target = ir::Target::new;
    { fn implements(it: ir::Target) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Default { it } }
}

fn ir_call() {
    let _: fn(ir::Op, ir::Args) -> ir::Result<ir::Call> = ir::Call::new;
    let _: fn(&ir::Call) -> ir::Op = ir::Call::op;
    fn args(this: &ir::Call) -> impl ExactSizeIterator<Item = ir::Arg> { ir::Call::args(this) }
    fn operands(this: &ir::Call) -> impl Iterator<Item = ir::Value> { ir::Call::operands(this) }
    fn operands_mut(this: &mut ir::Call) -> impl Iterator<Item = &mut ir::Value> { ir::Call::operands_mut(this) }
    let _: fn(&ir::Call) -> ir::Value = ir::Call::operand;
    fn set(this: &mut ir::Call, name: &str, arg: impl Into<ir::Arg>) -> ir::Result<()> { ir::Call::set(this, name, arg) }
    let _: fn(&ir::Call, &str) -> bool = ir::Call::has;
    let _: fn(&ir::Call, &str) -> ir::Arg = ir::Call::arg;
    fn optional<'a, T>(this: &'a ir::Call, name: &str, read: impl FnOnce(&'a ir::Call, &str) -> T) -> Option<T> { ir::Call::optional(this, name, read) }
    let _: fn(&ir::Call, &str) -> ir::Value = ir::Call::tensor;
    let _: fn(&ir::Call, &str) -> Vec<ir::Value> = ir::Call::tensors;
    let _: fn(&ir::Call, &str) -> Vec<Option<ir::Value>> = ir::Call::indices;
    let _: for<'s> fn(&'s ir::Call, &str) -> &'s ir::Literal = ir::Call::literal;
    let _: fn(&ir::Call, &str) -> ir::Scalar = ir::Call::scalar;
    let _: fn(&ir::Call, &str) -> bool = ir::Call::flag;
    let _: fn(&ir::Call, &str) -> i64 = ir::Call::int;
    let _: fn(&ir::Call, &str) -> f64 = ir::Call::float;
    let _: fn(&ir::Call, &str) -> ir::Shape = ir::Call::ints;
    let _: fn(&ir::Call, &str) -> Vec<f64> = ir::Call::floats;
    let _: fn(&ir::Call, &str) -> Vec<bool> = ir::Call::flags;
    let _: for<'s> fn(&'s ir::Call, &str) -> &'s str = ir::Call::str;
    let _: fn(&ir::Call, &str) -> ir::DType = ir::Call::dtype;
    { fn implements(it: ir::Call) -> impl Send + Sync + Unpin + Debug + PartialEq + Eq + Hash + Clone { it } }
}

fn ir_chip() {
    let _ = |it: ir::Chip| -> &'static str { it.name };
    let _ = |it: ir::Chip| -> ir::Generation { it.generation };
    let _ = |it: ir::Chip| -> f64 { it.cube_flops };
    let _ = |it: ir::Chip| -> f64 { it.memory_bandwidth };
    const _: &[ir::Chip] = ir::Chip::ALL;
    let _: fn(&ir::Chip, ir::DType) -> bool = ir::Chip::has_dtype;
    { fn implements(it: ir::Chip) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Default + FromStr<Err = ir::Error> + Display { it } }
}

fn ir_generation() {
    const _: () = assert!(ir::Generation::Ascend910 as isize == 0);
    const _: () = assert!(ir::Generation::Ascend910B as isize == 1);
    { fn implements(it: ir::Generation) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash { it } }
}

fn ir_error() {
    let _: fn(String, String) -> ir::Error = |name, reason| ir::Error::Argument { name, reason };
    let _: fn(String) -> ir::Error = ir::Error::Invalid;
    let _: fn(String) -> ir::Error = ir::Error::Unsupported;
    let _: fn(String) -> ir::Error = ir::Error::UnknownOp;
    let _: fn(String) -> ir::Error = ir::Error::UnknownChip;
    let _: fn(String, String, Option<String>, Box<ir::Error>) -> ir::Error = |name, op, location, cause| ir::Error::Node { name, op, location, cause };
    let _: fn(usize, usize, String) -> ir::Error = |line, column, report| ir::Error::Text { line, column, report };
    fn argument(name: &str, reason: impl Display) -> ir::Error { ir::Error::argument(name, reason) }
    fn unsupported(reason: impl Display) -> ir::Error { ir::Error::unsupported(reason) }
    let _: fn(&ir::Error) -> &ir::Error = ir::Error::cause;
    { fn implements(it: ir::Error) -> impl AutoTraits + Debug + Clone + std::error::Error + Display { it } }
}

fn ir_result<T, E>() {
    let _: fn(ir::Result<T, E>) -> Result<T, E> = |it| it;
    let _: fn(ir::Result<T>) -> ir::Result<T, ir::Error> = |it| it;
}

fn ir_graph() {
    let _: fn(&ir::Graph) -> usize = ir::Graph::node_count;
    fn nodes(this: &ir::Graph) -> impl DoubleEndedIterator<Item = (ir::NodeId, &ir::Node)> + ExactSizeIterator { ir::Graph::nodes(this) }
    let _: fn(&ir::Graph, ir::NodeId) -> &ir::Node = ir::Graph::node;
    let _: fn(&ir::Graph, ir::Value) -> &ir::Node = ir::Graph::producer;
    fn results(this: &ir::Graph, id: ir::NodeId) -> impl ExactSizeIterator<Item = ir::Value> + use<> { ir::Graph::results(this, id) }
    fn users(this: &ir::Graph, value: ir::Value) -> impl Iterator<Item = ir::NodeId> { ir::Graph::users(this, value) }
    let _: fn(&ir::Graph) -> &[ir::Value] = ir::Graph::inputs;
    let _: fn(&ir::Graph) -> &[ir::Output] = ir::Graph::outputs;
    let _: fn(&ir::Graph, ir::Value) -> &ir::TensorType = ir::Graph::ty;
    let _: fn(&ir::Graph, ir::Value) -> ir::Shape = ir::Graph::shape;
    let _: fn(&ir::Graph, ir::Value) -> usize = ir::Graph::rank;
    let _: fn(&ir::Graph, ir::Value) -> ir::DType = ir::Graph::dtype;
    fn rewrite<E: From<ir::Error>>(this: &ir::Graph, rule: impl FnMut(&mut ir::Rewriter<'_>, ir::NodeId, &ir::Call) -> ir::Result<Option<ir::Values>, E>) -> ir::Result<ir::Graph, E> { ir::Graph::rewrite(this, rule) }
    let _: fn(&str, &str) -> Result<ir::Graph, ir::Error> = ir::Graph::parse;
    let _: fn(&ir::Graph) -> Vec<Vec<String>> = ir::Graph::value_names;
    let _: fn(&ir::Graph, &ir::Chip) -> ir::Result<()> = ir::Graph::verify;
    { fn implements(it: ir::Graph) -> impl Send + Sync + Unpin + Debug + Clone + Default + FromStr<Err = ir::Error> + Display { it } }
}

fn ir_input_kind() {
    const _: () = assert!(ir::InputKind::Data as isize == 0);
    const _: () = assert!(ir::InputKind::Transient as isize == 1);
    const _: () = assert!(ir::InputKind::Parameter as isize == 2);
    const _: () = assert!(ir::InputKind::Seed as isize == 3);
    let _: fn(ir::InputKind) -> &'static str = ir::InputKind::name;
    { fn implements(it: ir::InputKind) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq { it } }
}

fn ir_node() {
    let _ = |it: ir::Node| -> ir::Call { it.call };
    let _ = |it: ir::Node| -> ir::Types { it.types };
    let _ = |it: ir::Node| -> ir::Stage { it.stage };
    let _ = |it: ir::Node| -> ir::Origin { it.origin };
    let _: fn(&ir::Node) -> ir::Family = ir::Node::family;
    let _: fn(&ir::Node) -> Option<ir::InputKind> = ir::Node::input_kind;
    let _: fn(&ir::Node, ir::Error) -> ir::Error = ir::Node::blame;
    { fn implements(it: ir::Node) -> impl Send + Sync + Unpin + Debug + Clone + Deref<Target = ir::Call> { it } }
}

fn ir_node_id() {
    let _: fn(ir::NodeId) -> usize = ir::NodeId::index;
    let _: fn(ir::NodeId, usize) -> ir::Value = ir::NodeId::result;
    { fn implements(it: ir::NodeId) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord { it } }
}

fn ir_output() {
    let _ = |it: ir::Output| -> String { it.name };
    let _ = |it: ir::Output| -> ir::Value { it.value };
    let _ = |it: ir::Output| -> ir::Stage { it.stage };
    let _ = |it: ir::Output| -> ir::Format { it.format };
    let _ = |it: ir::Output| -> Option<ir::Value> { it.updates };
    fn new(name: impl Into<String>, value: ir::Value) -> ir::Output { ir::Output::new(name, value) }
    let _: fn(ir::Output, ir::Format) -> ir::Output = ir::Output::in_format;
    let _: fn(ir::Output, ir::Value) -> ir::Output = ir::Output::updating;
    { fn implements(it: ir::Output) -> impl AutoTraits + Debug + Clone + PartialEq + Eq { it } }
}

fn ir_stage() {
    const _: () = assert!(ir::Stage::Load as isize == 0);
    const _: () = assert!(ir::Stage::Forward as isize == 1);
    const _: () = assert!(ir::Stage::Backward as isize == 2);
    const _: &[ir::Stage] = ir::Stage::ALL;
    let _: fn(ir::Stage) -> &'static str = ir::Stage::name;
    { fn implements(it: ir::Stage) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord + Default { it } }
}

fn ir_value() {
    let _: fn(ir::Value) -> ir::NodeId = ir::Value::node;
    let _: fn(ir::Value) -> usize = ir::Value::position;
    { fn implements(it: ir::Value) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord { it } }
    { fn implements(it: ir::Values) -> impl From<ir::Value> { it } }
}

fn ir_values() {
    let _: fn(ir::Values) -> smallvec::SmallVec<[ir::Value; 2]> = |it| it;
}

fn ir_literal() {
    fn from_bytes(dtype: ir::DType, shape: impl AsRef<[i64]>, bytes: impl Into<Box<[u8]>>) -> ir::Result<ir::Literal> { ir::Literal::from_bytes(dtype, shape, bytes) }
    fn new(dtype: ir::DType, shape: impl AsRef<[i64]>, elements: impl IntoIterator<Item = impl Into<ir::Scalar>>) -> ir::Result<ir::Literal> { ir::Literal::new(dtype, shape, elements) }
    fn scalar(dtype: ir::DType, value: impl Into<ir::Scalar>) -> ir::Literal { ir::Literal::scalar(dtype, value) }
    fn vector(dtype: ir::DType, elements: impl IntoIterator<Item = impl Into<ir::Scalar>>) -> ir::Literal { ir::Literal::vector(dtype, elements) }
    let _: fn(&ir::Literal) -> &ir::TensorType = ir::Literal::ty;
    let _: fn(&ir::Literal) -> &[u8] = ir::Literal::bytes;
    fn elements(this: &ir::Literal) -> impl Iterator<Item = ir::Scalar> { ir::Literal::elements(this) }
    { fn implements(it: ir::Literal) -> impl AutoTraits + Debug + Clone + PartialEq + Eq + Hash + Display { it } }
}

fn ir_dialect() {
    const _: () = assert!(ir::Dialect::Core as isize == 0);
    const _: () = assert!(ir::Dialect::Aten as isize == 1);
    const _: () = assert!(ir::Dialect::Ascend as isize == 2);
    { fn implements(it: ir::Dialect) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq { it } }
}

fn ir_family() {
    const _: () = assert!(ir::Family::Input as isize == 0);
    const _: () = assert!(ir::Family::Constant as isize == 1);
    const _: () = assert!(ir::Family::Reshape as isize == 2);
    const _: () = assert!(ir::Family::Permute as isize == 3);
    const _: () = assert!(ir::Family::Broadcast as isize == 4);
    const _: () = assert!(ir::Family::Cast as isize == 5);
    const _: () = assert!(ir::Family::Conversion as isize == 6);
    const _: () = assert!(ir::Family::Fill as isize == 7);
    const _: () = assert!(ir::Family::Elementwise as isize == 8);
    const _: () = assert!(ir::Family::Reduce as isize == 9);
    const _: () = assert!(ir::Family::AlongAxis as isize == 10);
    const _: () = assert!(ir::Family::Concat as isize == 11);
    const _: () = assert!(ir::Family::Slice as isize == 12);
    const _: () = assert!(ir::Family::MatMul as isize == 13);
    const _: () = assert!(ir::Family::Convolution as isize == 14);
    const _: () = assert!(ir::Family::Other as isize == 15);
    { fn implements(it: ir::Family) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq { it } }
}

fn ir_gradient_rule() {
    let _: fn(Box<ir::GradientRule>) -> Box<dyn Fn(&mut ir::Builder, &ir::Call, &[ir::Value], &[ir::Value]) -> ir::Result<Vec<Option<ir::Value>>> + Send + Sync> = |it| it;
}

fn ir_op() {
    let _: fn(ir::Op) -> &'static str = ir::Op::op_type;
    let _: fn(&str) -> ir::Result<ir::Op> = ir::Op::find;
    let _: fn() -> Vec<ir::Op> = ir::Op::all;
    let _: fn(ir::Op) -> &'static str = ir::Op::name;
    fn overloads(this: ir::Op) -> impl Iterator<Item = String> { ir::Op::overloads(this) }
    let _: fn(ir::Op) -> &'static [ir::Param] = ir::Op::params;
    let _: fn(ir::Op) -> ir::Family = ir::Op::family;
    let _: fn(ir::Op) -> ir::Dialect = ir::Op::dialect;
    let _: fn(ir::Op) -> bool = ir::Op::is_composite;
    { fn implements(it: ir::Op) -> impl Send + Sync + Unpin + Clone + Copy + PartialEq + Eq + Hash + Display + Debug { it } }
}

fn ir_op_def() {
    fn composite<R: Into<ir::Values>>(signature: &'static str, expand: impl Fn(&mut ir::Builder, &ir::Call) -> ir::Result<R> + Send + Sync + 'static) -> ir::OpDef { ir::OpDef::composite(signature, expand) }
    fn primitive<T: Into<ir::Types>, R: Into<ir::Values>>(signature: &'static str, infer: impl Fn(&ir::Graph, &ir::Call) -> ir::Result<T> + Send + Sync + 'static, lower: impl Fn(&mut ir::Builder, &ir::Call, &ir::Types) -> ir::Result<R> + Send + Sync + 'static) -> ir::OpDef { ir::OpDef::primitive(signature, infer, lower) }
    let _: fn(ir::OpDef, ir::Family) -> ir::OpDef = ir::OpDef::family;
    fn normalized(this: ir::OpDef, normalize: impl Fn(&mut ir::Builder, &mut ir::Call) -> ir::Result<Option<ir::Values>> + Send + Sync + 'static) -> ir::OpDef { ir::OpDef::normalized(this, normalize) }
    fn gradient(this: ir::OpDef, rule: impl Fn(&mut ir::Builder, &ir::Call, &[ir::Value], &[ir::Value]) -> ir::Result<Vec<Option<ir::Value>>> + Send + Sync + 'static) -> ir::OpDef { ir::OpDef::gradient(this, rule) }
    let _: fn(ir::OpDef) -> ir::Result<ir::Op> = ir::OpDef::register;
    { fn implements(it: ir::OpDef) -> impl Send + Sync + Unpin { it } }
}

fn ir_origin() {
    fn new(name: impl Into<String>) -> ir::Origin { ir::Origin::new(name) }
    let _: fn(Vec<String>) -> ir::Origin = ir::Origin::with_names;
    fn at(this: ir::Origin, source: impl Into<String>) -> ir::Origin { ir::Origin::at(this, source) }
    let _: fn(ir::Origin) -> ir::Origin = ir::Origin::recomputed;
    let _: fn(&ir::Origin) -> &str = ir::Origin::name;
    let _: fn(&ir::Origin) -> Option<&str> = ir::Origin::source;
    let _: fn(&ir::Origin) -> bool = ir::Origin::is_recomputed;
    let _: fn(&ir::Origin, &str, ir::Error) -> ir::Error = ir::Origin::blame;
    { fn implements(it: ir::Origin) -> impl AutoTraits + Debug + Clone + PartialEq + Eq { it } }
}

fn ir_rewriter<'g>() {
    let _: fn(&'g ir::Graph) -> ir::Rewriter<'g> = ir::Rewriter::new;
    let _: fn(&ir::Rewriter<'g>) -> &'g ir::Graph = ir::Rewriter::old;
    let _: fn(&ir::Rewriter<'g>, ir::Value) -> ir::Value = ir::Rewriter::mapped;
    let _: fn(&mut ir::Rewriter<'g>, ir::NodeId) = ir::Rewriter::adopt;
    let _: fn(&mut ir::Rewriter<'g>, ir::NodeId) -> ir::Call = ir::Rewriter::enter;
    let _: fn(&mut ir::Rewriter<'g>, ir::NodeId) -> ir::Result<()> = ir::Rewriter::keep;
    let _: fn(&mut ir::Rewriter<'g>, ir::NodeId, ir::Stage) -> ir::Result<()> = ir::Rewriter::keep_in;
    let _: fn(&mut ir::Rewriter<'g>, ir::NodeId, ir::Values) = ir::Rewriter::replace;
    let _: fn(ir::Rewriter<'g>) -> ir::Builder = ir::Rewriter::into_builder;
    let _: fn(ir::Rewriter<'g>) -> ir::Result<ir::Graph> = ir::Rewriter::finish;
    fn finish_with<'g>(this: ir::Rewriter<'g>, value_of: impl FnMut(&mut ir::Rewriter<'g>, usize) -> ir::Result<ir::Value>) -> ir::Result<ir::Graph> { ir::Rewriter::finish_with(this, value_of) }
    { fn implements<'g>(it: ir::Rewriter<'g>) -> impl Send + Sync + Unpin + Debug + Deref<Target = ir::Builder> + DerefMut { it } }
}

fn ir_shape() {
    let _: fn(ir::Shape) -> smallvec::SmallVec<[i64; 6]> = |it| it;
}

fn ir_param() {
    let _ = |it: ir::Param| -> &'static str { it.name };
    let _ = |it: ir::Param| -> ir::ParamKind { it.kind };
    let _ = |it: ir::Param| -> bool { it.optional };
    let _ = |it: ir::Param| -> Option<ir::Arg> { it.default };
    let _: fn(&ir::Param) -> bool = ir::Param::is_tensor;
    { fn implements(it: ir::Param) -> impl AutoTraits + Debug + Clone { it } }
}

fn ir_param_kind() {
    const _: () = assert!(ir::ParamKind::Tensor as isize == 0);
    const _: () = assert!(ir::ParamKind::Operand as isize == 1);
    const _: () = assert!(ir::ParamKind::Input as isize == 2);
    const _: () = assert!(ir::ParamKind::Tensors as isize == 3);
    const _: () = assert!(ir::ParamKind::Indices as isize == 4);
    const _: () = assert!(ir::ParamKind::Literal as isize == 5);
    const _: () = assert!(ir::ParamKind::Scalar as isize == 6);
    const _: () = assert!(ir::ParamKind::Bool as isize == 7);
    const _: () = assert!(ir::ParamKind::Int as isize == 8);
    const _: () = assert!(ir::ParamKind::Float as isize == 9);
    const _: () = assert!(ir::ParamKind::Bools as isize == 10);
    const _: () = assert!(ir::ParamKind::Ints as isize == 11);
    const _: () = assert!(ir::ParamKind::Floats as isize == 12);
    const _: () = assert!(ir::ParamKind::Str as isize == 13);
    const _: () = assert!(ir::ParamKind::DType as isize == 14);
    { fn implements(it: ir::ParamKind) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq { it } }
}

fn ir_dtype() {
    const _: () = assert!(ir::DType::Bool as isize == 0);
    const _: () = assert!(ir::DType::U8 as isize == 1);
    const _: () = assert!(ir::DType::I32 as isize == 2);
    const _: () = assert!(ir::DType::I64 as isize == 3);
    const _: () = assert!(ir::DType::F16 as isize == 4);
    const _: () = assert!(ir::DType::BF16 as isize == 5);
    const _: () = assert!(ir::DType::F32 as isize == 6);
    const _: () = assert!(ir::DType::U16 as isize == 7);
    const _: () = assert!(ir::DType::U1 as isize == 8);
    const _: () = assert!(ir::DType::U64 as isize == 9);
    const _: &[ir::DType] = ir::DType::ALL;
    let _: fn(&str) -> Option<ir::DType> = ir::DType::from_name;
    let _: fn(ir::DType) -> &'static str = ir::DType::short_name;
    let _: fn(ir::DType) -> &'static str = ir::DType::name;
    let _: fn(ir::DType) -> u64 = ir::DType::bits;
    let _: fn(ir::DType) -> i32 = ir::DType::acl_code;
    let _: fn(ir::DType) -> bool = ir::DType::is_float;
    let _: fn(ir::DType, ir::DType) -> ir::DType = ir::DType::promote;
    let _: fn(ir::DType, ir::DType) -> bool = ir::DType::holds;
    { fn implements(it: ir::DType) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord + Display { it } }
}

fn ir_format() {
    const _: () = assert!(ir::Format::Plain as isize == 0);
    const _: () = assert!(ir::Format::Nc1hwc0 as isize == 1);
    const _: () = assert!(ir::Format::Ndc1hwc0 as isize == 2);
    const _: () = assert!(ir::Format::FractalZ as isize == 3);
    const _: () = assert!(ir::Format::FractalZ3d as isize == 4);
    const _: () = assert!(ir::Format::FractalNz as isize == 5);
    const _: &[ir::Format] = ir::Format::ALL;
    let _: fn(ir::Format) -> &'static str = ir::Format::name;
    let _: fn(&str) -> Option<ir::Format> = ir::Format::from_name;
    let _: fn(ir::Format, usize) -> bool = ir::Format::takes_rank;
    { fn implements(it: ir::Format) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord + Default + Display { it } }
}

fn ir_padding() {
    const _: () = assert!(ir::Padding::Zero as isize == 0);
    const _: () = assert!(ir::Padding::Finite as isize == 1);
    const _: () = assert!(ir::Padding::Junk as isize == 2);
    { fn implements(it: ir::Padding) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord + Default { it } }
}

fn ir_tensor_type() {
    let _ = |it: ir::TensorType| -> ir::DType { it.dtype };
    let _ = |it: ir::TensorType| -> ir::Shape { it.shape };
    let _ = |it: ir::TensorType| -> ir::Format { it.format };
    let _ = |it: ir::TensorType| -> ir::Padding { it.padding };
    const _: usize = ir::TensorType::MAX_RANK;
    const _: i64 = ir::TensorType::MAX_ELEMENTS;
    fn new(dtype: ir::DType, shape: impl AsRef<[i64]>) -> ir::TensorType { ir::TensorType::new(dtype, shape) }
    let _: fn(&ir::TensorType, ir::DType) -> ir::TensorType = ir::TensorType::with_dtype;
    fn with_shape(this: &ir::TensorType, shape: impl AsRef<[i64]>) -> ir::TensorType { ir::TensorType::with_shape(this, shape) }
    let _: fn(&ir::TensorType, ir::Format) -> ir::TensorType = ir::TensorType::with_format;
    let _: fn(&ir::TensorType) -> usize = ir::TensorType::rank;
    let _: fn(&ir::TensorType) -> i64 = ir::TensorType::numel;
    let _: fn(&ir::TensorType) -> ir::Shape = ir::TensorType::storage_shape;
    let _: fn(&ir::TensorType) -> bool = ir::TensorType::is_padded;
    let _: fn(&ir::TensorType) -> u64 = ir::TensorType::bytes;
    { fn implements(it: ir::TensorType) -> impl AutoTraits + Debug + PartialEq + Eq + Hash + Clone + Display { it } }
    { fn implements(it: ir::Types) -> impl From<ir::TensorType> { it } }
}

fn ir_types() {
    let _: fn(ir::Types) -> smallvec::SmallVec<[ir::TensorType; 1]> = |it| it;
}

fn ir_free_items() {
    let _: fn(&[i64]) -> i64 = ir::shape::numel;
    let _: fn(&str, i64, usize) -> ir::Result<usize> = ir::shape::wrap_axis;
    let _: fn(&str, &[i64], usize) -> ir::Result<ir::Shape> = ir::shape::wrap_axes;
    let _: fn(&str, &[i64], &[i64]) -> ir::Result<ir::Shape> = ir::shape::broadcast;
    let _: fn(&[i64], usize) -> ir::Shape = ir::shape::with_rank;
    let _: fn(&[i64], &[i64]) -> ir::Shape = ir::shape::permuted;
    let _: fn(&[i64]) -> ir::Shape = ir::shape::inverse;
    let _: fn(&[i64], &[i64], bool) -> ir::Shape = ir::shape::reduced;
    const _: usize = ir::DEVICE_RANK;
    const _: i64 = ir::JIR_VERSION;
}

fn passes_error() {
    let _: fn(ir::Error) -> passes::Error = passes::Error::Graph;
    let _: fn(Vec<ir::Error>) -> passes::Error = passes::Error::Unsupported;
    let _: fn(String, Vec<&'static str>) -> passes::Error = |name, known| passes::Error::UnknownPass { name, known };
    let _: fn(&'static str) -> passes::Error = passes::Error::RequiredPass;
    let _: fn(&'static str, ir::Error) -> passes::Error = |pass, fault| passes::Error::BrokenByPass { pass, fault };
    { fn implements(it: passes::Error) -> impl AutoTraits + Debug + Clone + std::error::Error + Display { it } }
    { fn implements(it: passes::Error) -> impl From<ir::Error> { it } }
}

fn passes_result<T, E>() {
    let _: fn(passes::Result<T, E>) -> Result<T, E> = |it| it;
    let _: fn(passes::Result<T>) -> passes::Result<T, passes::Error> = |it| it;
}

fn passes_pass() {
    fn new(name: &'static str, run: impl Fn(&ir::Graph, &ir::Target) -> passes::Result<ir::Graph> + Send + Sync + 'static) -> passes::Pass { passes::Pass::new(name, run) }
    let _: fn(&passes::Pass) -> &'static str = passes::Pass::name;
    let _: fn(&passes::Pass) -> bool = passes::Pass::is_optional;
    { fn implements(it: passes::Pass) -> impl Send + Sync + Unpin + Clone + Debug { it } }
}

fn passes_pipeline() {
    let _: fn() -> passes::Pipeline = passes::Pipeline::unoptimized;
    let _: fn(&passes::Pipeline) -> &[passes::Pass] = passes::Pipeline::passes;
    fn only(this: passes::Pipeline, names: impl IntoIterator<Item = impl AsRef<str>>) -> passes::Result<passes::Pipeline> { passes::Pipeline::only(this, names) }
    let _: fn(passes::Pipeline, &str) -> passes::Result<passes::Pipeline> = passes::Pipeline::without;
    let _: fn(passes::Pipeline, &str, passes::Pass) -> passes::Result<passes::Pipeline> = passes::Pipeline::with_pass_after;
    let _: fn(passes::Pipeline, bool) -> passes::Pipeline = passes::Pipeline::verifying;
    fn run(this: &passes::Pipeline, graph: &ir::Graph, target: &ir::Target, observe: impl FnMut(&passes::Pass, &ir::Graph)) -> passes::Result<ir::Graph> { passes::Pipeline::run(this, graph, target, observe) }
    let _: fn(&passes::Pipeline, &ir::Graph, &ir::Target) -> passes::Result<passes::Program> = passes::Pipeline::compile;
    { fn implements(it: passes::Pipeline) -> impl Send + Sync + Unpin + Debug + Clone + Default { it } }
}

fn passes_command() {
    let _ = |it: passes::Command| -> ir::Op { it.op };
    let _ = |it: passes::Command| -> Vec<(Cow<'static, str>, passes::Operand)> { it.inputs };
    let _ = |it: passes::Command| -> Vec<passes::Operand> { it.outputs };
    let _ = |it: passes::Command| -> Vec<(&'static str, ir::Arg)> { it.attrs };
    let _ = |it: passes::Command| -> ir::NodeId { it.node };
    let _ = |it: passes::Command| -> ir::Origin { it.origin };
    { fn implements(it: passes::Command) -> impl Send + Sync + Unpin + Debug + Clone + PartialEq { it } }
}

fn passes_operand() {
    let _: passes::Operand = passes::Operand::Absent;
    let _: fn(ir::Literal) -> passes::Operand = passes::Operand::Host;
    let _: fn(ir::TensorType, passes::Place) -> passes::Operand = passes::Operand::Device;
    { fn implements(it: passes::Operand) -> impl AutoTraits + Debug + Clone + PartialEq + Eq { it } }
}

fn passes_place() {
    let _ = |it: passes::Place| -> passes::Region { it.region };
    let _ = |it: passes::Place| -> u64 { it.offset };
    { fn implements(it: passes::Place) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash { it } }
}

fn passes_program() {
    let _: fn(&passes::Program, ir::NodeId) -> Option<String> = passes::Program::conversion_reason;
    let _: fn(ir::Graph, ir::Chip) -> passes::Result<passes::Program> = passes::Program::new;
    let _: fn(&passes::Program) -> ir::Chip = passes::Program::chip;
    let _: fn(&passes::Program) -> &ir::Graph = passes::Program::graph;
    let _: fn(&passes::Program) -> &[(u64, ir::Literal)] = passes::Program::constants;
    let _: fn(&passes::Program) -> u64 = passes::Program::constant_bytes;
    let _: fn(&passes::Program) -> u64 = passes::Program::saved_bytes;
    let _: fn(&passes::Program, ir::Stage) -> &passes::StagePlan = passes::Program::stage;
    { fn implements(it: passes::Program) -> impl Send + Sync + Unpin + Debug + Clone { it } }
}

fn passes_region() {
    let _: fn(usize) -> passes::Region = passes::Region::Input;
    let _: fn(usize) -> passes::Region = passes::Region::Output;
    let _: passes::Region = passes::Region::Constants;
    let _: passes::Region = passes::Region::Saved;
    let _: passes::Region = passes::Region::Scratch;
    { fn implements(it: passes::Region) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + Hash + PartialOrd + Ord { it } }
}

fn passes_stage_plan() {
    let _ = |it: passes::StagePlan| -> Vec<passes::Command> { it.commands };
    let _ = |it: passes::StagePlan| -> u64 { it.scratch_bytes };
    let _: fn(&passes::StagePlan) -> std::collections::BTreeSet<passes::Region> = passes::StagePlan::regions;
    { fn implements(it: passes::StagePlan) -> impl Send + Sync + Unpin + Debug + Clone + Default + PartialEq { it } }
}

fn passes_free_items() {
    let _: fn(&ir::Graph, &[&str], &[&str]) -> passes::Result<ir::Graph> = passes::differentiate;
}

fn nn_conv() {
    let _: fn(i64, i64) -> nn::Conv = nn::Conv::new;
    let _: fn(nn::Conv, i64) -> nn::Conv = nn::Conv::stride;
    let _: fn(nn::Conv, i64) -> nn::Conv = nn::Conv::padding;
    let _: fn(nn::Conv, i64) -> nn::Conv = nn::Conv::dilation;
    let _: fn(nn::Conv, i64) -> nn::Conv = nn::Conv::groups;
    let _: fn(nn::Conv) -> nn::Conv = nn::Conv::without_bias;
    { fn implements(it: nn::Conv) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq { it } }
}

fn nn_init() {
    let _: fn(f32) -> nn::Init = nn::Init::Constant;
    let _: fn(f32) -> nn::Init = nn::Init::Uniform;
    let _: fn(f32) -> nn::Init = nn::Init::Normal;
    { fn implements(it: nn::Init) -> impl AutoTraits + Debug + Clone + Copy + PartialEq { it } }
}

fn nn_model() {
    let _ = |it: nn::Model| -> ir::Graph { it.graph };
    let _ = |it: nn::Model| -> jumar::Tensors { it.weights };
    let _: fn(ir::Graph, jumar::Tensors) -> nn::Model = nn::Model::new;
    { fn implements(it: nn::Model) -> impl Send + Sync + Unpin + Debug + Clone { it } }
}

fn nn_network() {
    let _: fn(u64) -> nn::Network = nn::Network::for_training;
    let _: fn() -> nn::Network = nn::Network::for_inference;
    let _: fn(&nn::Network) -> bool = nn::Network::is_training;
    fn input<'s>(this: &'s nn::Network, name: &str, dtype: ir::DType, shape: impl AsRef<[i64]>) -> nn::Tensor<'s> { nn::Network::input(this, name, dtype, shape) }
    fn parameter<'s>(this: &'s nn::Network, name: &str, shape: impl AsRef<[i64]>, init: nn::Init) -> nn::Tensor<'s> { nn::Network::parameter(this, name, shape, init) }
    fn buffer<'s>(this: &'s nn::Network, name: &str, shape: impl AsRef<[i64]>, init: nn::Init) -> nn::Tensor<'s> { nn::Network::buffer(this, name, shape, init) }
    let _: fn(&nn::Network, &str, nn::Tensor<'_>) = nn::Network::assign;
    let _: fn(&nn::Network, ir::Literal) -> nn::Tensor<'_> = nn::Network::constant;
    let _: for<'s> fn(&'s nn::Network, &str, ir::Args) -> nn::Tensor<'s> = nn::Network::op;
    fn results<'s, const N: usize>(this: &'s nn::Network, op: &str, args: ir::Args) -> [nn::Tensor<'s>; N] { nn::Network::results(this, op, args) }
    let _: fn(&nn::Network, &str, nn::Tensor<'_>) = nn::Network::output;
    let _: fn(nn::Network) -> jumar::Result<nn::Model> = nn::Network::finish;
    { fn implements(it: nn::Network) -> impl Send + Unpin + Debug { it } }
}

fn nn_operand() {
    { fn implements(it: nn::Tensor<'_>) -> impl nn::Operand { it } }
    { fn implements(it: f32) -> impl nn::Operand { it } }
    { fn implements(it: f64) -> impl nn::Operand { it } }
    { fn implements(it: i32) -> impl nn::Operand { it } }
    { fn implements(it: i64) -> impl nn::Operand { it } }
}

fn nn_tensor<'n>() {
    let _: fn(nn::Tensor<'n>, &str, i64) -> nn::Tensor<'n> = nn::Tensor::linear;
    let _: fn(nn::Tensor<'n>, &str, i64) -> nn::Tensor<'n> = nn::Tensor::linear_without_bias;
    let _: fn(nn::Tensor<'n>, &str, nn::Conv) -> nn::Tensor<'n> = nn::Tensor::conv;
    let _: fn(nn::Tensor<'n>, &str) -> nn::Tensor<'n> = nn::Tensor::batch_norm;
    let _: fn(nn::Tensor<'n>, &str) -> nn::Tensor<'n> = nn::Tensor::layer_norm;
    let _: fn(nn::Tensor<'n>, &str, i64, i64) -> nn::Tensor<'n> = nn::Tensor::embedding;
    let _: fn(nn::Tensor<'n>, f64) -> nn::Tensor<'n> = nn::Tensor::dropout;
    let _: fn(nn::Tensor<'n>, i64, i64, i64) -> nn::Tensor<'n> = nn::Tensor::max_pool2d;
    let _: fn(nn::Tensor<'n>, i64, i64, i64) -> nn::Tensor<'n> = nn::Tensor::avg_pool2d;
    let _: fn(nn::Tensor<'n>, nn::Tensor<'_>) -> nn::Tensor<'n> = nn::Tensor::cross_entropy;
    let _: fn(nn::Tensor<'n>, nn::Tensor<'_>) -> nn::Tensor<'n> = nn::Tensor::binary_cross_entropy_with_logits;
    let _: fn(nn::Tensor<'n>, nn::Tensor<'_>) -> nn::Tensor<'n> = nn::Tensor::mse_loss;
    let _: fn(nn::Tensor<'n>) -> &'n nn::Network = nn::Tensor::network;
    let _: fn(nn::Tensor<'n>) -> Vec<i64> = nn::Tensor::shape;
    let _: fn(nn::Tensor<'n>, i64) -> i64 = nn::Tensor::size;
    let _: fn(nn::Tensor<'n>) -> ir::DType = nn::Tensor::dtype;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::abs;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::detach;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::exp;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::gelu;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::log;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::relu;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::sigmoid;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::silu;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::sqrt;
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::tanh;
    fn pow<'n>(this: nn::Tensor<'n>, exponent: impl nn::Operand) -> nn::Tensor<'n> { nn::Tensor::pow(this, exponent) }
    let _: fn(nn::Tensor<'n>, nn::Tensor<'_>) -> nn::Tensor<'n> = nn::Tensor::matmul;
    let _: fn(nn::Tensor<'n>, ir::DType) -> nn::Tensor<'n> = nn::Tensor::cast;
    fn reshape<'n>(this: nn::Tensor<'n>, shape: impl AsRef<[i64]>) -> nn::Tensor<'n> { nn::Tensor::reshape(this, shape) }
    let _: fn(nn::Tensor<'n>) -> nn::Tensor<'n> = nn::Tensor::flatten;
    fn permute<'n>(this: nn::Tensor<'n>, order: impl AsRef<[i64]>) -> nn::Tensor<'n> { nn::Tensor::permute(this, order) }
    let _: fn(nn::Tensor<'n>, i64, i64) -> nn::Tensor<'n> = nn::Tensor::transpose;
    let _: fn(nn::Tensor<'n>, i64, Range<i64>) -> nn::Tensor<'n> = nn::Tensor::slice;
    let _: fn(nn::Tensor<'n>, &[nn::Tensor<'_>], i64) -> nn::Tensor<'n> = nn::Tensor::cat;
    fn sum<'n>(this: nn::Tensor<'n>, axes: impl AsRef<[i64]>, keep: bool) -> nn::Tensor<'n> { nn::Tensor::sum(this, axes, keep) }
    fn mean<'n>(this: nn::Tensor<'n>, axes: impl AsRef<[i64]>, keep: bool) -> nn::Tensor<'n> { nn::Tensor::mean(this, axes, keep) }
    let _: fn(nn::Tensor<'n>, i64) -> nn::Tensor<'n> = nn::Tensor::argmax;
    let _: fn(nn::Tensor<'n>, i64) -> nn::Tensor<'n> = nn::Tensor::softmax;
    let _: fn(nn::Tensor<'n>, i64) -> nn::Tensor<'n> = nn::Tensor::log_softmax;
    { fn implements<'n>(it: nn::Tensor<'n>) -> impl Unpin + Neg<Output = nn::Tensor<'n>> + Clone + Copy + Debug { it } }
    { fn implements<'n, T: nn::Operand>(it: nn::Tensor<'n>) -> impl Add<T, Output = nn::Tensor<'n>> + Sub<T, Output = nn::Tensor<'n>> + Mul<T, Output = nn::Tensor<'n>> + Div<T, Output = nn::Tensor<'n>> { it } }
    { fn implements<'n>(it: f64) -> impl Add<nn::Tensor<'n>, Output = nn::Tensor<'n>> + Sub<nn::Tensor<'n>, Output = nn::Tensor<'n>> + Mul<nn::Tensor<'n>, Output = nn::Tensor<'n>> + Div<nn::Tensor<'n>, Output = nn::Tensor<'n>> { it } }
    { fn implements<'n>(it: ir::Arg) -> impl From<nn::Tensor<'n>> { it } }
}

fn testing_tolerance() {
    let _ = |it: testing::Tolerance| -> f64 { it.relative };
    let _ = |it: testing::Tolerance| -> f64 { it.absolute };
    fn of_dtypes(dtypes: impl IntoIterator<Item = ir::DType>) -> testing::Tolerance { testing::Tolerance::of_dtypes(dtypes) }
    let _: fn(&ir::Graph) -> testing::Tolerance = testing::Tolerance::of_graph;
    let _: fn(testing::Tolerance, f64) -> testing::Tolerance = testing::Tolerance::with_terms_of;
    let _: fn(testing::Tolerance, &jumar::Tensors, &jumar::Tensors) -> jumar::Result<()> = testing::Tolerance::require;
    { fn implements(it: testing::Tolerance) -> impl AutoTraits + Debug + Clone + Copy + PartialEq { it } }
}

fn testing_samples() {
    let _: fn(u64) -> testing::Samples = testing::Samples::new;
    let _: fn(testing::Samples, &str, Range<f64>) -> testing::Samples = testing::Samples::with_range;
    let _: fn(&testing::Samples, &ir::Graph) -> jumar::Result<jumar::Tensors> = testing::Samples::inputs;
    { fn implements(it: testing::Samples) -> impl AutoTraits + Debug + Clone + Default { it } }
}

fn train_optimizer() {
    let _: fn(f64, f64, bool) -> train::Optimizer = |momentum, weight_decay, nesterov| train::Optimizer::Sgd { momentum, weight_decay, nesterov };
    let _: fn((f64, f64), f64, f64) -> train::Optimizer = |betas, epsilon, weight_decay| train::Optimizer::AdamW { betas, epsilon, weight_decay };
    let _: fn(f64) -> train::Optimizer = train::Optimizer::sgd;
    let _: fn(f64) -> train::Optimizer = train::Optimizer::adamw;
    { fn implements(it: train::Optimizer) -> impl AutoTraits + Debug + Clone + Copy + PartialEq { it } }
}

fn train_recipe() {
    let _: fn(train::Optimizer, f32) -> train::Recipe = train::Recipe::new;
    let _: fn(train::Recipe, fn(&str) -> bool) -> train::Recipe = train::Recipe::without_decay;
    let _: fn(train::Recipe, f64) -> train::Recipe = train::Recipe::clip_norm;
    let _: fn(train::Recipe, ir::DType) -> train::Recipe = train::Recipe::mixed_precision;
    let _: fn(train::Recipe, f64, u32) -> train::Recipe = train::Recipe::loss_scaling;
    let _: fn(train::Recipe, u32) -> train::Recipe = train::Recipe::seed;
    let _: fn(train::Recipe, passes::Pipeline) -> train::Recipe = train::Recipe::pipeline;
    let _: fn(train::Recipe) -> train::Recipe = train::Recipe::allow_float16;
    { fn implements(it: train::Recipe) -> impl Send + Sync + Unpin + Debug + Clone { it } }
}

fn train_evaluator() {
    { fn implements(it: train::Evaluator) -> impl Send + Sync + Unpin + Debug { it } }
}

fn train_trainer() {
    fn save(this: &train::Trainer, path: impl AsRef<Path>) -> jumar::Result<()> { train::Trainer::save(this, path) }
    fn save_weights(this: &train::Trainer, path: impl AsRef<Path>) -> jumar::Result<()> { train::Trainer::save_weights(this, path) }
    fn load(this: &mut train::Trainer, path: impl AsRef<Path>) -> jumar::Result<()> { train::Trainer::load(this, path) }
    let _: fn(&jumar::Device, &nn::Model, &train::Recipe) -> jumar::Result<train::Trainer> = train::Trainer::new;
    fn new_with_progress(device: &jumar::Device, model: &nn::Model, recipe: &train::Recipe, progress: impl FnMut(usize, usize)) -> jumar::Result<train::Trainer> { train::Trainer::new_with_progress(device, model, recipe, progress) }
    let _: fn(&mut train::Trainer, &jumar::Tensors) -> jumar::Result<f32> = train::Trainer::step;
    let _: fn(&train::Trainer) -> f32 = train::Trainer::learning_rate;
    let _: fn(&mut train::Trainer, f32) -> jumar::Result<()> = train::Trainer::set_learning_rate;
    let _: fn(&train::Trainer) -> u64 = train::Trainer::steps;
    let _: fn(&train::Trainer) -> jumar::Result<f32> = train::Trainer::loss_scale;
    let _: fn(&train::Trainer) -> jumar::Result<jumar::Tensors> = train::Trainer::weights;
    let _: fn(&train::Trainer) -> jumar::Result<jumar::Tensors> = train::Trainer::outputs;
    let _: fn(&train::Trainer) -> &passes::Program = train::Trainer::program;
    let _: fn(&train::Trainer, &ir::Graph) -> jumar::Result<train::Evaluator> = train::Trainer::evaluator;
    let _: fn(&train::Trainer, &mut train::Evaluator, &jumar::Tensors) -> jumar::Result<jumar::Tensors> = train::Trainer::evaluate;
    let _: fn(&mut train::Trainer, &jumar::Tensors) -> jumar::Result<f32> = train::Trainer::compute_gradients;
    let _: unsafe fn(&mut train::Trainer, &[(&str, acl::Address)]) -> jumar::Result<()> = train::Trainer::launch_gradients;
    let _: fn(&mut train::Trainer) -> jumar::Result<()> = train::Trainer::apply_gradients;
    let _: fn(&train::Trainer) -> jumar::Result<f32> = train::Trainer::loss;
    let _: fn(&train::Trainer) -> (acl::Address, usize) = train::Trainer::gradient_buffer;
    let _: fn(&train::Trainer) -> jumar::Result<jumar::Tensors> = train::Trainer::gradients;
    let _: fn(&mut train::Trainer, &jumar::Tensors) -> jumar::Result<()> = train::Trainer::set_gradients;
    let _: fn(&mut train::Trainer, acl::Stream) -> jumar::Result<()> = train::Trainer::set_stream;
    let _: fn(&train::Trainer) -> jumar::Result<()> = train::Trainer::synchronize;
    let _: fn(&train::Trainer, u32) -> jumar::Result<train::Trainer> = train::Trainer::replica;
    { fn implements(it: train::Trainer) -> impl Send + Unpin + Debug { it } }
}

fn jumar_fault() {
    const _: () = assert!(jumar::Fault::Kernel as isize == 0);
    const _: () = assert!(jumar::Fault::Nan as isize == 1);
    const _: () = assert!(jumar::Fault::Optimization as isize == 2);
    { fn implements(it: jumar::Fault) -> impl AutoTraits + Debug + Clone + Copy + PartialEq + Eq + serde::Serialize { it } }
}

fn jumar_finding() {
    let _ = |it: jumar::Finding| -> jumar::Fault { it.fault };
    let _ = |it: jumar::Finding| -> String { it.node };
    let _ = |it: jumar::Finding| -> Option<String> { it.source };
    let _ = |it: jumar::Finding| -> String { it.op };
    let _ = |it: jumar::Finding| -> String { it.detail };
    { fn implements(it: jumar::Finding) -> impl AutoTraits + Debug + Clone + serde::Serialize + Display { it } }
}

fn jumar_error() {
    let _: fn(ir::Error) -> jumar::Error = jumar::Error::Graph;
    let _: fn(passes::Error) -> jumar::Error = jumar::Error::Compile;
    let _: fn(acl::LoadError) -> jumar::Error = jumar::Error::Cann;
    let _: fn(acl::Error) -> jumar::Error = jumar::Error::Acl;
    let _: jumar::Error = jumar::Error::NoHost;
    let _ = |it: jumar::Error| if let jumar::Error::WrongChip { wanted, found, .. } = it { let _: (&'static str, &'static str,) = (wanted, found,); };
    let _ = |it: jumar::Error| if let jumar::Error::OutOfMemory { purpose, needed, free, .. } = it { let _: (String, u64, Option<u64>,) = (purpose, needed, free,); };
    let _ = |it: jumar::Error| if let jumar::Error::OutOfHostMemory { needed, .. } = it { let _: (u64,) = (needed,); };
    let _ = |it: jumar::Error| if let jumar::Error::Device { commands, cause, .. } = it { let _: (String, acl::Error,) = (commands, cause,); };
    let _ = |it: jumar::Error| if let jumar::Error::Tensor { name, reason, .. } = it { let _: (String, String,) = (name, reason,); };
    let _: fn(String) -> jumar::Error = jumar::Error::Misuse;
    let _ = |it: jumar::Error| if let jumar::Error::File { path, reason, .. } = it { let _: (PathBuf, String,) = (path, reason,); };
    { fn implements(it: jumar::Error) -> impl AutoTraits + Debug + std::error::Error + Display { it } }
    { fn implements(it: jumar::Error) -> impl From<ir::Error> { it } }
    { fn implements(it: jumar::Error) -> impl From<passes::Error> { it } }
    { fn implements(it: jumar::Error) -> impl From<acl::LoadError> { it } }
    { fn implements(it: jumar::Error) -> impl From<acl::Error> { it } }
}

fn jumar_result<T, E>() {
    let _: fn(jumar::Result<T, E>) -> Result<T, E> = |it| it;
    let _: fn(jumar::Result<T>) -> jumar::Result<T, jumar::Error> = |it| it;
}

fn jumar_bindings<'a>() {
    let _: fn(&'a [acl::Address], &'a [acl::Address], acl::Address, acl::Address) -> jumar::Bindings<'a> = jumar::Bindings::new;
    { fn implements<'a>(it: jumar::Bindings<'a>) -> impl AutoTraits + Debug + Clone + Copy { it } }
}

fn jumar_device() {
    let _: fn(ir::Chip) -> jumar::Result<jumar::Device> = jumar::Device::open;
    let _: fn(i32) -> jumar::Result<Option<jumar::Device>> = jumar::Device::find;
    let _: fn(ir::Chip) -> jumar::Result<jumar::Device> = jumar::Device::emulator;
    let _: fn(&emulator::Emulator) -> jumar::Result<jumar::Device> = jumar::Device::on_emulator;
    let _: unsafe fn() -> jumar::Result<jumar::Device> = jumar::Device::borrow_current;
    let _: fn(acl::Device) -> jumar::Result<jumar::Device> = jumar::Device::from_acl;
    let _: fn(&jumar::Device) -> ir::Chip = jumar::Device::chip;
    let _: fn(&jumar::Device) -> bool = jumar::Device::is_emulated;
    let _: fn(&jumar::Device) -> jumar::Result<acl::Stream> = jumar::Device::stream;
    let _: unsafe fn(&jumar::Device, *mut c_void) -> acl::Stream = jumar::Device::borrow_stream;
    fn allocate(this: &jumar::Device, bytes: u64, purpose: impl Display) -> jumar::Result<acl::Memory> { jumar::Device::allocate(this, bytes, purpose) }
    let _: fn(&jumar::Device, &acl::Stream) -> jumar::Result<bool> = jumar::Device::take_overflow;
    { fn implements(it: jumar::Device) -> impl AutoTraits + Debug + Clone + Display { it } }
}

fn jumar_device_tensor() {
    let _: fn(&jumar::Device, &ir::TensorType) -> jumar::Result<jumar::DeviceTensor> = jumar::DeviceTensor::new;
    let _: fn(&jumar::Device, &ir::Literal, ir::Format) -> jumar::Result<jumar::DeviceTensor> = jumar::DeviceTensor::upload;
    let _: fn(&jumar::DeviceTensor, &ir::Literal) -> jumar::Result<()> = jumar::DeviceTensor::write;
    let _: fn(&jumar::DeviceTensor) -> jumar::Result<ir::Literal> = jumar::DeviceTensor::download;
    let _: fn(&jumar::DeviceTensor) -> &ir::TensorType = jumar::DeviceTensor::ty;
    let _: fn(&jumar::DeviceTensor) -> acl::Address = jumar::DeviceTensor::address;
    { fn implements(it: jumar::DeviceTensor) -> impl AutoTraits + Debug { it } }
}

fn jumar_executable() {
    let _: fn(passes::Program, &jumar::Device) -> jumar::Result<jumar::Executable> = jumar::Executable::load;
    fn load_with_progress(program: passes::Program, device: &jumar::Device, progress: impl FnMut(usize, usize)) -> jumar::Result<jumar::Executable> { jumar::Executable::load_with_progress(program, device, progress) }
    let _: fn(&jumar::Executable) -> &passes::Program = jumar::Executable::program;
    let _: fn(&jumar::Executable) -> &jumar::Device = jumar::Executable::device;
    let _: unsafe fn(&jumar::Executable, ir::Stage, &acl::Stream, &jumar::Bindings<'_>) -> jumar::Result<()> = jumar::Executable::launch;
    let _: fn(&jumar::Executable, ir::Stage, &acl::Stream) -> jumar::Result<()> = jumar::Executable::synchronize;
    let _: fn(&jumar::Executable, &jumar::Tensors) -> jumar::Result<jumar::Tensors> = jumar::Executable::run;
    let _: for<'s> fn(&'s jumar::Executable, &jumar::Tensors) -> jumar::Result<(jumar::Tensors, jumar::Saved<'s>)> = jumar::Executable::forward;
    { fn implements(it: jumar::Executable) -> impl Send + Sync + Unpin + Debug { it } }
}

fn jumar_saved<'a>() {
    let _: fn(jumar::Saved<'a>, &jumar::Tensors) -> jumar::Result<jumar::Tensors> = jumar::Saved::backward;
    { fn implements<'a>(it: jumar::Saved<'a>) -> impl Send + Unpin + Debug { it } }
}

fn jumar_tensors() {
    let _: fn(jumar::Tensors) -> BTreeMap<String, ir::Literal> = |it| it;
}

fn jumar_command_report() {
    let _ = |it: jumar::CommandReport| -> String { it.node };
    let _ = |it: jumar::CommandReport| -> Option<String> { it.source };
    let _ = |it: jumar::CommandReport| -> &'static str { it.op };
    let _ = |it: jumar::CommandReport| -> String { it.listing };
    let _ = |it: jumar::CommandReport| -> bool { it.is_conversion };
    let _ = |it: jumar::CommandReport| -> usize { it.hidden_conversions };
    let _ = |it: jumar::CommandReport| -> bool { it.is_on_ai_cpu };
    let _ = |it: jumar::CommandReport| -> u64 { it.bytes };
    let _ = |it: jumar::CommandReport| -> u64 { it.layout_bytes };
    let _ = |it: jumar::CommandReport| -> u64 { it.flops };
    let _ = |it: jumar::CommandReport| -> f64 { it.modelled_ms };
    { fn implements(it: jumar::CommandReport) -> impl AutoTraits + Debug + Clone + serde::Serialize { it } }
}

fn jumar_report() {
    let _ = |it: jumar::Report| -> u32 { it.version };
    let _ = |it: jumar::Report| -> &'static str { it.chip };
    let _ = |it: jumar::Report| -> Vec<jumar::StageReport> { it.stages };
    let _ = |it: jumar::Report| -> jumar::Totals { it.step };
    let _ = |it: jumar::Report| -> usize { it.distinct_commands };
    let _ = |it: jumar::Report| -> u64 { it.caller_bytes };
    let _ = |it: jumar::Report| -> u64 { it.constant_bytes };
    let _ = |it: jumar::Report| -> u64 { it.saved_bytes };
    let _ = |it: jumar::Report| -> u64 { it.peak_bytes };
    let _: fn(&passes::Program) -> jumar::Report = jumar::Report::new;
    { fn implements(it: jumar::Report) -> impl AutoTraits + Debug + Clone + serde::Serialize + Display { it } }
}

fn jumar_stage_report() {
    let _ = |it: jumar::StageReport| -> &'static str { it.stage };
    let _ = |it: jumar::StageReport| -> jumar::Totals { it.totals };
    let _ = |it: jumar::StageReport| -> u64 { it.scratch_bytes };
    let _ = |it: jumar::StageReport| -> Vec<jumar::CommandReport> { it.commands };
    { fn implements(it: jumar::StageReport) -> impl AutoTraits + Debug + Clone + serde::Serialize { it } }
}

fn jumar_totals() {
    let _ = |it: jumar::Totals| -> usize { it.launches };
    let _ = |it: jumar::Totals| -> usize { it.conversions };
    let _ = |it: jumar::Totals| -> usize { it.hidden_conversions };
    let _ = |it: jumar::Totals| -> usize { it.ai_cpu_commands };
    let _ = |it: jumar::Totals| -> u64 { it.traffic_bytes };
    let _ = |it: jumar::Totals| -> u64 { it.layout_bytes };
    let _ = |it: jumar::Totals| -> f64 { it.modelled_ms };
    { fn implements(it: jumar::Totals) -> impl AutoTraits + Debug + Clone + Copy + Default + PartialEq + serde::Serialize { it } }
}

fn jumar_free_items() {
    fn read_tensors(path: impl AsRef<Path>) -> jumar::Result<jumar::Tensors> { files::read_tensors(path) }
    fn write_tensors(path: impl AsRef<Path>, tensors: &jumar::Tensors) -> jumar::Result<()> { files::write_tensors(path, tensors) }
    fn read_graph(path: impl AsRef<Path>) -> jumar::Result<ir::Graph> { files::read_graph(path) }
    fn snapshot(path: impl AsRef<Path>, pipeline: &passes::Pipeline) -> jumar::Result<String> { testing::snapshot(path, pipeline) }
    fn check(graph: &ir::Graph, target: &ir::Target, pipeline: &passes::Pipeline, device: &jumar::Device, inputs: &jumar::Tensors, tolerance: testing::Tolerance, progress: impl FnMut(&str, usize, usize)) -> jumar::Result<Option<jumar::Finding>> { jumar::check(graph, target, pipeline, device, inputs, tolerance, progress) }
    let _: fn(&passes::Program, Option<&str>, Option<&str>) -> Option<String> = jumar::precision_loss;
    let _: fn(&ir::Graph, &ir::Target, &passes::Pipeline, &str) -> jumar::Result<String> = jumar::explain;
}

fn acl_status() {
    let _: fn(std::ffi::c_int) -> acl::Status = acl::Status;
    let _ = |it: acl::Status| -> std::ffi::c_int { it.0 };
    let _: fn(acl::Status) -> Option<&'static str> = acl::Status::name;
    let _: fn(&str) -> Option<acl::Status> = acl::Status::from_name;
    { fn implements(it: acl::Status) -> impl AutoTraits + Copy + Eq + Hash + Debug { it } }
    const _: () = assert!(acl::Status::SUCCESS.0 == 0);
    const _: () = assert!(acl::Status::INVALID_PARAM.0 == 100000);
    const _: () = assert!(acl::Status::UNINITIALIZED.0 == 100001);
    const _: () = assert!(acl::Status::REPEAT_INITIALIZE.0 == 100002);
    const _: () = assert!(acl::Status::WRITE_FILE.0 == 100004);
    const _: () = assert!(acl::Status::OP_INPUT_NOT_MATCH.0 == 100021);
    const _: () = assert!(acl::Status::OP_OUTPUT_NOT_MATCH.0 == 100022);
    const _: () = assert!(acl::Status::OP_ATTR_NOT_MATCH.0 == 100023);
    const _: () = assert!(acl::Status::OP_NOT_FOUND.0 == 100024);
    const _: () = assert!(acl::Status::UNSUPPORTED_DATA_TYPE.0 == 100026);
    const _: () = assert!(acl::Status::FORMAT_NOT_MATCH.0 == 100027);
    const _: () = assert!(acl::Status::REPEAT_FINALIZE.0 == 100037);
    const _: () = assert!(acl::Status::INVALID_DEVICE.0 == 107001);
    const _: () = assert!(acl::Status::NO_CONTEXT.0 == 107002);
    const _: () = assert!(acl::Status::STREAM_OF_OTHER_CONTEXT.0 == 107003);
    const _: () = assert!(acl::Status::GE_PARAM_INVALID.0 == 145000);
    const _: () = assert!(acl::Status::BAD_ALLOC.0 == 200000);
    const _: () = assert!(acl::Status::API_NOT_SUPPORTED.0 == 200001);
    const _: () = assert!(acl::Status::FEATURE_NOT_SUPPORTED.0 == 207000);
    const _: () = assert!(acl::Status::OUT_OF_MEMORY.0 == 207001);
    const _: () = assert!(acl::Status::NO_DEVICE.0 == 207004);
    const _: () = assert!(acl::Status::FAILURE.0 == 500001);
    const _: () = assert!(acl::Status::GE_FAILURE.0 == 500002);
    const _: () = assert!(acl::Status::AI_CORE_EXCEPTION.0 == 507015);
    const _: () = assert!(acl::Status::AI_CPU_EXCEPTION.0 == 507018);
}

fn re_exports() {
    let _: fn(jumar::Address) -> acl::Address = |it| it;
    let _: fn(jumar::Memory) -> acl::Memory = |it| it;
    let _: fn(jumar::Stream) -> acl::Stream = |it| it;
    let _: fn(jumar::Builder) -> ir::Builder = |it| it;
    let _: fn(jumar::Chip) -> ir::Chip = |it| it;
    let _: fn(jumar::DType) -> ir::DType = |it| it;
    let _: fn(jumar::Format) -> ir::Format = |it| it;
    let _: fn(jumar::Graph) -> ir::Graph = |it| it;
    let _: fn(jumar::Literal) -> ir::Literal = |it| it;
    let _: fn(jumar::Stage) -> ir::Stage = |it| it;
    let _: fn(jumar::Target) -> ir::Target = |it| it;
    let _: fn(jumar::TensorType) -> ir::TensorType = |it| it;
    let _: fn(jumar::Pass) -> passes::Pass = |it| it;
    let _: fn(jumar::Pipeline) -> passes::Pipeline = |it| it;
    let _: fn(jumar::Program) -> passes::Program = |it| it;
}
