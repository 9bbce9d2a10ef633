//! Building calls through handles.

use crate::arg::{Arg, Args};
use crate::builder::Builder;
use crate::call::Call;
use crate::error::Result;
use crate::graph::{Value, Values};
use crate::op::Op;
use crate::types::TensorType;

/// An op with arguments that are not yet bound to its parameters. [`call!`](crate::call) makes one.
#[derive(Debug, Clone)]
pub struct Draft {
    pub(crate) op: Op,
    pub(crate) args: Args,
}

impl Draft {
    pub fn new(op: impl Into<Op>, positional: Vec<Arg>) -> Self {
        Self { op: op.into(), args: Args::new(positional, Vec::new()) }
    }

    /// With more arguments by position.
    pub fn followed_by(mut self, positional: impl IntoIterator<Item = Arg>) -> Self {
        self.args.positional.extend(positional);
        self
    }

    /// With an argument by name. Only [`call!`](crate::call) can tell that the key is of this op.
    pub fn named<H, T>(mut self, key: super::Key<H, T>, arg: Arg) -> Self {
        self.args.named.push((key.name().into(), arg));
        self
    }

    pub fn bind(self) -> Result<Call> {
        Call::new(self.op, self.args)
    }
}

/// Makes a [`Draft`] from a handle and its arguments: `call!(prim::Matmul(q, k; transpose_right = true))`.
#[doc(hidden)]
#[macro_export]
macro_rules! call {
    ($dialect:ident::$op:ident($($positional:expr),* $(,)? $(; $($key:ident = $named:expr),* $(,)?)?)) => {
        $crate::handles::Draft::new($crate::handles::$dialect::$op, vec![$($crate::Arg::from($positional)),*])
            $($(.named($crate::handles::$dialect::$op::$key, $crate::Arg::from($named)))*)?
    };
}

impl Builder {
    /// Adds a vendor op with one result, as [`ascend`](Self::ascend) does.
    #[doc(hidden)]
    pub fn issue(&mut self, draft: Draft, ty: &TensorType) -> Result<Value> {
        self.ascend(draft.op.op_type(), draft.args, ty)
    }

    /// Adds an op and returns its first result.
    #[doc(hidden)]
    pub fn make(&mut self, draft: Draft) -> Result<Value> {
        let (name, first) = (draft.op.name(), self.make_all(draft)?.first().copied());
        first.ok_or_else(|| self.blame(name, crate::Error::Invalid("gives no result".into())))
    }

    /// Adds an op and returns its results.
    #[doc(hidden)]
    pub fn make_all(&mut self, draft: Draft) -> Result<Values> {
        let name = draft.op.name();
        let call = draft.bind().map_err(|fault| self.blame(name, fault))?;
        self.apply(call)
    }
}
