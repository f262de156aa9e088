//! Short workloads, with a fault at each of their calls to the disk in turn: those that make the log, recover it and
//! close it too. A workload carries on after the fault, through further crashes.

use crate::{
    support::BOTH_DURABILITIES,
    workload::{
        Levels, Run,
        operations::{Operation, operation},
        seeds_or,
    },
};
use skidway::{
    Durability,
    sim::{Calls, Capabilities, Fault},
};

const WRITING: &[Operation] = &[
    operation!(topics::create_plain),
    operation!(writes::append),
    operation!(producers::take),
    operation!(transactions::begin),
    operation!(writes::append_large),
    operation!(writes::batch),
    operation!(groups::consume),
    operation!(groups::reset),
    operation!(upkeep::checkpoint),
    operation!(groups::commit),
    operation!(topics::create_plain),
    operation!(transactions::commit),
    operation!(writes::append_large),
    operation!(transactions::begin),
    operation!(writes::send_all),
    operation!(upkeep::step),
    operation!(reads::partition),
    operation!(trouble::kill),
    operation!(topics::alter),
    operation!(writes::append_large),
    operation!(topics::delete),
    operation!(topics::create_plain),
    operation!(transactions::begin),
    operation!(transactions::abort),
    operation!(upkeep::idle),
    operation!(writes::send),
    operation!(trouble::cut_power),
    operation!(writes::batch),
    operation!(transactions::begin),
    operation!(transactions::consume_and_commit),
    operation!(groups::delete),
    operation!(upkeep::close),
    operation!(writes::append),
    operation!(trouble::cut_power),
    operation!(transactions::list),
];

const UPKEEP: &[Operation] = &[
    operation!(topics::create_table),
    operation!(writes::send_all),
    operation!(transactions::begin),
    operation!(writes::send_all),
    operation!(transactions::abort),
    operation!(transactions::begin),
    operation!(writes::batch),
    operation!(removal::maintain),
    operation!(transactions::commit),
    operation!(writes::send_all),
    operation!(removal::delete_before),
    operation!(upkeep::idle),
    operation!(trouble::cut_power),
    operation!(upkeep::age),
    operation!(writes::append),
    operation!(removal::maintain),
    operation!(upkeep::close),
    operation!(reads::keys),
];

fn at_every_call(inject: impl Fn(&Run, u64)) {
    for seed in seeds_or(0..2) {
        BOTH_DURABILITIES.into_iter().for_each(|durability| at_every_call_of(WRITING, seed, durability, &inject));
        // It makes more calls, and the time goes with their square.
        at_every_call_of(UPKEEP, seed, BOTH_DURABILITIES[seed as usize % 2], &inject);
    }
}

/// Runs the workload once for each call that it makes, with whatever `inject` sets up for that call.
fn at_every_call_of(workload: &[Operation], seed: u64, durability: Durability, inject: impl Fn(&Run, u64)) {
    let is_rich = seed.is_multiple_of(2);
    for call in 0.. {
        let mut run = Run::new(seed, Levels::Always(durability));
        let capabilities = Capabilities { allocate: is_rich, map: is_rich, direct: is_rich, volume_sync: is_rich };
        run.sim.set_capabilities(capabilities);
        run.note(format!("with a fault at call {call}"));
        inject(&run, call);
        run.perform_all(workload);
        if run.sim.counters().faults == 0 {
            assert!(call > 100, "the workload ended after {call} calls");
            return println!("{call} calls");
        }
    }
}

#[test]
fn a_power_cut_at_any_call_loses_nothing_acknowledged() {
    at_every_call(|run, call| run.sim.inject(Calls::any().after(call), Fault::PowerCut));
}

#[test]
fn a_kill_at_any_call_loses_nothing_acknowledged() {
    at_every_call(|run, call| run.sim.inject(Calls::any().after(call), Fault::Kill));
}

#[test]
fn a_kill_at_any_call_and_a_power_cut_during_its_recovery_lose_nothing_acknowledged() {
    at_every_call(|run, call| {
        run.sim.inject(Calls::any().after(call), Fault::Kill);
        run.sim.inject(Calls::any().after(call + 15 + call * 7 % 40), Fault::PowerCut);
    });
}

#[test]
fn an_error_at_any_call_says_truly_whether_the_write_may_have_happened() {
    at_every_call(|run, call| run.sim.inject(Calls::any().after(call), Fault::Error));
}

#[test]
fn running_out_of_space_at_any_call_is_an_error_and_loses_nothing() {
    at_every_call(|run, call| run.sim.inject(Calls::any().after(call), Fault::DiskFull));
}
