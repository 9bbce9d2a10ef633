//! What holds for every kernel. Their values are checked against PyTorch, in `tests/python`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Call, Declared, FAMILIES};
use crate::catalog::{Arity, Attr, Attrs, Family, Op, Slot};
use crate::tensor::{DType, Tensor};

const COMMANDS_PER_KERNEL: usize = 1000;
const WORDS: [&str; 12] =
    ["NCHW", "NCHW", "CALCULATED", "SAME", "none", "edge", "reflect", "REFLECT", "cubic", "linear", "BNSD", "BSH"];

/// Makes commands that are mostly wrong, from so few sizes that many get past the first checks.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn ints(&mut self, len: usize) -> Vec<i64> {
        (0..len).map(|_| self.pick(&[-1, 0, 0, 1, 1, 1, 1, 1, 1, 2, 3])).collect()
    }

    fn shape(&mut self, usual: Option<&[usize]>) -> Vec<usize> {
        match (usual, self.below(6)) {
            (Some(usual), 0..3) => usual.to_vec(),
            (Some(usual), 3) => vec![self.pick(&[1, 2, usual.len(), 2 * usual.len()])],
            _ => (0..self.below(6)).map(|_| self.pick(&[0, 1, 1, 1, 1, 2, 2, 3])).collect(),
        }
    }

    fn operands(&mut self, slots: &[Slot], usual: &[usize]) -> Vec<Option<Declared>> {
        let mut operands = Vec::new();
        for slot in slots {
            for _ in 0..if slot.arity == Arity::Dynamic { 1 + self.below(2) } else { 1 } {
                let dtype = if slot.dtypes.is_empty() { DType::UInt8 } else { self.pick(&slot.dtypes) };
                let given = slot.arity != Arity::Optional || self.below(2) == 0;
                operands.push(given.then(|| Declared { dtype, shape: self.shape(Some(usual)) }));
            }
        }
        operands
    }

    fn tensor(&mut self, Declared { dtype, shape }: &Declared) -> Tensor {
        Tensor::from_ints(shape, self.ints(shape.iter().product())).with_dtype(*dtype)
    }

    fn attrs(&mut self, op: &Op, rank: usize) -> Attrs {
        let mut attrs = Attrs::new();
        for spec in &op.attrs {
            let len = self.pick(&[0, 1, 2, 3, rank, rank, rank, rank]);
            let value = match spec.default {
                _ if !spec.required && self.below(2) == 0 => continue,
                Attr::Bool(_) => Attr::Bool(self.below(2) == 0),
                Attr::Int(_) => Attr::Int(self.ints(1)[0]),
                Attr::Float(_) => Attr::Float(self.ints(1)[0] as f32),
                Attr::String(_) => Attr::String(self.pick(&WORDS).to_owned()),
                Attr::Ints(_) => Attr::Ints(self.ints(len)),
                Attr::Floats(_) => Attr::Floats(self.ints(len).iter().map(|&value| value as f32).collect()),
                _ => continue,
            };
            attrs.insert(spec.name.to_owned(), value);
        }
        attrs
    }
}

#[test]
fn every_kernel_is_in_the_catalog_and_refuses_nonsense_without_a_panic() {
    let (mut dice, mut panics) = (Dice(0), Vec::new());
    for kernel in FAMILIES.iter().copied().flatten() {
        let op = Op::find(kernel.name).unwrap_or_else(|| panic!("{} is not in the catalog", kernel.name));
        for round in 0..COMMANDS_PER_KERNEL {
            let usual = dice.shape(None);
            let (described, outputs) = (dice.operands(&op.inputs, &usual), dice.operands(&op.outputs, &usual));
            let inputs: Vec<_> = described.iter().map(|input| input.as_ref().map(|input| dice.tensor(input))).collect();
            let (attrs, strict) = (dice.attrs(op, usual.len()), round % 2 == 0);
            let call =
                Call { op, family: Family::Ascend910B, attrs: &attrs, inputs: &inputs, outputs: &outputs, strict };
            if catch_unwind(AssertUnwindSafe(|| kernel.run(&call))).is_err() {
                panics.push(format!("{} {described:?} -> {outputs:?} {attrs:?}", kernel.name));
                break;
            }
        }
    }
    assert!(panics.is_empty(), "{}", panics.join("\n"));
}
