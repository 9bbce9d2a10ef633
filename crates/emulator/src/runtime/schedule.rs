//! Runs streams, as late as ACL's contract allows, so that a missing synchronize shows.
//!
//! A step may need another thread or process. [`State::advance`] then stops, and [`Locked::wait`] lets go of the device
//! while it sleeps.

use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use super::peer::visit;
use super::signal::{TICK, Watch};
use super::{Device, Point, State, Step, Task, Token, lock};
use crate::fault::{Result, contain, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    Blocked,
}

impl Progress {
    fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::Blocked }
    }
}

impl State {
    /// Runs a stream towards `point`, and says whether it got there. Any fault is kept for the next synchronize.
    pub fn advance(&mut self, point: Point) -> bool {
        while let Some(stream) = self.streams.0.get_mut(&point.stream).filter(|it| it.done < point.steps) {
            if stream.is_running {
                return false;
            }
            let Some(mut step) = stream.waiting.pop_front() else { break };
            stream.is_running = true;
            let outcome = contain(|| self.run(&mut step));
            let Some(stream) = self.streams.0.get_mut(&point.stream) else { break };
            stream.is_running = false;
            if matches!(outcome, Ok(Progress::Blocked)) {
                stream.waiting.push_front(step);
                return false;
            }
            stream.done += 1;
            let reporter = stream.trunk.unwrap_or(point.stream);
            if stream.trunk.is_some() && stream.waiting.is_empty() {
                self.streams.0.remove(&point.stream);
            }
            if let (Err(fault), Some(stream)) = (outcome, self.streams.0.get_mut(&reporter)) {
                stream.fault.get_or_insert(fault);
            }
        }
        true
    }

    fn run(&mut self, step: &mut Step) -> Result<Progress> {
        match step {
            Step::Run(task) => return self.run_task(task),
            Step::RunSlot(slot) => return self.run_task(&lock(slot)),
            Step::Replace(slot, task) => *lock(slot) = task.clone(),
            Step::Write(cell, value) => self.write_cell(*cell, *value)?,
            Step::Wait(point) => return self.follow(*point),
            Step::WaitForPeer(peer, point) => {
                return peer.upgrade().map_or(Ok(Progress::Done), |peer| visit(&peer, |peer| peer.follow(*point)));
            }
            Step::Until(cell, condition) => return self.await_cell(*cell, *condition),
            Step::Host(callback) => return Ok(Progress::done_if(callback.has_returned())),
            Step::Exchange(exchange) => return exchange.poll(&mut self.memory, self.overflow),
        }
        Ok(Progress::Done)
    }

    /// Runs a stream for another that waits for it. The waiter shares its fault, as it is about to use its results.
    fn follow(&mut self, point: Point) -> Result<Progress> {
        if !self.advance(point) {
            return Ok(Progress::Blocked);
        }
        self.streams.0.get(&point.stream).and_then(|stream| stream.fault.clone()).map_or(Ok(Progress::Done), Err)
    }
}

/// A device's state, held by one thread except while that thread waits.
pub(crate) struct Locked<'a> {
    device: &'a Device,
    /// `None` only inside [`Self::sleep`].
    guard: Option<MutexGuard<'a, State>>,
}

impl<'a> Locked<'a> {
    pub(super) fn new(device: &'a Device) -> Self {
        Self { device, guard: Some(lock(&device.state)) }
    }

    /// Runs a stream up to `point`, and keeps any fault for the next synchronize.
    pub fn wait(&mut self, point: Point, timeout: Option<Duration>) -> Result {
        let started = Instant::now();
        loop {
            let watch = Watch::start();
            if self.advance(point) {
                return Ok(());
            }
            let waited = started.elapsed();
            ensure!(
                timeout.is_none_or(|timeout| waited < timeout),
                STREAM_SYNC_TIMEOUT,
                "after {waited:.1?} the stream still waits for another rank, a callback or an external event"
            );
            self.sleep(watch);
        }
    }

    fn sleep(&mut self, watch: Watch) {
        self.guard = None;
        watch.sleep(TICK);
        self.guard = Some(lock(&self.device.state));
    }

    /// Counts a task and runs it now, ahead of everything queued.
    pub fn perform(&mut self, task: &Task) -> Result {
        self.account(task)?;
        while self.run_task(task)? == Progress::Blocked {
            self.sleep(Watch::start());
        }
        Ok(())
    }

    /// Runs a stream up to `point`, and reports the first fault that it has met.
    pub fn synchronize(&mut self, point: Point) -> Result {
        self.synchronize_within(point, None)
    }

    pub fn synchronize_within(&mut self, point: Point, timeout: Option<Duration>) -> Result {
        self.wait(point, timeout)?;
        self.streams.0.get_mut(&point.stream).and_then(|stream| stream.fault.take()).map_or(Ok(()), Err)
    }

    pub fn synchronize_all(&mut self, context: Token, timeout: Option<Duration>) -> Result {
        self.graphs.refuse_any_capture(context, "synchronize the device")?;
        let ends = self.streams.ends();
        // No fault is taken until all have run, since one stream may pass its fault to another.
        ends.iter().try_for_each(|end| self.wait(*end, timeout))?;
        ends.into_iter().map(|end| self.synchronize(end)).fold(Ok(()), Result::and)
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("the lock is held between waits")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("the lock is held between waits")
    }
}
