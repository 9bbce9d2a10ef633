//! The socket between two ranks, and the messages on it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use jumar_acl::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::{Fault, Result, fault};
use crate::runtime::lock;

/// How often a silent rank is looked for. Its socket stays open after its death if it has forked.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Legs are paired by their order on a channel.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Channel {
    Collective,
    Send,
    Receive,
}

impl Channel {
    /// The channel of the other rank's leg.
    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Collective => Self::Collective,
            Self::Send => Self::Receive,
            Self::Receive => Self::Send,
        }
    }
}

/// Names a leg of this rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub peer: usize,
    pub channel: Channel,
    pub number: u64,
}

/// What one end of a leg does.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    /// The call, in words that must be the same at both ends.
    pub terms: String,
    pub sends: usize,
    pub expects: usize,
}

pub(super) struct Message {
    pub offer: Offer,
    /// Empty from a dry device.
    pub data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Head {
    /// The data follows.
    Message {
        channel: Channel,
        number: u64,
        offer: Offer,
    },
    Farewell {
        status: i32,
        reason: String,
    },
}

pub(super) struct Link {
    pub peer: usize,
    socket: UnixStream,
    /// The other rank's process, if this one can see it.
    process: Option<u32>,
    writing: Mutex<()>,
}

/// Whether a process has ended, even if nobody has collected its status.
pub(super) fn has_ended(process: u32) -> bool {
    std::fs::read_link(format!("/proc/{process}/exe")).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn write_part(mut socket: impl Write, bytes: &[u8]) -> io::Result<()> {
    socket.write_all(&(bytes.len() as u64).to_le_bytes())?;
    socket.write_all(bytes)
}

fn read_part(mut socket: impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    socket.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    bytes.try_reserve_exact(length as usize)?;
    let is_whole = socket.take(length).read_to_end(&mut bytes)? as u64 == length;
    if is_whole { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

pub(super) fn write_value(socket: impl Write, value: &impl Serialize) -> io::Result<()> {
    write_part(socket, &serde_json::to_vec(value)?)
}

pub(super) fn read_value<T: DeserializeOwned>(socket: impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_part(socket)?)?)
}

impl Link {
    pub fn new(peer: usize, socket: UnixStream, process: u32) -> io::Result<Self> {
        socket.set_read_timeout(Some(HEARTBEAT))?;
        socket.set_write_timeout(Some(HEARTBEAT))?;
        Ok(Self { peer, socket, process: (!has_ended(process)).then_some(process), writing: Mutex::default() })
    }

    /// A failure to send is not reported: the other rank is gone, which [`Self::receive`] finds.
    pub fn send(&self, key: Key, offer: Offer, data: &[u8]) {
        let (_turn, head) = (lock(&self.writing), Head::Message { channel: key.channel, number: key.number, offer });
        _ = write_value(self, &head).and_then(|()| write_part(self, data));
    }

    pub fn send_farewell(&self, reason: &Fault) {
        let _turn = lock(&self.writing);
        _ = write_value(self, &Head::Farewell { status: reason.status.0, reason: reason.message.clone() });
    }

    /// The next message and this rank's leg for it, or why no more will come.
    pub fn receive(&self) -> Result<(Key, Message)> {
        let died = |error: io::Error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                fault!(TASK_TIMEOUT, "rank {} has died", self.peer)
            }
            _ => fault!(FAILURE, "cannot read from rank {}: {error}", self.peer),
        };
        match read_value(self).map_err(died)? {
            Head::Message { channel, number, offer } => {
                let key = Key { peer: self.peer, channel: channel.opposite(), number };
                Ok((key, Message { offer, data: read_part(self).map_err(died)? }))
            }
            Head::Farewell { status, reason } => Err(Fault { status: Status(status), message: reason }),
        }
    }

    pub fn close(&self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Repeats a read or a write that times out, for as long as the other rank lives.
    fn while_alive(&self, mut transfer: impl FnMut(&UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match transfer(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.process.is_some_and(has_ended) => {
                    return Err(ErrorKind::ConnectionReset.into());
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }
}

impl Read for &Link {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.while_alive(|mut socket| socket.read(bytes))
    }
}

impl Write for &Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.while_alive(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
