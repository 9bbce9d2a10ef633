//! Which kernel a command gets for its shapes, if any.

use std::ffi::CStr;

use jumar_acl::{AttrValue, DataType, Format, Status};
use jumar_emulator::Emulator;

use crate::bench::Input::{Ints, On};
use crate::bench::{Array, Bench, Input, assert_refused};
use crate::raw::Raw;

fn dry(soc: &str) -> Bench {
    Bench::on(Emulator::dry(soc).unwrap())
}

#[test]
fn a_layer_norm_of_whole_tiles_takes_one_dtype() {
    let bench = dry("Ascend910B2");
    let both_ways = |shape: [i64; 3], parameters| {
        let ([x, y], normalised) = ([(); 2].map(|()| bench.halves(&shape)), bench.floats(&shape));
        let gamma = bench.array(parameters, &shape[2..], None);
        let [mean, rstd] = [(); 2].map(|()| bench.array(parameters, &[shape[0], shape[1], 1], None));
        let axes = ["begin_norm_axis", "begin_params_axis"].map(|name| (name, AttrValue::Int(2)));
        [
            bench.issue_all("LayerNormV3", &[&x, &gamma, &gamma].map(On), &[&y, &mean, &rstd], &axes),
            bench.issue_all("LayerNormXBackpropV3", &[&x, &x, &rstd, &mean, &gamma].map(On), &[&y, &normalised], &[]),
        ]
    };
    for result in both_ways([2, 16, 768], DataType::FLOAT32) {
        assert_refused(result, Status::UNSUPPORTED_DATA_TYPE, "in these shapes");
    }
    let mixed = [[32, 1, 768], [2, 16, 100], [2, 16, 4096]].map(|shape| both_ways(shape, DataType::FLOAT32));
    mixed.into_iter().chain([both_ways([2, 16, 768], DataType::FLOAT16)]).flatten().for_each(Result::unwrap);
}

#[test]
fn the_whole_layer_norm_gradient_needs_a_910b() {
    let gradient = |soc| {
        let bench = dry(soc);
        let ([x, dx], statistic) = ([(); 2].map(|()| bench.floats(&[2, 8])), bench.floats(&[2, 1]));
        let [gamma, dgamma, dbeta] = [(); 3].map(|()| bench.floats(&[8]));
        let inputs = [&x, &x, &statistic, &statistic, &gamma].map(On);
        bench.issue_all("LayerNormGradV3", &inputs, &[&dx, &dgamma, &dbeta], &[])
    };
    gradient("Ascend910B2").unwrap();
    assert_refused(gradient("Ascend910A"), Status::OP_NOT_FOUND, "no such kernel");
}

#[test]
fn a_relu_mask_needs_the_vendors_shapes() {
    let bench = dry("Ascend910A");
    let both_ways = |width, lanes| {
        let [x, y] = [(); 2].map(|()| bench.halves(&[1, 20, 2, width]));
        let mask = bench.array(DataType::UINT8, &[1, 2, 2, width, lanes], None);
        [
            bench.issue_all("ReluV2", &[On(&x)], &[&y, &mask], &[]),
            bench.issue("ReluGradV2", &[On(&x), On(&mask)], &y, &[]),
        ]
    };
    both_ways(8, 16).into_iter().for_each(Result::unwrap);
    for (width, lanes, words) in [(7, 16, "multiple of 8"), (8, 2, "must be [1, 2, 2, 8, 16]")] {
        both_ways(width, lanes).into_iter().for_each(|result| assert_refused(result, Status::GE_FAILURE, words));
    }
}

#[test]
fn fused_attention_limits_its_heads() {
    let bench = dry("Ascend910B2");
    let attend = |layout, heads, features| {
        let shape = if layout == "BSND" { [1, 1, heads, features] } else { [1, heads, 1, features] };
        let [x, y, unused] = [(); 3].map(|()| bench.halves(&shape));
        let [peak, total] = [(); 2].map(|()| bench.floats(&[1, heads, 1, 8]));
        let attrs = [("head_num", AttrValue::Int(heads)), ("input_layout", AttrValue::String(layout))];
        bench.issue_all("FlashAttentionScore", &[&x; 3].map(On), &[&peak, &total, &unused, &y], &attrs)
    };
    attend("BNSD", 256, 256).and(attend("BSND", 255, 256)).unwrap();
    assert_refused(attend("BNSD", 257, 16), Status::GE_FAILURE, "257 heads");
    assert_refused(attend("BSND", 256, 256), Status::GE_FAILURE, "65536 features");
}

