//! Generated kernels against the vendor's commands, and before the vendor's compiler.
//!
//! `JUMAR_KERNEL_GRAPHS` is a range of seeds, such as `0..5000`.

mod graphs;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use jumar::testing::{Samples, Tolerance};
use jumar::{Chip, Device, Executable, Graph, Interface, Pipeline, Program, Target};
use jumar_codegen::Plan;

use crate::common::assert_mentions;
use crate::text::assert_parses_back;

const LOWERED: &str = "module.hivm.opt.mlir";

fn seeds() -> Range<u64> {
    let Ok(setting) = env::var("JUMAR_KERNEL_GRAPHS") else { return 0..120 };
    let bounds = setting.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    bounds.expect("JUMAR_KERNEL_GRAPHS is a range")
}

fn case(seed: u64) -> (Graph, Chip) {
    let chip = if seed % 3 == 2 { "Ascend950PR_9599".parse().unwrap() } else { Chip::default() };
    (graphs::graph(seed, Target::new(chip).offers(Interface::Aclop)), chip)
}

fn compile(graph: &Graph, chip: Chip, generates: bool) -> Program {
    let mut target = Target::new(chip);
    target.generate_kernels = generates;
    Pipeline::default().compile(graph, &target).unwrap_or_else(|fault| panic!("{fault}\n{graph:#}"))
}

fn texts(program: &Program) -> BTreeSet<String> {
    let plans =
        program.graph().nodes().filter_map(|(_, node)| node.body()).map(|it| Plan::of_body(it, &program.chip()));
    plans.flat_map(|plan| plan.unwrap().kernels()).map(|kernel| kernel.text).collect()
}

