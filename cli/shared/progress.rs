//! Progress on standard error. It shows only at a terminal, and clears itself when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Progress through a file, or through a pipe of unknown length.
pub(crate) fn bytes(total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(
            total,
            "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
        ),
        None => bar(total, "{spinner} {bytes}, {bytes_per_sec}"),
    }
}

pub(crate) fn records(total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(
            total,
            "{wide_bar} {human_pos}/{human_len} records, {eta} left",
        ),
        None => bar(total, "{spinner} {human_pos} records, {elapsed}"),
    }
}

/// A wait whose length nobody knows.
pub(crate) fn spinner(message: &'static str) -> ProgressBar {
    let spinner = bar(None, "{spinner} {msg}, {elapsed}").with_message(message);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    spinner
}

fn bar(total: Option<u64>, template: &str) -> ProgressBar {
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_finish(ProgressFinish::AndClear)
}
