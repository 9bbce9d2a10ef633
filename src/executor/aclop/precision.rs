//! What a host framework's compile options do to a program's float32 commands.

use jumar_ir::{DType, Family, Interface};
use jumar_passes::{Command, Program};

use crate::executor::command::{all_commands, device_operands, located};

/// Names the first command that a [borrowed](crate::Device::borrow_current) device computes in less than the float32
/// that it asks for, and the option at fault.
///
/// Jumar leaves a host framework's `ACL_PRECISION_MODE` and `ACL_ALLOW_HF32` alone, and ACL does not give their values
/// back. So the host states them, as it passed them to `aclSetCompileopt`; `None` stands for CANN's default.
pub fn precision_loss(program: &Program, precision_mode: Option<&str>, allow_hf32: Option<&str>) -> Option<String> {
    let has_hf32 = program.chip().capabilities().cube_has_float32;
    // CANN's defaults. HF32 has a digit for convolutions and then one for matrix products.
    let mode = precision_mode.unwrap_or(if has_hf32 { "must_keep_origin_dtype" } else { "allow_fp32_to_fp16" });
    let hf32 = allow_hf32.unwrap_or("10");
    let hf32_is_on = |digit: usize| has_hf32 && (hf32 == "true" || hf32.as_bytes().get(digit) == Some(&b'1'));

    let describe = |command: &Command| {
        let hf32_digit = [Family::Convolution, Family::MatMul].iter().position(|&cube| cube == command.op.family());
        let inputs = device_operands(command).take_while(|&(position, ..)| position < command.inputs.len());
        // A float32 bias beside float16 factors is added in float32 under any mode.
        inputs.take(if hf32_digit.is_some() { 2 } else { usize::MAX }).find(|(_, ty, _)| ty.dtype == DType::F32)?;
        let mode_rounds = match mode {
            "must_keep_origin_dtype" | "force_fp32" => false,
            "allow_fp32_to_fp16" | "allow_fp32_to_bf16" | "cube_fp16in_fp32out" => hf32_digit.is_some(),
            _ => true,
        };
        let cause = match hf32_digit {
            _ if mode_rounds => format!("ACL_PRECISION_MODE is {mode}, which may use 16-bit floats"),
            Some(digit) if hf32_is_on(digit) => format!("ACL_ALLOW_HF32 is {hf32}, which keeps about 11 bits"),
            _ => return None,
        };
        Some(format!("{cause} in float32 commands such as {}", located(command)))
    };
    // Each aclnn call states its own precision.
    all_commands(program).filter(|command| command.op.interface() == Some(Interface::Aclop)).find_map(describe)
}
