//! Holds the programs of one case on one chip to its unoptimised program.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

use jumar::testing::{Samples, Tolerance};
use jumar::{
    Chip, Device, Error, Executable, Graph, Interface, Pass, Pipeline, Program, Result, Stage, Target, Tensors,
};

use super::ties::{TAP, Tapped};
use super::values::Values;
use crate::common::assert_mentions;
use crate::text::assert_parses_back;

/// The passes to compare with none: all, or all but one.
pub(super) fn pipeline(without: Option<&str>) -> Pipeline {
    let all = Pipeline::default().verifying(true);
    without.map_or(all.clone(), |name| all.without(name).unwrap())
}

/// What a case is run on.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub chip: Chip,
    pub interface: Option<Interface>,
    pub seed: u64,
    /// The inputs that it gets beside tame ones.
    pub wild: Values,
}

/// Inputs, and what the unoptimised program makes of them.
struct Draw {
    values: Values,
    inputs: Tensors,
    expected: Tensors,
}

pub(super) struct Trial<'a> {
    case: &'a str,
    graph: Graph,
    target: Target,
    device: Device,
    tolerance: Tolerance,
    draws: Vec<Draw>,
    /// Whether some program agreed only once the unoptimised one took its decisions.
    pub has_tie: Cell<bool>,
}

impl<'a> Trial<'a> {
    /// `None` if even the unoptimised graph is refused as more than the chip can do.
    pub fn new(case: &'a str, setting: Setting) -> Result<Option<Self>> {
        let graph: Graph = case.parse()?;
        let mut target = Target::new(setting.chip);
        (target.allow_float16, target.interface) = (true, setting.interface);
        target.generate_kernels = !setting.seed.is_multiple_of(4);
        let program = match Pipeline::unoptimized().verifying(true).compile(&graph, &target) {
            Err(jumar::passes::Error::Unsupported(_)) => return Ok(None),
            compiled => compiled?,
        };
        let tolerance = Tolerance::of_graph(program.graph()).with_terms_of(1.0);
        let device = Device::emulator(setting.chip)?;
        let (reference, tame) = (Executable::load(program, &device)?, samples(case).inputs(&graph)?);
        let draw = |values: Values| {
            let inputs = values.strewn_over(tame.clone(), setting.seed)?;
            Ok::<_, Error>(Draw { values, expected: reference.run(&inputs)?, inputs })
        };
        let draws = vec![draw(Values::Tame)?, draw(setting.wild)?];
        if let Some((name, _)) = draws[0].expected.iter().find(|(_, it)| it.elements().any(|x| x.as_f64().is_nan())) {
            return Err(Error::Misuse(format!("NaN in `{name}`, unoptimised")));
        }
        Ok(Some(Self { case, graph, target, device, tolerance, draws, has_tie: Cell::new(false) }))
    }

