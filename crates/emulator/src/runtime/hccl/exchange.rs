//! One operation of HCCL, as a step of a stream.

use std::sync::Arc;
use std::time::Instant;

use super::link::{Channel, Key, Message, Offer};
use super::{Communicator, Reduction};
use crate::fault::{Fault, Result, ensure};
use crate::runtime::memory::Memory;
use crate::runtime::schedule::Progress;
use crate::runtime::{Point, State, lock, signal};
use crate::tensor::Overflow;
use crate::trace::{Record, Work};

/// Bytes of device memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub address: usize,
    pub size: usize,
}

/// What this rank swaps with one rank, which may be itself.
pub(crate) struct Leg {
    pub communicator: Arc<Communicator>,
    pub peer: usize,
    pub channel: Channel,
    /// The call, in words that must be the same at both ends.
    pub terms: String,
    pub source: Span,
    pub target: Span,
}

pub(crate) struct Operation {
    pub name: &'static str,
    /// They proceed together.
    pub legs: Vec<Leg>,
    /// With one, all legs have the same target, where what they bring is combined in their order.
    pub reduction: Option<Reduction>,
}

impl Operation {
    /// The bytes of its distinct sources or targets.
    fn bytes(&self, side: fn(&Leg) -> Span) -> u64 {
        let mut spans: Vec<_> = self.legs.iter().map(side).collect();
        spans.sort();
        spans.dedup();
        spans.iter().map(|span| span.size as u64).sum()
    }
}

#[derive(Clone)]
pub(crate) struct Exchange {
    operation: Arc<Operation>,
    /// One for each leg, given when it is queued.
    keys: Vec<Key>,
    /// When its messages were sent, or why they could not be.
    sent: Option<Result<Instant>>,
}

impl Exchange {
    pub fn new(operation: Operation) -> Self {
        Self { operation: Arc::new(operation), keys: Vec::new(), sent: None }
    }

    fn legs(&self) -> impl Iterator<Item = (&Leg, Key)> {
        self.operation.legs.iter().zip(self.keys.iter().copied())
    }

    /// Numbers the legs in the order of issue, which is the same on all ranks although the order of running is not.
    pub(in crate::runtime) fn schedule(&mut self, start: Point) {
        let number = |&Leg { ref communicator, peer, channel, .. }: &Leg| {
            let mut mail = lock(&communicator.mail);
            let count = mail.counts.entry((peer, channel)).or_default();
            *count += 1;
            let key = Key { peer, channel, number: *count };
            mail.unsent.insert(key, start);
            mail.ends.insert(start.stream, Point { steps: start.steps + 1, ..start });
            key
        };
        self.keys = self.operation.legs.iter().map(number).collect();
        signal::announce();
    }

    /// Sends its messages, once.
    pub(super) fn send(&mut self, memory: &Memory) -> Result<Instant> {
        if let Some(sent) = &self.sent {
            return sent.clone();
        }
        self.legs().for_each(|(leg, key)| _ = lock(&leg.communicator.mail).unsent.remove(&key));
        let sent = self.legs().try_for_each(|(leg, key)| leg.send(key, memory));
        let sent = sent.map(|()| Instant::now()).inspect_err(|fault| self.give_up(fault));
        self.sent.insert(sent).clone()
    }

    fn give_up(&self, reason: &Fault) {
        self.operation.legs.iter().for_each(|leg| leg.communicator.fail(reason));
    }

    /// Sends its messages, and writes its results if all the answers have come.
    pub(in crate::runtime) fn poll(&mut self, memory: &mut Memory, overflow: Overflow) -> Result<Progress> {
        let outcome = self.send(memory).and_then(|sent| self.finish(sent, memory, overflow));
        outcome.inspect_err(|fault| self.give_up(fault)).map_err(|fault| fault.within(self.operation.name))
    }