fn is_on_ai_cpu(
    bench: &Bench,
    op_type: &'static CStr,
    inputs: &[Input],
    output: &Array,
    attrs: &[(&CStr, i64)],
) -> bool {
    let (mut command, before) = (Raw::new(op_type, inputs, output, attrs), bench.emulator.counters().ai_cpu_launches);
    command.compile().and(command.execute()).unwrap();
    bench.emulator.counters().ai_cpu_launches > before
}

#[test]
fn what_a_kernel_declines_runs_on_the_ai_cpu() {
    let bench = &dry("Ascend910B2");
    let of = |dtype, shape: &[i64]| bench.array(dtype, shape, None);
    let (x, index) = (bench.floats(&[4]), of(DataType::INT32, &[4]));
    assert!(is_on_ai_cpu(bench, c"ScatterElements", &[On(&x), On(&index), On(&x)], &bench.floats(&[4]), &[]));

    let slice_grad = |size| {
        let inputs = [Ints(&[size]), Ints(&[0]), Ints(&[size]), Ints(&[2]), On(&x)];
        is_on_ai_cpu(bench, c"StridedSliceGrad", &inputs, &bench.floats(&[size]), &[])
    };
    assert_eq!([8, 7].map(slice_grad), [false, true]);

    let slice = |step| {
        let inputs = [On(&x), Ints(&[2]), Ints(&[2 + step]), Ints(&[step])];
        is_on_ai_cpu(bench, c"StridedSlice", &inputs, &bench.floats(&[1]), &[])
    };
    assert_eq!([1, -1].map(slice), [false, true]);

    for (dtype, expected) in [(DataType::INT32, false), (DataType::INT64, true)] {
        let (x, y) = (of(dtype, &[4]), of(dtype, &[6]));
        assert_eq!(is_on_ai_cpu(bench, c"PadV3", &[On(&x), Ints(&[1, 1])], &y, &[]), expected);
        for op_type in [c"UnsortedSegmentMax", c"UnsortedSegmentMin"] {
            for ids in [&index, &of(DataType::INT64, &[4])] {
                assert_eq!(is_on_ai_cpu(bench, op_type, &[On(&x), On(ids), Ints(&[6])], &y, &[]), expected);
            }
        }
    }

    let pad_grad = |height| {
        let (dy, dx) = (bench.floats(&[1, 1, height, 4]), bench.floats(&[1, 1, height, 2]));
        is_on_ai_cpu(bench, c"PadV3Grad", &[On(&dy), Ints(&[0, 0, 0, 0, 0, 0, 1, 1])], &dx, &[])
    };
    assert_eq!([800, 801].map(pad_grad), [false, true]);

    let gather = |[rows, classes]: [i64; 2]| {
        let (logits, labels) = (bench.floats(&[rows, classes]), of(DataType::INT32, &[rows, 1]));
        is_on_ai_cpu(bench, c"GatherElements", &[On(&logits), On(&labels)], &bench.floats(&[rows, 1]), &[(c"dim", 1)])
    };
    assert_eq!([[4096, 1000], [1024, 50000], [4096, 50000]].map(gather), [false, false, true]);

    let mask = of(DataType::BOOL, &[4]);
    assert!(!is_on_ai_cpu(bench, c"Cast", &[On(&x)], &mask, &[(c"dst_type", DataType::BOOL.0.into())]));
}

