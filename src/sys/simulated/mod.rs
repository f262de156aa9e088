//! A disk and a host in memory. All that they do by chance follows from one seed.

mod content;
mod device;
mod faults;
mod file;
mod host;
mod machine;
#[cfg(test)]
mod tests;
mod tree;

pub use faults::{Call, Calls, Fault};
pub use machine::{Capabilities, Counters};

pub(crate) use device::Process;
pub(crate) use host::SimulatedHost;
pub(crate) use machine::{Machine, PauseId};
