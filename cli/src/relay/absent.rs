//! Stands in for `skidway relay` in a build without it, to say how to get it.

use anyhow::{Result, bail};
use clap::Args;

const HOW: &str = "this build has no relay: install skidway-cli again with `--features relay`";

#[derive(Args)]
#[command(after_help = format!("Example:\n  skidway relay ./log orders --to kafka1:9092\n\nBut {HOW}."))]
pub struct Relay {
    #[arg(hide = true, allow_hyphen_values = true, trailing_var_arg = true)]
    _ignored: Vec<String>,
}

impl Relay {
    pub fn run(self) -> Result<()> {
        bail!(HOW)
    }
}
