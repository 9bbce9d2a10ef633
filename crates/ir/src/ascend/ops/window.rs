//! The window that convolutions and pools slide over a feature map, as the vendor's attributes give it.

use super::prelude::*;

/// A sliding window, with an entry for each spatial axis in every list.
pub(in crate::ascend) struct Window {
    pub kernel: Shape,
    pub strides: Shape,
    pub dilations: Shape,
    /// Two entries for each axis: before it and after it.
    pub pads: Shape,
    /// Whether a last window that hangs over the padding still counts.
    pub ceil_mode: bool,
}

impl Window {
    /// The shape of a map of `channels` that has an element for each place of the window in `x`.
    pub fn over(&self, x: &[i64], channels: i64) -> Result<Shape> {
        let mut result = Shape::from_slice(&[x[0], channels]);
        for (axis, &size) in x[2..].iter().enumerate() {
            let [size, kernel, stride, dilation] =
                [size, self.kernel[axis], self.strides[axis], self.dilations[axis]].map(i128::from);
            let [before, after] = [self.pads[2 * axis], self.pads[2 * axis + 1]].map(i128::from);
            let (padded, span) = (before + size + after, dilation * (kernel - 1) + 1);
            let room = padded - span + if self.ceil_mode { stride - 1 } else { 0 };
            if room < 0 {
                let fault = format!("its window spans {span} elements, more than the {padded} of the padded input");
                return Err(crate::Error::Invalid(fault));
            }
            let starts_past_input = self.ceil_mode && room / stride * stride >= before + size;
            result.push(saturated(room / stride + i128::from(!starts_past_input)));
        }
        Ok(result)
    }
}

/// The `count` entries of a list attribute, each at least `least`, which is also what they default to.
pub(in crate::ascend) fn entries(c: &Command, name: &str, count: usize, least: i64) -> Result<Shape> {
    let list = c.list_of(name, count)?.unwrap_or_else(|| Shape::from_elem(least, count));
    check!(list.iter().all(|&entry| entry >= least), name, "must be at least {least}, not {list:?}");
    Ok(list)
}

/// The spatial entries of an attribute that has a positive one for each axis of a map of `rank`.
pub(in crate::ascend) fn spatial(c: &Command, name: &str, rank: usize) -> Result<Shape> {
    Ok(Shape::from_slice(&entries(c, name, rank, 1)?[2..]))
}
