//! Origins say where each node of the user's went.

use std::collections::HashSet;

use jumar::emulator::Emulator;
use jumar::ir::{Node, Removal};
use jumar::nn::Network;
use jumar::passes::differentiate;
use jumar::testing::{Samples, Tolerance};
use jumar::{Chip, DType, Device, Graph, Pipeline, Report, Target};

use crate::common::{assert_mentions, compile};

fn after(passes: &[&str], text: &str) -> Graph {
    let graph = format!("jir 1\n{text}").parse().unwrap();
    Pipeline::default().only(passes).unwrap().run(&graph, &Target::default(), |_, _| {}).unwrap()
}

#[track_caller]
fn last<'g>(graph: &'g Graph, op: &str) -> &'g Node {
    graph.nodes().map(|(_, node)| node).rfind(|node| node.op().op_type() == op).unwrap_or_else(|| panic!("{graph}"))
}

fn replaced(node: &Node) -> Vec<String> {
    let listed =
        node.origin.replaced().into_iter().map(|it| format!("{} {:?} {}", it.origin.name(), it.removal, it.pass));
    let mut listed: Vec<_> = listed.collect();
    listed.sort();
    listed
}

#[test]
fn a_removed_node_is_listed_with_the_pass_that_made_it_needless() {
    let text = "%x = input : f32[4,4]
        %a = aten.exp(%x)
        %twin = aten.exp(%x)
        %same = aten.mul(%twin, 1)
        %dead = aten.neg(%a)
        %turned = aten.permute(%same, [1, 0])
        %y = aten.mm(%a, %turned)
        output %y";
    let graph = after(&["cse", "simplify", "fold-transposes", "dead-code"], text);
    assert_eq!(replaced(last(&graph, "aten.exp")), ["same Bypassed simplify", "twin Duplicate cse"]);
    assert_eq!(replaced(last(&graph, "prim.matmul")), ["turned Fused fold-transposes"]);
}

