//! How long each tensor of a step stays in memory.

use std::collections::BTreeMap;

use jumar_ir::{DType, TensorType};
use jumar_passes::{Command, Operand, Region};

use crate::executor::device_operands;

/// A tensor in memory, from the command that writes it to the last that reads it.
pub(super) struct Life<'a> {
    pub ty: TensorType,
    pub writer: &'a Command,
    /// Which of the writer's results it is. A workspace is none.
    pub result: Option<usize>,
    pub first: usize,
    pub last: usize,
}

pub(super) fn lives<'a>(commands: &[&'a Command], region: Region) -> Vec<Life<'a>> {
    let (mut lives, mut at_offset) = (Vec::<Life<'a>>::new(), BTreeMap::<u64, usize>::new());
    for (time, command) in commands.iter().enumerate() {
        if let Some(workspace) = command.workspace.filter(|workspace| workspace.place.region == region) {
            let ty = TensorType::new(DType::U8, [workspace.bytes as i64]);
            lives.push(Life { ty, writer: command, result: None, first: time, last: time });
        }
        for (position, ty, place) in device_operands(command).filter(|(.., place)| place.region == region) {
            if position < command.inputs.len() {
                // What is read may be a part of one result, or several that were written side by side.
                let start = at_offset.range(..=place.offset).next_back().map_or(place.offset, |(&start, _)| start);
                let bytes = match &command.inputs[position].1 {
                    Operand::Strided(_, _, view) => ty.with_shape([view.storage_len]).bytes(),
                    _ => ty.bytes(),
                };
                at_offset.range(start..place.offset + bytes).for_each(|(_, &life)| lives[life].last = time);
                continue;
            }
            // A result that is written in place is counted from the next command, so that its memory counts once.
            let is_in_place = at_offset.get(&place.offset).is_some_and(|&life| lives[life].last == time);
            while let Some((&offset, _)) = at_offset.range(place.offset..place.offset + ty.bytes()).next() {
                at_offset.remove(&offset);
            }
            at_offset.insert(place.offset, lives.len());
            let (result, first) = (Some(position - command.inputs.len()), time + usize::from(is_in_place));
            lives.push(Life { ty: ty.clone(), writer: command, result, first, last: time });
        }
    }
    lives
}

/// The bytes in use during each of `count` commands.
pub(super) fn live_bytes(lives: &[Life<'_>], count: usize) -> Vec<u64> {
    let mut changes = vec![0i128; count + 1];
    for life in lives {
        changes[life.first] += i128::from(life.ty.bytes());
        changes[life.last + 1] -= i128::from(life.ty.bytes());
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(u64::try_from(*live).unwrap_or(u64::MAX))
    });
    running.collect()
}
