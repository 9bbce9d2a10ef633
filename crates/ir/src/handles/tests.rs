//! A handle that does not fit the definitions is reported, by the check that the registry runs as it starts.

use super::Handle;
use crate::Op;

#[allow(dead_code)]
mod wrong_ops {
    use crate::handles::declare::prelude::*;

    ops! {
        Misspelt = "aten.ad";
        Overload = "aten.add.Tensor";
        MisspeltArgument = "aten.add" { alfa: f64 };
        ArgumentOfAnother = "aten.mul" { alpha: f64 };
        WrongKind = "aten.permute" { dims: i64 };
    }
}

#[allow(dead_code)]
mod wrong_groups {
    use crate::handles::aten;
    use crate::handles::declare::prelude::*;

    groups! {
        Empty {} = |_| false;
        NotInAll { alpha: f64 } = |op| op.is(aten::Add | aten::Mul);
        InNone {} perhaps { alfa: f64 } = |op| op.is(aten::Add | aten::Mul);
    }
}

fn fault<H: Handle>(_: H) -> String {
    H::declaration().resolve(&Op::all(), |name| Op::find(name).ok()).unwrap_err()
}

#[test]
fn a_wrong_op_is_reported() {
    assert_eq!(fault(wrong_ops::Misspelt), "no op is called aten.ad");
    assert_eq!(fault(wrong_ops::Overload), "no op is called aten.add.Tensor");
    assert_eq!(fault(wrong_groups::Empty), "no op is in the group Empty");
}

#[test]
fn a_wrong_argument_is_reported() {
    assert_eq!(fault(wrong_ops::MisspeltArgument), "aten.add names `alfa`, which aten.add does not have");
    assert_eq!(fault(wrong_ops::ArgumentOfAnother), "aten.mul names `alpha`, which aten.mul does not have");
    assert_eq!(fault(wrong_ops::WrongKind), "aten.permute misreads `dims` of aten.permute, which is of the kind Ints");
    assert_eq!(fault(wrong_groups::NotInAll), "NotInAll names `alpha`, which aten.mul does not have");
    assert_eq!(fault(wrong_groups::InNone), "InNone names `alfa`, which none of its ops has");
}
