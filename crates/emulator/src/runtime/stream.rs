//! Streams and events. Work runs as late as ACL's contract allows, so that a missing synchronize shows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{PINNED, State, Token, lock, new_token};
use crate::fault::{Fault, Result, contain, ensure, fault};
use crate::plan::Plan;
use crate::trace::{Record, Work};

/// Beyond this many waiting tasks the oldest runs, so a client that never synchronizes uses bounded memory.
const QUEUE_DEPTH: u64 = 1 << 16;

pub(crate) enum Task {
    /// With one address for each port.
    Launch(Arc<Plan>, Vec<usize>),
    Copy {
        target: usize,
        source: usize,
        count: usize,
    },
    Upload {
        target: usize,
        pinned: usize,
        count: usize,
    },
    Download {
        pinned: usize,
        source: usize,
        count: usize,
    },
    Fill {
        target: usize,
        value: u8,
        count: usize,
    },
    Wait(Point),
}

/// A moment in a stream.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    stream: Token,
    /// How many tasks came before.
    tasks: u64,
    /// Their modelled time.
    pub seconds: f64,
}

#[derive(Default)]
struct Stream {
    context: Token,
    waiting: VecDeque<Task>,
    done: u64,
    seconds: f64,
    /// The first fault since the last synchronize.
    fault: Option<Fault>,
}

#[derive(Default)]
pub(crate) struct Streams {
    /// A context's default stream has the context's token.
    streams: BTreeMap<Token, Stream>,
    events: BTreeMap<Token, Option<Point>>,
}

impl Streams {
    pub fn handle_count(&self) -> usize {
        self.streams.iter().filter(|(token, stream)| **token != stream.context).count() + self.events.len()
    }

    pub fn create(&mut self, context: Token) -> Token {
        let token = new_token();
        self.streams.insert(token, Stream { context, ..Stream::default() });
        token
    }

    /// The token of the stream that a client means by `stream`, which may be null.
    pub fn resolve(&mut self, context: Token, stream: Token) -> Result<Token> {
        if stream == 0 {
            self.streams.entry(context).or_insert_with(|| Stream { context, ..Stream::default() });
            return Ok(context);
        }
        let in_context = self.streams.get(&stream).is_some_and(|stream| stream.context == context);
        ensure!(in_context, STREAM_OF_OTHER_CONTEXT, "the stream {stream:#x} is destroyed, or is not of this context");
        Ok(stream)
    }

    pub fn exists(&self, stream: Token) -> bool {
        self.streams.contains_key(&stream)
    }

    /// Whether there was such a stream. Its waiting work is lost.
    pub fn destroy(&mut self, stream: Token) -> bool {
        self.streams.remove(&stream).is_some()
    }

    pub fn destroy_context(&mut self, context: Token) {
        self.streams.retain(|_, stream| stream.context != context);
    }

    pub fn create_event(&mut self) -> Token {
        let token = new_token();
        self.events.insert(token, None);
        token
    }

    /// Whether there was such an event.
    pub fn destroy_event(&mut self, event: Token) -> bool {
        self.events.remove(&event).is_some()
    }

    /// Where the event was last recorded.
    pub fn event(&mut self, event: Token) -> Result<&mut Option<Point>> {
        self.events.get_mut(&event).ok_or_else(|| fault!(INVALID_PARAM, "the event {event:#x} does not exist"))
    }

    /// The end of what has been issued to a stream.
    pub fn end(&self, stream: Token) -> Point {
        let (tasks, seconds) =
            self.streams.get(&stream).map_or((0, 0.0), |it| (it.done + it.waiting.len() as u64, it.seconds));
        Point { stream, tasks, seconds }
    }
}

impl State {
    /// Counts a task and queues it.
    pub fn issue(&mut self, stream: Token, task: Task) -> Result {
        let seconds = self.account(&task)?;
        let Some(queue) = self.streams.streams.get_mut(&stream) else { return Ok(()) };
        queue.seconds += seconds;
        if !self.memory.dry || matches!(task, Task::Download { .. }) {
            queue.waiting.push_back(task);
        }
        let end = self.streams.end(stream);
        self.advance(Point { tasks: end.tasks.saturating_sub(QUEUE_DEPTH), ..end });
        Ok(())
    }

    /// Counts a task and runs it now, ahead of everything queued.
    pub fn perform(&mut self, task: &Task) -> Result {
        self.account(task)?;
        self.execute(task)
    }

    /// Runs a stream up to `point`, and reports the first fault that it has met.
    pub fn synchronize(&mut self, point: Point) -> Result {
        self.advance(point);
        self.streams.streams.get_mut(&point.stream).and_then(|stream| stream.fault.take()).map_or(Ok(()), Err)
    }

    pub fn synchronize_all(&mut self) -> Result {
        let ends: Vec<_> = self.streams.streams.keys().map(|&stream| self.streams.end(stream)).collect();
        ends.into_iter().map(|end| self.synchronize(end)).fold(Ok(()), Result::and)
    }

    /// Runs a stream up to `point`, and keeps any fault for the next synchronize.
    pub fn advance(&mut self, point: Point) {
        while let Some(stream) = self.streams.streams.get_mut(&point.stream).filter(|it| it.done < point.tasks) {
            stream.done += 1;
            let Some(task) = stream.waiting.pop_front() else { break };
            let outcome = contain(|| self.execute(&task)).map_err(|fault| match &task {
                Task::Launch(plan, _) => fault.within(&plan.command),
                _ => fault,
            });
            if let (Err(fault), Some(stream)) = (outcome, self.streams.streams.get_mut(&point.stream)) {
                stream.fault.get_or_insert(fault);
            }
        }
    }

    /// Checks, counts and traces a task, and returns its modelled time.
    fn account(&mut self, task: &Task) -> Result<f64> {
        let work = match *task {
            Task::Launch(ref plan, _) => return self.account_launch(plan),
            Task::Wait(_) => return Ok(0.0),
            Task::Upload { target: address, count, .. } | Task::Download { source: address, count, .. } => {
                self.memory.check(address, count)?;
                return self.count_host_copy(count).map(|()| 0.0);
            }
            Task::Copy { target, source, count } => {
                self.memory.check(target, count).and(self.memory.check(source, count))?;
                self.counters.device_copies += 1;
                self.record(|| Record::DeviceCopy(count as u64))?;
                Work::copy(count as u64)
            }
            Task::Fill { target, count, .. } => {
                self.memory.check(target, count)?;
                self.record(|| Record::Fill(count as u64))?;
                Work::fill(count as u64)
            }
        };
        Ok(self.chip.seconds(&work))
    }

    fn execute(&mut self, task: &Task) -> Result {
        match *task {
            Task::Launch(ref plan, ref addresses) => self.compute(plan, addresses),
            Task::Copy { target, source, count } => {
                let bytes = self.memory.bytes(source, count)?.to_vec();
                self.memory.write(target, &bytes)
            }
            Task::Upload { target, pinned, count } => self.memory.write(target, lock(&PINNED).bytes(pinned, count)?),
            Task::Download { pinned, source, count } => self.memory.read(source, lock(&PINNED).bytes(pinned, count)?),
            Task::Fill { target, value, count } => {
                self.memory.bytes_mut(target, count, 0).map(|bytes| bytes.fill(value))
            }
            Task::Wait(point) => {
                self.advance(point);
                Ok(())
            }
        }
    }
}
