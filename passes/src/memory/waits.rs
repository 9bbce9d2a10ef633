//! Where one stream has to wait for the other.
//!
//! Buffers that the side stream touches share no memory, so two commands clash only if they have a buffer in common.

use jumar_ir::Graph;
use rustc_hash::FxHashMap;

use super::buffers::Step;

/// What one stream has been given so far, by position in the stage.
#[derive(Default)]
struct Queue {
    /// The last step that writes each buffer, and the last that reads or writes it.
    writes: FxHashMap<usize, usize>,
    touches: FxHashMap<usize, usize>,
    last: Option<usize>,
    /// The last step of the other stream that it has waited for.
    awaited: Option<usize>,
}

/// Each step of one stage that has to wait, with the step of the other stream that must be done first.
///
/// A step with an effect runs alone: it waits for all before it, and all after it wait for it.
pub(super) fn find(graph: &Graph, steps: &[Step]) -> Vec<(usize, usize)> {
    let mut waits = Vec::new();
    if !steps.iter().any(|step| step.is_on_side_stream) {
        return waits;
    }
    let (mut main, mut side, mut last_effect) = (Queue::default(), Queue::default(), None);
    for (index, step) in steps.iter().enumerate() {
        let (own, other) = if step.is_on_side_stream { (&mut side, &main) } else { (&mut main, &side) };
        let has_effect = !step.is_copy && graph.node(step.node).op().has_effect();
        let after_writes = step.reads.iter().map(|read| other.writes.get(&read.buffer));
        let after_touches = step.writes.iter().map(|write| other.touches.get(&write.buffer));
        let clash = after_writes.chain(after_touches).flatten().max().copied();
        let needed = if has_effect { other.last } else { clash.max(last_effect.filter(|_| step.is_on_side_stream)) };
        if needed > own.awaited {
            waits.extend(needed.map(|needed| (index, needed)));
            own.awaited = needed;
        }
        own.writes.extend(step.writes.iter().map(|write| (write.buffer, index)));
        own.touches.extend(step.buffers().map(|buffer| (buffer, index)));
        own.last = Some(index);
        if has_effect {
            last_effect = Some(index);
        }
    }
    waits
}
