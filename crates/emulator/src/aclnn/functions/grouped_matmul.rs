//! The matmuls of all experts in one launch.

use super::matmul::{operand, product};
use super::movement::concat;
use super::prelude::*;
use crate::kernels::compute::add;
use crate::kernels::movement::narrow;
use crate::kernels::{matmul, require};

functions! {
    aclnnGroupedMatmulV4(
        xs: InList[FLOATS], weights: InList[FLOATS], biases: Option<InList>[FLOATS], scales: Option<InList>,
        _offsets: Option<InList>, weight_scales: Option<InList>, _weight_offsets: Option<InList>,
        _token_scales: Option<InList>, groups: Option<In>[I64], _activations: Option<InList>,
        _activation_scales: Option<InList>, _activation_offsets: Option<InList>, _split: i64, cut: i64, listing: i64,
        activation: i64, outs: OutList[FLOATS], _features: Option<OutList>, _out_scales: Option<OutList>,
    ) |b| {
        refuse_quantising([scales, weight_scales], activation)?;
        grouped(b, [xs, weights, biases.unwrap_or_default()], groups, [cut, listing], outs)
    };
    aclnnGroupedMatmulV5(
        xs: InList[FLOATS], weights: InList[FLOATS], biases: Option<InList>[FLOATS], scales: Option<InList>,
        _offsets: Option<InList>, weight_scales: Option<InList>, _weight_offsets: Option<InList>,
        _token_scales: Option<InList>, groups: Option<In>[I64], _activations: Option<InList>,
        _activation_scales: Option<InList>, _activation_offsets: Option<InList>, _split: i64, cut: i64, listing: i64,
        activation: i64, _tuning: Option<Ints>, outs: OutList[FLOATS], _features: Option<OutList>,
        _out_scales: Option<OutList>,
    ) |b| {
        refuse_quantising([scales, weight_scales], activation)?;
        grouped(b, [xs, weights, biases.unwrap_or_default()], groups, [cut, listing], outs)
    };
}

fn refuse_quantising(scales: [Option<&[Value]>; 2], activation: i64) -> Result {
    let has_scales = scales.into_iter().flatten().flatten().any(|scale| !scale.is_empty());
    check!(!has_scales && activation == 0, "the emulator lacks quantised and activated grouped matmuls");
    Ok(())
}

// What the groups cut.
const NOTHING: i64 = -1;
const ROWS: i64 = 0;
const DEPTH: i64 = 2;
const MOST_TENSORS: usize = 128;

/// `listing` is 0 if `groups` has each group's end, and 1 if it has each group's size.
fn grouped(
    b: &Builder,
    lists: [&[Value]; 3],
    groups: Option<&Value>,
    [cut, listing]: [i64; 2],
    outs: &[Value],
) -> Result {
    let [xs, weights, biases] = lists;
    check!(lists.iter().all(|list| list.len() <= MOST_TENSORS), "a list may have at most {MOST_TENSORS} tensors");
    check!(!xs.is_empty(), "x is an empty list");
    check!(
        xs.iter().chain(weights).all(|it| it.rank() >= 2 && it.dtype == xs[0].dtype),
        "it takes matrices of one dtype"
    );
    check!(matches!(cut, NOTHING | ROWS | DEPTH) && matches!(listing, 0 | 1), "groupType or groupListType is unknown");
    let [xs, weights] = [xs, weights].map(|list| list.iter().map(|it| operand(b, it, it.dtype)).collect::<Vec<_>>());
    let biases: Vec<_> = biases.iter().filter(|bias| !bias.is_empty()).cloned().collect();
    let results = b.fused("GroupedMatmul", || match (&xs[..], present(groups), outs) {
        ([x], Some(groups), [out]) if cut != NOTHING => {
            let weight = stacked(b, &weights, if cut == ROWS { 3 } else { 2 })?;
            let bias = (!biases.is_empty()).then(|| stacked(b, &biases, 2)).transpose()?;
            Ok(vec![by_groups(b, [x, &weight, groups], bias.as_ref(), [cut, listing], out.dtype)?])
        }
        _ => {
            check!(xs.len() == weights.len(), "the emulator lacks groups that cut lists in this way");
            let each = |index: usize| product(b, [&xs[index], &weights[index]], biases.get(index), 0, xs[0].dtype);
            let products = (0..xs.len()).map(each).collect::<Result<Vec<_>>>()?;
            if outs.len() == products.len() { Ok(products) } else { Ok(vec![concat(b, &products, 0)?]) }
        }
    })?;
    check!(results.len() == outs.len(), "there must be one output, or one for each matmul");
    b.give_all(&results, &outs.iter().collect::<Vec<_>>())
}

/// One tensor of `rank` axes, or a list of its slices.
fn stacked(b: &Builder, list: &[Value], rank: usize) -> Result<Value> {
    match list {
        [only] if only.rank() == rank => Ok(only.clone()),
        _ => concat(b, &list.iter().map(|slice| slice.unsqueezed(0)).collect::<Vec<_>>(), 0),
    }
}

fn by_groups(
    b: &Builder,
    inputs: [&Value; 3],
    bias: Option<&Value>,
    [cut, listing]: [i64; 2],
    dtype: DType,
) -> Result<Value> {
    let [x, weight, groups] = inputs;
    let ([rows, depth], [count], columns) =
        (dims("x", x)?, dims("groupList", groups)?, weight.shape[weight.rank() - 1]);
    expect("weight", weight, &[count, depth, columns][usize::from(cut == DEPTH)..])?;
    check!(
        bias.is_none_or(|bias| cut == ROWS && bias.shape == [count, columns]),
        "a bias needs a row for each group of rows"
    );
    let shape = [count, rows, columns][usize::from(cut == ROWS)..].to_vec();
    let compute = move |call: &Call| {
        let [x, weight, groups] = call.first()?;
        // Rows after the last group are not written.
        let (mut y, mut start) = (Tensor::full(Float32, &call.declared(0)?.shape, f32::NAN), 0);
        for (group, entry) in sizes(&groups.ints())?.into_iter().enumerate() {
            let end = if listing == 1 { start + entry } else { entry };
            require!(start <= end && end <= x.shape()[usize::from(cut == DEPTH)], "group {group} leaves x");
            let (left, right, first) = match cut {
                ROWS => (narrow(x, 0, start, end - start), narrow(weight, 0, group, 1), start * columns),
                _ => (narrow(x, 1, start, end - start), narrow(weight, 0, start, end - start), group * rows * columns),
            };
            let mut part = matmul::product(&left, &right, [false; 2])?.reshaped(&[left.shape()[0], columns]);
            if let Some(bias) = call.optional(3) {
                part = add(&part, &narrow(bias, 0, group, 1))?;
            }
            y.write_view(&[columns as isize, 1], first, &part);
            start = end;
        }
        Ok(vec![y])
    };
    b.own("", &inputs, compute).input(bias).flops(2 * rows * depth * columns).result(dtype, &shape)
}
