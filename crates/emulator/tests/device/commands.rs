//! What strict commands may say, and what the compile options do to them.

use jumar_acl::{AttrValue, CompileOption, DataType, Format, Status};

use crate::bench::Input::On;
use crate::bench::{Bench, UNIT_CONVOLUTION, assert_refused};

#[test]
fn commands_that_disagree_with_the_prototype_are_refused() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.floats(&[2]), bench.floats(&[2]));
    let muls = |attrs| bench.run("Muls", &[On(&x)], &y, attrs);
    assert_refused(bench.run("Frobnicate", &[On(&x)], &y, &[]), Status::OP_NOT_FOUND, "Frobnicate");
    assert_refused(bench.run("Add", &[On(&x)], &y, &[]), Status::OP_INPUT_NOT_MATCH, "x2 is missing");
    assert_refused(muls(&[]), Status::OP_ATTR_NOT_MATCH, "value is required");
    assert_refused(muls(&[("valeu", AttrValue::Float(2.0))]), Status::OP_ATTR_NOT_MATCH, "no attribute valeu");
    assert_refused(muls(&[("value", AttrValue::Int(2))]), Status::OP_ATTR_NOT_MATCH, "value is Int(2)");
    assert_refused(bench.run("Relu", &[On(&x)], &bench.floats(&[3]), &[]), Status::AI_CORE_EXCEPTION, "Relu");
}

#[test]
fn a_result_far_larger_than_its_output_is_refused_before_it_is_allocated() {
    let bench = Bench::new("Ascend910B2");
    let (column, row) = (bench.floats(&[1 << 20, 1]), bench.floats(&[1, 1 << 20]));
    for op_type in ["Add", "MatMul"] {
        let result = bench.run(op_type, &[On(&column), On(&row)], &bench.floats(&[1, 1]), &[]);
        assert_refused(result, Status::AI_CORE_EXCEPTION, "comes out as [1048576, 1048576]");
    }
}

#[test]
fn a_wrong_storage_shape_is_refused() {
    let bench = Bench::new("Ascend910A");
    let x = bench.array(DataType::FLOAT16, &[1, 17, 1, 1], Some((Format::NC1HWC0, &[1, 1, 1, 1, 16])));
    assert_refused(bench.run("Relu", &[On(&x)], &x, &[]), Status::FORMAT_NOT_MATCH, "[1, 2, 1, 1, 16]");
}

#[test]
fn dtypes_without_a_kernel_are_refused() {
    let bench = Bench::new("Ascend910A");
    let [x, w, y] = [(); 3].map(|()| bench.floats(&[1; 4]));
    let convolved = bench.run("Conv2D", &[On(&x), On(&w)], &y, UNIT_CONVOLUTION);
    assert_refused(convolved, Status::UNSUPPORTED_DATA_TYPE, "no kernel for float32");
    let added = bench.run("Add", &[On(&x), On(&bench.halves(&[1; 4]))], &y, &[]);
    assert_refused(added, Status::UNSUPPORTED_DATA_TYPE, "float32, float16");
}

#[test]
fn only_elementwise_outputs_may_replace_an_input() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.floats(&[2, 2]);
    assert_refused(bench.run("MatMul", &[On(&x), On(&x)], &x, &[]), Status::INVALID_PARAM, "y overlaps x1");
}

#[test]
fn a_plain_convolution_hides_three_conversions() {
    let bench = Bench::new("Ascend910A");
    let (x, w) = (bench.halves(&[1, 2, 1, 1]).filled(&[1.0, 2.0]), bench.halves(&[1, 2, 1, 1]).filled(&[3.0, 4.0]));
    assert_eq!(bench.run("Conv2D", &[On(&x), On(&w)], &bench.halves(&[1; 4]), UNIT_CONVOLUTION).unwrap(), [11.0]);
    assert_eq!(bench.emulator.counters().hidden_conversions, 3);
}

#[test]
fn options_decide_whether_the_cube_keeps_float32() {
    let precise = 1.0 + 2.0_f32.powi(-15);
    let times_one = |bench: &Bench, op_type, shape: &[i64], attrs| {
        let (x, one) = (bench.floats(shape).filled(&[precise]), bench.floats(shape).filled(&[1.0]));
        bench.run(op_type, &[On(&x), On(&one)], &bench.floats(shape), attrs).unwrap()[0]
    };
    let new = Bench::new("Ascend910B2");
    assert_eq!(times_one(&new, "Conv2D", &[1; 4], UNIT_CONVOLUTION), 1.0);
    new.device.set_compile_option(CompileOption::ALLOW_HF32, "00").unwrap();
    assert_eq!(times_one(&new, "Conv2D", &[1; 4], UNIT_CONVOLUTION), precise);

    let old = Bench::new("Ascend910A");
    assert_eq!((times_one(&old, "MatMul", &[1; 2], &[]), old.emulator.counters().hidden_casts), (1.0, 2));
    old.device.set_compile_option(CompileOption::PRECISION_MODE, "must_keep_origin_dtype").unwrap();
    assert_eq!(times_one(&old, "MatMul", &[1; 2], &[]), precise);
    assert_eq!(old.emulator.compile_option(CompileOption::PRECISION_MODE).unwrap(), "must_keep_origin_dtype");
}
