//! A simulated disk and clock, for testing crash handling in memory. It needs the `sim` feature.
//!
//! A [`Simulation`] is a computer that runs the real engine. It can be killed or lose power, between calls or in the
//! middle of any call to its disk, and its disk can fail or fill up. All that happens by chance follows from its seed,
//! so a failure can be replayed.
//!
//! This checks that an importer stores each line exactly once, wherever the power goes:
//!
//! ```
//! use skidway::sim::{Calls, Fault, Simulation};
//! use skidway::{Config, Record, TopicConfig};
//!
//! fn import(sim: &Simulation) -> skidway::Result<u64> {
//!     let log = sim.open("/data", Config::default().journal_bytes(256 << 10))?;
//!     let lines = log.ensure_topic("lines", TopicConfig::default())?;
//!     let producer = log.producer("importer")?;
//!     for (sequence, line) in (0..).zip(["a", "b", "c"]) {
//!         producer.append(&lines, sequence, Record::new(line))?;
//!     }
//!     Ok(lines.offsets(0)?.end)
//! }
//!
//! for call in 0.. {
//!     let sim = Simulation::new(call);
//!     sim.inject(Calls::any().after(call), Fault::PowerCut);
//!     let _interrupted = import(&sim);
//!     if sim.counters().crashes == 0 {
//!         break; // It makes fewer calls than that.
//!     }
//!     assert_eq!(import(&sim)?, 3);
//! }
//! # Ok::<(), skidway::Error>(())
//! ```
//!
//! | After | The disk holds |
//! |---|---|
//! | a kill | all that was written, synced or not |
//! | a power cut | all that was synced, and any subset of the other 512-byte sectors, creations and removals; a file has any length that it had since its last sync |
//! | a failed sync | some or none of the sectors that it should have written, though reads show them all until a power cut |

#[cfg(fuzzing)]
pub mod fuzzing;
mod pause;
mod repair;
mod simulation;

pub use crate::sys::simulated::{Call, Calls, Capabilities, Counters, Fault};
pub use pause::Pause;
pub use simulation::Simulation;
