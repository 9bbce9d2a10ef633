//! Graphs: work that is captured from streams once, and replayed with the same addresses and scalars.

mod capture;
mod update;

use std::collections::BTreeMap;

pub(super) use capture::Mark;
pub(crate) use capture::Mode;
use capture::{Capture, Lane};
use update::{Group, Update};

use super::{Locked, Point, State, Step, Token};
use crate::fault::{Result, ensure, fault};
use crate::trace::Record;

/// What a step costs each time that it runs.
#[derive(Default)]
struct Cost {
    seconds: f64,
    records: Vec<Record>,
}

impl Cost {
    /// The places that it takes in one of the device's streams.
    fn places(&self) -> usize {
        self.records.iter().map(Record::kernel_count).sum::<usize>().max(1)
    }
}

enum Action {
    Step(Step),
    /// An event's record.
    Mark,
    /// Waits for the mark that is this node.
    Wait(usize),
}

struct Node {
    /// Which of the captured streams it was issued to. The capture began on lane 0.
    lane: usize,
    action: Action,
    cost: Cost,
}

struct Graph {
    context: Token,
    nodes: Vec<Node>,
    lanes: Vec<Lane>,
    /// `None` once it is ready to be replayed.
    capture: Option<Capture>,
    /// The end of its latest replay on each stream.
    replays: BTreeMap<Token, Point>,
}

#[derive(Default)]
pub(crate) struct Graphs {
    graphs: BTreeMap<Token, Graph>,
    /// Each capturing stream's graph and lane.
    capturing: BTreeMap<Token, (Token, usize)>,
    groups: BTreeMap<Token, Group>,
    /// By the stream that is updating.
    updates: BTreeMap<Token, Update>,
}

impl Graphs {
    pub fn count(&self) -> usize {
        self.graphs.len()
    }

    pub fn exists(&self, graph: Token) -> bool {
        self.graphs.contains_key(&graph)
    }

    fn get(&mut self, graph: Token) -> Result<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or_else(|| fault!(INVALID_PARAM, "the graph {graph:#x} does not exist"))
    }

    fn ready(&mut self, graph: Token) -> Result<&mut Graph> {
        let graph = self.get(graph)?;
        ensure!(graph.capture.is_none(), MODEL_CAPTURED, "the graph is still being captured");
        Ok(graph)
    }

    /// Whether what is issued to the stream goes into a graph instead of running.
    pub fn takes_work_of(&self, stream: Token) -> bool {
        self.is_capturing(stream) || self.updates.contains_key(&stream)
    }

    pub(super) fn streams_held(&self) -> usize {
        self.graphs.values().flat_map(|graph| &graph.lanes).map(|lane| lane.streams).sum()
    }

    pub(super) fn destroy_context(&mut self, context: Token) {
        self.graphs.retain(|_, graph| graph.context != context);
        self.forget_the_destroyed();
    }

    fn remove(&mut self, graph: Token) {
        self.graphs.remove(&graph);
        self.forget_the_destroyed();
    }

    fn forget_the_destroyed(&mut self) {
        self.capturing.retain(|_, (graph, _)| self.graphs.contains_key(graph));
        self.groups.retain(|_, group| self.graphs.contains_key(&group.graph));
        self.updates.retain(|_, update| self.groups.contains_key(&update.group));
    }
}

impl State {
    /// Puts a step in the graph that the stream is capturing or updating.
    pub(super) fn store(&mut self, stream: Token, step: Step) -> Result {
        let is_dependency = matches!(step, Step::Wait(_) | Step::WaitForPeer(..));
        match self.graphs.is_capturing(stream) {
            true if is_dependency => {
                Err(fault!(CAPTURE_DEPENDENCY, "a capture cannot wait for an event that was recorded outside it"))
            }
            true => self.capture(stream, step),
            false => self.update(stream, step),
        }
    }

    /// Checks and counts a step, and keeps its records out of the trace.
    fn price(&mut self, step: &Step) -> Result<Cost> {
        self.withheld = Some(Vec::new());
        let seconds = self.account_step(step);
        let records = self.withheld.take().unwrap_or_default();
        Ok(Cost { seconds: seconds?, records })
    }

    /// Queues a graph. Each stream that joined its capture becomes a branch, which runs as late as any stream.
    pub fn replay(&mut self, stream: Token, token: Token) -> Result {
        self.graphs.refuse_capturing(stream, "replay a graph on a stream")?;
        self.graphs.refuse_default_stream(stream)?;
        let graph = self.graphs.ready(token)?;
        let (context, lane_count) = (graph.context, graph.lanes.len());
        ensure!(self.streams.context_of(stream) == Some(context), MODEL_CONTEXT, "the graph is of another context");
        let nodes = std::mem::take(&mut graph.nodes);
        self.trace.iter_mut().for_each(|trace| trace.stream = stream);
        let traced = self.record(|| Record::Replay(nodes.iter().flat_map(|it| &it.cost.records).cloned().collect()));
        if traced.is_ok() {
            self.counters.replays += 1;
            let branches = (1..lane_count).map(|_| self.streams.add(context, Some(stream)));
            let streams: Vec<_> = [stream].into_iter().chain(branches).collect();
            self.enqueue_nodes(&streams, &nodes);
        }
        let graph = self.graphs.get(token)?;
        graph.nodes = nodes;
        graph.replays.insert(stream, self.streams.end(stream));
        self.shorten_queue(stream);
        traced
    }

    fn enqueue_nodes(&mut self, streams: &[Token], nodes: &[Node]) {
        let mut ends = Vec::with_capacity(nodes.len());
        for Node { lane, action, cost } in nodes {
            match action {
                Action::Step(step) => self.enqueue(streams[*lane], step.clone(), cost.seconds),
                Action::Wait(mark) => self.enqueue(streams[*lane], Step::Wait(ends[*mark]), 0.0),
                Action::Mark => {}
            }
            ends.push(self.streams.end(streams[*lane]));
        }
    }
}

impl Locked<'_> {
    /// As in CANN, this waits for the graph's replays, so the client may then free their memory.
    pub fn destroy_graph(&mut self, graph: Token) -> Result {
        let replays = std::mem::take(&mut self.graphs.ready(graph)?.replays);
        self.graphs.remove(graph);
        replays.into_values().try_for_each(|end| self.wait(end, None))
    }
}
