//! Handlers, retries and dead letters, and the writes that happen later.
//!
//! A worker's [dispatcher](dispatcher::Dispatcher) is its one member of the group. It reads records into a
//! [lane](lane::Lane) for each partition, and commits what has finished there. Handlers take records from the lanes,
//! on a [pool](pool::Pool) of threads or on the thread that steps the worker, so none can hold the dispatcher up.
//!
//! Lock order: a lane, then the pool's queue, the inbox or the log's court. Handlers run under none.

mod attempt;
mod commit;
mod config;
mod dead_letters;
mod deferred;
mod dispatcher;
mod failure;
mod inbox;
mod job;
mod lane;
mod lanes;
mod letter;
mod note;
mod output;
mod pool;
mod schedule;
mod stepped;
mod tenancy;
mod threaded;
mod vigil;
mod window;

pub use config::{Order, Retry, WorkerConfig};
pub use dead_letters::{DeadLetter, DeadLetters};
pub use deferred::{Decision, DelayedId, DelayedInfo, PreparedInfo, Undeliverable};
pub use failure::Failure;
pub use job::Job;
pub use stepped::SteppedWorker;
pub use threaded::{Stopper, Worker};
