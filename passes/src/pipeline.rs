//! The order of the passes, and running them.

use std::fmt;
use std::sync::Arc;

use jumar_ir::{Graph, Phase, Target};

use crate::error::{Error, Result};
use crate::memory::Planning;
use crate::program::Program;

type Run = dyn Fn(&Graph, &Target) -> Result<Graph> + Send + Sync;

/// What happens when a pass is switched off.
#[derive(Clone, Copy)]
pub(crate) enum WhenOff {
    Skip,
    Refuse,
    /// Something must do its job, so a naive version does.
    Run(fn(&Graph, &Target) -> Result<Graph>),
}

/// What a pass promises about the [`Phase`] of the graph that it gives.
#[derive(Clone, Copy)]
pub(crate) enum Promise {
    /// It may add any op, as a user's own pass may.
    Nothing,
    /// What held of its graph still holds.
    Keeps,
    /// Likewise, and a graph of the phase before this one reaches it.
    Reaches(Phase),
}

impl Promise {
    /// Verifies what a pass made of a graph of the phase `before`, and gives the phase that it is known to be in.
    fn check(self, graph: &Graph, target: &Target, before: Phase) -> jumar_ir::Result<Phase> {
        graph.verify(&target.chip)?;
        let promised = match self {
            Self::Nothing => return Ok(graph.phase().min(before)),
            Self::Reaches(phase) if before.next() == Some(phase) => phase,
            Self::Keeps | Self::Reaches(_) => before,
        };
        graph.check_phase(promised).map(|()| promised)
    }
}

/// A named function from one graph to the next.
#[derive(Clone)]
pub struct Pass {
    name: &'static str,
    run: Arc<Run>,
    when_off: WhenOff,
    promise: Promise,
}

impl Pass {
    /// A pass that a program can do without.
    pub fn new(name: &'static str, run: impl Fn(&Graph, &Target) -> Result<Graph> + Send + Sync + 'static) -> Self {
        Self { name, run: Arc::new(run), when_off: WhenOff::Skip, promise: Promise::Nothing }
    }

    pub(crate) fn when_off(self, when_off: WhenOff) -> Self {
        Self { when_off, ..self }
    }

