//! Ops that copy, convert, fill or mask.

use jumar_ir::{DType, shape};

use super::{Table, each};
use crate::refusal::{Refusal, Result};
use crate::site::Site;

pub(super) const TABLE: Table = &[
    ("Cast aclnnCast aclnnInplaceCopy TensorMove", |s| {
        let tests = s.types[0].dtype == DType::Bool && s.input_type(0)?.dtype != DType::Bool;
        each(s, |[x]| if tests { x.ne(0.0).truth() } else { x })
    }),
    ("BroadcastTo", |s| each(s, |[x]| x)),
    ("Tile aclnnRepeat", |s| s.over_result().and_then(|space| space.give(0, space.repeated(s.operand())?))),
    // With padding on one side only, the axes do not match, and that refuses it.
    ("TransData", |s| each(s, |[x]| x)),
    ("Transpose", |s| {
        let space = s.over_result()?;
        let order = shape::wrap_axes("perm", &s.list("perm")?, space.rank()).map_err(|_| Refusal::Op)?;
        space.give(0, space.along(0, &shape::inverse(&order))?)
    }),
    ("aclnnInplaceFillScalar", |s| each(s, |[]| s.number(s.scalar("value").rounded_to(s.types[0].dtype).as_f64()))),
    ("Fill", |s| s.over_result().and_then(|space| space.give(0, space.input(1)?))),
    ("aclnnDropoutDoMask", |s| dropout(s, 1.0 - s.float("prob"))),
    ("DropOutDoMask", |s| match s.arg("keep_prob") {
        jumar_ir::Arg::Literal(keep) => dropout(s, keep.elements().next().ok_or(Refusal::Op)?.as_f64()),
        _ => Err(Refusal::Op),
    }),
];

fn dropout(s: &Site<'_>, keep: f64) -> Result<()> {
    if keep <= 0.0 || keep >= 1.0 {
        return Err(Refusal::Op);
    }
    let space = s.over_result()?;
    space.give(0, space.bits(1)?.ne(0.0).pick(space.input(0)? * keep.recip(), 0.0))
}
