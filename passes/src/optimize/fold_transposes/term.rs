//! The language of a region's e-graph.

use std::mem::Discriminant;

use egg::{Analysis, DidMerge, Id, Language};
use jumar_ir::handles::family;
use jumar_ir::{Call, Graph, NodeId, Result, Shape, TensorType, Value, shape};
use smallvec::SmallVec;

pub(super) type EGraph<'g> = egg::EGraph<Term, Typing<'g>>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    pub(super) head: Head,
    pub(super) operands: SmallVec<[Id; 2]>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Head {
    /// A value from outside the region.
    Leaf(Value),
    /// Its operand with axes of size 1 put in front, up to this rank.
    Lift(usize),
    Permute(Shape),
    /// The op of a node, on operands that a permutation by `frame` would turn into the node's own.
    Op {
        node: NodeId,
        frame: Shape,
    },
    /// Its operand, as read by matrix products alone.
    Factor,
    /// A factor that is its operand with the last two axes swapped, which the products' flags do for nothing.
    TurnedFactor,
}

impl Term {
    pub(super) fn new(head: Head, operands: impl IntoIterator<Item = Id>) -> Self {
        Self { head, operands: operands.into_iter().collect() }
    }
}

impl Language for Term {
    type Discriminant = Discriminant<Head>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.head)
    }

    fn matches(&self, other: &Self) -> bool {
        self.head == other.head && self.operands.len() == other.operands.len()
    }

    fn children(&self) -> &[Id] {
        &self.operands
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.operands
    }
}

/// Gives each class its type.
pub(super) struct Typing<'g>(pub(super) &'g Graph);

impl Analysis<Term> for Typing<'_> {
    type Data = TensorType;

    fn make(egraph: &mut egg::EGraph<Term, Self>, term: &Term, _: Id) -> TensorType {
        let (graph, operand) = (egraph.analysis.0, || &egraph[term.operands[0]].data);
        let permuted = |ty: &TensorType, order: &[i64]| ty.with_shape(shape::permuted(&ty.shape, order));
        match &term.head {
            Head::Leaf(value) => graph.ty(*value).clone(),
            Head::Lift(rank) => operand().with_shape(shape::with_rank(&operand().shape, *rank)),
            Head::Permute(order) => permuted(operand(), order),
            Head::Op { node, frame } => {
                let node = graph.node(*node);
                permuted(&node.types[0], &shape::inverse(&result_order(node, frame)))
            }
            Head::Factor => operand().clone(),
            Head::TurnedFactor => permuted(operand(), &super::absorb::matrix_swap(operand().rank())),
        }
    }

    fn merge(&mut self, _: &mut TensorType, _: TensorType) -> DidMerge {
        DidMerge(false, false)
    }
}

/// The permutation that turns the result of `call` in `frame` into its own.
pub(super) fn result_order(call: &Call, frame: &[i64]) -> Shape {
    let Some(reduce) = call.view(family::Reduce).filter(|reduce| !reduce.keepdim()) else { return frame.into() };
    let kept = shape::reduced(frame, &reduce.dim(), false);
    kept.iter().map(|axis| kept.iter().filter(|&other| other < axis).count() as i64).collect()
}

/// Renames the axes in the arguments of `call` to those of `frame`.
pub(super) fn rename_axes(call: &mut Call, frame: &[i64]) -> Result<()> {
    if let Some(mut reduce) = call.view_mut(family::Reduce) {
        let mut axes = shape::permuted(frame, &reduce.dim());
        axes.sort_unstable();
        reduce.set(family::Reduce::dim, axes)?;
    } else if let Some(mut op) = call.view_mut(family::OnOneAxis) {
        op.set(family::OnOneAxis::dim, frame[op.dim() as usize])?;
    }
    Ok(())
}
