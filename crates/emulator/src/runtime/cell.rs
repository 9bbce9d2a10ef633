//! The values that streams write and wait for: words in memory, and the flags of external events.

use super::schedule::Progress;
use super::{Point, State, Step, Token};
use crate::fault::Result;

/// What a stream can write to and wait on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cell {
    /// Eight bytes of device memory.
    Word(usize),
    External(Token),
}

/// A test of a cell's value, and its second operand.
#[derive(Clone, Copy)]
pub(crate) struct Condition(pub fn(u64, u64) -> bool, pub u64);

impl State {
    pub(super) fn write_cell(&mut self, cell: Cell, value: u64) -> Result {
        match cell {
            Cell::Word(address) => self.memory.write(address, &value.to_le_bytes()),
            Cell::External(event) => self.events.flag(event).map(|flag| *flag = value),
        }
    }

    fn holds(&mut self, cell: Cell, Condition(test, operand): Condition) -> Result<bool> {
        let mut bytes = [0; 8];
        match cell {
            Cell::Word(address) => self.memory.read(address, &mut bytes)?,
            Cell::External(event) => bytes = self.events.flag(event)?.to_le_bytes(),
        }
        Ok(test(u64::from_le_bytes(bytes), operand))
    }

    /// Runs other streams until the cell meets the condition: up to each write of it and, failing that, to their ends.
    pub(super) fn await_cell(&mut self, cell: Cell, condition: Condition) -> Result<Progress> {
        if self.holds(cell, condition)? {
            return Ok(Progress::Done);
        }
        let mut points = Vec::new();
        for (&token, stream) in &self.streams.0 {
            let places = stream.waiting.iter().zip(stream.done + 1..);
            let writes = places.filter(|(step, _)| matches!(step, Step::Write(written, _) if *written == cell));
            points.extend(writes.map(|(_, steps)| Point { steps, ..self.streams.end(token) }));
        }
        // A copy or a kernel may write it too.
        points.extend(self.streams.ends());
        for point in points {
            self.advance(point);
            if self.holds(cell, condition)? {
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::Blocked)
    }
}
