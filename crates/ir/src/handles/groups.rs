//! The handles of groups of ops that name some of their arguments alike.

/// The ATen ops of each [`Family`](crate::Family). Vendor ops have families too, but other arguments.
pub mod family {
    use crate::handles::declare::prelude::*;
    use crate::{DType, Dialect, Family, Scalar};

    fn is_of(op: Op, family: Family) -> bool {
        op.family() == family && op.dialect() == Dialect::Aten
    }

    groups! {
        Reshape { size: Shape } = |op| is_of(op, Family::Reshape);
        Permute { dims: Shape } = |op| is_of(op, Family::Permute);
        Broadcast { size: Shape } = |op| is_of(op, Family::Broadcast);
        Cast { dtype: DType } = |op| is_of(op, Family::Cast);
        Fill { size: Shape, fill_value: Scalar, dtype: DType } = |op| is_of(op, Family::Fill);
        Reduce { dim: Shape, keepdim: bool } = |op| is_of(op, Family::Reduce);
        Concat { dim: i64 } = |op| is_of(op, Family::Concat);
        MatMul { left: Value, right: Value, bias: Option<Value>, transpose_left: bool, transpose_right: bool }
            = |op| is_of(op, Family::MatMul);
        /// The families that work along one axis, and treat the others alike.
        OnOneAxis { dim: i64 }
            = |op| [Family::AlongAxis, Family::Concat, Family::Slice].into_iter().any(|family| is_of(op, family));
    }
}

/// Other groups of ATen ops.
pub mod group {
    use crate::handles::declare::prelude::*;
    use crate::handles::{aten, prim};
    use crate::{Dialect, Family};

    groups! {
        Arithmetic { self_: Value, other: Arg } perhaps { alpha: f64 }
            = |op| op.is(aten::Add | aten::Sub | aten::Mul | aten::Div);
        Attention {
            query: Value, key: Value, value: Value, bias: Option<Value>, hidden: Option<Value>, empty: Option<Value>,
            dropout_mask: Option<Value>, scale: f64, p: f64, is_causal: bool
        } = |op| op.is(prim::Attention | prim::AttentionBackward);
        Comparison { self_: Arg, other: Arg }
            = |op| op.is(aten::Eq | aten::Ne | aten::Lt | aten::Le | aten::Gt | aten::Ge);
        GridSample { input: Value, interpolation_mode: i64 } = |op| op.is(prim::GridSample | prim::GridSampleBackward);
        PrefersNumber { self_: Value, other: Arg } = Op::prefers_number;
        Norm { input: Value, weight: Value } perhaps { grad_out: Value } = Op::is_norm;
        /// The ops that take a range of an axis, and the one that puts it back.
        Range { dim: i64, start: i64, end: i64, step: i64 }
            = |op| op.is(aten::SliceBackward) || (op.family() == Family::Slice && op.dialect() == Dialect::Aten);
    }
}

/// Groups of vendor ops.
pub mod vendor {
    use crate::handles::ascend;
    use crate::handles::declare::prelude::*;
    use crate::{Dialect, Family, FormatRule, PaddingRule};

    fn is_of(op: Op, family: Family) -> bool {
        op.family() == family && op.dialect() == Dialect::Ascend
    }

    groups! {
        Arithmetic { x1: Option<Value>, x2: Option<Value> }
            = |op| matches!(op.format_rule(), FormatRule::Arithmetic | FormatRule::Division);
        Quotient { x1: Option<Value> } = |op| op.padding_rule() == PaddingRule::Quotient;
        Reduce { axes: Option<Shape>, keep_dims: Option<bool> } = |op| op.format_rule() == FormatRule::Reduce;
        Softmax { axes: Option<Shape> } = |op| op.format_rule() == FormatRule::Softmax;
        LayerNorm {} perhaps { begin_norm_axis: i64, shape_gamma: Shape }
            = |op| op.format_rule() == FormatRule::LayerNorm;
        /// The layer norm's ops that read both its data and its weight.
        WeightedLayerNorm { x: Option<Value>, gamma: Option<Value> }
            = |op| op.is(ascend::LayerNormV3 | ascend::LayerNormXBackpropV3);
        BatchNorm {} perhaps { epsilon: f64 }
            = |op| matches!(op.padding_rule(), PaddingRule::Normalizes | PaddingRule::Rescales);
        MatMul {} perhaps { bias: Arg } = |op| is_of(op, Family::MatMul);
        Convolution {} perhaps { groups: i64 } = |op| is_of(op, Family::Convolution);
    }
}
