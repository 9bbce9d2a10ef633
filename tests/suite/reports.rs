//! The report and the page that explain a program.

use std::fs::File;
use std::io::BufReader;

use jumar::emulator::{Audit, Emulator};
use jumar::testing::Samples;
use jumar::{Chip, Device, Executable, Interface, Pipeline, Report, Target};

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

#[test]
fn the_page_accounts_for_hidden_conversions() {
    // The input is 1,536 bytes plain, and 8,192 with its channels padded to 16.
    assert_mentions(page(FLOAT32_CONVOLUTION), &["<b>3</b>more inside", "blocks of a float32 convolution", "9.7 kB"]);
    assert_mentions(page(SEEDNET), &["blocks of a grouped filter"]);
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
    let steps = page.split("data-steps=\"").nth(1).unwrap().split('"').next().unwrap();
    let in_use: Vec<_> = steps.split(',').map(|step| step.split_once(':').unwrap().1).collect();
    // Each tensor is 1 MB. The caller has four, and beside them live: a, a b, a b, a c, c d, d.
    assert_eq!(in_use, ["5.0 MB", "6.0 MB", "6.0 MB", "6.0 MB", "6.0 MB", "5.0 MB"]);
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
    assert_eq!(page.matches("</script>").count(), 1);
    ["<u>", "<img", "<s>", "http:", "https:"].iter().for_each(|part| assert!(!page.contains(part), "{part}"));
}
