//! Dry runs, traces and their audit.

use jumar_acl::{AttrValue, CompileOption, DataType};
use jumar_emulator::{Audit, Emulator};

use crate::bench::Input::On;
use crate::bench::{Bench, audit};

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
fn float32_products_run_at_a_quarter_of_the_peak_and_hf32_at_half() {
    let side = 1 << 14;
    let slowdown = |dtype, hf32| {
        let audit = audit("Ascend910B2", |bench| {
            bench.device.set_compile_option(CompileOption::ALLOW_HF32, hf32).unwrap();
            let [x, y] = [(); 2].map(|()| bench.array(dtype, &[side, side], None));
            bench.issue("MatMul", &[On(&x), On(&x)], &y, &[]).unwrap();
        });
        (100.0 * audit.sections[0].cube_ms / (2.0 * (side as f64).powi(3) / 353.9e9)).round() / 100.0
    };
    assert_eq!([slowdown(DataType::FLOAT16, "00"), slowdown(DataType::FLOAT16, "11")], [1.0, 1.0]);
    assert_eq!([slowdown(DataType::FLOAT32, "10"), slowdown(DataType::FLOAT32, "01")], [4.0, 2.0]);
}

#[test]
fn fused_attention_is_charged_its_two_products() {
    let (heads, rows, columns, features) = (8, 4096, 8192, 128);
    let audit = audit("Ascend910B2", |bench| {
        let [query, y] = [(); 2].map(|()| bench.halves(&[1, rows, heads, features]));
        let (key, unused) = (bench.halves(&[1, columns, heads, features]), bench.halves(&[1]));
        let [peak, total] = [(); 2].map(|()| bench.floats(&[1, heads, rows, 8]));
        let attrs = [("head_num", AttrValue::Int(heads)), ("input_layout", AttrValue::String("BSND"))];
        let (inputs, outputs) = ([On(&query), On(&key), On(&key)], [&peak, &total, &unused, &y]);
        bench.issue_all("FlashAttentionScore", &inputs, &outputs, &attrs).unwrap();
    });
    let products_ms = (4 * heads * rows * columns * features) as f64 / 353.9e9;
    assert!((audit.sections[0].cube_ms - products_ms).abs() < 0.01, "{audit}");
}

#[test]
fn a_kernel_that_names_no_cube_mode_is_priced_at_the_peak() {
    let kernel = r#"{"purpose":"compute","bytes":0,"flops":262100000000}"#;
    let launch = format!(r#"{{"launch":{{"op":"MatMul","command":"","ai_cpu":false,"kernels":[{kernel}]}}}}"#);
    let audit = Audit::read(format!("{HEADER}\n{launch}").as_bytes()).unwrap();
    assert!((audit.sections[0].modelled_ms - 1.002).abs() < 1e-9, "{audit}");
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
