//! Mixtures of experts: sorting tokens by expert, and putting them back.

use super::create::filled;
use super::gather::slices;
use super::movement::concat;
use super::prelude::*;
use super::reduce::reduce;

functions! {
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
            let order = sorted_order(b, &b.flat(&places)?)?;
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
    slices(b, &concat(b, &[sorted.clone(), zeros], 0)?, 0, places)
}
