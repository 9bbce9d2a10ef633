//! A loaded program with the memory that one user of it needs.

use std::sync::Arc;

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{Node, Stage};

use super::step::is_gradient;
use crate::executor::check_inputs;
use crate::{Bindings, DeviceTensor, Error, Executable, Result, Tensors};

#[derive(Debug)]
pub(super) struct Runner {
    pub executable: Arc<Executable>,
    /// For each input, its memory if it is part of the batch.
    batch: Vec<Option<DeviceTensor>>,
    /// For each output, its memory unless it is a gradient or updates an input.
    outputs: Vec<Option<DeviceTensor>>,
    updated_in_batch: Vec<String>,
    saved: Memory,
    scratch: Memory,
}

impl Runner {
    /// Allocates for the outputs, and for every input but the resident ones.
    pub fn new(executable: Arc<Executable>, is_resident: impl Fn(&str) -> bool) -> Result<Self> {
        let (device, program) = (executable.device(), executable.program());
        let graph = program.graph();
        let own = |is_own: bool, ty| is_own.then(|| DeviceTensor::new(device, ty)).transpose();
        let batch = graph.inputs().iter().map(|&x| own(!is_resident(graph.producer(x).origin.name()), graph.ty(x)));
        let outputs =
            graph.outputs().iter().map(|y| own(y.updates.is_none() && !is_gradient(&y.name), graph.ty(y.value)));
        let updated = graph.outputs().iter().filter_map(|y| Some(graph.producer(y.updates?).origin.name()));
        let scratch_bytes = program.stage(Stage::Forward).scratch_bytes.max(program.stage(Stage::Update).scratch_bytes);
        Ok(Self {
            batch: batch.collect::<Result<_>>()?,
            outputs: outputs.collect::<Result<_>>()?,
            updated_in_batch: updated.filter(|name| !is_resident(name)).map(str::to_owned).collect(),
            saved: device.allocate(program.saved_bytes(), "the values saved for the update")?,
            scratch: device.allocate(scratch_bytes, "a step's intermediate values")?,
            executable,
        })
    }

    /// Checks the whole batch, then copies it. Nothing queued may be reading the last one.
    pub fn upload(&self, batch: &Tensors) -> Result<()> {
        let is_due = |input: &Node| self.batch().any(|(name, _)| name == input.origin.name());
        check_inputs(self.executable.program().graph(), batch, is_due)?;
        self.batch().try_for_each(|(name, tensor)| tensor.write(&batch[name]))
    }

    /// Refuses a list of addresses that is not one for each tensor of the batch.
    pub fn check_addresses(&self, given: &[(&str, Address)]) -> Result<()> {
        if let Some((name, _)) = self.batch().find(|(name, _)| given.iter().all(|(own, _)| own != name)) {
            return Err(Error::tensor(name, "has no address"));
        }
        let unknown = given.iter().find(|(name, _)| self.batch().all(|(own, _)| own != *name));
        unknown.map_or(Ok(()), |(name, _)| Err(Error::tensor(name, "is not part of the batch")))
    }

    /// Queues a stage. A tensor is where `elsewhere` says, or else in the runner's own memory.
    ///
    /// # Safety
    /// As for [`Executable::launch`], for the addresses that `elsewhere` gives and for `self`.
    pub unsafe fn launch(
        &self,
        stage: Stage,
        stream: &Stream,
        elsewhere: impl Fn(&str) -> Option<Address>,
    ) -> Result<()> {
        let graph = self.executable.program().graph();
        let own = |tensor: &Option<DeviceTensor>| tensor.as_ref().map(DeviceTensor::address);
        let inputs = self.input_names().zip(&self.batch).map(|(name, tensor)| elsewhere(name).or(own(tensor)));
        let outputs =
            graph.outputs().iter().zip(&self.outputs).map(|(y, tensor)| own(tensor).or_else(|| elsewhere(&y.name)));
        let inputs: Vec<_> = inputs.map(Option::unwrap_or_default).collect();
        let outputs: Vec<_> = outputs.map(Option::unwrap_or_default).collect();
        let bindings = Bindings::new(&inputs, &outputs, self.saved.address(), self.scratch.address());
        // The trainer's memory has slack after each tensor, but a batch may lie in the caller's.
        let writes_the_batch = self.updated_in_batch.iter().any(|name| elsewhere(name).is_some());
        let bindings = if writes_the_batch { bindings } else { bindings.with_slack() };
        // SAFETY: the caller's promise; the runner's own memory has the sizes that the program states.
        unsafe { self.executable.launch_in_turn(stage, stream, &bindings) }
    }

    /// Downloads the outputs whose names pass the test.
    pub fn download(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Tensors> {
        let outputs = self.executable.program().graph().outputs().iter().zip(&self.outputs);
        let wanted =
            outputs.filter_map(|(y, tensor)| Some((y.name.clone(), tensor.as_ref().filter(|_| is_wanted(&y.name))?)));
        wanted.map(|(name, tensor)| tensor.download().map(|tensor| (name, tensor))).collect()
    }

    fn input_names(&self) -> impl Iterator<Item = &str> {
        let graph = self.executable.program().graph();
        graph.inputs().iter().map(|&input| graph.producer(input).origin.name())
    }

    fn batch(&self) -> impl Iterator<Item = (&str, &DeviceTensor)> {
        self.input_names().zip(&self.batch).filter_map(|(name, tensor)| Some((name, tensor.as_ref()?)))
    }
}
