//! Running a program on host tensors.

use std::collections::BTreeMap;
use std::ops::Range;

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{DType, Format, Graph, InputKind, Literal, Node, Stage};
use jumar_passes::Region;

use super::{Bindings, DeviceTensor, Executable};
use crate::{Error, Result};

/// Host tensors by name.
pub type Tensors = BTreeMap<String, Literal>;

impl Executable {
    /// Runs every stage, and returns every output under its name, the new contents of updated inputs among them.
    ///
    /// Inputs are found by name, and tensors that the graph does not declare are ignored. Host tensors are always
    /// plain, whatever format the graph declares. A seed that is not given is drawn afresh.
    pub fn run(&self, inputs: &Tensors) -> Result<Tensors> {
        check_inputs(self.program().graph(), inputs, |_| true)?;
        let (mut outputs, saved) = self.forward(inputs)?;
        outputs.append(&mut saved.backward(inputs)?);
        Ok(outputs)
    }

    /// Like [`run`](Self::run) for the forward stage alone. Several forward calls may come before their backward ones.
    pub fn forward(&self, inputs: &Tensors) -> Result<(Tensors, Saved<'_>)> {
        let mut saved = Saved::new(self)?;
        Ok((saved.run(Stage::Forward, inputs)?, saved))
    }
}

/// What one forward call keeps on the device for its backward call.
#[derive(Debug)]
pub struct Saved<'a> {
    executable: &'a Executable,
    /// Declared before the memory, so that dropping waits for the work before freeing what it uses.
    stream: Stream,
    inputs: Vec<Option<DeviceTensor>>,
    outputs: Vec<Option<DeviceTensor>>,
    saved: Memory,
    scratch: Option<Memory>,
}

impl<'a> Saved<'a> {
    /// Runs the backward stage, and then any update stage, on the inputs that they declare. Returns their outputs.
    pub fn backward(mut self, inputs: &Tensors) -> Result<Tensors> {
        let program = self.executable.program();
        let has_update = !program.stage(Stage::Update).commands.is_empty()
            || program.graph().outputs().iter().any(|output| output.stage == Stage::Update);
        check_inputs(program.graph(), inputs, |input| input.stage > Stage::Forward)?;
        let mut outputs = self.run(Stage::Backward, inputs)?;
        if has_update {
            outputs.append(&mut self.run(Stage::Update, inputs)?);
        }
        Ok(outputs)
    }

    pub(crate) fn new(executable: &'a Executable) -> Result<Self> {
        let (device, program) = (executable.device(), executable.program());
        Ok(Self {
            executable,
            stream: device.stream()?,
            inputs: program.graph().inputs().iter().map(|_| None).collect(),
            outputs: program.graph().outputs().iter().map(|_| None).collect(),
            saved: device.allocate(program.saved_bytes(), "the values saved for the backward stage")?,
            scratch: None,
        })
    }

    fn run(&mut self, stage: Stage, inputs: &Tensors) -> Result<Tensors> {
        self.enter(stage, inputs)?;
        self.execute(stage, self.executable.all_of(stage))?;
        self.leave(stage)
    }

    /// Uploads the inputs of `stage`, and allocates what it writes.
    pub(crate) fn enter(&mut self, stage: Stage, tensors: &Tensors) -> Result<()> {
        let (device, graph) = (self.executable.device(), self.executable.program().graph());
        let is_due = |input: &Node| input.stage.max(Stage::Forward) == stage;
        check_inputs(graph, tensors, is_due)?;
        for (slot, &input) in self.inputs.iter_mut().zip(graph.inputs()) {
            let node = graph.producer(input);
            if is_due(node) {
                let tensor = tensors.get(node.origin.name()).cloned().unwrap_or_else(fresh_seed);
                *slot = Some(DeviceTensor::upload(device, &tensor, graph.ty(input).format)?);
            }
        }
        for (slot, output) in self.outputs.iter_mut().zip(graph.outputs()) {
            if output.stage == stage && output.updates.is_none() {
                *slot = Some(DeviceTensor::new(device, &graph.ty(output.value).with_format(output.format))?);
            }
        }
        self.scratch = Some(self.executable.allocate_scratch(stage)?);
        Ok(())
    }

