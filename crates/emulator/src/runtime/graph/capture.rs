//! The rules of a capture: which streams take part, and what is illegal meanwhile.

use std::cell::Cell;
use std::collections::BTreeMap;

use jumar_acl::sys::aclmdlRICaptureStatus;

use super::{Action, Cost, Graph, Graphs, Node};
use crate::fault::{Fault, Result, ensure, fault};
use crate::runtime::callback::Thread;
use crate::runtime::{State, Step, Token, new_token, this_thread};

/// The places in one of the device's streams. A longer lane takes another stream.
const STREAM_DEPTH: usize = 2048;

/// Which threads may not copy or fill synchronously during a capture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

thread_local! {
    static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

impl Mode {
    /// Makes this the calling thread's mode, and returns the one before.
    pub fn exchange(self) -> Self {
        THREAD_MODE.replace(self)
    }
}

pub(super) struct Capture {
    mode: Mode,
    thread: Thread,
    /// Why it cannot become a graph.
    failure: Option<String>,
}

/// For each lane, how many of its steps and waits are known to come before some point.
type Clock = BTreeMap<usize, usize>;

/// The part of a graph that came from one stream.
#[derive(Default)]
pub(super) struct Lane {
    /// Of its end.
    clock: Clock,
    places: usize,
    /// How many of the device's streams it holds.
    pub streams: usize,
    /// The nodes of a task group that has not ended.
    pub open_group: Option<Vec<usize>>,
}

/// An event's record in a capture.
#[derive(Clone)]
pub(crate) struct Mark {
    graph: Token,
    node: usize,
    clock: Clock,
}

impl Graphs {
    pub fn is_capturing(&self, stream: Token) -> bool {
        self.capturing.contains_key(&stream)
    }

    /// A stream's status, and the graph that it is capturing.
    pub fn capture_info(&self, stream: Token) -> (aclmdlRICaptureStatus, Token) {
        let Some(&(graph, _)) = self.capturing.get(&stream) else { return (aclmdlRICaptureStatus::NONE, 0) };
        let is_sound = self.graphs[&graph].capture.as_ref().is_some_and(|capture| capture.failure.is_none());
        (if is_sound { aclmdlRICaptureStatus::ACTIVE } else { aclmdlRICaptureStatus::INVALIDATED }, graph)
    }

    pub(super) fn place_of(&self, stream: Token) -> Result<(Token, usize)> {
        self.capturing.get(&stream).copied().ok_or_else(|| fault!(STREAM_NOT_CAPTURED, "the stream is not capturing"))
    }

    fn captures_in(&self, context: Token) -> impl Iterator<Item = &Capture> {
        let graphs = self.capturing.values().map(|(graph, _)| &self.graphs[graph]);
        graphs.filter(move |graph| graph.context == context).filter_map(|graph| graph.capture.as_ref())
    }

    pub fn refuse_capturing(&self, stream: Token, action: &str) -> Result {
        ensure!(!self.is_capturing(stream), STREAM_CAPTURED, "cannot {action} that is capturing a graph");
        Ok(())
    }

    pub fn refuse_any_capture(&self, context: Token, action: &str) -> Result {
        ensure!(self.captures_in(context).next().is_none(), STREAM_CAPTURED, "cannot {action} during a capture");
        Ok(())
    }

    pub(in crate::runtime) fn refuse_default_stream(&self, stream: Token) -> Result {
        // A default stream has its context's token, and no other stream has that of any context.
        let is_legal = self.captures_in(stream).next().is_none();
        ensure!(is_legal, STREAM_CAPTURE_IMPLICIT, "the default stream cannot be used during a capture");
        Ok(())
    }

    /// A graph without the command would be wrong, so this also invalidates the capture.
    pub fn refuse_aclop(&mut self, stream: Token) -> Result {
        if !self.takes_work_of(stream) {
            return Ok(());
        }
        let fault = fault!(STREAM_CAPTURED, "an aclop command cannot be captured in a graph: use aclnn");
        Err(self.invalidate(stream, fault))
    }

    /// Whether this thread may copy or fill synchronously.
    pub fn check_unsafe_call(&self, context: Token, call: &str) -> Result {
        let forbids = |capture: &Capture| match (capture.mode, THREAD_MODE.get()) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => capture.thread == this_thread(),
        };
        ensure!(
            !self.captures_in(context).any(forbids),
            CAPTURE_MODE_NOT_SUPPORTED,
            "{call} is illegal during a capture, unless its mode or this thread's is relaxed"
        );
        Ok(())
    }

    /// Dooms the capture that the stream is in, if any, and gives the reason back.
    fn invalidate(&mut self, stream: Token, reason: Fault) -> Fault {
        let graph = self.capturing.get(&stream).map_or(0, |place| place.0);
        self.invalidate_graph(graph, reason)
    }

    fn invalidate_graph(&mut self, graph: Token, reason: Fault) -> Fault {
        if let Some(capture) = self.graphs.get_mut(&graph).and_then(|graph| graph.capture.as_mut()) {
            capture.failure.get_or_insert_with(|| reason.message.clone());
        }
        reason
    }

    /// Records an event on a capturing stream.
    pub(in crate::runtime) fn mark(&mut self, stream: Token) -> Option<Mark> {
        let (graph, lane) = *self.capturing.get(&stream)?;
        let Graph { nodes, lanes, .. } = self.graphs.get_mut(&graph)?;
        nodes.push(Node { lane, action: Action::Mark, cost: Cost::default() });
        Some(Mark { graph, node: nodes.len() - 1, clock: lanes[lane].clock.clone() })
    }
}

