//! Makes overflow show in the gradients on a chip that saturates.
//!
//! A saturated gradient is merely wrong, so the device's flag is all that tells of it. The forward pass may saturate on
//! purpose, as an attention mask does, so the flag is watched only over commands that depend on the loss scale. If one
//! sets it, the first gradients are made huge. That is what the update looks for, and an all-reduce passes it on.

use std::collections::HashSet;
use std::ops::Range;

use jumar_acl::{Address, AttrValue, Op, Stream};
use jumar_ir::{DType, Family, Stage};
use jumar_passes::Program;

use super::step::LOSS_SCALE;
use crate::executor::{OverflowFlag, device_operands};
use crate::{Executable, Result};

/// Far above the norm at which a step is skipped, even once it is averaged over many ranks.
const HUGE: f32 = 1e12;

#[derive(Debug)]
pub(super) struct Watch {
    flag: OverflowFlag,
    /// Adds `HUGE` times the flag's status to the first gradients.
    mark: Op,
    spans: Vec<Range<usize>>,
}

impl Watch {
    /// `None` if the chip has infinities, or nothing depends on a loss scale. `gradients` must have at least 8 floats.
    pub fn new(executable: &Executable, gradients: Address) -> Result<Option<Self>> {
        let (device, spans) = (executable.device(), scaled_spans(executable.program()));
        if spans.is_empty() {
            return Ok(None);
        }
        let Some(flag) = OverflowFlag::new(device)? else { return Ok(None) };
        let operands = [OverflowFlag::operand(); 2];
        let mut mark =
            Op::new(device.context(), "Axpy", &operands, &operands[..1], &[("alpha", AttrValue::Float(HUGE))])?;
        mark.set_input(0, gradients)?;
        mark.set_input(1, flag.status())?;
        mark.set_output(0, gradients)?;
        Ok(Some(Self { flag, mark, spans }))
    }

    /// Has `launch` queue the `count` commands of the forward stage, and puts the flag's commands among them.
    ///
    /// # Safety
    /// The stream must be of this device. `self` and the gradients must live until it is synchronized.
    pub unsafe fn launch(
        &mut self,
        stream: &Stream,
        count: usize,
        launch: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        for span in &self.spans {
            launch(done..span.start)?;
            // SAFETY: the caller's promise.
            unsafe { self.flag.clear(stream, done == 0) }?;
            launch(span.clone())?;
            // SAFETY: the caller's promise.
            unsafe { self.flag.get(stream) }?;
            done = span.end;
        }
        launch(done..count)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.mark.launch(&stream.bind()?) }?)
    }
}

/// The fewest spans of the forward stage that hold all float16 arithmetic that depends on the loss scale, and no
/// arithmetic that does not.
fn scaled_spans(program: &Program) -> Vec<Range<usize>> {
    let mut scaled = HashSet::new();
    for (id, node) in program.graph().nodes() {
        let is_scale = node.input_kind().is_some() && node.origin.name() == LOSS_SCALE;
        if is_scale || node.operands().any(|operand| scaled.contains(&operand.node())) {
            scaled.insert(id);
        }
    }
    let (mut spans, mut is_open) = (Vec::<Range<usize>>::new(), false);
    for (index, command) in program.stage(Stage::Forward).commands.iter().enumerate() {
        use Family::{Broadcast, Concat, Conversion, Fill, Permute, Reshape, Slice};
        if matches!(command.op.family(), Broadcast | Concat | Conversion | Fill | Permute | Reshape | Slice) {
            continue;
        }
        if !scaled.contains(&command.node) {
            is_open = false;
        } else if device_operands(command).any(|(_, ty, _)| ty.dtype == DType::F16) {
            let start = spans.pop_if(|_| is_open).map_or(index, |span| span.start);
            spans.push(start..index + 1);
            is_open = true;
        }
    }
    spans
}
