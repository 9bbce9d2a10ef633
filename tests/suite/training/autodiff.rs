use jumar::ir::{InputKind, Output, args};
use jumar::passes::differentiate;
use jumar::{Builder, DType, Graph, TensorType};

const FORWARD: &str = "jir 1
    %x = input : f32[2,3]
    %w = parameter : f32[3]
    %unused = parameter : f32[3]
    %n = input : i64[2]
    %y = aten.mul(%x, %w)
    %z = aten.exp(%x)
    output %y
    output %z";

fn outputs(graph: &Graph) -> Vec<&str> {
    graph.outputs().iter().map(|output| output.name.as_str()).collect()
}

#[test]
fn only_the_gradients_that_are_wanted_and_reached_are_computed() {
    let graph: Graph = FORWARD.parse().unwrap();
    assert_eq!(outputs(&differentiate(&graph, &[], &[]).unwrap()), ["y", "z", "grad_x", "grad_w"]);
    let of_weight = differentiate(&graph, &["y"], &["w"]).unwrap();
    assert_eq!(outputs(&of_weight), ["y", "z", "grad_w"]);
    assert_eq!(of_weight.to_string().matches("aten.mul").count(), 2);
}

#[test]
fn what_cannot_be_differentiated_is_named() {
    let graph: Graph = FORWARD.parse().unwrap();
    let refusal = |graph: &Graph, of: &[&str], wrt: &[&str]| differentiate(graph, of, wrt).unwrap_err().to_string();
    assert_eq!(refusal(&graph, &["loss"], &[]), "the graph has no output called `loss`");
    assert_eq!(refusal(&graph, &[], &["n"]), "input `n` is i64[2], which has no gradient");
    assert_eq!(refusal(&differentiate(&graph, &[], &[]).unwrap(), &[], &[]), "the graph already has a backward stage");
}

/// Each link is read twice, so a walk that recursed would overflow, and one that followed paths would never end.
#[test]
fn a_long_chain_gets_a_backward_stage_of_its_own_size() {
    const LINKS: usize = 10_000;
    let mut b = Builder::new();
    let mut x = b.input("x", InputKind::Data, TensorType::new(DType::F32, [1])).unwrap();
    for _ in 0..LINKS {
        x = b.op("aten.add", args![x, x]).unwrap();
    }
    b.output(Output::new("y", x)).unwrap();
    assert_eq!(differentiate(&b.finish(), &[], &[]).unwrap().node_count(), 2 * (LINKS + 1));
}
