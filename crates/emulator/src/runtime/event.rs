//! Events.

use std::collections::BTreeMap;

use super::graph::Mark;
use super::{Cell, Condition, Point, State, Step, Token, new_token};
use crate::fault::{Result, ensure, fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventKind {
    /// From the older calls. It cannot be used in a capture.
    Plain,
    /// From `aclrtCreateEventExWithFlag`.
    Capturable,
    /// A flag that a record raises and a reset lowers, each in its turn. It orders a graph with other streams.
    External,
}

pub(super) struct Event {
    kind: EventKind,
    /// Where it was last recorded, outside a capture.
    point: Option<Point>,
    /// Where it was recorded in a capture that has not ended.
    pub mark: Option<Mark>,
    /// The flag of an external event.
    flag: u64,
}

#[derive(Default)]
pub(crate) struct Events(pub(super) BTreeMap<Token, Event>);

impl Events {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn exists(&self, event: Token) -> bool {
        self.0.contains_key(&event)
    }

    pub fn create(&mut self, kind: EventKind) -> Token {
        let token = new_token();
        self.0.insert(token, Event { kind, point: None, mark: None, flag: 0 });
        token
    }

    pub fn destroy(&mut self, event: Token) {
        self.0.remove(&event);
    }

    fn get(&mut self, event: Token) -> Result<&mut Event> {
        self.0.get_mut(&event).ok_or_else(|| fault!(INVALID_PARAM, "the event {event:#x} does not exist"))
    }

    /// That of an external event.
    pub(super) fn flag(&mut self, event: Token) -> Result<&mut u64> {
        self.get(event).map(|event| &mut event.flag)
    }

    /// Where the event was last recorded, for the host to wait for or ask about.
    pub fn point(&mut self, event: Token) -> Result<Option<Point>> {
        let Event { point, mark, .. } = self.get(event)?;
        ensure!(mark.is_none(), EVENT_CAPTURED, "an event that was recorded in a capture has no time or status");
        Ok(*point)
    }
}

impl State {
    pub fn record_event(&mut self, stream: Token, event: Token) -> Result {
        let (kind, is_capturing) = (self.kind_on(stream, event)?, self.graphs.is_capturing(stream));
        if kind == EventKind::External {
            self.submit(stream, Step::Write(Cell::External(event), 1))?;
        }
        if !is_capturing {
            let event = self.events.get(event)?;
            (event.point, event.mark) = (Some(self.streams.end(stream)), None);
        } else if kind == EventKind::Capturable {
            self.events.get(event)?.mark = self.graphs.mark(stream);
        }
        Ok(())
    }

    pub fn reset_event(&mut self, stream: Token, event: Token) -> Result {
        if self.kind_on(stream, event)? == EventKind::External {
            return self.submit(stream, Step::Write(Cell::External(event), 0));
        }
        let event = self.events.get(event)?;
        (event.point, event.mark) = (None, None);
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: Token, event: Token) -> Result {
        if self.kind_on(stream, event)? == EventKind::External {
            return self.submit(stream, Step::Until(Cell::External(event), Condition(|flag, up| flag == up, 1)));
        }
        let event = self.events.get(event)?;
        match (event.mark.clone(), event.point) {
            (Some(mark), _) => self.wait_for_mark(stream, &mark),
            (None, Some(point)) => self.submit(stream, Step::Wait(point)),
            (None, None) => Ok(()),
        }
    }

    /// The kind of an event that is about to be used on `stream`.
    fn kind_on(&mut self, stream: Token, event: Token) -> Result<EventKind> {
        let kind = self.events.get(event)?.kind;
        ensure!(
            kind != EventKind::Plain || !self.graphs.is_capturing(stream),
            FEATURE_NOT_SUPPORTED,
            "an event in a capture must be external, or come from aclrtCreateEventExWithFlag"
        );
        Ok(kind)
    }
}
