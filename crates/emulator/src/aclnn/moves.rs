//! The kernels around a function's own: those that make inputs dense, cast, convert formats and fill outputs.

use std::cmp::Reverse;
use std::ops::Range;

use jumar_acl::Format;

use super::Builder;
use super::shapes::present;
use super::types::can_cast;
use crate::fault::{Result, check, invalid};
use crate::recipe::{Arithmetic, Body, Home, Launch, Operation, Place, Value};
use crate::tensor::DType;
use crate::trace::{Purpose, Work};

impl Builder {
    /// `x` in row-major order. That takes a kernel each for a slice, a permutation and a broadcast.
    pub fn dense(&self, x: &Value) -> Value {
        if x.is_dense() {
            return x.clone();
        }
        let copy = |name, from: &Value| self.moved(name, Purpose::HiddenConversion, from, x.dtype, x.format);
        let shape = x.axes().map(|(size, stride)| if stride == 0 { 1 } else { size }).collect();
        let mut held = Value { shape, ..x.clone() };
        let order = memory_order(&held);
        let is_sliced = !held.permuted(&order).is_dense();
        let is_permuted = !order.iter().filter(|&&axis| held.shape[axis] != 1).is_sorted();
        let has_long_rows = x.axes().next_back().is_some_and(|(size, stride)| stride == 1 && size.is_multiple_of(64));
        if self.is_fusing() || (is_sliced && is_permuted && has_long_rows) {
            return copy("AsStrided", x);
        }
        if is_sliced {
            let mut back: Vec<_> = (0..x.rank()).collect();
            back.sort_by_key(|&axis| order[axis]);
            held = copy("Slice", &held.permuted(&order)).permuted(&back);
        }
        if is_permuted {
            held = copy("Transpose", &held);
        }
        match held.shape == x.shape {
            true => held,
            false => copy("BroadcastTo", &held.expanded(&x.shape).expect("only axes of one element differ")),
        }
    }

    /// `x` in `dtype`. If it has that already it is returned as it is, strides and all.
    pub fn cast(&self, x: &Value, dtype: DType) -> Value {
        match x.dtype == dtype {
            true => x.clone(),
            false => self.moved("Cast", Purpose::HiddenCast, &self.dense(x), dtype, x.format),
        }
    }

    /// `x` in another shape of the same size, which is free once it is dense.
    pub fn reshape(&self, x: &Value, shape: &[usize]) -> Result<Value> {
        if x.shape == shape {
            return Ok(x.clone());
        }
        let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        check!(count == Some(x.len()) && !x.is_blocked(), "{x} cannot take the shape {shape:?}");
        let x = self.dense(x);
        Ok(Value { offset: x.offset, format: x.format, ..Value::new(x.dtype, shape, x.place) })
    }

    /// `x` as a vector.
    pub fn flat(&self, x: &Value) -> Result<Value> {
        self.reshape(x, &[x.len()])
    }

    /// The view of `x` that is broadcast to `shape`.
    pub fn broadcast(&self, x: &Value, shape: &[usize]) -> Result<Value> {
        x.expanded(shape).ok_or_else(|| invalid!("{x} does not broadcast to {shape:?}"))
    }

    /// `x` in `format`, by a TransData for each blocked side. Kernels take a blocked value in its logical shape.
    pub fn convert(&self, x: &Value, format: Format) -> Result<Value> {
        let target = Value { format, ..x.clone() };
        if x.format == format || !(x.is_blocked() || target.is_blocked()) {
            return Ok(target);
        }
        check!(!target.is_blocked() || target.blocking().is_some(), "{x} cannot be stored as {format:?}");
        let source = if x.is_blocked() && target.is_blocked() { self.convert(x, Format::ND)? } else { self.dense(x) };
        Ok(self.moved("TransData", Purpose::HiddenConversion, &source, x.dtype, format))
    }

