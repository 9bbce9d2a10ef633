//! The checking mode and the snapshot harness find what is made wrong on purpose.

use jumar::emulator::Emulator;
use jumar::ir::{Values, args};
use jumar::testing::{self, Tolerance};
use jumar::{Chip, Device, Executable, Fault, Finding, Graph, Pass, Pipeline, Target, Tensors};

use crate::common::{STEP, assert_mentions, step_inputs, tensors};

fn check(text: &str, inputs: &Tensors, pipeline: &Pipeline, broken: Option<&str>) -> Option<Finding> {
    let (graph, emulator): (Graph, _) = (text.parse().unwrap(), Emulator::new(Chip::default().name).unwrap());
    emulator.break_kernel(broken);
    let (device, tolerance) = (Device::on_emulator(&emulator).unwrap(), Tolerance::of_graph(&graph));
    jumar::check(&graph, &Target::default(), pipeline, &device, inputs, tolerance, |_, _, _| {}).unwrap()
}

/// Takes every ReLU for an absolute value.
fn with_wrong_pass() -> Pipeline {
    let wrong = Pass::new("wrong", |graph, _| {
        graph.rewrite(|b, _, call| match call.op().name() {
            "aten.relu" => Ok(Some(Values::from(b.op("aten.abs", args![call.operand()])?))),
            _ => Ok(None),
        })
    });
    Pipeline::default().with_pass_after("infer-shapes", wrong).unwrap()
}

#[test]
fn finds_nothing_in_a_sound_program() {
    assert!(check(STEP, &step_inputs(), &Pipeline::default(), None).is_none());
}

#[test]
fn names_a_wrong_kernel() {
    let finding = check(STEP, &step_inputs(), &Pipeline::default(), Some("Relu")).unwrap();
    assert_eq!(finding.fault, Fault::Kernel);
    assert_mentions(finding, &["%y = aclnnRelu(f32[1,2]) -> f32[1,2] at model.py:8", "differs from the emulator's"]);
}

#[test]
fn names_the_node_and_the_pass_of_a_wrong_optimisation() {
    let text =
        "jir 1\n%x = input : f32[2]\n%a = aten.neg(%x)\n%b = aten.relu(%a) at \"m.py:2\"\n%c = aten.exp(%b)\noutput %c";
    let finding = check(text, &tensors(&[("x", &[2], &[1., -2.])]), &with_wrong_pass(), None).unwrap();
    assert_eq!(finding.fault, Fault::Optimization);
    assert_mentions(finding, &["%b = aten.relu at m.py:2", "output `c`", "without the pass wrong"]);
}

#[test]
fn an_output_that_is_zero_but_for_rounding_is_no_finding() {
    let by_exponentials = Pass::new("sinh-by-exponentials", |graph, _| {
        graph.rewrite(|b, _, call| {
            if call.op().name() != "aten.sinh" {
                return Ok(None);
            }
            let (up, even) = (b.op("aten.exp", args![call.operand()])?, b.op("aten.cosh", args![call.operand()])?);
            Ok(Some(Values::from(b.op("aten.sub", args![up, even])?)))
        })
    });
    let pipeline = Pipeline::default().with_pass_after("infer-shapes", by_exponentials).unwrap();
    let text = "jir 1\n%x = input : f32[99]\n%s = aten.sinh(%x)\n%a = aten.asinh(%s)\n%y = aten.sub(%a, %x)\noutput %y";
    let inputs = testing::Samples::new(0).inputs(&text.parse().unwrap()).unwrap();
    let run = |pipeline: &Pipeline| {
        let program = pipeline.compile(&text.parse().unwrap(), &Target::default()).unwrap();
        Executable::load(program, &Device::emulator(Chip::default()).unwrap()).unwrap().run(&inputs).unwrap()
    };
    assert!(Tolerance::of_dtypes([]).require(&run(&pipeline), &run(&Pipeline::unoptimized())).is_err());
    assert!(check(text, &inputs, &pipeline, None).is_none());
}

#[test]
fn traces_a_nan_to_its_start_unless_it_is_masked() {
    let start = "jir 1\n%x = input : f32[2]\n%big = aten.exp(%x) at \"m.py:1\"\n%nan = aten.sin(%big) at \"m.py:2\"\n";
    let inputs = tensors(&[("x", &[2], &[1., 100.])]);
    let finding =
        check(&format!("{start}%y = aten.tanh(%nan)\noutput %y"), &inputs, &Pipeline::default(), None).unwrap();
    assert_eq!((finding.fault, finding.source.as_deref()), (Fault::Nan, Some("m.py:2")));
    assert_mentions(finding, &["%nan = aclnnSin", "output `y`", "infinity that starts in %big = aclnnExp"]);

    let masked = format!("{start}%small = aten.lt(%x, 50)\n%y = aten.where(%small, %nan, %x)\noutput %y");
    assert!(check(&masked, &inputs, &Pipeline::default(), None).is_none());
}

#[test]
fn the_harness_refuses_a_wrong_pass_a_hidden_conversion_and_a_misspelt_setting() {
    let snapshot = |text: &str, pipeline: &Pipeline| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        testing::snapshot(&file, pipeline)
    };
    let relu = "jir 1\n%x = input : f32[9]\n%y = aten.relu(%x)\noutput %y";
    let error = snapshot(&format!("# passes: wrong\n{relu}"), &with_wrong_pass()).unwrap_err();
    assert_mentions(error, &["against unoptimised", "`y` differs"]);
    assert_mentions(snapshot(&format!("# pases: cse\n{relu}"), &Pipeline::default()).unwrap_err(), &["pases: cse"]);

    let matmul = "# chip: 910a\njir 1\n%x = input : f16[20,20]\n%y = aten.mm(%x, %x)\noutput %y";
    let unformatted = Pipeline::default().only(["lower"]).unwrap();
    assert_mentions(snapshot(matmul, &unformatted).unwrap_err(), &["have 3 hidden conversions"]);
    snapshot(&format!("# hidden-conversions: 3\n{matmul}"), &unformatted).unwrap();
}
