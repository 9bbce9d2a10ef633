//! Vendor ops that stored graphs hold, but that a device refuses or runs wrongly as they stand.

use jumar_ir::{Args, Builder, Call, DType, Format, Graph, Node, Result, Target, Types, Values, shape};

use crate::layout::formats::convert;

/// Results for `node`, whose operands are now those of `call`, if it must be issued another way.
pub(crate) fn reissue(b: &mut Builder, node: &Node, call: &Call, target: &Target) -> Result<Option<Values>> {
    let must_split = !target.chip.capabilities().has_whole_layer_norm_gradient;
    let primitive = match call.op().op_type() {
        "ReluV2" if node.types.len() == 2 => Some("prim.relu_with_mask"),
        "ReluGradV2" => Some("prim.relu_with_mask_backward"),
        "LayerNormGradV3" if must_split && node.types.iter().all(|ty| ty.dtype == DType::F32) => {
            Some("prim.layer_norm_backward")
        }
        "LayerNormV3" | "LayerNormXBackpropV3" if may_round_its_statistics(b, call) => None,
        _ => return Ok(None),
    };
    b.lower_for(*target);
    let mut call = call.clone();
    for operand in call.operands_mut() {
        *operand = convert(b, *operand, Format::Plain)?;
    }
    let results = match primitive {
        Some(name) => b.call(name, Args::new(call.args().collect(), vec![]))?,
        None => in_rows(b, call, &node.types)?,
    };
    let restated = results.into_iter().zip(&node.types).map(|(result, ty)| {
        let result = b.reshape(result, &ty.shape)?;
        convert(b, result, ty.format)
    });
    restated.collect::<Result<_>>().map(Some)
}

/// Whether a layer norm along the last axis has parameters wider than its data, and rows that fill whole tiles.
fn may_round_its_statistics(graph: &Graph, call: &Call) -> bool {
    let (Some(x), Some(gamma)) = (call.arg("x").as_value(), call.arg("gamma").as_value()) else { return false };
    let fills_tiles = matches!(graph.shape(x)[..], [.., rows, _] if rows % 16 == 0);
    fills_tiles && graph.rank(gamma) == 1 && graph.dtype(x) != graph.dtype(gamma)
}

/// Issues a layer norm's op on `[rows, 1, H]`.
fn in_rows(b: &mut Builder, mut call: Call, types: &Types) -> Result<Values> {
    let as_rows = |shape: &[i64]| match shape {
        [rows @ .., last] if !rows.is_empty() => vec![shape::numel(rows), 1, *last],
        _ => shape.to_vec(),
    };
    for operand in call.operands_mut() {
        *operand = b.reshape(*operand, as_rows(&b.shape(*operand)))?;
    }
    if call.op().op_type() == "LayerNormV3" {
        call.set("begin_norm_axis", 2)?;
        call.set("begin_params_axis", 2)?;
    }
    b.emit(call, types.iter().map(|ty| ty.with_shape(as_rows(&ty.shape))).collect::<Types>())
}
