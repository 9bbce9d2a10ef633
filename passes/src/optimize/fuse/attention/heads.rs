//! Where the heads of attention's operands come from: repeats of fewer heads, and rows that hold all of them.

use jumar_ir::handles::{aten, family};
use jumar_ir::{Builder, Family, Graph, NodeId, Result, Value, shape};

use crate::toolbox::readers::Readers;

/// How many ops are looked through.
const MAX_DEPTH: usize = 8;

/// Keys and values in which each head stands several times over, as models write grouped queries.
#[derive(Clone, Copy)]
pub(super) struct Repeat {
    times: i64,
    /// The keys and values before it, in any shape and perhaps in another dtype.
    sources: [Value; 2],
}

impl Repeat {
    pub(super) fn of(g: &Graph, [_, k, v]: [Value; 3]) -> Option<Self> {
        let ((keys, times), (values, also)) = (repeated(g, k)?, repeated(g, v)?);
        (times == also).then_some(Self { times, sources: [keys, values] })
    }

    pub(super) fn undone(self, b: &mut Builder, mut qkv: [Value; 3]) -> Result<[Value; 3]> {
        for (operand, source) in qkv[1..].iter_mut().zip(self.sources) {
            let (mut size, dtype) = (b.shape(*operand), b.dtype(*operand));
            size[1] /= self.times;
            let fewer = b.reshape(source, size)?;
            *operand = b.cast(fewer, dtype)?;
        }
        Ok(qkv)
    }

    /// The sum that is the repeat's gradient, if it alone reads `gradient`. It is `Some(None)` if nothing does.
    pub(super) fn sum_of(self, g: &Graph, readers: &Readers, gradient: Value) -> Option<Option<NodeId>> {
        let (head, dtype) = (shape::numel(&g.shape(gradient)[2..]), g.dtype(gradient));
        let mut value = gradient;
        for _ in 0..MAX_DEPTH {
            match readers.count(value) {
                0 => return Some(None),
                1 => {}
                _ => return None,
            }
            let id = g.users(value).find(|&id| readers.is_live(id))?;
            let (node, size) = (g.node(id), g.shape(value));
            if let Some(sum) = node.view(aten::SumDim) {
                let [axis] = sum.dim()[..] else { return None };
                let fits = size[axis as usize] == self.times && shape::numel(&size[axis as usize + 1..]) == head;
                return fits.then_some(Some(id));
            }
            let only_widens = node.is(family::Cast) && node.types[0].dtype.holds(dtype);
            value = (only_widens || node.is(family::Reshape)).then(|| id.result(0))?;
        }
        None
    }
}

/// The tensor whose heads `x` repeats, and how many times.
fn repeated(g: &Graph, x: Value) -> Option<(Value, i64)> {
    let (size, mut value) = (g.shape(x), x);
    for _ in 0..MAX_DEPTH {
        let node = g.producer(value);
        if node.is(family::Broadcast) {
            let after = g.shape(value);
            let before = shape::with_rank(&g.shape(node.operand()), after.len());
            let axis = (0..after.len()).find(|&axis| before[axis] != after[axis])?;
            let fits = before[axis + 1..] == after[axis + 1..]
                && shape::numel(&after[axis + 1..]) == shape::numel(&size[2..])
                && size[1].checked_rem(after[axis]) == Some(0);
            return fits.then_some((node.operand(), after[axis]));
        }
        // One cast must do what those on the way did.
        let is_last_rounding = node.is(family::Cast) && g.dtype(value).holds(g.dtype(x));
        value = (is_last_rounding || node.is(family::Reshape)).then(|| node.operand())?;
    }
    None
}

/// Whether the rows of `x` lay outside its heads before it was permuted, as they do in a projection's result.
pub(super) fn had_rows_first(g: &Graph, mut x: Value) -> bool {
    let mut axes = [1, 2];
    for _ in 0..MAX_DEPTH {
        let node = g.producer(x);
        if let Some(permute) = node.view(family::Permute) {
            axes = axes.map(|axis| permute.dims()[axis] as usize);
        } else if node.is(family::Reshape) {
            let (after, before) = (g.shape(x), g.shape(node.operand()));
            let source = |axis: usize| {
                let outer = shape::numel(&after[..axis]);
                (0..before.len()).find(|&at| before[at] == after[axis] && shape::numel(&before[..at]) == outer)
            };
            let [Some(heads), Some(rows)] = axes.map(source) else { break };
            axes = [heads, rows];
        } else if !(node.is(family::Cast) || node.family() == Family::Slice) {
            break;
        }
        x = node.operand();
    }
    axes[1] < axes[0]
}
