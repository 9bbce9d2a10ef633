//! Host functions that run in a stream's order.
//!
//! A client may wait for one by its own means. So the thread that is to call it counts as waiting for the stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::signal::{self, TICK, Watch};
use super::{Device, Point, State, Token};
use crate::fault::{Result, ensure, fault};

/// A `pthread_t`.
pub(crate) type Thread = u64;

#[derive(Clone)]
pub(crate) struct Callback {
    function: Arc<dyn Fn() + Send + Sync>,
    /// The client's thread that calls it. Without one, the emulator starts its own.
    subscriber: Option<Thread>,
    /// Whether the stream waits for it to return.
    blocks: bool,
    returned: Arc<AtomicBool>,
}

impl Callback {
    pub fn new(function: impl Fn() + Send + Sync + 'static, subscriber: Option<Thread>, blocks: bool) -> Self {
        Self { function: Arc::new(function), subscriber, blocks, returned: Arc::default() }
    }

    pub(super) fn has_returned(&self) -> bool {
        !self.blocks || self.returned.load(Ordering::Acquire)
    }

    fn call(self) {
        (self.function)();
        self.returned.store(true, Ordering::Release);
        signal::announce();
    }
}

#[derive(Default)]
pub(crate) struct Callbacks {
    subscribers: BTreeMap<Token, Thread>,
    /// Each with the point at which it is due, in the order of issue.
    pending: Vec<(Point, Callback)>,
    has_own_thread: bool,
}

impl Callbacks {
    pub fn subscribe(&mut self, stream: Token, thread: Thread) -> Result {
        let is_free = *self.subscribers.entry(stream).or_insert(thread) == thread;
        ensure!(is_free, STREAM_SUBSCRIBE, "another thread runs the callbacks of the stream {stream:#x}");
        Ok(())
    }

    pub fn unsubscribe(&mut self, stream: Token, thread: Thread) -> Result {
        ensure!(self.subscriber(stream)? == thread, STREAM_SUBSCRIBE, "another thread has subscribed to the stream");
        self.subscribers.remove(&stream);
        Ok(())
    }

    pub fn subscriber(&self, stream: Token) -> Result<Thread> {
        let missing = || fault!(STREAM_NO_CALLBACK_THREAD, "no thread has subscribed: call aclrtSubscribeReport");
        self.subscribers.get(&stream).copied().ok_or_else(missing)
    }

    /// Readies a callback for one run: a graph has many.
    pub(super) fn schedule(&mut self, callback: &mut Callback, due: Point) {
        callback.returned = Arc::default();
        self.pending.push((due, callback.clone()));
        signal::announce();
    }

    fn has_work_for(&self, subscriber: Option<Thread>) -> bool {
        self.pending.iter().any(|(_, callback)| callback.subscriber == subscriber)
    }
}

impl State {
    fn take_due_callback(&mut self, subscriber: Option<Thread>) -> Option<Callback> {
        let place = (0..self.callbacks.pending.len()).find(|&place| {
            let (due, callback) = &self.callbacks.pending[place];
            callback.subscriber == subscriber && self.advance(*due)
        })?;
        Some(self.callbacks.pending.remove(place).1)
    }
}

/// Calls the next callback that this thread has subscribed to, on any device.
pub(crate) fn process_report(timeout: Option<Duration>) -> Result {
    let (started, subscriber) = (Instant::now(), Some(super::this_thread()));
    loop {
        let watch = Watch::start();
        if let Some(callback) = super::devices().find_map(|device| device.state().take_due_callback(subscriber)) {
            callback.call();
            return Ok(());
        }
        ensure!(timeout.is_none_or(|timeout| started.elapsed() < timeout), REPORT_TIMEOUT, "no callback came due");
        watch.sleep(TICK);
    }
}

/// Starts a thread for the callbacks that have no subscriber, if there are any. It ends with the last of them.
pub(crate) fn serve_callbacks(device: &Arc<Device>) -> Result {
    let callbacks = &mut device.state().callbacks;
    if callbacks.has_own_thread || !callbacks.has_work_for(None) {
        return Ok(());
    }
    let device = device.clone();
    let serve = move || {
        loop {
            let (watch, mut state) = (Watch::start(), device.state());
            if !state.callbacks.has_work_for(None) {
                state.callbacks.has_own_thread = false;
                return;
            }
            let due = state.take_due_callback(None);
            drop(state);
            due.map_or_else(|| watch.sleep(TICK), Callback::call);
        }
    };
    thread::Builder::new().spawn(serve).map_err(|error| fault!(FAILURE, "cannot start a thread: {error}"))?;
    callbacks.has_own_thread = true;
    Ok(())
}
