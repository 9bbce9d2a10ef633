// Every aclnn symbol that CANN 9.1 or torch_npu 2.13 knows. Written by .ci/aclnn_symbols.py.
export! {
    objects {
        aclCreateBoolArray aclCreateFloatArray aclCreateIntArray aclCreateScalar aclCreateScalarList aclCreateTensor
        aclCreateTensorList aclDestroyAclOpExecutor aclDestroyBoolArray aclDestroyFloatArray aclDestroyIntArray
        aclDestroyScalar aclDestroyScalarList aclDestroyTensor aclDestroyTensorList aclGetBoolArraySize aclGetDataType
        aclGetFloatArraySize aclGetFormat aclGetIntArraySize aclGetRawTensorAddr aclGetScalarListSize aclGetStorageShape
        aclGetTensorListSize aclGetViewOffset aclGetViewShape aclGetViewStrides aclSetAclOpExecutorRepeatable
        aclSetDynamicInputTensorAddr aclSetDynamicOutputTensorAddr aclSetDynamicTensorAddr aclSetInputTensorAddr
        aclSetOutputTensorAddr aclSetRawTensorAddr aclSetTensorAddr aclnnFinalize aclnnInit
        aclnnNpuFormatCastCalculateSizeAndFormat
    }
    TakesOthers {
        aclnnAdaptiveMaxPool3d aclnnAdaptiveMaxPool3dBackward aclnnAddRmsNormQuantV2 aclnnAddV3 aclnnAscendQuantV3
        aclnnBucketize aclnnChunkCat aclnnDequantSwigluQuantV2 aclnnDistributeBarrierV2 aclnnDynamicBlockQuantV2
        aclnnDynamicMxQuantV2 aclnnDynamicMxQuantV3 aclnnDynamicMxQuantWithDualAxisV2 aclnnDynamicQuantV3
        aclnnDynamicQuantV4 aclnnFlatQuantV2 aclnnGroupedDynamicBlockQuantV2 aclnnGroupedDynamicMxQuantV2
        aclnnGroupedMatmulAddV2 aclnnGroupedMatmulFinalizeRoutingV3 aclnnGroupedMatmulFinalizeRoutingWeightNzV2
        aclnnGroupedMatmulV4 aclnnGroupedMatmulV5 aclnnHardswishBackwardV2 aclnnIndexFill aclnnInplaceIndexFill
        aclnnInplaceQuantScatterV2 aclnnInplaceScatterReduce aclnnKvRmsNormRopeCacheV2 aclnnLinalgCholesky aclnnLogit
        aclnnLogitGrad aclnnMhcPostBackward aclnnMhcPre aclnnMhcPreBackward aclnnMhcPreV2
        aclnnMoeDistributeCombineAddRmsNormV2 aclnnMoeDistributeCombineV3 aclnnMoeDistributeCombineV4
        aclnnMoeDistributeDispatchV3 aclnnMoeDistributeDispatchV4 aclnnMoeFinalizeRoutingV2 aclnnMoeFinalizeRoutingV4
        aclnnRotaryPositionEmbeddingV2 aclnnScaledMaskedSoftmax aclnnScatterReduce aclnnTopKTopPSampleV2
        aclnnTransQuantParamV3 aclnnTransformBiasRescaleQkv aclnnTransposeQuantBatchMatMulWeightNz aclnnUnfoldGrad
    }
    TakesAclop {
        aclnnAbs aclnnAcos aclnnAcosh aclnnAdaptiveAvgPool2d aclnnAdaptiveAvgPool2dBackward aclnnAdaptiveAvgPool3d
        aclnnAdaptiveAvgPool3dBackward aclnnAdaptiveMaxPool2d aclnnAdaptiveMaxPool2dBackward aclnnAdd aclnnAddLayerNorm
        aclnnAddLayerNormGrad aclnnAddRelu aclnnAddRmsNorm aclnnAddbmm aclnnAddcdiv aclnnAddcmul aclnnAddmm aclnnAddmv
        aclnnAddr aclnnAdds aclnnAffineGrid aclnnAll aclnnAmax aclnnAmin aclnnAminmax aclnnAminmaxAll aclnnAminmaxDim
        aclnnAny aclnnApplyAdam aclnnApplyAdamW aclnnApplyRotaryPosEmbV2 aclnnArange aclnnArgMax aclnnArgMin aclnnAsin
        aclnnAsinh aclnnAtan aclnnAtan2 aclnnAtanh aclnnAvgPool2d aclnnAvgPool2dBackward aclnnAvgPool3d
        aclnnAvgPool3dBackward aclnnBaddbmm aclnnBatchNorm aclnnBatchNormBackward aclnnBatchNormElemt
        aclnnBatchNormElemtBackward aclnnBatchNormGatherStatsWithCounts aclnnBatchNormReduce
        aclnnBatchNormReduceBackward aclnnBatchNormStats aclnnBinaryCrossEntropy aclnnBinaryCrossEntropyBackward
        aclnnBinaryCrossEntropyWithLogits aclnnBinaryCrossEntropyWithLogitsBackward aclnnBincount aclnnBitwiseAndScalar
        aclnnBitwiseAndTensor aclnnBitwiseNot aclnnBitwiseOrScalar aclnnBitwiseOrTensor aclnnBitwiseXorScalar
        aclnnBitwiseXorTensor aclnnCast aclnnCat aclnnCdist aclnnCdistBackward aclnnCeil aclnnCelu aclnnChannelShuffle
        aclnnClamp aclnnClampMax aclnnClampMaxTensor aclnnClampMin aclnnClampMinTensor aclnnClampTensor aclnnComplex
        aclnnConfusionTranspose aclnnConstantPadNd aclnnConvDepthwise2d aclnnConvTbc aclnnConvTbcBackward
        aclnnConvolution aclnnConvolutionBackward aclnnCos aclnnCosh aclnnCtcLoss aclnnCtcLossBackward aclnnCummax
        aclnnCummin aclnnCumprod aclnnCumsum aclnnDeepNorm aclnnDeepNormGrad aclnnDeformableConv2d
        aclnnDeformableConv2dBackward aclnnDiv aclnnDivMod aclnnDivMods aclnnDivs aclnnDot aclnnDropoutDoMask
        aclnnDropoutGenMask aclnnDropoutGenMaskV2 aclnnDynamicQuantV2 aclnnElu aclnnEluBackward aclnnEmbedding
        aclnnEmbeddingBag aclnnEmbeddingDenseBackward aclnnEmbeddingRenorm aclnnEqScalar aclnnEqTensor aclnnEqual
        aclnnErf aclnnErfc aclnnErfinv aclnnExp aclnnExp2 aclnnExpm1 aclnnEye aclnnFastGelu aclnnFastGeluBackward
        aclnnFlip aclnnFloor aclnnFloorDivide aclnnFloorDivides aclnnFmodScalar aclnnFmodTensor aclnnForeachAbs
        aclnnForeachAcos aclnnForeachAddListV2 aclnnForeachAddScalarList aclnnForeachAddScalarV2
        aclnnForeachAddcdivScalarV2 aclnnForeachAddcmulScalarV2 aclnnForeachAsin aclnnForeachAtan aclnnForeachCopy
        aclnnForeachCos aclnnForeachCosh aclnnForeachDivList aclnnForeachDivScalarList aclnnForeachDivScalarV2
        aclnnForeachErf aclnnForeachErfc aclnnForeachExp aclnnForeachExpm1 aclnnForeachLerpList aclnnForeachLerpScalar
        aclnnForeachLog aclnnForeachLog10 aclnnForeachLog1p aclnnForeachLog2 aclnnForeachMaximumList
        aclnnForeachMaximumScalarList aclnnForeachMaximumScalarV2 aclnnForeachMinimumList aclnnForeachMinimumScalarList
        aclnnForeachMinimumScalarV2 aclnnForeachMulList aclnnForeachMulScalarList aclnnForeachMulScalarV2
        aclnnForeachNeg aclnnForeachNorm aclnnForeachPowList aclnnForeachPowScalarAndTensor aclnnForeachPowScalarList
        aclnnForeachPowScalarV2 aclnnForeachReciprocal aclnnForeachRoundOffNumberV2 aclnnForeachSigmoid aclnnForeachSign
        aclnnForeachSin aclnnForeachSinh aclnnForeachSqrt aclnnForeachSubListV2 aclnnForeachSubScalarList
        aclnnForeachSubScalarV2 aclnnForeachTan aclnnForeachTanh aclnnForeachZeroInplace aclnnFrac aclnnGRU aclnnGather
        aclnnGcd aclnnGeScalar aclnnGeTensor aclnnGelu aclnnGeluBackward aclnnGlu aclnnGluBackward aclnnGridSampler2D
        aclnnGridSampler2DBackward aclnnGridSampler3D aclnnGridSampler3DBackward aclnnGroupNorm aclnnGroupNormBackward
        aclnnGtScalar aclnnGtTensor aclnnHardshrink aclnnHardshrinkBackward aclnnHardsigmoid aclnnHardsigmoidBackward
        aclnnHardswish aclnnHardswishBackward aclnnHardtanh aclnnHardtanhBackward aclnnHistc aclnnIm2col
        aclnnIm2colBackward aclnnIndex aclnnIndexAdd aclnnIndexCopy aclnnIndexFillTensor aclnnIndexPutImpl
        aclnnIndexSelect aclnnInplaceAcos aclnnInplaceAcosh aclnnInplaceAdd aclnnInplaceAddRelu aclnnInplaceAddcdiv
        aclnnInplaceAddcmul aclnnInplaceAddmm aclnnInplaceAddr aclnnInplaceAdds aclnnInplaceAsin aclnnInplaceAsinh
        aclnnInplaceAtan aclnnInplaceAtan2 aclnnInplaceAtanh aclnnInplaceBernoulli aclnnInplaceBernoulliTensor
        aclnnInplaceBitwiseAndScalar aclnnInplaceBitwiseAndTensor aclnnInplaceBitwiseXorScalar
        aclnnInplaceBitwiseXorTensor aclnnInplaceCelu aclnnInplaceClampMax aclnnInplaceClampMaxTensor
        aclnnInplaceClampMinTensor aclnnInplaceCos aclnnInplaceCosh aclnnInplaceDiv aclnnInplaceDivMod
        aclnnInplaceDivMods aclnnInplaceDivs aclnnInplaceElu aclnnInplaceEqScalar aclnnInplaceEqTensor aclnnInplaceErf
        aclnnInplaceErfc aclnnInplaceErfinv aclnnInplaceExp aclnnInplaceExp2 aclnnInplaceExpm1 aclnnInplaceFillDiagonal
        aclnnInplaceFillScalar aclnnInplaceFillTensor aclnnInplaceFloor aclnnInplaceFloorDivide aclnnInplaceFloorDivides
        aclnnInplaceFmodScalar aclnnInplaceFmodTensor aclnnInplaceFrac aclnnInplaceGeScalar aclnnInplaceGeTensor
        aclnnInplaceGtScalar aclnnInplaceGtTensor aclnnInplaceHardsigmoid aclnnInplaceHardswish aclnnInplaceHardtanh
        aclnnInplaceIndexCopy aclnnInplaceIndexFillTensor aclnnInplaceLeScalar aclnnInplaceLeTensor
        aclnnInplaceLeakyRelu aclnnInplaceLerp aclnnInplaceLerps aclnnInplaceLog aclnnInplaceLog10 aclnnInplaceLog1p
        aclnnInplaceLog2 aclnnInplaceLogicalAnd aclnnInplaceLogicalNot aclnnInplaceLogicalOr aclnnInplaceLtScalar
        aclnnInplaceLtTensor aclnnInplaceMaskedFillScalar aclnnInplaceMaskedFillTensor aclnnInplaceMaskedScatter
        aclnnInplaceMish aclnnInplaceMul aclnnInplaceMuls aclnnInplaceNanToNum aclnnInplaceNeScalar aclnnInplaceNeTensor
        aclnnInplaceNormal aclnnInplaceOne aclnnInplacePowTensorScalar aclnnInplacePowTensorTensor aclnnInplacePut
        aclnnInplaceRReluWithNoise aclnnInplaceRandom aclnnInplaceRandomWithoutFromTo aclnnInplaceReciprocal
        aclnnInplaceRelu aclnnInplaceRemainderTensorScalar aclnnInplaceRemainderTensorTensor aclnnInplaceRenorm
        aclnnInplaceRoundDecimals aclnnInplaceRsqrt aclnnInplaceScatter aclnnInplaceScatterValue aclnnInplaceSigmoid
        aclnnInplaceSin aclnnInplaceSinc aclnnInplaceSinh aclnnInplaceSqrt aclnnInplaceSub aclnnInplaceSubs
        aclnnInplaceTan aclnnInplaceTanh aclnnInplaceThreshold aclnnInplaceTril aclnnInplaceTriu aclnnInplaceUniform
        aclnnInplaceXLogYScalarOther aclnnInplaceZero aclnnInverse aclnnIsClose aclnnIsFinite aclnnIsInScalarTensor
        aclnnIsInTensorScalar aclnnIsNegInf aclnnIsPosInf aclnnKlDiv aclnnKlDivBackward aclnnKthvalue aclnnL1Loss
        aclnnL1LossBackward aclnnLSTM aclnnLayerNorm aclnnLayerNormBackward aclnnLeScalar aclnnLeTensor aclnnLeakyRelu
        aclnnLeakyReluBackward aclnnLeftShift aclnnLeftShifts aclnnLerp aclnnLerps aclnnLessScalar aclnnLinalgCross
        aclnnLinalgQr aclnnLinalgVectorNorm aclnnLinspace aclnnLog aclnnLog10 aclnnLog1p aclnnLog2 aclnnLogAddExp
        aclnnLogAddExp2 aclnnLogSigmoid aclnnLogSigmoidBackward aclnnLogSoftmax aclnnLogSoftmaxBackward aclnnLogSpace
        aclnnLogSumExp aclnnLogicalAnd aclnnLogicalNot aclnnLogicalOr aclnnLogicalXor aclnnLtScalar aclnnLtTensor
        aclnnMaskedSelect aclnnMax aclnnMaxDim aclnnMaxPool2dWithIndices aclnnMaxPool2dWithIndicesBackward
        aclnnMaxPool2dWithMask aclnnMaxPool2dWithMaskBackward aclnnMaxPool3dWithArgmax aclnnMaxPool3dWithArgmaxBackward
        aclnnMaxUnpool2d aclnnMaxUnpool3d aclnnMaximum aclnnMean aclnnMedian aclnnMedianDim aclnnMin aclnnMinDim
        aclnnMinimum aclnnMish aclnnMishBackward aclnnMm aclnnMseLoss aclnnMseLossBackward aclnnMul aclnnMuls
        aclnnMultilabelMarginLoss aclnnMultinomial aclnnMv aclnnNLLLoss aclnnNLLLoss2d aclnnNLLLoss2dBackward
        aclnnNLLLossBackward aclnnNanMedian aclnnNanMedianDim aclnnNanToNum aclnnNeScalar aclnnNeTensor aclnnNeg
        aclnnNonzero aclnnNonzeroV2 aclnnNorm aclnnNormalFloatFloat aclnnNormalFloatTensor aclnnNormalTensorFloat
        aclnnNormalTensorTensor aclnnOneHot aclnnPdist aclnnPolar aclnnPowScalarTensor aclnnPowTensorScalar
        aclnnPowTensorTensor aclnnPrelu aclnnPreluBackward aclnnProd aclnnProdDim aclnnQuantConvolution aclnnQuantize
        aclnnROIAlign aclnnROIAlignBackward aclnnRReluWithNoise aclnnRandperm aclnnRange aclnnReciprocal aclnnReduceSum
        aclnnReflectionPad1d aclnnReflectionPad1dBackward aclnnReflectionPad2d aclnnReflectionPad2dBackward aclnnRelu
        aclnnRemainderTensorScalar aclnnRemainderTensorTensor aclnnRenorm aclnnRepeat aclnnRepeatInterleave
        aclnnRepeatInterleaveInt aclnnRepeatInterleaveIntWithDim aclnnRepeatInterleaveWithDim aclnnReplicationPad1d
        aclnnReplicationPad1dBackward aclnnReplicationPad2d aclnnReplicationPad2dBackward aclnnRightShift aclnnRmsNorm
        aclnnRmsNormGrad aclnnRoll aclnnRopeWithSinCosCacheV2 aclnnRotaryPositionEmbedding
        aclnnRotaryPositionEmbeddingGrad aclnnRound aclnnRoundDecimals aclnnRsqrt aclnnRsub aclnnRsubs aclnnSWhere
        aclnnScaledMaskedSoftmaxBackward aclnnScatter aclnnScatterAdd aclnnScatterValue aclnnSearchSorted
        aclnnSearchSorteds aclnnSigmoid aclnnSigmoidBackward aclnnSign aclnnSilentCheck aclnnSilentCheckV2 aclnnSilu
        aclnnSiluBackward aclnnSin aclnnSinc aclnnSinh aclnnSlogdet aclnnSmoothL1Loss aclnnSmoothL1LossBackward
        aclnnSoftMarginLoss aclnnSoftMarginLossBackward aclnnSoftmax aclnnSoftmaxBackward aclnnSoftplus
        aclnnSoftplusBackward aclnnSoftshrink aclnnSoftshrinkBackward aclnnSort aclnnSqrt aclnnStack aclnnStd
        aclnnStdMeanCorrection aclnnStridedSlice aclnnSub aclnnSubs aclnnSvd aclnnSyncBatchNormGatherStats aclnnTake
        aclnnTan aclnnTanh aclnnTanhBackward aclnnThreshold aclnnThresholdBackward aclnnTopk aclnnTrace
        aclnnTriangularSolve aclnnTril aclnnTriu aclnnTrunc aclnnUnique aclnnUnique2 aclnnUniqueConsecutive
        aclnnUniqueDim aclnnUpsampleBicubic2d aclnnUpsampleBicubic2dAA aclnnUpsampleBicubic2dAAGrad
        aclnnUpsampleBicubic2dBackward aclnnUpsampleBilinear2d aclnnUpsampleBilinear2dAA
        aclnnUpsampleBilinear2dAABackward aclnnUpsampleBilinear2dBackward aclnnUpsampleBilinear2dBackwardV2
        aclnnUpsampleLinear1d aclnnUpsampleLinear1dBackward aclnnUpsampleNearest1d aclnnUpsampleNearest1dBackward
        aclnnUpsampleNearest1dV2 aclnnUpsampleNearest2d aclnnUpsampleNearest2dBackward aclnnUpsampleNearest2dV2
        aclnnUpsampleNearest3d aclnnUpsampleNearest3dBackward aclnnUpsampleNearestExact1d
        aclnnUpsampleNearestExact1dBackward aclnnUpsampleNearestExact2d aclnnUpsampleNearestExact2dBackward
        aclnnUpsampleNearestExact3d aclnnUpsampleNearestExact3dBackward aclnnUpsampleTrilinear3d
        aclnnUpsampleTrilinear3dBackward aclnnVarCorrection aclnnXLogYScalarOther aclnnXLogYScalarSelf aclnnXLogYTensor
    }
    Fails {
        aclnnAdaLayerNorm aclnnAdaLayerNormBackward aclnnAdaLayerNormQuant aclnnAdaLayerNormV2 aclnnAddLayerNormQuant
        aclnnAddLayerNormQuantV2 aclnnAddLora aclnnAddN aclnnAddRmsNormCast aclnnAddRmsNormDynamicMxQuant
        aclnnAddRmsNormDynamicQuant aclnnAddRmsNormDynamicQuantV2 aclnnAddRmsNormQuant aclnnAddmmWeightNz
        aclnnAdvanceStep aclnnAdvanceStepV2 aclnnAllGatherMatmul aclnnAllGatherMatmulV2
        aclnnAlltoAllAllGatherBatchMatMul aclnnAlltoAllMatmul aclnnAlltoAllMatmulV2 aclnnAlltoAllQuantMatmul
        aclnnAlltoAllQuantMatmulV2 aclnnAlltoAllvGroupedMatMul aclnnAlltoAllvGroupedMatMulV2
        aclnnAlltoAllvQuantGroupedMatMul aclnnAlltoAllvQuantGroupedMatMulV2 aclnnAmpUpdateScale aclnnAngleV2
        aclnnAntiMxQuant aclnnApplyAdamWQuant aclnnApplyAdamWV2 aclnnApplyFusedEmaAdam aclnnApplyRotaryPosEmb
        aclnnApplyTopKTopP aclnnArgsort aclnnAscendAntiQuant aclnnAscendQuant aclnnAttentionToFFN aclnnAttentionUpdate
        aclnnAttentionWorkerCombine aclnnBackgroundReplace aclnnBatchMatMul aclnnBatchMatMulReduceScatterAlltoAll
        aclnnBatchMatMulWeightNz aclnnBatchMatmulQuant aclnnBernoulli aclnnBernoulliTensor aclnnBidirectionLSTM
        aclnnBidirectionLSTMV2 aclnnBinaryCrossEntropyWithLogitsTargetBackward aclnnBitwiseAndTensorOut
        aclnnBlendImagesCustom aclnnBlockSparseAttention aclnnBlockSparseAttentionGrad aclnnCIoU
        aclnnChamferDistanceBackward aclnnChunkGatedDeltaRule aclnnCircularPad2d aclnnCircularPad2dBackward
        aclnnCircularPad3d aclnnCircularPad3dBackward aclnnClippedSwiglu aclnnClippedSwigluGrad aclnnClippedSwigluV2
        aclnnCoalesceSparse aclnnConvertWeightToINT4Pack aclnnCrossEntropyLoss aclnnCrossEntropyLossGrad
        aclnnCrossEntropySumExpAndIndexLogit aclnnCumsumV2 aclnnDenseLightningIndexerGradKLLoss
        aclnnDenseLightningIndexerSoftmaxLse aclnnDequantBias aclnnDequantRopeQuantKvcache aclnnDequantSituQuant
        aclnnDequantSwigluQuant aclnnDiag aclnnDiagFlat aclnnDigamma aclnnDistributeBarrier aclnnDropout
        aclnnDropoutBackward aclnnDropoutGenMaskV2Tensor aclnnDropoutV3 aclnnDropoutV3Grad
        aclnnDualLevelQuantMatmulWeightNz aclnnDynamicBlockMxQuant aclnnDynamicBlockQuant aclnnDynamicDualLevelMxQuant
        aclnnDynamicMxQuant aclnnDynamicMxQuantWithDualAxis aclnnDynamicQuant aclnnEinsum
        aclnnElasticReceivableInfoCollect aclnnElasticReceivableTest aclnnExpSegsum aclnnExpSegsumBackward aclnnExpand
        aclnnExpandIntoJaggedPermute aclnnFFN aclnnFFNToAttention aclnnFFNV2 aclnnFFNV3
        aclnnFakeQuantPerChannelAffineCachemask aclnnFakeQuantPerTensorAffineCachemask aclnnFastBatchNormBackward
        aclnnFastLayerNorm aclnnFatreluMul aclnnFfnWorkerBatching aclnnFlashAttentionScore aclnnFlashAttentionScoreGrad
        aclnnFlashAttentionScoreGradV2 aclnnFlashAttentionScoreGradV3 aclnnFlashAttentionScoreGradV4
        aclnnFlashAttentionScoreV2 aclnnFlashAttentionScoreV3 aclnnFlashAttentionScoreV4
        aclnnFlashAttentionUnpaddingScoreGrad aclnnFlashAttentionUnpaddingScoreGradV2
        aclnnFlashAttentionUnpaddingScoreGradV3 aclnnFlashAttentionUnpaddingScoreGradV4
        aclnnFlashAttentionUnpaddingScoreGradV5 aclnnFlashAttentionVarLenScore aclnnFlashAttentionVarLenScoreV2
        aclnnFlashAttentionVarLenScoreV3 aclnnFlashAttentionVarLenScoreV4 aclnnFlashAttentionVarLenScoreV5
        aclnnFlatQuant aclnnFlatQuantV3 aclnnFlatten aclnnForeachACosInplace aclnnForeachAddList
        aclnnForeachAddListInplace aclnnForeachAddScalar aclnnForeachAddcdivList aclnnForeachAddcdivScalar
        aclnnForeachAddcdivScalarList aclnnForeachAddcmulList aclnnForeachAddcmulScalar aclnnForeachAddcmulScalarList
        aclnnForeachDivListInplace aclnnForeachDivScalar aclnnForeachLogInplace aclnnForeachMaximumScalar
        aclnnForeachMinimumScalar aclnnForeachMulListInplace aclnnForeachMulScalar aclnnForeachMulScalarInplace
        aclnnForeachNonFiniteCheckAndUnscale aclnnForeachPowScalar aclnnForeachRoundOffNumber aclnnForeachSubList
        aclnnForeachSubListInplace aclnnForeachSubScalar aclnnForeachSubScalarInplace aclnnFusedAdamw
        aclnnFusedCausalConv1d aclnnFusedCrossEntropyLossWithMaxSum aclnnFusedFloydAttention
        aclnnFusedFloydAttentionGrad aclnnFusedInferAttentionScore aclnnFusedInferAttentionScoreV2
        aclnnFusedInferAttentionScoreV3 aclnnFusedInferAttentionScoreV4 aclnnFusedInferAttentionScoreV5
        aclnnFusedLinearCrossEntropyLossGrad aclnnFusedLinearOnlineMaxSum aclnnFusedMatmul aclnnFusedQuantMatmul
        aclnnFusedQuantMatmulWeightNz aclnnFusedSgd aclnnGRUBackward aclnnGatherNd aclnnGatherPaKvCache aclnnGatherV2
        aclnnGatherV3 aclnnGeGlu aclnnGeGluBackward aclnnGeGluV3 aclnnGeGluV3Backward aclnnGeluBackwardV2 aclnnGeluMul
        aclnnGeluQuant aclnnGeluV2 aclnnGemm aclnnGemmaRmsNorm aclnnGer aclnnGlobalAveragePool aclnnGlobalMaxPool
        aclnnGroupNormSilu aclnnGroupNormSiluQuant aclnnGroupNormSiluV2 aclnnGroupNormSwish aclnnGroupNormSwishGrad
        aclnnGroupQuant aclnnGroupedBiasAddGrad aclnnGroupedBiasAddGradV2 aclnnGroupedDynamicBlockQuant
        aclnnGroupedDynamicMxQuant aclnnGroupedDynamicMxQuantWithDualAxis aclnnGroupedMatMulAllReduce
        aclnnGroupedMatMulAlltoAllv aclnnGroupedMatMulAlltoAllvV2 aclnnGroupedMatmul aclnnGroupedMatmulAdd
        aclnnGroupedMatmulFinalizeRouting aclnnGroupedMatmulFinalizeRoutingV2 aclnnGroupedMatmulFinalizeRoutingWeightNz
        aclnnGroupedMatmulSwigluQuant aclnnGroupedMatmulSwigluQuantV2 aclnnGroupedMatmulSwigluQuantWeightNZ
        aclnnGroupedMatmulSwigluQuantWeightNzV2 aclnnGroupedMatmulV2 aclnnGroupedMatmulV3 aclnnGroupedMatmulWeightNz
        aclnnGroupedQuantMax aclnnHansDecode aclnnHansEncode aclnnHeaviside aclnnIncreFlashAttention
        aclnnIncreFlashAttentionV2 aclnnIncreFlashAttentionV3 aclnnIncreFlashAttentionV4 aclnnIndexAddV2
        aclnnInplaceAddRmsNorm aclnnInplaceAddV3 aclnnInplaceAddbmm aclnnInplaceAttentionWorkerScheduler
        aclnnInplaceBaddbmm aclnnInplaceBitwiseAndTensorOut aclnnInplaceBitwiseOrScalar aclnnInplaceBitwiseOrTensor
        aclnnInplaceCeil aclnnInplaceCopy aclnnInplaceCumprod aclnnInplaceFfnWorkerScheduler
        aclnnInplaceFusedCausalConv1d aclnnInplaceMatmulAllReduceAddRmsNorm aclnnInplaceNeg aclnnInplaceNormalTensor
        aclnnInplaceQuantMatmulAllReduceAddRmsNorm aclnnInplaceQuantScatter aclnnInplaceRandomTensor
        aclnnInplaceRandomWithoutFromToTensor aclnnInplaceRound aclnnInplaceScatterUpdate aclnnInplaceSelu
        aclnnInplaceTrunc aclnnInplaceUniformTensor aclnnInplaceWeightQuantMatmulAllReduceAddRmsNorm
        aclnnInplaceXLogYTensor aclnnInstanceNorm aclnnInterleaveRope aclnnIou aclnnIsInf aclnnKlDivTargetBackward
        aclnnKvQuantSparseFlashAttention aclnnKvQuantSparseFlashAttentionV2 aclnnKvRmsNormRopeCache aclnnLayerNormQuant
        aclnnLayerNormWithImplMode aclnnLgamma aclnnLightningIndexer aclnnLightningIndexerGrad aclnnLogSigmoidForward
        aclnnLogdet aclnnLstmBackward aclnnMaskedCausalConv1d aclnnMaskedCausalConv1dBackward aclnnMaskedScale
        aclnnMaskedSoftmaxWithRelPosBias aclnnMatmul aclnnMatmulAllReduce aclnnMatmulAllReduceAddRmsNorm
        aclnnMatmulAllReduceV2 aclnnMatmulAllReduceV3 aclnnMatmulAlltoAll aclnnMatmulAlltoAllV2 aclnnMatmulCompress
        aclnnMatmulCompressDequant aclnnMatmulEmuSplitWeight aclnnMatmulReduceScatter aclnnMatmulReduceScatterV2
        aclnnMatmulWeightNz aclnnMaxN aclnnMaxPool aclnnMaxUnpool2dBackward aclnnMaxUnpool3dBackward aclnnMaxV2
        aclnnMeanV2 aclnnMhcPost aclnnMhcSinkhorn aclnnMhcSinkhornBackward aclnnMinN aclnnMlaProlog aclnnMlaPrologV2
        aclnnMlaPrologV2WeightNz aclnnMlaPrologV3 aclnnMlaPrologV3WeightNz aclnnModulate aclnnModulateBackward
        aclnnMoeComputeExpertTokens aclnnMoeDistributeBufferReset aclnnMoeDistributeCombine
        aclnnMoeDistributeCombineAddRmsNorm aclnnMoeDistributeCombineSetup aclnnMoeDistributeCombineTeardown
        aclnnMoeDistributeCombineV2 aclnnMoeDistributeDispatch aclnnMoeDistributeDispatchSetup
        aclnnMoeDistributeDispatchTeardown aclnnMoeDistributeDispatchV2 aclnnMoeFinalizeRouting
        aclnnMoeFinalizeRoutingV2Grad aclnnMoeGatingTopK aclnnMoeGatingTopKBackward aclnnMoeGatingTopKSoftmax
        aclnnMoeGatingTopKSoftmaxV2 aclnnMoeGatingTopKV2 aclnnMoeInitRouting aclnnMoeInitRoutingQuant
        aclnnMoeInitRoutingQuantV2 aclnnMoeInitRoutingV2 aclnnMoeInitRoutingV2Grad aclnnMoeInitRoutingV3
        aclnnMoeReRouting aclnnMoeTokenPermute aclnnMoeTokenPermuteGrad aclnnMoeTokenPermuteWithRoutingMap
        aclnnMoeTokenPermuteWithRoutingMapGrad aclnnMoeTokenUnpermute aclnnMoeTokenUnpermuteGrad
        aclnnMoeTokenUnpermuteWithRoutingMap aclnnMoeTokenUnpermuteWithRoutingMapGrad aclnnMoeUpdateExpert
        aclnnMrgbaCustom aclnnMseLossOut aclnnMultiScaleDeformableAttentionGrad aclnnMultiScaleDeformableAttnFunction
        aclnnMultinomialTensor aclnnMxToBlockMxQuant aclnnNonMaxSuppression aclnnNpuFormatCast aclnnNsaCompress
        aclnnNsaCompressAttention aclnnNsaCompressAttentionInfer aclnnNsaCompressGrad aclnnNsaCompressWithCache
        aclnnNsaSelectedAttention aclnnNsaSelectedAttentionGrad aclnnNsaSelectedAttentionInfer aclnnObfuscationSetupV2
        aclnnPdistForward aclnnPermute aclnnPrecisionCompare aclnnPromptFlashAttention aclnnPromptFlashAttentionV2
        aclnnPromptFlashAttentionV3 aclnnQkvRmsNormRopeCache aclnnQr aclnnQuantBatchMatmulInplaceAdd
        aclnnQuantConvolutionWeightNz aclnnQuantFlashAttentionScore aclnnQuantFlashAttentionScoreGrad
        aclnnQuantGroupedMatMulAlltoAllv aclnnQuantGroupedMatMulAlltoAllvV2 aclnnQuantGroupedMatmulDequant
        aclnnQuantGroupedMatmulDequantWeightNZ aclnnQuantGroupedMatmulInplaceAdd aclnnQuantLightningIndexer
        aclnnQuantMatmul aclnnQuantMatmulActivationQuantWeightNz aclnnQuantMatmulAllReduce
        aclnnQuantMatmulAllReduceAddRmsNorm aclnnQuantMatmulAllReduceV2 aclnnQuantMatmulAllReduceV3
        aclnnQuantMatmulAllReduceV4 aclnnQuantMatmulAllReduceV5 aclnnQuantMatmulAlltoAll aclnnQuantMatmulAlltoAllV2
        aclnnQuantMatmulDequant aclnnQuantMatmulReduceSumWeightNz aclnnQuantMatmulV2 aclnnQuantMatmulV3
        aclnnQuantMatmulV4 aclnnQuantMatmulV5 aclnnQuantMatmulWeightNz aclnnQuantMax aclnnQuantizedBatchNorm
        aclnnRasterizer aclnnReal aclnnRecurrentGatedDeltaRule aclnnReduceLogSum aclnnReduceNansum aclnnReflectionPad3d
        aclnnReflectionPad3dBackward aclnnRemainderScalarTensor aclnnRepeatInterleaveGrad aclnnRepeatInterleaveTensor
        aclnnReplicationPad3d aclnnReplicationPad3dBackward aclnnResize aclnnRingAttentionUpdate
        aclnnRingAttentionUpdateV2 aclnnRmsNormDynamicMxQuant aclnnRmsNormDynamicQuant aclnnRmsNormGradQuant
        aclnnRmsNormQuant aclnnRmsNormQuantV3 aclnnRoiAlign aclnnRoiAlignV2 aclnnRoiAlignV2Backward
        aclnnRoiPoolingGradWithArgMax aclnnRoiPoolingWithArgMax aclnnRopeWithSinCosCache aclnnRotateQuant aclnnScale
        aclnnScatterDiv aclnnScatterList aclnnScatterMax aclnnScatterMin aclnnScatterMul aclnnScatterNd
        aclnnScatterNdUpdate aclnnScatterPaCache aclnnScatterPaKvCache aclnnSelu aclnnSeluBackward aclnnShrink
        aclnnSignBitsPack aclnnSignBitsUnpack aclnnSignbit aclnnSimThreadExponential aclnnSinkhorn aclnnSituGlu
        aclnnSituGluGrad aclnnSituMxQuant aclnnSleep aclnnSlice aclnnSliceV2 aclnnSoftmaxCrossEntropyWithLogits
        aclnnSparse4to2QuantMatmulWeightNz aclnnSparseFlashAttention aclnnSparseFlashAttentionGrad
        aclnnSparseFlashAttentionV2 aclnnSparseLightningIndexerGradKLLoss aclnnSparseLightningIndexerGradKLLossV2
        aclnnSplitTensor aclnnSplitWithSize aclnnSquare aclnnSquaredRelu aclnnStridedSliceAssignV2 aclnnSum aclnnSwiGlu
        aclnnSwiGluGrad aclnnSwiGluQuant aclnnSwiGluQuantV2 aclnnSwigluBackwardMxQuantWithDualAxis aclnnSwigluGroup
        aclnnSwigluGroupGrad aclnnSwigluGroupQuant aclnnSwigluGroupQuantGrad aclnnSwigluMxQuant
        aclnnSwigluMxQuantWithDualAxis aclnnSwinAttentionScoreQuant aclnnSwinTransformerLnQkvQuant aclnnSwish
        aclnnSwishBackward aclnnTfScatterAdd aclnnThnnFusedLstmCell aclnnThnnFusedLstmCellBackward
        aclnnThreeInterpolateBackward aclnnTopKTopPSample aclnnTransConvolutionWeight aclnnTransMatmulWeight
        aclnnTransQuantParamV2 aclnnTransposeBatchMatMul aclnnTransposeBatchMatMulWeightNz
        aclnnTransposeQuantBatchMatMul aclnnVar aclnnVarMean aclnnWeightQuantBatchMatmul aclnnWeightQuantBatchMatmulNz
        aclnnWeightQuantBatchMatmulV2 aclnnWeightQuantBatchMatmulV3 aclnnWeightQuantMatmulAllReduce
        aclnnWeightQuantMatmulAllReduceAddRmsNorm aclnnWeightQuantMatmulAllReduceV2 aclnnWeightQuantPreprocess
        aclnnXlog1py
    }
}
