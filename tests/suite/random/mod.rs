//! Seeded random graphs give the same results with each pass on and off, on both generations of chip.
//!
//! `JUMAR_RANDOM_GRAPHS` is a number of seeds, or a range of them such as `500..501`. A failure is shown reduced, as a
//! file for `tests/cases/`.

mod generator;
mod ops;
mod recipes;

use std::collections::BTreeSet;
use std::ops::Range;
use std::{env, panic};

use jumar::testing::{Samples, Tolerance};
use jumar::{Chip, DType, Device, Executable, Graph, Pipeline, Program, Stage, Target, Tensors};

const USUAL_SEEDS: Range<u64> = 0..200;
/// Rounding can flip a ReLU or a maximum, so a fault is what no draw of the inputs escapes.
const DRAWS: u64 = 5;
const MOST_FAILURES_SHOWN: usize = 12;

fn seeds() -> Range<u64> {
    let Ok(setting) = env::var("JUMAR_RANDOM_GRAPHS") else { return USUAL_SEEDS };
    let (start, end) = setting.split_once("..").unwrap_or(("0", &setting));
    let number = |text: &str| text.trim().parse().expect("JUMAR_RANDOM_GRAPHS is a number or a range");
    number(start)..number(end)
}

/// The passes to compare with none: all, or all but one.
fn pipeline(without: Option<&str>) -> Pipeline {
    let all = Pipeline::default().verifying(true);
    without.map_or(all.clone(), |name| all.without(name).unwrap())
}

struct Trial {
    graph: Graph,
    target: Target,
    device: Device,
    ranges: Vec<(String, Range<f64>)>,
    reference: Executable,
    first_expected: Tensors,
}

impl Trial {
    /// `None` if even the unoptimised graph is refused as more than the chip can do.
    fn new(case: &str, chip: Chip) -> jumar::Result<Option<Self>> {
        let graph: Graph = case.parse()?;
        let mut target = Target::new(chip);
        target.allow_float16 = true;
        let program = match Pipeline::unoptimized().verifying(true).compile(&graph, &target) {
            Err(jumar::passes::Error::Unsupported(_)) => return Ok(None),
            compiled => compiled?,
        };
        let range = |line: &str| {
            let (name, range) = line.strip_prefix("# range: ")?.split_once(' ')?;
            let (start, end) = range.split_once("..")?;
            case.contains(&format!("%{name} =")).then_some((name.to_owned(), start.parse().ok()?..end.parse().ok()?))
        };
        let (device, ranges) = (Device::emulator(chip)?, case.lines().filter_map(range).collect());
        let reference = Executable::load(program, &device)?;
        let mut trial = Self { graph, target, device, ranges, reference, first_expected: Tensors::new() };
        trial.first_expected = trial.reference.run(&trial.inputs(0)?)?;
        match trial.first_expected.iter().find(|(_, tensor)| tensor.elements().any(|x| x.as_f64().is_nan())) {
            Some((name, _)) => Err(jumar::Error::Misuse(format!("NaN in `{name}`, unoptimised"))),
            None => Ok(Some(trial)),
        }
    }

    fn inputs(&self, draw: u64) -> jumar::Result<Tensors> {
        let ranged = |samples: Samples, (name, range): &(String, Range<f64>)| samples.with_range(name, range.clone());
        self.ranges.iter().fold(Samples::new(draw), ranged).inputs(&self.graph)
    }

    fn agrees(&self, program: Program) -> jumar::Result<()> {
        let tolerance = Tolerance::of_graph(self.reference.program().graph()).with_terms_of(1.0);
        let executable = Executable::load(program, &self.device)?;
        let mut verdict = tolerance.require(&executable.run(&self.inputs(0)?)?, &self.first_expected);
        for draw in 1..DRAWS {
            if verdict.is_err() {
                let inputs = self.inputs(draw)?;
                verdict = tolerance.require(&executable.run(&inputs)?, &self.reference.run(&inputs)?);
            }
        }
        verdict
    }

