//! The one way to make a graph.

mod aclnn;
mod device;
mod shorthand;

use std::ops::Deref;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub(crate) use aclnn::Twins;
pub use device::DEVICE_RANK;

use crate::arg::Args;
use crate::call::{ArgumentPool, Call};
use crate::error::{Error, Result};
use crate::graph::{Graph, InputKind, Node, Output, Stage, Value, Values};
use crate::literal::Literal;
use crate::op::{Family, Meaning, Op};
use crate::origin::{MissedFusion, Origin};
use crate::target::{Interface, Target};
use crate::types::{DType, TensorType, Types, plain};
use crate::{args, call, verify};

/// Adds ops to a graph, checking their arguments and inferring their types. It dereferences to the graph so far.
///
/// ```
/// use jumar_ir::{Builder, DType, InputKind, Output, TensorType, args};
///
/// let mut b = Builder::new();
/// let x = b.input("x", InputKind::Data, TensorType::new(DType::F16, [2, 3]))?;
/// let y = b.op("aten.permute", args![x, [1, 0]])?;
/// b.output(Output::new("y", y))?;
/// assert_eq!(b.finish().ty(y).to_string(), "f16[3,2]");
/// # Ok::<(), jumar_ir::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Builder {
    graph: Graph,
    stage: Stage,
    origin: Origin,
    input_names: TakenNames,
    output_names: TakenNames,
    arguments: ArgumentPool,
    random_streams: i64,
    /// Set while lowering: each primitive is then lowered as it is added.
    target: Option<Target>,
    /// The interface that lowerings are asked for.
    interface: Interface,
    /// The results of the op being lowered that nothing reads.
    unread: SmallVec<[usize; 4]>,
}

/// The names of a growing list, gathered only once another is to be checked: those that a pass keeps are known to differ.
#[derive(Debug, Clone, Default)]
struct TakenNames(FxHashSet<String>);

