//! The handles of single ops. An op is listed only if code names it, with the arguments that the code reads or sets.

pub mod core {
    use crate::Literal;
    use crate::handles::declare::prelude::*;

    ops! {
        Constant = "constant" { value: Literal };
        Reinterpret = "reinterpret" { offset: i64 };
        Strided = "strided" { strides: Shape, offset: i64 };
    }
}

pub mod aten {
    use crate::handles::declare::prelude::*;

    ops! {
        Abs = "aten.abs";
        Add = "aten.add" { self_: Value, other: Arg, alpha: f64 };
        All = "aten.all";
        Amax = "aten.amax";
        Amin = "aten.amin";
        Arange = "aten.arange.start_step" { start: f64, step: f64 };
        BitwiseAnd = "aten.bitwise_and";
        BitwiseNot = "aten.bitwise_not";
        BitwiseOr = "aten.bitwise_or";
        Cat = "aten.cat";
        Clamp = "aten.clamp";
        ClampMax = "aten.clamp_max";
        ConstantPadNd = "aten.constant_pad_nd";
        Div = "aten.div" { self_: Value, other: Arg };
        Eq = "aten.eq";
        Exp = "aten.exp";
        Expand = "aten.expand";
        Full = "aten.full" { fill_value: f64 };
        Ge = "aten.ge";
        Gelu = "aten.gelu";
        GeluBackward = "aten.gelu_backward";
        Gt = "aten.gt" { other: Option<f64> };
        Hardtanh = "aten.hardtanh" { min_val: f64, max_val: f64 };
        HardtanhBackward = "aten.hardtanh_backward" { grad_output: Value, self_: Value, min_val: f64, max_val: f64 };
        Le = "aten.le";
        Log = "aten.log";
        LogSoftmax = "aten._log_softmax" { dim: i64 };
        LogSoftmaxBackwardData = "aten._log_softmax_backward_data";
        Lt = "aten.lt";
        MaskedFill = "aten.masked_fill";
        MeanDim = "aten.mean.dim";
        Mul = "aten.mul" { self_: Value, other: Arg };
        Ne = "aten.ne";
        Neg = "aten.neg";
        Permute = "aten.permute" { dims: Shape };
        Pow = "aten.pow" { exponent: Option<f64> };
        Reciprocal = "aten.reciprocal";
        Relu = "aten.relu";
        Rsqrt = "aten.rsqrt";
        Rsub = "aten.rsub";
        Silu = "aten.silu";
        SiluBackward = "aten.silu_backward";
        Slice = "aten.slice";
        SliceBackward = "aten.slice_backward" { input_sizes: Shape, dim: i64, start: i64, end: i64, step: i64 };
        Softmax = "aten._softmax";
        SoftmaxBackwardData = "aten._softmax_backward_data";
        SplitWithSizes = "aten.split_with_sizes";
        Sqrt = "aten.sqrt";
        Sub = "aten.sub" { self_: Value, other: Arg, alpha: f64 };
        SumDim = "aten.sum.dim_IntList" { dim: Shape };
        Tanh = "aten.tanh";
        TanhBackward = "aten.tanh_backward";
        ThresholdBackward = "aten.threshold_backward" { grad_output: Value, self_: Value, threshold: f64 };
        ToCopy = "aten._to_copy";
        Topk = "aten.topk";
        Transpose = "aten.transpose";
        Tril = "aten.tril" { diagonal: i64 };
        Triu = "aten.triu" { diagonal: i64 };
        View = "aten.view";
        Where = "aten.where" { condition: Value, self_: Value, other: Value };
        WhereScalar = "aten.where.Scalar";
    }
}

pub mod prim {
    use crate::DType;
    use crate::handles::declare::prelude::*;

    ops! {
        AdamUpdate = "prim.adam_update";
        AddAll = "prim.add_all";
        AddLayerNorm = "prim.add_layer_norm";
        AddRmsNorm = "prim.add_rms_norm";
        ApplyDropout = "prim.apply_dropout" { mask: Value, p: f64 };
        Attention = "prim.attention";
        AttentionBackward = "prim.attention_backward" { grad_output: Value, bias_grad: bool };
        AttentionBackwardInSteps = "prim.attention_backward_in_steps";
        AttentionInSteps = "prim.attention_in_steps";
        BatchNorm = "prim.batch_norm";
        BatchNormInfer = "prim.batch_norm_infer";
        ChannelSum = "prim.channel_sum";
        ConvolutionInputGrad = "prim.convolution_input_grad" { weight: Value, input_size: Shape, groups: i64 };
        ConvolutionWeightGrad = "prim.convolution_weight_grad";
        CrossEntropyBackward = "prim.cross_entropy_backward" {
            self_: Value, grad_output: Value, target: Value, weight: Value, ignore_index: i64
        };
        FlashAttention = "prim.flash_attention";
        FlashAttentionBackward = "prim.flash_attention_backward";
        GridSample = "prim.grid_sample";
        GridSampleBackward = "prim.grid_sample_backward";
        LayerNorm = "prim.layer_norm" { weight: Value, bias: Value, eps: f64 };
        LayerNormBackward = "prim.layer_norm_backward";
        Matmul = "prim.matmul" { transpose_left: bool, transpose_right: bool, dtype: Option<DType> };
        MaxPool = "prim.max_pool";
        MaxPoolBackward = "prim.max_pool_backward" { dilation: Option<Shape> };
        MaxPoolIndices = "prim.max_pool_indices";
        MulNoNan = "prim.mul_no_nan";
        NllLoss = "prim.nll_loss";
        NllLossBackward = "prim.nll_loss_backward";
        Pack = "prim.pack";
        ReluWithMask = "prim.relu_with_mask";
        ReluWithMaskBackward = "prim.relu_with_mask_backward";
        RmsNorm = "prim.rms_norm" { weight: Value, eps: f64 };
        RmsNormBackward = "prim.rms_norm_backward";
        Rotary = "prim.rotary";
        SgdUpdate = "prim.sgd_update";
        SquareSum = "prim.square_sum";
        SumRows = "prim.sum_rows";
        Swiglu = "prim.swiglu";
        SwigluBackward = "prim.swiglu_backward";
        Unpack =  "prim.unpack";
    }
}

