//! Calls of ops that Jumar lacks, which the host framework runs between a program's commands.
//!
//! Such a node is opaque to every pass. Its last result is a token that the next one of its stage reads as `after`, so
//! that no pass changes their order: collectives must come in one order on every rank.

use crate::builder::Builder;
use crate::call::Call;
use crate::error::Result;
use crate::graph::{Graph, Value, Values};
use crate::op::{Meaning, Op, OpDef};
use crate::types::{DType, Format, TensorType, Types};
use crate::{args, check};

pub(crate) fn definition() -> OpDef {
    OpDef::new("foreign(Tensor[] operands, Tensor? after, int call, str ops)", Meaning::Foreign)
}

impl Builder {
    /// Adds the host's `call`th call, of the `ops` named, and returns results of these types and then its token.
    #[doc(hidden)]
    pub fn foreign(
        &mut self,
        (call, ops): (i64, &str),
        operands: &[Value],
        after: Option<Value>,
        types: impl IntoIterator<Item = TensorType>,
    ) -> Result<Values> {
        let types: Types = types.into_iter().chain([token()]).collect();
        let after = after.map_or(crate::Arg::None, Into::into);
        self.emit(Call::new(Op::find("foreign")?, args![operands, after, call, ops])?, types)
    }
}

fn token() -> TensorType {
    TensorType::new(DType::U8, [1])
}

pub(crate) fn check_types(graph: &Graph, call: &Call, types: &[TensorType]) -> Result<()> {
    check!(types.last() == Some(&token()), "after", "needs a last result of {} to refer to", token());
    let mut exchanged = call.operands().map(|operand| graph.ty(operand)).chain(types);
    check!(exchanged.all(|ty| ty.format == Format::Plain), "operands", "must be plain, and so must the results");
    Ok(())
}
