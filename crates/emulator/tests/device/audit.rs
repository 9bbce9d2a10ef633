//! Dry runs, traces and their audit.

use jumar_emulator::{Audit, Emulator};

use crate::bench::Bench;
use crate::bench::Input::On;

const HEADER: &str = r#"{"jumar_trace":1,"soc":"Ascend910A"}"#;

#[test]
fn a_dry_run_larger_than_the_chip_is_traced_and_costed() {
    let (bench, trace) = (Bench::on(Emulator::dry("Ascend910A").unwrap()), tempfile::NamedTempFile::new().unwrap());
    bench.emulator.trace_to(trace.path());
    let side = 1 << 17;
    let [x, y] = [(); 2].map(|()| bench.halves(&[side, side]));
    bench.issue("Relu", &[On(&x)], &y, &[]).unwrap();
    bench.emulator.mark("step").unwrap();
    bench.issue("MatMul", &[On(&x), On(&x)], &y, &[]).unwrap();
    bench.stream.synchronize().unwrap();

    let audit = Audit::read(&std::fs::read(trace.path()).unwrap()[..]).unwrap();
    let [step] = &audit.sections[..] else { panic!("{audit}") };
    let (matrix, product_ms) = (2_u64 << 34, 2.0 * (side as f64).powi(3) / 262.1e9);
    assert_eq!((step.launches, step.kernels, step.hidden_conversions), (1, 4, 3));
    assert_eq!((step.peak_bytes, step.layout_bytes, step.traffic_bytes), (2 * matrix, 6 * matrix, 9 * matrix));
    assert!((step.cube_ms - product_ms).abs() < 0.01, "{audit}");
    assert_eq!(step.ops.iter().map(|op| &op.name).collect::<Vec<_>>(), ["MatMul", "(hidden in MatMul)"]);
}

#[test]
fn a_trace_saved_by_an_editor_reads_the_same() {
    let audit = |text: String| Audit::read(text.as_bytes()).unwrap().to_string();
    assert_eq!(
        audit(format!("\u{feff}{HEADER}\r\n\r\n{{\"fill\":8}}\r\n")),
        audit(format!("{HEADER}\n{{\"fill\":8}}"))
    );
}

#[test]
fn bad_traces_are_refused_with_the_cause() {
    let cases = [
        (String::new(), "not a trace"),
        (HEADER.replace(":1", ":2"), "version 2"),
        (HEADER.replace("910A", "950"), "Ascend950"),
        (format!("{HEADER}\n\n{{\"fill\":"), "line 3"),
    ];
    for (text, cause) in cases {
        let error = Audit::read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