    /// Checks the whole pipeline, and returns the passes that changed the graph. Switching off another changes nothing.
    pub fn whole_pipeline(&self) -> Result<BTreeSet<&'static str>> {
        let (mut busy, mut before) = (BTreeSet::new(), self.graph.to_string());
        let lowered = pipeline(None).run(&self.graph, &self.target, |pass, graph| {
            let after = graph.to_string();
            busy.extend((pass.is_optional() && after != before).then_some(pass.name()));
            before = after;
        })?;
        assert_parses_back(&lowered, "the last pass");
        let program = pipeline(None).lay_out(lowered, &self.target)?;
        let again = Pipeline::default().verifying(false).compile(&self.graph, &self.target)?;
        assert_eq!(again.graph().to_string(), before, "compiling twice gives two graphs");
        assert!(Stage::ALL.iter().all(|&stage| again.stage(stage) == program.stage(stage)), "or two plans");
        self.agrees(program, &pipeline(None)).map(|()| busy)
    }

    pub fn check(&self, pipeline: &Pipeline) -> Result<()> {
        self.agrees(pipeline.compile(&self.graph, &self.target)?, pipeline)
    }

    fn agrees(&self, program: Program, pipeline: &Pipeline) -> Result<()> {
        let executable = Executable::load(program, &self.device)?;
        self.draws.iter().try_for_each(|draw| {
            let verdict = self.judge(&executable.run(&draw.inputs)?, draw, pipeline);
            verdict.map_err(|cause| Error::Misuse(format!("{:?}:{cause}", draw.values)))
        })
    }

    /// Only the finite results of the backward stage may differ through a tie.
    fn judge(&self, actual: &Tensors, draw: &Draw, pipeline: &Pipeline) -> Result<()> {
        let Draw { values, expected, .. } = draw;
        if values.require_same(actual, expected, self.tolerance).is_ok() {
            return Ok(());
        }
        let is_forward =
            |name: &str| self.graph.outputs().iter().any(|it| it.name == name && it.stage == Stage::Forward);
        values.require_same_specials(actual, expected)?;
        values.require_same(actual, &those(expected, is_forward), self.tolerance)?;
        values.require_same(actual, &self.deciding_like(pipeline, draw)?, self.tolerance)?;
        self.has_tie.set(true);
        Ok(())
    }

    /// The unoptimised results on the same inputs with the decisions of `pipeline`, which must rest on operands that
    /// are right but for rounding.
    fn deciding_like(&self, pipeline: &Pipeline, draw: &Draw) -> Result<Tensors> {
        let run = |pipeline: &Pipeline, graph: &Graph, inputs: &Tensors| {
            Executable::load(pipeline.compile(graph, &self.target)?, &self.device)?.run(inputs)
        };
        let Tapped { leader, follower } = Tapped::new(self.case, &self.graph)?;
        let operands = those(&run(pipeline, &leader, &draw.inputs)?, |name| name.starts_with(TAP));
        let inputs = draw.inputs.clone().into_iter().chain(operands.clone()).collect();
        let results = run(&Pipeline::unoptimized(), &follower, &inputs)?;
        self.tolerance.require(&operands, &those(&results, |name| name.starts_with(TAP)))?;
        Ok(those(&results, |name| !name.starts_with(TAP)))
    }
}

fn those(tensors: &Tensors, is_wanted: impl Fn(&str) -> bool) -> Tensors {
    tensors.iter().filter(|(name, _)| is_wanted(name)).map(|(name, tensor)| (name.clone(), tensor.clone())).collect()
}

/// Follows the `# range:` lines of a case.
fn samples(case: &str) -> Samples {
    let range = |line| -> Option<(&str, Range<f64>)> {
        let (name, range) = str::strip_prefix(line, "# range: ")?.split_once(' ')?;
        let (start, end) = range.split_once("..")?;
        case.contains(&format!("%{name} =")).then_some((name, start.parse().ok()?..end.parse().ok()?))
    };
    case.lines().filter_map(range).fold(Samples::new(0), |samples, (name, range)| samples.with_range(name, range))
}

/// The whole pipeline, with a pass that makes one mistake.
fn miscompiling(right: &'static str, wrong: &'static str) -> Pipeline {
    let mistake = Pass::new("mistake", move |graph, _| Ok(graph.to_string().replace(right, wrong).parse()?));
    pipeline(None).with_pass_after("infer-shapes", mistake).unwrap()
}

#[test]
fn a_relu_may_go_the_other_way_only_within_rounding() {
    let is_tie = |margin: f64| {
        let case = format!(
            "# range: x {margin}..{margin}\njir 1\n%x = input : f32[8]\n%y = aten.abs(%x)\nbackward:\n\
             %dy = input : f32[8]\n%dx = aten.threshold_backward(%dy, %y, 0)\noutput %dx"
        );
        let trial = Trial::new(&case, Setting { chip: Chip::default(), interface: None, seed: 0, wild: Values::Tame })
            .unwrap()
            .unwrap();
        trial.check(&miscompiling("aten.abs(", "aten.neg(")).map(|()| trial.has_tie.get())
    };
    assert!(is_tie(1e-6).unwrap());
    assert_mentions(is_tie(1e-2).unwrap_err(), &[TAP]);
}

#[test]
fn a_rewrite_that_is_right_only_for_finite_values_is_found() {
    let case = "jir 1\n%x = input : f32[64]\n%y = aten.sub(%x, %x)\noutput %y";
    let is_found = |wild| {
        (0..32).any(|seed| {
            let trial =
                Trial::new(case, Setting { chip: Chip::default(), interface: None, seed, wild }).unwrap().unwrap();
            trial.check(&miscompiling("aten.sub(%x, %x)", "aten.zeros_like(%x)")).is_err()
        })
    };
    assert_eq!([Values::Tame, Values::Infinities, Values::NaNs].map(is_found), [false, true, true]);
}
