//! Mixtures of experts: sorting tokens by expert, and all experts' products in one launch.

use super::create::filled;
use super::gather::slices;
use super::matmul::{operand, product};
use super::movement::joined;
use super::prelude::*;
use super::reduce::reduce;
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

    aclnnMoeTokenPermute(
        tokens: In[FLOATS], experts: In[INDICES], kept: i64, is_padded: bool, out: Out[FLOATS], places: Out[I32],
    ) |b| {
        let ([rows, _], tokens, choices) = (dims("tokens", tokens)?, b.dense(tokens), experts.len());
        check!(
            !is_padded && experts.shape.first() == Some(&rows),
            "paddedMode must be false, and each token have a row"
        );
        let kept = match kept {
            0 => choices,
            _ => (if kept < 0 { choices as i64 + kept } else { kept }).clamp(0, choices as i64) as usize,
        };
        let experts = b.dense(&b.reshape(experts, &[choices])?);
        let results = b.fused("MoeTokenPermute", || {
            let order = sorted_order(b, &experts)?;
            let sources = b.map(
                "FloorDiv",
                &[&order.narrowed(0, 0, kept), &Scalar::from((choices / rows.max(1)) as i64).to(Int32)],
            )?;
            Ok(vec![slices(b, &tokens, 0, &sources)?, sorted_order(b, &order)?])
        })?;
        b.give_all(&results, &[out, places])
    };
    aclnnMoeTokenPermuteGrad(grad: In[FLOATS], places: In[I32], choices: i64, is_padded: bool, out: Out[FLOATS]) |b| {
        let (grad, places) = (b.dense(grad), token_places(b, places, sizes(&[choices])?[0], is_padded)?);
        b.give(
            &b.fused_one("MoeTokenPermuteGrad", || reduce(b, "ReduceSum", &restored(b, &grad, &places)?, &[1], false))?,
            out,
        )
    };
    aclnnMoeTokenUnpermute(
        tokens: In[FLOATS], places: In[I32], weights: Option<In>[FLOATS], is_padded: bool, _shape: Option<Ints>,
        out: Out[FLOATS],
    ) |b| {
        let (tokens, (places, weights)) = (b.dense(tokens), weighted_places(b, places, weights, is_padded)?);
        let result = b.fused_one("MoeTokenUnpermute", || {
            reduce(b, "ReduceSum", &b.map("Mul", &[&restored(b, &tokens, &places)?, &weights])?, &[1], false)
        });
        b.give(&result?, out)
    };
    aclnnMoeTokenUnpermuteGrad(
        tokens: In[FLOATS], grad: In[FLOATS], places: In[I32], given: Option<In>[FLOATS], is_padded: bool,
        _shape: Option<Ints>, dtokens: Out[FLOATS], dweights: Option<Out>[FLOATS],
    ) |b| {
        let ([_, width], (places, weights)) =
            (dims("the gradient", grad)?, weighted_places(b, places, given, is_padded)?);
        let [rows, _] = dims("the tokens' gradient", dtokens)?;
        let (tokens, grad, dweights) = (b.dense(tokens), b.dense(grad).unsqueezed(1), present(given).and(dweights));
        let results = b.fused("MoeTokenUnpermuteGrad", || {
            let shares = b.reshape(&b.map("Mul", &[&grad, &weights])?, &[places.len(), width])?;
            let order = sorted_order(b, &b.reshape(&places, &[places.len()])?)?;
            let mut results = vec![slices(b, &shares, 0, &order.narrowed(0, 0, rows.min(places.len())))?];
            if let Some(dweights) = dweights {
                let terms = b.kernel("Mul", &[&grad, &restored(b, &tokens, &places)?]).elementwise(dweights.dtype)?;
                results.push(reduce(b, "ReduceSum", &terms, &[2], false)?);
            }
            Ok(results)
        })?;
        b.give_all(&results, &[dtokens].into_iter().chain(dweights).collect::<Vec<_>>())
    };
}

fn sorted_order(b: &Builder, keys: &Value) -> Result<Value> {
    b.kernel("Sort", &[keys]).results([(keys.dtype, &keys.shape), (Int32, &keys.shape)]).map(|[_, order]| order)
}

/// For each token, where each of its choices stands among the sorted tokens.
fn token_places(b: &Builder, places: &Value, choices: usize, is_padded: bool) -> Result<Value> {
    check!(!is_padded && choices > 0, "paddedMode must be false, and each token have an expert");
    b.reshape(&b.dense(places), &[places.len() / choices, choices])
}

/// [`token_places`] and their weights. Without weights, each token has one expert.
fn weighted_places(b: &Builder, places: &Value, weights: Option<&Value>, is_padded: bool) -> Result<(Value, Value)> {
    let weights = present(weights).map_or_else(|| constant(1.0, Float32).unsqueezed(0).unsqueezed(0), |it| b.dense(it));
    Ok((token_places(b, places, dims::<2>("probs", &weights)?[1], is_padded)?, weights.unsqueezed(2)))
}

/// The rows at `places`. One that was dropped in sorting is zeros.
fn restored(b: &Builder, sorted: &Value, places: &Value) -> Result<Value> {
    let [rows, width] = dims("the tokens", sorted)?;
    if rows >= places.len() {
        return slices(b, sorted, 0, places);
    }
    let zeros = filled(b, 0.0, sorted.dtype, &[places.len() - rows, width])?;
    slices(b, &joined(b, &[sorted.clone(), zeros], 0)?, 0, places)
}

fn refuse_quantising(scales: [Option<&[Value]>; 2], activation: i64) -> Result {
    let has_scales = scales.into_iter().flatten().flatten().any(|scale| !scale.is_empty());
    check!(!has_scales && activation == 0, "the emulator lacks quantised and activated grouped products");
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
            if outs.len() == products.len() { Ok(products) } else { Ok(vec![joined(b, &products, 0)?]) }
        }
    })?;
    check!(results.len() == outs.len(), "there must be one output, or one for each product");
    b.give_all(&results, &outs.iter().collect::<Vec<_>>())
}

/// One tensor of `rank` axes, or a list of its slices.
fn stacked(b: &Builder, list: &[Value], rank: usize) -> Result<Value> {
    match list {
        [only] if only.rank() == rank => Ok(only.clone()),
        _ => joined(b, &list.iter().map(|slice| slice.unsqueezed(0)).collect::<Vec<_>>(), 0),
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
