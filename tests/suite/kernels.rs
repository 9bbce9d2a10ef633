//! Which engine and which formats the vendor's checks and selectors leave a command.

use jumar::ir::Format;
use jumar::{Chip, Device, Executable, Interface, Pipeline, Program};

use crate::common::{assert_mentions, compile_for, target_of, tensors, ungrouped};

const A: Chip = Chip::ALL[0];
const B: Chip = Chip::ALL[2];

/// The program of statements, separated by `;`, that give `%y`.
fn program(statements: &str, chip: Chip) -> Program {
    compile_for(Interface::Aclop, &format!("jir 1\n{}\noutput %y", statements.replace("; ", "\n")), chip)
}

fn on_ai_cpu(statements: &str, chip: Chip) -> Vec<&'static str> {
    let stages = jumar::Report::new(&program(statements, chip)).stages;
    let commands = stages.iter().flat_map(|stage| &stage.commands);
    commands.filter(|command| command.is_on_ai_cpu).map(|command| command.op).collect()
}

#[test]
fn what_the_core_refuses_is_counted_on_the_ai_cpu() {
    let scatter = "%x = input : f32[4,4]; %i = input : i64[4,4]; %y = aten.scatter_add(%x, 0, %i, %x)";
    assert_eq!(on_ai_cpu(scatter, B), ["ScatterElements"]);
    let stored = "%x = input : f32[3]; \
        %y = ascend.StridedSliceGrad(i32[1]{5}, i32[1]{0}, i32[1]{5}, i32[1]{2}, %x) : f32[5]";
    assert_eq!(on_ai_cpu(stored, B), ["StridedSliceGrad"]);

    let gather =
        |x, index, axis| format!("%x = input : f32{x}; %i = input : i64{index}; %y = aten.gather(%x, {axis}, %i)");
    assert_eq!(on_ai_cpu(&gather("[16,65536]", "[16,256]", 1), B), ["GatherElements"]);
    assert!(on_ai_cpu(&gather("[1024,1024]", "[4,1024]", 0), B).is_empty());
    assert!(on_ai_cpu(&gather("[1024,1024]", "[1024,4]", 1), B).is_empty());
    assert!(on_ai_cpu(&gather("[512,1024]", "[4,1024]", 0), B).is_empty());

    let sample = |mode| {
        format!(
            "%x = input : f32[1,1,4,4]; %g = input : f32[1,4,4,2]; %y = aten.grid_sampler_2d(%x, %g, {mode}, 0, false)"
        )
    };
    assert!(on_ai_cpu(&sample(0), B).is_empty());
    assert_eq!(on_ai_cpu(&sample(1), B), ["GridSampler2D"]);
}

#[test]
fn a_lowering_avoids_the_ai_cpu_where_it_can() {
    for statements in [
        "%x = input : f32[8]; %y = aten._to_copy(%x, bool)",
        "%x = input : f32[3]; %y = aten.slice_backward(%x, [5], 0, 0, 5, 2)",
        "%x = input : i64[2,3]; %y = aten.constant_pad_nd(%x, [0, 1, 2, 0], -100)",
        "%x = input : f32[1,1,998,3]; %g = input : f32[1,1,1000,3]; %y = aten.reflection_pad2d_backward(%g, %x, [0, 0, 1, 1])",
    ] {
        for chip in [A, B] {
            assert_eq!(on_ai_cpu(statements, chip), [""; 0], "{statements} on the {chip}");
        }
    }
}

/// The format of the result of `op_type`, between an input and an output that are both in `ty`.
fn format_between(ty: &str, statement: &str, op_type: &str) -> Format {
    let format = ty.split_once('@').unwrap().1;
    let text = format!("jir 1\n%x = input : {ty}\n%s = input : f32[]\n%y = {statement}\noutput %y @{format}");
    let target = ungrouped(target_of(Interface::Aclop, B));
    let program = Pipeline::default().compile(&text.parse().unwrap(), &target).unwrap();
    let node = program.graph().nodes().find(|(_, node)| node.op().op_type() == op_type);
    node.unwrap_or_else(|| panic!("no {op_type} in {}", program.graph())).1.types[0].format
}

#[test]
fn an_op_is_blocked_only_as_its_selector_offers() {
    let (map, volume) = ("f32[2,32,4,4]@NC1HWC0", "f32[2,32,4,4,4]@NDC1HWC0");
    let (matrix, batch) = ("f32[32,32]@FRACTAL_NZ", "f32[2,32,32]@FRACTAL_NZ");
    for (statement, op_type, offered, not_offered) in [
        ("aten.add(%x, %x, 3)", "Axpy", map, volume),
        ("aten.reciprocal(%x)", "Reciprocal", map, volume),
        ("aten.reciprocal(%x)", "Reciprocal", map, matrix),
        ("aten.mul(%s, %x)", "Mul", matrix, volume),
        ("aten.add(%x, 1)", "Add", "i32[2,32,4,4]@NC1HWC0", "i32[2,32,4,4,4]@NDC1HWC0"),
        ("aten._softmax(%x, -1, false)", "SoftmaxV2", batch, matrix),
    ] {
        assert_ne!(format_between(offered, statement, op_type), Format::Plain, "{statement} on {offered}");
        assert_eq!(format_between(not_offered, statement, op_type), Format::Plain, "{statement} on {not_offered}");
    }
}

#[test]
fn stored_layer_norms_are_issued_as_they_are_today() {
    let inputs = "%x = input : f16[16,32]; %w = input : f32[32]; %v = input : f32[16,32]; %m = input : f32[16,1]";
    let forward = "LayerNormV3(%x, %w, %w, begin_norm_axis=1, begin_params_axis=1) : f16[16,32], f32[16,1], f32[16,1]";
    let backward = "LayerNormGradV3(%v, %v, %m, %m, %w) : f32[16,32], f32[32], f32[32]";
    for (stored, issued) in [(forward, "f16[16,1,32], f32[16,1,1]"), (backward, "LayerNormXBackpropV3")] {
        assert_mentions(program(&format!("{inputs}; %y, %b, %c = ascend.{stored}"), A).graph(), &[issued]);
    }
}

#[test]
fn a_stored_relu_with_a_mask_runs_at_any_width() {
    let text = "%x = input : f32[1,18,1,3]; %dy = input : f32[1,18,1,3]; \
        %r, %mask = ascend.ReluV2(%x) : f32[1,18,1,3]@NC1HWC0, u8[1,2,1,3,2]; \
        %dx = ascend.ReluGradV2(%dy, %mask) : f32[1,18,1,3]@NC1HWC0; %y = aten.add(%r, %dx)";
    let x: Vec<_> = (0..54).map(|at| f64::from(at * at % 7 - 2)).collect();
    let expected: Vec<_> = x.iter().map(|&x| if x > 0.0 { x + 10.0 } else { 0.0 }).collect();
    let shape = [1, 18, 1, 3];
    let program = program(text, A);
    assert!(!program.graph().to_string().contains("ReluV2"));
    let inputs = tensors(&[("x", &shape, &x), ("dy", &shape, &[10.0; 54])]);
    let outputs = Executable::load(program, &Device::emulator(A).unwrap()).unwrap().run(&inputs).unwrap();
    assert_eq!(outputs, tensors(&[("y", &shape, &expected)]));
}
