//! Adding format conversions.

use jumar_ir::{Builder, DType, Error, Format, Result, TensorType, Value, call};

use crate::toolbox::rearrangement::same_bytes;

/// Whether TransData takes this dtype to and from every blocked format, with the same block size as the others.
pub(crate) fn is_convertible(dtype: DType) -> bool {
    dtype.is_float() || dtype == DType::I32
}

/// `value` in `format`, where one of the two is plain.
pub(crate) fn convert(b: &mut Builder, value: Value, format: Format) -> Result<Value> {
    if b.ty(value).format == format {
        return Ok(value);
    }
    let from = b.ty(value).clone();
    let to = from.with_format(format);
    if same_bytes(&from, &to) {
        return b.reinterpret(value, 0, to);
    }
    if !is_convertible(from.dtype) {
        return Err(b
            .producer(value)
            .blame(Error::unsupported(format_args!("{from} cannot be converted to {format}"))));
    }
    let origin = from.format.max(format).origin_name(from.rank());
    let name = |format: Format| if format == Format::Plain { origin } else { format.name() };
    let call = call!(ascend::TransData(value; src_format = name(from.format), dst_format = name(format))).bind()?;
    Ok(b.emit(call, to)?[0])
}

/// The type that a conversion's command gives one of its two tensors. Both must have the axes that the attributes name,
/// so a vector becomes a feature map and a batch of matrices gets one batch axis.
pub(crate) fn as_converted(ty: &TensorType, blocked: Format) -> TensorType {
    let shape = ty.shape_as_named_by(blocked);
    if shape == ty.shape { ty.clone() } else { ty.with_shape(shape).with_format(ty.format) }
}
