//! Ctrl-C, for the commands that have something to tidy before they end.

use anyhow::{Context, Result};
use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

pub struct Interrupt(Receiver<()>);

impl Interrupt {
    /// From now on, Ctrl-C and a request to terminate no longer end the process.
    pub fn catch() -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        ctrlc::set_handler(move || sender.send(()).unwrap_or(())).context("cannot catch Ctrl-C")?;
        Ok(Self(receiver))
    }

    /// Sleeps until an interrupt comes, or for `time`, and says whether one did.
    pub fn comes_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time).is_ok()
    }
}
