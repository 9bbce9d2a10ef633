//! The optimised graph against the unoptimised one, on the emulator.

use std::collections::{BTreeSet, HashMap};

use jumar_ir::{FormatRule, Graph, Literal, NodeId, Stage, Target};
use jumar_passes::{Pipeline, Program};

use super::walk::meaningful_results;
use super::{Fault, Finding, has_groups, without_groups};
use crate::testing::{Difference, Tolerance};
use crate::{Device, Executable, Report, Result, Saved, Tensors, host_memory};

/// A tolerance is about this many times the rounding error of its dtype.
const ROUNDINGS_IN_TOLERANCE: f64 = 10.0;
/// Optimising may move an output this many times as far as rounding the inputs another way does.
const NOISE_ALLOWED: f64 = 4.0;

/// For each name in the source graph, the results of each command that derives from it.
type Trace = HashMap<String, Vec<Vec<Literal>>>;

pub(super) fn compare_with_unoptimized(
    graph: &Graph,
    target: &Target,
    pipeline: &Pipeline,
    inputs: &Tensors,
    tolerance: Tolerance,
    progress: impl Fn(&str, usize, usize),
) -> Result<Option<Finding>> {
    let (mut pipeline, mut program) = (pipeline.clone(), pipeline.compile(graph, target)?);
    // In another format the same random bits fall on other elements, which is right but cannot be compared.
    if program.graph().ungrouped()?.nodes().any(|(_, node)| node.op().format_rule() == FormatRule::RandomMask) {
        pipeline = pipeline.without("propagate-formats")?;
        program = pipeline.compile(graph, target)?;
    }
    let unoptimized = Pipeline::unoptimized().compile(graph, target)?;
    progress("comparing with the unoptimised graph", 0, 2);
    let expected = emulate(unoptimized.clone(), inputs)?;
    progress("comparing with the unoptimised graph", 1, 2);
    let actual = emulate(program.clone(), inputs)?;
    let difference = |outputs: &Tensors, name: &str| Difference::between(&outputs[name], &expected[name]);
    if graph.outputs().iter().all(|output| difference(&actual, &output.name).is_within(tolerance)) {
        return Ok(None);
    }

    // An output that is zero but for rounding, as the gradient of attention's key bias is, has no digits to compare.
    let jittered = emulate(unoptimized.clone(), &jitter(inputs, tolerance.relative / ROUNDINGS_IN_TOLERANCE)?)?;
    let is_sound = |outputs: &Tensors, name: &str| {
        let noise = Some(difference(&jittered, name).absolute()).filter(|noise| noise.is_finite()).unwrap_or(0.0);
        let absolute = tolerance.absolute + NOISE_ALLOWED * noise;
        difference(outputs, name).is_within(Tolerance { absolute, ..tolerance })
    };
    let Some(output) = graph.outputs().iter().find(|output| !is_sound(&actual, &output.name)) else { return Ok(None) };

    let is_mended_without = |name: &str| -> Result<bool> {
        let outputs = emulate(pipeline.clone().without(name)?.compile(graph, target)?, inputs)?;
        Ok(is_sound(&outputs, &output.name))
    };
    let names: BTreeSet<_> = pipeline.passes().iter().map(|pass| pass.name()).collect();
    let mut suspects = Vec::new();
    for (done, &name) in names.iter().enumerate() {
        progress("looking for the pass", done, names.len());
        suspects.extend(is_mended_without(name).unwrap_or(false).then_some(name));
    }

    let seen = difference(&actual, &output.name);
    let mut detail = format!("optimising changes it, and so output `{}`, where {seen}", output.name);
    if !suspects.is_empty() {
        detail += &format!("; it agrees without the pass {}", suspects.join(" or "));
    }
    // The values inside a group are written only by its commands. They serve if they go wrong too.
    if has_groups(&program) {
        let commands = pipeline.compile(graph, &without_groups(target))?;
        if !is_sound(&emulate(commands.clone(), inputs)?, &output.name) {
            program = commands;
        }
    }
    let traffic = |program: &Program| Report::new(program).step.traffic_bytes;
    let first = if host_memory::require(traffic(&unoptimized).saturating_add(traffic(&program))).is_ok() {
        let (reference, optimized) = (trace(unoptimized, inputs)?, trace(program, inputs)?);
        let agreement = |name: &str| agrees(optimized.get(name)?.last()?, reference.get(name)?, tolerance);
        first_to_diverge(graph, output.value.node(), agreement)
    } else {
        detail += "; an earlier node may differ too, but the host has no memory to keep them all";
        output.value.node()
    };
    let node = graph.node(first);
    Ok(Some(Finding::new(Fault::Optimization, &node.origin, node.op().name().to_owned(), detail)))
}

