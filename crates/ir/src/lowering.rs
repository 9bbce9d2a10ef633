//! A primitive's lowerings, one for each of the vendor's interfaces, and the choice among them.

use std::fmt;

use crate::builder::{Builder, Target};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::Values;
use crate::op::{Meaning, OpDef};
use crate::types::Types;

/// A way to have the device run an operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interface {
    /// Single operators, which CANN compiles on the user's machine for one shape at a time.
    Aclop,
    /// One that no chip has, so that the tests have a choice.
    #[cfg(test)]
    Imaginary,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aclop => "aclop",
            #[cfg(test)]
            Self::Imaginary => "imaginary",
        })
    }
}

type Lower = dyn Fn(&mut Builder, &Call, &Types) -> Result<Values> + Send + Sync;

#[derive(Default)]
pub(crate) struct Lowerings(Vec<(Interface, Box<Lower>)>);

impl Lowerings {
    /// The lowering for the first of the target's interfaces that has one.
    pub(crate) fn select(&self, target: &Target) -> Result<&Lower> {
        let offered = target.chip.capabilities().interfaces;
        self.first_for(offered).ok_or_else(|| {
            let (chip, offered) = (target.chip, listed(offered.iter()));
            let held = listed(self.0.iter().map(|(interface, _)| interface));
            Error::unsupported(format_args!("has a lowering only for {held}, and the {chip:#} offers {offered}"))
        })
    }

    fn first_for(&self, preferred: &[Interface]) -> Option<&Lower> {
        let held_for = |wanted: &Interface| self.0.iter().find(|(interface, _)| interface == wanted);
        preferred.iter().find_map(held_for).map(|(_, lower)| &**lower)
    }
}

fn listed<'a>(interfaces: impl Iterator<Item = &'a Interface>) -> String {
    interfaces.map(Interface::to_string).collect::<Vec<_>>().join(" and ")
}

impl OpDef {
    /// Gives a primitive its lowering for one interface.
    pub(crate) fn lowering<R: Into<Values>>(
        mut self,
        interface: Interface,
        lower: impl Fn(&mut Builder, &Call, &Types) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let Meaning::Primitive { lowerings, .. } = &mut self.meaning else { panic!("{} is no primitive", self.schema) };
        assert!(lowerings.first_for(&[interface]).is_none(), "{} has two lowerings for {interface}", self.schema);
        lowerings.0.push((interface, Box::new(move |b, call, types| lower(b, call, types).map(Into::into))));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::Interface::{self, Aclop, Imaginary};
    use crate::op::Meaning;
    use crate::{Builder, Call, Chip, DType, InputKind, OpDef, Target, TensorType, Value, args};

    /// A primitive whose aclop lowering gives its first operand, and whose other lowering gives its second.
    fn picker(signature: &'static str, interfaces: &[Interface]) -> OpDef {
        let unlowered = OpDef::unlowered(signature, |g, call| Ok(g.ty(call.operand()).clone()));
        interfaces.iter().fold(unlowered, |def, &interface| {
            def.lowering(interface, move |_, call, _| Ok(call.tensor(if interface == Aclop { "a" } else { "b" })))
        })
    }

    fn two_inputs() -> (Builder, [Value; 2]) {
        let mut b = Builder::new();
        let inputs = ["a", "b"].map(|name| b.input(name, InputKind::Data, TensorType::new(DType::F32, [2])).unwrap());
        b.lower_for(Target::default());
        (b, inputs)
    }

    #[test]
    fn the_order_of_the_chips_interfaces_decides() {
        let op = picker("test.both(Tensor a, Tensor b)", &[Imaginary, Aclop]).register().unwrap();
        let (mut b, [by_aclop, by_other]) = two_inputs();
        let call = Call::new(op, args![by_aclop, by_other]).unwrap();
        assert_eq!(b.apply(call.clone()).unwrap()[0], by_aclop);

        let Meaning::Primitive { lowerings, .. } = &op.def().meaning else { unreachable!() };
        let types = b.ty(by_aclop).clone().into();
        for (offered, expected) in [([Aclop, Imaginary], by_aclop), ([Imaginary, Aclop], by_other)] {
            assert_eq!(lowerings.first_for(&offered).unwrap()(&mut b, &call, &types).unwrap()[0], expected);
        }
    }

    #[test]
    fn an_op_without_a_lowering_for_the_chip_is_refused() {
        picker("test.elsewhere(Tensor a, Tensor b)", &[Imaginary]).register().unwrap();
        let (mut b, [first, second]) = two_inputs();
        let refusal = b.op("test.elsewhere", args![first, second]).unwrap_err();
        assert!(matches!(refusal.cause(), crate::Error::Unsupported(_)));
        let expected = format!("has a lowering only for imaginary, and the {:#} offers aclop", Chip::default());
        assert_eq!(refusal.to_string(), format!("%v = test.elsewhere: {expected}"));
    }
}
