//! Building, caching and checking, with a compiler whose binaries are texts that the emulator runs.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::cache::Cache;
use super::compiler::Compiler;
use super::workshop::{Tools, Workshop};
use crate::nn::Network;
use crate::train::{Optimizer, Recipe, Trainer};
use crate::{Chip, DType, Device, Executable, Graph, Literal, Pipeline, Stage, Tensors};

/// One group, with a result that lies on an operand, and a sum in two kernels.
const GRAPH: &str = r#"jir 1
%x = input : f32[4096,16]
%doubled = aten.mul(%x, 2) at "$(reboot).py:1"
%y = aten.add(%doubled, 1)
%sums = aten.sum.dim_IntList(%y, [0])
output %y updates %x
output %sums"#;

struct Toolkit(TempDir);

impl Toolkit {
    fn new(build: &str) -> Self {
        let toolkit = Self(tempfile::Builder::new().prefix("a toolkit; ").tempdir().unwrap());
        fs::create_dir_all(toolkit.file("")).unwrap();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolkit/bishengir-compile");
        std::os::unix::fs::symlink(script, toolkit.file("bishengir-compile")).unwrap();
        [("build", build), ("version", "1"), ("calls", "")].iter().for_each(|(name, text)| toolkit.write(name, text));
        toolkit
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join("tools/bishengir/bin").join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.file(name), text).unwrap();
    }

    fn builds(&self) -> usize {
        fs::read_to_string(self.file("calls")).unwrap().lines().count()
    }

    fn tools(&self, device: &Device) -> Result<Tools, String> {
        let compiler = Some(Compiler::find(Some(self.0.path()), &device.chip())?);
        Ok(Tools { compiler, cache: Cache { folder: Some(self.file("cache")) }, ..Tools::find(device)? })
    }

    /// Runs the graph on a new device, and gives the warnings.
    fn run(&self) -> Vec<String> {
        run_with(|device| self.tools(device))
    }
}

fn run_with(tools: impl FnOnce(&Device) -> Result<Tools, String>) -> Vec<String> {
    let mut device = Device::emulator(Chip::default()).unwrap();
    device.generated = Workshop::with_tools(tools(&device));
    let target = device.target();
    let program = Pipeline::default().compile(&GRAPH.parse::<Graph>().unwrap(), &target).unwrap();
    let all = |value: f64| Literal::new(DType::F32, [4096, 16], std::iter::repeat_n(value, 4096 * 16)).unwrap();
    for _ in 0..2 {
        let mut progress = Vec::new();
        let executable =
            Executable::load_with_progress(program.clone(), &device, |done, all| progress.push((done, all)));
        assert_eq!(progress, [(0, 1), (1, 1)]);
        let outputs = executable.unwrap().run(&Tensors::from([("x".into(), all(3.0))])).unwrap();
        assert_eq!([&outputs["y"], &outputs["sums"]], [&all(7.0), &Literal::vector(DType::F32, [7.0 * 4096.0; 16])]);
    }
    let warnings = device.take_warnings();
    assert_eq!(device.take_warnings(), [""; 0]);
    warnings
}

#[track_caller]
fn assert_warns_once(warnings: Vec<String>, part: &str) {
    assert!(warnings.len() == 1 && warnings[0].contains(part), "{warnings:?}");
}

#[test]
fn a_kernel_is_built_once_for_each_version_of_the_compiler() {
    let toolkit = Toolkit::new("! grep reboot kernel.mlir && cat");
    assert_eq!((toolkit.run(), toolkit.builds()), (vec![], 2));
    assert_eq!((toolkit.run(), toolkit.builds()), (vec![], 2));
    toolkit.write("version", "2");
    assert_eq!((toolkit.run(), toolkit.builds()), (vec![], 4));
}