impl State {
    pub fn begin_capture(&mut self, context: Token, stream: Token, mode: Mode) -> Result {
        self.graphs.refuse_capturing(stream, "begin a capture on a stream")?;
        ensure!(!self.graphs.takes_work_of(stream), TASK_GROUP_STATUS, "the stream is updating a task group");
        self.check_spare_stream()?;
        let (token, capture) = (new_token(), Some(Capture { mode, thread: this_thread(), failure: None }));
        let graph = Graph { context, nodes: Vec::new(), lanes: Vec::new(), capture, replays: BTreeMap::new() };
        self.graphs.graphs.insert(token, graph);
        self.join(stream, token)
    }

    fn join(&mut self, stream: Token, graph: Token) -> Result {
        self.check_spare_stream().map_err(|fault| self.graphs.invalidate_graph(graph, fault))?;
        let lanes = &mut self.graphs.get(graph)?.lanes;
        let lane = lanes.len();
        lanes.push(Lane { streams: 1, ..Lane::default() });
        self.graphs.capturing.insert(stream, (graph, lane));
        Ok(())
    }

    pub(super) fn capture(&mut self, stream: Token, step: Step) -> Result {
        let (graph, lane) = self.graphs.place_of(stream)?;
        let is_grouped = self.graphs.get(graph)?.lanes[lane].open_group.is_some();
        if is_grouped {
            super::update::operator_of(&step)?;
        }
        let cost = self.price(&step)?;
        let node = self.append(stream, Action::Step(step), cost)?;
        self.graphs.get(graph)?.lanes[lane].open_group.iter_mut().for_each(|group| group.push(node));
        Ok(())
    }

    /// Adds a node to the stream's lane, and returns its number.
    fn append(&mut self, stream: Token, action: Action, cost: Cost) -> Result<usize> {
        let (graph, lane) = self.graphs.place_of(stream)?;
        let Lane { places, streams, .. } = self.graphs.get(graph)?.lanes[lane];
        let places = places + cost.places();
        let outgrows_its_streams = places > streams * STREAM_DEPTH;
        if outgrows_its_streams {
            self.check_spare_stream().map_err(|fault| self.graphs.invalidate_graph(graph, fault))?;
        }
        let Graph { nodes, lanes, .. } = self.graphs.get(graph)?;
        (lanes[lane].places, lanes[lane].streams) = (places, streams + usize::from(outgrows_its_streams));
        *lanes[lane].clock.entry(lane).or_default() += 1;
        nodes.push(Node { lane, action, cost });
        Ok(nodes.len() - 1)
    }

    /// Waits for an event of a capture, which brings the stream into that capture.
    pub(in crate::runtime) fn wait_for_mark(&mut self, stream: Token, mark: &Mark) -> Result {
        let is_default = self.streams.is_default(stream);
        ensure!(!is_default, STREAM_CAPTURE_IMPLICIT, "the default stream cannot join a capture");
        if !self.graphs.is_capturing(stream) {
            self.join(stream, mark.graph)?;
        }
        let (graph, lane) = self.graphs.place_of(stream)?;
        if graph != mark.graph {
            let conflict = fault!(STREAM_CAPTURE_CONFLICT, "a capture cannot wait for an event of another capture");
            let conflict = self.graphs.invalidate_graph(graph, conflict);
            return Err(self.graphs.invalidate_graph(mark.graph, conflict));
        }
        self.append(stream, Action::Wait(mark.node), Cost::default())?;
        let clock = &mut self.graphs.get(graph)?.lanes[lane].clock;
        for (&other, &count) in &mark.clock {
            let known = clock.entry(other).or_default();
            *known = count.max(*known);
        }
        Ok(())
    }

    /// Returns the graph. If it is not sound it is destroyed; either way the streams run work again.
    pub fn end_capture(&mut self, stream: Token) -> Result<Token> {
        let (token, lane) = self.graphs.place_of(stream)?;
        ensure!(lane == 0, STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
        self.graphs.capturing.retain(|_, (graph, _)| *graph != token);
        for event in self.events.0.values_mut() {
            event.mark.take_if(|mark| mark.graph == token);
        }
        self.graphs.get(token)?.finish().map(|()| token).inspect_err(|_| self.graphs.remove(token))
    }
}

impl Graph {
    fn finish(&mut self) -> Result {
        let Some(Capture { mode, thread, failure }) = self.capture.take() else { return Ok(()) };
        ensure!(
            mode == Mode::Relaxed || thread == this_thread(),
            STREAM_CAPTURE_WRONG_THREAD,
            "a capture that is not relaxed must end on the thread that began it"
        );
        if let Some(reason) = failure {
            return Err(fault!(STREAM_CAPTURE_INVALIDATED, "the capture was invalidated: {reason}"));
        }
        let has_open_group = self.lanes.iter().any(|lane| lane.open_group.is_some());
        ensure!(!has_open_group, TASK_GROUP_STATUS, "a task group has not ended");
        let origin = &self.lanes[0].clock;
        ensure!(
            self.lanes.iter().enumerate().all(|(number, lane)| origin.get(&number) == lane.clock.get(&number)),
            STREAM_UNJOINED,
            "a stream joined the capture, but the first stream does not wait for all of its work"
        );
        Ok(())
    }
}
