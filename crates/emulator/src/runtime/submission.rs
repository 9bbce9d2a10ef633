//! An aclnn call on a stream: checked when it is issued, and run kernel by kernel through device memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use jumar_acl::Status;

use super::launch::spoil;
use super::memory::JUNK;
use super::{State, lock};
use crate::catalog::Op;
use crate::fault::{Fault, Result, check, ensure, fault};
use crate::kernels::{Call, Declared};
use crate::layout::{Blocking, Padding};
use crate::recipe::{Arithmetic, Body, Home, Launch, Operation, Place, Recipe, Value};
use crate::run::hf32;
use crate::tensor::walk::{gather_bytes, scatter_bytes};
use crate::tensor::{DType, Tensor};
use crate::trace::{AclnnCall, Record};

/// A recipe with its addresses. It refers to none of the client's objects, so it can be run again at any time.
pub(crate) struct Submission {
    pub recipe: Arc<Recipe>,
    /// Where the storage of each argument starts.
    pub addresses: Vec<usize>,
    pub workspace: usize,
    /// By temporary, the shapes that depend on data, once the call has run.
    pub found_shapes: Mutex<BTreeMap<usize, Vec<usize>>>,
}

/// Results that have not left their kernel, by temporary.
type Held = BTreeMap<usize, Tensor>;

impl Submission {
    /// The argument, if any, in which a value lies, and its addresses. `None` if it is not in device memory.
    fn locate(&self, value: &Value) -> Option<(Option<usize>, Range<usize>)> {
        let (argument, start) = match value.place {
            Place::Host(_) => return None,
            Place::Argument(index) => (Some(index), self.addresses[index]),
            Place::Temporary(index) => match self.recipe.temporaries[index].home {
                Home::Core => return None,
                Home::Workspace { offset } => (None, self.workspace + offset),
                Home::Argument { index, offset } => (Some(index), self.addresses[index].saturating_add(offset)),
            },
        };
        let extent = value.extent();
        let start = start.min(usize::MAX - extent.end);
        Some((argument, start + extent.start..start + extent.end))
    }

    fn bytes_of(&self, value: &Value) -> Range<usize> {
        self.locate(value).expect("the value is in device memory").1
    }

    /// No client reads the workspace. So a blocked value takes its whole room there, but stays in row-major order.
    fn blocking(&self, value: &Value) -> Option<Blocking> {
        value.blocking().filter(|_| !matches!(self.locate(value), Some((None, _))))
    }

    /// The value in the shape that its kernel found, if that depends on data.
    fn as_found<'a>(&self, value: &'a Value) -> Cow<'a, Value> {
        let Some(index) = self.finder(value) else { return Cow::Borrowed(value) };
        let shape = lock(&self.found_shapes).get(&index).cloned();
        shape.map_or(Cow::Borrowed(value), |shape| Cow::Owned(Value::new(value.dtype, &shape, value.place.clone())))
    }

    /// The value's temporary, if its shape depends on data.
    fn finder(&self, value: &Value) -> Option<usize> {
        let Place::Temporary(index) = value.place else { return None };
        self.recipe.temporaries[index].finds_shape.then_some(index)
    }
}

impl State {
    /// Checks, counts and traces a call, and returns its modelled time.
    pub(super) fn account_call(&mut self, call: &Submission) -> Result<f64> {
        let recipe = &call.recipe;
        self.check_addresses(call).map_err(|fault| fault.into_invalid().within(&recipe.call))?;
        let kernels: Vec<_> = recipe.launches.iter().map(|launch| launch.work).collect();
        let ai_cpu = recipe.launches.iter().any(|launch| launch.on_ai_cpu);
        self.counters.aclnn_calls += 1;
        let seconds = self.count_kernels(&kernels, ai_cpu);
        self.record(|| Record::Launch {
            op: recipe.function.to_owned(),
            command: recipe.call.to_string(),
            ai_cpu,
            kernels,
            aclnn: Some(AclnnCall {
                workspace: recipe.workspace_bytes as u64,
                kernels: recipe.launches.iter().map(|launch| launch.name.to_owned()).collect(),
            }),
        })?;
        Ok(seconds)
    }

    fn check_addresses(&self, call: &Submission) -> Result {
        let Recipe { launches, workspace_bytes, .. } = &*call.recipe;
        self.memory.check(call.workspace, *workspace_bytes).map_err(|fault| fault.about("the workspace"))?;
        for operand in launches.iter().flat_map(Launch::operands).filter(|operand| !operand.is_empty()) {
            let Some((Some(_), bytes)) = call.locate(operand) else { continue };
            self.memory.check(bytes.start, bytes.len()).map_err(|fault| fault.about(&operand.to_string()))?;
            let is_apart = bytes.end <= call.workspace || call.workspace + workspace_bytes <= bytes.start;
            check!(is_apart || *workspace_bytes == 0, "the workspace overlaps {operand}");
        }
        Ok(())
    }

    pub(super) fn run_call(&mut self, call: &Submission) -> Result {
        let workspace = self.memory.bytes_mut(call.workspace, call.recipe.workspace_bytes, 0);
        workspace.map_err(|fault| exception(fault.about("the workspace")))?.fill(JUNK);
        for launch in &call.recipe.launches {
            self.run_launch(call, launch).map_err(|fault| match launch.on_ai_cpu {
                true => Fault { status: Status::AI_CPU_EXCEPTION, ..fault.about(launch.name) },
                false => exception(fault.about(launch.name)),
            })?;
        }
        Ok(())
    }

