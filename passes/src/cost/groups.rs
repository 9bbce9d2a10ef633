//! The cost of a group.

use jumar_codegen::Plan;
use jumar_ir::{Body, Chip, Dialect};

use super::Cost;

impl Cost {
    /// That of its generated kernels, or of its commands if there can be none.
    pub(super) fn of_group(body: &Body, chip: &Chip) -> Self {
        let free = Self { bytes: 0, layout_bytes: 0, flops: 0, hidden_conversions: Vec::new(), seconds: 0.0 };
        if let Ok(plan) = Plan::of_body(body, chip) {
            return Self { bytes: plan.work().bytes, seconds: plan.work().total_seconds(), ..free };
        }
        let commands = body.graph().nodes().filter(|(_, node)| node.op().dialect() == Dialect::Ascend);
        commands.map(|(_, node)| Self::of(body.graph(), node, chip)).fold(free, |total, one| Self {
            bytes: total.bytes.saturating_add(one.bytes),
            layout_bytes: total.layout_bytes.saturating_add(one.layout_bytes),
            flops: total.flops.saturating_add(one.flops),
            hidden_conversions: [total.hidden_conversions, one.hidden_conversions].concat(),
            seconds: total.seconds + one.seconds,
        })
    }
}
