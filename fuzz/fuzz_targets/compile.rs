//! Any text is refused or compiled, with no panic, hang or runaway memory. What is accepted prints and parses back.

#![no_main]

use jumar_ir::{Chip, Graph, Target};
use jumar_passes::{Error, Pipeline};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(graph) = text.parse::<Graph>() else { return };
    if let Err(error) = graph.to_string().parse::<Graph>() {
        panic!("the printed graph does not parse back: {error}");
    }
    for chip in [Chip::ALL[0], Chip::default()] {
        if let Err(error @ Error::BrokenByPass { .. }) =
            Pipeline::default().verifying(true).compile(&graph, &Target::new(chip))
        {
            panic!("{error}");
        }
    }
});
