//! One emulated chip.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jumar_acl::CompileOption;

use super::callback::Callbacks;
use super::event::Events;
use super::graph::Graphs;
use super::memory::Memory;
use super::models::Models;
use super::stream::Streams;
use super::{Locked, lock};
use crate::Counters;
use crate::catalog::Family;
use crate::chip::Chip;
use crate::fault::{Result, fault};
use crate::plan::Options;
use crate::tensor::Overflow;
use crate::trace::{Record, Writer};

pub(crate) struct Device {
    pub index: i32,
    /// Its place in the drop-in library's machine, whose devices share their compile options.
    pub slot: Option<i32>,
    pub chip: Chip,
    /// Each description, buffer, attribute set and op handle made on this device holds a clone.
    pub objects: Arc<()>,
    /// Apart from `state`, so that describing a tensor does not wait for another thread's kernels.
    calls: Mutex<Calls>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
struct Calls {
    made: u64,
    /// The number of the call that is to fail.
    doomed: Option<u64>,
    failed: Option<&'static str>,
}

pub(crate) struct State {
    pub chip: Chip,
    pub memory: Memory,
    pub streams: Streams,
    pub events: Events,
    pub graphs: Graphs,
    pub callbacks: Callbacks,
    pub options: Options,
    /// The compile options as they were given.
    pub option_texts: HashMap<CompileOption, String>,
    pub overflow: Overflow,
    /// The overflow register: whether a result has saturated since it was last cleared.
    pub saturated: bool,
    /// Whether a command is compiled for its own shapes, rather than given a prebuilt kernel.
    pub jit: bool,
    pub models: Models,
    /// The shapes of the latest results that depend on data.
    pub found_shapes: Vec<Vec<usize>>,
    pub broken_op: Option<String>,
    pub trace: Option<Writer>,
    /// While a task is being stored in a graph: its records, which belong to the replays.
    pub(super) withheld: Option<Vec<Record>>,
    pub counters: Counters,
}

impl Device {
    pub fn new(index: i32, chip: Chip, dry: bool) -> Self {
        let state = State {
            chip,
            memory: Memory::new(index, chip.memory_bytes, dry),
            streams: Streams::default(),
            events: Events::default(),
            graphs: Graphs::default(),
            callbacks: Callbacks::default(),
            options: Options::default_for(chip.family),
            option_texts: HashMap::new(),
            overflow: if chip.family == Family::Ascend910 { Overflow::Saturate } else { Overflow::Infinity },
            saturated: false,
            jit: chip.family == Family::Ascend910,
            models: Models::default(),
            found_shapes: Vec::new(),
            broken_op: None,
            trace: None,
            withheld: None,
            counters: Counters::default(),
        };
        Self { index, slot: None, chip, objects: Arc::new(()), calls: Mutex::default(), state: Mutex::new(state) }
    }

    pub fn state(&self) -> Locked<'_> {
        Locked::new(self)
    }

    /// Its number before `ASCEND_RT_VISIBLE_DEVICES` is applied.
    pub fn physical_id(&self) -> i32 {
        self.slot.unwrap_or(self.index)
    }

    pub fn counters(&self) -> Counters {
        let state = self.state();
        Counters {
            calls: lock(&self.calls).made,
            live_bytes: state.memory.held(),
            live_handles: Arc::strong_count(&self.objects) - 1
                + state.streams.count()
                + state.events.count()
                + state.graphs.count(),
            ..state.counters
        }
    }

    /// Counts a call, and fails it if it is the one that a test asked to fail.
    pub fn admit(&self, call: &'static str) -> Result {
        let mut calls = lock(&self.calls);
        let number = calls.made;
        calls.made += 1;
        if calls.doomed.take_if(|doomed| *doomed == number).is_none() {
            return Ok(());
        }
        calls.failed = Some(call);
        Err(fault!(FAILURE, "{call} was made to fail"))
    }

    pub fn fail_call(&self, after: Option<u64>) {
        let mut calls = lock(&self.calls);
        (calls.doomed, calls.failed) = (after.map(|after| calls.made.saturating_add(after)), None);
    }

    pub fn failed_call(&self) -> Option<&'static str> {
        lock(&self.calls).failed
    }
}

impl State {
    /// Adds a record to the trace, if there is one.
    pub fn record(&mut self, record: impl FnOnce() -> Record) -> Result {
        if let Some(withheld) = &mut self.withheld {
            withheld.push(record());
            return Ok(());
        }
        self.trace.as_mut().map_or(Ok(()), |trace| trace.write(&record()))
    }

    pub fn allocate(&mut self, size: usize) -> Result<usize> {
        let address = self.memory.allocate(size)?;
        self.count_allocation(size).inspect_err(|_| _ = self.memory.free(address))?;
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        let size = self.memory.free(address)?;
        self.record(|| Record::Free(size as u64))
    }

    /// Counts memory that has just been taken.
    pub(super) fn count_allocation(&mut self, size: usize) -> Result {
        self.record(|| Record::Malloc(size as u64))?;
        self.counters.allocations += 1;
        self.counters.peak_bytes = self.counters.peak_bytes.max(self.memory.held());
        Ok(())
    }

    pub fn count_host_copy(&mut self, bytes: usize) -> Result {
        self.counters.host_copy_bytes += bytes as u64;
        self.record(|| Record::HostCopy(bytes as u64))
    }
}
