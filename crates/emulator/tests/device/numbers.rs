//! Where a kernel's own arithmetic shows: rounded integers, the overflow register and hidden scores.

use jumar_acl::{AttrValue, DataType};

use crate::bench::Input::{Absent, On};
use crate::bench::{Array, Attrs, Bench};

/// The least integer that float32 lacks.
const ODD: i64 = (1 << 24) + 1;

#[test]
fn some_kernels_pass_int32_through_float32() {
    for soc in ["Ascend910A", "Ascend910B2"] {
        let bench = Bench::new(soc);
        let int = |dtype, value| bench.array(dtype, &[1], None).holding(value);
        let run = |op_type, inputs: &[&Array], dtype, attrs: Attrs| {
            let y = int(dtype, 0);
            bench.run(op_type, &inputs.iter().map(|input| On(input)).collect::<Vec<_>>(), &y, attrs).unwrap();
            y.ints()[0]
        };
        let [yes, no] = [1, 0].map(|value| int(DataType::BOOL, value));
        for (dtype, expected) in [(DataType::INT32, ODD - 1), (DataType::INT64, ODD)] {
            let [odd, one] = [ODD, 1].map(|value| int(dtype, value));
            assert_eq!(run("Select", &[&yes, &odd, &one], dtype, &[]), expected);
            assert_eq!(run("SelectV2", &[&yes, &odd, &one], dtype, &[]), expected);
            assert_eq!(run("FloorDiv", &[&odd, &one], dtype, &[]), expected);
        }
        let dtype = DataType::INT32;
        let [odd, even, zero, two] = [ODD, ODD - 1, 0, 2].map(|value| int(dtype, value));
        assert_eq!(run("MaskedFill", &[&odd, &no, &zero], dtype, &[]), ODD);
        assert_eq!(run("Mod", &[&odd, &two], dtype, &[]), 0);
        let axpy = |alpha| run("Axpy", &[&odd, &zero], dtype, &[("alpha", AttrValue::Float(alpha))]);
        assert_eq!([axpy(1.0), axpy(2.0)], [ODD, ODD - 1]);
        assert_eq!(run("Less", &[&even, &odd], DataType::BOOL, &[]), i64::from(soc != "Ascend910A"));
    }
}

/// Whether a command on vectors sets a 910A's overflow register.
fn overflows(op_type: &str, dtype: DataType, inputs: &[&[f32]], result: DataType) -> bool {
    let (bench, shape) = (Bench::new("Ascend910A"), [inputs[0].len() as i64]);
    let inputs: Vec<_> = inputs.iter().map(|values| bench.array(dtype, &shape, None).filled(values)).collect();
    bench.run(op_type, &inputs.iter().map(On).collect::<Vec<_>>(), &bench.array(result, &shape, None), &[]).unwrap();
    let status = bench.floats(&[8]).filled(&[0.0]);
    bench.run("NPUGetFloatStatus", &[On(&status)], &bench.floats(&[8]), &[]).unwrap();
    status.values()[0] != 0.0
}

#[test]
fn a_softmax_overflows_when_it_subtracts_the_rows_maximum() {
    for op_type in ["SoftmaxV2", "LogSoftmaxV2"] {
        let hidden_by = |dtype, score| overflows(op_type, dtype, &[&[20.0, score]], dtype);
        assert!(hidden_by(DataType::FLOAT16, -65504.0), "{op_type}");
        assert!(!hidden_by(DataType::FLOAT16, -30000.0) && !hidden_by(DataType::FLOAT32, -65504.0), "{op_type}");
    }
}

#[test]
fn a_comparison_overflows_when_it_subtracts() {
    let comparisons = ["Equal", "NotEqual", "Greater", "GreaterEqual", "LessEqual", "Less"];
    let against =
        |b| comparisons.map(|op_type| overflows(op_type, DataType::FLOAT16, &[&[20.0], &[b]], DataType::BOOL));
    assert_eq!(against(-65504.0), [true, true, true, true, true, false]);
    assert_eq!(against(-30000.0), [false; 6]);
}

#[test]
fn float32_overflows_too_but_not_by_an_infinity_that_it_is_given() {
    let of = |op_type, a, b| overflows(op_type, DataType::FLOAT32, &[&[a], &[b]], DataType::FLOAT32);
    assert_eq!([of("Mul", 1e30, 1e30), of("RealDiv", 1.0, 0.0)], [true; 2]);
    assert_eq!([of("Mul", 1e5, 1e5), of("Add", 1.0, f32::NEG_INFINITY)], [false; 2]);
}

/// The first feature of each row's result, for three queries and two keys whose values are 2 and 4.
fn attend(second_key: f32, mask: &[f32], attrs: Attrs) -> Vec<f32> {
    let bench = Bench::new("Ascend910B2");
    let per_key = |values: [f32; 2]| bench.halves(&[1, 1, 2, 16]).filled(&values.map(|value| [value; 16]).concat());
    let (key, value) = (per_key([0.0, second_key]), per_key([2.0, 4.0]));
    let [query, y, unused] = [(); 3].map(|()| bench.halves(&[1, 1, 3, 16]).filled(&[1.0]));
    let [peak, total] = [(); 2].map(|()| bench.floats(&[1, 1, 3, 8]));
    let mask = bench.array(DataType::BOOL, &[3, 2], None).filled(mask);
    let inputs = [On(&query), On(&key), On(&value), Absent, Absent, Absent, On(&mask)];
    let attrs = [&[("head_num", AttrValue::Int(1)), ("input_layout", AttrValue::String("BNSD"))], attrs].concat();
    bench.issue_all("FlashAttentionScore", &inputs, &[&peak, &total, &unused, &y], &attrs).unwrap();
    bench.stream.synchronize().unwrap();
    y.values().into_iter().step_by(16).collect()
}

#[test]
fn fused_attention_replaces_a_hidden_score_whatever_it_was() {
    for key in [f32::NAN, f32::INFINITY] {
        assert_eq!(attend(key, &[0.0, 1.0], &[]), [2.0; 3]);
    }
}

#[test]
fn a_wholly_hidden_row_is_even_unless_the_kernel_looks_for_it() {
    let mask = [1.0, 1.0, 0.0, 1.0, 0.0, 0.0];
    assert_eq!(attend(0.0, &mask, &[]), [3.0, 2.0, 3.0]);
    assert_eq!(attend(0.0, &mask, &[("inner_precise", AttrValue::Int(2))]), [0.0, 2.0, 3.0]);
    assert_eq!(attend(0.0, &mask, &[("next_tockens", AttrValue::Int(-1))]), [0.0, 2.0, 3.0]);
}
