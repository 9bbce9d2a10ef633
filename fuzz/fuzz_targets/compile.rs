//! Any text is refused or compiled, with no panic, hang or runaway memory. What is accepted prints and parses back.

#![no_main]

mod mutate;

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

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let text = str::from_utf8(&data[..size]).ok().filter(|_| random.u8(..4) > 0);
    let edited = text.and_then(|text| (0..8).find_map(|_| mutate::edited(text, &mut random)));
    match edited.filter(|edited| edited.len() <= max_size) {
        Some(edited) => {
            data[..edited.len()].copy_from_slice(edited.as_bytes());
            edited.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});
