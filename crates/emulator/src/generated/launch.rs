//! One launch of a kernel: priced when it is issued, and run block by block.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::machine::{Machine, Value};
use super::port::{Port, Reach, Running};
use super::program::{Kernel, Parameter};
use super::tile::{Data, Element, Tile, misuse};
use crate::catalog::Family;
use crate::chip::Chip;
use crate::fault::{Result, ensure};
use crate::runtime::{State, lock};
use crate::trace::{CoreWork, Purpose, Record, Work};

/// What `aclrtGetHardwareSyncAddr` gives. No memory lies there.
pub const SYNC_ADDRESS: usize = 0x0510_0000_0000;
const MOST_BLOCKS: u32 = 65535;
/// The op whose breaking breaks every generated kernel.
const ANY_KERNEL: &str = "Generated";
/// The lock and the workspace, which may be null.
const LEADING_POINTERS: usize = 2;
const AXES: usize = 3;

pub struct Function {
    pub kernel: Kernel,
    pub is_unloaded: AtomicBool,
    /// By the arguments that are no pointers.
    pub footprints: Mutex<HashMap<Vec<i64>, Arc<Footprint>>>,
}

pub struct Footprint {
    work: Work,
    /// By parameter.
    reaches: Vec<Reach>,
}

pub(crate) struct Launch {
    function: Arc<Function>,
    /// By parameter, up to the grid. One of the two is zero. A float is given by its bits.
    pub addresses: Vec<usize>,
    scalars: Vec<i64>,
}

/// Reads the fields of a C struct of these sizes.
fn unpack(sizes: &[usize], bytes: &[u8]) -> Result<Vec<i64>> {
    let (mut end, mut fields) = (0_usize, Vec::new());
    for &size in sizes {
        end = end.next_multiple_of(size) + size;
        let mut field = [0; 8];
        bytes.get(end - size..end).inspect(|given| field[..size].copy_from_slice(given));
        fields.push(i64::from_le_bytes(field));
    }
    let fits = (end..=end.next_multiple_of(8)).contains(&bytes.len());
    ensure!(fits, RUNTIME_PARAM_INVALID, "the arguments have {} bytes, but the parameters take {end}", bytes.len());
    Ok(fields)
}

impl Launch {
    pub(super) fn new(function: Arc<Function>, chip: &Chip, blocks: u32, arguments: &[u8]) -> Result<Self> {
        let parameters = &function.kernel.parameters;
        let has_pointers = matches!(parameters[..], [Parameter::Pointer(_), Parameter::Pointer(_), ..]);
        let has_grid = parameters.ends_with(&[Parameter::Scalar(Element::Int(32)); 2 * AXES]);
        let rule = "must begin with the lock and the workspace, and end with the grid and the block's ids";
        ensure!(has_pointers && has_grid, RUNTIME_PARAM_INVALID, "the parameters {rule}");
        let (given, takes_sync) = (&parameters[..parameters.len() - AXES], chip.family != Family::Ascend950);
        let size = |parameter: &Parameter| if let Parameter::Scalar(element) = parameter { element.size() } else { 8 };
        let sizes: Vec<_> = takes_sync.then_some(8).into_iter().chain(given.iter().map(size)).collect();
        let mut fields = unpack(&sizes, arguments)?;
        let has_sync = !takes_sync || fields.remove(0) == SYNC_ADDRESS as i64;
        ensure!(has_sync, RUNTIME_PARAM_INVALID, "the arguments must begin with the hardware's sync address");
        let split = |(parameter, field): (&Parameter, i64)| match parameter {
            Parameter::Pointer(_) => (field as usize, 0),
            Parameter::Scalar(element) => (0, element.wrapped(field)),
        };
        let (addresses, scalars): (Vec<_>, Vec<_>) = given.iter().zip(fields).map(split).unzip();
        let is_null = |at: &usize| matches!(given[*at], Parameter::Pointer(_)) && addresses[*at] == 0;
        ensure!(!(LEADING_POINTERS..given.len()).any(|at| is_null(&at)), RUNTIME_PARAM_INVALID, "a tensor is null");
        let launch = Self { function, addresses, scalars };
        let grid = launch.grid();
        let is_filled =
            grid.iter().all(|size| (1..=MOST_BLOCKS.into()).contains(size)) && launch.blocks() == i64::from(blocks);
        ensure!(
            is_filled && blocks <= MOST_BLOCKS,
            RUNTIME_PARAM_INVALID,
            "{blocks} blocks cannot run a grid of {grid:?}"
        );
        Ok(launch)
    }

    fn grid(&self) -> [i64; AXES] {
        *self.scalars.last_chunk().expect("the grid is among the parameters")
    }

