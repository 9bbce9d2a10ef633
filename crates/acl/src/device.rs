//! A device and its context.

use std::marker::PhantomData;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{c_string, call, create, owned_text};
use crate::sys::{Table, aclrtContext, aclrtMemAttr, aclrtStream};
use crate::{Acl, CompileOption, Error, Result, Status};

/// A context on one device. Clones share it, and everything made from it keeps it open.
///
/// ACL is initialised on first use and never finalised: `aclFinalize` would tear it down under any other client in
/// the process, including one that starts later.
#[derive(Clone, Debug)]
pub struct Device(Arc<Context>);

/// Only clones are equal, even where two were opened on one context.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Debug)]
struct Context {
    acl: Acl,
    raw: aclrtContext,
    /// The device to reset, unless the context is borrowed.
    opened: Option<i32>,
    /// Streams that wait for their next owner. CANN's handle of an op keeps a pointer into each stream that it has run
    /// on, under that stream's address, and follows it if a later stream gets the address. So no stream is destroyed
    /// while an op of this context is alive. That also spares loading every kernel again for each new stream.
    idle_streams: Mutex<Vec<aclrtStream>>,
}

// SAFETY: ACL lets any number of threads make one context current, and its streams belong to no thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    fn make_current(&self) -> Result<Current<'_>> {
        let table = self.acl.table();
        let mut previous = current_context(table)?;
        if previous == Some(self.raw) {
            previous = None;
        } else {
            // SAFETY: the context lives as long as `self`.
            unsafe { call!(table, aclrtSetCurrentContext(self.raw)) }?;
        }
        Ok(Current { table, previous, thread: PhantomData })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let streams = std::mem::take(self.idle_streams.get_mut().unwrap_or_else(PoisonError::into_inner));
        // A borrowed context that has ended has taken its streams with it.
        if !streams.is_empty()
            && let Ok(_current) = self.make_current()
        {
            // SAFETY: each came from `aclrtCreateStream`, is idle, and is destroyed once.
            streams.into_iter().for_each(|stream| _ = unsafe { (self.acl.table().aclrtDestroyStream)(stream) });
        }
        if let Some(index) = self.opened {
            // SAFETY: balances the `aclrtSetDevice` in `open`; ACL counts them.
            let _ = unsafe { (self.acl.table().aclrtResetDevice)(index) };
        }
    }
}

impl Device {
    /// How many devices there are.
    pub fn count(acl: &Acl) -> Result<u32> {
        initialise(acl.table())?;
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(acl.table(), aclrtGetDeviceCount(&mut count)) }?;
        Ok(count)
    }

    /// Opens the default context of device `index`, which is the one that `torch_npu` uses too.
    pub fn open(acl: &Acl, index: i32) -> Result<Self> {
        let table = acl.table();
        initialise(table)?;
        let _restore = Current { table, previous: current_context(table)?, thread: PhantomData };
        // SAFETY: takes no pointers.
        unsafe { call!(table, aclrtSetDevice(index)) }?;
        let mut context =
            Context { acl: acl.clone(), raw: ptr::null_mut(), opened: Some(index), idle_streams: Mutex::default() };
        // SAFETY: the pointer is to a local.
        unsafe { call!(table, aclrtGetCurrentContext(&mut context.raw)) }?;
        Ok(Self(Arc::new(context)))
    }

    /// Borrows the context that another client has made current on this thread.
    ///
    /// # Safety
    /// Its owner must keep it alive as long as the result, and anything made from it, is used.
    pub unsafe fn borrow_current(acl: &Acl) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(acl.table(), aclrtGetCurrentContext(&mut raw)) }?;
        Ok(Self(Arc::new(Context { acl: acl.clone(), raw, opened: None, idle_streams: Mutex::default() })))
    }

    /// The library that drives this device.
    pub fn acl(&self) -> &Acl {
        &self.0.acl
    }

    /// The chip's name, such as `Ascend910B2`.
    pub fn soc_name(&self) -> Result<String> {
        let _current = self.make_current()?;
        // SAFETY: the result is null or a C string that ACL keeps.
        Ok(unsafe { owned_text(create!(self.table(), aclrtGetSocName())?) }.unwrap_or_default())
    }

    /// The free and the total bytes of device memory.
    pub fn memory_info(&self) -> Result<(usize, usize)> {
        let _current = self.make_current()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self.table(), aclrtGetMemInfo(aclrtMemAttr::HBM, &mut free, &mut total)) }?;
        Ok((free, total))
    }

    /// Sets an option for operators compiled from now on. In CANN this affects every client in the process.
    #[doc(hidden)]
    pub fn set_compile_option(&self, option: CompileOption, value: &str) -> Result<()> {
        let value = c_string("aclSetCompileopt", value)?;
        let _current = self.make_current()?;
        // SAFETY: ACL copies the string.
        unsafe { call!(self.table(), aclSetCompileopt(option, value.as_ptr())) }
    }

    /// Whether any client has set an option other than `JIT_COMPILE`. CANN tells the length of its value, but refuses
    /// to give the value itself.
    #[doc(hidden)]
    pub fn has_compile_option(&self, option: CompileOption) -> Result<bool> {
        let _current = self.make_current()?;
        // SAFETY: takes no pointers.
        Ok(unsafe { (self.table().aclGetCompileoptSize)(option) } > 1)
    }

    /// The same for every owner of its context, and for no other that is alive.
    #[doc(hidden)]
    pub fn id(&self) -> usize {
        self.0.raw.addr()
    }

    pub(crate) fn idle_streams(&self) -> MutexGuard<'_, Vec<aclrtStream>> {
        self.0.idle_streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn table(&self) -> &Table {
        self.0.acl.table()
    }

    /// Makes the context current on this thread until the result is dropped.
    pub(crate) fn make_current(&self) -> Result<Current<'_>> {
        self.0.make_current()
    }
}

/// Puts back the context that another client had made current, which `torch_npu` assumes never changes under it.
pub(crate) struct Current<'a> {
    table: &'a Table,
    previous: Option<aclrtContext>,
    thread: PhantomData<*const ()>,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: ACL gave out this context, and refuses it if it has been destroyed since.
            let _ = unsafe { (self.table.aclrtSetCurrentContext)(previous) };
        }
    }
}

fn initialise(table: &Table) -> Result<()> {
    // SAFETY: a null path asks for the default configuration.
    match unsafe { call!(table, aclInit(ptr::null())) } {
        Err(Error { status: Status::REPEAT_INITIALIZE, .. }) => Ok(()),
        result => result,
    }
}

fn current_context(table: &Table) -> Result<Option<aclrtContext>> {
    let mut context = ptr::null_mut();
    // SAFETY: the pointer is to a local.
    match unsafe { call!(table, aclrtGetCurrentContext(&mut context)) } {
        Ok(()) => Ok((!context.is_null()).then_some(context)),
        Err(Error { status: Status::NO_CONTEXT, .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
