//! Decides which values share a buffer, and where a copy is needed.
//!
//! Values are immutable, but memory is not: a result takes over a dying operand's buffer, is written straight into the
//! caller's where that is safe, and is copied only where it is not.

use std::collections::BTreeMap;

use jumar_ir::{
    Body, Chip, Family, Graph, InputKind, Node, NodeId, Output, ParamKind, Stage, TensorType, Value, ValueMap,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Planning;
use crate::program::Region;
use crate::toolbox::views::Views;

/// A moment of a run. The end of a stage, when its outputs are read, comes after all its nodes.
type Time = (Stage, usize);

const END: usize = usize::MAX;

pub(super) struct Buffer {
    pub bytes: u64,
    /// `None` for one that the arena places.
    pub region: Option<Region>,
    /// When the value that it now holds is last read.
    busy_until: Time,
}

/// A tensor in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Slot<'g> {
    pub buffer: usize,
    pub offset: u64,
    pub ty: &'g TensorType,
}

/// A node's command, or a copy made on its behalf.
pub(super) struct Step<'g> {
    pub node: NodeId,
    pub stage: Stage,
    pub is_copy: bool,
    pub reads: SmallVec<[Slot<'g>; 2]>,
    pub writes: SmallVec<[Slot<'g>; 1]>,
    /// The buffer that only its kernel uses.
    pub workspace: Option<usize>,
    pub is_on_side_stream: bool,
}

impl Step<'_> {
    pub fn buffers(&self) -> impl Iterator<Item = usize> {
        self.reads.iter().chain(&self.writes).map(|slot| slot.buffer).chain(self.workspace)
    }
}

pub(super) struct Plan<'g> {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step<'g>>,
    /// Each `constant` node and its buffer.
    pub literals: Vec<(NodeId, usize)>,
}

pub(super) fn plan<'g>(graph: &'g Graph, chip: Chip, planning: Planning) -> Plan<'g> {
    let mut planner = Planner::new(graph, chip, planning);
    for &stage in Stage::ALL {
        planner.stage = stage;
        planner.keep_inputs_for_later();
        for (id, node) in graph.nodes().filter(|(_, node)| node.stage == stage) {
            if !Views::is_view(node) && !matches!(node.family(), Family::Input | Family::Constant) {
                planner.add_command(id, node);
            }
        }
        planner.deliver_outputs();
    }
    planner.plan
}

/// An input that may be gone by a later stage that reads it.
struct Kept {
    /// The last stage at whose start it is still there.
    copied_in: Stage,
    last_read_in: Stage,
    copy: Option<usize>,
}

struct Planner<'g> {
    graph: &'g Graph,
    chip: Chip,
    planning: Planning,
    views: Views,
    plan: Plan<'g>,
    stage: Stage,
    /// The generated kernels of each distinct group.
    kernels: FxHashMap<&'g Body, Option<jumar_codegen::Plan>>,
    /// The buffer of each value that is no view.
    homes: ValueMap<usize>,
    last_reads: ValueMap<Option<Time>>,
    kept: BTreeMap<Value, Kept>,
    /// The caller's buffer for each output.
    destinations: Vec<usize>,
    /// The first output that each value makes up whole.
    claims: FxHashMap<Value, usize>,
    /// The stage in which each input's buffer gets its update.
    updated_in: FxHashMap<usize, Stage>,
}

impl<'g> Planner<'g> {
    fn new(graph: &'g Graph, chip: Chip, planning: Planning) -> Self {
        let mut planner = Self {
            graph,
            chip,
            planning,
            views: Views::new(graph),
            plan: Plan { buffers: Vec::new(), steps: Vec::with_capacity(graph.node_count()), literals: Vec::new() },
            stage: Stage::Load,
            kernels: FxHashMap::default(),
            homes: ValueMap::new(graph),
            last_reads: ValueMap::new(graph),
            kept: BTreeMap::new(),
            destinations: Vec::new(),
            claims: FxHashMap::default(),
            updated_in: FxHashMap::default(),
        };
        for (position, &input) in graph.inputs().iter().enumerate() {
            let buffer = planner.new_buffer(graph.ty(input), Some(Region::Input(position)));
            planner.homes[input] = buffer;
        }
        for (id, node) in graph.nodes().filter(|(_, node)| node.family() == Family::Constant) {
            let buffer = planner.new_buffer(&node.types[0], Some(Region::Constants));
            planner.homes[id.result(0)] = buffer;
            planner.plan.literals.push((id, buffer));
        }
        for (position, output) in graph.outputs().iter().enumerate() {
            planner.add_destination(position, output);
        }
        planner.find_last_reads();
        planner
    }

