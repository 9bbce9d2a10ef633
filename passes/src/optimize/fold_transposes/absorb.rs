//! The rules that are always a gain.

use jumar_ir::handles::family::MatMul;
use jumar_ir::handles::{Key, family};
use jumar_ir::{Call, Family, Graph, Result, Shape, Target, Value, shape};

use crate::optimize::peephole::{self, Peephole, Rule, need};
use crate::optimize::simplify::{merge_views, merge_views_across_cast};

/// Each operand of a product, with the flag that transposes it.
const OPERANDS: [(Key<MatMul, Value>, Key<MatMul, bool>); 2] =
    [(MatMul::left, MatMul::transpose_left), (MatMul::right, MatMul::transpose_right)];

pub(super) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    peephole::sweep(graph, target, |family| -> &'static [Rule] {
        match family {
            Family::Permute => &[compose, as_reshape, below_batch_view, into_product],
            Family::Reshape => &[merge_views, merge_views_across_cast],
            Family::MatMul => &[into_flags, unmerge_batches],
            _ => &[],
        }
    })
}

/// The order that swaps the last two axes.
pub(super) fn matrix_swap(rank: usize) -> Shape {
    let mut order: Shape = (0..rank as i64).collect();
    order.swap(rank - 2, rank - 1);
    order
}

/// Whether the last axis becomes the last but one, so that swapping the two afterwards leaves rows whole.
fn turns_matrices(order: &[i64]) -> bool {
    order.len() >= 2 && order[order.len() - 2] == order.len() as i64 - 1
}

/// The operand of a view that regroups only batch axes.
fn before_batch_view(p: &Peephole, value: Value) -> Option<Value> {
    let source = p.made_by(value, family::Reshape)?.operand();
    (p.ty(source).shape.last_chunk::<2>()? == p.ty(value).shape.last_chunk::<2>()?).then_some(source)
}

/// `permute(permute(x, p), q) = permute(x, p·q)`
fn compose(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let inner = need!(p.made_by(call.operand(), family::Permute));
    p.permute(inner.operand(), &shape::permuted(&inner.dims(), &need!(call.view(family::Permute)).dims())).map(Some)
}

/// `permute(x) = view(x)` if only axes of size 1 move.
fn as_reshape(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (from, order) = (p.shape(call.operand()), need!(call.view(family::Permute)).dims());
    need!(if shape::keeps_element_order(&from, &order));
    p.reshape(call.operand(), &shape::permuted(&from, &order)).map(Some)
}

/// `view(x)ᵀ = view(xᵀ)` if the view regroups only batch axes, and `x` is a product or a permutation, which takes the swap.
fn below_batch_view(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (viewed, order) = (call.operand(), need!(call.view(family::Permute)).dims());
    let source = need!(before_batch_view(p, viewed));
    need!(if order == matrix_swap(order.len()) && p.is_private(source));
    need!(if matches!(p.producer(source).family(), Family::MatMul | Family::Permute));
    let (swap, result) = (matrix_swap(p.rank(source)), shape::permuted(&p.shape(viewed), &order));
    let swapped = p.permute(source, &swap)?;
    p.reshape(swapped, &result).map(Some)
}

/// `(a b)ᵀ = bᵀ aᵀ`, which leaves at most a permutation that keeps rows whole.
fn into_product(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let (product, order) = (need!(p.made_by(call.operand(), MatMul)), need!(call.view(family::Permute)).dims());
    let swap = matrix_swap(order.len());
    need!(if order.last() == swap.last() && product.bias().is_none() && p.is_private(call.operand()));
    let mut swapped = product.clone();
    for ((operand, flag), (other, other_flag)) in OPERANDS.into_iter().zip(OPERANDS.into_iter().rev()) {
        swapped.set(operand, product.get(other))?;
        swapped.set(flag, !product.get(other_flag))?;
    }
    let swapped = p.apply(swapped)?;
    p.permute(swapped, &shape::permuted(&swap, &order)).map(Some)
}

/// `matmul(aᵀ, b) = matmul(a, b, transpose_left)`, and likewise on the right.
fn into_flags(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let product = need!(call.view(MatMul));
    for (side, flag) in OPERANDS {
        let operand = product.get(side);
        let turned = before_batch_view(p, operand).unwrap_or(operand);
        let Some(order) = p.made_by(turned, family::Permute).map(|permute| permute.dims()) else { continue };
        if !turns_matrices(&order) {
            continue;
        }
        let shape = shape::permuted(&p.shape(operand), &matrix_swap(p.rank(operand)));
        let unturned = p.permute(turned, &matrix_swap(order.len()))?;
        let unturned = p.reshape(unturned, &shape)?;
        return p.apply(product.with(side, unturned)?.with(flag, !product.get(flag))?).map(Some);
    }
    Ok(None)
}

/// `matmul(view(a), view(b)) = view(matmul(a, b))` if the views merge the same batch axes, as they do around `bmm`.
fn unmerge_batches(p: &mut Peephole, call: &Call) -> Result<Option<Value>> {
    let batch = |value| Shape::from(&p.ty(value).shape[..p.rank(value) - 2]);
    let product = need!(call.view(MatMul));
    let (left, right) = (product.left(), product.right());
    let (whole_left, whole_right) = (need!(before_batch_view(p, left)), need!(before_batch_view(p, right)));
    let mut merged = batch(left);
    need!(if merged == batch(right) && batch(whole_left) == batch(whole_right) && p.rank(whole_left) > p.rank(left));
    let product = p.apply(product.with(MatMul::left, whole_left)?.with(MatMul::right, whole_right)?)?;
    merged.extend_from_slice(&p.ty(product).shape[p.rank(product) - 2..]);
    p.reshape(product, &merged).map(Some)
}
