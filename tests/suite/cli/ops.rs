//! `jumar ops`, and the page that it prints.

use std::process::{Command, Output};

use jumar::ir::Op;

fn ops(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_jumar")).arg("ops").args(args).output().unwrap()
}

#[test]
fn the_page_has_a_row_for_every_op() {
    let printed = String::from_utf8(ops(&[]).stdout).unwrap();
    assert!(printed.starts_with("# Supported ops"), "{printed}");
    for op in
        Op::all().into_iter().filter(|op| ["aten.", "prim.", "ascend."].iter().any(|it| op.name().starts_with(it)))
    {
        assert!(printed.contains(&format!("\n| `{}` |", op.op_type())), "{op} is not listed");
    }
}

#[test]
fn a_word_selects_rows_in_any_letter_case() {
    let printed = String::from_utf8(ops(&["RELUGRAD"]).stdout).unwrap();
    assert!(printed.contains("| `ReluGrad` | f16 f32 | f16 bf16 f32 | none | torch_npu, for "), "{printed}");
    assert!(!printed.contains("Conv2D"), "{printed}");
    assert_eq!(ops(&["cholesky"]).status.code(), Some(1));
}
