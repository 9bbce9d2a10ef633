//! Where a node came from.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::error::Error;

/// The user's name, source line and module for a node. Every node that a pass derives from it shares them.
///
/// It also lists the nodes that passes have removed in this one's favour. Comparisons leave those out.
#[derive(Clone)]
pub struct Origin {
    facts: Arc<Facts>,
    history: Option<Arc<History>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Facts {
    names: Vec<String>,
    source: Option<String>,
    module: Option<String>,
    /// A line of the `.jir` file itself is shown in errors but not printed back, where it would go stale.
    source_is_the_text: bool,
    recomputed: bool,
    number: Option<usize>,
}

/// What one rewrite added to an origin. So a history is no deeper than the number of rewrites, and is never copied.
struct History {
    earlier: Option<Arc<History>>,
    replaced: Arc<[Replaced]>,
    /// The node whose value this one helps to compute, where that is not the one that it is named after.
    made_for: Option<Arc<Facts>>,
    /// For a group, the origin of each result.
    results: Option<Arc<[Origin]>>,
}

/// A node that a pass has removed in favour of another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Replaced {
    /// The removed node's origin.
    pub origin: Origin,
    /// The pass.
    pub pass: &'static str,
    /// What the other node does for it.
    pub removal: Removal,
}

/// How a node was removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal {
    /// The other node does its work too.
    Fused,
    /// The other node computed the same already.
    Duplicate,
    /// It changed nothing, so its readers read the other node.
    Bypassed,
}

/// Tells apart the origins that are not copies of one another. Only equality means anything.
pub(crate) type Identity = (usize, usize);

