//! The commands that `aclopCompile` has built, for `aclopCreateHandle` and `aclopExecuteV2` to look up.

use std::collections::HashMap;
use std::sync::Arc;

use crate::command::{Command, Key};
use crate::fault::{Result, fault};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Model {
    pub plan: Arc<Plan>,
    /// Why it takes its shapes at each launch, if it does.
    pub dynamic_because: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct Models(HashMap<Key, Model>);

impl Models {
    /// CANN builds nothing if either kind of model matches, so the first compilation settles the kind.
    pub fn add(&mut self, plan: Arc<Plan>, jit: bool) {
        let dynamic_because = match (plan.on_ai_cpu, jit) {
            (true, _) => Some("it runs on the AI CPU"),
            (false, false) => Some("it was first compiled with JIT off"),
            (false, true) => None,
        };
        let entry = self.0.entry(plan.command.key());
        entry.and_modify(|model| model.plan = plan.clone()).or_insert(Model { plan, dynamic_because });
    }

    pub fn find(&self, command: &Command) -> Result<Model> {
        self.0.get(&command.key()).cloned().ok_or_else(|| fault!(OP_NOT_FOUND, "aclopCompile has not seen {command}"))
    }
}
