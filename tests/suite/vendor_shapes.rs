//! The shape rules of vendor ops.

use std::collections::BTreeMap;

use jumar::ir::{Arg, Builder, Call, Dialect, Error, InputKind, Literal, Node, TensorType, Values};
use jumar::{Chip, DType, Graph};

use crate::released::{CHIPS, stored_text};

/// Parses a node that reads inputs of these types, which are called `%a`, `%b` and so on.
fn parse(inputs: &str, node: &str) -> Result<Graph, Error> {
    let inputs: String = inputs.split(' ').zip('a'..).map(|(ty, name)| format!("%{name} = input : {ty}\n")).collect();
    Graph::parse(&format!("jir 1\n{inputs}%y = ascend.{node}\noutput %y"), "test.jir")
}

#[test]
fn the_parser_names_the_node_and_the_cause() {
    let conv = "Conv2D(%a, %b, strides=[1, 1, 2, 2], pads=[1, 1, 1, 1]) : f16[2,8,5,5]@NC1HWC0";
    let cases = [
        ("f32[4] f32[5,3]", "Add(%a, %b) : f32[1000,7]", "the shapes [4] and [5, 3], which do not broadcast"),
        ("f32[3] f32[5,3]", "Add(%a, %b) : f32[1000,7]", "`y` has shape [5, 3], but is stated as f32[1000,7]"),
        ("f16[16,32]@FRACTAL_NZ", "Relu(%a) : f16[32,16]@FRACTAL_NZ", "`y` has shape [16, 32]"),
        ("f16[2,3] f16[3]", "SiluGrad(%a, %b) : f16[2,3]", "must have one shape"),
        ("f16[2,4,8,8]@NC1HWC0 f16[8,4,3,3]@FRACTAL_Z", conv, "`y` has shape [2, 8, 4, 4]"),
        ("f16[2,4,9,9] f16[8,5,3,3]", conv, "does not fit the 4 channels"),
        ("f16[2,3] f16[4,5]", "MatMulV2(%a, %b) : f16[2,5]", "`x2` must have 3 rows"),
        ("f32[2,3]", "ReduceSum(%a, i32[1]{2}) : f32[2]", "`axes` must be in [-2, 1], not 2"),
        ("f32[2,3]", "Transpose(%a, i32[2]{1, 1}) : f32[3,3]", "`perm` names axis 1 twice"),
        ("f32[8]", "Slice(%a, i32[1]{6}, i32[1]{4}) : f32[4]", "does not fit in [8]"),
        ("f32[8]", "AsStrided(%a, i32[1]{4}, i32[1]{3}, i32[1]{0}) : f32[4]", "reaches outside"),
        ("f32[2,3] f32[3,4]", "ConcatD([%a, %b], concat_dim=0) : f32[5,3]", "may differ only along axis 0"),
        ("f32[2,3] i32[3]", "BroadcastTo(%a, %b) : f32[2,3]", "`shape` must have 2 entries, not 3"),
    ];
    for (inputs, node, cause) in cases {
        let message = parse(inputs, node).unwrap_err().to_string();
        let op = node.split('(').next().unwrap();
        assert!(message.contains(&format!("%y = ascend.{op}")) && message.contains(cause), "{message}");
    }
}

/// The shapes are those that NumPy and PyTorch give.
#[test]
fn forms_that_no_lowering_issues_have_their_shapes() {
    let cases = [
        // x[..., None, 1, ::-2]
        (
            "f32[2,3,4,5]",
            "StridedSlice(%a, i32[4]{0, 0, 1, 0}, i32[4]{0, 0, 2, 0}, i32[4]{1, 1, 1, -2}, begin_mask=8, end_mask=8, \
             ellipsis_mask=1, new_axis_mask=2, shrink_axis_mask=4) : f32[2,3,1,3]",
        ),
        ("f32[4,6]", "Slice(%a, i32[2]{1, 2}, i32[2]{-1, 3}) : f32[3,3]"),
        ("f32[2,5,3] i32[2,7]", "GatherV2(%a, %b, i32[1]{1}, batch_dims=1) : f32[2,7,3]"),
        ("f32[2,3]", "PadV3(%a, i32[4]{1, 2, 3, 4}, paddings_contiguous=false) : f32[6,9]"),
        (
            "f16[1,3,7,7]",
            "AvgPoolV2(%a, ksize=[1, 1, 3, 3], strides=[1, 1, 2, 2], padding_mode=\"SAME\") : f16[1,3,4,4]",
        ),
        ("f32[2,3] i32[3]", "BroadcastTo(%a, %b) : f32[4,2,3]"),
    ];
    for (inputs, node) in cases {
        parse(inputs, node).unwrap();
    }
}

