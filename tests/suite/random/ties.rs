//! Lets the unoptimised graph take the decisions of an optimised one, where rounding has tipped a ReLU or a maximum.

use jumar::{Graph, Result};

/// The ops whose result jumps, each with the position of the operand that decides.
const DECIDING: [(&str, usize); 7] = [
    ("threshold_backward", 1),
    ("hardtanh_backward", 1),
    ("leaky_relu_backward", 1),
    ("hardsigmoid_backward", 1),
    ("hardswish_backward", 1),
    ("max_pool2d_with_indices", 0),
    ("max_pool2d_with_indices_backward", 1),
];
/// Begins the name of a deciding operand, both as an output and as an input.
pub(super) const TAP: &str = "deciding_";

/// Two variants of a case.
pub(super) struct Tapped {
    /// Also gives each deciding operand.
    pub leader: Graph,
    /// Gives its own too, but decides by those that it is given.
    pub follower: Graph,
}

impl Tapped {
    pub fn new(case: &str, graph: &Graph) -> Result<Self> {
        let names = graph.value_names();
        let type_of = |name: &str| {
            let mut values = graph.nodes().flat_map(|(id, _)| graph.results(id));
            let value = values.find(|value| names[value.node().index()][value.position()] == name[1..]);
            let ty = graph.ty(value.expect("a case names its values"));
            ty.with_dtype(ty.dtype)
        };
        let (mut leader, mut follower) = (String::new(), String::new());
        for (number, line) in case.lines().enumerate() {
            let Some((head, mut args, position)) = deciding_call(line) else {
                [&mut leader, &mut follower].into_iter().for_each(|text| *text += &format!("{line}\n"));
                continue;
            };
            let given = format!("%{TAP}{number}");
            let operand = std::mem::replace(&mut args[position], &given);
            let tap = format!("output {TAP}{number} = {operand}");
            leader += &format!("{tap}\n{line}\n");
            follower += &format!("{tap}\n{given} = input : {}\n{head}({})\n", type_of(operand), args.join(", "));
        }
        Ok(Self { leader: leader.parse()?, follower: follower.parse()? })
    }
}

/// The text before the arguments, the arguments, and which of them decides.
fn deciding_call(line: &str) -> Option<(&str, Vec<&str>, usize)> {
    let (head, args) = line.strip_suffix(')')?.split_once('(')?;
    let (_, op) = head.split_once(" = aten.")?;
    let &(_, position) = DECIDING.iter().find(|(name, _)| *name == op)?;
    Some((head, args.split(", ").collect(), position))
}
