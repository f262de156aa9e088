//! Progress bars. They are drawn only if standard error is a terminal, and erased when they are dropped.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(doing, total, "{msg} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left"),
        None => bar(doing, total, "{msg} {bytes}, {bytes_per_sec}"),
    }
}

/// A callback for the library's long calls, whose bar goes when they return.
pub fn callback(doing: &'static str) -> impl FnMut(skidway::Progress) {
    let bar = bytes(doing, Some(0));
    move |progress| {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
}

pub fn steps(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, Some(total), "{msg} [{wide_bar}] {percent}%")
}

fn bar(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear)
}
