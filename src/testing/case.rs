//! The snapshot harness.

use std::fmt::Write;
use std::path::Path;

use jumar_emulator::{Counters, Emulator};
use jumar_ir::{Graph, Stage, Target};
use jumar_passes::{Pipeline, Program};

use super::{Samples, Tolerance};
use crate::executor::{device_operands, kernel_texts, listing};
use crate::files::read_graph_text;
use crate::{Device, Error, Executable, Result, Tensors};

/// Runs the passes that a `.jir` file names, executes the case, and returns the text to keep as its snapshot.
///
/// The case runs on the emulator three times, on [sample inputs](Samples): unoptimised, through all of `pipeline`, and
/// as the named passes leave it. If its snapshot is of the vendor's commands alone, it runs once more with generated
/// kernels. It is an error if the results differ, or if the whole pipeline's program hides a conversion inside a
/// command. Comment lines at the top of the file give the settings, and any other is a description:
///
/// | Line | Meaning | Default |
/// |---|---|---|
/// | `# passes: cse, lower` | The passes whose result is the snapshot | all of `pipeline` |
/// | `# chip: Ascend910A` | The chip | `Ascend910B2` |
/// | `# interface: aclop` | See [`Target::interface`] | Jumar chooses |
/// | `# allow-float16: true` | See [`Target::allow_float16`] | `false` |
/// | `# generate-kernels: true` | Whether the snapshot has [generated kernels](Target::generate_kernels) | `false` |
/// | `# show: commands` | Keep the commands and their memory, the generated `kernels`, or the `error` that the case must give | `graph` |
/// | `# range: var 0.5..2` | The range of one input | see [`Samples`] |
/// | `# tolerance: 1e-3` | The relative tolerance; `any` compares nothing, for a pass that reorders random bits | by dtype |
/// | `# hidden-conversions: 2` | How many to expect | `0` |
pub fn snapshot(path: impl AsRef<Path>, pipeline: &Pipeline) -> Result<String> {
    let path = path.as_ref();
    let text = read_graph_text(path)?;
    let case = Case::from_header(&text).map_err(|reason| Error::file(path, reason))?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let pipeline = pipeline.clone().verifying(true);
    let named = case.passes.as_ref().map_or(Ok(pipeline.clone()), |names| pipeline.clone().only(names))?;

    let transformed = Graph::parse(&text, &file_name).map_err(Error::from).and_then(|graph| {
        let result = named.run(&graph, &case.target, |_, _| {})?;
        Ok((graph, result))
    });
    let (graph, result) = match (transformed, case.show) {
        (Err(expected), Show::Error) => return Ok(expected.to_string()),
        (Ok(_), Show::Error) => return Err(Error::file(path, "gives no error, but its header expects one")),
        (transformed, _) => transformed?,
    };
    case.execute(&graph, &result, &pipeline).map_err(|cause| Error::file(path, cause))?;
    if case.show == Show::Commands {
        return Ok(commands_with_places(&pipeline.lay_out(result, &case.target)?));
    }
    if case.show == Show::Kernels {
        return Ok(kernel_texts(&pipeline.lay_out(result, &case.target)?).join("\n"));
    }
    let printed = format!("{result:#}");
    Graph::parse(&printed, "the snapshot")?;
    Ok(printed)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Show {
    #[default]
    Graph,
    Commands,
    Kernels,
    Error,
}

#[derive(Default)]
struct Case {
    passes: Option<Vec<String>>,
    target: Target,
    show: Show,
    samples: Samples,
    tolerance: Option<f64>,
    skips_comparison: bool,
    hidden_conversions: u64,
}

impl Case {
    fn from_header(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim).filter(|it| !it.is_empty());
        let mut case = Self::default();
        case.target.generate_kernels = false;
        for comment in lines.map_while(|line| line.strip_prefix('#')) {
            // A description may hold a colon too, but has more than one word before it.
            if let Some((key, value)) = comment.trim().split_once(':').filter(|(key, _)| !key.trim().contains(' ')) {
                let setting = case.set(&key.trim().to_ascii_lowercase(), value.trim());
                setting.ok_or_else(|| format!("`#{comment}` is not a valid setting for a case"))?;
            }
        }
        Ok(case)
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        match (key, value) {
            ("passes", "all") => self.passes = None,
            ("passes", _) => self.passes = Some(value.split(',').map(str::to_owned).collect()),
            ("chip", _) => self.target.chip = value.parse().ok()?,
            ("interface", _) => self.target.interface = Some(value.parse().ok()?),
            ("generate-kernels", _) => self.target.generate_kernels = value.parse().ok()?,
            ("show", "kernels") => self.show = Show::Kernels,
            ("allow-float16", _) => self.target.allow_float16 = value.parse().ok()?,
            ("show", "graph") => self.show = Show::Graph,
            ("show", "commands") => self.show = Show::Commands,
            ("show", "error") => self.show = Show::Error,
            ("tolerance", "any") => self.skips_comparison = true,
            ("tolerance", _) => self.tolerance = Some(value.parse().ok()?),
            ("hidden-conversions", _) => self.hidden_conversions = value.parse().ok()?,
            ("range", _) => {
                let (input, range) = value.rsplit_once(' ')?;
                let (start, end) = range.split_once("..")?;
                let input = input.trim().trim_start_matches('%');
                self.samples = self.samples.clone().with_range(input, start.parse().ok()?..end.parse().ok()?);
            }
            _ => return None,
        }
        Some(())
    }

    fn execute(&self, graph: &Graph, result: &Graph, pipeline: &Pipeline) -> Result<(), String> {
        let inputs = self.samples.inputs(graph).map_err(|cause| cause.to_string())?;
        let unoptimized = Pipeline::unoptimized().verifying(true);
        let compiled = |pipeline: &Pipeline, graph: &Graph| pipeline.compile(graph, &self.target);
        let run = |label: &str, program: jumar_passes::Result<Program>| {
            program
                .map_err(Error::from)
                .and_then(|it| emulate(it, &inputs))
                .map_err(|cause| format!("{label}: {cause}"))
        };

        let reference = compiled(&unoptimized, graph);
        let mut tolerance = Tolerance::of_graph(reference.as_ref().map_or(graph, |program| program.graph()));
        tolerance.relative = self.tolerance.unwrap_or(tolerance.relative);
        let (expected, _) = run("unoptimised", reference)?;
        if let Some((name, _)) = expected.iter().find(|(_, tensor)| tensor.elements().any(|x| x.as_f64().is_nan())) {
            return Err(format!("output `{name}` holds NaN even unoptimised: give the inputs a `# range:`"));
        }
        let agrees = |label: &str, program| {
            let (outputs, counters) = run(label, program)?;
            match tolerance.with_terms_of(0.1).require(&outputs, &expected) {
                Err(cause) if !self.skips_comparison => Err(format!("{label} against unoptimised: {cause}")),
                _ => Ok(counters),
            }
        };
        if self.passes.is_some() {
            agrees("after the named passes", compiled(&unoptimized, result))?;
        }
        let mut generating = self.target;
        generating.generate_kernels = true;
        if generating.has_kernels() != self.target.has_kernels() {
            agrees("with generated kernels", pipeline.compile(graph, &generating))?;
        }
        match agrees("optimised", compiled(pipeline, graph))?.hidden_conversions {
            hidden if hidden == self.hidden_conversions => Ok(()),
            hidden => Err(format!("its commands have {hidden} hidden conversions, not {}", self.hidden_conversions)),
        }
    }
}

fn emulate(program: Program, inputs: &Tensors) -> Result<(Tensors, Counters)> {
    let emulator = Emulator::new(program.chip().name).expect("the emulator has every chip");
    let outputs = Executable::load(program, &Device::on_emulator(&emulator)?)?.run(inputs)?;
    Ok((outputs, emulator.counters()))
}

fn commands_with_places(program: &Program) -> String {
    let mut text = format!("constants: {} bytes, saved: {} bytes\n", program.constant_bytes(), program.saved_bytes());
    for (stage, plan) in Stage::ALL.iter().map(|&stage| (stage.name(), program.stage(stage))) {
        if !plan.commands.is_empty() {
            let _ = writeln!(text, "{stage}, with {} bytes of scratch:", plan.scratch_bytes);
        }
        for command in &plan.commands {
            let places = |is_input: bool| {
                let side = device_operands(command).filter(|(at, ..)| (*at < command.inputs.len()) == is_input);
                side.map(|(_, _, place)| format!("{:?}+{}", place.region, place.offset)).collect::<Vec<_>>().join(", ")
            };
            let _ = writeln!(text, "  {}\n    {} -> {}", listing(command), places(true), places(false));
        }
    }
    text
}