#[test]
fn the_verifier_finds_an_operand_that_a_pass_changed() {
    let graph = parse("f32[4] f32[4]", "Neg(%a) : f32[4]\n%z = ascend.Add(%y, %b) : f32[4]").unwrap();
    let longer = Literal::vector(DType::F32, [0.0; 5]);
    let broken = graph.rewrite(|b, _, call| {
        (call.op().name() == "ascend.Neg").then(|| b.constant(longer.clone()).map(Values::from)).transpose()
    });
    let message = broken.unwrap().verify(&Chip::default()).unwrap_err().to_string();
    assert!(message.starts_with("%z = ascend.Add") && message.contains("[5] and [4]"), "{message}");
}

/// A vendor node, apart from its graph.
#[derive(Clone)]
struct Specimen {
    call: Call,
    operands: Vec<TensorType>,
    results: Vec<TensorType>,
}

impl Specimen {
    /// One of each op that the release issued.
    fn all() -> Vec<Self> {
        let mut by_op = BTreeMap::new();
        for file in CHIPS.map(|chip| stored_text(&format!("vendor-ops-{chip}.txt"))) {
            for graph in file.split("\n\n").map(|text| Graph::parse(text, "stored").unwrap()) {
                let nodes = graph.nodes().map(|(_, node)| node).filter(|node| node.op().dialect() == Dialect::Ascend);
                by_op.extend(nodes.map(|node| (node.op().name(), Self::of(&graph, node))));
            }
        }
        assert!(by_op.len() > 180, "{}", by_op.len());
        by_op.into_values().collect()
    }

    fn of(graph: &Graph, node: &Node) -> Self {
        let operands = node.operands().map(|operand| graph.ty(operand).clone()).collect();
        Self { call: node.call.clone(), operands, results: node.types.to_vec() }
    }

    fn build(mut self) -> Result<Graph, Error> {
        let mut b = Builder::new();
        for (position, (operand, ty)) in self.call.operands_mut().zip(self.operands).enumerate() {
            *operand = b.input(&format!("x{position}"), InputKind::Data, ty)?;
        }
        b.emit(self.call, self.results)?;
        Ok(b.finish())
    }
}

#[test]
fn every_op_refuses_a_result_of_another_shape() {
    for specimen in Specimen::all() {
        specimen.clone().build().unwrap();
        for position in 0..specimen.results.len() {
            let mut wrong = specimen.clone();
            let shape = &mut wrong.results[position].shape;
            let longer = shape.pop().unwrap_or(1) + 1;
            shape.push(longer);
            let message = wrong.build().expect_err(specimen.call.op().name()).to_string();
            assert!(message.contains("but is stated as"), "{message}");
        }
    }
}

const WILD_NUMBERS: [i64; 6] = [i64::MIN, -1, 0, 3, 1 << 40, i64::MAX];
const WILD_SHAPES: [&[i64]; 8] = [&[], &[0], &[1 << 40], &[0, 0], &[3, 0, 1], &[0; 4], &[1 << 8; 5], &[1; 16]];

fn wild_arguments(arg: &Arg) -> Vec<Arg> {
    let lists = |list: Vec<i64>| {
        let with_last = |wild| list.iter().skip(1).copied().chain([wild]).collect();
        let all = WILD_NUMBERS.into_iter().flat_map(|wild| [vec![wild; list.len()], with_last(wild)]);
        all.chain([vec![], vec![1; 70]]).collect::<Vec<Vec<i64>>>()
    };
    let host = |list| Literal::vector(DType::I64, list).into();
    match arg {
        Arg::Ints(list) => lists(list.to_vec()).into_iter().map(Arg::from).chain([Arg::None]).collect(),
        Arg::Literal(list) => lists(list.elements().map(|it| it.as_i64()).collect()).into_iter().map(host).collect(),
        Arg::Value(_) => vec![Arg::None, host(vec![])],
        Arg::Values(_) => vec![Arg::Values(vec![])],
        Arg::Str(_) => ["", "SAME", "BSH", "TND"].map(Arg::from).into(),
        _ => WILD_NUMBERS.into_iter().map(Arg::from).chain([Arg::None, true.into()]).collect(),
    }
}

#[test]
fn no_rule_panics_or_overflows() {
    let (mut accepted, mut refused) = (0, 0);
    let mut attempt = |specimen: Specimen| match specimen.build().and_then(|graph| graph.verify(&Chip::default())) {
        Ok(()) => accepted += 1,
        Err(_) => refused += 1,
    };
    for specimen in Specimen::all() {
        for (param, arg) in specimen.call.op().params().iter().zip(specimen.call.args()) {
            for wild in wild_arguments(&arg) {
                let mut changed = specimen.clone();
                if changed.call.set(param.name, wild).is_ok() {
                    attempt(changed);
                }
            }
        }
        let count = specimen.operands.len() + specimen.results.len();
        // Each tensor alone, and then all together.
        for (shape, chosen) in WILD_SHAPES.into_iter().flat_map(|shape| (0..=count).map(move |at| (shape, at))) {
            let mut changed = specimen.clone();
            let tensors = changed.operands.iter_mut().chain(&mut changed.results).enumerate();
            tensors.filter(|(at, _)| *at == chosen || chosen == count).for_each(|(_, ty)| *ty = ty.with_shape(shape));
            attempt(changed);
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} were accepted and {refused} refused");
}
