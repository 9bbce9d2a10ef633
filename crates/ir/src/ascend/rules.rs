//! The words in which a definition says what passes may assume about a vendor op.

/// How the formats of a vendor op are decided. All but `Listed` stand for a pattern or a selector of the vendor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatRule {
    /// As its kernels list them.
    Listed,
    /// Plain only, whatever its kernels list for some shapes.
    Plain,
    /// As listed, but the plain kernels serve too few shapes to count on.
    Blocked,
    /// As listed, but a grouped filter and all of float32 stay plain: their blocked forms have no name in ACL.
    Convolution,
    /// A convolution whose filter is always grouped.
    Depthwise,
    /// As listed; the first generation's cube unit takes only blocked matrices.
    MatMul,
    /// Any one format for all tensors whose blocked axes agree. Beside a scalar, only without padding.
    Broadcast,
    /// Like `Broadcast`, but never for two filters. A scalar needs no alignment, and aligned matrices may meet plain vectors.
    /// The operands commute.
    Arithmetic,
    /// Like `Arithmetic`, but the divisor may have no padding, nor may a matrix.
    Division,
    /// Any one format for tensors of one shape.
    SameShape,
    /// NC1HWC0 or a filter's format, without padding.
    Unpadded,
    /// Feature maps stay blocked if the channels are kept.
    Reduce,
    /// Feature maps stay blocked if the channels are cut or joined between blocks.
    Pieces,
    /// As listed; a matrix format only along the last axis.
    Softmax,
    /// As listed; a matrix format only along the last axis and without padding.
    LayerNorm,
    /// Plain only, but its mask is random bits, which serve any order of the elements that all their users share.
    RandomMask,
    /// Like `SameShape`, but not in the formats of volumes.
    Planar,
}

/// What a vendor op needs and leaves in padding lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaddingRule {
    /// Needs zeros, and may leave anything.
    Unknown,
    /// Sums over padded axes: needs zeros, and leaves them multiplied by real elements.
    Sums,
    /// Like `Sums`, but what a softmax leaves may be on the left, where it meets the zeros on the right.
    MatMul,
    /// Leaves the padding out of its sums, and writes fractions there.
    Masks,
    /// Copies lanes, so leaves what it finds.
    Moves,
    /// Keeps each lane to itself, and gives zero for zeros.
    KeepsZero,
    /// Like `KeepsZero`, and gives little more than its largest operand times its attributes.
    Clamps,
    /// Multiplies its operands.
    Product,
    /// Divides its first operand by its second.
    Quotient,
    /// Gives at most one more than its operand and its attributes add up to.
    Shifts,
    /// Keeps each lane to itself, and may leave anything.
    Dirties,
    /// Adds its operands, each perhaps negated or times an attribute.
    Linear,
    /// Multiplies a gradient by a slope. If it picks instead, it picks zero at zero.
    Gradient,
    /// Gives the exponential of its operand.
    Exponential,
    /// Takes, or applies, the statistics of each channel of a batch.
    Normalizes,
    /// Scales and shifts each channel by statistics that it is given.
    Rescales,
}

/// Something that holds of few vendor ops.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Property {
    /// Reads or changes the device's own state, so it may not be merged, moved or dropped.
    HasEffect,
    /// Draws random numbers, of which only the distribution is specified.
    DrawsRandomly,
    /// Gives its operand's bytes as they are.
    Copies,
    /// Reads no more of its operands than it writes.
    ReadsWhatItWrites,
    /// Writes its last operand into its first, and touches no more of that.
    WritesInPart,
    /// Gives a finite result for an infinite operand, or overflows itself for a saturated one.
    AbsorbsInfinity,
    /// Likewise for its second operand alone.
    AbsorbsSecondInfinity,
    /// The gradient that it scales is its second operand, and not its first.
    TakesGradientSecond,
    /// Its second result is a mask of bits, which only the kernel of its gradient reads.
    GivesBitMask,
    /// Normalises by the batch's own statistics, so its gradient reads its first operand.
    NormalizesBatch,
    /// Repeats whole FRACTAL_NZ matrices along a batch, as for a mask of each head, though its format rule does not.
    RepeatsMatrices,
    /// Only stored graphs hold it: no lowering issues it.
    Retired,
}
