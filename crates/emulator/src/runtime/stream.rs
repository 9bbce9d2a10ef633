//! Streams, and what is issued to them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use super::callback::Callback;
use super::cell::{Cell, Condition};
use super::hccl::Exchange;
use super::{Device, State, Task, Token, new_token, signal};
use crate::fault::{Fault, Result, ensure};

/// Beyond this many waiting steps the oldest runs, so a client that never synchronizes uses bounded memory.
const QUEUE_DEPTH: u64 = 1 << 16;
/// How many streams a device has, for its client and its graphs together.
const STREAM_BUDGET: usize = 1984;

/// A task of a graph that the client may replace.
pub(super) type Slot = Arc<Mutex<Task>>;

/// One entry of a stream.
#[derive(Clone)]
pub(crate) enum Step {
    Run(Task),
    /// Whatever the slot holds when its turn comes.
    RunSlot(Slot),
    Replace(Slot, Task),
    Wait(Point),
    WaitForPeer(Weak<Device>, Point),
    Write(Cell, u64),
    Until(Cell, Condition),
    Host(Callback),
    Exchange(Exchange),
}

/// A moment in a stream.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(super) stream: Token,
    /// How many steps came before.
    pub(super) steps: u64,
    /// Their modelled time.
    pub seconds: f64,
}

#[derive(Default)]
pub(super) struct Stream {
    pub context: Token,
    /// For a branch of a replay: the stream of the replay, which gets its faults.
    pub trunk: Option<Token>,
    pub waiting: VecDeque<Step>,
    pub done: u64,
    issued: u64,
    seconds: f64,
    /// Whether its first step has been taken out of `waiting`, and is being run.
    pub is_running: bool,
    /// The first fault since the last synchronize.
    pub fault: Option<Fault>,
}

/// A context's default stream has the context's token.
#[derive(Default)]
pub(crate) struct Streams(pub(super) BTreeMap<Token, Stream>);

impl Streams {
    /// How many the client has created.
    pub fn count(&self) -> usize {
        self.0.iter().filter(|(token, stream)| **token != stream.context && stream.trunk.is_none()).count()
    }

    pub(super) fn add(&mut self, context: Token, trunk: Option<Token>) -> Token {
        let token = new_token();
        self.0.insert(token, Stream { context, trunk, ..Stream::default() });
        token
    }

    /// The token of the stream that a client means by `stream`, which may be null.
    pub fn resolve(&mut self, context: Token, stream: Token) -> Result<Token> {
        if stream == 0 {
            self.0.entry(context).or_insert_with(|| Stream { context, ..Stream::default() });
            return Ok(context);
        }
        let in_context = self.context_of(stream) == Some(context);
        ensure!(in_context, STREAM_OF_OTHER_CONTEXT, "the stream {stream:#x} is destroyed, or is not of this context");
        Ok(stream)
    }

    pub fn exists(&self, stream: Token) -> bool {
        self.0.contains_key(&stream)
    }

    pub(super) fn context_of(&self, stream: Token) -> Option<Token> {
        self.0.get(&stream).map(|stream| stream.context)
    }

    pub(super) fn is_default(&self, stream: Token) -> bool {
        self.context_of(stream) == Some(stream)
    }

    /// The end of what has been issued to a stream.
    pub fn end(&self, stream: Token) -> Point {
        let (steps, seconds) = self.0.get(&stream).map_or((0, 0.0), |it| (it.issued, it.seconds));
        Point { stream, steps, seconds }
    }

    pub(super) fn ends(&self) -> Vec<Point> {
        self.0.keys().map(|&stream| self.end(stream)).collect()
    }
}

impl State {
    pub fn create_stream(&mut self, context: Token) -> Result<Token> {
        self.check_spare_stream()?;
        Ok(self.streams.add(context, None))
    }

    pub(super) fn check_spare_stream(&self) -> Result {
        let (own, of_graphs) = (self.streams.count(), self.graphs.streams_held());
        ensure!(
            own + of_graphs < STREAM_BUDGET,
            NO_STREAM_RESOURCE,
            "all {STREAM_BUDGET} streams of the device are taken, {of_graphs} of them by graphs"
        );
        Ok(())
    }

    /// Its waiting work is lost.
    pub fn destroy_stream(&mut self, stream: Token) -> Result {
        self.graphs.refuse_capturing(stream, "destroy a stream")?;
        self.streams.0.retain(|token, it| *token != stream && it.trunk != Some(stream));
        Ok(())
    }

    pub(super) fn destroy_context(&mut self, context: Token) {
        self.streams.0.retain(|_, stream| stream.context != context);
        self.graphs.destroy_context(context);
    }

    /// Counts a task and queues it.
    pub fn issue(&mut self, stream: Token, task: Task) -> Result {
        self.submit(stream, Step::Run(task))
    }

    /// Counts a step and queues it, unless the stream is capturing or updating a graph.
    pub fn submit(&mut self, stream: Token, step: Step) -> Result {
        if self.graphs.takes_work_of(stream) {
            return self.store(stream, step);
        }
        self.graphs.refuse_default_stream(stream)?;
        self.trace.iter_mut().for_each(|trace| trace.stream = stream);
        let seconds = self.account_step(&step)?;
        self.enqueue(stream, step, seconds);
        self.shorten_queue(stream);
        Ok(())
    }

    /// Checks, counts and traces a step, and returns its modelled time.
    pub(super) fn account_step(&mut self, step: &Step) -> Result<f64> {
        match step {
            Step::Run(task) => self.account(task),
            Step::Exchange(exchange) => self.account_exchange(exchange),
            Step::Write(Cell::Word(address), _) | Step::Until(Cell::Word(address), _) => {
                self.memory.check(*address, size_of::<u64>()).map(|()| 0.0)
            }
            _ => Ok(0.0),
        }
    }

    pub(super) fn enqueue(&mut self, stream: Token, mut step: Step, seconds: f64) {
        let start = self.streams.end(stream);
        let Some(queue) = self.streams.0.get_mut(&stream) else { return };
        queue.seconds += seconds;
        match &mut step {
            // A dry device runs nothing, but the host must still get its zeros.
            Step::Run(Task::Download { .. }) => {}
            Step::Run(_) | Step::RunSlot(_) | Step::Until(Cell::Word(_), _) if self.memory.dry => {
                return;
            }
            Step::Wait(point) | Step::WaitForPeer(_, point) => queue.seconds = queue.seconds.max(point.seconds),
            Step::Host(callback) => self.callbacks.schedule(callback, start),
            Step::Exchange(exchange) => exchange.schedule(start),
            Step::Write(..) => signal::announce(),
            _ => {}
        }
        queue.issued += 1;
        queue.waiting.push_back(step);
    }

    pub(super) fn shorten_queue(&mut self, stream: Token) {
        let end = self.streams.end(stream);
        self.advance(Point { steps: end.steps.saturating_sub(QUEUE_DEPTH), ..end });
    }
}
