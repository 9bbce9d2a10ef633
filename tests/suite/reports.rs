//! The report and the page that explain a program.

use std::fs::File;
use std::io::BufReader;

use jumar::emulator::{Audit, Emulator};
use jumar::testing::Samples;
use jumar::{Chip, Device, Executable, Pipeline, Report, Target};

use crate::common::{assert_mentions, compile};

const SEEDNET: &str = include_str!("../../examples/seednet/backward.jir");

/// The emulator counts and prices what it is really given, with code of its own.
#[test]
fn the_report_agrees_with_the_emulators_audit() {
    for chip in [Chip::ALL[0], Chip::default()] {
        let (emulator, trace) = (Emulator::dry(chip.name).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let executable = Executable::load(compile(SEEDNET, chip), &Device::on_emulator(&emulator).unwrap()).unwrap();
        emulator.trace_to(trace.path());
        executable.run(&Samples::new(0).inputs(&executable.program().graph).unwrap()).unwrap();

        let audit = &Audit::read(BufReader::new(File::open(&trace).unwrap())).unwrap().sections[0];
        let step = Report::new(executable.program()).step;
        // The report leaves out what CANN does inside a command, as it does for a depthwise filter.
        let issued = || audit.ops.iter().filter(|op| !op.name.starts_with("(hidden"));
        assert_eq!(step.launches as u64, issued().map(|op| op.kernels).sum::<u64>());
        assert_eq!(step.ai_cpu_commands as u64, audit.ai_cpu_launches);
        assert!((step.traffic_bytes as f64 / issued().map(|op| op.bytes as f64).sum::<f64>() - 1.0).abs() < 0.05);
        assert!((step.modelled_ms / issued().map(|op| op.modelled_ms).sum::<f64>() - 1.0).abs() < 0.01);
    }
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
    ["<u>", "<img", "<s>", "http"].iter().for_each(|part| assert!(!page.contains(part), "{part}"));
}
