//! The gradients of ops that move, reduce, index or order elements.

use jumar_ir::{Shape, args, shape};

use super::site::{Gradients, Site, Term};

pub(super) fn rule<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    let of_first = moved(s).or_else(|| reduced(s)).or_else(|| ordered(s));
    of_first.map(|gradient| vec![gradient]).or_else(|| of_several(s))
}

fn moved<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    let (x, _, grad) = s.usual();
    Some(match s.op().name() {
        // The walk sums and casts every gradient to the type of its value.
        "aten.expand" | "aten._to_copy" => grad,
        "aten.view" => grad.with("view", x.shape()),
        "aten.permute" => grad.with("permute", shape::inverse(&s.ints("dims"))),
        "aten.flip" => grad.with("flip", s.arg("dims")),
        "aten.tril" | "aten.triu" => s.call(s.op().name(), args![grad, s.arg("diagonal")]),
        "aten.slice" => *s.backward("aten.slice_backward", args![grad, x.shape()]).first()?,
        "aten.split_with_sizes" => {
            let parts: Vec<_> = (0..s.types.len()).filter_map(|part| s.gradient(part).value()).collect();
            s.call("aten.cat", args![parts, s.arg("dim")])
        }
        "aten.repeat" => s.ints("repeats").iter().enumerate().fold(grad, |grad, (axis, &times)| {
            let (mut copies, mut folded) = (grad.shape(), grad.shape());
            folded[axis] = x.shape()[axis];
            copies.insert(axis + 1, folded[axis]);
            copies[axis] = times;
            grad.with("view", copies).sum(&[axis as i64]).with("view", folded)
        }),
        "aten.as_strided" => {
            let flat = x.with("view", [-1]);
            let numbered = s.call("aten.arange", args![shape::numel(&x.shape())]);
            let positions = s.backward("aten.as_strided", args![numbered]).first()?.with("view", [-1]);
            s.call("aten.index_add", args![flat.zeros(), 0, positions, grad.with("view", [-1])]).with("view", x.shape())
        }
        _ => return None,
    })
}

fn reduced<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    if s.family() != jumar_ir::Family::Reduce {
        return None;
    }
    let ((x, y, grad), axes) = (s.usual(), s.ints("dim"));
    let kept: Shape = shape::reduced(&x.shape(), &axes, true);
    let (y, grad) = (y.with("view", &kept), grad.with("view", &kept));
    Some(match s.op().name() {
        "aten.sum.dim_IntList" => grad.with("expand", x.shape()),
        "aten.mean.dim" => (grad / shape::numel(&shape::permuted(&x.shape(), &axes))).with("expand", x.shape()),
        "aten.amax" | "aten.amin" => {
            let is_extreme = x.with("eq", y).cast(x.dtype());
            grad / is_extreme.sum(&axes) * is_extreme
        }
        "aten.prod.dim_int" => {
            let factor = Factor::new(x);
            let product = s.call("aten.prod.dim_int", args![factor.nonzero, &axes, true]);
            factor.gradient(grad * product, factor.is_zero.sum(&axes))
        }
        _ => return None,
    })
}

fn ordered<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    let (x, y, grad) = s.usual();
    let dim = &s.has("dim").then(|| s.arg("dim"))?;
    let sum_of_later = |terms: Term<'s>| terms.with("flip", dim).with("cumsum", dim).with("flip", dim);
    Some(match s.op().name() {
        "aten.max.dim" | "aten.min.dim" | "aten.sort" | "aten.topk" => {
            s.call("aten.scatter", args![x.zeros(), dim, s.result(1), grad])
        }
        "aten.cummax" | "aten.cummin" => s.call("aten.scatter_add", args![x.zeros(), dim, s.result(1), grad]),
        "aten.cumsum" => sum_of_later(grad),
        "aten.cumprod" => {
            let is_zero = x.with("eq", 0);
            let is_first_zero = is_zero & is_zero.cast(jumar_ir::DType::F32).with("cumsum", dim).with("eq", 1);
            let at_first_zero = sum_of_later(grad * is_first_zero.select(1, x).with("cumprod", dim));
            is_zero.select(is_first_zero.select(at_first_zero, 0), sum_of_later(grad * y) / x)
        }
        _ => return None,
    })
}

fn of_several<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    let (x, _, grad) = s.usual();
    let at_index = |op: &str, into: Term<'s>, values| s.call(op, args![into, s.arg("dim"), s.arg("index"), values]);
    let selected = || s.call("aten.index_select", args![grad, s.arg("dim"), s.arg("index")]);
    Some(match s.op().name() {
        "aten.cat" => {
            let axis = s.int("dim") as usize;
            let sizes: Shape = s.operands().map(|part| s.lift(part).shape()[axis]).collect();
            s.call_many("aten.split_with_sizes", args![grad, sizes, axis])
        }
        "aten.slice_backward" => s.backward("aten.slice", args![grad]),
        "aten.index_select" => vec![at_index("aten.index_add", x.zeros(), grad)],
        "aten.gather" => vec![at_index("aten.scatter_add", x.zeros(), grad)],
        "aten.index_add" => vec![grad, s.none(), selected().scaled(s.float("alpha"))],
        "aten.index_copy" => vec![at_index("aten.index_copy", grad, s.term("source").zeros()), s.none(), selected()],
        "aten.scatter" => scatter(s),
        "prim.bernoulli" => vec![s.none(), grad.zeros()],
        _ => return None,
    })
}

fn scatter<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, y, grad), src, dim, index) = (s.usual(), s.term("src"), &s.arg("dim"), &s.arg("index"));
    let gather = |from: Term<'s>| s.call("aten.gather", args![from, dim, index]);
    let combine = |into: Term<'s>, values: Term<'s>, how: Option<&str>| {
        s.call("aten.scatter", args![into, dim, index, values, how])
    };
    let [of_self, of_src] = match s.optional("reduce", |call, name| call.str(name)) {
        None => [combine(grad, s.lift(0), None), gather(grad)],
        Some("add") => [grad, gather(grad)],
        Some("multiply") => {
            let (own, sent) = (Factor::new(x), Factor::new(src));
            let scaled = grad * combine(own.nonzero, sent.nonzero, Some("multiply"));
            let zeros = combine(own.is_zero, sent.is_zero, Some("add"));
            [own.gradient(scaled, zeros), sent.gradient(gather(scaled), gather(zeros))]
        }
        Some(_extreme) => {
            let [own, sent] = [x.with("eq", y), src.with("eq", gather(y))].map(|wins| wins.cast(x.dtype()));
            let share = grad / combine(own, sent, Some("add"));
            [share * own, gather(share) * sent]
        }
    };
    vec![of_self, s.none(), of_src]
}

/// A factor of a product, with its zeros set apart so that nothing is divided by them.
struct Factor<'s> {
    is_zero: Term<'s>,
    nonzero: Term<'s>,
}

impl<'s> Factor<'s> {
    fn new(x: Term<'s>) -> Self {
        let is_zero = x.with("eq", 0).cast(x.dtype());
        Self { is_zero, nonzero: x + is_zero }
    }

    /// `scaled` is the product's gradient times all its nonzero factors, and `zeros` counts the others.
    fn gradient(&self, scaled: Term<'s>, zeros: Term<'s>) -> Term<'s> {
        zeros.with("eq", self.is_zero).select(scaled / self.nonzero, 0)
    }
}
