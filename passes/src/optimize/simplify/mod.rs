//! Removes work that changes nothing, or that a cheaper op does as well.

mod arithmetic;
mod casts;
mod movement;

use jumar_ir::{Family, Graph, Target};

use crate::Result;
use crate::optimize::peephole::{self, Rule};

pub(crate) use casts::before_widening;
pub(crate) use movement::{merge_views, merge_views_across_cast};

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    Ok(peephole::sweep(graph, target, rules_for)?)
}

fn rules_for(family: Family) -> &'static [Rule] {
    use {arithmetic::*, casts::*, movement::*};
    match family {
        Family::Reshape => &[merge_views, refill],
        Family::Broadcast => &[merge_expands, refill],
        Family::Permute | Family::Slice => &[refill, widen_after_moving],
        Family::Concat => &[merge_concats, widen_after_moving],
        Family::Cast => &[merge_casts, cast_fill, cast_before_moving, compute_narrow, keep_accumulator],
        Family::Elementwise => &[broadcast_implicitly, drop_neutral, merge_factors, join_slices],
        Family::Other => &[sum_before_unpooling],
        _ => &[],
    }
}
