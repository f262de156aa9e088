//! All that a command says or asks. Results go to standard output, and the rest to standard error.

pub mod escape;
mod interrupt;
pub mod progress;
mod table;

pub use interrupt::Interrupt;
pub use table::{Table, fields, or_dash};

use anyhow::{Context, Result, ensure};
use clap::{Args, error::ErrorKind};
use serde_json::Value;
use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

/// Whether anyone still reads standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Pipe {
    Open,
    Closed,
}

/// Hands bytes to the operating system as they are.
pub fn write(bytes: &[u8]) -> Result<Pipe> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Pipe::Closed),
        written => written.map(|()| Pipe::Open).context("cannot write to standard output"),
    }
}

/// Tells without writing, so that a command with nothing to say need not outlive its reader.
pub fn pipe() -> Pipe {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let out = io::stdout();
        let mut watched = [PollFd::new(&out, PollFlags::empty())];
        let polled = poll(&mut watched, Some(&Timespec::default()));
        if polled.is_ok() && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            return Pipe::Closed;
        }
    }
    Pipe::Open
}

/// Prints a result. A closed pipe changes neither what the command does nor its exit status.
pub fn print(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes()).map(drop)
}

/// Says one line that is not a result.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", escape::printable(text.to_string()));
}

/// The choice between tables and JSON.
#[derive(Args, Clone, Copy)]
pub struct Style {
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
}

impl Style {
    pub fn render(self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> String {
        if self.json { escape::json(&json().to_string()) } else { text() }
    }

    pub fn print(self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> Result<()> {
        print(self.render(json, text))
    }
}

/// The question before something that cannot be undone.
#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    pub fn ask(self, question: impl Display) -> Result<()> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            note(question);
            let message = "nothing was changed: there is no terminal to ask on, so give --yes\n";
            return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message).into());
        }
        write!(io::stderr(), "{} [y/N] ", escape::printable(question.to_string()))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