/// The same tensors with each float moved up or down by `relative` times itself.
fn jitter(tensors: &Tensors, relative: f64) -> Result<Tensors> {
    let (mut random, mut jittered) = (fastrand::Rng::with_seed(0), tensors.clone());
    for tensor in jittered.values_mut().filter(|tensor| tensor.ty().dtype.is_float()) {
        let moved = tensor.elements().map(|it| it.as_f64() * (1.0 + if random.bool() { relative } else { -relative }));
        *tensor = Literal::new(tensor.ty().dtype, &tensor.ty().shape, moved)?;
    }
    Ok(jittered)
}

fn emulate(program: Program, inputs: &Tensors) -> Result<Tensors> {
    host_memory::require_for_run(&program, 1)?;
    let device = Device::emulator(program.chip())?;
    Executable::load(program, &device)?.run(inputs)
}

fn trace(program: Program, inputs: &Tensors) -> Result<Trace> {
    let device = Device::emulator(program.chip())?;
    let executable = Executable::prepare(program, &device, |_, _| {})?;
    let (program, mut call, mut trace) = (executable.program(), Saved::new(&executable)?, Trace::new());
    for &stage in Stage::ALL {
        call.enter(stage, inputs)?;
        for (index, command) in program.stage(stage).commands.iter().enumerate() {
            call.execute(stage, index..index + 1)?;
            if !command.is_copy {
                let results = meaningful_results(program, command).map(|result| result.read(&call));
                trace.entry(command.origin.value_name().to_owned()).or_default().push(results.collect::<Result<_>>()?);
            }
        }
    }
    Ok(trace)
}

/// Whether the unoptimised commands of a node give these results too. `None` if there is no telling, because passes
/// have left the node another size or only another order of its elements.
fn agrees(results: &[Literal], reference: &[Vec<Literal>], tolerance: Tolerance) -> Option<bool> {
    let is_close = |left: &Literal, right: &Literal| Difference::between(left, right).is_within(tolerance);
    let sorted = |tensor: &Literal| {
        let mut elements: Vec<_> = tensor.elements().collect();
        elements.sort_by(|left, right| left.as_f64().total_cmp(&right.as_f64()));
        Literal::vector(tensor.ty().dtype, elements)
    };
    let verdict = |result: &Literal| {
        let twins: Vec<_> =
            reference.iter().flatten().filter(|twin| twin.ty().numel() == result.ty().numel()).collect();
        if twins.iter().any(|twin| is_close(result, twin)) {
            return Some(true);
        }
        let result = sorted(result);
        (!twins.is_empty() && !twins.iter().any(|twin| is_close(&result, &sorted(twin)))).then_some(false)
    };
    let verdicts: Vec<_> = results.iter().map(verdict).collect();
    if verdicts.contains(&Some(false)) { Some(false) } else { verdicts.iter().all(Option::is_some).then_some(true) }
}

/// The earliest node that diverges and reaches `wrong` through no node that agrees.
fn first_to_diverge(graph: &Graph, wrong: NodeId, agreement: impl Fn(&str) -> Option<bool>) -> NodeId {
    let (mut first, mut pending) = (wrong, BTreeSet::from([wrong]));
    while let Some(id) = pending.pop_last() {
        let node = graph.node(id);
        match agreement(node.origin.name()) {
            Some(true) => continue,
            Some(false) => first = id,
            None => {}
        }
        pending.extend(node.operands().map(|operand| operand.node()));
    }
    first
}
