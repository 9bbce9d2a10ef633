//! What an elementwise kernel makes of padding lanes, which it computes on like any others.

use jumar_ir::handles::vendor;
use jumar_ir::{Arg, Family, Graph, Node, PaddingRule, Property, Scalar};
use smallvec::SmallVec;

use super::lanes::{Lanes, SMALL};

pub(super) struct Lanewise<'g> {
    node: &'g Node,
    rule: PaddingRule,
    /// The magnitudes of its inputs that are on the host. NaN counts as infinite.
    numbers: SmallVec<[f64; 2]>,
    /// The same of its attributes.
    attributes: SmallVec<[f64; 2]>,
}

impl<'g> Lanewise<'g> {
    pub fn of(node: &'g Node) -> Option<Self> {
        if !matches!(node.family(), Family::Elementwise | Family::Cast) {
            return None;
        }
        let magnitude = |number: Scalar| match number.as_f64() as f32 {
            held if held.is_finite() => f64::from(held.abs()),
            _ => f64::INFINITY,
        };
        let on_host = |arg: &Arg| if let Arg::Literal(literal) = arg { literal.elements().next() } else { None };
        // A cast's attribute is the code of a dtype.
        let known = || node.known_args().map(|(_, arg)| arg).filter(|_| node.family() != Family::Cast);
        let numbers = known().filter_map(on_host).map(magnitude).collect();
        let attributes = known().filter_map(Arg::as_scalar).map(magnitude).collect();
        Some(Self { node, rule: node.op().padding_rule(), numbers, attributes })
    }

    /// What it leaves. An operand is `None` if it is a plain scalar, whose value only the device knows.
    pub fn leaves(&self, operands: &[Option<Lanes>]) -> Lanes {
        let may_be_infinite = |operand: &Option<Lanes>| operand.is_none_or(|lanes| lanes.magnitude().is_infinite());
        if self.meets_infinity() || operands.iter().any(may_be_infinite) {
            let is_float = self.node.types[0].dtype.is_float();
            return if is_float && self.only_scales_zeros(operands) { Lanes::ZeroIfFinite } else { Lanes::Junk };
        }
        if operands == [Some(Lanes::Fractions)] && self.rule == PaddingRule::Linear && self.bound(&[1.0]) <= 1.0 {
            return Lanes::Fractions;
        }
        self.on(operands.iter().flatten().map(|lanes| lanes.magnitude()))
    }

    pub fn is_finite_on_small_lanes(&self, graph: &Graph) -> bool {
        let has_scalar = self.node.operands().any(|operand| graph.ty(operand).numel() == 1);
        !has_scalar && !self.meets_infinity() && self.on(self.node.operands().map(|_| SMALL)) != Lanes::Junk
    }

    /// Whether zeros may overflow where other values do not.
    pub fn overflows_on_zeros(&self) -> bool {
        let is_scaled_only = matches!(self.rule, PaddingRule::Product | PaddingRule::Quotient);
        !is_scaled_only && self.on(self.node.operands().map(|_| 0.0)) == Lanes::Junk
    }

    /// Whether its own numbers make something infinite of finite lanes.
    fn meets_infinity(&self) -> bool {
        self.numbers.iter().chain(&self.attributes).any(|magnitude| magnitude.is_infinite())
            || (self.rule == PaddingRule::Quotient && self.numbers.contains(&0.0))
    }

    /// Whether each lane is zero times factors that, if they are not finite, leave no real lane finite.
    fn only_scales_zeros(&self, operands: &[Option<Lanes>]) -> bool {
        let is_zero = |operand: &Option<Lanes>| operand.is_some_and(Lanes::is_zero_if_finite);
        match self.rule {
            PaddingRule::Linear => operands.iter().all(is_zero) && self.numbers.iter().all(|&number| number == 0.0),
            PaddingRule::Product => operands.iter().any(is_zero) && !operands.contains(&Some(Lanes::Junk)),
            PaddingRule::Quotient => {
                self.divides_a_tensor() && is_zero(&operands[0]) && operands[1..].iter().all(Option::is_none)
            }
            PaddingRule::Gradient => operands.iter().enumerate().all(|(slot, operand)| {
                if slot == self.gradient_slot() { is_zero(operand) } else { *operand == Some(Lanes::Zero) }
            }),
            _ => false,
        }
    }

    fn divides_a_tensor(&self) -> bool {
        self.node.view(vendor::Quotient).is_some_and(|quotient| quotient.x1().is_some())
    }

    fn gradient_slot(&self) -> usize {
        usize::from(self.node.op().has_property(Property::TakesGradientSecond))
    }

    fn on(&self, magnitudes: impl Iterator<Item = f64>) -> Lanes {
        Lanes::up_to(self.bound(&magnitudes.collect::<SmallVec<[_; 4]>>()), self.node.types[0].dtype)
    }

    /// The largest magnitude that it can give for tensors of up to these.
    fn bound(&self, tensors: &[f64]) -> f64 {
        let inputs = || tensors.iter().chain(&self.numbers).copied();
        let (sum, gain) =
            (inputs().sum::<f64>(), self.attributes.iter().map(|factor| factor.max(1.0)).product::<f64>());
        match (self.rule, tensors, &self.numbers[..]) {
            (PaddingRule::Linear, ..) => sum * gain,
            (PaddingRule::Product, ..) => inputs().product(),
            (PaddingRule::Quotient, [dividend], [divisor]) if self.divides_a_tensor() => dividend / divisor,
            (PaddingRule::Gradient, _, []) => tensors[self.gradient_slot()] * (1.0 + sum).powi(2) * gain,
            (PaddingRule::KeepsZero | PaddingRule::Clamps, ..) if sum == 0.0 && gain.is_finite() => 0.0,
            (PaddingRule::Clamps, ..) => (inputs().fold(0.0, f64::max) + 1.0) * gain,
            (PaddingRule::Shifts, ..) => sum + 1.0 + self.attributes.iter().sum::<f64>(),
            (PaddingRule::Exponential, ..) if self.attributes.is_empty() => sum.exp(),
            _ => f64::INFINITY,
        }
    }
}
