//! Places temporaries in the client's workspace.

use std::ops::Range;

use super::{Home, Place, Recipe};

const ALIGNMENT: usize = 512;

impl Recipe {
    /// Gives each temporary the lowest offset that is free from its first kernel to its last.
    pub fn lay_out_workspace(&mut self) {
        let mut lives: Vec<Option<Range<usize>>> = vec![None; self.temporaries.len()];
        for (now, launch) in self.launches.iter().enumerate() {
            for operand in launch.operands() {
                if let Place::Temporary(index) = operand.place {
                    lives[index].get_or_insert(now..now).end = now + 1;
                }
            }
        }
        // The bytes and the life of each temporary so far, by rising offset.
        let mut placed: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        for (temporary, life) in self.temporaries.iter_mut().zip(lives) {
            let (Home::Workspace { offset }, Some(life)) = (&mut temporary.home, life) else { continue };
            let size = temporary.bytes.next_multiple_of(ALIGNMENT);
            for (bytes, _) in placed.iter().filter(|(_, other)| other.start < life.end && life.start < other.end) {
                if bytes.start < *offset + size {
                    *offset = bytes.end.max(*offset);
                }
            }
            let at = placed.partition_point(|(bytes, _)| bytes.start < *offset);
            placed.insert(at, (*offset..*offset + size, life));
            self.workspace_bytes = self.workspace_bytes.max(*offset + size);
        }
    }
}