    fn add_destination(&mut self, position: usize, output: &Output) {
        let (ty, root) = (self.graph.ty(output.value), self.views.root(output.value));
        let destination = match output.updates {
            Some(input) => {
                self.updated_in.insert(self.homes[input], output.stage);
                self.homes[input]
            }
            None => self.new_buffer(ty, Some(Region::Output(position))),
        };
        self.destinations.push(destination);
        if self.graph.ty(root).bytes() == ty.bytes() {
            self.claims.entry(root).or_insert(position);
        }
    }

    fn find_last_reads(&mut self) {
        let graph = self.graph;
        let commands = graph.nodes().filter(|(_, node)| !Views::is_view(node));
        let by_nodes =
            commands.flat_map(|(id, node)| node.operands().map(move |operand| (operand, (node.stage, id.index()))));
        for (value, time) in by_nodes.chain(graph.outputs().iter().map(|output| (output.value, (output.stage, END)))) {
            let root = self.views.root(value);
            match self.gone_after(root).filter(|&stage| stage < time.0) {
                Some(copied_in) => {
                    let kept = self.kept.entry(root).or_insert(Kept { copied_in, last_read_in: time.0, copy: None });
                    kept.last_read_in = kept.last_read_in.max(time.0);
                }
                None => self.last_reads[root] = self.last_reads[root].max(Some(time)),
            }
        }
        for &input in graph.inputs() {
            self.plan.buffers[self.homes[input]].busy_until = self.last_reads[input].unwrap_or_default();
        }
    }

    /// The stage after which the caller's buffer may no longer hold `value`, if that is an input.
    fn gone_after(&self, value: Value) -> Option<Stage> {
        let producer = self.graph.producer(value);
        match producer.input_kind()? {
            InputKind::Transient => Some(producer.stage),
            _ => self.updated_in.get(&self.homes[value]).copied(),
        }
    }

    fn keep_inputs_for_later(&mut self) {
        let mut inputs = std::mem::take(&mut self.kept);
        for (&input, kept) in &mut inputs {
            if let Some(copy) = kept.copy.take() {
                self.plan.buffers[copy].busy_until = (kept.last_read_in, END);
                self.homes[input] = copy;
            } else if kept.copied_in == self.stage {
                kept.copy = Some(self.copy_aside(input.node(), self.slot(input)).buffer);
            }
        }
        self.kept = inputs;
    }

    fn add_command(&mut self, id: NodeId, node: &'g Node) {
        let now = (self.stage, id.index());
        if let Some(body) = node.body() {
            self.kernels.entry(body).or_insert_with(|| jumar_codegen::Plan::of_body(body, &self.chip).ok());
        }
        let mut reads: SmallVec<[Slot; 2]> = node.operands().map(|operand| self.slot(operand)).collect();
        let mut writes = SmallVec::new();
        for (result, ty) in self.graph.results(id).zip(&node.types) {
            let last_read = self.last_reads[result].unwrap_or(now);
            let buffer = match overwritten_operand(node, result.position()) {
                Some(at) => {
                    let is_read_once = reads.iter().filter(|read| read.buffer == reads[at].buffer).count() == 1;
                    if !(is_read_once && self.may_overwrite(&reads[at], now, last_read)) {
                        reads[at] = self.copy_aside(id, reads[at]);
                    }
                    reads[at].buffer
                }
                None => self.buffer_for(result, node, &reads, now, last_read),
            };
            if self.stage == Stage::Load && last_read.0 > Stage::Load {
                self.plan.buffers[buffer].region = Some(Region::Constants);
            }
            // Even an unread result holds its buffer past this command, so that no other result takes it.
            self.plan.buffers[buffer].busy_until = last_read.max((now.0, now.1 + 1));
            self.homes[result] = buffer;
            writes.push(Slot { buffer, offset: 0, ty });
        }
        if node.types.iter().any(|ty| ty.numel() > 0) {
            let bytes = (self.planning.workspace_bytes)(self.graph, node, &self.chip);
            let workspace = (bytes > 0).then(|| self.new_block(bytes, None));
            let is_on_side_stream = (self.planning.is_aside)(self.graph, node, &self.chip) && !node.op().has_effect();
            let stage = self.stage;
            self.plan.steps.push(Step { node: id, stage, is_copy: false, reads, writes, workspace, is_on_side_stream });
        }
    }

