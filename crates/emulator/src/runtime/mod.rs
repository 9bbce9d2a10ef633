//! The process's devices and contexts, and each thread's current one.
//!
//! ACL's functions take no instance, so every emulated chip is one more device of a single runtime. What CANN keeps per
//! process is kept per device here, and so chips do not interfere.

mod callback;
mod cell;
mod device;
mod event;
mod graph;
pub(crate) mod hccl;
mod launch;
mod mapping;
mod memory;
mod models;
mod peer;
mod pinned;
mod schedule;
mod signal;
mod stream;
mod submission;
mod task;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) use callback::{Callback, process_report, serve_callbacks};
pub(crate) use cell::{Cell, Condition};
pub(crate) use device::{Device, State};
pub(crate) use event::EventKind;
pub(crate) use graph::Mode;
pub(crate) use launch::{Buffer, spoil};
pub(crate) use mapping::{release_addresses, reserve_addresses};
pub(crate) use memory::{Memory, owner_of};
pub(crate) use models::Model;
pub(crate) use pinned::PINNED;
pub(crate) use schedule::Locked;
pub(crate) use stream::{Point, Step};
pub(crate) use submission::Submission;
pub(crate) use task::Task;

use crate::fault::{Result, ensure, fault};

/// Names a context, a stream or any other handle. It is never zero and never reused, so a stale one is recognised.
pub(crate) type Token = usize;

pub(crate) fn new_token() -> Token {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

/// A number for a handle, where ACL gives one.
pub(crate) fn short_id(token: Token) -> u32 {
    (token / 16 % (1 << 31)) as u32
}

/// The calling thread, as the client names it to `aclrtSubscribeReport`.
fn this_thread() -> callback::Thread {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::pthread_self() as callback::Thread }
}

/// A panic is reported as a failed call, after which the client may go on.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub(crate) struct Context {
    pub token: Token,
    pub device: Arc<Device>,
}

struct Registry {
    device_count: i32,
    devices: BTreeMap<i32, Weak<Device>>,
    contexts: BTreeMap<Token, Arc<Device>>,
    /// Each open device's default context, and how many times it has been set.
    defaults: BTreeMap<i32, (Token, usize)>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    device_count: 0,
    devices: BTreeMap::new(),
    contexts: BTreeMap::new(),
    defaults: BTreeMap::new(),
});

thread_local! {
    static CURRENT: std::cell::Cell<Token> = const { std::cell::Cell::new(0) };
}

/// Adds a device, which lasts as long as the result or a context on it.
pub(crate) fn register(make: impl FnOnce(i32) -> Device) -> Arc<Device> {
    let mut registry = lock(&REGISTRY);
    let device = Arc::new(make(registry.device_count));
    registry.device_count += 1;
    registry.devices.retain(|_, device| device.strong_count() > 0);
    registry.devices.insert(device.index, Arc::downgrade(&device));
    device
}

pub(crate) fn device_count() -> u32 {
    lock(&REGISTRY).device_count.unsigned_abs()
}

pub(crate) fn device(index: i32) -> Result<Arc<Device>> {
    let found = lock(&REGISTRY).devices.get(&index).and_then(Weak::upgrade);
    found.ok_or_else(|| fault!(INVALID_DEVICE, "there is no device {index}"))
}

/// Every device, the current one first.
pub(crate) fn devices() -> impl Iterator<Item = Arc<Device>> {
    let all = std::iter::once_with(|| lock(&REGISTRY).devices.values().filter_map(Weak::upgrade).collect::<Vec<_>>());
    try_current().map(|context| context.device).into_iter().chain(all.flatten())
}

/// The device that has a handle, which need not be the current one.
pub(crate) fn holder(what: &str, token: Token, holds: impl Fn(&State, Token) -> bool) -> Result<Arc<Device>> {
    let found = devices().find(|device| holds(&device.state(), token));
    found.ok_or_else(|| fault!(INVALID_PARAM, "the {what} {token:#x} does not exist"))
}

/// The devices that share their compile options with this one, itself included.
pub(crate) fn machine_of(device: Arc<Device>) -> Vec<Arc<Device>> {
    if device.slot.is_some() { devices().filter(|other| other.slot.is_some()).collect() } else { vec![device] }
}

pub(crate) fn is_set(index: i32) -> bool {
    lock(&REGISTRY).defaults.contains_key(&index)
}

pub(crate) fn context(token: Token) -> Result<Context> {
    try_context(token).ok_or_else(|| fault!(NO_CONTEXT, "the context {token:#x} does not exist"))
}

fn try_context(token: Token) -> Option<Context> {
    Some(Context { token, device: lock(&REGISTRY).contexts.get(&token)?.clone() })
}

pub(crate) fn try_current() -> Option<Context> {
    try_context(CURRENT.get())
}

pub(crate) fn current() -> Result<Context> {
    let missing = || fault!(NO_CONTEXT, "this thread has no context: call aclrtSetDevice or aclrtSetCurrentContext");
    try_current().ok_or_else(missing)
}

/// The device for calls that need no context.
pub(crate) fn current_or_first() -> Result<Arc<Device>> {
    try_current().map_or_else(|| device(0), |context| Ok(context.device))
}

pub(crate) fn make_current(context: &Context) {
    CURRENT.set(context.token);
}

pub(crate) fn create_context(device: Arc<Device>) -> Token {
    let token = new_token();
    lock(&REGISTRY).contexts.insert(token, device);
    CURRENT.set(token);
    token
}

pub(crate) fn destroy_context(context: &Context) -> Result {
    let mut registry = lock(&REGISTRY);
    let is_default = registry.defaults.values().any(|default| default.0 == context.token);
    ensure!(!is_default, INVALID_PARAM, "a default context is released by aclrtResetDevice");
    registry.contexts.remove(&context.token);
    drop(registry);
    context.device.state().destroy_context(context.token);
    Ok(())
}

pub(crate) fn set_device(device: Arc<Device>) {
    let Registry { contexts, defaults, .. } = &mut *lock(&REGISTRY);
    let (token, count) = defaults.entry(device.index).or_insert_with(|| (new_token(), 0));
    *count += 1;
    contexts.insert(*token, device);
    CURRENT.set(*token);
}

pub(crate) fn reset_device(index: i32) -> Result {
    let mut registry = lock(&REGISTRY);
    let (token, count) =
        registry.defaults.get_mut(&index).ok_or_else(|| fault!(INVALID_DEVICE, "device {index} is not set"))?;
    let token = *token;
    *count -= 1;
    if *count > 0 {
        return Ok(());
    }
    registry.defaults.remove(&index);
    drop(registry);
    destroy_context(&context(token)?)
}