    /// Checks the whole pipeline, and returns the passes that changed the graph. Switching off another changes nothing.
    fn whole_pipeline(&self) -> jumar::Result<BTreeSet<&'static str>> {
        let (mut busy, mut before) = (BTreeSet::new(), self.graph.to_string());
        let lowered = pipeline(None).run(&self.graph, &self.target, |pass, graph| {
            let after = graph.to_string();
            busy.extend((pass.is_optional() && after != before).then_some(pass.name()));
            before = after;
        })?;
        let program = Program::new(lowered, self.target.chip)?;
        let again = Pipeline::default().verifying(false).compile(&self.graph, &self.target)?;
        assert_eq!(again.graph().to_string(), before, "compiling twice gives two graphs");
        assert!(Stage::ALL.iter().all(|&stage| again.stage(stage) == program.stage(stage)), "or two plans");
        assert_eq!(before.parse::<Graph>()?.to_string().lines().count(), before.lines().count());
        self.agrees(program).map(|()| busy)
    }
}

/// What went wrong, and with which pass off.
struct Failure {
    without: Option<&'static str>,
    message: String,
}

fn guarded<T>(without: Option<&'static str>, work: impl FnOnce() -> jumar::Result<T>) -> Result<T, Failure> {
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work)).map_err(|_| "a panic".to_owned());
    outcome.and_then(|result| result.map_err(|error| error.to_string())).map_err(|message| Failure { without, message })
}

/// Whether the chip can run the case at all. `passes` picks those to switch off from those that did something.
fn examine(
    case: &str,
    chip: Chip,
    passes: impl FnOnce(BTreeSet<&'static str>) -> Vec<&'static str>,
) -> Result<bool, Failure> {
    let Some(trial) = guarded(None, || Trial::new(case, chip))? else { return Ok(false) };
    for name in passes(guarded(None, || trial.whole_pipeline())?) {
        guarded(Some(name), || trial.agrees(pipeline(Some(name)).compile(&trial.graph, &trial.target)?))?;
    }
    Ok(true)
}

/// Drops lines, and turns nodes into inputs, for as long as the case fails in the same way.
fn reduce(case: &str, chip: Chip, mut failure: Failure) -> (String, Failure) {
    let kind =
        |failure: &Failure| failure.message.split(' ').next().filter(|word| !word.starts_with('%')).map(str::to_owned);
    let mut lines: Vec<String> = case.lines().map(str::to_owned).collect();
    for index in (0..lines.len()).rev() {
        let as_input = lines[index].split_once(" = aten.").and_then(|(name, _)| {
            let graph: Graph = format!("{}\noutput probe = {name}", lines[..=index].join("\n")).parse().ok()?;
            // A mask stays as it is computed, since any other may hide a whole row from a softmax.
            let ty = graph.ty(graph.outputs().last()?.value);
            (!name.contains(',') && ty.dtype.is_float()).then(|| format!("{name} = input : {ty}"))
        });
        for replacement in [String::new()].into_iter().chain(as_input) {
            let kept = std::mem::replace(&mut lines[index], replacement);
            let text = lines.join("\n");
            let is_needed_range = kept
                .strip_prefix("# range: ")
                .is_some_and(|range| text.contains(&format!("%{} =", range.split(' ').next().unwrap())));
            let is_candidate = !is_needed_range && text.parse::<Graph>().is_ok();
            match is_candidate.then(|| examine(&text, chip, |_| failure.without.into_iter().collect())) {
                Some(Err(smaller)) if kind(&smaller) == kind(&failure) => {
                    failure = smaller;
                    break;
                }
                _ => lines[index] = kept,
            }
        }
    }
    (lines.iter().filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect(), failure)
}

#[test]
fn graphs_give_the_same_results_with_each_pass_on_and_off() {
    let (mut failed, mut refused) = (Vec::new(), 0);
    for (seed, chip) in seeds().flat_map(|seed| [Chip::ALL[0], Chip::default()].map(|chip| (seed, chip))) {
        let dtype = [DType::F16, DType::F32, DType::F16, DType::F32, DType::BF16][seed as usize % 5];
        let case = generator::case(seed, if chip.has_dtype(dtype) { dtype } else { DType::F16 });
        match examine(&case, chip, Vec::from_iter) {
            Ok(ran) => refused += usize::from(!ran),
            Err(failure) => {
                failed.push((seed, chip.name));
                if failed.len() <= MOST_FAILURES_SHOWN {
                    let (case, Failure { without, message }) = reduce(&case, chip, failure);
                    let passes = without.map_or("every pass".to_owned(), |name| format!("all but {name}"));
                    eprintln!("# Seed {seed} with {passes}: {message}\n# chip: {chip}\n# allow-float16: true\n{case}");
                }
            }
        }
    }
    eprintln!("{} graphs on two chips: {} failed, and {refused} were refused", seeds().count(), failed.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(refused <= 1 + seeds().count() / 10, "too many graphs are refused for the test to mean much");
}
