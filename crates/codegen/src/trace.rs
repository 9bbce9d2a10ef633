//! Follows a group's commands, and gives each value an expression and axes.

use std::cell::RefCell;

use jumar_ir::handles::core;
use jumar_ir::{DType, Family, Graph, Node, NodeId, TensorType, Value, shape};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::axes::{Axes, Axis, AxisList};
use crate::expr::{Expr, Exprs, Id};
use crate::formulas;
use crate::nest::Buffer;
use crate::pieces::Pieces;
use crate::refusal::{Refusal, Result};
use crate::site::Site;

/// Some commands of a graph, as one kernel would run them.
#[derive(Debug, Clone, Copy)]
pub struct Region<'a> {
    /// The graph.
    pub graph: &'a Graph,
    /// The commands in order, with the views and constants that they read.
    pub nodes: &'a [NodeId],
    /// The values that they read from outside.
    pub operands: &'a [Value],
    /// The values that they must write.
    pub results: &'a [Value],
}

/// Where the elements along some axes lie in a buffer. Strides and the offset count elements.
#[derive(Clone)]
pub(crate) struct Walk {
    pub buffer: Buffer,
    pub dtype: DType,
    pub offset: i64,
    pub strides: SmallVec<[(Axis, i64); 8]>,
}

/// A value's element, in its own dtype, at each place along its axes.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub element: Id,
    /// In the order of its storage.
    pub axes: AxisList,
}

enum Source {
    /// In memory, where each reader may walk it in its own way.
    Operand {
        position: usize,
        view: Option<(jumar_ir::Shape, i64)>,
    },
    Computed(Tensor),
    /// Computed in another shape than its own, and so only fit to be stored. The walks get their buffer then.
    Words(Vec<(Walk, Id)>),
}

pub(crate) struct Reduction {
    pub over: AxisList,
    /// All the axes of what it reduces.
    pub within: AxisList,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub axes: Axes,
    pub loads: Vec<Walk>,
    pub stores: Vec<(Walk, Id)>,
    pub reductions: Vec<Reduction>,
    pub arguments: Vec<f32>,
    /// The axes that each op runs along.
    pub spaces: Vec<AxisList>,
    pub pieces: Option<Pieces>,
    sources: FxHashMap<Value, Source>,
}

impl Trace {
    /// Follows the region's nodes, and stores those of its results that they make.
    pub fn of(region: Region<'_>) -> Result<(Self, Exprs)> {
        let (graph, trace, exprs) = (region.graph, RefCell::new(Self::default()), RefCell::default());
        let operands = region.operands.iter().enumerate();
        trace
            .borrow_mut()
            .sources
            .extend(operands.map(|(position, &it)| (it, Source::Operand { position, view: None })));
        for &id in region.nodes {
            let node = graph.node(id);
            if node.is(core::Reinterpret | core::Strided) {
                trace.borrow_mut().add_view(graph, id)?;
            } else if node.family() == Family::Constant {
                trace.borrow_mut().add_constant(id, node, &mut exprs.borrow_mut())?;
            } else {
                formulas::of(node.op()).ok_or(Refusal::Op)?(&Site::new(graph, id, &trace, &exprs))?;
            }
        }
        let mut trace = trace.into_inner();
        let is_made = |(_, result): &(usize, &Value)| region.nodes.binary_search(&result.node()).is_ok();
        for (position, result) in region.results.iter().enumerate().filter(is_made) {
            let buffer = Buffer::Result(position);
            let stores = match trace.sources.get(result) {
                Some(Source::Computed(tensor)) => {
                    vec![(trace.dense(buffer, graph.dtype(*result), &tensor.axes), tensor.element)]
                }
                Some(Source::Words(words)) => {
                    words.iter().map(|(walk, id)| (Walk { buffer, ..walk.clone() }, *id)).collect()
                }
                _ => return Err(Refusal::Op),
            };
            trace.stores.extend(stores);
        }
        Ok((trace, exprs.into_inner()))
    }

    /// New axes for the storage of `ty`.
    pub fn fresh(&mut self, ty: &TensorType) -> AxisList {
        ty.storage_loops().iter().map(|each| self.axes.add(each.size)).collect()
    }

    pub fn define(&mut self, value: Value, tensor: Tensor) {
        self.sources.insert(value, Source::Computed(tensor));
    }

