//! aclnn: the vendor's prebuilt operators, each a pair of C functions that are found by name.

mod abi;
mod argument;
mod call;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

pub use argument::{Argument, Number, Role, TensorView};
pub use call::Call;

use crate::Status;
use crate::lookup::function_table;
use crate::sys::{aclDataType, aclFormat};

/// A tensor, a scalar, an array, a list or an executor.
type Object = *mut c_void;

type Lookup = dyn Fn(&str) -> Option<*const c_void> + Send + Sync + RefUnwindSafe;

function_table! {
    /// The functions that make, move and destroy the arguments of all the others.
    struct Objects {
        fn aclCreateTensor(
            *const i64, u64, aclDataType, *const i64, i64, aclFormat, *const i64, u64, *mut c_void
        ) -> Object;
        fn aclCreateTensorList(*const Object, u64) -> Object;
        fn aclCreateScalar(*mut c_void, aclDataType) -> Object;
        fn aclCreateIntArray(*const i64, u64) -> Object;
        fn aclCreateBoolArray(*const bool, u64) -> Object;
        fn aclDestroyTensor(Object) -> Status;
        fn aclDestroyTensorList(Object) -> Status;
        fn aclDestroyScalar(Object) -> Status;
        fn aclDestroyIntArray(Object) -> Status;
        fn aclDestroyBoolArray(Object) -> Status;
        fn aclSetAclOpExecutorRepeatable(Object) -> Status;
        fn aclDestroyAclOpExecutor(Object) -> Status;
        fn aclSetInputTensorAddr(Object, usize, Object, *mut c_void) -> Status;
        fn aclSetOutputTensorAddr(Object, usize, Object, *mut c_void) -> Status;
        fn aclSetDynamicInputTensorAddr(Object, usize, usize, Object, *mut c_void) -> Status;
        fn aclSetDynamicOutputTensorAddr(Object, usize, usize, Object, *mut c_void) -> Status;
    }
}

/// An implementation of aclnn. Clones share it.
#[derive(Clone)]
pub struct Aclnn(Arc<(Objects, Box<Lookup>)>);

/// Both phases of one operator.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    name: &'static str,
    plan: *const c_void,
    launch: *const c_void,
}

impl Function {
    /// The name of the first phase, for an error. Each is made once.
    fn plan_name(&self) -> &'static str {
        static NAMES: Mutex<BTreeMap<&str, &str>> = Mutex::new(BTreeMap::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        names.entry(self.name).or_insert_with(|| format!("{}GetWorkspaceSize", self.name).leak())
    }
}

impl Aclnn {
    /// The implementation whose symbols `lookup` gives, or else the name of one that it must have and lacks.
    ///
    /// # Safety
    /// The functions must behave as aclnn's do, and stay loaded until the process ends.
    pub unsafe fn from_lookup(
        lookup: impl Fn(&str) -> Option<*const c_void> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Result<Self, &'static str> {
        // SAFETY: the caller's promise.
        let objects = unsafe { Objects::from_lookup(&lookup) }?;
        Ok(Self(Arc::new((objects, Box::new(lookup)))))
    }

    /// The operator of this name, such as `aclnnAdd`, if the libraries have both its phases.
    pub fn function(&self, name: &'static str) -> Option<Function> {
        let lookup = &self.0.1;
        Some(Function { name, plan: lookup(&format!("{name}GetWorkspaceSize"))?, launch: lookup(name)? })
    }

    fn objects(&self) -> &Objects {
        &self.0.0
    }
}

impl fmt::Debug for Aclnn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Aclnn")
    }
}