#[test]
fn attributes_dtypes_and_listed_shapes_choose_the_engine() {
    let (old, new) = (&dry("Ascend910A"), &dry("Ascend910B2"));
    let on_cpu = |bench: &Bench, op_type, inputs: &[&Array], outputs: &[&Array], attrs: &[(&str, AttrValue)]| {
        let issued =
            bench.issue_all(op_type, &inputs.iter().map(|input| On(input)).collect::<Vec<_>>(), outputs, attrs);
        // No handle can launch such a command.
        issued.inspect_err(|error| assert!(error.message.contains("runs on the AI CPU"), "{error}")).is_err()
    };
    let ints = |bench: &Bench, shape: &[i64]| bench.array(DataType::INT32, shape, None);

    let add = |bench| {
        let (x, alpha) = (&ints(bench, &[4]), &ints(bench, &[1]));
        on_cpu(bench, "InplaceIndexAdd", &[x, x, x, alpha], &[&ints(bench, &[4])], &[("axis", AttrValue::Int(0))])
    };
    assert_eq!([old, new].map(add), [true, false]);

    let look_up = |bench: &Bench| {
        let inputs = [&bench.floats(&[7709, 512]), &ints(bench, &[128]), &ints(bench, &[1])];
        on_cpu(bench, "GatherV2", &inputs, &[&bench.floats(&[128, 512])], &[])
    };
    assert_eq!([old, new].map(look_up), [true, false]);

    let sample = |op_type, image: &[i64], grid: &[i64], name, text: &'static str| {
        let attrs = [(name, AttrValue::String(text))];
        on_cpu(new, op_type, &[&new.floats(image), &new.floats(grid)], &[&new.floats(image)], &attrs)
    };
    let flat = |mode| sample("GridSampler2D", &[1; 4], &[1, 1, 1, 2], "interpolation_mode", mode);
    assert_eq!(["bicubic", "nearest"].map(flat), [false, true]);
    let deep = |mode| sample("GridSampler3D", &[1; 5], &[1, 1, 1, 1, 3], "padding_mode", mode);
    assert_eq!(["border", "reflection"].map(deep), [false, true]);

    let average = |side| {
        let window = [1, 1, side, side];
        let attrs = [("ksize", AttrValue::Ints(&window)), ("strides", AttrValue::Ints(&window))];
        on_cpu(new, "AvgPoolV2", &[&new.halves(&[1, 1, side, side])], &[&new.halves(&[1; 4])], &attrs)
    };
    assert_eq!([15, 16].map(average), [false, true]);

    let of = |dtype| new.array(dtype, &[4], None);
    let sort = |dtype| on_cpu(new, "Sort", &[&of(dtype)], &[&of(dtype), &ints(new, &[4])], &[]);
    assert_eq!([DataType::FLOAT16, DataType::INT32].map(sort), [false, true]);
    let select = |dtype| on_cpu(new, "Select", &[&of(DataType::BOOL), &of(dtype), &of(dtype)], &[&of(dtype)], &[]);
    assert_eq!([DataType::INT32, DataType::BOOL].map(select), [false, true]);
}

#[test]
fn a_layout_that_a_selector_withholds_is_converted_inside_the_command() {
    let bench = dry("Ascend910B2");
    let conversions = |op_type, inputs: &[&Array], attrs| {
        let Array { dtype, shape, storage, .. } = inputs[0];
        let y = bench.array(*dtype, shape, storage.as_ref().map(|(format, shape)| (*format, &shape[..])));
        let before = bench.emulator.counters().hidden_conversions;
        bench.issue(op_type, &inputs.iter().map(|input| On(input)).collect::<Vec<_>>(), &y, attrs).unwrap();
        bench.emulator.counters().hidden_conversions - before
    };
    let volume = |dtype| bench.array(dtype, &[1, 16, 2, 2, 2], Some((Format::NDC1HWC0, &[1, 2, 1, 2, 2, 16])));
    let (floats, ints, image) = (&volume(DataType::FLOAT32), &volume(DataType::INT32), &bench.pixel(16));
    let alpha = &[("alpha", AttrValue::Float(2.0))];
    assert_eq!([conversions("Axpy", &[image, image], alpha), conversions("Axpy", &[floats, floats], alpha)], [0, 3]);
    assert_eq!([conversions("Reciprocal", &[image], &[]), conversions("Reciprocal", &[floats], &[])], [0, 2]);
    let scalar = &bench.array(DataType::INT32, &[1], None);
    for op_type in ["Add", "Mul"] {
        assert_eq!([conversions(op_type, &[ints, ints], &[]), conversions(op_type, &[ints, scalar], &[])], [0, 2]);
    }

    let softmax = |dtype, shape: &[i64]| {
        let storage = [&shape[..shape.len() - 2], &[1, 1, 16, 16]].concat();
        conversions("SoftmaxV2", &[&bench.array(dtype, shape, Some((Format::FRACTAL_NZ, &storage)))], &[])
    };
    assert_eq!([softmax(DataType::FLOAT16, &[16, 16]), softmax(DataType::FLOAT32, &[2, 5, 16])], [0, 0]);
    assert_eq!([softmax(DataType::FLOAT32, &[16, 16]), softmax(DataType::FLOAT32, &[2, 4, 16])], [2, 2]);
}
