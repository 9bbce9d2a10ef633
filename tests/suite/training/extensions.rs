//! Users' own ops and passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jumar::ir::{OpDef, args};
use jumar::nn::Init;
use jumar::{Pass, Pipeline, Stage};

use super::*;

#[test]
fn an_op_with_a_gradient_of_its_own_trains_through_a_pass_of_ones_own() {
    OpDef::primitive(
        "mine.round_through(Tensor self)",
        |graph, call| Ok(graph.ty(call.operand()).clone()),
        |b, call, _| b.op("aten.round", args![call.operand()]),
    )
    .gradient(|_, _, _, gradients| Ok(vec![Some(gradients[0])]))
    .register()
    .unwrap();
    let net = Network::for_training(0);
    let rounded = net.op("mine.round_through", args![net.parameter("w", [2], Init::Constant(1.75))]);
    net.output("loss", rounded.pow(2).sum([], false));

    let saw_update = Arc::new(AtomicBool::new(false));
    let flag = saw_update.clone();
    let watcher = Pass::new("watcher", move |graph, _| {
        flag.fetch_or(graph.nodes().any(|(_, node)| node.stage == Stage::Update), Ordering::Relaxed);
        Ok(graph.clone())
    });
    let recipe =
        Recipe::new(Optimizer::sgd(0.0), 0.25).pipeline(Pipeline::default().with_pass_after("cse", watcher).unwrap());
    let mut trainer = Trainer::new(&device(CHIPS[1]), &net.finish().unwrap(), &recipe).unwrap();
    assert_eq!(trainer.step(&Tensors::new()).unwrap(), 8.0);
    assert_eq!(numbers(&trainer.weights().unwrap()["w"]), [1.75 - 0.25 * 4.0; 2]);
    assert!(saw_update.load(Ordering::Relaxed));
}
