//! Task groups: operators of a graph that the client can replace between replays.

use std::sync::{Arc, Mutex};

use super::{Action, Graphs};
use crate::fault::{Result, ensure, fault};
use crate::runtime::{State, Step, Task, Token, new_token};

pub(super) struct Group {
    pub graph: Token,
    nodes: Vec<usize>,
}

pub(super) struct Update {
    pub group: Token,
    replaced: usize,
}

pub(super) fn operator_of(step: &Step) -> Result<&Task> {
    match step {
        Step::Run(task) if task.operator().is_some() => Ok(task),
        _ => Err(fault!(TASK_TYPE_NOT_SUPPORTED, "a task group holds only operators")),
    }
}

impl Graphs {
    pub fn begin_group(&mut self, stream: Token) -> Result {
        let (graph, lane) = self.place_of(stream)?;
        let open = &mut self.get(graph)?.lanes[lane].open_group;
        ensure!(open.is_none(), TASK_GROUP_STATUS, "the stream's last task group has not ended");
        *open = Some(Vec::new());
        Ok(())
    }

    pub fn end_group(&mut self, stream: Token) -> Result<Token> {
        let (token, lane) = self.place_of(stream)?;
        let graph = self.get(token)?;
        let open = graph.lanes[lane].open_group.take();
        let nodes = open.ok_or_else(|| fault!(TASK_GROUP_STATUS, "no task group has begun on the stream"))?;
        for &node in &nodes {
            let action = &mut graph.nodes[node].action;
            if let Action::Step(Step::Run(task)) = action {
                *action = Action::Step(Step::RunSlot(Arc::new(Mutex::new(task.clone()))));
            }
        }
        let group = new_token();
        self.groups.insert(group, Group { graph: token, nodes });
        Ok(group)
    }

    pub fn begin_update(&mut self, stream: Token, group: Token) -> Result {
        self.refuse_capturing(stream, "update a task group on a stream")?;
        ensure!(self.groups.contains_key(&group), INVALID_PARAM, "the task group {group:#x} does not exist");
        let is_busy = self.updates.iter().any(|(other, update)| *other == stream || update.group == group);
        ensure!(!is_busy, TASK_GROUP_STATUS, "an update of this task group, or on this stream, has not ended");
        self.updates.insert(stream, Update { group, replaced: 0 });
        Ok(())
    }

    pub fn end_update(&mut self, stream: Token) -> Result {
        self.refuse_capturing(stream, "update a task group on a stream")?;
        let update = self.updates.remove(&stream);
        let Update { group, replaced } = update.ok_or_else(|| fault!(TASK_GROUP_STATUS, "no update has begun"))?;
        let count = self.groups[&group].nodes.len();
        ensure!(replaced == count, RUNTIME_INTERNAL, "the update replaced {replaced} of the group's {count} operators");
        Ok(())
    }
}

impl State {
    /// Queues the replacement of the group's next operator. It takes effect in the order of the updating stream.
    pub(super) fn update(&mut self, stream: Token, step: Step) -> Result {
        let (task, cost) = (operator_of(&step)?.clone(), self.price(&step)?);
        let Update { group, replaced } = self.graphs.updates[&stream];
        let Group { graph, ref nodes } = self.graphs.groups[&group];
        let too_many = || fault!(RUNTIME_INTERNAL, "the task group has only {replaced} operators");
        let node = *nodes.get(replaced).ok_or_else(too_many)?;
        let node = &mut self.graphs.get(graph)?.nodes[node];
        let (old, new) = (node.cost.places(), cost.places());
        ensure!(old == new, RUNTIME_INTERNAL, "an operator of {new} kernels cannot replace one of {old}");
        node.cost = cost;
        if let Action::Step(Step::RunSlot(slot)) = &node.action {
            let replace = Step::Replace(slot.clone(), task);
            self.enqueue(stream, replace, 0.0);
        }
        self.graphs.updates.insert(stream, Update { group, replaced: replaced + 1 });
        Ok(())
    }
}
