//! Handlers, retries and dead letters, and the writes that happen later.

mod deferred;

pub use deferred::*;
