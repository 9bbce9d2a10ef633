//! How long compiling takes: `cargo bench --bench compile`.
//!
//! The graphs in `benches/graphs` are PyTorch's, for a full-size step under float16 autocast on a 910A.
//! `python benches/compare --keep DIR` writes them.

use std::fmt::Write;

use divan::Bencher;
use jumar::passes::differentiate;
use jumar::{Graph, Pipeline, Target};

fn main() {
    divan::main();
}

/// A chip, and whether kernels are generated for it.
const TARGETS: [(&str, bool); 3] = [("910A", false), ("910B2", false), ("910B2", true)];

fn compile(bencher: Bencher, graph: &Graph, (chip, generates): (&str, bool)) {
    let (pipeline, mut target) = (Pipeline::default(), Target::new(chip.parse().unwrap()));
    target.generate_kernels = generates;
    bencher.counter(graph.node_count()).bench(|| pipeline.compile(graph, &target).unwrap());
}

fn stored(model: &str) -> Graph {
    let path = format!("{}/benches/graphs/{model}.jir", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().parse().unwrap()
}

#[divan::bench(args = ["resnet18", "resnet50"], sample_count = 30)]
fn forward_and_backward(bencher: Bencher, model: &str) {
    compile(bencher, &stored(model), TARGETS[0]);
}

#[divan::bench(args = &TARGETS[1..], sample_count = 30)]
fn resnet50_with_and_without_kernels(bencher: Bencher, &target: &(&str, bool)) {
    compile(bencher, &stored("resnet50"), target);
}

#[divan::bench(args = [10_000, 100_000], sample_count = 3)]
fn nodes(bencher: Bencher, count: usize) {
    compile(bencher, &graph_of(count), TARGETS[0]);
}

#[divan::bench(args = [10_000, 100_000], sample_count = 3)]
fn nodes_with_kernels(bencher: Bencher, count: usize) {
    compile(bencher, &graph_of(count), TARGETS[2]);
}

fn graph_of(nodes: usize) -> Graph {
    training_graph(nodes.div_ceil(training_graph(2).node_count() - training_graph(1).node_count()))
}

/// One residual chain with work for every pass: convolutions, norms, permutes, reshapes and matrix products.
fn training_graph(blocks: usize) -> Graph {
    let mut text = String::from("jir 1\n%x0 = input : f16[8,32,8,8]\n");
    let mut parameters = Vec::new();
    for n in 0..blocks {
        parameters.extend(["w", "gain", "shift", "m", "bias"].map(|name| format!("{name}{n}")));
        let next = n + 1;
        let block = format_args!(
            "%w{n} = parameter : f32[32,32,3,3]
            %gain{n} = parameter : f32[32]
            %shift{n} = parameter : f32[32]
            %m{n} = parameter : f16[32,32]
            %bias{n} = parameter : f16[32]
            %w16_{n} = aten._to_copy(%w{n}, f16)
            %conv{n} = aten.convolution(%x{n}, %w16_{n}, none, [1, 1], [1, 1], [1, 1], false, [0, 0], 1)
            %norm{n}, _, _ = aten._native_batch_norm_legit.no_stats(%conv{n}, %gain{n}, %shift{n}, true, 0.1, 1e-5)
            %relu{n} = aten.relu(%norm{n})
            %last{n} = aten.permute(%relu{n}, [0, 2, 3, 1])
            %rows{n} = aten.view(%last{n}, [512, 32])
            %mt{n} = aten.t(%m{n})
            %linear{n} = aten.addmm(%bias{n}, %rows{n}, %mt{n})
            %maps{n} = aten.view(%linear{n}, [8, 8, 8, 32])
            %gelu{n} = aten.gelu(%maps{n})
            %first{n} = aten.permute(%gelu{n}, [0, 3, 1, 2])
            %x{next} = aten.add(%x{n}, %first{n})"
        );
        writeln!(text, "{block}").unwrap();
    }
    let forward: Graph = format!("{text}output y = %x{blocks}").parse().unwrap();
    differentiate(&forward, &["y"], &parameters.iter().map(String::as_str).collect::<Vec<_>>()).unwrap()
}
