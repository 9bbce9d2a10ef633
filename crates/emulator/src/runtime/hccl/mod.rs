//! HCCL between the processes of one machine.
//!
//! Every operation is a set of legs. On each leg two ranks swap one message, which says what its sender is doing and
//! carries any data. So a rank sees when another disagrees with it, and a send ends only when it has been received.
//!
//! The emulator runs nothing until something waits for it, and a rank whose message has arrived is waiting. So each
//! communicator has a thread that then runs this rank's stream as far as its own message, whatever the client is doing.

mod call;
mod exchange;
mod link;
mod reduce;
mod rendezvous;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, process};

pub(crate) use call::Call;
pub(crate) use exchange::{Exchange, Leg, Operation, Span};
pub(crate) use link::Channel;
use link::{Key, Link, Message};
use reduce::Reduction;
pub(crate) use rendezvous::Venue;

use super::signal::{self, TICK, Watch};
use super::{Device, Point, Step, Token, lock, new_token};
use crate::fault::{Fault, Result, fault};

/// The defaults of `HCCL_CONNECT_TIMEOUT` and `HCCL_EXEC_TIMEOUT`.
const CONNECT_SECONDS: u64 = 120;
const EXEC_SECONDS: u64 = 1836;
/// How long a communicator that is being destroyed waits for its queued operations.
const GRACE: Duration = Duration::from_secs(5);

static COMMUNICATORS: Mutex<BTreeMap<Token, Arc<Communicator>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Communicator {
    pub rank: usize,
    pub size: usize,
    pub name: Vec<u8>,
    pub venue: Venue,
    pub device: Weak<Device>,
    /// A forked child has a copy, but not the threads, and must leave the sockets alone.
    process: u32,
    /// How long an operation waits for the other ranks.
    patience: Duration,
    /// By the other rank.
    links: BTreeMap<usize, Link>,
    mail: Mutex<Mail>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Default)]
struct Mail {
    /// How many legs have been queued with each rank, on each channel.
    counts: HashMap<(usize, Channel), u64>,
    /// Where each leg is queued whose message has not been sent.
    unsent: HashMap<Key, Point>,
    /// The end of the last operation on each stream.
    ends: BTreeMap<Token, Point>,
    inbox: HashMap<Key, Message>,
    /// The ranks that will send nothing more, and why.
    gone: BTreeMap<usize, Fault>,
    /// Once an operation has failed, the ranks are out of step, and all that follow fail too.
    failure: Option<Fault>,
    is_closed: bool,
}

/// A time limit from the environment. As in HCCL, 0 means none.
fn time_limit(variable: &str, default: u64) -> Result<Duration> {
    let Some(text) = std::env::var(variable).ok().filter(|text| !text.is_empty()) else {
        return Ok(Duration::from_secs(default));
    };
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = limit.ok_or_else(|| fault!(INVALID_PARAM, "{variable} must be a number of seconds, not {text:?}"))?;
    Ok(if limit.is_zero() { Duration::MAX } else { limit })
}

impl Communicator {
    /// Waits until all ranks have come to the venue.
    pub fn create(
        device: &Arc<Device>,
        venue: Venue,
        rank: usize,
        size: usize,
        name: Option<Vec<u8>>,
    ) -> Result<Token> {
        let patience = time_limit("HCCL_EXEC_TIMEOUT", EXEC_SECONDS)?;
        let links =
            venue.meet(rank, size, device.physical_id(), time_limit("HCCL_CONNECT_TIMEOUT", CONNECT_SECONDS)?)?;
        let (name, device) = (name.unwrap_or_else(|| venue.name().into_bytes()), Arc::downgrade(device));
        let (mail, threads) = Default::default();
        let this =
            Arc::new(Self { rank, size, name, venue, device, process: process::id(), patience, links, mail, threads });
        if let Err(error) = this.start_threads() {
            this.close();
            return Err(fault!(FAILURE, "cannot start HCCL's threads: {error}"));
        }
        let token = new_token();
        lock(&COMMUNICATORS).insert(token, this);
        Ok(token)
    }

    pub fn find(token: Token) -> Result<Arc<Self>> {
        let found = lock(&COMMUNICATORS).get(&token).cloned();
        found.ok_or_else(|| fault!(INVALID_PARAM, "the communicator {token:#x} does not exist"))
    }

    pub fn destroy(token: Token) -> Result {
        let this = Self::find(token)?;
        lock(&COMMUNICATORS).remove(&token);
        if this.process != process::id() {
            return Ok(());
        }
        // A device would have run what is queued by now, unless another rank were stuck.
        let ends = std::mem::take(&mut lock(&this.mail).ends);
        if let Some(device) = this.device.upgrade() {
            _ = ends.into_values().try_for_each(|end| device.state().wait(end, Some(GRACE)));
        }
        this.close();
        Ok(())
    }

    /// The fault of the first operation that failed.
    pub fn failure(&self) -> Option<Fault> {
        lock(&self.mail).failure.clone()
    }

    fn start_threads(self: &Arc<Self>) -> io::Result<()> {
        let mut threads = lock(&self.threads);
        for &peer in self.links.keys() {
            let this = self.clone();
            threads.push(thread::Builder::new().spawn(move || this.listen(peer))?);
        }
        let this = self.clone();
        threads.push(thread::Builder::new().spawn(move || this.serve())?);
        Ok(())
    }

    fn close(&self) {
        let reason = fault!(TASK_TIMEOUT, "rank {} has destroyed its communicator", self.rank);
        self.fail(&reason);
        lock(&self.mail).is_closed = true;
        self.links.values().for_each(Link::close);
        signal::announce();
        lock(&self.threads).drain(..).for_each(|thread| _ = thread.join());
    }

    /// Tells the other ranks that this one will send nothing more.
    fn fail(&self, reason: &Fault) {
        let mut mail = lock(&self.mail);
        if mail.failure.is_none() {
            mail.failure = Some(reason.clone());
            drop(mail);
            self.links.values().for_each(|link| link.send_farewell(reason));
        }
    }

    /// Takes in a rank's messages as they come. It never needs the device, so a sender is never held up.
    fn listen(&self, peer: usize) {
        let reason = loop {
            match self.links[&peer].receive() {
                Ok((key, message)) => lock(&self.mail).inbox.insert(key, message),
                Err(reason) => break reason,
            };
            signal::announce();
        };
        lock(&self.mail).gone.insert(peer, reason);
        signal::announce();
    }

    /// Sends the messages that other ranks wait for. What this rank receives stays unwritten until it waits too.
    fn serve(&self) {
        loop {
            let (watch, mail) = (Watch::start(), lock(&self.mail));
            if mail.is_closed {
                return;
            }
            let awaited: Vec<_> = mail.inbox.keys().filter_map(|key| mail.unsent.get(key).copied()).collect();
            drop(mail);
            for &point in &awaited {
                let Some(device) = self.device.upgrade() else { return };
                let state = &mut *device.state();
                if state.advance(point)
                    && let Some(stream) = state.streams.0.get_mut(&point.stream).filter(|it| it.done == point.steps)
                    && let Some(Step::Exchange(exchange)) = stream.waiting.front_mut()
                {
                    // The step keeps any fault for whoever runs it.
                    _ = exchange.send(&state.memory);
                }
            }
            watch.sleep(if awaited.is_empty() { Duration::MAX } else { TICK });
        }
    }
}