    fn run_launch(&mut self, call: &Submission, launch: &Launch) -> Result {
        let is_broken = self.broken_op.as_deref().is_some_and(|op| op == launch.name || op == call.recipe.function);
        let mut held = Held::new();
        let results = match &launch.body {
            Body::Move { from, to } => {
                let keeps_bytes = from.dtype == to.dtype && !from.is_blocked() && !to.is_blocked();
                if keeps_bytes && !is_broken && call.finder(from).is_none() && call.locate(from).is_some() {
                    let bytes = self.read(call, from)?.into_owned();
                    return self.write(call, to, &bytes);
                }
                vec![(to, self.load(call, from, &held)?)]
            }
            Body::Compute { operations, stores } => {
                operations.iter().try_for_each(|operation| self.operate(call, operation, &mut held))?;
                stores.iter().map(|to| Ok((to, self.load(call, to, &held)?))).collect::<Result<_>>()?
            }
        };
        for (position, (to, result)) in results.into_iter().enumerate() {
            self.store_result(call, to, if is_broken && position == 0 { spoil(&result) } else { result })?;
        }
        Ok(())
    }

    fn operate(&self, call: &Submission, operation: &Operation, held: &mut Held) -> Result {
        static NO_PROTOTYPE: LazyLock<Op> = LazyLock::new(Op::default);
        let load = |input: &Value| {
            let tensor = self.load(call, input, held)?;
            Ok(if operation.hf32 && input.dtype == DType::Float32 { hf32(&tensor) } else { tensor })
        };
        let inputs = operation.inputs.iter().map(|input| input.as_ref().map(load).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let declare = |output: &Value| Some(Declared { dtype: output.dtype, shape: output.shape.clone() });
        let outputs: Vec<_> = operation.outputs.iter().map(declare).collect();
        let (family, attrs) = (self.chip.family, &operation.attrs);
        let kernel_call = Call { op: &NO_PROTOTYPE, family, attrs, inputs: &inputs, outputs: &outputs, strict: false };
        let results = match &operation.arithmetic {
            Arithmetic::Catalog(op, kernel) => {
                kernel.run(&Call { op, outputs: &outputs[..outputs.len() - kernel.updates.len()], ..kernel_call })?
            }
            Arithmetic::Own(compute) => compute(&kernel_call)?,
            Arithmetic::Cast => match (kernel_call.input(0)?, operation.outputs[0].dtype) {
                (x, dtype) if x.dtype() == dtype => vec![x.clone()],
                (x, dtype) => vec![x.cast(dtype, self.overflow)],
            },
        };
        ensure!(results.len() >= outputs.len(), FAILURE, "a bug in the emulator: a result is missing");
        for (output, result) in operation.outputs.iter().zip(results) {
            let Place::Temporary(index) = output.place else { unreachable!("a kernel's outputs are temporaries") };
            let finds_shape = call.finder(output).is_some();
            let fits = if finds_shape { result.len() <= output.len() } else { result.len() == output.len() };
            ensure!(fits, FAILURE, "{output} comes out as {:?}", result.shape());
            let result = if finds_shape { result } else { result.reshaped(&output.shape) };
            held.insert(index, result.with_dtype(output.dtype));
        }
        Ok(())
    }

    fn load(&self, call: &Submission, value: &Value, held: &Held) -> Result<Tensor> {
        let at_hand = match &value.place {
            Place::Host(tensor) => Some(tensor),
            Place::Temporary(index) => held.get(index),
            Place::Argument(_) => None,
        };
        if let Some(tensor) = at_hand {
            assert_eq!(tensor.dtype(), value.dtype, "only what lies in memory can be reinterpreted");
            return Ok(match call.finder(value) {
                Some(_) => tensor.clone(),
                None if value.is_dense() && value.len() == tensor.len() => tensor.reshaped(&value.shape),
                None => tensor.view(&value.shape, &value.strides, value.offset / value.dtype.size()),
            });
        }
        let value = call.as_found(value);
        let bytes = self.read(call, &value)?;
        Ok(match call.blocking(&value) {
            Some(blocking) => blocking.unpack(&Tensor::from_bytes(value.dtype, &blocking.storage_shape, &bytes)),
            None => Tensor::from_bytes(value.dtype, &value.shape, &bytes),
        })
    }

    fn store_result(&mut self, call: &Submission, value: &Value, tensor: Tensor) -> Result {
        if let Some(index) = call.finder(value) {
            lock(&call.found_shapes).insert(index, tensor.shape().to_vec());
        }
        let (value, mut tensor) = (call.as_found(value), tensor.with_dtype(value.dtype));
        if let Some(blocking) = call.blocking(&value) {
            tensor = blocking.pack(&tensor, Padding::Zero);
        }
        if value.is_dense() {
            let range = call.bytes_of(&value);
            tensor.write_bytes(self.memory.bytes_mut(range.start, range.len(), 0)?, self.overflow);
            return Ok(());
        }
        let mut bytes = vec![0; value.len() * value.dtype.size()];
        tensor.write_bytes(&mut bytes, self.overflow);
        self.write(call, &value, &bytes)
    }

    /// The bytes of a view's elements, in row-major order.
    fn read(&self, call: &Submission, value: &Value) -> Result<Cow<'_, [u8]>> {
        let range = call.bytes_of(value);
        let bytes = self.memory.bytes(range.start, range.len())?;
        Ok(match value.is_dense() {
            true => Cow::Borrowed(bytes),
            false => Cow::Owned(gather_bytes(bytes, value.dtype.size(), &value.shape, &value.strides)),
        })
    }

    fn write(&mut self, call: &Submission, value: &Value, source: &[u8]) -> Result {
        let range = call.bytes_of(value);
        let bytes = self.memory.bytes_mut(range.start, range.len(), 0)?;
        scatter_bytes(bytes, value.dtype.size(), &value.shape, &value.strides, source);
        Ok(())
    }
}

fn exception(fault: Fault) -> Fault {
    fault!(AI_CORE_EXCEPTION, "{}", fault.message)
}
