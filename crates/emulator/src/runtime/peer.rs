//! Copies between two devices of one process.

use std::sync::{Arc, TryLockError, Weak};

use super::schedule::Progress;
use super::{Device, State, owner_of};
use crate::fault::{Result, ensure, fault};

#[derive(Clone)]
pub(crate) struct PeerCopy {
    peer: Weak<Device>,
    peer_index: i32,
    /// Whether the peer has the target, rather than the source.
    is_outgoing: bool,
    target: usize,
    source: usize,
    count: usize,
}

impl PeerCopy {
    /// The copy as `device` sees it, if one of its ends is on another device.
    pub fn find(device: &Device, target: usize, source: usize, count: usize) -> Option<Self> {
        let elsewhere = |address| owner_of(address).filter(|owner| *owner != device.index);
        let peer_index = elsewhere(target).or(elsewhere(source))?;
        let peer = Arc::downgrade(&super::device(peer_index).ok()?);
        Some(Self { peer, peer_index, is_outgoing: elsewhere(target).is_some(), target, source, count })
    }

    /// Copies now, ahead of everything queued on either device.
    pub fn perform(&self, device: &Device) -> Result {
        device.state().account_peer_copy(self)?;
        let peer = super::device(self.peer_index)?;
        let (from, to) = if self.is_outgoing { (device, &*peer) } else { (&*peer, device) };
        let bytes = from.state().memory.bytes(self.source, self.count)?.to_vec();
        to.state().memory.write(self.target, &bytes)
    }
}

/// Does `work` on a second device if it is free. To wait for it would deadlock with a thread that does the reverse.
pub(super) fn visit(peer: &Weak<Device>, work: impl FnOnce(&mut State) -> Result<Progress>) -> Result<Progress> {
    let peer = peer.upgrade().ok_or_else(|| fault!(INVALID_DEVICE, "the other device no longer exists"))?;
    match peer.state.try_lock() {
        Ok(mut state) => work(&mut state),
        Err(TryLockError::Poisoned(poisoned)) => work(&mut poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Ok(Progress::Blocked),
    }
}

impl State {
    pub(super) fn account_peer_copy(&mut self, copy: &PeerCopy) -> Result<f64> {
        let peer = copy.peer_index;
        ensure!(self.peers.contains(&peer), INVALID_PARAM, "call aclrtDeviceEnablePeerAccess to reach device {peer}");
        self.memory.check(if copy.is_outgoing { copy.source } else { copy.target }, copy.count)?;
        self.count_device_copy(copy.count)
    }

    pub(super) fn run_peer_copy(&mut self, copy: &PeerCopy) -> Result<Progress> {
        visit(&copy.peer, |peer| {
            let (from, to) = if copy.is_outgoing { (self, peer) } else { (peer, self) };
            to.memory.write(copy.target, from.memory.bytes(copy.source, copy.count)?).map(|()| Progress::Done)
        })
    }
}
