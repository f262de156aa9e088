//! `skidway top`.

mod frame;
mod sample;

use crate::{
    directory::Directory,
    terminal::{self, Interrupt, Pipe, Style},
    units,
};
use anyhow::Result;
use clap::Args;
use console::Term;
use frame::Frame;
use sample::Sample;
use skidway::Log;
use std::{
    io::{self, IsTerminal},
    time::Duration,
};

#[derive(Args)]
#[command(after_help = "Examples:
  skidway top ./log
  skidway top ./log --json --interval 10s --count 6
  skidway top ./log --prometheus > skidway.prom

On a terminal it runs until Ctrl-C. Elsewhere it prints one report, unless given --count.")]
pub struct Top {
    #[command(flatten)]
    directory: Directory,
    /// The time over which rates are measured
    #[arg(long, short, value_name = "DURATION", default_value = "1s", value_parser = units::parse_interval)]
    interval: Duration,
    /// Print this many reports, one below the other
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Print the current metrics as Prometheus text
    #[arg(long, conflicts_with_all = ["json", "count", "interval"])]
    prometheus: bool,
    #[command(flatten)]
    style: Style,
}

impl Top {
    pub fn run(self) -> Result<()> {
        let log = self.directory.read()?;
        if self.prometheus {
            return terminal::write(log.metrics()?.to_prometheus().as_bytes()).map(drop);
        }
        let (interrupt, first) = (Interrupt::catch()?, Sample::take(&log)?);
        if self.count.is_none() && !self.style.json && io::stdout().is_terminal() {
            let screen = Screen::enter()?;
            let _ = screen.draw(&Frame::between(&first, &first).text())?;
            return self.watch(&log, first, &interrupt, u64::MAX, |frame| screen.draw(&frame.text()));
        }
        self.watch(&log, first, &interrupt, self.count.unwrap_or(1), |frame| {
            terminal::write((self.style.render(|| frame.json(), || frame.text() + "\n") + "\n").as_bytes())
        })
    }

    fn watch(
        &self,
        log: &Log,
        mut before: Sample,
        interrupt: &Interrupt,
        reports: u64,
        show: impl Fn(Frame) -> Result<Pipe>,
    ) -> Result<()> {
        for _ in (0..reports).take_while(|_| !interrupt.comes_within(self.interval)) {
            let now = Sample::take(log)?;
            if show(Frame::between(&before, &now))? == Pipe::Closed {
                break;
            }
            before = now;
        }
        Ok(())
    }
}

/// The terminal's alternate screen, which leaves what was on the first as it was.
struct Screen;

impl Screen {
    const ENTER: &str = "\x1b[?1049h";
    const LEAVE: &str = "\x1b[?1049l";
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[K";
    const CLEAR_BELOW: &str = "\x1b[J";

    fn enter() -> Result<Self> {
        terminal::write(Self::ENTER.as_bytes()).map(|_| Self)
    }

    /// Overwrites the last frame, since clearing it first would flicker.
    fn draw(&self, text: &str) -> Result<Pipe> {
        let (height, width) = Term::stdout().size();
        let (room, mut drawn) = (usize::from(height).saturating_sub(1), Self::HOME.to_owned());
        for line in text.lines().take(room) {
            drawn += &console::truncate_str(line, usize::from(width).saturating_sub(1), ">");
            drawn.extend([Self::CLEAR_LINE, "\n"]);
        }
        drawn += Self::CLEAR_BELOW;
        match text.lines().skip(room).count() {
            0 => drawn += "Ctrl-C quits",
            hidden => drawn += &format!("{hidden} more lines; --count 1 prints all"),
        }
        terminal::write(drawn.as_bytes())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = terminal::write(Self::LEAVE.as_bytes());
    }
}
