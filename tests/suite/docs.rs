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

#[test]
fn the_chinese_readme_has_the_same_code_links_and_figures() {
    fn facts(readme: &str) -> [Vec<&str>; 3] {
        let code = readme.split("```").skip(1).step_by(2);
        let links = readme.split("](docs/").skip(1).filter_map(|rest| rest.split(')').next());
        let numbers = readme.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
        let figures = numbers.map(|number| number.trim_matches('.')).filter(|number| number.contains('.'));
        [code.collect(), links.collect(), figures.collect()]
    }
    assert_eq!(facts(include_str!("../../README.zh-CN.md")), facts(include_str!("../../README.md")));
}