impl Origin {
    /// The origin of a node called `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self::with_names(vec![name.into()])
    }

    /// The origin of a node with a name for each result.
    pub fn with_names(names: Vec<String>) -> Self {
        Self { facts: Arc::new(Facts { names, ..Facts::default() }), history: None }
    }

    /// Adds the place in the user's program, such as `model.py:12`.
    pub fn at(mut self, source: impl Into<String>) -> Self {
        let facts = Arc::make_mut(&mut self.facts);
        (facts.source, facts.source_is_the_text) = (Some(source.into()), false);
        self
    }

    pub(crate) fn at_text_line(self, file: &str, line: usize) -> Self {
        let mut origin = self.at(format!("{file}:{line}"));
        Arc::make_mut(&mut origin.facts).source_is_the_text = true;
        origin
    }

    /// Adds the path of the module in the user's model, such as `layers.0.mlp`. The model itself has the empty path.
    pub fn in_module(mut self, path: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.facts).module = Some(path.into()).filter(|path| !path.is_empty());
        self
    }

    /// Marks a node that repeats forward work on purpose, to save memory, so that no pass merges the two.
    pub fn recomputed(mut self) -> Self {
        Arc::make_mut(&mut self.facts).recomputed = true;
        self
    }

    /// The node's name: that of its first named result.
    pub fn name(&self) -> &str {
        self.facts.name()
    }

    /// The place in the user's program.
    pub fn source(&self) -> Option<&str> {
        self.facts.source.as_deref()
    }

    /// The path of the module in the user's model.
    pub fn module(&self) -> Option<&str> {
        self.facts.module.as_deref()
    }

    /// Whether the node repeats forward work on purpose.
    pub fn is_recomputed(&self) -> bool {
        self.facts.recomputed
    }

    /// The nodes that a pipeline's passes have removed in favour of this one, or of one that it replaced in turn.
    pub fn replaced(&self) -> Vec<Replaced> {
        let (mut all, mut listed) = (Vec::new(), FxHashSet::from_iter([self.identity().0]));
        let (mut pending, mut seen) = (Vec::from_iter(&self.history), FxHashSet::default());
        while let Some(history) = pending.pop() {
            if seen.insert(Arc::as_ptr(history)) {
                all.extend(history.replaced.iter().filter(|it| listed.insert(it.origin.identity().0)).cloned());
                pending.extend(history.replaced.iter().rev().flat_map(|it| &it.origin.history).chain(&history.earlier));
            }
        }
        all
    }

    /// The name of the node whose value this one helps to compute. A matmul that takes in the sum after it keeps its own
    /// name, but gives the sum's value.
    #[doc(hidden)]
    pub fn value_name(&self) -> &str {
        self.made_for().name()
    }

    /// The position of its node in the graph that [`Graph::numbered`](crate::Graph::numbered) gave.
    #[doc(hidden)]
    pub fn number(&self) -> Option<usize> {
        self.facts.number
    }

    /// Names this node, whose op is `op`, as the one that has the fault.
    pub fn blame(&self, op: &str, fault: Error) -> Error {
        let cause = Box::new(fault.cause().clone());
        Error::Node { name: self.name().to_owned(), op: op.to_owned(), location: self.facts.source.clone(), cause }
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.facts.names
    }

    pub(crate) fn printed_source(&self) -> Option<&str> {
        self.source().filter(|_| !self.facts.source_is_the_text)
    }

    pub(crate) fn numbered(&self, number: usize) -> Self {
        Self { facts: Arc::new(Facts { number: Some(number), ..Facts::clone(&self.facts) }), history: None }
    }

    /// This origin for a node that helps to compute the value of `target`, in the place of the nodes `replaced`.
    pub(crate) fn replacing(&self, replaced: Arc<[Replaced]>, target: &Self) -> Self {
        let made_for = Some(target.made_for()).filter(|facts| !Arc::ptr_eq(facts, &self.facts)).cloned();
        let results = self.history.as_ref().and_then(|history| history.results.clone());
        self.with_history(History { earlier: self.history.clone(), replaced, made_for, results })
    }

    /// This origin for a group whose results have origins of their own.
    pub(crate) fn with_results(&self, results: Arc<[Self]>) -> Self {
        let made_for = self.history.as_ref().and_then(|history| history.made_for.clone());
        self.with_history(History {
            earlier: self.history.clone(),
            replaced: Arc::new([]),
            made_for,
            results: Some(results),
        })
    }

    pub(crate) fn results(&self) -> &[Self] {
        self.history.as_ref().and_then(|history| history.results.as_deref()).unwrap_or_default()
    }

    fn with_history(&self, history: History) -> Self {
        Self { facts: self.facts.clone(), history: Some(Arc::new(history)) }
    }

    /// That of its facts, and that of its history or 0.
    pub(crate) fn identity(&self) -> Identity {
        (Arc::as_ptr(&self.facts).addr(), self.history.as_ref().map_or(0, |history| Arc::as_ptr(history).addr()))
    }

    fn made_for(&self) -> &Arc<Facts> {
        self.history.as_ref().and_then(|history| history.made_for.as_ref()).unwrap_or(&self.facts)
    }
}

impl Facts {
    fn name(&self) -> &str {
        self.names.iter().find(|name| !name.is_empty()).map_or("_", String::as_str)
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.facts == other.facts
    }
}

impl Eq for Origin {}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Origin").field(&self.facts).finish()
    }
}

impl fmt::Display for Replaced {
    /// As in `%relu at model.py:7, by fuse-patterns`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.origin.name())?;
        self.origin.source().iter().try_for_each(|source| write!(f, " at {source}"))?;
        write!(f, ", by {}", self.pass)
    }
}

/// A fusion that a pass has considered and not made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MissedFusion {
    /// The node that stays apart.
    pub node: Origin,
    /// The earlier node that it could have shared a generated kernel with. Attention that stays in steps has none.
    pub partner: Option<Origin>,
    /// Why not.
    pub reason: String,
}

impl MissedFusion {
    /// Says why `node` stays apart.
    pub fn new(node: &Origin, partner: Option<&Origin>, reason: impl ToString) -> Self {
        Self { node: node.clone(), partner: partner.cloned(), reason: reason.to_string() }
    }
}
