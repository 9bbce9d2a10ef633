//! Keeps the rows between two matrix products as one matrix.
//!
//! PyTorch views a linear layer's `[B*S, H]` result as `[B, S, H]`, and the next layer views it back. That is free only in
//! the plain format, so the ops between them, which treat all rows alike, run on the matrix instead.

use jumar_ir::{Builder, Call, Dialect, Family, Graph, Result, Shape, Target, Value, Values, shape};
use rustc_hash::FxHashSet;

use crate::optimize::peephole::operand_of;

pub(crate) fn run(graph: &Graph, _: &Target) -> crate::Result<Graph> {
    // The nodes that give a product, or rows computed from one.
    let mut matrices = FxHashSet::default();
    graph.rewrite(|b, id, call| {
        if call.op().dialect() != Dialect::Aten {
            return Ok(None);
        }
        if call.op().family() == Family::Reshape {
            return Ok(Some(reshape(b, call.operand(), &call.ints("size"))?.into()));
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
    operand_of(graph, value, Family::Reshape)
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
    let mut merged = call.clone();
    match call.op().family() {
        Family::Elementwise | Family::Cast => {}
        Family::AlongAxis | Family::Concat | Family::Slice if call.int("dim") == last => merged.set("dim", 1)?,
        Family::Reduce if call.ints("dim")[..] == [last] => merged.set("dim", [1])?,
        Family::Reduce if call.ints("dim").into_iter().eq(0..last) => merged.set("dim", [0])?,
        _ if call.op().name() == "prim.apply_dropout" => {}
        _ if call.op().is_norm() && graph.rank(call.tensor("weight")) == 1 => {}
        _ => return Ok(None),
    }
    Ok(Some(merged))
}
