//! Crashes and faults on the simulated disk: seeded workloads checked against a model, and named scenarios.
//!
//! A workload that fails prints its seed and what it did. `SKIDWAY_SEED=17` replays one seed, and
//! `SKIDWAY_SEEDS=100000` (or `5000..6000`) runs other random histories than the usual set.

mod acknowledgement;
mod damage;
mod every_call;
mod failing_disk;
mod indexes;
mod journal;
mod panics;
mod random_histories;
mod recovery;
mod shutdown;
mod support;
mod threads;
mod transactions;
mod workload;
