//! The kernels that run some commands, and what the passes and the executor ask about them.

use jumar_ir::handles::core;
use jumar_ir::{Body, Chip, Family};

use crate::mlir::{self, Kernel};
use crate::nest::Nest;
use crate::parts;
use crate::price::Work;
use crate::refusal::Refusal;
use crate::schedule::{self, Schedule};
use crate::trace::{Region, Trace};
use crate::upsample::{Upsample, is_upsample};

/// Each nest of a kernel adds arguments, and time in the vendor's compiler.
const MOST_NESTS: usize = 32;

/// The cheapest way found to run some commands as generated kernels.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What the first kernel runs, and what a second one does to combine partial results.
    launches: [Vec<Schedule>; 2],
    /// What runs in their place.
    upsample: Option<Upsample>,
    work: Work,
    chip: Chip,
}

impl Plan {
    /// Plans some commands where they stand.
    pub fn new(region: Region<'_>, chip: &Chip) -> Result<Self, Refusal> {
        if chip.vector_cores() == 0 {
            return Err(Refusal::Chip);
        }
        if let Some(upsample) = only_upsample(region, chip) {
            let upsample = upsample?;
            return Ok(Self {
                launches: Default::default(),
                work: upsample.work(chip),
                upsample: Some(upsample),
                chip: *chip,
            });
        }
        let (mut launches, mut workspace) = ([Vec::new(), Vec::new()], 0);
        for nodes in parts::independent(region) {
            let (mut trace, exprs) = Trace::of(Region { nodes: &nodes, ..region })?;
            for nest in Nest::all_of(&mut trace, exprs)? {
                for (launch, schedule) in launches.iter_mut().zip(cheapest(&nest, workspace, chip)?) {
                    workspace = schedule.workspace_end().unwrap_or(workspace);
                    launch.push(Schedule { numbers: trace.arguments.clone(), ..schedule });
                }
            }
        }
        if launches[0].len() > MOST_NESTS {
            return Err(Refusal::Size);
        }
        let is_written = |result| launches.iter().flatten().any(|schedule| schedule.writes(result));
        if !(0..region.results.len()).all(is_written) {
            return Err(Refusal::Op);
        }
        let work = Work::of(launches.iter().map(Vec::as_slice).filter(|launch| !launch.is_empty()), chip);
        Ok(Self { launches, upsample: None, work, chip: *chip })
    }

    /// Plans a group.
    pub fn of_body(body: &Body, chip: &Chip) -> Result<Self, Refusal> {
        let graph = body.graph();
        let nodes = Vec::from_iter(graph.nodes().filter(|(_, node)| node.family() != Family::Input).map(|(id, _)| id));
        let results = Vec::from_iter(graph.outputs().iter().map(|output| output.value));
        Self::new(Region { graph, nodes: &nodes, operands: graph.inputs(), results: &results }, chip)
    }

    /// Its modelled work.
    pub fn work(&self) -> Work {
        self.work
    }

    /// Whether it reads the operand at this position.
    pub fn reads(&self, operand: usize) -> bool {
        self.upsample.is_some() || self.schedules().any(|schedule| schedule.reads(operand))
    }

    /// Whether it has a reduction.
    pub fn reduces(&self) -> bool {
        self.schedules().any(|schedule| !schedule.nest.reductions.is_empty())
    }

    /// Whether it compares floats with one another, so that their last digits may decide.
    pub fn compares_tensors(&self) -> bool {
        self.schedules().any(Schedule::compares_tensors)
    }

    /// Whether a result may take the memory of an operand of its type.
    pub fn may_overwrite(&self, operand: usize, result: usize) -> bool {
        let [first, second] = &self.launches;
        let earlier = if first.iter().any(|it| it.writes(result)) { &first[..] } else { &[] };
        let mut involved = earlier.iter().chain(second).filter(|it| it.writes(result) || it.reads(operand));
        match [involved.next(), involved.next()] {
            [Some(only), None] => only.may_overwrite(operand, result),
            _ => false,
        }
    }

    /// The memory that its kernels need for partial results.
    pub fn workspace_bytes(&self) -> u64 {
        self.schedules().filter_map(Schedule::workspace_end).max().unwrap_or(0)
    }

    /// Writes its kernels, in the order of their launches.
    pub fn kernels(&self) -> Vec<Kernel> {
        let launches = ["fused", "combine"].into_iter().zip(&self.launches).filter(|(_, launch)| !launch.is_empty());
        let nests = launches.map(|(name, schedules)| mlir::write(name, schedules, &self.chip));
        nests.chain(self.upsample.iter().map(|upsample| mlir::upsample::write(upsample, &self.chip))).collect()
    }

    fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.launches.iter().flatten()
    }
}

/// The kernel of a region that holds an upsampling, with at most a reshape before it.
fn only_upsample(region: Region<'_>, chip: &Chip) -> Option<Result<Upsample, Refusal>> {
    let (graph, (&last, before)) = (region.graph, region.nodes.split_last()?);
    let is_reshape = |&id| graph.node(id).is(core::Reinterpret) && crate::is_alias(graph, graph.node(id));
    let is_alone = before.iter().all(is_reshape) && region.operands.len() == 1 && region.results == [last.result(0)];
    (is_alone && is_upsample(graph.node(last))).then(|| Upsample::new(graph, graph.node(last), chip))
}

/// The schedules of the one or two kernels that run a nest soonest.
fn cheapest(nest: &Nest, workspace: u64, chip: &Chip) -> Result<Vec<Schedule>, Refusal> {
    let mut candidates = schedule::candidates(nest, workspace, chip);
    candidates.extend(nest.turned().iter().flat_map(|turned| schedule::candidates(turned, workspace, chip)));
    let refusal = candidates.iter().find_map(|candidate| candidate.as_ref().err().copied());
    let seconds = |schedules: &Vec<Schedule>| Work::of(schedules.chunks(1), chip).total_seconds();
    let best = candidates.into_iter().flatten().min_by(|left, right| seconds(left).total_cmp(&seconds(right)));
    best.ok_or(refusal.unwrap_or(Refusal::Reductions))
}
