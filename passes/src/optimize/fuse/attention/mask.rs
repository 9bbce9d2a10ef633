//! What can be proved about a mask that is added to attention's scores.

use jumar_ir::handles::{aten, family};
use jumar_ir::{Builder, DType, Graph, Result, TensorType, Value, call, shape};

use crate::toolbox::numbers::{LARGEST_FLOAT16, rounded};

/// How many ops are searched for the numbers that a mask is made of.
const MAX_DEPTH: usize = 8;
/// Scores in bfloat16 or float32 have no bound below the mask's own. Larger ones than this are taken to have overflowed.
const LARGEST_WIDE_SCORE: f64 = 1e30;

/// The numbers that a mask may hold beside zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct Levels {
    /// Its one finite negative number.
    pub(crate) finite: Option<f64>,
    /// Whether it may hold -inf.
    pub(crate) infinite: bool,
}

impl Levels {
    /// Those of a bias, if they are known. No bias has none.
    pub(crate) fn of(g: &Graph, bias: Option<Value>) -> Option<Self> {
        bias.map_or(Some(Self::default()), |bias| levels(g, bias, 0))
    }

    /// Whether adding the finite one to any score of the queries `q` leaves nothing of the score, with products and sums
    /// in these dtypes. Such a mask only chooses: a row attends to the positions of its highest level, and evenly
    /// unless that is zero.
    pub(crate) fn only_hide(self, q: &TensorType, product: DType, sum: DType) -> bool {
        let largest_score = match (q.dtype, product) {
            (_, DType::F16) => LARGEST_FLOAT16,
            (DType::F16, _) => LARGEST_FLOAT16.powi(2) * q.shape[q.rank() - 1] as f64,
            _ => LARGEST_WIDE_SCORE,
        };
        let swallows =
            |level: f64| [largest_score, -largest_score].iter().all(|score| rounded(level + score, sum) == level);
        self.finite.is_none_or(swallows)
    }

    fn with(self, number: f64) -> Option<Self> {
        match number {
            0.0 => Some(self),
            f64::NEG_INFINITY => Some(Self { infinite: true, ..self }),
            _ if number < 0.0 && self.finite.is_none_or(|own| own == number) => {
                Some(Self { finite: Some(number), ..self })
            }
            _ => None,
        }
    }

    fn numbers(self) -> impl Iterator<Item = f64> + Clone {
        [0.0].into_iter().chain(self.finite).chain(self.infinite.then_some(f64::NEG_INFINITY))
    }
}

fn levels(g: &Graph, mask: Value, depth: usize) -> Option<Levels> {
    let dtype = g.dtype(mask);
    let node = Some(g.producer(mask)).filter(|_| depth < MAX_DEPTH && dtype.is_float())?;
    let of = |operand| Some(levels(g, operand, depth + 1)?.numbers());
    let numbers: Vec<f64> = if let Some(fill) = node.view(family::Fill) {
        vec![fill.fill_value().as_f64()]
    } else if let Some(choice) = node.view(aten::Where) {
        of(choice.self_())?.chain(of(choice.other())?).collect()
    } else if let Some(add) = node.view(aten::Add).filter(|add| add.alpha() == 1.0) {
        let others = of(add.other().as_value()?)?;
        of(add.self_())?.flat_map(|one| others.clone().map(move |other| one + other)).collect()
    } else if node.is(aten::ToCopy | aten::View | aten::Expand | aten::Slice | aten::Triu | aten::Tril) {
        of(node.operand())?.collect()
    } else {
        return None;
    };
    numbers.into_iter().try_fold(Levels::default(), |levels, number| levels.with(rounded(number, dtype)))
}

/// A mask as `[batch or 1, heads or 1, rows, columns]`, with the batch whole if the heads are.
pub(crate) fn for_scores(b: &mut Builder, scores: [i64; 4], mask: Value) -> Result<Value> {
    let own = shape::with_rank(&b.shape(mask), 4);
    b.expand(mask, [if own[1] > 1 { scores[0] } else { own[0] }, own[1], scores[2], scores[3]])
}

/// Whether a mask is true along a whole row, with four axes.
pub(crate) fn whole_rows(b: &mut Builder, mask: Value) -> Result<Value> {
    let mask = b.reshape(mask, shape::with_rank(&b.shape(mask), 4))?;
    b.make(call!(aten::Amin(mask, [3], true)))
}

/// Whether a bool mask is known to be false for the first key, as a causal one is.
pub(crate) fn spares_first_key(g: &Graph, mask: Value) -> bool {
    let node = g.producer(mask);
    let is_truth_of_operand = node.is(family::Cast) || node.view(aten::Gt).is_some_and(|gt| gt.other() == Some(0.0));
    let source = if is_truth_of_operand { g.producer(node.operand()) } else { node };
    source.view(aten::Triu).is_some_and(|triangle| triangle.diagonal() > 0)
}

/// Where any of the masks is true, if there is one.
pub(crate) fn union(b: &mut Builder, masks: [Option<Value>; 2]) -> Result<Option<Value>> {
    match masks {
        [Some(one), Some(other)] => b.make(call!(aten::BitwiseOr(one, other))).map(Some),
        [one, other] => Ok(one.or(other)),
    }
}

/// `chosen` where `condition` holds and `other` elsewhere.
pub(crate) fn either(b: &mut Builder, condition: Value, [chosen, other]: [f64; 2], dtype: DType) -> Result<Value> {
    let (chosen, other) = (b.full([], chosen, dtype)?, b.full([], other, dtype)?);
    b.make(call!(aten::Where(condition, chosen, other)))
}
