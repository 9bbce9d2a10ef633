//! Keeps the rows between two matrix products as one matrix.
//!
//! PyTorch views a linear layer's `[B*S, H]` result as `[B, S, H]`, and the next layer views it back. That is free only in
//! the plain format, so the ops between them, which treat all rows alike, run on the matrix instead.

use jumar_ir::handles::{family, group, prim};
use jumar_ir::{Builder, Call, Dialect, Family, Graph, Result, Shape, Target, Value, Values, shape};
use rustc_hash::FxHashSet;

use crate::optimize::peephole::operand_of;

pub(crate) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    // Generated kernels follow views at no cost, on chips whose matrices are plain.
    if target.has_kernels() {
        return Ok(graph.clone());
    }
    // The nodes that give a product, or rows computed from one.
    let mut matrices = FxHashSet::default();
    graph.rewrite(|b, id, call| {
        if call.op().dialect() != Dialect::Aten {
            return Ok(None);
        }
        if let Some(view) = call.view(family::Reshape) {
            return Ok(Some(reshape(b, view.operand(), &view.size())?.into()));
        }
        let is_matrix = |x: Value| b.producer(x).family() == Family::MatMul || matrices.contains(&x.node());
        if call.operands().any(|operand| b.rank(operand) == 2 && is_matrix(operand)) {
            let results = b.emit(call.clone(), graph.node(id).types.clone())?;
            matrices.extend(results.first().map(|result| result.node()));
            return Ok(Some(results));
        }
        let splits_rows = |&viewed: &Value| {
            let last = |x: Value| b.ty(x).shape.last();
            b.rank(viewed) > 2
                && before_view(b, viewed).is_some_and(|x| b.rank(x) == 2 && is_matrix(x) && last(x) == last(viewed))
        };
        let Some(viewed) = call.operands().find(splits_rows) else { return Ok(None) };
        let leading = Shape::from(&b.ty(viewed).shape[..b.rank(viewed) - 1]);
        let Some(results) = on_rows(b, call, &leading)? else { return Ok(None) };
        matrices.insert(results[0].node());
        let restored = results.iter().zip(&graph.node(id).types).map(|(&result, ty)| b.reshape(result, &ty.shape));
        Ok(Some(restored.collect::<Result<_>>()?))
    })
}

fn before_view(graph: &Graph, value: Value) -> Option<Value> {
    operand_of(graph, value, family::Reshape)
}

fn reshape(b: &mut Builder, x: Value, shape: &[i64]) -> Result<Value> {
    let source = before_view(b, x).filter(|&source| b.ty(source).format == b.ty(x).format);
    b.reshape(source.unwrap_or(x), shape)
}

/// The results of `call` with the `leading` axes of its operands merged, if it treats those axes alike.
fn on_rows(b: &mut Builder, call: &Call, leading: &[i64]) -> Result<Option<Values>> {
    let broadcasts = call.op().family() != Family::AlongAxis;
    let as_rows = |shape: &[i64]| match shape.split_last() {
        Some((&last, rest)) if rest == leading => Some(Shape::from_slice(&[shape::numel(leading), last])),
        Some((&last, rest)) if broadcasts && rest.len() <= leading.len() && shape::numel(rest) == 1 => {
            Some(Shape::from_slice(&[last]))
        }
        Some(_) => None,
        None => Some(Shape::new()),
    };
    let shapes: Option<Vec<_>> = call.operands().map(|operand| as_rows(&b.ty(operand).shape)).collect();
    let (Some(shapes), Some(mut call)) = (shapes, with_merged_axes(b, call, leading.len() as i64)?) else {
        return Ok(None);
    };
    for (operand, shape) in call.operands_mut().zip(&shapes) {
        *operand = reshape(b, *operand, shape)?;
    }
    b.apply(call).map(Some)
}

/// `call` with arguments for a matrix whose rows are the axes before `last`.
fn with_merged_axes(graph: &Graph, call: &Call, last: i64) -> Result<Option<Call>> {
    if let Some(op) = call.view(family::OnOneAxis) {
        return (op.dim() == last).then(|| op.with(family::OnOneAxis::dim, 1).map(Call::from)).transpose();
    }
    if let Some(reduce) = call.view(family::Reduce) {
        let axis = match reduce.dim() {
            axes if axes[..] == [last] => 1,
            axes if axes.iter().copied().eq(0..last) => 0,
            _ => return Ok(None),
        };
        return Ok(Some(reduce.with(family::Reduce::dim, [axis])?.into()));
    }
    let names_no_axis = matches!(call.op().family(), Family::Elementwise | Family::Cast) || call.is(prim::ApplyDropout);
    let normalizes_rows = call.view(group::Norm).is_some_and(|norm| graph.rank(norm.weight()) == 1);
    Ok((names_no_axis || normalizes_rows).then(|| call.clone()))
}