    pub fn define_words(&mut self, value: Value, words: Vec<(Walk, Id)>) {
        self.sources.insert(value, Source::Words(words));
    }

    /// A value of type `ty`, for one reader.
    pub fn read(&mut self, value: Value, ty: &TensorType, exprs: &mut Exprs) -> Result<Tensor> {
        let (position, view) = match self.sources.get(&value).ok_or(Refusal::Op)? {
            Source::Computed(tensor) => return Ok(tensor.clone()),
            Source::Words(_) => return Err(Refusal::Shapes),
            Source::Operand { position, view } => (*position, view.clone()),
        };
        let axes = self.fresh(ty);
        let mut walk = self.dense(Buffer::Operand(position), ty.dtype, &axes);
        if let Some((strides, offset)) = view {
            (walk.strides, walk.offset) = (axes.iter().copied().zip(strides).collect(), offset);
        }
        Ok(Tensor { element: self.load(walk, exprs), axes })
    }

    /// The position of the operand that `value` is, if it is a dense one.
    pub fn operand_position(&self, value: Value) -> Option<usize> {
        if let Source::Operand { position, view: None } = self.sources.get(&value)? { Some(*position) } else { None }
    }

    pub fn load(&mut self, walk: Walk, exprs: &mut Exprs) -> Id {
        let load = Expr::Load(self.loads.len(), walk.dtype);
        self.loads.push(walk);
        exprs.add(load)
    }

    pub fn dense(&self, buffer: Buffer, dtype: DType, axes: &[Axis]) -> Walk {
        let sizes: jumar_ir::Shape = axes.iter().map(|&axis| self.axes.size(axis)).collect();
        Walk { buffer, dtype, offset: 0, strides: axes.iter().copied().zip(shape::strides(&sizes)).collect() }
    }

    /// An integer gets no expression. Only a counter's formula can use it, and that reads the node.
    fn add_constant(&mut self, id: NodeId, node: &Node, exprs: &mut Exprs) -> Result<()> {
        let ty = &node.types[0];
        let number = node.literal("value").elements().next().filter(|_| ty.numel() == 1).ok_or(Refusal::Type)?;
        if let Ok(dtype) = computed(ty.dtype) {
            let number = exprs.add(Expr::number(number.as_f64()));
            let tensor = Tensor { element: exprs.add(Expr::Narrow(number, dtype)), axes: self.fresh(ty) };
            self.define(id.result(0), tensor);
        }
        Ok(())
    }

    fn add_view(&mut self, graph: &Graph, id: NodeId) -> Result<()> {
        let node = graph.node(id);
        if !crate::is_alias(graph, node) {
            return Err(Refusal::Layout);
        }
        let view = node.view(core::Strided).map(|view| (view.strides(), view.offset()));
        let source = match self.sources.get(&node.operand()).ok_or(Refusal::Op)? {
            Source::Operand { view: Some(_), .. } | Source::Words(_) => return Err(Refusal::Layout),
            &Source::Operand { position, .. } => Source::Operand { position, view },
            Source::Computed(tensor) => Source::Computed(self.viewed(tensor.clone(), node, view)?),
        };
        self.sources.insert(id.result(0), source);
        Ok(())
    }

    /// A view of a computed value must visit all of it, in any order and with any repeats.
    fn viewed(&mut self, tensor: Tensor, node: &Node, view: Option<(jumar_ir::Shape, i64)>) -> Result<Tensor> {
        let axes = self.fresh(&node.types[0]);
        let mut order = axes.clone();
        if let Some((strides, offset)) = view {
            let moves = |&(axis, stride): &(Axis, i64)| stride > 0 && self.axes.size(axis) > 1;
            let mut moving: Vec<_> = axes.iter().copied().zip(strides).filter(moves).collect();
            moving.sort_by_key(|&(_, stride)| -stride);
            order = moving.iter().map(|&(axis, _)| axis).collect();
            if offset != 0 || self.dense(Buffer::Position, DType::F32, &order).strides[..] != moving[..] {
                return Err(Refusal::Layout);
            }
        }
        self.axes.unify(&tensor.axes, &order)?;
        Ok(Tensor { axes, ..tensor })
    }
}

/// Passes the dtypes that float32 arithmetic serves.
pub(crate) fn computed(dtype: DType) -> Result<DType> {
    if dtype.is_float() || dtype == DType::Bool { Ok(dtype) } else { Err(Refusal::Type) }
}
