//! The `.jir` text form, as people write and save it.

use std::fs;
use std::path::Path;

use jumar::{Chip, Graph, Pipeline, Target, files, ir};

use crate::common::{STEP, assert_mentions, compile};

fn printed(text: &str) -> String {
    text.parse::<Graph>().unwrap().to_string()
}

/// The text gives the same graph, node for node, and that graph gives the same text.
pub fn assert_parses_back(graph: &Graph, after: &str) {
    let text = graph.to_string();
    let parsed: Graph = text.parse().unwrap();
    assert_eq!(parsed.node_count(), graph.node_count(), "after {after}");
    for ((_, read), (_, written)) in parsed.nodes().zip(graph.nodes()) {
        let facts = |node: &ir::Node| (node.call.clone(), node.types.clone(), node.stage, node.origin.is_recomputed());
        assert_eq!(facts(read), facts(written), "after {after}");
    }
    assert_eq!((parsed.inputs(), parsed.outputs()), (graph.inputs(), graph.outputs()), "after {after}");
    assert_eq!(parsed.to_string(), text, "after {after}");
}

#[test]
fn a_graph_parses_back_after_every_pass() {
    let graph = files::read_graph(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/seednet/backward.jir")).unwrap();
    for (graph, chip) in [(&graph, Chip::ALL[0]), (&graph, Chip::default()), (&STEP.parse().unwrap(), Chip::default())]
    {
        let round_trip = |pass: &jumar::Pass, graph: &Graph| assert_parses_back(graph, pass.name());
        Pipeline::default().run(graph, &Target::new(chip), round_trip).unwrap();
    }
}

#[test]
fn any_name_and_any_number_parse_back() {
    let text = r#"jir 1
%"a \"b\"\\ </script>\n é" = constant(f32[6]{-0.0, 1e-45, 3.4028235e38, inf, -inf, nan}) at "C:\\x.py:1"
output "out put" = %"a \"b\"\\ </script>\n é"
"#;
    assert_eq!(printed(text), text);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let variants = [
        STEP.replace('\n', "\r\n"),
        format!("# A title\n{STEP}").replace('\n', "\r"),
        format!("\u{feff}{STEP}"),
        STEP.replace('\n', " \t\n\n  "),
        format!("\n# A title\n{}", STEP.trim_end()),
        STEP.replace("f32", "Float32").replace(", ", " ,\t"),
    ];
    variants.iter().for_each(|variant| assert_eq!(printed(variant), printed(STEP), "{variant:?}"));
}

#[test]
fn errors_point_at_the_line_and_column() {
    let faults = [
        ("%y = aten.relu(%z)", 16, "%z is not defined"),
        ("%x = aten.relu(%x)", 1, "%x is defined twice"),
        ("%y = aten.reluu(%x)", 6, "unsupported op `aten.reluu`"),
        ("%y = aten.permute(%x, [0, 0])", 23, "argument `dims`"),
        ("%y = aten.relu(%x) : f32[3,2]", 6, "gives f32[2,3], not f32[3,2]"),
        ("%y = aten.relu(%x %x)", 19, "expected `,` or `)`"),
        ("%y = input : f64[2]", 14, "expected a dtype"),
        ("%y = input : f32[9999999999,9999999999]", 6, "past the limit"),
        ("%y = input : f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", 6, "rank 17"),
        ("%y = aten.cat([[[[%x]]]])", 16, "expected a value"),
        ("%y, %z = aten.relu(%x)", 10, "needs 1 name"),
    ];
    for (statement, wanted_column, wanted) in faults {
        let error = Graph::parse(&format!("jir 1\r\n%x = input : f32[2,3]\r\n{statement}\r\n"), "g.jir").unwrap_err();
        assert!(matches!(error, ir::Error::Text { line: 3, column, .. } if column == wanted_column), "{error}");
        assert_mentions(error, &[wanted, "g.jir:3"]);
    }
    assert_mentions("".parse::<Graph>().unwrap_err(), &["`jir 1`"]);
    assert_mentions("jir 2".parse::<Graph>().unwrap_err(), &["reads up to jir 1"]);
}

#[test]
fn a_graph_cut_off_anywhere_is_no_panic() {
    let refused = (0..STEP.len()).filter(|&end| STEP[..end].parse::<Graph>().is_err()).count();
    assert!(refused > STEP.len() / 2);
}

#[test]
fn every_graph_in_the_docs_compiles() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = [root.to_owned(), root.join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = pages.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let text: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```jir\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let programs: Vec<_> = blocks.map(|block| compile(block, Chip::default())).collect();
    assert!(!programs.is_empty());
}
