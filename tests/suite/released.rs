//! What the release wrote still opens and gives right results, and the names that it knew are still known.

#[path = "../released/967c373/make/training.rs"]
mod training;

use std::fs;
use std::path::{Path, PathBuf};

use jumar::ir::Op;
use jumar::testing::{Samples, Tolerance};
use jumar::{DType, Device, Executable, Graph, Pipeline, Target, Tensors, files};

pub const CHIPS: [&str; 2] = ["910A", "910B2"];
const GRAPHS: [&str; 6] = ["attention", "convolution", "indexing", "layer_norm", "mixed_layer_norm", "relu"];

pub fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/967c373").join(name)
}

pub fn stored_text(name: &str) -> String {
    fs::read_to_string(stored(name)).unwrap()
}

fn stored_tensors(name: &str) -> Tensors {
    files::read_tensors(stored(&format!("{name}.safetensors"))).unwrap()
}

fn run(graph: &Graph, pipeline: &Pipeline, chip: &str, inputs: &Tensors) -> jumar::Result<Tensors> {
    let chip = chip.parse()?;
    Executable::load(pipeline.compile(graph, &Target::new(chip))?, &Device::emulator(chip)?)?.run(inputs)
}

/// Runs one form of every graph on both chips. `CHIP` in `form` stands for the chip's name.
fn assert_matches_pytorch(form: &str) {
    for (name, chip) in GRAPHS.into_iter().flat_map(|name| CHIPS.map(|chip| (name, chip))) {
        let file = format!("graphs/{name}/{}.jir", form.replace("CHIP", chip));
        let [inputs, expected] = ["inputs", "expected"].map(|side| stored_tensors(&format!("graphs/{name}/{side}")));
        for pipeline in [Pipeline::default(), Pipeline::unoptimized()] {
            let compared = files::read_graph(stored(&file)).and_then(|graph| {
                let outputs = run(&graph, &pipeline, chip, &inputs)?;
                assert!(outputs.keys().eq(expected.keys()), "{file} gives {:?}", outputs.keys());
                Tolerance::of_graph(&graph).require(&outputs, &expected)
            });
            compared.unwrap_or_else(|error| panic!("{file} on the {chip}, through {:?}: {error}", pipeline.passes()));
        }
    }
}

#[test]
fn source_graphs_match_pytorch() {
    assert_matches_pytorch("source");
}

#[test]
fn fused_graphs_match_pytorch() {
    assert_matches_pytorch("fused-CHIP");
}

#[test]
fn compiled_graphs_match_pytorch() {
    assert_matches_pytorch("compiled-CHIP");
}

#[test]
fn every_vendor_op_runs_as_it_was_issued() {
    for chip in CHIPS {
        let file = format!("vendor-ops-{chip}.txt");
        for text in stored_text(&file).split("\n\n") {
            let outputs = Graph::parse(text, &file)
                .map_err(jumar::Error::from)
                .and_then(|graph| run(&graph, &Pipeline::default(), chip, &Samples::new(0).inputs(&graph)?));
            assert!(!outputs.unwrap_or_else(|error| panic!("{error}\non the {chip}, in\n{text}")).is_empty());
        }
    }
}

#[test]
fn checkpoints_load_whole_and_resume_as_pytorch_goes_on() {
    for name in training::CHECKPOINTS {
        let mut trainer = training::trainer(name, 2);
        trainer.load(stored(&format!("checkpoints/{name}.safetensors"))).unwrap();
        assert_eq!((trainer.steps(), trainer.learning_rate()), (training::STEPS_TAKEN, 0.05), "{name}");
        let state = crate::training::state(&trainer);
        for (key, tensor) in stored_tensors(&format!("checkpoints/{name}")) {
            assert_eq!(state.get(&key), Some(&tensor), "`{key}` of {name}");
        }

        for step in training::STEPS_TAKEN..6 {
            trainer.step(&training::batch(step)).unwrap();
        }
        let (optimizer, dtype) = name.strip_suffix("-float16").map_or((name, DType::F32), |it| (it, DType::F16));
        let expected = stored_tensors(&format!("checkpoints/{optimizer}-expected"));
        let compared = Tolerance::of_dtypes([dtype]).require(&trainer.weights().unwrap(), &expected);
        compared.unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn saved_weights_load() {
    let mut trainer = training::trainer("sgd", 2);
    trainer.load(stored("checkpoints/start.safetensors")).unwrap();
    assert_eq!(trainer.weights().unwrap(), stored_tensors("checkpoints/start"));
}

#[test]
fn ops_keep_their_names_overloads_and_parameters() {
    for line in stored_text("ops.txt").lines() {
        let [name, overloads, params] = Vec::from_iter(line.split('|'))[..] else { panic!("cannot read {line}") };
        let params = Vec::from_iter(params.split_whitespace());
        for overload in overloads.split(' ').chain([""]) {
            let op = Op::find(&format!("{name}{overload}")).unwrap();
            let today = Vec::from_iter(op.params().iter().map(|param| param.name));
            assert!(today.starts_with(&params), "{name}{overload} takes {today:?}, but took {params:?}");
            let added = &op.params()[params.len()..];
            assert!(added.iter().all(|param| param.default.is_some()), "{name} has a new parameter with no default");
        }
    }
}

#[test]
fn passes_keep_their_names_and_can_still_be_switched_off() {
    for name in ["infer-shapes", "lower"] {
        Pipeline::default().only([name]).unwrap();
    }
    let optional = "dead-code cse simplify fold-transposes fuse-patterns fuse-norms sink-reshapes fuse-epilogues \
        save-less propagate-formats permute-weights merge-moves hoist-constants cut-stages plan-memory";
    for name in optional.split_whitespace() {
        Pipeline::default().only([name]).unwrap();
        Pipeline::default().without(name).unwrap();
    }
}
