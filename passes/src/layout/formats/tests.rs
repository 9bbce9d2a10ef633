//! The minimum cut against trying every choice, each priced from the graph that it really gives.

use jumar_ir::{Builder, Chip, DType, InputKind, Output, TensorType, args};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// Which op to add, and which earlier values it reads.
type Step = (usize, usize, usize);

fn lowered_graph(channels: i64, steps: &[Step], chip: Chip) -> jumar_ir::Result<Graph> {
    let mut b = Builder::new();
    b.lower_for(Target::new(chip));
    let half = |shape: &[i64]| TensorType::new(DType::F16, shape);
    let filter = b.input("filter", InputKind::Parameter, half(&[channels, channels, 1, 1]))?;
    let matrix = b.input("matrix", InputKind::Parameter, half(&[64, 64]))?;
    let mut values = vec![b.input("x", InputKind::Data, half(&[32, channels, 64, 64]))?];
    for &(kind, first, second) in steps {
        let (x, y) = (values[first % values.len()], values[second % values.len()]);
        let dtype = if b.dtype(x) == DType::F16 { DType::F32 } else { DType::F16 };
        values.push(match kind {
            0 | 1 => b.cast(x, DType::F16).and_then(|x| {
                b.op("aten.convolution", args![x, filter, None::<Value>, [1, 1], [0, 0], [1, 1], false, [0, 0], 1])
            })?,
            2 => b.cast(x, DType::F16).and_then(|x| b.matmul(x, matrix))?,
            3 => b.transpose(x, 2, 3)?,
            4 => b.op("aten.relu", args![x])?,
            5 => b.cast(x, dtype)?,
            6 => b.add(x, y)?,
            7 => b.mul(x, y)?,
            _ => b.op("aten.sigmoid", args![x])?,
        });
    }
    for (position, &value) in values.iter().enumerate().skip(1) {
        if b.users(value).next().is_none() {
            b.output(Output::new(position.to_string(), value))?;
        }
    }
    Ok(b.finish())
}

fn true_cost(problem: &Problem, blocked: &[bool]) -> u64 {
    let graph = apply(problem, blocked).unwrap();
    let conversions = graph.nodes().filter(|(_, node)| node.family() == Family::Conversion).map(|(_, node)| {
        let from = graph.ty(node.operand());
        cut::cost_of_converting(if from.format == Format::Plain { &node.types[0] } else { from }, &problem.chip)
    });
    let padding =
        problem.graph.nodes().filter(|(id, _)| blocked[id.index()]).map(|(id, _)| problem.padding_traffic(id));
    conversions.sum::<u64>() + padding.sum::<u64>()
}

/// The cost of the cut's choice, and the least cost of any.
fn cut_and_brute_force(channels: i64, steps: &[Step], chip: Chip) -> Result<(u64, u64), TestCaseError> {
    let graph = lowered_graph(channels, steps, chip)?;
    let mut problem = Problem::new(&graph, chip);
    problem.offer_blocked_layouts(false);
    let chosen = problem.solve();
    let free: Vec<usize> = (0..graph.node_count()).filter(|&node| problem.choices[node].blocked.is_some()).collect();
    prop_assume!(free.len() <= 7);
    let cost_of_choice = |choice: u32| {
        let mut blocked = vec![false; graph.node_count()];
        free.iter().enumerate().for_each(|(bit, &node)| blocked[node] = choice >> bit & 1 == 1);
        true_cost(&problem, &blocked)
    };
    Ok((true_cost(&problem, &chosen), (0..1 << free.len()).map(cost_of_choice).min().unwrap()))
}

fn steps(kinds: usize) -> impl Strategy<Value = Vec<Step>> {
    vec((0..kinds, 0..100usize, 0..100usize), 2..10)
}

fn chips() -> impl Strategy<Value = Chip> {
    prop::sample::select(vec![Chip::ALL[0], Chip::default()])
}

#[test]
fn an_op_that_would_dirty_a_later_sum_runs_plain() {
    let sigmoid_added_between_convolutions = [(8, 0, 0), (0, 0, 0), (6, 2, 1), (0, 3, 0)];
    let (cut, least) = cut_and_brute_force(20, &sigmoid_added_between_convolutions, Chip::ALL[0]).unwrap();
    assert_eq!(cut, least);
}

proptest! {
    #[test]
    fn the_cut_equals_brute_force(channels in prop::sample::select(vec![3, 20, 32]), steps in steps(9), chip in chips()) {
        let (cut, least) = cut_and_brute_force(channels, &steps, chip)?;
        prop_assert_eq!(cut, least);
    }
}
