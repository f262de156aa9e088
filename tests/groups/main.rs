//! Consumer groups, through the public API. Most tests run on the simulated disk and clock, from one thread.

mod acks;
mod admin;
mod assignors;
mod committing;
mod copy;
mod exactly_once;
mod hazards;
#[cfg(unix)]
mod kills;
mod membership;
mod polling;
mod programs;
mod retention;
mod support;
mod wakeups;