    /// Runs some commands of the stage that was entered last, and waits for them.
    pub(crate) fn execute(&self, stage: Stage, commands: Range<usize>) -> Result<()> {
        let addresses = |tensors: &[Option<DeviceTensor>]| -> Vec<Address> {
            tensors.iter().map(|tensor| tensor.as_ref().map_or(Address(0), DeviceTensor::address)).collect()
        };
        let (inputs, outputs) = (addresses(&self.inputs), addresses(&self.outputs));
        let scratch = self.scratch.as_ref().map_or(Address(0), Memory::address);
        let bindings = Bindings::new(&inputs, &outputs, self.saved.address(), scratch).with_slack();
        // SAFETY: every buffer is an allocation of its own, of the size that the program states.
        unsafe { self.executable.launch_and_wait(stage, commands, &self.stream, &bindings) }
    }

    /// The allocation of a region that the stage entered last touches.
    pub(crate) fn memory(&self, region: Region) -> &Memory {
        let memory = match region {
            Region::Input(position) => self.inputs[position].as_ref().map(DeviceTensor::memory),
            Region::Output(position) => self.outputs[position].as_ref().map(DeviceTensor::memory),
            Region::Constants => Some(self.executable.constants()),
            Region::Saved => Some(&self.saved),
            _ => self.scratch.as_ref(),
        };
        memory.expect("`enter` made this stage's buffers")
    }

    /// Downloads the outputs of `stage`.
    pub(crate) fn leave(&mut self, stage: Stage) -> Result<Tensors> {
        self.scratch = None;
        let graph = self.executable.program().graph();
        let delivered = graph.outputs().iter().zip(&self.outputs).filter(|(output, _)| output.stage == stage);
        delivered
            .map(|(output, own)| {
                let updated =
                    output.updates.and_then(|updated| graph.inputs().iter().position(|&input| input == updated));
                let tensor = updated.map_or(own, |position| &self.inputs[position]);
                Ok((output.name.clone(), tensor.as_ref().expect("`enter` made this stage's buffers").download()?))
            })
            .collect()
    }
}

/// Refuses, by name, the first tensor that is missing or of the wrong type among the inputs that are due.
pub(crate) fn check_inputs(graph: &Graph, tensors: &Tensors, is_due: impl Fn(&Node) -> bool) -> Result<()> {
    for node in graph.inputs().iter().map(|&input| graph.producer(input)).filter(|node| is_due(node)) {
        let (name, wanted) = (node.origin.name(), node.types[0].with_format(Format::Plain));
        match tensors.get(name).map(Literal::ty) {
            Some(given) if *given == wanted => {}
            Some(given) => return Err(Error::tensor(name, format_args!("is {given}, but the graph takes {wanted}"))),
            None if node.input_kind() == Some(InputKind::Seed) => {}
            None => return Err(Error::tensor(name, format_args!("is missing; the graph takes it as {wanted}"))),
        }
    }
    Ok(())
}

/// The same tensors with a seed among them, if the graph takes one, so that several runs draw alike.
pub(crate) fn with_seed(graph: &Graph, tensors: &Tensors, seed: Option<i64>) -> Tensors {
    let mut tensors = tensors.clone();
    let inputs = graph.inputs().iter().map(|&input| graph.producer(input));
    for node in inputs.filter(|node| node.input_kind() == Some(InputKind::Seed)) {
        let drawn = seed.map_or_else(fresh_seed, |seed| Literal::vector(DType::I64, [seed]));
        tensors.entry(node.origin.name().to_owned()).or_insert(drawn);
    }
    tensors
}

fn fresh_seed() -> Literal {
    Literal::vector(DType::I64, [fastrand::i64(0..)])
}
