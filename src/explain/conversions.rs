//! The table of conversions between storage formats.

use std::cmp::Reverse;

use jumar_ir::{DType, Format, Interface, TensorType};
use jumar_passes::{Command, Program};

use super::compiled::{Compiled, Launch};
use super::html::{ROWS_SHOWN, Text, badge, table};
use crate::report::readable_bytes;

/// Those that are commands and those that commands hide, the largest first.
pub(super) fn list(compiled: &Compiled<'_>) -> String {
    let (program, mut rows) = (compiled.program, Vec::new());
    for &Launch { command, cost, stage } in &compiled.launches {
        let mut add = |ty: &TensorType, [from, to]: [Format; 2], reason: String, bytes: u64| {
            let tensor = format!("<code>{}</code>", ty.with_format(Format::Plain));
            let change = format!("{} → {}", badge(from), badge(to));
            let cells = [
                compiled.link(command.node),
                stage.name().into(),
                tensor,
                change,
                Text(reason).to_string(),
                readable_bytes(bytes),
            ];
            rows.push((bytes, cells));
        };
        if let Some(reason) = program.conversion_reason(command.node).filter(|_| cost.is_conversion) {
            let node = program.graph().node(command.node);
            add(&node.types[0], [program.graph().ty(node.operand()).format, node.types[0].format], reason, cost.bytes);
        }
        for hidden in program.cost(command).hidden_conversions {
            let blocked = hidden.blocked.format;
            let change = if hidden.is_result { [blocked, Format::Plain] } else { [Format::Plain, blocked] };
            add(&hidden.blocked, change, hidden_reason(program, command), hidden.bytes());
        }
    }
    rows.sort_by_key(|(bytes, _)| Reverse(*bytes));
    table(
        ["Node", "Stage", "Tensor", "Formats", "Reason", "Moves"],
        5,
        ROWS_SHOWN,
        rows.into_iter().map(|(_, cells)| cells),
    )
}

fn hidden_reason(program: &Program, command: &Command) -> String {
    if command.op.interface() == Some(Interface::Aclnn) {
        return format!("hidden: {} takes only plain tensors, and its kernel only blocked ones", command.op.op_type());
    }
    let computes_in = program.graph().dtype(program.graph().node(command.node).operand());
    let blocks = if computes_in == DType::F32 { "a float32 convolution" } else { "a grouped convolution weight" };
    format!("hidden: CANN converts inside {}, since ACL has no name for the blocks of {blocks}", command.op.op_type())
}