#[test]
fn graphs_give_the_same_results_with_kernels_and_without() {
    let (mut failures, mut with_kernels) = (Vec::new(), 0);
    for seed in seeds() {
        let (graph, chip) = case(seed);
        let (device, inputs) = (Device::emulator(chip).unwrap(), Samples::new(seed).inputs(&graph).unwrap());
        let fused = compile(&graph, chip, true);
        with_kernels += usize::from(!texts(&fused).is_empty());
        assert_parses_back(fused.graph(), "group-kernels");
        let run = |program| Executable::load(program, &device)?.run(&inputs);
        let (expected, tolerance) =
            (run(compile(&graph, chip, false)).unwrap(), Tolerance::of_graph(&graph).with_terms_of(0.1));
        let compared = run(fused).and_then(|actual| tolerance.require(&actual, &expected));
        let faults = compared.err().map(|fault| fault.to_string()).into_iter().chain(device.take_warnings());
        failures.extend(faults.map(|fault| format!("seed {seed}: {fault}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(4 * with_kernels > 3 * seeds().count(), "only {with_kernels} graphs have a kernel");
}

fn encoder_tail(length: usize) -> Graph {
    let text = format!(
        "jir 1\n%x = input : bf16[32,{length},768]\n%skip = input : f32[32,{length},768]\n%w = parameter : f32[768]
        %dropped, _ = aten.native_dropout(%x, 0.1, true)\n%sum = aten.add(%dropped, %skip)
        %y, %mean, %rstd = aten.native_layer_norm(%sum, [768], %w, %w, 1e-5)\n%narrow = aten._to_copy(%y, bf16)
        output %narrow\nbackward:\n%dy = input : bf16[32,{length},768]\n%wide = aten._to_copy(%dy, f32)
        %dx, %dw, %db = aten.native_layer_norm_backward(%wide, %sum, [768], %mean, %rstd, %w, %w, [true, true, true])
        output %dx, %dw, %db"
    );
    text.parse().unwrap()
}

#[test]
fn a_new_sequence_length_needs_no_new_kernel() {
    let kernels = |length| texts(&compile(&encoder_tail(length), Chip::default(), true));
    let first = kernels(128);
    assert_eq!(first.len(), 3);
    (1..20).for_each(|step| assert!(kernels(40 + 23 * step) == first, "{step}"));
}

#[test]
fn a_graph_with_groups_compiles_again_without_them() {
    let fused = compile(&encoder_tail(2), Chip::default(), true);
    let (again, device) = (compile(fused.graph(), Chip::default(), false), Device::emulator(Chip::default()).unwrap());
    assert!(!texts(&fused).is_empty() && texts(&again).is_empty());
    let inputs = Samples::new(0).inputs(fused.graph()).unwrap();
    let [actual, expected] = [fused, again].map(|it| Executable::load(it, &device).unwrap().run(&inputs).unwrap());
    Tolerance::of_graph(&encoder_tail(2)).require(&actual, &expected).unwrap();
}

#[test]
fn a_malformed_group_is_refused() {
    let fault = |body: &str, ty: &str| {
        let text = format!("jir 1\n%x = input : f32[4]\n%y = group([%x], body={{\n{body}\n}}) : {ty}\noutput %y");
        text.parse::<Graph>().unwrap_err()
    };
    let negation = "%a = input : f32[4]\n%b = ascend.Neg(%a) : f32[4]\noutput %b";
    assert_mentions(fault(negation, "f16[4]"), &["%y = group", "gives f32[4], not f16[4]"]);
    assert_mentions(fault(&negation.replace('4', "5"), "f32[5]"), &["operands", "must be [f32[5]]"]);
    assert_mentions(fault(&negation.replace("ascend.Neg", "aten.neg"), "f32[4]"), &["only CANN operators"]);
    assert_mentions(fault(&negation.replace("(%a)", "(%x)"), "f32[4]"), &["%x is not defined"]);
    assert_mentions(fault("%a = input : f32[4]\n%b = group([%a], body={\n})", "f32[4]"), &["expected a value"]);
    assert_mentions(fault("%a = input : f32[4]", "f32[4]"), &["must have an output"]);
}

#[test]
#[ignore = "needs JUMAR_BISHENGIR, the path of the vendor's bishengir-compile"]
fn the_vendors_compiler_accepts_every_kernel_with_double_buffering() {
    let compiler = PathBuf::from(env::var_os("JUMAR_BISHENGIR").expect("JUMAR_BISHENGIR is set"));
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolkit");
    let path = env::join_paths([compiler.parent().unwrap(), &stand_ins, Path::new("/bin")]).unwrap();
    // The compiler may call a function that its library lacks, which only the last step would find.
    let library = fs::read(compiler.with_file_name("../lib/meta_op.aiv.c220.bc")).unwrap();
    let library = String::from_iter(library.into_iter().filter(u8::is_ascii_graphic).map(char::from));
    let mut kernels = BTreeMap::new();
    for (seed, (graph, chip)) in seeds().map(|seed| (seed, case(seed))) {
        kernels.extend(texts(&compile(&graph, chip, true)).into_iter().map(|text| ((chip.name, text), (seed, chip))));
    }
    let (folder, mut refused) = (Path::new(env!("CARGO_TARGET_TMPDIR")), Vec::new());
    for (number, ((name, text), (seed, chip))) in kernels.iter().enumerate() {
        let file = folder.join(format!("kernel-{seed}-{number}.mlir"));
        fs::write(&file, text).unwrap();
        let mut command = Command::new(&compiler);
        command.env("PATH", &path).current_dir(folder).arg(&file).args([&format!("--target={name}"), "-o", "kernel"]);
        command.args(["--enable-hfusion-compile", "--enable-triton-kernel-compile", "--enable-auto-multi-buffer"]);
        // For a 950 it would try again without double buffering, in silence.
        command
            .args(["--disable-ffts", "--enable-tuning-mode"].iter().filter(|_| !chip.capabilities().has_sync_address));
        let output = command.args(chip.capabilities().has_sync_address.then_some("--save-temps=.")).output().unwrap();
        let mut said = String::from_utf8_lossy(&output.stderr).into_owned();
        let lowered = fs::read_to_string(folder.join(LOWERED)).unwrap_or_default();
        assert_eq!(!lowered.is_empty(), output.status.success() && chip.capabilities().has_sync_address, "{said}");
        _ = fs::remove_file(folder.join(LOWERED));
        let called = lowered.split("call @").skip(1).filter_map(|rest| rest.split('(').next());
        let undefined =
            called.filter(|name| !library.contains(&format!("_mlir_ciface_{name}"))).collect::<BTreeSet<_>>();
        undefined.iter().for_each(|name| said.insert_str(0, &format!("{name} is undefined. ")));
        if output.status.success() && !said.contains("enable-auto-multi-buffer to false") && undefined.is_empty() {
            fs::remove_file(file).unwrap();
        } else {
            refused.push(format!("{name}, {}: {:.300}", file.display(), said.replace('\n', " ")));
        }
    }
    assert!(refused.is_empty(), "{} of {} are refused:\n{}", refused.len(), kernels.len(), refused.join("\n"));
}
