//! What CANN's compiler does with a command: check it, pick a kernel, and wrap that in conversions and casts.

mod cost;
mod dtypes;
mod layouts;
mod limits;
mod prototype;
mod role;
mod selectors;
mod support;

pub(crate) use role::Role;

use crate::catalog::{Attr, Family, Layout, Op};
use crate::command::{Command, Operand};
use crate::fault::{Result, ensure, fault};
use crate::kernels::Kernel;
use crate::layout::{Blocking, lanes};
use crate::tensor::DType;
use crate::trace::Work;

/// The compile options that change results.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub precision: Precision,
    pub hf32_convolution: bool,
    pub hf32_matmul: bool,
}

/// When float32 may run as float16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Keep,
    /// On the cube, and where there is no float32 kernel.
    AllowHalf,
    /// Wherever there is a float16 kernel.
    ForceHalf,
}

impl Options {
    pub fn default_for(family: Family) -> Self {
        let precision = if family == Family::Ascend910 { Precision::AllowHalf } else { Precision::Keep };
        Self { precision, hf32_convolution: true, hf32_matmul: false }
    }
}

/// An operand that is present, and how the kernel takes it.
#[derive(Debug)]
pub(crate) struct Port {
    /// Its place among the command's inputs, then outputs.
    pub position: usize,
    /// Its slot among the prototype's inputs, then outputs.
    slot: usize,
    pub is_output: bool,
    /// A bit mask, whose bytes only its kernels understand.
    pub is_mask: bool,
    pub operand: Operand,
    /// Its geometry in memory, unless that is plain.
    pub stored: Option<Blocking>,
    pub kernel_dtype: DType,
    pub kernel_layout: Layout,
}

impl Port {
    /// The shape of what lies in memory.
    pub fn stored_shape(&self) -> &[usize] {
        let opaque = self.is_mask && self.operand.layout() != Layout::Plain;
        if self.stored.is_some() || opaque { &self.operand.storage_shape } else { &self.operand.shape }
    }

    pub fn stored_bytes(&self) -> usize {
        self.stored_shape().iter().product::<usize>() * self.operand.dtype.size()
    }

    pub fn on_device(&self) -> bool {
        self.operand.host.is_none()
    }

    /// Whether the kernel works on its blocks where they lie, padding included.
    pub fn stays_blocked(&self) -> bool {
        let has_usual_lanes = self.operand.storage_shape.last() == Some(&lanes(self.operand.dtype));
        self.stored.is_some() && self.kernel_layout == self.operand.layout() && has_usual_lanes
    }

    pub fn blocking(&self, layout: Layout) -> Option<Blocking> {
        Blocking::new(layout, &self.operand.shape, lanes(self.operand.dtype))
    }

    fn is_aligned(&self, layout: Layout) -> bool {
        self.blocking(layout).is_some_and(|blocking| !blocking.has_padding())
    }

    fn is_scalar(&self) -> bool {
        !self.on_device() || (self.operand.len() == 1 && self.stored.is_none())
    }

    fn rank(&self) -> usize {
        self.operand.shape.len()
    }
}

/// A compiled command.
#[derive(Debug)]
pub(crate) struct Plan {
    pub command: Command,
    pub op: &'static Op,
    pub kernel: &'static Kernel,
    pub role: Role,
    pub family: Family,
    pub on_ai_cpu: bool,
    /// Whether float32 inputs lose the low bits of their mantissas.
    pub hf32: bool,
    pub ports: Vec<Port>,
    /// The kernels that the device runs for it.
    pub work: Vec<Work>,
}

impl Plan {
    pub fn new(command: Command, family: Family, options: Options) -> Result<Self> {
        let name = &command.op_type;
        ensure!(
            family != Family::Ascend950,
            API_NOT_SUPPORTED,
            "a 950 has only aclnn, and cannot run the op type {name}"
        );
        let found = Op::find(name).zip(Kernel::find(name));
        let (op, kernel) = found.ok_or_else(|| fault!(OP_NOT_FOUND, "the emulator has no op type {name:?}"))?;
        let (role, ports, work) = (Role::of(op, kernel), Vec::new(), Vec::new());
        let mut plan = Self { command, op, kernel, role, family, on_ai_cpu: false, hf32: false, ports, work };
        plan.decide(options).map_err(|fault| fault.within(&plan.command))?;
        Ok(plan)
    }

    fn decide(&mut self, options: Options) -> Result {
        ensure!(self.op.public || !self.command.is_strict(), OP_NOT_FOUND, "the op type has no public prototype");
        self.ports = prototype::ports(self)?;
        if self.is_empty() {
            return Ok(());
        }
        limits::check(self)?;
        dtypes::choose(self, options.precision)?;
        layouts::choose(self)?;
        self.hf32 = self.family == Family::Ascend910B
            && match self.role {
                Role::Convolution { .. } => options.hf32_convolution,
                Role::MatMul => options.hf32_matmul,
                _ => false,
            };
        self.work = cost::work(self);
        Ok(())
    }

    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.outputs().all(|port| port.operand.len() == 0)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| !port.is_output)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.is_output)
    }

    /// The outputs, then the inputs that the kernel changes in place.
    pub fn written(&self) -> impl Iterator<Item = &Port> {
        self.outputs().chain(self.inputs().filter(|port| self.kernel.updates.contains(&port.position)))
    }

    /// Whether the kernel computes int32 in float32, which rounds values past 2^24.
    pub fn rounds_integers(&self) -> bool {
        !self.on_ai_cpu
            && match self.op.name {
                "Select" | "SelectV2" | "FloorDiv" | "Mod" => true,
                "Axpy" => self.command.attrs.get("alpha") != Some(&Attr::Float(1.0)),
                "Less" => self.family == Family::Ascend910,
                _ => false,
            }
    }

    /// The prototype's name for a port.
    pub fn slot_name(&self, port: &Port) -> &'static str {
        self.slot(port).name
    }

    fn slot(&self, port: &Port) -> &'static crate::catalog::Slot {
        self.op.inputs.get(port.slot).unwrap_or_else(|| &self.op.outputs[port.slot - self.op.inputs.len()])
    }

    /// The axis of a matrix product's input that is summed over.
    pub fn summed_axis(&self, input: &Port) -> usize {
        let names = if input.position == 0 { ["transpose_x1", "adj_x1"] } else { ["transpose_x2", "adj_x2"] };
        let flipped = names.iter().any(|name| self.command.flag(name));
        input.rank().saturating_sub(if flipped == (input.position == 0) { 2 } else { 1 })
    }

    /// Which axes of the first input a reduction removes, if they are known when compiling.
    pub fn reduced_axes(&self) -> Option<Vec<bool>> {
        let rank = self.ports[0].rank() as i64;
        if self.op.name == "BiasAddGrad" {
            let channels_first = self.command.text("data_format").is_some_and(|format| format.starts_with("NC"));
            return Some((0..rank).map(|axis| axis != if channels_first { 1 } else { rank - 1 }).collect());
        }
        let axes = match self.command.attrs.get("axes").or(self.command.attrs.get("axis")) {
            Some(Attr::Ints(axes)) => axes.clone(),
            _ => self.command.host_ints(1)?,
        };
        Some((0..rank).map(|axis| axes.is_empty() || axes.contains(&axis) || axes.contains(&(axis - rank))).collect())
    }
}
