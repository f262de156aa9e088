//! What a program sees through the public API, on real directories.

mod support;

mod batches;
mod budgets;
mod crowds;
mod damage;
mod dedup;
mod histories;
mod lookups;
mod opening;
mod pending;
#[cfg(target_os = "linux")]
mod processes;
mod producers;
mod programs;
mod reading;
mod records;
mod segments;
mod topics;
mod transactions;
