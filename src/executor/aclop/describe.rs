//! A command, as aclop is told it.

use jumar_acl::{AttrValue, DataType, Op, TensorSpec};
use jumar_ir::{Arg, Family, Format, ParamKind, Scalar, Shape, TensorType};
use jumar_passes::{Command, Operand};

use crate::executor::command::{blame, device_operands, operands};
use crate::{Device, Result};

/// Describes the command to ACL and compiles its kernel.
pub(super) fn compile(device: &Device, command: &Command, wants_handle: bool) -> Result<Op> {
    let storage_shape = |operand: &Operand| match operand {
        Operand::Device(ty, _) => ty.storage_shape(),
        _ => Shape::new(),
    };
    let storage_shapes: Vec<Shape> = operands(command).map(storage_shape).collect();
    let namer = format_that_names_axes(command);
    let names = command.inputs.iter().map(|(name, _)| Some(&**name)).chain(std::iter::repeat(None));
    let described: Vec<_> = (operands(command).zip(&storage_shapes).zip(names))
        .map(|((operand, storage), name)| acl_operand(operand, storage, name, namer))
        .collect();
    let (inputs, outputs) = described.split_at(command.inputs.len());

    let lists: Vec<Lists> = command.attrs.iter().map(|(_, arg)| Lists::of(arg)).collect();
    let attrs = (command.attrs.iter().zip(&lists))
        .map(|((name, arg), lists)| Ok((*name, acl_attr(command, name, arg, lists)?)))
        .collect::<Result<Vec<_>>>()?;

    let compile = if wants_handle { Op::new } else { Op::without_handle };
    compile(device.context(), command.op.op_type(), inputs, outputs, &attrs).map_err(|cause| blame([command], cause))
}

fn acl_operand<'a>(
    operand: &'a Operand,
    storage_shape: &'a [i64],
    name: Option<&'a str>,
    namer: Option<Format>,
) -> jumar_acl::Operand<'a> {
    let spec = |ty: &'a TensorType, origin: &str| {
        let spec = TensorSpec::plain(DataType(ty.dtype.acl_code()), acl_format(origin), &ty.shape);
        name.map_or(spec, |name| spec.named(name))
    };
    match operand {
        Operand::Host(literal) => {
            jumar_acl::Operand::Constant { spec: spec(literal.ty(), "ND"), data: literal.bytes() }
        }
        Operand::Device(ty, _) => {
            let is_plain = ty.format == Format::Plain;
            let spec = spec(ty, namer.filter(|_| is_plain).unwrap_or(ty.format).origin_name(ty.rank()));
            let spec = if is_plain { spec } else { spec.stored_as(acl_format(ty.format.name()), storage_shape) };
            jumar_acl::Operand::Device { spec, bytes: ty.bytes() as usize }
        }
        _ => jumar_acl::Operand::Absent,
    }
}

/// A plain operand names its axes as the blocked ones beside it do, or CANN would convert between the two namings.
fn format_that_names_axes(command: &Command) -> Option<Format> {
    let is_conversion = command.op.family() == Family::Conversion;
    let decides = |format: &Format| *format == Format::FractalNz || is_conversion && *format != Format::Plain;
    device_operands(command).map(|(_, ty, _)| ty.format).find(decides)
}

fn acl_format(name: &str) -> jumar_acl::Format {
    jumar_acl::Format::from_name(name).expect("the IR's formats have the vendor's names")
}

/// A list attribute in the element types that ACL takes.
#[derive(Default)]
struct Lists {
    floats: Vec<f32>,
    bools: Vec<bool>,
}

impl Lists {
    fn of(arg: &Arg) -> Self {
        let numbers: Vec<f64> = match arg {
            Arg::Ints(ints) => ints.iter().map(|&int| int as f64).collect(),
            Arg::Scalars(scalars) => scalars.iter().map(|scalar| scalar.as_f64()).collect(),
            _ => return Self::default(),
        };
        Self { floats: numbers.iter().map(|&x| x as f32).collect(), bools: numbers.iter().map(|&x| x != 0.0).collect() }
    }
}

/// ACL checks no attribute against the prototype, so the prototype's type decides the setter.
fn acl_attr<'a>(command: &Command, name: &str, arg: &'a Arg, lists: &'a Lists) -> Result<AttrValue<'a>> {
    let kind = command.op.params().iter().find(|param| param.name == name).map(|param| param.kind);
    Ok(match (kind, arg) {
        (Some(ParamKind::Float), Arg::Scalar(number)) => AttrValue::Float(number.as_f64() as f32),
        (Some(ParamKind::Int), Arg::Scalar(number)) => AttrValue::Int(number.as_i64()),
        (Some(ParamKind::Floats), _) => AttrValue::Floats(&lists.floats),
        (Some(ParamKind::Bools), _) => AttrValue::Bools(&lists.bools),
        (_, Arg::Scalar(Scalar::Bool(flag))) => AttrValue::Bool(*flag),
        (_, Arg::Ints(ints)) => AttrValue::Ints(ints),
        (_, Arg::Str(text)) => AttrValue::String(text),
        (_, Arg::DType(dtype)) => AttrValue::DataType(DataType(dtype.acl_code())),
        _ => {
            let fault = jumar_ir::Error::argument(name, "has a type that ACL does not take as an attribute");
            return Err(command.origin.blame(command.op.name(), fault).into());
        }
    })
}
