//! Options that several commands take.

use std::path::PathBuf;

use clap::Args;

use crate::{Chip, Device, Error, Graph, Interface, Pipeline, Result, Target, files};

/// A graph and what to compile it for.
#[derive(Args)]
pub struct Source {
    /// The graph, a .jir file. With the Python package, compile and explain also take a .pt2 file from torch.export,
    /// and --backward adds its gradients
    pub graph: PathBuf,
    /// The chip, such as Ascend910A, Ascend910B3, Ascend910_9382 or Ascend950PR_9599; Ascend910B without a digit
    /// is a first-generation chip
    /// [default: Ascend910B2; when running, the installed one]
    #[arg(long, visible_alias = "chip", value_name = "CHIP")]
    pub soc: Option<Chip>,
    /// Downcast a float32 op to float16 if the chip has only a float16 kernel for it
    #[arg(long)]
    allow_float16: bool,
    /// Use only this operator interface, aclop or aclnn [default: the better one for each op]
    #[arg(long, value_name = "NAME")]
    interface: Option<Interface>,
    /// Use only CANN's operators, and no generated kernels
    #[arg(long)]
    no_generated_kernels: bool,
}

impl Source {
    pub fn read(&self) -> Result<Graph> {
        files::read_graph(&self.graph)
    }

    pub fn target(&self) -> Target {
        self.applied_to(Target::new(self.soc.unwrap_or_default()))
    }

    pub fn target_on(&self, device: &Device) -> Target {
        self.applied_to(device.target())
    }

    fn applied_to(&self, mut target: Target) -> Target {
        target.interface = self.interface.or(target.interface);
        target.allow_float16 = self.allow_float16;
        target.generate_kernels &= !self.no_generated_kernels;
        target
    }
}

/// Which passes run.
#[derive(Args)]
pub struct Switches {
    /// Switch these passes off
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = optional_pass)]
    without: Vec<String>,
    /// Switch every optimization off
    #[arg(long, conflicts_with = "without")]
    unoptimized: bool,
}

impl Switches {
    pub fn pipeline(&self) -> Result<Pipeline> {
        let mut names = self.without.clone();
        names.sort();
        names.dedup();
        let start = if self.unoptimized { Pipeline::unoptimized() } else { Pipeline::default() };
        Ok(names.iter().try_fold(start, |pipeline, name| pipeline.without(name))?)
    }
}

/// Where to run.
#[derive(Args)]
pub struct DeviceChoice {
    /// Use the built-in emulator even where CANN is installed
    #[arg(long)]
    emulate: bool,
    /// Which of CANN's devices to use
    #[arg(long, value_name = "INDEX", default_value_t = 0, conflicts_with = "emulate")]
    device: u16,
}

impl DeviceChoice {
    /// With no chip asked for, any installed one will do.
    pub fn open(&self, chip: Option<Chip>) -> Result<Device> {
        let installed = if self.emulate { None } else { Device::find(self.device.into())? };
        if installed.is_none() && self.device != 0 {
            return Err(Error::Misuse(format!("there is no device {}: CANN is not installed", self.device)));
        }
        let device = installed.map_or_else(|| Device::emulator(chip.unwrap_or_default()), Ok)?;
        device.require(&chip.unwrap_or(device.chip()))?;
        Ok(device)
    }
}

/// The pass's own spelling of its name.
pub fn pass(name: &str) -> Result<String> {
    Ok(Pipeline::default().only([name])?.passes()[0].name().to_owned())
}

fn optional_pass(name: &str) -> Result<String> {
    Pipeline::default().without(name)?;
    pass(name)
}
