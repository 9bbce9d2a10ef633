//! Views with strides.

use jumar::{Chip, DType, Device, Executable, Graph, Interface, Literal, Pipeline, Report, Target, Tensors};

use crate::common::{assert_mentions, compile_for};

fn negating(view: &str) -> String {
    format!("jir 1\n%x = input : f32[3,16]\n%v = {view}\n%y = aten.neg(%v) at \"a.py:3\"\noutput %y")
}

fn load_for(interface: Interface, view: &str) -> jumar::Result<Executable> {
    Executable::load(compile_for(interface, &negating(view), Chip::default()), &Device::emulator(Chip::default())?)
}

fn load(view: &str) -> jumar::Result<Executable> {
    load_for(Interface::Aclop, view)
}

#[test]
fn aclnn_takes_any_view() {
    let executable = load_for(Interface::Aclnn, "strided(%x, [1, 16], 3) : f32[2,3]").unwrap();
    let outputs = executable.run(&Tensors::from([("x".into(), Literal::new(DType::F32, [3, 16], 0..48).unwrap())]));
    assert_eq!(outputs.unwrap()["y"], Literal::new(DType::F32, [2, 3], [-3, -19, -35, -4, -20, -36]).unwrap());
}

#[test]
fn aclop_takes_a_dense_view_at_an_aligned_offset_with_no_copy() {
    let executable = load("strided(%x, [8, 99, 1], 16) : f32[2,1,8]").unwrap();
    assert_eq!(Report::new(executable.program()).step.launches, 1);
    let outputs = executable.run(&Tensors::from([("x".into(), Literal::new(DType::F32, [3, 16], 0..48).unwrap())]));
    assert_eq!(outputs.unwrap()["y"], Literal::new(DType::F32, [2, 1, 8], (16..32).map(|x| -x)).unwrap());
}

#[test]
fn aclop_refuses_any_other_view_at_load() {
    let swapped = "strided(%x, [1, 16]) : f32[16,3]";
    assert_mentions(load(swapped).unwrap_err(), &["Neg(f32[16,3] with strides [1, 16] from 0)", "a.py:3", "aclop"]);
    assert_mentions(load("strided(%x, [1], 3) : f32[16]").unwrap_err(), &["from 3", "multiple of 64 bytes"]);
    let page = jumar::explain(&negating(swapped).parse().unwrap(), &Target::default(), &Pipeline::default(), "view");
    assert_mentions(page.unwrap(), &["with strides [1, 16]"]);
}

#[test]
fn a_view_stays_inside_its_operand_and_is_only_read_by_commands() {
    for (view, cause) in [
        ("strided(%x, [17, 1]) : f32[3,16]", "has 48 elements, but the view needs 50"),
        ("strided(%x, [9223372036854775807, 1]) : f32[3,16]", "has 48 elements"),
        ("strided(%x, [-1], 8) : f32[3]", "negative"),
        ("strided(%x, [1]) : f32[3,16]", "one item for each axis"),
        ("strided(%x, [1]) : f16[3]", "one dtype"),
    ] {
        assert_mentions(negating(view).parse::<Graph>().unwrap_err(), &[cause]);
    }
    for (rest, cause) in [("output %v", "output `v`"), ("%w = reinterpret(%v) : f32[4]\noutput %w", "%w")] {
        let graph = format!("jir 1\n%x = input : f32[8]\n%v = strided(%x, [0]) : f32[800]\n{rest}").parse().unwrap();
        assert_mentions(Pipeline::default().compile(&graph, &Target::default()).unwrap_err(), &[cause, "strides"]);
    }
}
