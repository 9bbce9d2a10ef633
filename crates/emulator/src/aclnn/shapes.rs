//! Checks of shapes, axes and masks that many functions make of their arguments.

use jumar_acl::Format;

use crate::fault::{Result, check, invalid, null_argument};
use crate::kernels::shape::{axis, sizes};
use crate::recipe::Value;

/// The shape of the argument called `name`, which must have `N` axes.
pub fn dims<const N: usize>(name: &str, x: &Value) -> Result<[usize; N]> {
    x.shape[..].try_into().map_err(|_| invalid!("{name} must have {N} axes"))
}

pub fn expect(name: &str, x: &Value, shape: &[usize]) -> Result {
    check!(x.shape == shape, "{name} must have the shape {shape:?}");
    Ok(())
}

/// `x` with at least one axis, and the one that `dim` names.
pub fn with_axis(x: &Value, dim: i64) -> Result<(Value, usize)> {
    let x = if x.rank() == 0 { x.unsqueezed(0) } else { x.clone() };
    let axis = axis(dim, x.rank())?;
    Ok((x, axis))
}

/// A size for each of `count` axes, from a list that may give one for all.
pub fn per_axis(name: &str, values: &[i64], count: usize) -> Result<Vec<usize>> {
    check!(values.len() == 1 || values.len() == count, "{name} must have 1 or {count} entries");
    Ok(sizes(values)?.repeat(count / values.len()))
}

/// `values` with `filler` in front, up to `len` entries.
pub fn left_padded(values: &[usize], len: usize, filler: usize) -> Vec<usize> {
    [&vec![filler; len - values.len()], values].concat()
}

/// Every axis of a feature map but that of its channels.
pub fn all_but_channels(x: &Value) -> Vec<i64> {
    (0..x.rank() as i64).filter(|&axis| axis != 1).collect()
}

/// Convolutions, batch norms and pools tell the channels by the format's name.
pub fn check_channels_first(name: &str, x: &Value) -> Result {
    let wanted = match x.rank() {
        3 => Format::NCL,
        4 => Format::NCHW,
        5 => Format::NCDHW,
        _ => return Ok(()),
    };
    check!(x.format == wanted, "{name} must be {wanted:?}, not {:?}", x.format);
    Ok(())
}

/// The outputs that a mask asks for, none of which may be null.
pub fn wanted<'a, const N: usize>(mask: &[bool], outs: [Option<&'a Value>; N]) -> Result<[Option<&'a Value>; N]> {
    check!(mask.len() == N, "the output mask must have {N} entries");
    if mask.iter().zip(outs).any(|(&is_wanted, out)| is_wanted && out.is_none()) {
        return Err(null_argument().about("an output that the mask asks for"));
    }
    Ok(std::array::from_fn(|index| outs[index].filter(|_| mask[index])))
}

/// Clients pass an empty tensor for an absent one, too.
pub fn present(x: Option<&Value>) -> Option<&Value> {
    x.filter(|x| !x.is_empty())
}
