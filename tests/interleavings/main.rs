//! The real engine, with its background threads, under a scheduler that may switch threads at every lock and atomic.
//! Long timeouts never fire there, so a lost wake-up is a deadlock. `.ci/interleavings` runs it; in any other build
//! it is empty.
#![cfg(skidway_shuttle)]

mod group_commit;
mod handover;
mod support;
mod wakeups;
