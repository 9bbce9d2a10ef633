//! `jumar ops`, and the page that it writes.

use std::process::{Command, Output};

fn ops(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_jumar")).arg("ops").args(args).output().unwrap()
}

#[test]
fn the_page_is_current() {
    let printed = String::from_utf8(ops(&[]).stdout).unwrap();
    let is_current = printed.lines().eq(include_str!("../../../docs/ops.md").lines());
    assert!(is_current, "docs/ops.md is out of date; run `cargo run -q -- ops > docs/ops.md`");
}

#[test]
fn a_word_selects_rows_in_any_letter_case() {
    let printed = String::from_utf8(ops(&["RELUGRAD"]).stdout).unwrap();
    assert!(printed.contains("| `ReluGrad` | f16 f32 | f16 bf16 f32 | client, for "), "{printed}");
    assert!(!printed.contains("Conv2D"), "{printed}");
    assert_eq!(ops(&["cholesky"]).status.code(), Some(1));
}
