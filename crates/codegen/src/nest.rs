//! One nest of loops that visits every tensor of a group, with as few loops as their layouts allow.

use jumar_ir::{DType, Shape};
use smallvec::SmallVec;

use crate::axes::{Axis, AxisList};
use crate::expr::{Expr, Exprs, Id};
use crate::pieces::Cutter;
use crate::refusal::{Refusal, Result};
use crate::trace::{Trace, Walk};

/// A set of loops, with a bit for each.
pub(crate) type Loops = u32;

const MOST_LOOPS: usize = 16;

/// Device memory that a kernel addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Buffer {
    /// The group's operand at this position.
    Operand(usize),
    /// The group's result at this position.
    Result(usize),
    /// The workspace from this byte on, which holds partial results between two kernels.
    Workspace(u64),
    /// No memory: each element is its own position. It is never an argument.
    Position,
}

/// Where a tensor's elements are. Strides and the offset count elements, and there is a stride for each loop.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Access {
    pub buffer: Buffer,
    pub dtype: DType,
    pub offset: i64,
    pub strides: Shape,
}

/// Where an expression's value is written.
pub(crate) type Store = (Access, Id);

impl Access {
    pub fn loops(&self) -> Loops {
        self.strides.iter().enumerate().map(|(at, &stride)| Loops::from(stride != 0) << at).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Reduction {
    pub over: Loops,
    /// All the loops of what it reduces.
    pub within: Loops,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Nest {
    /// Outermost first, by the largest tensor.
    pub sizes: Shape,
    pub loads: Vec<Access>,
    pub stores: Vec<Store>,
    pub reductions: Vec<Reduction>,
    pub exprs: Exprs,
    /// For each expression, the loops along which it changes.
    pub varies: Vec<Loops>,
}

pub(crate) fn members(loops: Loops) -> impl DoubleEndedIterator<Item = usize> {
    (0..(Loops::BITS - loops.leading_zeros()) as usize).filter(move |at| loops >> at & 1 == 1)
}

impl Nest {
    /// One nest, or one for each piece.
    pub fn all_of(trace: &mut Trace, exprs: Exprs) -> Result<Vec<Self>> {
        let loops = common_axes(trace)?;
        let axes = &trace.axes;
        let set = |list: &[Axis]| {
            axes.leaves(list).iter().try_fold(0, |set: Loops, leaf| {
                let bit = loops.iter().position(|known| known == leaf).map(|at| 1 << at);
                bit.filter(|bit| set & bit == 0).map(|bit| set | bit).ok_or(Refusal::Shapes)
            })
        };
        // An op that meets one loop twice would get only a diagonal.
        trace.spaces.iter().try_for_each(|space| set(space).map(drop))?;
        let access = |walk: &Walk| {
            let mut strides = Shape::from_elem(0, loops.len());
            for &(axis, mut stride) in &walk.strides {
                for leaf in axes.leaves(&[axis]).into_iter().rev() {
                    strides[loops.iter().position(|&known| known == leaf).ok_or(Refusal::Shapes)?] += stride;
                    stride *= axes.size(leaf);
                }
            }
            Ok(Access { buffer: walk.buffer, dtype: walk.dtype, offset: walk.offset, strides })
        };
        let reductions =
            trace.reductions.iter().map(|it| Ok(Reduction { over: set(&it.over)?, within: set(&it.within)? }));
        let nest = Self {
            sizes: loops.iter().map(|&axis| axes.size(axis)).collect(),
            loads: trace.loads.iter().map(access).collect::<Result<_>>()?,
            stores: trace.stores.iter().map(|(walk, id)| Ok((access(walk)?, *id))).collect::<Result<_>>()?,
            reductions: reductions.collect::<Result<_>>()?,
            exprs,
            varies: Vec::new(),
        };
        let Some(pieces) = &trace.pieces else { return Ok(vec![nest.simplified()]) };
        let loop_of = |axis| match set(&[axis])? {
            loops if loops.count_ones() > 1 => Err(Refusal::Shapes),
            loops => Ok(members(loops).next()),
        };
        Cutter { whole: &nest, pieces, loop_of: &loop_of }.nests()
    }

    pub fn all(&self) -> Loops {
        (1 << self.sizes.len()) - 1
    }

    pub fn volume(&self, loops: Loops) -> i64 {
        members(loops).map(|at| self.sizes[at]).product()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads.iter().chain(self.stores.iter().map(|(access, _)| access))
    }

    /// Whether its rows are those of a mask, with no floats of its full size to read.
    pub fn is_of_masks(&self) -> bool {
        self.accesses().any(|it| it.dtype == DType::Bool && it.strides.last() == Some(&1))
            && self.loads.iter().all(|it| it.dtype == DType::Bool || it.loops() != self.all())
    }

    /// Without what no store needs, with each load once, and with its loops merged and ordered.
    pub fn simplified(self) -> Self {
        let mut nest = self.pruned();
        let used = nest.accesses().map(Access::loops).chain(nest.reductions.iter().map(|it| it.over));
        let mut order: SmallVec<[usize; 8]> = members(used.fold(0, |all, loops| all | loops)).collect();
        let size = |access: &&Access| (nest.volume(access.loops()), access.dtype.bits());
        if let Some(largest) = nest.accesses().max_by_key(size) {
            order.sort_by_key(|&at| (largest.strides[at] != 0, -largest.strides[at]));
        }
        while let Some((outer, inner)) = nest.mergeable(&order) {
            nest.sizes[inner] *= nest.sizes[outer];
            order.retain(|at| *at != outer);
        }
        nest.keep_loops(&order);
        nest.with_variation()
    }

    /// The same with its loops in the order of a tensor that it transposes, if there is one. Without a reduction the
    /// order matters little, and a choice would only build other kernels at other sequence lengths.
    pub fn turned(&self) -> Option<Self> {
        self.reductions.first()?;
        let transposed = self.accesses().find(|it| it.strides[self.sizes.len() - 1] > 1 && it.strides.contains(&1))?;
        let mut order = Vec::from_iter(0..self.sizes.len());
        order.sort_by_key(|&at| (transposed.strides[at] != 0, -transposed.strides[at]));
        let mut nest = self.clone();
        nest.keep_loops(&order);
        Some(nest.with_variation())
    }

    pub fn with_variation(self) -> Self {
        let mut nest = Self { varies: Vec::new(), ..self };
        for &expr in &nest.exprs.list {
            let of_operands = expr.operands().iter().fold(0, |loops, &operand| loops | nest.varies[operand]);
            nest.varies.push(match expr {
                Expr::Load(at, _) => nest.loads[at].loops(),
                Expr::Reduce(.., at) => of_operands & !nest.reductions[at].over,
                _ => of_operands,
            });
        }
        nest
    }

    pub fn pruned(self) -> Self {
        fn position<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) -> usize {
            list.iter().position(|known| known == item).unwrap_or_else(|| {
                list.push(item.clone());
                list.len() - 1
            })
        }
        let needed = self.exprs.needed_by(self.stores.iter().map(|&(_, id)| id), |_| false);
        let (mut nest, mut new) = (Self { sizes: self.sizes, ..Self::default() }, vec![0; needed.len()]);
        for id in (0..needed.len()).filter(|&id| needed[id]) {
            new[id] = nest.exprs.insert(match self.exprs.list[id].map(|operand| new[operand]) {
                Expr::Load(at, dtype) => Expr::Load(position(&mut nest.loads, &self.loads[at]), dtype),
                Expr::Reduce(op, x, at) => Expr::Reduce(op, x, position(&mut nest.reductions, &self.reductions[at])),
                other => other,
            });
        }
        Self { stores: self.stores.into_iter().map(|(access, id)| (access, new[id])).collect(), ..nest }
    }

    fn mergeable(&self, loops: &[usize]) -> Option<(usize, usize)> {
        let mut pairs = loops.iter().flat_map(|&outer| loops.iter().map(move |&inner| (outer, inner)));
        pairs.find(|&(outer, inner)| {
            let is_alike = |set: Loops| set >> outer & 1 == set >> inner & 1;
            outer != inner
                && self.accesses().all(|it| it.strides[outer] == it.strides[inner] * self.sizes[inner])
                && self.reductions.iter().all(|it| is_alike(it.over) && is_alike(it.within))
        })
    }

    /// A nest of scalars keeps one loop of a single turn.
    fn keep_loops(&mut self, order: &[usize]) {
        let pick =
            |list: &Shape, filler| order.iter().map(|&at| list[at]).chain(order.is_empty().then_some(filler)).collect();
        self.sizes = pick(&self.sizes, 1);
        let accesses = self.loads.iter_mut().chain(self.stores.iter_mut().map(|(access, _)| access));
        accesses.for_each(|access| access.strides = pick(&access.strides, 0));
        for set in self.reductions.iter_mut().flat_map(|it| [&mut it.over, &mut it.within]) {
            *set = order.iter().enumerate().map(|(new, old)| (*set >> old & 1) << new).sum();
        }
    }
}

/// The axes of the largest op. Those of another that no shared value has tied to them are laid over the rest.
fn common_axes(trace: &mut Trace) -> Result<AxisList> {
    let Trace { axes, spaces, .. } = trace;
    let largest = spaces.iter().max_by_key(|space| axes.volume(space)).ok_or(Refusal::Op)?;
    for space in spaces.iter() {
        let (mut own, mut all) = (axes.leaves(space), axes.leaves(largest));
        let shared: AxisList = own.iter().copied().filter(|axis| all.contains(axis)).collect();
        own.retain(|axis| !shared.contains(axis));
        all.retain(|axis| !shared.contains(axis));
        if !own.is_empty() {
            axes.unify(&own, &all)?;
        }
    }
    Some(axes.leaves(largest)).filter(|loops| loops.len() <= MOST_LOOPS).ok_or(Refusal::Shapes)
}