    pub(crate) fn promising(self, promise: Promise) -> Self {
        Self { promise, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it can be switched off.
    pub fn is_optional(&self) -> bool {
        !matches!(self.when_off, WhenOff::Refuse)
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A list of passes. The default is the standard one. A name may stand in it more than once.
#[derive(Debug, Clone)]
pub struct Pipeline {
    passes: Vec<Pass>,
    verifies: bool,
    planning: Planning,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { passes: crate::standard_passes(), verifies: cfg!(debug_assertions), planning: Planning::default() }
    }
}

impl Pipeline {
    /// The standard pipeline with every optimisation off.
    pub fn unoptimized() -> Self {
        Self::default().switch_off(Pass::is_optional)
    }

    /// The passes, in order.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// Only the passes named, in the order given.
    pub fn only(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let named = |name: &str| Ok(self.passes[self.position(name)?].clone());
        Ok(Self { passes: names.into_iter().map(|name| named(name.as_ref())).collect::<Result<_>>()?, ..self })
    }

    /// Switches a pass off.
    pub fn without(self, name: &str) -> Result<Self> {
        let pass = &self.passes[self.position(name)?];
        let name = pass.name;
        if pass.is_optional() { Ok(self.switch_off(|pass| pass.name == name)) } else { Err(Error::RequiredPass(name)) }
    }

    /// Adds `pass` after the first one called `name`.
    pub fn with_pass_after(mut self, name: &str, pass: Pass) -> Result<Self> {
        self.passes.insert(self.position(name)? + 1, pass);
        Ok(self)
    }

    /// Whether to verify the graph after every pass, as debug builds do. The graph given is always verified.
    pub fn verifying(self, verifies: bool) -> Self {
        Self { verifies, ..self }
    }

    /// Sets how the result is laid out.
    #[doc(hidden)]
    pub fn with_planning(self, planning: Planning) -> Self {
        Self { planning, ..self }
    }

    /// Lays out what [`run`](Self::run) gave.
    #[doc(hidden)]
    pub fn lay_out(&self, graph: Graph, target: &Target) -> Result<Program> {
        Program::planned(graph, target, self.planning)
    }

    /// Runs the passes, and shows `observe` the graph after each.
    pub fn run(&self, graph: &Graph, target: &Target, mut observe: impl FnMut(&Pass, &Graph)) -> Result<Graph> {
        graph.verify(&target.chip)?;
        let (mut latest, mut phase) = (graph.clone(), Phase::Source);
        for pass in &self.passes {
            let _span = tracing::debug_span!("pass", name = pass.name).entered();
            let next = (pass.run)(&latest.in_pass(Some(pass.name)), target)?.in_pass(None);
            if self.verifies {
                let checked = pass.promise.check(&next, target, phase);
                phase = checked.map_err(|fault| Error::BrokenByPass { pass: pass.name, fault })?;
            }
            observe(pass, &next);
            latest = next;
        }
        Ok(latest)
    }

    /// Runs the passes and lays out the result.
    pub fn compile(&self, graph: &Graph, target: &Target) -> Result<Program> {
        self.lay_out(self.run(graph, target, |_, _| {})?, target)
    }

    fn position(&self, name: &str) -> Result<usize> {
        let wanted = name.trim().replace('_', "-");
        self.passes.iter().position(|pass| pass.name.eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
            let mut known: Vec<_> = Vec::new();
            for pass in &self.passes {
                if !known.contains(&pass.name) {
                    known.push(pass.name);
                }
            }
            Error::UnknownPass { name: name.to_owned(), known }
        })
    }

    fn switch_off(self, is_off: impl Fn(&Pass) -> bool) -> Self {
        let stand_in = |pass: Pass| match pass.when_off {
            WhenOff::Skip if is_off(&pass) => None,
            WhenOff::Run(naive) if is_off(&pass) => Some(Pass { run: Arc::new(naive), ..pass }),
            _ => Some(pass),
        };
        Self { passes: self.passes.into_iter().filter_map(stand_in).collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use jumar_ir::{Dialect, Values, args};

    use super::*;

    const NEGATION: &str = "jir 1\n%x = input : f32[2,16,4,4]\n%y = aten.neg(%x)\noutput %y @NC1HWC0";

    fn run_with(after: &str, pass: Pass) -> Result<Graph> {
        let pipeline = Pipeline::default().verifying(true).with_pass_after(after, pass)?;
        pipeline.run(&Graph::parse(NEGATION, "test")?, &Target::default(), |_, _| {})
    }

    fn raising() -> Pass {
        Pass::new("raise", |graph, _| {
            graph.rewrite(|b, _, call| match call.op().dialect() {
                Dialect::Ascend => Ok(Some(Values::from(b.op("aten.neg", args![call.operand()])?))),
                _ => Ok(None),
            })
        })
    }

    #[test]
    fn a_pass_that_breaks_its_promise_is_named() {
        let fault = run_with("lower", raising().promising(Promise::Keeps)).unwrap_err().to_string();
        assert!(fault.starts_with("the pass `raise` broke the graph: %y = aten.neg"), "{fault}");
        assert!(fault.ends_with("has not been lowered"), "{fault}");

        let idle = Pass::new("idle", |graph, _| Ok(graph.clone())).promising(Promise::Reaches(Phase::Formatted));
        let fault = run_with("lower", idle).unwrap_err().to_string();
        assert_eq!(fault, "the pass `idle` broke the graph: output `y` has not been converted to NC1HWC0");
    }

    #[test]
    fn a_users_pass_may_go_back_a_phase() {
        let graph = run_with("lower", raising()).unwrap();
        assert_eq!(graph.phase(), Phase::Source);
        let fault = Program::new(graph, Target::default().chip).unwrap_err().to_string();
        assert!(fault.ends_with("has not been lowered"), "{fault}");
    }
}
