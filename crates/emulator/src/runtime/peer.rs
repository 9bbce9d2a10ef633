//! Work that reaches a second device of the process.

use std::sync::TryLockError;

use super::schedule::Progress;
use super::{Device, State, Task, owner_of};
use crate::fault::Result;

/// The operators with which torch_npu copies a tensor that is not contiguous, or of another dtype, to another device.
const COPYING: [&str; 12] = [
    "AsStrided",
    "BroadcastTo",
    "Cast",
    "Identity",
    "Slice",
    "StridedSlice",
    "TensorMove",
    "TransData",
    "Transpose",
    "ViewCopy",
    "aclnnCast",
    "aclnnInplaceCopy",
];

/// Does `work` on a second device if it is free. To wait for it would deadlock with a thread that does the reverse.
pub(super) fn visit(peer: &Device, work: impl FnOnce(&mut State) -> Result<Progress>) -> Result<Progress> {
    match peer.state.try_lock() {
        Ok(mut state) => work(&mut state),
        Err(TryLockError::Poisoned(poisoned)) => work(&mut poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Ok(Progress::Blocked),
    }
}

impl State {
    /// The task's addresses that lie on devices to which access is enabled.
    fn addresses_on_peers(&self, task: &Task) -> Vec<usize> {
        if self.memory.peers.is_empty() {
            return Vec::new();
        }
        task.addresses().into_iter().filter(|address| self.memory.is_on_peer(*address)).collect()
    }

    /// Only a copy may use a peer's memory. A device allows more, but that is nearly always the client's mistake.
    pub(super) fn check_reach(&self, task: &Task) -> Result {
        let Some(op) = task.operator().filter(|op| !COPYING.contains(op)) else { return Ok(()) };
        self.addresses_on_peers(task).first().map_or(Ok(()), |&address| Err(self.memory.not_held(address).within(op)))
    }

    /// Runs a task, for which a peer lends whatever allocations it needs.
    pub(super) fn run_task(&mut self, task: &Task) -> Result<Progress> {
        let addresses = self.addresses_on_peers(task);
        let Some(peer) = addresses.first().and_then(|&address| owner_of(address)) else {
            return self.run_alone(task).map(|()| Progress::Done);
        };
        visit(&*super::device(peer)?, |peer| {
            let starts = addresses.iter().filter_map(|&address| Some(*peer.memory.around(address)?.0));
            let starts: Vec<_> = starts.collect();
            let hand_over = |from: &mut State, to: &mut State| {
                to.memory.allocations.extend(starts.iter().filter_map(|it| from.memory.allocations.remove_entry(it)));
            };
            hand_over(peer, self);
            let outcome = self.run_alone(task);
            hand_over(self, peer);
            outcome.map(|()| Progress::Done)
        })
    }
}
