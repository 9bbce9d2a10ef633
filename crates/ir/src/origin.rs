//! Where a node came from.

use std::sync::Arc;

use crate::error::Error;

/// The user's name and source line for a node. Every node that a pass derives from it shares them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(Arc<Facts>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Facts {
    names: Vec<String>,
    source: Option<String>,
    /// A line of the `.jir` file itself is shown in errors but not printed back, where it would go stale.
    source_is_the_text: bool,
    recomputed: bool,
}

impl Origin {
    /// The origin of a node called `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self::with_names(vec![name.into()])
    }

    /// The origin of a node with a name for each result.
    pub fn with_names(names: Vec<String>) -> Self {
        Self(Arc::new(Facts { names, source: None, source_is_the_text: false, recomputed: false }))
    }

    /// Adds the place in the user's program, such as `model.py:12`.
    pub fn at(mut self, source: impl Into<String>) -> Self {
        let facts = Arc::make_mut(&mut self.0);
        (facts.source, facts.source_is_the_text) = (Some(source.into()), false);
        self
    }

    pub(crate) fn at_text_line(self, file: &str, line: usize) -> Self {
        let mut origin = self.at(format!("{file}:{line}"));
        Arc::make_mut(&mut origin.0).source_is_the_text = true;
        origin
    }

    /// Marks a node that repeats forward work on purpose, to save memory, so that no pass merges the two.
    pub fn recomputed(mut self) -> Self {
        Arc::make_mut(&mut self.0).recomputed = true;
        self
    }

    /// The node's name: that of its first named result.
    pub fn name(&self) -> &str {
        self.names().iter().find(|name| !name.is_empty()).map_or("_", String::as_str)
    }

    /// The place in the user's program.
    pub fn source(&self) -> Option<&str> {
        self.0.source.as_deref()
    }

    /// Whether the node repeats forward work on purpose.
    pub fn is_recomputed(&self) -> bool {
        self.0.recomputed
    }

    /// Names this node, whose op is `op`, as the one that has the fault.
    pub fn blame(&self, op: &str, fault: Error) -> Error {
        let cause = Box::new(fault.cause().clone());
        Error::Node { name: self.name().to_owned(), op: op.to_owned(), location: self.0.source.clone(), cause }
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.0.names
    }

    pub(crate) fn printed_source(&self) -> Option<&str> {
        self.source().filter(|_| !self.0.source_is_the_text)
    }
}
