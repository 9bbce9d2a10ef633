//! Standard output for results, and standard error for everything else.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::Outcome;

/// Prints a result and a newline. A reader that has gone, as `head` does, is no failure and stops no work.
pub fn print(result: impl Display) -> Outcome {
    let mut output = BufWriter::new(io::stdout().lock());
    match writeln!(output, "{result}").and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

pub fn print_json(result: &impl Serialize) -> Outcome {
    print(serde_json::to_string_pretty(result)?)
}

pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// A callback that draws how much is done, if standard error is a terminal, until it is dropped.
pub fn progress(activity: &'static str) -> impl FnMut(usize, usize) {
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len} ({elapsed})").expect("a valid template");
    let bar = ProgressBar::no_length().with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear);
    move |done, total| {
        if bar.length().is_none() && !bar.is_hidden() {
            // One kernel can take a minute to compile, and the clock should not stand still meanwhile.
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    }
}