    /// Brings a result to an output of the same shape, in the output's dtype and format.
    ///
    /// If the output is dense, the last kernel writes it and nothing is copied. A result whose shape depends on data
    /// needs a dense output with room for its largest, and gives that its shape.
    pub fn give(&self, result: &Value, out: &Value) -> Result {
        assert!(!self.is_fusing(), "results are given after their kernel");
        let Place::Argument(index) = out.place else { return Err(invalid!("an output is null")) };
        let finds_shape = self.finds_shape(result);
        let fits = if finds_shape { result.len() <= out.len() && out.is_dense() } else { result.shape == out.shape };
        check!(fits, "the output {out} must have the shape {:?}", result.shape);
        let result = self.dense(&self.cast(&self.convert(result, out.format)?, out.dtype));
        let copy = |name, purpose| self.launch_move(name, purpose, result.clone(), out.clone());
        if !out.is_dense() {
            let is_permuted = out.permuted(&memory_order(out)).is_dense();
            copy(if is_permuted { "Transpose" } else { "ViewCopy" }, Purpose::HiddenConversion);
        } else if self.addresses_of(&result) == self.addresses_of(out) && !out.is_empty() {
            self.refuse_reuse("a result is copied onto itself");
        } else {
            let copied = || self.moved("TensorMove", Purpose::Layout, &result, out.dtype, out.format);
            let movable = self.whole_temporary(&result).filter(|&temporary| self.can_write_early(temporary, out));
            let temporary = movable.or_else(|| self.whole_temporary(&copied())).expect("a copy is a whole temporary");
            self.temporaries.borrow_mut()[temporary].home = Home::Argument { index, offset: out.offset };
        }
        Ok(())
    }

    /// [`give`](Self::give) for a result whose axes are split or joined otherwise than the output's.
    pub fn give_reshaped(&self, result: &Value, out: &Value) -> Result {
        self.give(&self.reshape(result, &out.shape)?, out)
    }

    /// [`give`](Self::give) for each result, up to the last output.
    pub fn give_all(&self, results: &[Value], outs: &[&Value]) -> Result {
        results.iter().zip(outs).try_for_each(|(result, out)| self.give(result, out))
    }

    /// [`give_reshaped`](Self::give_reshaped) for each result whose output is there and has room.
    pub fn give_wanted(&self, results: &[Value], outs: &[Option<&Value>]) -> Result {
        let mut pairs = results.iter().zip(outs).filter_map(|(result, out)| Some((result, present(*out)?)));
        pairs.try_for_each(|(result, out)| self.give_reshaped(result, out))
    }

    /// [`give`](Self::give), unless the cast would be from a float to an integer, or from a number to bool.
    pub fn give_promoted(&self, result: &Value, out: &Value) -> Result {
        check!(can_cast(result.dtype, out.dtype), "a result of {} cannot be cast to {}", result.dtype, out.dtype);
        self.give(result, out)
    }

    /// Whether the kernel that makes a temporary may write it to `out`: no later one has touched that memory.
    fn can_write_early(&self, temporary: usize, out: &Value) -> bool {
        let is_it = |value: &&Value| matches!(value.place, Place::Temporary(index) if index == temporary);
        let overlaps_out = |value: &Value| {
            let both = self.addresses_of(value).zip(self.addresses_of(out));
            both.is_some_and(|(it, out)| it.start < out.end && out.start < it.end)
        };
        let launches = self.launches.borrow();
        let mut later = launches.iter().skip_while(|launch| !launch.operands().iter().any(is_it)).skip(1);
        matches!(self.temporaries.borrow()[temporary].home, Home::Workspace { .. })
            && !later.any(|launch| launch.operands().into_iter().any(overlaps_out))
    }

    /// Where a view of an argument lies now.
    fn addresses_of(&self, value: &Value) -> Option<Range<usize>> {
        let Place::Argument(index) = value.place else { return None };
        let (start, extent) = (self.addresses[index], value.extent());
        Some(start.saturating_add(extent.start)..start.saturating_add(extent.end))
    }

    /// A dense copy of `from`, made by one kernel.
    pub(super) fn moved(
        &self,
        name: &'static str,
        purpose: Purpose,
        from: &Value,
        dtype: DType,
        format: Format,
    ) -> Value {
        let to = self.temporary(dtype, &from.shape, format, self.finds_shape(from));
        if self.is_fusing() {
            let (inputs, outputs) = (vec![Some(from.clone())], vec![to.clone()]);
            let copy =
                Operation { arithmetic: Arithmetic::Cast, attrs: Default::default(), inputs, outputs, hf32: false };
            self.emit(name, copy, Work::moving(purpose, 0), false);
        } else {
            self.launch_move(name, purpose, from.clone(), to.clone());
        }
        to
    }

    fn launch_move(&self, name: &'static str, purpose: Purpose, from: Value, to: Value) {
        let work = Work::moving(purpose, (from.bytes() + to.bytes()) as u64);
        self.push(Launch { name, work, on_ai_cpu: false, body: Body::Move { from, to } });
    }
}

/// The axes from the widest stride to the narrowest.
fn memory_order(x: &Value) -> Vec<usize> {
    let mut order: Vec<_> = (0..x.rank()).collect();
    order.sort_by_key(|&axis| Reverse(x.strides[axis]));
    order
}
