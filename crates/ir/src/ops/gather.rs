//! Ops that read elements at positions that a tensor holds.

use super::axes;
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Graph, OpDef, Result, TensorType, Value, Values, args, check, refuse};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.index_select(Tensor self, int dim, Tensor index)",
            |g, call| Ok(selected_type(g, call)),
            |b, call, types| {
                if b.uses_aclnn() {
                    return b.ascend(
                        "aclnnIndexSelect",
                        args![call.operand(), call.arg("index"), call.arg("dim")],
                        &types[0],
                    );
                }
                let args = args![call.operand(), call.arg("index"), [call.int("dim")]; batch_dims = 0];
                b.ascend("GatherV2", args, &types[0])
            },
        )
        .normalized(|b, call| {
            normalize_index_vector(b, call)?;
            axes::without_scalars(b, call, &b.shape(call.operand()))
        })
        .gradients(|s| s.backward("aten.index_add", args![s.x().zeros(); source = s.grad()])),
        OpDef::primitive(
            "aten.gather(Tensor self, int dim, Tensor index, bool sparse_grad=false)",
            |g, call| Ok(g.ty(call.operand()).with_shape(g.shape(call.tensor("index")))),
            |b, call, types| {
                let axis = call.int("dim") as usize;
                let reached = axes::resized(&types[0].shape, axis, b.shape(call.operand())[axis]);
                let x = corner(b, call.operand(), &reached)?;
                match (b.uses_aclnn(), b.has("aclnnGather")) {
                    (false, _) => lower_gather(b, x, call.tensor("index"), axis),
                    (true, true) => b.ascend("aclnnGather", args![x, call.arg("index"), axis], &types[0]),
                    (true, false) => gather_by_selecting(b, x, call.tensor("index"), axis),
                }
            },
        )
        .normalized(normalize_gather)
        .gradients(|s| s.backward("aten.scatter_add", args![s.x().zeros(); src = s.grad()])),
        OpDef::composite("aten.index{Tensor}(Tensor self, Tensor?[] indices)", index),
        OpDef::composite("aten._unsafe_index{Tensor}(Tensor self, Tensor?[] indices)", index),
    ]
}

/// The AI Core gathers from a large tensor only along its last axis, so another trades places with that.
fn lower_gather(b: &mut Builder, x: Value, index: Value, axis: usize) -> Result<Value> {
    let gathered = |b: &Builder, index| [b.ty(x).with_shape(b.shape(index))];
    let last = b.rank(x) - 1;
    if axis != last && !b.runs_on_core("GatherElements", args![x, index; dim = axis], &gathered(b, index)) {
        let (axis, end) = (axis as i64, last as i64);
        let (x, index) = (b.transpose(x, axis, end)?, b.transpose(index, axis, end)?);
        if b.runs_on_core("GatherElements", args![x, index; dim = last], &gathered(b, index)) {
            let picked = lower_gather(b, x, index, last)?;
            return b.transpose(picked, axis, end);
        }
    }
    b.ascend("GatherElements", args![x, index; dim = axis], &gathered(b, index)[0])
}

/// Picks from the flattened `x`, which is as large as `index` along every other axis. An index that is out of range
/// gives a position that is too.
fn gather_by_selecting(b: &mut Builder, x: Value, index: Value, axis: usize) -> Result<Value> {
    let ([outer, size, inner], result) = (axes::around(&b.shape(x), axis), b.shape(index));
    let index = b.reshape(index, axes::around(&result, axis))?;
    let index = b.cast(index, DType::I64)?;
    let (rows, columns) = (b.op("aten.arange", args![outer])?, b.op("aten.arange", args![inner])?);
    let rows = b.reshape(rows, [outer, 1, 1])?;
    let starts = b.op("aten.add", args![columns, rows, size * inner])?;
    let positions = b.op("aten.add", args![starts, index, inner])?;
    let nearest = b.op("aten.clamp", args![index, 0, size - 1])?;
    let is_stray = b.op("aten.ne", args![index, nearest])?;
    let positions = b.op("aten.masked_fill", args![positions, is_stray, outer * size * inner])?;
    let (flat, positions) = (b.reshape(x, [-1])?, b.reshape(positions, [-1])?);
    let picked = b.op("aten.index_select", args![flat, 0, positions])?;
    b.reshape(picked, result)
}

/// The type of the slices that a call's vector `index` names along `dim`.
pub(super) fn selected_type(g: &Graph, call: &Call) -> TensorType {
    let ty = g.ty(call.operand());
    ty.with_shape(axes::resized(&ty.shape, call.int("dim") as usize, g.ty(call.tensor("index")).numel()))
}

fn check_integers(g: &Graph, name: &str, index: Value) -> Result<()> {
    check!(matches!(g.dtype(index), DType::I32 | DType::I64), name, "must hold int32 or int64, not {}", g.dtype(index));
    Ok(())
}

/// Wraps `dim`, and makes `index` a vector.
pub(super) fn normalize_index_vector(b: &mut Builder, call: &mut Call) -> Result<()> {
    let (axis, index) = (axes::wrap_dim(b, call)?, call.tensor("index"));
    check_integers(b, "index", index)?;
    check!(b.rank(index) <= 1, "index", "must have at most one axis, but is {}", b.ty(index));
    let has_target = b.ty(index).numel() == 0 || b.shape(call.operand()).get(axis) != Some(&0);
    check!(has_target, "index", "points into an axis of size 0");
    call.set("index", axes::at_least_1d(b, index)?)
}