pub mod ascend {
    use std::sync::Arc;

    use crate::handles::declare::prelude::*;

    ops! {
        AclnnAddLayerNorm = "ascend.aclnnAddLayerNorm";
        AclnnAddRmsNorm = "ascend.aclnnAddRmsNorm";
        AclnnAdds = "ascend.aclnnAdds" { other: f64 };
        AclnnBatchNormBackward = "ascend.aclnnBatchNormBackward";
        AclnnCast = "ascend.aclnnCast";
        AclnnCrossEntropyLossGrad = "ascend.aclnnCrossEntropyLossGrad";
        AclnnFlashAttentionScore =  "ascend.aclnnFlashAttentionScore";
        AclnnFlashAttentionScoreV4 = "ascend.aclnnFlashAttentionScoreV4";
        AclnnGridSampler2DBackward = "ascend.aclnnGridSampler2DBackward";
        AclnnInplaceCopy = "ascend.aclnnInplaceCopy";
        AclnnInplaceFillScalar = "ascend.aclnnInplaceFillScalar";
        AclnnMaxPool2dWithIndices = "ascend.aclnnMaxPool2dWithIndices";
        AclnnMaxPool2dWithIndicesBackward = "ascend.aclnnMaxPool2dWithIndicesBackward";
        AclnnMaxPool3dWithArgmax = "ascend.aclnnMaxPool3dWithArgmax";
        AclnnMaxPool3dWithArgmaxBackward = "ascend.aclnnMaxPool3dWithArgmaxBackward";
        AclnnPowTensorScalar = "ascend.aclnnPowTensorScalar" { exponent: f64 };
        AclnnReplicationPad2dBackward = "ascend.aclnnReplicationPad2dBackward";
        AclnnSwiGlu = "ascend.aclnnSwiGlu";
        AclnnSwiGluGrad = "ascend.aclnnSwiGluGrad";
        AclnnUpsampleNearest2dBackward = "ascend.aclnnUpsampleNearest2dBackward";
        AclnnUpsampleTrilinear3d = "ascend.aclnnUpsampleTrilinear3d";
        AclnnUpsampleTrilinear3dBackward = "ascend.aclnnUpsampleTrilinear3dBackward";
        AddLayerNorm = "ascend.AddLayerNorm";
        Axpy = "ascend.Axpy" { alpha: f64 };
        BroadcastTo = "ascend.BroadcastTo" { shape: Option<Shape> };
        ConcatD = "ascend.ConcatD" { concat_dim: i64 };
        Conv2DBackpropFilter = "ascend.Conv2DBackpropFilter" { groups: Option<i64> };
        FlashAttentionScore = "ascend.FlashAttentionScore";
        LayerNormGradV3 = "ascend.LayerNormGradV3";
        LayerNormV3 = "ascend.LayerNormV3" { begin_norm_axis: Option<i64>, begin_params_axis: Option<i64> };
        LayerNormXBackpropV3 = "ascend.LayerNormXBackpropV3";
        MirrorPad = "ascend.MirrorPad";
        Muls = "ascend.Muls" { value: f64 };
        NPUClearFloatStatus = "ascend.NPUClearFloatStatus";
        NPUGetFloatStatus = "ascend.NPUGetFloatStatus";
        PadV3 = "ascend.PadV3" { mode: Option<Arc<str>> };
        PadV3Grad = "ascend.PadV3Grad";
        ReluGradV2 = "ascend.ReluGradV2";
        ReluV2 = "ascend.ReluV2";
        Slice = "ascend.Slice" { offsets: Option<Shape>, size: Option<Shape> };
        SplitD = "ascend.SplitD" { split_dim: i64 };
        TensorMove = "ascend.TensorMove";
        TransData = "ascend.TransData" { src_format: Arc<str>, dst_format: Arc<str> };
        Transpose = "ascend.Transpose" { perm: Option<Shape> };
    }
}