impl TakenNames {
    fn has<'a, T>(&mut self, name: &str, declared: &'a [T], name_of: impl Fn(&'a T) -> &'a str) -> bool {
        self.0.extend(declared[self.0.len()..].iter().map(|item| name_of(item).to_owned()));
        self.0.contains(name)
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Builder {
    /// An empty graph, in the forward stage.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_capacity(nodes: usize) -> Self {
        Self {
            graph: Graph::with_capacity(nodes),
            stage: Stage::Forward,
            origin: Origin::new("v"),
            input_names: TakenNames::default(),
            output_names: TakenNames::default(),
            arguments: ArgumentPool::default(),
            random_streams: 0,
            target: None,
            interface: Interface::Aclop,
            unread: SmallVec::new(),
        }
    }

    /// Sets the name and source line of the nodes to come.
    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Sets the stage of the nodes and outputs to come. One that reads a later stage's value joins that stage.
    pub fn set_stage(&mut self, stage: Stage) {
        self.stage = stage;
    }

    /// The stage of the nodes to come.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Declares an input.
    pub fn input(&mut self, name: &str, kind: InputKind, ty: TensorType) -> Result<Value> {
        let named = match self.origin.source() {
            Some(source) => Origin::new(name).at(source),
            None => Origin::new(name),
        };
        let origin = std::mem::replace(&mut self.origin, named);
        let declared = self.emit(Call::new(Op::find(kind.name())?, args![])?, ty);
        self.origin = origin;
        Ok(declared?[0])
    }

    /// Adds a tensor whose elements are known.
    pub fn constant(&mut self, literal: Literal) -> Result<Value> {
        self.make(call!(core::Constant(literal)))
    }

    /// The step's seed, and a stream number that no other random op has. With both as arguments a random op is a pure
    /// function, which passes may treat like any other.
    pub fn random_stream(&mut self) -> Result<(Value, i64)> {
        let declared = self.inputs().iter().find(|&&input| self.producer(input).input_kind() == Some(InputKind::Seed));
        let seed = match declared {
            Some(&seed) => seed,
            None => {
                let stage = std::mem::replace(&mut self.stage, Stage::Forward);
                let seed = self.input("random_seed", InputKind::Seed, TensorType::new(DType::I64, [1]));
                self.stage = stage;
                seed?
            }
        };
        self.random_streams += 1;
        Ok((seed, self.random_streams - 1))
    }

    /// Makes `stream` the next that [`random_stream`](Self::random_stream) gives, and returns the one that it replaces.
    /// That lets a recomputed random op draw what its forward twin drew.
    #[doc(hidden)]
    pub fn replace_random_stream(&mut self, stream: i64) -> i64 {
        std::mem::replace(&mut self.random_streams, stream)
    }

    /// Adds an op and returns its results. One that ATen leaves undefined is an empty tensor.
    pub fn call(&mut self, op: &str, args: Args) -> Result<Values> {
        let call = Op::find(op).and_then(|op| Call::new(op, args)).map_err(|fault| self.origin.blame(op, fault))?;
        self.apply(call)
    }

    /// Adds an op and returns its first result.
    pub fn op(&mut self, op: &str, args: Args) -> Result<Value> {
        let first = self.call(op, args)?.first().copied();
        first.ok_or_else(|| self.origin.blame(op, Error::Invalid("gives no result".into())))
    }

    /// Adds an op whose arguments are already bound.
    pub fn apply(&mut self, call: Call) -> Result<Values> {
        self.apply_for_readers(call, &[])
    }

    /// Like [`apply`](Self::apply), with the promise that nothing reads the results at the positions `unread`.
    #[doc(hidden)]
    pub fn apply_for_readers(&mut self, call: Call, unread: &[usize]) -> Result<Values> {
        let op = call.op();
        let outer_unread = std::mem::replace(&mut self.unread, unread.into());
        let results = self.interpret(call);
        self.unread = outer_unread;
        results.map_err(|fault| self.origin.blame(op.name(), fault))
    }

    /// Adds a node with the types given, as inputs and `ascend.*` ops need. They are held to the op's shape rule.
    pub fn emit(&mut self, call: Call, types: impl Into<Types>) -> Result<Values> {
        let (op, types) = (call.op(), types.into());
        let checked = self.check_operands(&call).and_then(|()| verify::stated_types(self, &call, &types));
        let checked =
            checked.and_then(|()| if op.family() == Family::Input { self.check_input_name() } else { Ok(()) });
        checked.map_err(|fault| self.origin.blame(op.name(), fault))?;
        Ok(self.push(call, types))
    }

    /// Declares an output of the current stage.
    pub fn output(&mut self, output: Output) -> Result<()> {
        if self.output_names.has(&output.name, self.graph.outputs(), |old| &old.name) {
            return Err(Error::Invalid(format!("two outputs are called `{}`", output.name)));
        }
        self.push_output(output)
    }

    /// Declares an output whose name is known to be its own.
    pub(crate) fn push_output(&mut self, mut output: Output) -> Result<()> {
        if ![output.value].into_iter().chain(output.updates).all(|value| self.contains(value)) {
            return Err(Error::Invalid(format!("output `{}` is a value of another graph", output.name)));
        }
        output.stage = self.stage.max(Stage::Forward).max(self.producer(output.value).stage);
        output.format = output.updates.map_or(output.format, |input| self.ty(input).format);
        verify::output(self, &output)?;
        self.graph.push_output(output);
        Ok(())
    }

    /// Tells the user why `subject`, at the current origin's place, takes a slow path. Only its first reason is kept.
    #[doc(hidden)]
    pub fn warn(&mut self, subject: &str, reason: &str) {
        let head = self.origin.source().map_or(format!("{subject}: "), |source| format!("{subject} at {source}: "));
        if !self.warnings().iter().any(|known| known.starts_with(&head)) {
            self.graph.push_warning(head + reason);
        }
    }

    /// Notes why the node at the current origin is not one fused op.
    #[doc(hidden)]
    pub fn note_unfused(&mut self, reason: &str) {
        self.graph.push_missed_fusions([MissedFusion::new(&self.origin, None, reason)]);
    }

    pub(crate) fn inherit_notes(&mut self, old: &Graph) {
        self.graph.inherit_notes(old);
    }

    /// The graph.
    pub fn finish(self) -> Graph {
        self.graph
    }

    /// Names the node being added as the one that has the fault.
    pub(crate) fn blame(&self, op: &str, fault: Error) -> Error {
        self.origin.blame(op, fault)
    }

    fn interpret(&mut self, mut call: Call) -> Result<Values> {
        self.check_operands(&call)?;
        let def = call.op().def();
        if let Some(normalize) = &def.normalize
            && let Some(results) = normalize(self, &mut call)?
        {
            return Ok(results);
        }
        match &def.meaning {
            Meaning::Composite(expand) => expand(self, &call),
            Meaning::Primitive { infer, lower } => {
                let types = plain(infer(self, &call)?);
                types.iter().try_for_each(TensorType::check_limits)?;
                if self.target.is_some() { self.lower(&call, &types, lower) } else { Ok(self.push(call, types)) }
            }
            Meaning::Core if call.op().family() == Family::Constant => {
                let ty = call.literal("value").ty().clone();
                Ok(self.push(call, ty.into()))
            }
            Meaning::Core | Meaning::Vendor(_) | Meaning::Group | Meaning::Foreign => {
                Err(Error::Invalid("needs the types of its results stated".into()))
            }
        }
    }

    fn check_operands(&self, call: &Call) -> Result<()> {
        if call.operands().all(|operand| self.contains(operand)) {
            return Ok(());
        }
        Err(Error::Invalid("reads a value of another graph".into()))
    }

    fn check_input_name(&mut self) -> Result<()> {
        let graph = &self.graph;
        if self.input_names.has(self.origin.name(), graph.inputs(), |&input| graph.producer(input).origin.name()) {
            return Err(Error::Invalid("another input has this name".into()));
        }
        Ok(())
    }

    /// Adds a node that is known to be sound.
    fn push(&mut self, call: Call, types: Types) -> Values {
        let call = call.pooled(&mut self.arguments);
        self.push_node(Node { call, types, stage: self.stage, origin: self.origin.clone() })
    }

    /// Like [`push`](Self::push), for a node with a stage and an origin of its own.
    pub(crate) fn push_node(&mut self, node: Node) -> Values {
        let id = self.graph.push(node);
        self.results(id).collect()
    }
}

impl Deref for Builder {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}
