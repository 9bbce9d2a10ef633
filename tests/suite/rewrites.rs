//! The passes on the ATen dialect keep the values of random graphs, and folding never adds a transpose's bytes.

use jumar::ir::{Family, InputKind, Output, Result, Shape, Value, args};
use jumar::{Builder, Chip, DType, Device, Executable, Graph, Literal, Pipeline, Stage, Target, TensorType, Tensors};
use proptest::prelude::*;

const PASSES: [&str; 7] =
    ["simplify", "fold-transposes", "sink-reshapes", "simplify", "fold-transposes", "fuse-epilogues", "dead-code"];

/// Which op to add, and three numbers that choose its operands and arguments.
type Step = (u8, [usize; 3]);

/// The `number`th order of `rank` axes.
fn order(rank: usize, mut number: usize) -> Shape {
    let mut axes: Vec<i64> = (0..rank as i64).collect();
    let mut next = |left| {
        let axis = axes.remove(number % left);
        number /= left;
        axis
    };
    (1..=rank).rev().map(&mut next).collect()
}

fn add_step(b: &mut Builder, values: &[Value], (kind, [first, second, number]): Step) -> Result<Value> {
    // Recent values make chains, which is where the passes have work.
    let [x, y] = [first % 3, second % 6].map(|back| values[values.len() - 1 - back % values.len()]);
    let (shape, axis) = (b.shape(x), number % b.rank(x).max(1));
    let size = shape.get(axis).copied().unwrap_or(1);
    match kind {
        0..=4 => b.permute(x, order(shape.len(), number)),
        5 | 6 => b.add(x, y),
        7 => b.mul(x, [1.0, 0.5, -2.0][number % 3]),
        8 => b.op("aten.tanh", args![x]),
        9 => b.sum(x, [axis as i64], second % 2 == 0),
        10 => b.cat(&[x, y], axis),
        11 => b.slice(x, axis, 1, size),
        12 => b.op("aten._softmax", args![x, axis]),
        13 | 14 => b.op("aten.matmul", args![x, y]),
        15 => b.reshape(x, [&[-1][..], shape.get(2..).unwrap_or_default()].concat()),
        16 => b.reshape(x, [&[3, -1][..], shape.get(1..).unwrap_or_default()].concat()),
        17 => b.expand(x, [&[3][..], &shape].concat()),
        18 => b.op(
            "aten.slice_backward",
            args![
                x,
                [&[2 * shape.first().unwrap_or(&1)], shape.get(1..).unwrap_or_default()].concat(),
                0,
                size * (second % 2) as i64,
                size * (second % 2 + 1) as i64,
                1
            ],
        ),
        _ => b.full(&shape, (number % 3) as f64, DType::F32),
    }
}

fn graph(steps: &[Step]) -> Result<(Graph, Tensors)> {
    let (mut b, mut inputs, mut values) = (Builder::new(), Tensors::new(), Vec::new());
    for (name, shape) in [("v", &[3][..]), ("a", &[2, 3, 3]), ("b", &[3, 3, 1, 3]), ("c", &[3, 3, 3])] {
        let ty = TensorType::new(DType::F32, shape);
        let elements = (0..ty.numel()).map(|at| ((at * at + 3 * at) as f64 + values.len() as f64).sin());
        inputs.insert(name.into(), Literal::new(DType::F32, shape, elements)?);
        values.push(b.input(name, InputKind::Data, ty)?);
    }
    for (position, &step) in steps.iter().enumerate() {
        b.set_stage(if 3 * position < 2 * steps.len() { Stage::Forward } else { Stage::Backward });
        // Most shapes fit. A step whose shapes do not is left out.
        let Ok(value) = add_step(&mut b, &values, step) else { continue };
        if (1..2000).contains(&b.ty(value).numel()) && b.rank(value) <= 5 {
            values.push(value);
        }
        if step.1[2] % 7 == 0 || position + 1 == steps.len() {
            b.output(Output::new(format!("y{position}"), values[values.len() - 1]))?;
        }
    }
    Ok((b.finish(), inputs))
}

fn after(passes: &[&str], graph: &Graph) -> Graph {
    let pipeline = Pipeline::default().only(passes).unwrap();
    pipeline.run(graph, &Target::default(), |_, _| {}).unwrap_or_else(|error| panic!("{error}\n{graph}"))
}

fn run(graph: &Graph, inputs: &Tensors) -> Tensors {
    let program = Pipeline::unoptimized().compile(graph, &Target::default()).unwrap();
    Executable::load(program, &Device::open(Chip::default()).unwrap()).unwrap().run(inputs).unwrap()
}

fn bytes_written(graph: &Graph) -> u64 {
    let writes = graph.nodes().filter(|(_, node)| node.family() != Family::Reshape);
    writes.map(|(_, node)| node.types[0].bytes()).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn rewriting_keeps_every_value(steps in prop::collection::vec((0..20u8, [0..600usize, 0..600, 0..600]), 1..30)) {
        let (graph, inputs) = graph(&steps).unwrap();
        let rewritten = after(&PASSES, &graph);
        let actual = run(&rewritten, &inputs);
        for (name, expected) in run(&graph, &inputs) {
            let scale = expected.elements().map(|element| element.as_f64().abs()).fold(1.0, f64::max);
            let close = expected.elements().zip(actual[&name].elements()).all(|(a, b)| (a.as_f64() - b.as_f64()).abs() < 1e-4 * scale);
            prop_assert!(close && expected.ty() == actual[&name].ty(), "{name} differs:\n{graph}\n{rewritten}");
        }
    }

    #[test]
    fn folding_never_moves_more_bytes(steps in prop::collection::vec((0..13u8, [0..600usize, 0..600, 0..600]), 1..80)) {
        let graph = after(&["dead-code"], &graph(&steps).unwrap().0);
        let folded = after(&["fold-transposes", "dead-code"], &graph);
        prop_assert!(bytes_written(&folded) <= bytes_written(&graph), "{graph}\n{folded}");
    }
}
