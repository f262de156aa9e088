//! Whole histories, in which a seed or a fuzzer's bytes choose the operations.

use super::{
    Levels, Run,
    operations::{Operation, operation},
};
use fastrand::Rng;
use skidway::Durability;

const OPERATIONS_PER_RUN: usize = 150;
/// In a script: one for the operation, and two for its arguments.
const STEP_BYTES: usize = 3;

const WORK: &[(u32, Operation)] = &[
    (4, operation!(topics::create)),
    (2, operation!(topics::alter)),
    (1, operation!(topics::delete)),
    (12, operation!(writes::append)),
    (4, operation!(writes::append_large)),
    (12, operation!(writes::send)),
    (6, operation!(writes::send_all)),
    (10, operation!(writes::batch)),
    (4, operation!(writes::wait)),
    (4, operation!(producers::take)),
    (1, operation!(producers::remove)),
    (1, operation!(producers::ask_for_progress)),
    (8, operation!(transactions::begin)),
    (8, operation!(transactions::append)),
    (5, operation!(transactions::commit)),
    (1, operation!(transactions::abort)),
    (1, operation!(transactions::drop_one)),
    (1, operation!(transactions::abort_by_id)),
    (1, operation!(transactions::time_out)),
    (1, operation!(transactions::list)),
    (3, operation!(transactions::consume_and_commit)),
    (4, operation!(groups::commit)),
    (4, operation!(groups::consume)),
    (2, operation!(groups::reset)),
    (1, operation!(groups::delete)),
    (6, operation!(deferred::schedule)),
    (4, operation!(deferred::cancel)),
    (3, operation!(deferred::prepare)),
    (3, operation!(deferred::commit)),
    (1, operation!(deferred::abort)),
    (3, operation!(workers::submit)),
    (5, operation!(workers::work)),
    (2, operation!(workers::send_back)),
    (8, operation!(reads::partition)),
    (4, operation!(reads::keys)),
    (2, operation!(removal::delete_before)),
    (2, operation!(removal::maintain)),
    (1, operation!(copies::back_up)),
    (1, operation!(copies::look_from_outside)),
    (2, operation!(upkeep::sync)),
    (2, operation!(upkeep::checkpoint)),
    (10, operation!(upkeep::step)),
    (2, operation!(upkeep::idle)),
];

const TROUBLE: &[(u32, Operation)] = &[
    (1, operation!(upkeep::close)),
    (1, operation!(trouble::kill)),
    (1, operation!(trouble::cut_power)),
    (3, operation!(trouble::crash_soon)),
    (3, operation!(trouble::fail_soon)),
    (1, operation!(trouble::strike_recovery)),
    (1, operation!(trouble::fill_disk)),
    (3, operation!(trouble::free_disk)),
    (1, operation!(trouble::shift_wall_clock)),
];

/// Whatever went before, the log must work again, and keep what it then takes.
const ENDING: &[Operation] = &[
    operation!(trouble::calm),
    operation!(trouble::cut_power),
    operation!(topics::create),
    operation!(writes::append),
    operation!(deferred::deliver_all),
    operation!(removal::maintain),
    operation!(upkeep::close),
    operation!(trouble::cut_power),
    operation!(transactions::list),
    operation!(copies::verify),
    operation!(copies::check_last_backup),
];

pub fn run_seed(seed: u64) -> Run {
    // Some faults need a long calm before them, or a feature left alone, so each seed has its own mix.
    let mut rng = Rng::with_seed(seed);
    let mix = WORK.iter().chain(TROUBLE).map(|&(weight, operation)| (weight * [0, 1, 2, 4][rng.usize(..4)], operation));
    let mix: Vec<_> = mix.chain([(1, operation!(topics::create))]).collect();
    run_with(seed, |run| (0..OPERATIONS_PER_RUN).for_each(|_| run.perform_one_of(&mix)))
}

/// Any bytes are a script. The first seeds the computer. Each step after it seeds its own choices, so that changing,
/// adding or removing one leaves the others as they were.
pub fn run_script(script: &[u8]) -> Run {
    let (&seed, steps) = script.split_first().unwrap_or((&0, &[]));
    let weighted = WORK.iter().chain(TROUBLE).flat_map(|&(weight, operation)| vec![operation; weight as usize]);
    let operations: Vec<_> = weighted.collect();
    run_with(seed.into(), |run| {
        for &[which, high, low] in steps.as_chunks::<STEP_BYTES>().0 {
            run.rng.seed(u64::from_be_bytes([0, 0, 0, 0, 0, which, high, low]));
            // The second byte counts too, so that there may be more than 256 to choose from.
            run.perform_all(&[operations[(usize::from(u16::from_be_bytes([which, high])) * operations.len()) >> 16]]);
        }
    })
}

fn run_with(seed: u64, middle: impl FnOnce(&mut Run)) -> Run {
    let levels = [Levels::Always(Durability::Synced), Levels::Always(Durability::Buffered), Levels::Mixed];
    let mut run = Run::new(seed, levels[seed as usize % levels.len()]);
    run.perform_all(&[operation!(topics::create)]);
    middle(&mut run);
    run.perform_all(ENDING);
    run
}
