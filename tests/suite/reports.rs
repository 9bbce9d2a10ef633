//! The report and the page that explain a program.

use std::fs::File;
use std::io::BufReader;

use jumar::emulator::{Audit, Emulator};
use jumar::testing::Samples;
use jumar::{Chip, Device, Executable, Interface, Pipeline, Report, Target};
use serde_json::Value;

use crate::common::{assert_mentions, compile_for};

const SEEDNET: &str = include_str!("../../examples/seednet/backward.jir");
const FLOAT32_CONVOLUTION: &str = "jir 1
    %x = input : f32[2,3,8,8]
    %w = parameter : f32[20,3,3,3]
    %y = aten.convolution(%x, %w, none)
    output %y";

/// The emulator counts and prices what it is really given, with code of its own.
#[test]
fn the_report_agrees_with_the_emulators_audit() {
    for (graph, chip) in [(SEEDNET, Chip::ALL[0]), (SEEDNET, Chip::default()), (FLOAT32_CONVOLUTION, Chip::default())] {
        let (emulator, trace) = (Emulator::dry(chip.name).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let executable =
            Executable::load(compile_for(Interface::Aclop, graph, chip), &Device::on_emulator(&emulator).unwrap())
                .unwrap();
        emulator.trace_to(trace.path());
        executable.run(&Samples::new(0).inputs(executable.program().graph()).unwrap()).unwrap();

        let audit = &Audit::read(BufReader::new(File::open(&trace).unwrap())).unwrap().sections[0];
        let step = Report::new(executable.program()).step;
        assert!(step.hidden_conversions > 0);
        assert_eq!(
            [step.launches + step.hidden_conversions, step.hidden_conversions, step.ai_cpu_commands]
                .map(|count| count as u64),
            [audit.kernels, audit.hidden_conversions, audit.ai_cpu_launches]
        );
        assert!(
            (step.traffic_bytes as f64 / audit.ops.iter().map(|op| op.bytes as f64).sum::<f64>() - 1.0).abs() < 0.01
        );
        assert!((step.modelled_ms / audit.ops.iter().map(|op| op.modelled_ms).sum::<f64>() - 1.0).abs() < 0.01);
    }
}

fn page(text: &str) -> String {
    jumar::explain(&text.parse().unwrap(), &Target::default(), &Pipeline::default(), "").unwrap()
}

fn page_data(page: &str) -> Value {
    serde_json::from_str(page.split(r#"id="data">"#).nth(1).unwrap().split("</script>").next().unwrap()).unwrap()
}

#[test]
fn the_page_accounts_for_hidden_conversions() {
    // The input is 1,536 bytes plain, and 8,192 with its channels padded to 16.
    assert_mentions(page(FLOAT32_CONVOLUTION), &["<b>3</b>more inside", "blocks of a float32 convolution", "9.7 kB"]);
    assert_mentions(page(SEEDNET), &["blocks of a grouped convolution weight"]);
}

#[test]
fn the_chart_holds_a_value_from_its_writer_to_its_last_reader() {
    let page = page(
        "jir 1
        %x = input : f32[500,500]
        %a = aten.mm(%x, %x)
        %b = aten.mm(%a, %a)
        %y = aten.mm(%b, %b)
        output %y
        backward:
        %dy = input : f32[500,500]
        %c = aten.mm(%dy, %a)
        %d = aten.mm(%c, %c)
        %dx = aten.mm(%d, %d)
        output %dx",
    );
    let data = page_data(&page);
    let in_use: Vec<_> =
        data["memory"]["steps"].as_array().unwrap().iter().map(|step| step[1].as_u64().unwrap()).collect();
    // Each tensor is 1 MB. The caller has four, and beside them live: a, a b, a b, a c, c d, d.
    assert_eq!(in_use, [5, 6, 6, 6, 6, 5].map(|megabytes| megabytes * 1_000_000));
}

#[test]
fn the_page_explains_conversions_and_shows_users_text_as_text() {
    let text = r#"jir 1
        %"</script><b>" = input : f16[20,18]
        %w = parameter : f16[18,5]
        %"\"><u>" = aten.mm(%"</script><b>", %w) at "<img src=x>"
        output y = %"\"><u>""#;
    let page = jumar::explain(&text.parse().unwrap(), &Target::new(Chip::ALL[0]), &Pipeline::default(), "</title><s>");
    let page = page.unwrap();
    assert_mentions(&page, &["&#60;/script&#62;&#60;b&#62;", "MatMulV2 takes FRACTAL_NZ", "+3 TransData"]);
    assert_eq!(page.matches("</script>").count(), 2, "those of the data and of the code");
    ["<u>", "<img", "<s>", "http:", "https:"].iter().for_each(|part| assert!(!page.contains(part), "{part}"));
}

#[test]
fn the_page_says_why_neighbours_are_not_fused() {
    let text = "jir 1
        %x = input : f32[512,512]
        %a = aten.exp(%x)
        %b = aten.cumsum(%a, 1)
        %c = aten.relu(%b)
        %p = aten.mm(%c, %c)
        %y = aten.add(%p, %c, alpha=2)
        %z = aten.mul(%y, %c)
        output %z";
    let reasons = ["generated kernels have no formula for aclnnCumsum", "a command outside the group must run between"];
    assert_mentions(page(text), &reasons);
    let without = Pipeline::default().without("group-kernels").unwrap();
    let page = jumar::explain(&text.parse().unwrap(), &Target::default(), &without, "").unwrap();
    assert_mentions(&page, &["Generated kernels are switched off"]);
    assert!(reasons.iter().all(|reason| !page.contains(reason)));
}

/// The slices of a Chrome trace, as their name, track, start and end.
fn slices(trace: &str) -> Vec<(String, u64, f64, f64)> {
    let trace: Value = serde_json::from_str(trace).unwrap();
    let slice = |event: &Value| {
        let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
        (event["name"].as_str().unwrap().to_owned(), event["tid"].as_u64().unwrap(), start, start + length)
    };
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").map(slice).collect()
}

#[test]
fn chrome_traces_have_a_track_for_each_stream_and_last_as_long_as_the_model_says() {
    let text =
        "jir 1\n%x = input : f16[32,32]\n%h = aten.mm(%x, %x)\n%y, _ = aten.native_dropout(%h, 0.5, true)\noutput %y";
    let program = crate::common::compile(text, Chip::ALL[0]);
    let report = Report::new(&program);
    let planned = slices(&report.chrome_trace());
    let named = |slices: &[(String, u64, f64, f64)], name: &str| slices.iter().find(|it| it.0 == name).unwrap().clone();
    let [stage, draw, product, apply] =
        ["forward", "StatelessDropOutGenMask", "MatMulV2", "DropOutDoMask"].map(|name| named(&planned, name));
    assert_eq!((planned.len(), stage.1, product.1, draw.1), (1 + report.step.launches, 0, 1, 2));
    assert!(draw.2 == 0.0 && draw.3 <= apply.2, "the draw starts with the stage, and its reader waits for it");
    assert!((stage.3 - 1e3 * report.step.modelled_ms).abs() < 1e-3);

    let (emulator, file) = (Emulator::dry(Chip::ALL[0].name).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let executable = Executable::load(program, &Device::on_emulator(&emulator).unwrap()).unwrap();
    emulator.trace_to(file.path());
    emulator.mark("step").unwrap();
    executable.run(&Samples::new(0).inputs(executable.program().graph()).unwrap()).unwrap();
    let trace = std::fs::read(file.path()).unwrap();
    let (audit, issued) = (Audit::read(&trace[..]).unwrap(), slices(&Audit::chrome_trace(&trace[..]).unwrap()));
    let [step, draw, product, apply] =
        ["step", "StatelessDropOutGenMask", "MatMulV2", "DropOutDoMask"].map(|name| named(&issued, name));
    assert!(draw.1 != product.1 && apply.1 == product.1);
    assert_eq!(issued.len() as u64, 1 + audit.sections[0].kernels);
    assert!((step.3 - 1e3 * audit.sections[0].modelled_ms).abs() < 1e-3);
}
