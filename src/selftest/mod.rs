//! Every vendor op that Jumar issues, on a device against the emulator.

mod findings;
mod groups;
mod samples;

use std::collections::BTreeSet;

use jumar_ir::{Dialect, Family, Format, Graph, Interface, Op, Property, Target, TensorType};
use jumar_passes::{Command, Pipeline, Program};

use crate::executor::{all_commands, device_operands};
pub(crate) use findings::Findings;

/// A sample that issues a command in dtypes or formats that no earlier one does.
pub(crate) struct Trial {
    graph: Graph,
    program: Program,
    /// The flags of `jumar run` that give the same commands.
    options: String,
}

impl Trial {
    /// Its `.jir` file, which says how to get the same commands.
    fn text(&self) -> String {
        format!("# Run with `{}`.\n{}", self.options, self.graph)
    }
}

/// The trials of the samples whose text or op types contain `filter`, for each interface in turn, then those of groups.
pub(crate) fn plan(target: &Target, filter: &str) -> Vec<Trial> {
    let forced = |interface| {
        let mut target = *target;
        (target.interface, target.generate_kernels) = (Some(interface), false);
        target
    };
    let of_ops = target.interfaces().flat_map(|interface| plan_one(&forced(interface), filter));
    of_ops.chain(groups::plan(target, &filter.trim().to_lowercase())).collect()
}

fn plan_one(target: &Target, filter: &str) -> Vec<Trial> {
    let (pipeline, chip, filter) = (Pipeline::default().verifying(false), target.chip, filter.to_lowercase());
    // aclnn takes only plain tensors.
    let formats = if target.offers(Interface::Aclop) { Format::ALL } else { &[Format::Plain] };
    let is_wanted = |text: &str| text.to_lowercase().contains(filter.trim());
    let (mut trials, mut seen) = (Vec::new(), BTreeSet::new());
    for sample in samples::all().iter().filter(|sample| chip.has_dtype(sample.dtype)) {
        for &format in formats {
            // What an op or the chip refuses is never issued, so needs no test.
            let compiled = |graph: Graph| {
                let options = format!("--interface {} --no-generated-kernels", target.interface?);
                Some(Trial { program: pipeline.compile(&graph, target).ok()?, graph, options })
            };
            for trial in sample.graphs(format).filter_map(compiled) {
                let commands = || all_commands(&trial.program);
                let wanted = commands().filter(|command| is_wanted(&sample.title) || is_wanted(command.op.op_type()));
                let is_new = wanted.filter(|command| seen.insert(Variant::of(command))).count() > 0;
                let needs_no_conversion = commands().all(|command| command.op.family() != Family::Conversion);
                trials.extend(is_new.then_some(trial));
                if needs_no_conversion {
                    break;
                }
            }
        }
    }
    trials
}

/// The vendor ops that programs are made of. Those of the overflow flag are issued by the executor alone.
fn compiled_ops() -> impl Iterator<Item = Op> {
    let is_compiled = |op: &Op| !op.has_effect() && !op.has_property(Property::Retired);
    Op::all().into_iter().filter(|op| op.dialect() == Dialect::Ascend).filter(is_compiled)
}

/// What is tested once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Variant {
    op_type: &'static str,
    /// Their dtypes and formats.
    operands: String,
}

impl Variant {
    fn of(command: &Command) -> Self {
        let operand = |(_, ty, _): (_, &TensorType, _)| match ty.format {
            Format::Plain => ty.dtype.short_name().to_owned(),
            format => format!("{}@{format}", ty.dtype.short_name()),
        };
        let operands: Vec<_> = device_operands(command).map(operand).collect();
        Self { op_type: command.op.op_type(), operands: operands.join(" ") }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::Chip;

    fn op_and_formats(command: &Command) -> (&'static str, BTreeSet<Format>) {
        (command.op.op_type(), device_operands(command).map(|(_, ty, _)| ty.format).collect())
    }

    #[test]
    fn the_samples_issue_every_vendor_op_and_in_the_formats_that_other_graphs_get() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = fs::read_dir(root.join("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
        let files = folders.chain([root.join("examples/seednet")]).flat_map(|path| match fs::read_dir(&path) {
            Ok(folder) => folder.map(|entry| entry.unwrap().path()).collect(),
            Err(_) => vec![path],
        });
        let graphs: Vec<_> = files.filter_map(|path| crate::files::read_graph(path).ok()).collect();
        assert!(graphs.len() > 20);

        let mut never_issued: BTreeSet<_> = compiled_ops().map(Op::op_type).collect();
        for chip in [Chip::ALL[0], Chip::default(), "950PR_9599".parse().unwrap()] {
            let trials = plan(&Target::new(chip), "");
            let tested: BTreeSet<_> =
                trials.iter().flat_map(|it| all_commands(&it.program)).map(op_and_formats).collect();
            never_issued.retain(|op_type| tested.iter().all(|(tested, _)| tested != op_type));
            let pipeline = Pipeline::default().verifying(false);
            let programs: Vec<_> =
                graphs.iter().flat_map(|graph| pipeline.compile(graph, &Target::new(chip))).collect();
            let chosen: BTreeSet<_> = programs.iter().flat_map(all_commands).map(op_and_formats).collect();
            let untested: Vec<_> = chosen.difference(&tested).collect();
            assert!(untested.is_empty(), "add a sample to the definitions of {untested:?} on the {chip}");
        }
        assert!(never_issued.is_empty(), "add a sample to the definitions of {never_issued:?}");
    }

    #[test]
    fn every_sample_is_a_graph_in_some_dtype() {
        let samples = samples::all();
        let valid: BTreeSet<_> =
            samples.iter().filter(|it| it.graphs(Format::Plain).next().is_some()).map(|it| &it.title).collect();
        let invalid: BTreeSet<_> = samples.iter().map(|it| &it.title).filter(|title| !valid.contains(title)).collect();
        assert!(invalid.is_empty(), "{invalid:#?}");
    }
}
