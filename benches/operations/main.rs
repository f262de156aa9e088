//! The cost of each operation by itself: `cargo bench --bench operations -- [FILTER]`.
//!
//! Logs are made on first use, so a filtered run pays only for those it needs.

mod groups;
mod reads;
#[path = "../support/mod.rs"]
mod support;
mod writes;

use criterion::{Criterion, criterion_group, criterion_main};
use std::time::Duration;

criterion_group! {
    name = operations;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = writes::append, writes::send, writes::batch, writes::commit, writes::dedup,
        reads::scan, reads::filtered_scan, reads::seek, groups::poll, groups::assign, groups::rebalance
}
criterion_main!(operations);
