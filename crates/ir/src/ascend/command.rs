//! A vendor op's call, as its definition reads it.

use std::ops::Deref;

use super::shapes::are_same;
use crate::arg::Arg;
use crate::call::Call;
use crate::check;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::shape::{self, Shape};
use crate::types::TensorType;

/// A call with the types stated for its results. It dereferences to the [`Call`].
///
/// Its tensors are within the limits on size. Its attributes and the values of its host inputs may be anything.
#[derive(Clone, Copy)]
pub(crate) struct Command<'c> {
    graph: &'c Graph,
    call: &'c Call,
    pub results: &'c [TensorType],
}

impl<'c> Command<'c> {
    pub(super) fn new(graph: &'c Graph, call: &'c Call, results: &'c [TensorType]) -> Self {
        Self { graph, call, results }
    }

    /// The types of all its inputs: those on the device, then those on the host.
    pub fn inputs(&self) -> impl Iterator<Item = &'c TensorType> + use<'c> {
        let (graph, call) = (self.graph, self.call);
        let known = call.known_args().take_while(|(param, _)| param.is_tensor());
        let on_host = known.filter_map(|(_, arg)| if let Arg::Literal(host) = arg { Some(host.ty()) } else { None });
        call.operands().map(move |operand| graph.ty(operand)).chain(on_host)
    }

    /// The type of an input, on the device or on the host.
    pub fn input(&self, name: &str) -> Result<&'c TensorType> {
        match self.call.arg(name) {
            Arg::Value(value) => Ok(self.graph.ty(value)),
            Arg::Literal(_) => Ok(self.call.literal(name).ty()),
            _ => Err(Error::argument(name, "must be a tensor")),
        }
    }

    pub fn shape(&self, name: &str) -> Result<&'c [i64]> {
        Ok(&self.input(name)?.shape)
    }

    /// The shape of an input that must have `rank` axes.
    pub fn ranked(&self, name: &str, rank: usize) -> Result<&'c [i64]> {
        let shape = self.shape(name)?;
        check!(shape.len() == rank, name, "must have {rank} axes, but has shape {shape:?}");
        Ok(shape)
    }

    /// The shape of an input that must have `rank` axes or more.
    pub fn at_least(&self, name: &str, rank: usize) -> Result<&'c [i64]> {
        let shape = self.shape(name)?;
        check!(shape.len() >= rank, name, "must have at least {rank} axes, but has shape {shape:?}");
        Ok(shape)
    }

    /// Checks that each of these inputs that is given has the shape `wanted`.
    pub fn require(&self, names: &[&str], wanted: &[i64]) -> Result<()> {
        for name in names.iter().filter(|name| self.is_given(name)) {
            let shape = self.shape(name)?;
            check!(are_same(shape, wanted), name, "must have shape {wanted:?}, not {shape:?}");
        }
        Ok(())
    }

    /// Checks that each of these inputs that is given has `count` elements, in any shape.
    pub fn require_elements(&self, names: &[&str], count: i64) -> Result<()> {
        for name in names.iter().filter(|name| self.is_given(name)) {
            let shape = self.shape(name)?;
            check!(shape::numel(shape) == count, name, "must have {count} elements, but has shape {shape:?}");
        }
        Ok(())
    }

    /// Checks that an input can be repeated to fill the shape `whole`.
    pub fn require_broadcast_to(&self, name: &str, whole: &[i64]) -> Result<()> {
        let own = self.shape(name)?;
        let fits = shape::broadcast(name, whole, own).is_ok_and(|both| are_same(&both, whole));
        check!(fits, name, "has shape {own:?}, which does not broadcast to {whole:?}");
        Ok(())
    }

    /// Checks that the input `index` has the rank of the input `within`, and is no longer along any axis but `free`.
    pub fn require_within(&self, index: &str, within: &str, free: Option<usize>) -> Result<()> {
        let (own, other) = (self.shape(index)?, self.shape(within)?);
        let is_inside = |axis: usize| own[axis] <= other[axis] || Some(axis) == free;
        let fits = own.len() == other.len() && (0..own.len()).all(is_inside);
        check!(fits, index, "has shape {own:?}, which does not fit in that of `{within}`, {other:?}");
        Ok(())
    }

    /// The integers of an attribute or a host input. `None` if it is left out, or only the device knows them.
    pub fn list(&self, name: &str) -> Option<Shape> {
        matches!(self.call.arg(name), Arg::Ints(_) | Arg::Literal(_)).then(|| self.call.ints(name))
    }

    /// Like [`list`](Self::list), for one that must have `count` entries. Those on the device are counted too.
    pub fn list_of(&self, name: &str, count: usize) -> Result<Option<Shape>> {
        let list = self.list(name);
        let given = match &list {
            Some(list) => list.len() as i64,
            None if self.is_given(name) => self.input(name)?.numel(),
            None => return Ok(None),
        };
        check!(given == count as i64, name, "must have {count} entries, not {given}");
        Ok(list)
    }

    /// The one integer of a host input. `None` if only the device knows it.
    pub fn number(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.list_of(name, 1)?.map(|list| list[0]))
    }

    /// The shape that an input spells out. If only the device knows it, that of the first result is taken on trust.
    pub fn sizes(&self, name: &str) -> Result<Shape> {
        let Some(sizes) = self.list(name) else {
            self.list_of(name, self.results[0].rank())?;
            return Ok(self.results[0].shape.clone());
        };
        self.results[0]
            .with_shape(&sizes)
            .check_limits()
            .map_err(|fault| Error::argument(name, format_args!("is not a shape: {fault}")))?;
        Ok(sizes)
    }

    pub fn int_or(&self, name: &str, default: i64) -> i64 {
        self.call.optional(name, Call::int).unwrap_or(default)
    }

    pub fn flag_or(&self, name: &str, default: bool) -> bool {
        self.call.optional(name, Call::flag).unwrap_or(default)
    }

    /// A string attribute, which must be among `choices`. The first is its default.
    pub fn choice(&self, name: &str, choices: &[&'c str]) -> Result<&'c str> {
        let given = self.call.optional(name, Call::str).unwrap_or(choices[0]);
        check!(choices.contains(&given), name, "must be one of {choices:?}, not {given:?}");
        Ok(given)
    }

    /// Unlike [`Call::has`], this panics on a misspelt name.
    pub fn is_given(&self, name: &str) -> bool {
        self.call.optional(name, |_, _| ()).is_some()
    }
}

impl Deref for Command<'_> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}
