//! A pass from outside the project, snapshot-tested with the project's harness.

use jumar::ir::args;
use jumar::{Graph, Pass, Pipeline, Target, testing};

/// Turns `x * x` into a power.
fn find_squares(graph: &Graph, _: &Target) -> jumar::passes::Result<Graph> {
    graph.rewrite(|b, _, call| {
        let is_square = call.op().name() == "aten.mul" && call.arg("self") == call.arg("other");
        Ok(is_square.then(|| b.call("aten.pow", args![call.operand(), 2])).transpose()?)
    })
}

#[test]
fn squares() -> jumar::Result<()> {
    let pipeline = Pipeline::default().with_pass_after("cse", Pass::new("find-squares", find_squares))?;
    insta::assert_snapshot!(testing::snapshot("tests/squares.jir", &pipeline)?);
    Ok(())
}
