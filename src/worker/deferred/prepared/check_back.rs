//! The job that asks the application about writes that have been in doubt for too long. It has a thread of its own,
//! and holds no lock while it asks.

use super::{Preparations, ledger::Ledger};
use crate::{
    Error, Result,
    config::Decision,
    engine::{Engine, Job, Patience},
    error::contain_panic,
    format::batch::Outcome,
    worker::deferred::{RETRY_AFTER, lock_for},
};
use std::sync::Arc;

/// A round looks at every write in doubt, so there are at most this many rounds in a timeout.
const ROUNDS_PER_TIMEOUT: u32 = 16;

pub(super) fn start(engine: &Arc<Engine>) -> Result<()> {
    if engine.config.check_back.is_some() { engine.start_job(Job::CheckBack, step) } else { Ok(()) }
}

/// Some writes were in doubt when the log was opened.
pub(super) fn resume(engine: &Arc<Engine>) -> Result<()> {
    if engine.config.check_back.is_none() {
        tracing::warn!("prepared writes are in doubt, and there is no check-back; Log::prepared lists them");
        return Ok(());
    }
    start(engine).map(|()| engine.alarm(Job::CheckBack).ring())
}

/// A write was prepared just now.
pub(super) fn ask_later(engine: &Engine) {
    if engine.config.check_back.is_some() {
        engine.alarm(Job::CheckBack).set(engine.host.now() + engine.config.check_back_after);
    }
}

fn step(engine: &Arc<Engine>) -> Result<()> {
    match round(engine) {
        Err(error) if !engine.journal.has_ended() && !matches!(error, Error::Closed | Error::Internal { .. }) => {
            tracing::error!(%error, "prepared writes cannot be checked back, and will be tried again");
            engine.note_background_failure();
            ask_later(engine);
            Ok(())
        }
        done => done,
    }
}

fn round(engine: &Arc<Engine>) -> Result<()> {
    let (now, timeout) = (engine.host.now(), engine.config.check_back_after);
    let overdue = with_ledger(engine, |ledger, _| {
        let overdue = ledger.in_doubt().filter(|write| write.ask_at <= now);
        overdue.map(|write| (write.id.clone(), write.generation)).collect::<Vec<_>>()
    })?;
    // The application must not hear of a write that a crash could take back.
    engine.inspect(|_| Ok(()))?;
    for (id, generation) in overdue.unwrap_or_default() {
        ask(engine, &id, generation)?;
    }
    if let Some(Some(next)) = with_ledger(engine, |ledger, _| ledger.in_doubt().map(|write| write.ask_at).min())? {
        let soonest = engine.host.now() + (timeout / ROUNDS_PER_TIMEOUT).min(RETRY_AFTER);
        engine.alarm(Job::CheckBack).set(next.max(soonest));
    }
    Ok(())
}

fn ask(engine: &Arc<Engine>, id: &str, generation: u64) -> Result<()> {
    engine.check_open()?;
    // The application may decide it at any time, and even prepare another under its id.
    let is_in_doubt = |ledger: &Ledger| ledger.find(id).is_some_and(|write| write.generation == generation);
    let (Some(check_back), Some(true)) =
        (&engine.config.check_back, with_ledger(engine, |ledger, _| is_in_doubt(ledger))?)
    else {
        return Ok(());
    };
    let outcome = match contain_panic(|| Ok(check_back.ask(id))) {
        Ok(Decision::Commit) => Some(Outcome::Commit),
        Ok(Decision::Abort) => Some(Outcome::Abort),
        Ok(Decision::Unknown) => None,
        Err(panic) => {
            tracing::error!(id, %panic, "the check-back panicked, and will be asked again");
            engine.note_background_failure();
            None
        }
    };
    engine.check_open()?;
    let decided = with_ledger(engine, |ledger, patience| {
        if !is_in_doubt(ledger) {
            return None;
        }
        let mut again = engine.host.now() + engine.config.check_back_after;
        let decided = outcome.map(|outcome| ledger.decide(engine, id, outcome, patience));
        if let Some(Err(error)) = &decided {
            tracing::warn!(id, %error, "the check-back's decision cannot be stored yet");
            again = again.min(engine.host.now() + 4 * RETRY_AFTER);
        }
        ledger.find_mut(id).into_iter().for_each(|write| write.ask_at = again);
        decided?.ok()?
    })?;
    decided.flatten().map_or(Ok(()), |(ticket, _)| engine.journal.sync_to(ticket))
}

/// Gives `None`, and has the job run again, if the ledger is in use by the very wait that runs this job.
fn with_ledger<T>(engine: &Engine, work: impl FnOnce(&mut Ledger, Patience) -> T) -> Result<Option<T>> {
    let preparations = engine.layer::<Preparations>();
    let Some((mut slot, patience)) = lock_for(Job::CheckBack, engine, &preparations.0) else { return Ok(None) };
    Ok(Ledger::loaded(&mut slot, engine)?.map(|ledger| work(ledger, patience)))
}
