//! Padding lanes: who dirties them, and whom they poison.

use jumar_acl::{AttrValue, DataType, Format};

use crate::bench::Input::{Ints, On};
use crate::bench::{Array, Bench, UNIT_CONVOLUTION};

/// A block whose first two lanes are 2.
fn lanes(padding: f32) -> [f32; 16] {
    std::array::from_fn(|lane| if lane < 2 { 2.0 } else { padding })
}

#[test]
fn elementwise_kernels_compute_on_padding() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.pixel(2).filled(&[0.0]);
    assert_eq!(bench.run("Exp", &[On(&x)], &x, &[]).unwrap(), [1.0; 16]);
    assert_eq!(bench.emulator.counters().hidden_conversions, 0);
}

#[test]
fn a_convolution_survives_junk_only_while_it_is_finite() {
    let bench = Bench::new("Ascend910B2");
    let w = bench.halves(&[1, 2, 1, 1]).filled(&[1.0]);
    let convolve = |padding| {
        let x = bench.pixel(2).filled(&lanes(padding));
        bench.run("Conv2D", &[On(&x), On(&w)], &bench.pixel(1), UNIT_CONVOLUTION).unwrap()[0]
    };
    assert_eq!([convolve(0.0), convolve(7.0)], [4.0; 2]);
    assert!(convolve(f32::INFINITY).is_nan());
}

#[test]
fn a_product_is_poisoned_by_junk_on_both_sides_of_its_summed_axis() {
    let bench = Bench::new("Ascend910A");
    let row = |width| bench.array(DataType::FLOAT16, &[16, width], Some((Format::FRACTAL_NZ, &[1, 1, 16, 16])));
    let multiply = |left: &Array, right: &Array| {
        bench.run("MatMul", &[On(left), On(right)], &row(16), &[("transpose_x2", AttrValue::Bool(true))]).unwrap()[0]
    };
    let (clean, dirty) = (row(2).filled(&lanes(0.0)), row(2).filled(&lanes(1.0)));
    assert_eq!(multiply(&dirty, &clean), 8.0);
    assert!(multiply(&dirty, &dirty).is_nan());
}

#[test]
fn a_sum_is_poisoned_only_along_the_padded_axis() {
    let bench = Bench::new("Ascend910A");
    let sum = |padding, axis, output: Array| {
        let x = bench.pixel(2).filled(&lanes(padding));
        bench.run("ReduceSum", &[On(&x), Ints(&[axis])], &output, &[("keep_dims", AttrValue::Bool(true))]).unwrap()[0]
    };
    assert_eq!([sum(0.0, 1, bench.halves(&[1; 4])), sum(1.0, 2, bench.pixel(2))], [4.0, 2.0]);
    assert!(sum(1.0, 1, bench.halves(&[1; 4])).is_nan());
}

#[test]
fn a_round_trip_cleans_padding() {
    let bench = Bench::new("Ascend910A");
    let (x, plain) = (bench.pixel(2).filled(&lanes(f32::NAN)), bench.halves(&[1, 2, 1, 1]));
    bench.run("Identity", &[On(&x)], &plain, &[]).unwrap();
    assert_eq!(bench.run("Identity", &[On(&plain)], &x, &[]).unwrap(), lanes(0.0));
}

#[test]
fn a_bias_reaches_the_padded_rows_that_its_gradient_sums() {
    let bench = Bench::new("Ascend910A");
    let matrix =
        |rows, columns| bench.array(DataType::FLOAT16, &[rows, columns], Some((Format::FRACTAL_NZ, &[1, 1, 16, 16])));
    let column_sums = |rows, is_biased| {
        let (x, w) = (bench.halves(&[rows, 1]).filled(&[1.0]), bench.halves(&[1, 2]).filled(&[1.0]));
        let (bias, y) = (bench.halves(&[2]).filled(&[1.0]), matrix(rows, 2));
        let stored =
            bench.run("MatMulV2", &[On(&x), On(&w), On(&bias)][..2 + usize::from(is_biased)], &y, &[]).unwrap();
        assert!(stored.chunks(16).all(|row| row[2..] == [0.0; 14]));
        (stored[15 * 16], bench.run("BiasAddGrad", &[On(&y)], &bench.floats(&[2]), &[]).unwrap()[0])
    };
    assert_eq!([column_sums(3, false), column_sums(16, true)], [(0.0, 3.0), (2.0, 32.0)]);
    let (padded_row, sum) = column_sums(3, true);
    assert!(padded_row != 0.0 && sum.is_nan());

    let dirty_columns = matrix(16, 2).filled(&lanes(1.0));
    assert_eq!(bench.run("BiasAddGrad", &[On(&dirty_columns)], &bench.floats(&[2]), &[]).unwrap(), [32.0; 2]);
}
