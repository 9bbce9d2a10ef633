//! Programs with an update stage.

use std::fmt::Write;

use jumar::{Chip, DType, Device, Executable, Graph, Literal, Pipeline, Report, Stage, Target, Tensors};

use crate::common::{STEP, assert_mentions, compile, step_inputs, step_outputs, tensors, ungrouped};
use crate::training::{device, recipes, trainer};

type Binary = fn(i32, i32) -> i32;

/// A random graph of all three stages, in integers that float32 holds exactly, with its inputs and its outputs.
pub fn three_stages(seed: u64) -> (Graph, Tensors, Tensors) {
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), "jir 1\n".to_owned());
    let (mut values, mut updatable) = (Vec::<Vec<i32>>::new(), Vec::new());
    let (mut inputs, mut outputs) = (Tensors::new(), Tensors::new());
    let literal = |value: &[i32]| Literal::vector(DType::F32, value.iter().copied());
    for stage in ["forward", "backward", "update"] {
        writeln!(text, "{stage}:").unwrap();
        for kind in ["input", "transient"] {
            writeln!(text, "%v{} = {kind} : f32[5]", values.len()).unwrap();
            updatable.extend((kind == "input").then_some(values.len()));
            values.push((0..5).map(|_| random.i32(-9..10)).collect());
            inputs.insert(format!("v{}", values.len() - 1), literal(&values[values.len() - 1]));
        }
        for _ in 0..6 {
            let ops: [(_, Binary); 3] = [("add", |x, y| x + y), ("sub", |x, y| x - y), ("maximum", i32::max)];
            let ((name, op), [x, y]) = (ops[random.usize(..3)], [(); 2].map(|()| random.usize(..values.len())));
            writeln!(text, "%v{} = aten.{name}(%v{x}, %v{y})", values.len()).unwrap();
            values.push(values[x].iter().zip(&values[y]).map(|(&x, &y)| op(x, y)).collect());
        }
        for _ in 0..random.usize(..4) {
            let (name, value) = (format!("y{}", outputs.len()), random.usize(values.len() / 2..values.len()));
            let updated = updatable.pop_if(|_| random.bool()).map(|input| format!(" updates %v{input}"));
            writeln!(text, "output {name} = %v{value}{}", updated.unwrap_or_default()).unwrap();
            outputs.insert(name, literal(&values[value]));
        }
    }
    (text.parse().unwrap(), inputs, outputs)
}

#[test]
fn each_stage_reads_the_values_of_those_before_it() {
    let device = Device::emulator(Chip::default()).unwrap();
    for seed in 0..60 {
        let (graph, inputs, outputs) = three_stages(seed);
        assert_eq!(graph.to_string().parse::<Graph>().unwrap().to_string(), graph.to_string());
        for pipeline in [Pipeline::default(), Pipeline::unoptimized()] {
            let executable = Executable::load(pipeline.compile(&graph, &Target::default()).unwrap(), &device).unwrap();
            assert_eq!(executable.run(&inputs).unwrap(), outputs, "{graph}");
        }
    }
}

#[test]
fn an_update_stage_is_run_reported_and_explained() {
    let text = format!("{STEP}update:\n%stepped = aten.sub(%w, %dw)\noutput %stepped updates %w");
    let program = compile(&text, Chip::default());
    let report = Report::new(&program);
    assert_eq!(report.stages.iter().map(|it| it.stage).collect::<Vec<_>>(), ["load", "forward", "backward", "update"]);
    assert_eq!(report.step.launches, report.stages[1..].iter().map(|it| it.commands.len()).sum::<usize>());

    let mut expected = step_outputs();
    expected.extend(tensors(&[("stepped", &[2, 2], &[-4., 4., -9., 6.])]));
    let executable = Executable::load(program, &Device::emulator(Chip::default()).unwrap()).unwrap();
    assert_eq!(executable.run(&step_inputs()).unwrap(), expected);
    let page = jumar::explain(&text.parse().unwrap(), &Target::default(), &Pipeline::default(), "step").unwrap();
    assert_mentions(page, &["update stage", "Backward and the update start"]);
}

#[test]
fn the_cut_before_the_update_saves_the_narrower_value() {
    let text = "jir 1\n%x = input : f16[64]\noutput %x\nbackward:\n%dy = transient : f16[64]\n%dx = aten.mul(%dy, %x)
        %wide = aten._to_copy(%dx, f32)\noutput %dx\nupdate:\n%w = input : f32[64]\n%y = aten.sub(%w, %wide)\noutput %y";
    let program = Pipeline::default().compile(&text.parse().unwrap(), &ungrouped(Target::default())).unwrap();
    assert_eq!(program.stage(Stage::Update).commands[0].op.op_type(), "aclnnCast");
}

#[test]
fn a_trainers_program_shows_its_update_as_the_backward_stage() {
    let trainer = trainer(&device("Ascend910B2"), &recipes()[0]);
    let (shown, loaded) = (trainer.program(), trainer.loaded_program());
    assert!(!loaded.stage(Stage::Update).commands.is_empty());
    assert_eq!(shown.stage(Stage::Backward), loaded.stage(Stage::Update));
    assert!(shown.stage(Stage::Update).commands.is_empty() && loaded.stage(Stage::Backward).commands.is_empty());
    assert_eq!(shown.graph().to_string(), loaded.graph().to_string().replace("\nupdate:\n", "\nbackward:\n"));
    assert_eq!(Report::new(shown).step, Report::new(loaded).step);
}
