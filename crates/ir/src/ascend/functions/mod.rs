//! The definitions of aclnn's functions, by topic. Most need no sample of their own: those of aclop's operators issue
//! them when aclnn is forced.

mod attention;
mod elementwise;
mod images;
mod indexing;
mod layers;
mod movement;
mod norms;
mod products;
mod reductions;

use super::prelude::{self, ShapeRule, VendorOp};
use crate::op::OpDef;

pub(super) fn definitions() -> impl Iterator<Item = OpDef> {
    let topics = [
        attention::definitions,
        elementwise::definitions,
        images::definitions,
        indexing::definitions,
        layers::definitions,
        movement::definitions,
        norms::definitions,
        products::definitions,
        reductions::definitions,
    ];
    topics.into_iter().flat_map(|topic| topic()).map(VendorOp::define)
}

/// The functions that `names` lists, which share a shape rule.
fn each(names: &'static str, shape_rule: ShapeRule) -> impl Iterator<Item = VendorOp> {
    names.split_whitespace().map(move |name| VendorOp::function(name, shape_rule))
}
