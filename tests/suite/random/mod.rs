//! Seeded random graphs give the same results with each pass on and off, on every generation of chip and both interfaces.
//!
//! `JUMAR_RANDOM_GRAPHS` is a number of seeds, or a range of them such as `500..501`. A failure is shown reduced, as a
//! file for `tests/cases/`.

mod generator;
mod ops;
mod recipes;
mod ties;
mod trial;
mod values;

use std::collections::BTreeSet;
use std::ops::Range;
use std::{env, panic};

use jumar::ir::Generation;
use jumar::{Chip, DType, Format, Graph, Interface};

use self::trial::{Setting, Trial, pipeline};
use self::values::Values;

const USUAL_SEEDS: Range<u64> = 0..200;
const MOST_FAILURES_SHOWN: usize = 12;

fn seeds() -> Range<u64> {
    let Ok(setting) = env::var("JUMAR_RANDOM_GRAPHS") else { return USUAL_SEEDS };
    let (start, end) = setting.split_once("..").unwrap_or(("0", &setting));
    let number = |text: &str| text.trim().parse().expect("JUMAR_RANDOM_GRAPHS is a number or a range");
    number(start)..number(end)
}

/// Every seed runs on the 910A and with the 910B's own choices. The other targets take turns.
fn targets(seed: u64) -> [(Chip, Option<Interface>); 3] {
    let (usual, newest) = (Chip::default(), "Ascend950PR_9599".parse().unwrap());
    let others = [(newest, None), (usual, Some(Interface::Aclop)), (newest, None), (usual, Some(Interface::Aclnn))];
    [(Chip::ALL[0], None), (usual, None), others[(seed / 3) as usize % others.len()]]
}

/// The 950 has only plain tensors.
fn without_formats(case: String) -> String {
    Format::ALL.iter().fold(case, |case, format| case.replace(&format!("@{format}\n"), "\n"))
}

/// The 910A's float16 has no infinity to keep.
fn wild_values(seed: u64, chip: Chip) -> Values {
    match Values::WILD[seed as usize % Values::WILD.len()] {
        Values::Infinities if chip == Chip::ALL[0] => Values::Extremes,
        values => values,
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

enum Outcome {
    Agrees,
    /// It agrees once both programs decide alike.
    Tied,
    /// The chip cannot run the case at all.
    Refused,
}

/// `passes` picks those to switch off from those that did something.
fn examine(
    case: &str,
    setting: Setting,
    passes: impl FnOnce(BTreeSet<&'static str>) -> Vec<&'static str>,
) -> Result<Outcome, Failure> {
    let Some(trial) = guarded(None, || Trial::new(case, setting))? else { return Ok(Outcome::Refused) };
    for name in passes(guarded(None, || trial.whole_pipeline())?) {
        guarded(Some(name), || trial.check(&pipeline(Some(name))))?;
    }
    Ok(if trial.has_tie.get() { Outcome::Tied } else { Outcome::Agrees })
}

/// Drops lines, and turns nodes into inputs, for as long as the case fails in the same way.
fn reduce(case: &str, setting: Setting, mut failure: Failure) -> (String, Failure) {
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
            match is_candidate.then(|| examine(&text, setting, |_| failure.without.into_iter().collect())) {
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
    let (mut failed, mut tied, mut refused) = (Vec::new(), 0, 0);
    for (seed, (chip, interface)) in seeds().flat_map(|seed| targets(seed).map(|target| (seed, target))) {
        let dtype = [DType::F16, DType::F32, DType::F16, DType::F32, DType::BF16][seed as usize % 5];
        let case = generator::case(seed, if chip.has_dtype(dtype) { dtype } else { DType::F16 });
        let case = if chip.generation == Generation::Ascend950 { without_formats(case) } else { case };
        let setting = Setting { chip, interface, seed, wild: wild_values(seed, chip) };
        match examine(&case, setting, Vec::from_iter) {
            Ok(Outcome::Agrees) => {}
            Ok(Outcome::Tied) => tied += 1,
            Ok(Outcome::Refused) => refused += 1,
            Err(failure) => {
                failed.push((seed, chip.name, interface));
                if failed.len() <= MOST_FAILURES_SHOWN {
                    let (case, Failure { without, message }) = reduce(&case, setting, failure);
                    let passes = without.map_or("every pass".to_owned(), |name| format!("all but {name}"));
                    let forced = interface.map_or(String::new(), |interface| format!("# interface: {interface}\n"));
                    eprintln!(
                        "# Seed {seed} with {passes}: {message}\n# chip: {chip}\n{forced}# allow-float16: true\n{case}"
                    );
                }
            }
        }
    }
    let count = seeds().count();
    eprintln!("{count} graphs on three targets: {} failed, {tied} had a tie, and {refused} were refused", failed.len());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(tied <= 1 + count / 50, "too many graphs have a tie for rounding to be the cause");
    assert!(refused <= 1 + count / 10, "too many graphs are refused for the test to mean much");
}