    fn blocks(&self) -> i64 {
        self.grid().iter().product()
    }

    fn run_block(&self, machine: &mut Machine, block: i64) -> Result {
        let (kernel, [x, y, _]) = (&self.function.kernel, self.grid());
        let argument = |(position, (parameter, &field)): (usize, (&Parameter, &i64))| match *parameter {
            Parameter::Pointer(element) => Value::pointer(position, element),
            Parameter::Scalar(Element::Int(_)) => Value::Integer(field),
            Parameter::Scalar(float) => {
                Tile::new(float, &[], Data::Floats(vec![float.float_of_bits(field)].into())).into()
            }
        };
        let given = kernel.parameters.iter().zip(&self.scalars).enumerate().map(argument);
        let ids = [block % x, block / x % y, block / (x * y)].map(Value::Integer);
        machine.run(kernel, block as u32, given.chain(ids).collect())
    }

    /// Walks the kernel with no data. Blocks go to the cores in turn.
    fn footprint(&self, chip: &Chip) -> Result<Arc<Footprint>> {
        if let Some(known) = lock(&self.function.footprints).get(&self.scalars) {
            return Ok(known.clone());
        }
        let port = Port::Counting { reaches: vec![Reach::default(); self.addresses.len()], moved: 0 };
        let mut machine = Machine::new(&self.function.kernel, port);
        let mut cores = vec![CoreWork::default(); chip.cores().vector as usize];
        for (block, core) in (0..self.blocks()).zip((0..cores.len()).cycle()) {
            self.run_block(&mut machine, block)?;
            let Port::Counting { moved, .. } = &mut machine.port else { unreachable!("it is made so above") };
            cores[core].bytes += std::mem::take(moved) as u64;
            cores[core].cycles += std::mem::take(&mut machine.cycles) as u64;
        }
        let Port::Counting { reaches, .. } = machine.port else { unreachable!("it is made so above") };
        let busiest = cores.iter().copied().max_by(|a, b| chip.core_seconds(a).total_cmp(&chip.core_seconds(b)));
        let work = Work { busiest, ..Work::moving(Purpose::Compute, cores.iter().map(|core| core.bytes).sum()) };
        let footprint = Arc::new(Footprint { work, reaches });
        lock(&self.function.footprints).insert(self.scalars.clone(), footprint.clone());
        Ok(footprint)
    }

    /// Checks, counts and traces the launch, and returns its modelled time.
    pub fn account(&self, state: &mut State) -> Result<f64> {
        let footprint = self.footprint(&state.chip).map_err(|fault| fault.within(self))?;
        for (position, (&address, reach)) in self.addresses.iter().zip(&footprint.reaches).enumerate() {
            let checked = state.memory.check(address, reach.bytes);
            checked.map_err(|fault| fault.about(&format!("parameter {position}")).within(self))?;
        }
        let (op, kernels) = (&self.function.kernel.name, vec![footprint.work]);
        let seconds = state.count_kernels(&kernels, false);
        state.record(|| Record::Launch {
            op: op.clone(),
            command: self.to_string(),
            ai_cpu: false,
            kernels,
            aclnn: None,
        })?;
        Ok(seconds)
    }

    pub fn run(&self, state: &mut State) -> Result {
        if self.function.is_unloaded.load(Ordering::Relaxed) {
            return Err(misuse("the kernel's binary was unloaded before it ran"));
        }
        let (kernel, footprint) = (&self.function.kernel, self.footprint(&state.chip)?);
        let reached = || self.addresses.iter().zip(&footprint.reaches);
        let is_contested = |(&start, own): (&usize, &Reach)| {
            reached().any(|(&at, other)| other.is_written && start < at + other.bytes && at < start + own.bytes)
        };
        let running = Running {
            memory: &mut state.memory,
            addresses: &self.addresses,
            is_contested: reached().map(is_contested).collect(),
            touches: Vec::new(),
            is_broken: state.broken_op.as_ref().is_some_and(|op| op == ANY_KERNEL || *op == kernel.name),
        };
        let mut machine = Machine::new(kernel, Port::Running(running));
        (0..self.blocks()).try_for_each(|block| self.run_block(&mut machine, block))?;
        let Port::Running(running) = machine.port else { unreachable!("it is made so above") };
        running.check_races()
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = self.function.kernel.parameters.iter().zip(&self.scalars[..self.scalars.len() - AXES]);
        let scalars: Vec<_> = given.filter(|(it, _)| matches!(it, Parameter::Scalar(_))).map(|(_, it)| it).collect();
        write!(f, "the kernel {} with {scalars:?} on a grid of {:?}", self.function.kernel.name, self.grid())
    }
}
