//! A command, as the arguments of its aclnn function.

use std::ffi::CString;

use jumar_acl::DataType;
use jumar_acl::aclnn::{Argument, Number, Role, TensorView};
use jumar_ir::{Arg, CParameter, CType, Format, Scalar, shape};
use jumar_passes::{Command, Operand};

use crate::executor::command::{device_operands, located, operands};
use crate::{Error, Result};

pub(super) fn arguments(command: &Command) -> Result<Vec<Argument>> {
    if let Some((_, ty, _)) = device_operands(command).find(|(_, ty, _)| ty.format != Format::Plain) {
        return Err(Error::Misuse(format!("{}: aclnn takes no tensor in {}", located(command), ty.format)));
    }
    let mut addresses = 0..;
    let mut views = operands(command).map(|operand| operand.on_device().and_then(|_| view(operand, addresses.next()?)));
    let inputs: Vec<_> = views.by_ref().take(command.inputs.len()).collect();
    let (mut inputs, mut results) = (inputs.into_iter(), views.flatten());

    let argument = |parameter: &CParameter| {
        let input = if parameter.ty.is_input() { inputs.next().flatten() } else { None };
        let result = if parameter.ty.is_result() { results.next() } else { None };
        Ok(match parameter.ty {
            CType::Tensor | CType::OptionalTensor => Argument::Tensor(Role::Input, input),
            CType::TensorInList => Argument::Tensors(Role::Input, input.into_iter().collect()),
            CType::Tensors => {
                Argument::Tensors(Role::Input, input.into_iter().chain(inputs.by_ref().flatten()).collect())
            }
            CType::Out => Argument::Tensor(Role::Output, result),
            CType::OptionalOut => Argument::Tensor(Role::Output, result.filter(|view| !view.shape.contains(&0))),
            CType::OutInList => Argument::Tensors(Role::Output, result.into_iter().collect()),
            CType::InOut | CType::Filled => Argument::Tensor(Role::InPlace, result),
            CType::Null => Argument::Tensor(Role::Input, None),
            _ => attribute(command, parameter).ok_or_else(|| {
                let fault =
                    jumar_ir::Error::argument(parameter.name, "has a type that the aclnn function does not take");
                command.origin.blame(command.op.name(), fault)
            })?,
        })
    };
    command.op.c_parameters().iter().map(argument).collect()
}

/// `position` is that of its address among those of a launch.
fn view(operand: &Operand, position: usize) -> Option<TensorView> {
    let (ty, _) = operand.on_device()?;
    let (strides, offset, storage_len) = match operand {
        Operand::Strided(_, _, view) => (view.strides.clone(), view.offset, view.storage_len),
        _ => (shape::strides(&ty.shape).to_vec(), 0, ty.numel()),
    };
    let dtype = DataType(ty.dtype.acl_code());
    Some(TensorView { operand: position, dtype, shape: ty.shape.to_vec(), strides, offset, storage_len })
}

fn attribute(command: &Command, parameter: &CParameter) -> Option<Argument> {
    if parameter.ty == CType::ResultDType {
        return Some(Argument::Integer(command.outputs.first()?.on_device()?.0.dtype.acl_code().into()));
    }
    let (_, given) = command.attrs.iter().find(|(name, _)| *name == parameter.name)?;
    Some(match (parameter.ty, given) {
        (CType::Scalar, &Arg::Scalar(Scalar::Bool(flag))) => Argument::Scalar(Number::Bool(flag)),
        (CType::Scalar, &Arg::Scalar(Scalar::Int(int))) => Argument::Scalar(Number::Int(int)),
        (CType::Scalar, Arg::Scalar(number)) => Argument::Scalar(Number::Float(number.as_f64())),
        (CType::Integer | CType::Bool, Arg::Scalar(number)) => Argument::Integer(number.as_i64()),
        (CType::Double, Arg::Scalar(number)) => Argument::Double(number.as_f64()),
        (CType::Float, Arg::Scalar(number)) => Argument::Float(number.as_f64() as f32),
        (CType::Ints, Arg::Ints(ints)) => Argument::Ints(ints.to_vec()),
        (CType::Bools, Arg::Scalars(flags)) => Argument::Bools(flags.iter().map(|flag| flag.as_i64() != 0).collect()),
        (CType::Str, Arg::Str(text)) => Argument::Text(CString::new(&**text).ok()?),
        (CType::DType, Arg::DType(dtype)) => Argument::Integer(dtype.acl_code().into()),
        _ => return None,
    })
}