#[test]
fn a_damaged_entry_is_built_again() {
    let toolkit = Toolkit::new("cat");
    toolkit.run();
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |entry| entry.truncate(entry.len() - 9), |entry| *entry.iter_mut().nth_back(6).unwrap() ^= 1];
    for (round, damage) in (2..).zip(damages) {
        for path in fs::read_dir(toolkit.file("cache")).unwrap().map(|entry| entry.unwrap().path()) {
            let mut entry = fs::read(&path).unwrap();
            damage(&mut entry);
            fs::write(path, entry).unwrap();
        }
        assert_eq!((toolkit.run(), toolkit.builds()), (vec![], 2 * round));
    }
}

#[test]
fn eight_ranks_share_a_cache() {
    let toolkit = Toolkit::new("cat");
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| assert_eq!(toolkit.run(), [""; 0])))));
    let builds = toolkit.builds();
    assert_eq!((toolkit.run(), toolkit.builds()), (vec![], builds));
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let toolkit = Toolkit::new("cat");
    toolkit.write("cache", "a file in the folder's place");
    assert_warns_once(toolkit.run(), "set JUMAR_CACHE_DIR");
}

#[test]
fn a_group_without_a_kernel_runs_as_its_commands() {
    assert_warns_once(run_with(|_| Err("there is no compiler".into())), "there is no compiler");
    assert_warns_once(Toolkit::new("echo 'error: ub overflow' >&2; exit 1").run(), "error: ub overflow");
    assert_warns_once(Toolkit::new("true").run(), "wrote no binary");
    assert_warns_once(Toolkit::new("echo nonsense").run(), "1 of 1 groups run as separate commands");
}

#[test]
fn a_kernel_that_is_built_wrong_is_never_trusted() {
    let toolkit = Toolkit::new("sed s/arith.mulf/arith.divf/");
    assert_warns_once(toolkit.run(), "differs from its commands");
    assert_warns_once(toolkit.run(), "differs from its commands");
}

#[test]
fn a_trainers_update_passes_its_check_and_without_a_compiler_is_the_vendors() {
    let net = Network::for_training(0);
    net.output("loss", net.input("x", DType::F32, [2, 256]).linear("fc", 256).sum([], false));
    let recipe = Recipe::new(Optimizer::adamw(0.1), 0.1).clip_norm(1.0).mixed_precision(DType::F16);
    let (model, toolkit, mut device) =
        (net.finish().unwrap(), Toolkit::new("cat"), Device::emulator(Chip::default()).unwrap());
    let has_vendor_update = |device: &Device| {
        let trainer = Trainer::new(device, &model, &recipe).unwrap();
        trainer.loaded_program().stage(Stage::Update).commands.iter().any(|it| it.op.op_type() == "ApplyAdamD")
    };
    device.generated = Workshop::with_tools(toolkit.tools(&device));
    assert_eq!((has_vendor_update(&device), device.take_warnings()), (false, vec![]));
    device.generated = Workshop::with_tools(Err("there is no compiler".into()));
    assert!(has_vendor_update(&device));
}

#[test]
fn kernels_with_integer_operands_pass_their_check() {
    let text = "jir 1\n%x = input : f16[2,3,12,20]\n%dy = input : f16[2,3,6,10]\n%n = input : i64[]\n%m = input : i64[]
        %y, %at = aten.max_pool2d_with_indices(%x, [2])\n%grad = aten.neg(%dy)
        %dx = aten.max_pool2d_with_indices_backward(%grad, %x, [2], [2], [0], [1], false, %at)
        %next = aten.add(%n, 1)\n%other = aten.add(%m, 1)\noutput %dx, %next, %other";
    let (toolkit, mut device) = (Toolkit::new("cat"), Device::emulator("Ascend950PR_9599".parse().unwrap()).unwrap());
    device.generated = Workshop::with_tools(toolkit.tools(&device));
    let program = Pipeline::default().compile(&text.parse::<Graph>().unwrap(), &device.target()).unwrap();
    let commands = program.graph().nodes().filter(|(_, node)| node.op().dialect() == jumar_ir::Dialect::Ascend);
    assert_eq!(commands.count(), 1, "all but the pool are in a group");
    Executable::load(program, &device).unwrap();
    assert_eq!((device.take_warnings(), toolkit.builds()), (vec![], 1));
}
