//! Why a graph does not compile.

/// The result of a pass.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to compile.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault in the graph.
    #[error(transparent)]
    Graph(#[from] jumar_ir::Error),
    /// Every node that cannot be lowered, each as a [`jumar_ir::Error::Node`].
    #[error("cannot lower {} of the graph's ops:{}", .0.len(), .0.iter().map(|node| format!("\n  {node}")).collect::<String>())]
    Unsupported(Vec<jumar_ir::Error>),
    /// A name that is no pass of the pipeline.
    #[error("unknown pass `{name}`; the passes are {}", known.join(", "))]
    UnknownPass {
        /// The name given.
        name: String,
        /// The names that there are.
        known: Vec<&'static str>,
    },
    /// An attempt to switch off a pass that every program needs.
    #[error("the pass `{0}` cannot be switched off")]
    RequiredPass(&'static str),
    /// A pass left a graph that the verifier refuses, which is a bug in that pass.
    #[error("the pass `{pass}` broke the graph: {fault}")]
    BrokenByPass {
        /// The pass.
        pass: &'static str,
        /// What the verifier found.
        fault: jumar_ir::Error,
    },
}
