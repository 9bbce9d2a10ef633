//! Collects the kernels of one call.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use jumar_acl::Format;

use super::arguments::Invocation;
use crate::catalog::Family;
use crate::fault::Result;
use crate::recipe::{Body, Home, Launch, Operation, Place, Recipe, Temporary, Value};
use crate::tensor::DType;
use crate::trace::{Purpose, Work};

/// What a function's body tells which kernels to launch. `step.rs` has its kernels, and `moves.rs` its copies.
pub struct Builder {
    pub(super) family: Family,
    /// Where each argument's storage starts now, which shows the arguments that overlap.
    pub(super) addresses: Vec<usize>,
    pub(super) launches: RefCell<Vec<Launch>>,
    pub(super) temporaries: RefCell<Vec<Temporary>>,
    /// The kernel that is being fused, if any.
    open: RefCell<Option<Fusion>>,
    single_use_because: Cell<Option<&'static str>>,
}

/// The operations of one kernel. Its bytes are counted when it is complete.
struct Fusion {
    operations: Vec<Operation>,
    work: Work,
}

impl Builder {
    pub(super) fn new(family: Family, addresses: Vec<usize>) -> Self {
        let (launches, temporaries, open, single_use_because) = Default::default();
        Self { family, addresses, launches, temporaries, open, single_use_because }
    }

    /// Whether the chip is a 950, and not a 910B or an A3.
    pub fn on_950(&self) -> bool {
        self.family == Family::Ascend950
    }

    /// Has `aclSetAclOpExecutorRepeatable` refuse this call. The reason completes "because".
    ///
    /// AI CPU kernels, shapes that depend on data and a result that is given to itself do that without being told.
    pub fn refuse_reuse(&self, because: &'static str) {
        self.single_use_because.set(Some(because));
    }

    /// Makes one kernel of all that `body` emits, and returns its results.
    ///
    /// Inside, views and casts are free, and only a cast rounds. The kernel is charged for reading what comes from
    /// outside and writing its results. So make strided inputs [`dense`](Self::dense) first, and [`give`](Self::give)
    /// afterwards.
    pub fn fused(&self, name: &'static str, body: impl FnOnce() -> Result<Vec<Value>>) -> Result<Vec<Value>> {
        let Some(first_temporary) = self.open_fusion() else { return body() };
        let results = body()?;
        Ok(self.close_fusion(name, first_temporary, results))
    }

    /// [`fused`](Self::fused) with one result.
    pub fn fused_one(&self, name: &'static str, body: impl FnOnce() -> Result<Value>) -> Result<Value> {
        Ok(self.fused(name, || Ok(vec![body()?]))?.remove(0))
    }

    /// Changes what the latest kernel is charged. It has no effect inside a fused kernel.
    pub fn reprice(&self, change: impl FnOnce(&mut Work)) {
        if let Some(launch) = self.launches.borrow_mut().last_mut().filter(|_| !self.is_fusing()) {
            change(&mut launch.work);
        }
    }

    /// Charges a kernel of the vendor's that changes no result here, such as a check of indices.
    pub fn charge(&self, name: &'static str, purpose: Purpose, bytes: usize) {
        let body = Body::Compute { operations: Vec::new(), stores: Vec::new() };
        self.push(Launch { name, work: Work::moving(purpose, bytes as u64), on_ai_cpu: false, body });
    }

    pub(super) fn push(&self, launch: Launch) {
        self.launches.borrow_mut().push(launch);
    }

    pub(super) fn is_fusing(&self) -> bool {
        self.open.borrow().is_some()
    }

    pub(super) fn temporary(&self, dtype: DType, shape: &[usize], format: Format, finds_shape: bool) -> Value {
        let mut temporaries = self.temporaries.borrow_mut();
        let value = Value { format, ..Value::new(dtype, shape, Place::Temporary(temporaries.len())) };
        let home = if self.is_fusing() { Home::Core } else { Home::Workspace { offset: 0 } };
        temporaries.push(Temporary { bytes: value.bytes(), home, finds_shape });
        value
    }

    /// The temporary of which `value` is all, in order.
    pub(super) fn whole_temporary(&self, value: &Value) -> Option<usize> {
        let Place::Temporary(index) = value.place else { return None };
        (value.is_dense() && value.extent() == (0..self.temporaries.borrow()[index].bytes)).then_some(index)
    }

    pub(super) fn finds_shape(&self, value: &Value) -> bool {
        matches!(value.place, Place::Temporary(index) if self.temporaries.borrow()[index].finds_shape)
    }

