//! Runs the crash tests' operations, crashes and faults against their model, in the order that the input gives.

#![no_main]

#[allow(dead_code, reason = "the crash tests use the rest")]
#[path = "../../tests/crash/support.rs"]
mod support;
#[allow(dead_code, unused_imports, reason = "the crash tests use the rest")]
#[path = "../../tests/crash/workload/mod.rs"]
mod workload;

use libfuzzer_sys::fuzz_target;
use skidway_fuzz::{random_scripts, within_memory, write_seeds};

/// Of 200 steps. The model's time grows with their square.
const MAX_SCRIPT_BYTES: usize = 601;
/// The simulated disk and every state of the model count too.
const MEMORY_BYTES: usize = 64 << 20;

fuzz_target!(
    init: write_seeds([61, 181].into_iter().flat_map(|len| random_scripts(30, len))),
    |script: &[u8]| {
        within_memory(MEMORY_BYTES, || drop(workload::run_script(&script[..script.len().min(MAX_SCRIPT_BYTES)])));
    }
);
