//! What the docs quote from the source.

use std::fs;
use std::path::Path;

fn without_indentation(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_walk_through_a_new_op_quotes_the_source() {
    let quotes: Vec<_> = include_str!("../../docs/adding-an-op.md").split("<!-- from ").skip(1).collect();
    assert_eq!(quotes.len(), 5, "an op takes five places");
    for quote in quotes {
        let (path, rest) = quote.split_once(" -->").unwrap();
        let (_language, code) = rest.split("```").nth(1).unwrap().split_once('\n').unwrap();
        let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
        assert!(without_indentation(&source).contains(&without_indentation(code)), "{path} lacks\n{code}");
    }
}
