//! Vendor ops that stored graphs hold, but that a device refuses or runs wrongly as they stand.

use jumar_ir::handles::{Draft, ascend, prim, vendor};
use jumar_ir::{Builder, Call, DType, Format, Graph, Interface, Node, Op, Result, Target, Types, Values, shape};

use crate::toolbox::conversion::convert;

/// Results for `node`, whose operands are now those of `call`, if it must be issued another way.
pub(super) fn reissue(b: &mut Builder, node: &Node, call: &Call, target: &Target) -> Result<Option<Values>> {
    let primitive = primitive_for(node, target);
    if primitive.is_none() && !may_round_its_statistics(b, call) {
        return Ok(None);
    }
    b.lower_for(*target);
    b.prefer(Interface::Aclop);
    let mut call = call.clone();
    for operand in call.operands_mut() {
        *operand = convert(b, *operand, Format::Plain)?;
    }
    let results = match primitive {
        Some(op) => b.make_all(Draft::new(op, call.args().collect()))?,
        None => in_rows(b, call, &node.types)?,
    };
    let restated = results.into_iter().zip(&node.types).map(|(result, ty)| {
        let result = b.reshape(result, &ty.shape)?;
        convert(b, result, ty.format)
    });
    restated.collect::<Result<_>>().map(Some)
}

/// The op that takes the same arguments as `node`, and whose lowering is to replace it.
fn primitive_for(node: &Node, target: &Target) -> Option<Op> {
    if node.is(ascend::ReluV2) {
        let gives_mask = node.types.len() == 2;
        gives_mask.then(|| prim::ReluWithMask.into())
    } else if node.is(ascend::ReluGradV2) {
        Some(prim::ReluWithMaskBackward.into())
    } else if node.is(ascend::LayerNormGradV3) {
        let must_split = !target.chip.capabilities().has_whole_layer_norm_gradient;
        (must_split && node.types.iter().all(|ty| ty.dtype == DType::F32)).then(|| prim::LayerNormBackward.into())
    } else {
        None
    }
}

/// Whether a layer norm along the last axis has parameters wider than its data, and rows that fill whole tiles.
fn may_round_its_statistics(graph: &Graph, call: &Call) -> bool {
    let Some((x, gamma)) = call.view(vendor::WeightedLayerNorm).and_then(|norm| norm.x().zip(norm.gamma())) else {
        return false;
    };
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
    if let Some(mut norm) = call.view_mut(ascend::LayerNormV3) {
        norm.set(ascend::LayerNormV3::begin_norm_axis, 2)?;
        norm.set(ascend::LayerNormV3::begin_params_axis, 2)?;
    }
    b.emit(call, types.iter().map(|ty| ty.with_shape(as_rows(&ty.shape))).collect::<Types>())
}