    /// Adds an operation to the open kernel, or launches it alone. `work` lacks its bytes.
    pub(super) fn emit(&self, name: &'static str, operation: Operation, work: Work, on_ai_cpu: bool) {
        if let Some(fusion) = &mut *self.open.borrow_mut() {
            fusion.operations.push(operation);
            if work.flops > 0 {
                fusion.work = Work { flops: fusion.work.flops.saturating_add(work.flops), ..work };
            }
            return;
        }
        let stores = operation.outputs.clone();
        self.launch(name, Fusion { operations: vec![operation], work }, stores, on_ai_cpu);
    }

    /// Returns the number of the kernel's first temporary, or `None` if one is open already.
    fn open_fusion(&self) -> Option<usize> {
        if self.is_fusing() {
            return None;
        }
        self.open.replace(Some(Fusion { operations: Vec::new(), work: Work::moving(Purpose::Compute, 0) }));
        Some(self.temporaries.borrow().len())
    }

    fn close_fusion(&self, name: &'static str, first_temporary: usize, results: Vec<Value>) -> Vec<Value> {
        let store = |result: Value| {
            let is_own =
                |index: &usize| *index >= first_temporary && self.temporaries.borrow()[*index].home == Home::Core;
            let stored = if self.whole_temporary(&result).is_some_and(|index| is_own(&index)) {
                result
            } else {
                self.moved("", Purpose::Compute, &result, result.dtype, result.format)
            };
            if let Place::Temporary(index) = stored.place {
                self.temporaries.borrow_mut()[index].home = Home::Workspace { offset: 0 };
            }
            stored
        };
        let stores: Vec<_> = results.into_iter().map(store).collect();
        let fusion = self.open.take().expect("a kernel is open");
        self.launch(name, fusion, stores.clone(), false);
        stores
    }

    fn launch(&self, name: &'static str, Fusion { operations, work }: Fusion, stores: Vec<Value>, on_ai_cpu: bool) {
        let written: usize = stores.iter().map(Value::bytes).sum();
        let bytes = match &operations[..] {
            [only] => {
                only.inputs.iter().flatten().filter(|it| !matches!(it.place, Place::Host(_))).map(Value::bytes).sum()
            }
            _ => bytes_read_once(&operations),
        };
        let work = Work { bytes: (bytes + written) as u64, ..work };
        self.push(Launch { name, work, on_ai_cpu, body: Body::Compute { operations, stores } });
    }

    /// The recipe, and why it cannot be reused, if it cannot.
    pub(super) fn finish(self, invocation: Invocation) -> (Recipe, Option<&'static str>) {
        let (mut launches, temporaries) = (self.launches.take(), self.temporaries.take());
        launches.retain(|launch| !launch.is_idle());
        if launches.iter().any(|launch| launch.on_ai_cpu) {
            self.refuse_reuse("a kernel runs on the AI CPU");
        }
        if temporaries.iter().any(|temporary| temporary.finds_shape) {
            self.refuse_reuse("the shape of a result depends on data");
        }
        // A call that only copies or casts hides nothing.
        if launches.iter().all(|launch| matches!(launch.body, Body::Move { .. })) {
            for Launch { work, .. } in &mut launches {
                work.purpose = if work.purpose == Purpose::HiddenCast { Purpose::Compute } else { Purpose::Layout };
            }
        }
        let function = invocation.function.name;
        let mut recipe = Recipe { function, call: Box::new(invocation), launches, temporaries, workspace_bytes: 0 };
        recipe.lay_out_workspace();
        (recipe, self.single_use_because.get())
    }
}

/// The bytes that fused operations take from memory. What several of them read is fetched once.
fn bytes_read_once(operations: &[Operation]) -> usize {
    let key = |value: &Value| match value.place {
        Place::Argument(index) => Some((false, index)),
        Place::Temporary(index) => Some((true, index)),
        Place::Host(_) => None,
    };
    // By place, the bytes of each view, which its extent stands for.
    let mut views: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for input in operations.iter().flat_map(|operation| operation.inputs.iter().flatten()) {
        let extent = input.extent();
        views.entry(key(input)).or_default().insert((extent.start, extent.end), input.bytes());
    }
    views.remove(&None);
    operations.iter().flat_map(|operation| &operation.outputs).for_each(|output| _ = views.remove(&key(output)));
    let of_place = |views: &BTreeMap<(usize, usize), usize>| {
        let (start, end) = views.keys().fold((usize::MAX, 0), |(start, end), it| (start.min(it.0), end.max(it.1)));
        views.values().sum::<usize>().min(end - start)
    };
    views.values().map(of_place).sum()
}
