//! Removes transposes: composes and cancels them, hands them to matrix products, and sinks them to where they do either.
//!
//! Local rules come first. What they leave is cut into small regions, since saturating a whole graph does not scale, and
//! a region is replaced only if the bytes that it moves fall.

mod absorb;
mod extract;
mod region;
mod saturate;
mod term;

use jumar_ir::{Graph, Rewriter, Target};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::toolbox::readers::Readers;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let absorbed = absorb::run(graph, target)?;
    match sink(&absorbed)? {
        Some(sunk) => Ok(absorb::run(&sunk, target)?),
        None => Ok(absorbed),
    }
}

/// The graph with every region that gains replaced, or nothing if none does.
fn sink(graph: &Graph) -> Result<Option<Graph>> {
    let readers = Readers::of(graph);
    let regions = region::find(graph, &readers);
    let mut choices: Vec<_> =
        regions.iter().filter_map(|region| extract::cheaper(saturate::run(graph, &readers, region))).collect();
    if choices.is_empty() {
        return Ok(None);
    }
    let mut choice_of = FxHashMap::default();
    for (position, choice) in choices.iter().enumerate() {
        choice_of.extend(choice.members().iter().map(|&member| (member, position)));
    }
    let mut rewriter = Rewriter::new(graph);
    for (id, _) in graph.nodes().filter(|(id, _)| readers.is_live(*id)) {
        match choice_of.get(&id) {
            Some(&position) => choices[position].replace(&mut rewriter, id)?,
            None => rewriter.keep(id)?,
        }
    }
    Ok(Some(rewriter.finish()?))
}
