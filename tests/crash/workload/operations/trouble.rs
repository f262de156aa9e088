//! Crashes, faults and a full disk.

use crate::workload::Run;
use skidway::sim::{Call, Calls, Fault};

pub fn kill(run: &mut Run) {
    run.sim.kill();
}

pub fn cut_power(run: &mut Run) {
    run.sim.cut_power();
}

/// In the middle of a later operation, or of the recovery from another crash.
pub fn crash_soon(run: &mut Run) {
    let fault = [Fault::Kill, Fault::PowerCut][run.rng.usize(..2)];
    let calls = Calls::any().after(run.rng.u64(..60));
    inject(run, calls, fault);
}

pub fn fail_soon(run: &mut Run) {
    let fault = [Fault::Error, Fault::Error, Fault::DiskFull][run.rng.usize(..3)];
    let calls = match run.rng.u8(..4) {
        0 => Calls::of(Call::Sync).after(run.rng.u64(..10)),
        1 => Calls::of(Call::Write).after(run.rng.u64(..10)),
        2 => Calls::of(Call::Read).after(run.rng.u64(..10)),
        _ => Calls::any().after(run.rng.u64(..60)),
    };
    inject(run, calls, fault);
}

/// A crash now, and up to three more crashes or faults that follow closely enough to meet its recovery.
pub fn strike_recovery(run: &mut Run) {
    [kill, cut_power][run.rng.usize(..2)](run);
    let mut calls_before = 0;
    for _ in 0..run.rng.u8(1..=3) {
        let fault = [Fault::Kill, Fault::PowerCut, Fault::Error, Fault::DiskFull][run.rng.usize(..4)];
        calls_before += run.rng.u64(10..70);
        inject(run, Calls::any().after(calls_before), fault);
    }
}

fn inject(run: &mut Run, calls: Calls, fault: Fault) {
    run.note(format!("  {fault:?} at {calls:?}"));
    run.sim.inject(calls, fault);
}

pub fn fill_disk(run: &mut Run) {
    run.sim.set_capacity(Some(run.sim.used_bytes() + [0, 4_096, 20_000][run.rng.usize(..3)]));
    (run.is_disk_limited, run.was_disk_limited) = (true, true);
}

pub fn free_disk(run: &mut Run) {
    run.sim.set_capacity(None);
    run.is_disk_limited = false;
}

pub fn shift_wall_clock(run: &mut Run) {
    const MONTH_MS: i64 = 30 * 24 * 3600 * 1000;
    run.sim.shift_wall_clock(run.rng.i64(-MONTH_MS..MONTH_MS));
}

/// Withdraws all trouble that is still to come.
pub fn calm(run: &mut Run) {
    free_disk(run);
    run.sim.clear_faults();
}
