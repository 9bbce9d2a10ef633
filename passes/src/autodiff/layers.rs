//! The gradients of products, convolutions, norms, pools and losses. Most are their backward op.

use jumar_ir::{Arg, Family, Shape, args, shape};

use super::site::{Gradients, Site, Term};

pub(super) fn rule<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    let (x, y, grad) = s.usual();
    let own = |args| s.backward(&format!("{}_backward", s.op()), args);
    Some(match s.op().name() {
        "prim.matmul" => matmul(s),
        "aten.convolution" => own(args![grad; output_mask = s.wanted(&["input", "weight", "bias"])]),
        "prim.batch_norm" => {
            let (mean, var) = (s.result(1), s.result(2));
            let sums = s.backward("prim.batch_norm_parameter_grads", args![grad, x, mean, var]);
            [own(args![grad, x, *sums.first()?, *sums.last()?; mean = mean, var = var]), sums].concat()
        }
        "prim.batch_norm_infer" => {
            [own(args![grad]), s.backward("prim.batch_norm_parameter_grads", args![grad])].concat()
        }
        "prim.channel_sum" => {
            let channels: Shape =
                x.shape().iter().enumerate().map(|(axis, &n)| if axis == 1 { n } else { 1 }).collect();
            vec![grad.with("view", channels).with("expand", x.shape())]
        }
        "prim.layer_norm" => own(args![grad; mean = s.result(1), rstd = s.result(2)]),
        "prim.rms_norm" => own(args![grad; rstd = s.result(1)]),
        "prim.max_pool" | "prim.grid_sample" => own(args![grad]),
        "prim.avg_pool" => own(args![grad, x.shape()]),
        "prim.resize" => own(args![grad, &x.shape()[2..]]),
        "prim.pad" if s.str("mode") == "constant" => {
            let crops: Shape = s.ints("paddings").rchunks(2).flatten().map(|amount| -amount).collect();
            vec![grad.with("constant_pad_nd", crops)]
        }
        "prim.pad" => own(args![grad]),
        "prim.apply_dropout" => s.backward("prim.apply_dropout", args![grad]),
        "prim.embedding" => own(args![grad; num_weights = x.shape()[0]]),
        "aten._softmax" => s.backward("aten._softmax_backward_data", args![grad, with_rows_emptied(s).unwrap_or(y)]),
        "aten._log_softmax" => s.backward("aten._log_softmax_backward_data", args![grad, y]),
        "prim.nll_loss" => own(args![x, grad; total_weight = s.result(1)]),
        "aten.mse_loss" | "aten.smooth_l1_loss" => {
            let of_input = *own(args![grad]).first()?;
            vec![of_input, -of_input]
        }
        "aten.binary_cross_entropy_with_logits" => binary_cross_entropy(s),
        _ => return None,
    })
}

fn matmul<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((left, _, wide), right) = (s.usual(), s.term("right"));
    let (grad, flips_left, flips_right) =
        (wide.cast(left.dtype()), s.flag("transpose_left"), s.flag("transpose_right"));
    let product = |(a, flips_a): (Term, bool), (b, flips_b): (Term, bool)| {
        s.call("prim.matmul", args![a, b, Arg::None, flips_a, flips_b])
    };
    vec![
        if flips_left {
            product((right, flips_right), (grad, true))
        } else {
            product((grad, false), (right, !flips_right))
        },
        if flips_right {
            product((grad, true), (left, flips_left))
        } else {
            product((left, !flips_left), (grad, false))
        },
        wide,
    ]
}

/// A row of a softmax that is all -inf gives NaN, and attention then overwrites it. Such rows have no gradient, and
/// with the overwritten result the backward op gives them zeros, not NaN.
fn with_rows_emptied<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    let (reader, emptied) = s.only_reader().filter(|(reader, _)| reader.op().name() == "aten.where")?;
    let (y, rows) = (s.result(0), s.lift(reader.arg("condition")).shape());
    let takes_whole_rows = shape::with_rank(&rows, y.shape().len())[s.int("dim") as usize] == 1;
    let fills_with_number = s.forward.producer(reader.tensor("self")).family() == Family::Fill;
    (takes_whole_rows && fills_with_number && reader.types[0] == s.types[0]).then_some(emptied)
}

fn binary_cross_entropy<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    const MEAN: i64 = 1;
    let ((x, _, grad), target) = (s.usual(), s.term("target"));
    let weighted = |term: Term<'s>, name| if s.has(name) { term * s.term(name) } else { term };
    let positive = weighted(target, "pos_weight");
    let of_logits =
        if s.has("pos_weight") { (positive - target + 1) * x.apply("sigmoid") } else { x.apply("sigmoid") } - positive;
    let of_target = (-x).apply("log_sigmoid") - weighted(x.apply("log_sigmoid"), "pos_weight");
    let count = if s.int("reduction") == MEAN { shape::numel(&of_logits.shape()) } else { 1 };
    let grad = weighted(grad.scaled((count as f64).recip()), "weight");
    vec![of_logits * grad, of_target * grad]
}
