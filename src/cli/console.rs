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

/// A callback that draws an activity and how much of it is done, if standard error is a terminal, until it is dropped.
pub fn progress() -> impl FnMut(&str, usize, usize) {
    let mut bar: Option<ProgressBar> = None;
    move |activity, done, total| {
        bar.take_if(|bar| bar.message() != activity);
        let bar = bar.get_or_insert_with(|| ticking("{msg} {bar:30} {pos}/{len} ({elapsed})", activity, total));
        bar.set_position(done as u64);
    }
}

/// A callback for [`Executable::load_with_progress`](crate::Executable::load_with_progress) that draws on a terminal.
pub fn kernel_progress() -> impl FnMut(usize, usize) {
    let mut progress = progress();
    move |done, total| progress("compiling kernels", done, total)
}

/// Shows a clock during work whose length is not known.
pub fn waiting_for<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    let _clock = ticking("{msg} ({elapsed})", activity, 1);
    work()
}

fn ticking(template: &str, activity: &str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.set_message(activity.to_owned());
    if !bar.is_hidden() {
        // One kernel can take a minute to compile, and the clock should not stand still meanwhile.
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