    fn buffer_for(&mut self, result: Value, node: &Node, reads: &[Slot], now: Time, last_read: Time) -> usize {
        let ty = self.graph.ty(result);
        // Only an elementwise kernel may write over what it reads, and only element for element.
        let is_alike = |read: &Slot| {
            (read.offset, read.ty.dtype, &read.ty.shape, read.ty.format) == (0, ty.dtype, &ty.shape, ty.format)
        };
        let is_in_step = || {
            let is_dense = |operand| Views::strides(self.graph, operand).is_none();
            node.family() == Family::Elementwise && node.operands().all(is_dense)
        };
        let kernel = node.body().and_then(|body| self.kernels[body].as_ref());
        let may_share = |buffer: usize| {
            reads.iter().enumerate().filter(|(_, read)| read.buffer == buffer).all(|(at, read)| match kernel {
                Some(kernel) => {
                    (read.offset, read.ty.bytes()) == (0, ty.bytes()) && kernel.may_overwrite(at, result.position())
                }
                None => is_alike(read) && is_in_step(),
            })
        };
        if let Some(&position) = self.claims.get(&result) {
            let destination = self.destinations[position];
            let is_free = self.plan.buffers[destination].busy_until <= now && may_share(destination);
            if is_free && self.graph.outputs()[position].stage == self.stage && last_read.0 == self.stage {
                return destination;
            }
        }
        let in_arena = |read: &&Slot| self.plan.buffers[read.buffer].region.is_none();
        let dying = reads
            .iter()
            .filter(in_arena)
            .find(|read| self.may_overwrite(read, now, last_read) && may_share(read.buffer));
        dying.map(|read| read.buffer).unwrap_or_else(|| self.new_buffer(ty, None))
    }

    /// Whether the buffer of `read` may take a value that is written `now` and lives until `last_read`.
    fn may_overwrite(&self, read: &Slot, now: Time, last_read: Time) -> bool {
        let buffer = &self.plan.buffers[read.buffer];
        let is_ours = buffer.region.is_none()
            || (self.updated_in.get(&read.buffer) == Some(&self.stage) && last_read.0 == self.stage);
        is_ours && buffer.busy_until <= now && buffer.bytes == read.ty.bytes()
    }

    /// Copies each output of the stage that is not yet in its place. Updates come last, since they overwrite inputs.
    fn deliver_outputs(&mut self) {
        let mut updates = Vec::new();
        for (position, output) in self.graph.outputs().iter().enumerate() {
            let (node, destination) = (output.value.node(), self.destinations[position]);
            if output.stage != self.stage || self.slot(output.value).buffer == destination {
                continue;
            }
            let source = self.slot(output.value);
            match output.updates {
                None => drop(self.copy(node, source, destination)),
                Some(_) if self.updated_in.contains_key(&source.buffer) => {
                    updates.push((node, self.copy_aside(node, source), destination))
                }
                Some(_) => updates.push((node, source, destination)),
            }
        }
        for (node, source, destination) in updates {
            self.copy(node, source, destination);
        }
    }

    fn copy_aside(&mut self, node: NodeId, source: Slot<'g>) -> Slot<'g> {
        let buffer = self.new_buffer(source.ty, None);
        self.copy(node, source, buffer)
    }

    fn copy(&mut self, node: NodeId, source: Slot<'g>, buffer: usize) -> Slot<'g> {
        let target = Slot { buffer, offset: 0, ty: source.ty };
        if source.ty.numel() > 0 {
            let (reads, writes) = ([source].into_iter().collect(), [target].into());
            self.plan.steps.push(Step {
                node,
                stage: self.stage,
                is_copy: true,
                reads,
                writes,
                workspace: None,
                is_on_side_stream: false,
            });
        }
        target
    }

    fn slot(&self, value: Value) -> Slot<'g> {
        let (root, offset) = self.views.resolve(value);
        Slot { buffer: self.homes[root], offset, ty: self.graph.ty(value) }
    }

    fn new_buffer(&mut self, ty: &TensorType, region: Option<Region>) -> usize {
        self.new_block(ty.bytes(), region)
    }

    fn new_block(&mut self, bytes: u64, region: Option<Region>) -> usize {
        self.plan.buffers.push(Buffer { bytes, region, busy_until: Time::default() });
        self.plan.buffers.len() - 1
    }
}

/// Which of a node's operands its kernel overwrites with the result at `position`.
pub(super) fn overwritten_operand(node: &Node, position: usize) -> Option<usize> {
    let name = node.op().overwritten_by(position)?;
    node.named_operands().position(|(param, _)| param.name == name && param.kind == ParamKind::Input)
}
