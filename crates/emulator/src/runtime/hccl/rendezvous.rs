//! How ranks find each other: through Unix sockets in a private folder, which lasts only until all have met.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use serde::{Deserialize, Serialize};

use super::link::{Link, has_ended, read_value, write_value};
use crate::fault::{Fault, Result, ensure, fault};

const PREFIX: &str = "jumar-hccl-";
/// A socket's path has at most 107 bytes, of which the folder's name and the socket's take the rest.
const LONGEST_PARENT: usize = 56;
const RETRY: Duration = Duration::from_millis(2);

/// Where the ranks of one communicator meet. It is the content of `HcclRootInfo`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Venue {
    parent: PathBuf,
    /// The process that chose it.
    host: u32,
    secret: u64,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    rank: usize,
    size: usize,
    device: i32,
    process: u32,
}

/// Removes this rank's socket, and the folder if it is the last.
struct Seat(PathBuf);

impl Drop for Seat {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
        _ = self.0.parent().map(fs::remove_dir);
    }
}

impl Venue {
    pub fn new() -> Self {
        let chosen = std::path::absolute(env::temp_dir()).ok();
        let usable = chosen.filter(|folder| folder.to_str().is_some_and(|text| text.len() <= LONGEST_PARENT));
        let parent = usable.unwrap_or_else(|| "/tmp".into());
        sweep(&parent);
        Self { parent, host: process::id(), secret: RandomState::new().hash_one(()) }
    }

    /// The venue of a sub-communicator, which each of its ranks derives alike.
    pub fn branch(&self, id: u64, ranks: &[u32]) -> Self {
        let secret =
            std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one((self.secret, id, ranks));
        Self { secret, ..self.clone() }
    }

    pub fn name(&self) -> String {
        format!("{PREFIX}{}-{:016x}", self.host, self.secret)
    }

    /// Connects to each lower rank, and accepts each higher one.
    pub(super) fn meet(&self, rank: usize, size: usize, device: i32, limit: Duration) -> Result<BTreeMap<usize, Link>> {
        let (folder, started) = (self.parent.join(self.name()), Instant::now());
        let failed = |error: io::Error| fault!(FAILURE, "HCCL cannot meet the ranks in {}: {error}", folder.display());
        let (listener, _seat) = take_seat(&folder, rank).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => fault!(INVALID_PARAM, "two processes claim rank {rank}"),
            _ => failed(error),
        })?;
        let own = Greeting { rank, size, device, process: process::id() };
        let (mut links, mut objection) = (BTreeMap::new(), None::<Fault>);
        while let Some(missing) = (0..size).find(|peer| *peer != rank && !links.contains_key(peer)) {
            let socket = match missing < rank {
                true => UnixStream::connect(folder.join(missing.to_string())),
                false => listener.accept().map(|(socket, _)| socket),
            };
            match socket {
                Ok(socket) => {
                    let other = greet(&socket, &own, limit).map_err(failed)?;
                    let (peer, its_size) = (other.rank, other.size);
                    ensure!(its_size == size, INVALID_PARAM, "rank {peer} counts {its_size} ranks, not {size}");
                    if other.device == device {
                        objection = Some(fault!(INVALID_PARAM, "ranks {rank} and {peer} both use device {device}"));
                    }
                    links.insert(peer, Link::new(peer, socket, other.process).map_err(failed)?);
                }
                Err(error) if is_early(&error) => {
                    ensure!(started.elapsed() < limit, TASK_TIMEOUT, "rank {missing} did not come within {limit:?}");
                    thread::sleep(RETRY);
                }
                Err(error) => return Err(failed(error)),
            }
        }
        objection.map_or(Ok(links), Err)
    }
}

/// Whether the other rank may simply not be there yet.
fn is_early(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock | ErrorKind::ConnectionRefused)
}

fn take_seat(folder: &Path, rank: usize) -> io::Result<(UnixListener, Seat)> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ if !is_private(folder) => return Err(io::Error::other("the folder is not private")),
        _ => {}
    }
    let path = folder.join(rank.to_string());
    let (listener, seat) = (UnixListener::bind(&path)?, Seat(path));
    listener.set_nonblocking(true)?;
    Ok((listener, seat))
}

fn is_private(folder: &Path) -> bool {
    // SAFETY: the call takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    fs::symlink_metadata(folder).is_ok_and(|it| it.is_dir() && it.uid() == user && it.mode() & 0o077 == 0)
}

fn greet(socket: &UnixStream, own: &Greeting, limit: Duration) -> io::Result<Greeting> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(limit))?;
    write_value(socket, own)?;
    read_value(socket)
}

/// Removes the sockets of ranks that were killed while they waited for the others.
fn sweep(parent: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    for folder in entries(parent) {
        let name = folder.file_name();
        let host = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok());
        if host.is_some_and(has_ended) && is_private(&folder.path()) {
            let sockets = entries(&folder.path()).filter(|it| it.file_type().is_ok_and(|kind| kind.is_socket()));
            sockets.for_each(|socket| _ = fs::remove_file(socket.path()));
            _ = fs::remove_dir(folder.path());
        }
    }
}