#[test]
fn a_group_lists_its_members_and_not_its_neighbours() {
    let text = "jir 1
        %x = input : f16[8,16,32,32]
        %w = parameter : f16[16,16,3,3]
        %conv = aten.convolution(%x, %w, none)
        %a = aten.mul(%conv, 0.5)
        %b = aten.relu(%a)
        %next = aten.convolution(%b, %w, none)
        %c = aten.mul(%next, 0.5)
        %d = aten.relu(%c)
        %y = aten.convolution(%d, %w, none)
        output %y";
    let program = compile(text, Chip::default());
    let groups = program.graph().nodes().filter(|(_, node)| node.body().is_some());
    let listed: Vec<_> = groups.map(|(_, node)| format!("{} {:?}", node.origin.name(), replaced(node))).collect();
    let conversions = r#"w ["x Fused batch-kernels"]"#;
    assert_eq!(listed, [conversions, r#"b ["a Fused group-kernels"]"#, r#"d ["c Fused group-kernels"]"#]);
    assert_mentions(program.graph(), &["%x.1, %w.1 = group([%x, %w]"]);
}

#[test]
fn an_op_that_moves_or_takes_in_another_keeps_its_own_name_and_line() {
    let pooling = r#"jir 1
        %x = input : f16[2,16,8,8]
        %relu = aten.relu(%x) at "m.py:1"
        %pool, _ = aten.max_pool2d_with_indices(%relu, [2, 2], [2, 2]) at "m.py:2"
        output %pool"#;
    let graph = differentiate(&pooling.parse().unwrap(), &["pool"], &["x"]).unwrap();
    let report = Report::new(&Pipeline::default().compile(&graph, &Target::new(Chip::ALL[0])).unwrap());
    let commands = report
        .stages
        .iter()
        .flat_map(|stage| &stage.commands)
        .filter(|it| it.op.contains("Relu") || it.op.contains("Pool"));
    let lines: Vec<_> = commands.map(|command| (command.op, command.source.as_deref().unwrap())).collect();
    let expected = [("MaxPoolWithArgmaxV1", "m.py:2"), ("Relu", "m.py:1"), ("ReluGrad", "m.py:1")];
    assert_eq!(lines, [&expected[..], &[("MaxPoolGradWithArgmaxV1", "m.py:2")]].concat());

    let text = "%x = input : f32[4,4]\n%b = input : f32[4]\n%product = aten.mm(%x, %x)\n%sum = aten.add(%product, %b)\noutput %sum";
    let graph = after(&["fuse-epilogues", "dead-code"], text);
    let product = last(&graph, "prim.matmul");
    assert_eq!((product.origin.name(), product.origin.value_name()), ("product", "sum"));
    assert_eq!(replaced(product), ["sum Fused fuse-epilogues"]);
}

#[test]
fn every_node_of_resnet50_that_an_output_needs_is_accounted_for() {
    let graph = include_str!("../../benches/graphs/resnet50.jir").parse::<Graph>().unwrap().numbered();
    let live = Pipeline::default().only(["dead-code"]).unwrap().run(&graph, &Target::default(), |_, _| {}).unwrap();
    for chip in [Chip::ALL[0], Chip::default()] {
        let compiled = Pipeline::default().run(&graph, &Target::new(chip), |_, _| {}).unwrap();
        let mut known = HashSet::new();
        for (_, node) in compiled.nodes() {
            let replaced = node.origin.replaced();
            known.extend(replaced.iter().map(|it| &it.origin).chain([&node.origin]).map(|origin| origin.number()));
            let is_fused_convolution = |it: &jumar::ir::Replaced| {
                it.removal == Removal::Fused && it.origin.name().starts_with("convolution") && node.body().is_some()
            };
            assert!(!replaced.iter().any(is_fused_convolution), "{:?}: no group convolves", node.origin);
        }
        let lost: Vec<_> =
            live.nodes().map(|(_, node)| &node.origin).filter(|it| !known.contains(&it.number())).collect();
        assert!(lost.is_empty(), "{chip}: {lost:?}");
    }
}

#[test]
fn a_long_chain_is_recorded_without_recursion() {
    let links: String = (0..20_000).map(|n| format!("%v{} = aten.mul(%v{n}, 1)\n", n + 1)).collect();
    let graph = after(&["simplify"], &format!("%x = input : f32[2]\n%v0 = aten.exp(%x)\n{links}output %v20000"));
    assert_eq!(last(&graph, "aten.exp").origin.replaced().len(), 20_000);
}

#[test]
fn a_finding_names_what_was_fused_into_the_wrong_command() {
    let text = r#"jir 1
        %x = input : f32[4,4]
        %turned = aten.permute(%x, [1, 0]) at "m.py:1"
        %y = aten.mm(%x, %turned) at "m.py:2"
        output %y"#;
    let (graph, emulator): (Graph, _) = (text.parse().unwrap(), Emulator::new(Chip::ALL[0].name).unwrap());
    emulator.break_kernel(Some("MatMulV2"));
    let (device, inputs) = (Device::on_emulator(&emulator).unwrap(), Samples::new(0).inputs(&graph).unwrap());
    let (target, tolerance) = (Target::new(Chip::ALL[0]), Tolerance::of_graph(&graph));
    let finding = jumar::check(&graph, &target, &Pipeline::default(), &device, &inputs, tolerance, |_, _, _| {});
    assert_mentions(finding.unwrap().unwrap(), &["at m.py:2: ", "(fused with %turned at m.py:1, by fold-transposes)"]);
}

#[test]
fn layers_name_their_modules_for_gradients_too_and_the_text_keeps_them() {
    let net = Network::for_training(0);
    let hidden = net.input("x", DType::F32, [8, 4]).linear("mlp.up", 16).relu();
    net.output("y", hidden.linear("mlp.down", 4));
    let graph = differentiate(&net.finish().unwrap().graph, &["y"], &["mlp.up.weight"]).unwrap();
    let graph: Graph = graph.to_string().parse().unwrap();
    let products = graph.nodes().filter(|(_, node)| node.op().name() == "prim.matmul");
    let modules: Vec<_> = products.map(|(_, node)| node.origin.module().unwrap()).collect();
    assert_eq!(modules, ["mlp.up", "mlp.down", "mlp.down", "mlp.up"]);
    assert_eq!(last(&graph, "aten.relu").origin.module(), None);
}