/// Wraps `dim`, and checks an `index` that holds a position along it for each element.
pub(super) fn normalize_element_index(b: &Builder, call: &mut Call) -> Result<()> {
    let (axis, index) = (axes::wrap_dim(b, call)?, call.tensor("index"));
    let [whole, own] = [call.operand(), index].map(|x| shape::with_rank(&b.shape(x), 1));
    let is_inside = |other: usize| if other == axis { whole[axis] > 0 } else { own[other] <= whole[other] };
    let fits = own.len() == whole.len() && (0..own.len()).all(is_inside);
    check!(fits, "index", "has shape {own:?}, which does not fit in {whole:?} outside axis {axis}");
    check_integers(b, "index", index)
}

fn normalize_gather(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let result = b.shape(call.tensor("index"));
    if result.contains(&0) {
        return Ok(Some(b.full(result, 0, b.dtype(call.operand()))?.into()));
    }
    normalize_element_index(b, call)?;
    axes::without_scalars(b, call, &result)
}

/// The part of `x` that has `shape` and starts at its first element.
pub(super) fn corner(b: &mut Builder, x: Value, shape: &[i64]) -> Result<Value> {
    shape.iter().enumerate().try_fold(x, |x, (axis, &size)| b.slice(x, axis, 0, size))
}

/// Advanced indexing as one vector of positions along one axis, into which the indexed axes are merged.
pub(super) struct Selection {
    /// The order that makes the indexed axes neighbours.
    pub order: Shape,
    /// The tensor in that order, with those axes merged.
    pub table: Value,
    pub axis: usize,
    pub positions: Value,
    /// The shape of what is selected.
    pub shape: Shape,
}

impl Selection {
    pub fn new(b: &mut Builder, x: Value, indices: &[Option<Value>]) -> Result<Self> {
        let whole = b.shape(x);
        check!(indices.len() <= whole.len(), "indices", "has {} entries for {}", indices.len(), b.ty(x));
        let given: Vec<_> = indices.iter().enumerate().filter_map(|(axis, index)| Some((axis, (*index)?))).collect();
        check!(!given.is_empty(), "indices", "must hold a tensor");
        let are_neighbours = given.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0);
        let axis = if are_neighbours { given[0].0 } else { 0 };
        let mut order: Shape = (0..whole.len() as i64).collect();
        if !are_neighbours {
            order.sort_by_key(|&axis| indices.get(axis as usize).is_none_or(Option::is_none));
        }
        let ordered = shape::permuted(&whole, &order);
        let (before, after) = (&ordered[..axis], &ordered[axis + given.len()..]);

        let merged = shape::numel(&ordered[axis..axis + given.len()]);
        let sized: Vec<_> = given.iter().map(|&(axis, index)| (index, whole[axis])).collect();
        let (positions, table) = (merged_positions(b, &sized, merged)?, b.permute(x, &order)?);
        Ok(Self {
            table: b.reshape(table, [before, &[merged], after].concat())?,
            shape: [before, &b.shape(positions), after].concat().into(),
            positions: b.reshape(positions, [b.ty(positions).numel()])?,
            axis,
            order,
        })
    }
}

/// The positions in one axis of size `merged` that stand for some indices, each given with the size of its own axis.
///
/// An index that is out of range gives a position that is too, and so never an element of a neighbouring row.
fn merged_positions(b: &mut Builder, indices: &[(Value, i64)], merged: i64) -> Result<Value> {
    let mut common = Shape::new();
    for &(index, _) in indices {
        if matches!(b.dtype(index), DType::Bool | DType::U8) {
            refuse!("indexing by a mask gives a shape that depends on the data; use torch.where or masked_fill");
        }
        check_integers(b, "indices", index)?;
        common = shape::broadcast("indices", &common, &b.shape(index))?;
    }
    if let [(index, size)] = *indices {
        return wrapped(b, index, size);
    }
    let is_narrow = merged <= i32::MAX.into() && indices.iter().all(|&(index, _)| b.dtype(index) == DType::I32);
    let dtype = if is_narrow { DType::I32 } else { DType::I64 };
    let (mut positions, mut is_stray) = (None, None);
    for &(index, size) in indices {
        let index = b.cast(index, dtype)?;
        let column = wrapped(b, index, size)?;
        let nearest = b.op("aten.clamp", args![column, 0, size - 1])?;
        let is_outside = b.op("aten.ne", args![column, nearest])?;
        is_stray = Some(is_stray.map_or(Ok(is_outside), |other| b.op("aten.bitwise_or", args![is_outside, other]))?);
        positions = Some(positions.map_or(Ok(column), |row| b.op("aten.add", args![column, row, size]))?);
    }
    b.op("aten.masked_fill", args![positions, is_stray, merged])
}

/// `index` with negative positions counted from `size`.
fn wrapped(b: &mut Builder, index: Value, size: i64) -> Result<Value> {
    let (is_negative, from_end) = (b.op("aten.lt", args![index, 0])?, b.add(index, size)?);
    b.op("aten.where", args![is_negative, from_end, index])
}

fn index(b: &mut Builder, call: &Call) -> Result<Value> {
    let selection = Selection::new(b, call.operand(), &call.indices("indices"))?;
    let slices = b.op("aten.index_select", args![selection.table, selection.axis, selection.positions])?;
    b.reshape(slices, selection.shape)
}
