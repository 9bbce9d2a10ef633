//! Matrix products.

use super::prelude::*;

/// The attributes that say whether each operand is transposed.
type Flags = [&'static str; 2];

const TRANSPOSES: Flags = ["transpose_x1", "transpose_x2"];
const ADJOINTS: Flags = ["adj_x1", "adj_x2"];

pub(super) fn definitions() -> Vec<VendorOp> {
    let on_cube = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).family(Family::MatMul).formats(FormatRule::MatMul, PaddingRule::MatMul)
    };
    vec![
        on_cube("MatMulV2", |c| c.ranked("x1", 2).and(c.ranked("x2", 2)).and(with_bias(c, TRANSPOSES)))
            .cube_work(|c| work(c, TRANSPOSES))
            .sample_any("aten.mm(%matrix, %matrix2)")
            .sample("aten.addmm(%row, %matrix, %matrix2)")
            .sample("%product = aten.mm(%matrix, %matrix2); aten._to_copy(%product, f32)"),
        on_cube("BatchMatMul", |c| gives([&product(c, ADJOINTS)?]))
            .cube_work(|c| work(c, ADJOINTS))
            .sample("aten.bmm(%batch, %batch)")
            .sample("%product = aten.bmm(%batch, %batch); aten._to_copy(%product, f32)"),
        on_cube("BatchMatMulV2", |c| with_bias(c, ADJOINTS))
            .cube_work(|c| work(c, ADJOINTS))
            .sample("%bias = aten.slice(%row, 0, 0, 20); prim.matmul(%batch, %batch, %bias, transpose_right=true)"),
    ]
}

/// The batch axes, rows and columns of an operand, once it is transposed.
fn matrices<'c>(c: &Command<'c>, name: &str, flag: &str) -> Result<(&'c [i64], i64, i64)> {
    let shape = c.at_least(name, 2)?;
    let (batch, edges) = shape.split_at(shape.len() - 2);
    let flipped = usize::from(c.flag_or(flag, false));
    Ok((batch, edges[flipped], edges[1 - flipped]))
}

fn product(c: &Command, [first, second]: Flags) -> Result<Shape> {
    let (left_batch, rows, depth) = matrices(c, "x1", first)?;
    let (right_batch, right_depth, columns) = matrices(c, "x2", second)?;
    check!(depth == right_depth, "x2", "must have {depth} rows, as `x1` has columns, not {right_depth}");
    let mut result = shape::broadcast("x2", left_batch, right_batch)?;
    result.extend([rows, columns]);
    Ok(result)
}

fn with_bias(c: &Command, flags: Flags) -> Result<Shapes> {
    let result = product(c, flags)?;
    c.require_elements(&["bias"], result[result.len() - 1])?;
    gives([&result])
}

fn work(c: &Command, [first, _]: Flags) -> Option<CubeWork> {
    let (_, _, depth) = matrices(c, "x1", first).ok()?;
    Some(CubeWork { sums: c.results[0].numel(), products_in_each: depth })
}
