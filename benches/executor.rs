//! What the executor adds to each command of a steady step, with ACL's own share left out.

#[path = "../tests/suite/idle_step.rs"]
mod idle_step;

use divan::Bencher;
use idle_step::{COMMANDS, IdleStep};

fn main() {
    divan::main();
}

#[divan::bench]
fn step_of_1000_commands(bencher: Bencher) {
    let mut step = IdleStep::new();
    bencher.counter(COMMANDS).bench_local(|| step.launch());
}
