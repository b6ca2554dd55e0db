//! The spinner. It is drawn on standard error, and only if that is a terminal.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::plain_text::printable;

static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Runs `write` with any spinner out of the way.
pub(crate) fn aside<T>(write: impl FnOnce() -> T) -> T {
    SCREEN.suspend(write)
}

/// Turns, with the elapsed time, until it is dropped.
pub(crate) struct Spinner {
    bar: ProgressBar,
    started: Instant,
}

impl Spinner {
    pub(crate) fn start(doing: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {seconds:.dim} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner())
            .tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ")
            .with_key("seconds", |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                let _ = out.write_str(&seconds(state.elapsed()));
            });
        let bar = SCREEN.add(ProgressBar::new_spinner().with_style(style));
        bar.set_message(printable(doing));
        bar.enable_steady_tick(Duration::from_millis(80));
        Self { bar, started: Instant::now() }
    }

    /// Clears it, and gives the elapsed time in words.
    pub(crate) fn finish(self) -> String {
        seconds(self.started.elapsed())
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        SCREEN.remove(&self.bar);
    }
}

fn seconds(elapsed: Duration) -> String {
    format!("{:.1}s", elapsed.as_secs_f64())
}
