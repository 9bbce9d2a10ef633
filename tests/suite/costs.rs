//! The cost model, and that no pass makes a program dearer by it.

use std::collections::BTreeSet;

use jumar::{Chip, Graph, Pipeline, Report, Target};

use crate::common::compile;

/// Layers as autocast leaves them, with `HALF` for its dtype, each after its name and its parameters. Their sizes make
/// work count for more than launches.
const STEPS: [(&str, &[&str], &str); 3] = [
    (
        "two linear layers",
        &["w", "v", "b"],
        "jir 1
        %x = input : f32[4096,1024]
        %w = parameter : f32[1024,1024]
        %v = parameter : f32[1024,1024]
        %b = parameter : f32[1024]
        %xh = aten._to_copy(%x, HALF)
        %wh = aten._to_copy(%w, HALF)
        %vh = aten._to_copy(%v, HALF)
        %bh = aten._to_copy(%b, HALF)
        %wt = aten.t(%wh)
        %first = aten.addmm(%bh, %xh, %wt)
        %active = aten.relu(%first)
        %second = aten.mm(%active, %vh)
        %y = aten.add(%second, %x)
        output %y",
    ),
    (
        "a convolution",
        &["w", "b"],
        "jir 1
        %x = input : f32[32,64,56,56]
        %w = parameter : f32[64,64,3,3]
        %b = parameter : f32[64]
        %xh = aten._to_copy(%x, HALF)
        %wh = aten._to_copy(%w, HALF)
        %bh = aten._to_copy(%b, HALF)
        %map = aten.convolution(%xh, %wh, %bh, [1, 1], [1, 1])
        %y = aten.relu(%map)
        output %y",
    ),
    (
        "a batch of products",
        &["q", "k"],
        "jir 1
        %q = parameter : HALF[16,512,1024]
        %k = parameter : HALF[16,1024,512]
        %scores = aten.bmm(%q, %k)
        %wide = aten._to_copy(%scores, f32)
        %y = aten._softmax(%wide, 2)
        output %y",
    ),
];

fn modelled_ms(graph: &Graph, pipeline: &Pipeline, chip: Chip) -> f64 {
    Report::new(&pipeline.compile(graph, &Target::new(chip)).unwrap()).step.modelled_ms
}

fn op_types(text: &str) -> Vec<&'static str> {
    Report::new(&compile(text, Chip::default())).stages.iter().flat_map(|it| &it.commands).map(|it| it.op).collect()
}

#[test]
fn switching_a_pass_off_never_lowers_modelled_time() {
    let all = Pipeline::default().verifying(false);
    let optional: BTreeSet<_> = all.passes().iter().filter(|it| it.is_optional()).map(|it| it.name()).collect();
    for (chip, dtype) in [(Chip::ALL[0], "f16"), (Chip::default(), "f16"), (Chip::default(), "bf16")] {
        for (step, parameters, text) in STEPS {
            let forward = text.replace("HALF", dtype).parse().unwrap();
            let graph = jumar::passes::differentiate(&forward, &["y"], parameters).unwrap();
            let with_all = modelled_ms(&graph, &all, chip);
            for pass in &optional {
                let without = modelled_ms(&graph, &all.clone().without(pass).unwrap(), chip);
                assert!(without >= 0.99 * with_all, "{step}, {dtype}, {chip}: {with_all} ms, {without} without {pass}");
            }
        }
    }
}

#[test]
fn a_float32_product_runs_at_a_quarter_of_the_peak() {
    // 2 × 4096³ operations, over 24 cores × 1.8 GHz × 8192, and 2 µs.
    for (dtype, expected_ms) in [("f16", 0.3904), ("bf16", 0.3904), ("f32", 1.5555)] {
        let graph = format!("jir 1\n%x = input : {dtype}[4096,4096]\n%y = aten.mm(%x, %x)\noutput %y").parse().unwrap();
        let ms = modelled_ms(&graph, &Pipeline::default(), Chip::default());
        assert!((ms - expected_ms).abs() < 1e-4, "{dtype}: {ms}");
    }
}

#[test]
fn a_bfloat16_product_with_an_addend_is_not_widened() {
    let text = "jir 1\n%x = input : bf16[2,64,64]\n%y = aten.baddbmm(%x, %x, %x, 1, 0.125)\noutput %y";
    assert_eq!(op_types(text), ["aclnnBatchMatMul", "aclnnAdd"]);
}

#[test]
fn two_casts_are_not_merged_into_one_that_only_the_ai_cpu_has() {
    let casts = |last: &str| {
        format!("jir 1\n%x = input : bf16[64]\n%w = aten._to_copy(%x, f32)\n%y = aten._to_copy(%w, {last})\noutput %y")
    };
    assert_eq!(op_types(&casts("i32")), ["aclnnCast"]);
    assert_eq!(Report::new(&compile(&casts("i64"), Chip::default())).step.ai_cpu_commands, 0);
}
