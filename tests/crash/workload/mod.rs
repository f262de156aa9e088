//! Seeded operations on a log, each checked against a model as it runs and again after every crash.
//!
//! To cover a new feature, give [`model`] its state and rules, [`view`] the way to see that state in a log, and
//! [`operations`] a function for each call. Then list those in [`mix`].

mod history;
mod jobs;
mod later;
mod mix;
mod model;
pub mod operations;
mod payload;
mod run;
mod view;

pub use mix::{run_script, run_seed};
pub use run::{Levels, Run};

use std::{env, ops::Range};

/// The seed to replay, if one was asked for, or else `usual`.
pub fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let seed = env::var("SKIDWAY_SEED").map(|seed| seed.parse().expect("SKIDWAY_SEED is a number"));
    seed.map_or(usual, |seed| seed..seed + 1)
}