    fn finish(&self, sent: Instant, memory: &mut Memory, overflow: Overflow) -> Result<Progress> {
        // A disagreement comes first, as it is why another rank may have left.
        self.legs().try_for_each(|(leg, key)| leg.check_agreement(key))?;
        let answers = self.legs().map(|(leg, key)| leg.is_answered(key, sent)).collect::<Result<Vec<_>>>()?;
        if answers.contains(&false) {
            return Ok(Progress::Blocked);
        }
        // A message may have arrived since the first check.
        self.legs().try_for_each(|(leg, key)| leg.check_agreement(key))?;
        let received = self.legs().filter_map(|(leg, key)| {
            lock(&leg.communicator.mail).inbox.remove(&key).map(|message| (leg.target.address, message.data))
        });
        let mut received: Vec<_> = received.collect();
        if let Some(reduction) = self.operation.reduction {
            let total = received.into_iter().reduce(|(target, mut total), (_, term)| {
                reduction.combine(&mut total, &term, overflow);
                (target, total)
            });
            received = Vec::from_iter(total);
        }
        received.iter().try_for_each(|(target, data)| memory.write(*target, data)).map(|()| Progress::Done)
    }
}

impl Leg {
    fn send(&self, key: Key, memory: &Memory) -> Result {
        self.communicator.failure().map_or(Ok(()), Err)?;
        let of_this_rank = |fault: Fault| fault.about(&format!("rank {}", self.communicator.rank));
        let data = memory.bytes(self.source.address, self.source.size).map_err(of_this_rank)?;
        let offer = Offer { terms: self.terms.clone(), sends: self.source.size, expects: self.target.size };
        match self.communicator.links.get(&self.peer) {
            Some(link) => link.send(key, offer, data),
            None => {
                let key = Key { channel: key.channel.opposite(), ..key };
                lock(&self.communicator.mail).inbox.insert(key, Message { offer, data: data.to_vec() });
            }
        }
        Ok(())
    }

    fn check_agreement(&self, key: Key) -> Result {
        let mail = lock(&self.communicator.mail);
        let Some(Message { offer: Offer { terms, sends, expects }, .. }) = mail.inbox.get(&key) else { return Ok(()) };
        let (rank, peer, own) = (self.communicator.rank, self.peer, &self.terms);
        ensure!(
            terms == own,
            RUNTIME_PARAM_INVALID,
            "the ranks disagree: rank {rank} issued {own}, but rank {peer} issued {terms}"
        );
        for (from, sends, to, expects) in
            [(peer, *sends, rank, self.target.size), (rank, self.source.size, peer, *expects)]
        {
            ensure!(
                sends == expects,
                RUNTIME_PARAM_INVALID,
                "the ranks disagree: rank {from} sends {sends} bytes to rank {to}, which expects {expects}"
            );
        }
        Ok(())
    }

    /// Whether the other rank's message has come. It is a fault if it never will.
    fn is_answered(&self, key: Key, sent: Instant) -> Result<bool> {
        let (mail, patience) = (lock(&self.communicator.mail), self.communicator.patience);
        if mail.inbox.contains_key(&key) {
            return Ok(true);
        }
        mail.failure.as_ref().or(mail.gone.get(&self.peer)).cloned().map_or(Ok(()), Err)?;
        ensure!(
            sent.elapsed() < patience,
            TASK_TIMEOUT,
            "rank {} waited {patience:?} for rank {} to issue its part of {}",
            self.communicator.rank,
            self.peer,
            self.terms
        );
        Ok(false)
    }
}

impl State {
    /// The links between devices are not modelled: it costs what reading and writing its buffers does.
    pub(in crate::runtime) fn account_exchange(&mut self, exchange: &Exchange) -> Result<f64> {
        let operation = &exchange.operation;
        let mut spans = operation.legs.iter().flat_map(|leg| [leg.source, leg.target]);
        spans
            .try_for_each(|span| self.memory.check(span.address, span.size))
            .map_err(|it| it.within(operation.name))?;
        let (input_bytes, output_bytes) = (operation.bytes(|leg| leg.source), operation.bytes(|leg| leg.target));
        let ranks = operation.legs.first().map_or(0, |leg| leg.communicator.size as u64);
        self.record(|| Record::Collective { op: operation.name.to_owned(), ranks, input_bytes, output_bytes })?;
        Ok(self.chip.seconds(&Work::collective(input_bytes, output_bytes)))
    }
}
