//! The ops that issue no command.

use crate::op::{Family, Meaning, OpDef};

pub(super) fn definitions() -> Vec<OpDef> {
    let ops = [
        ("input()", Family::Input),
        ("transient()", Family::Input),
        ("parameter()", Family::Input),
        ("seed()", Family::Input),
        ("constant(Literal value)", Family::Constant),
        ("reinterpret(Tensor x, int offset=0)", Family::Reshape),
        ("strided(Tensor x, int[] strides, int offset=0)", Family::Other),
    ];
    ops.into_iter().map(|(signature, family)| OpDef::new(signature, Meaning::Core).family(family)).collect()
}
