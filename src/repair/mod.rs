//! Makes a damaged log whole again, at the price of what the damage took.
//!
//! A plan reads everything and decides the fate of every offset. Applying it copies the damaged files aside and writes
//! new versions of segments, which one new checkpoint adopts as it would adopt compaction's.

mod aside;
mod outcomes;
mod plan;
mod report;
mod rewrite;
mod scan;

pub use report::{Loss, LossKind, Repair};

use crate::{Result, api::absolute, engine::Remains, error::contain_panic, sys::System};
use plan::Plan;
use std::path::Path;

/// Says what [`repair`] would do to a log, and what would be lost. It blocks until it has read the whole log, and
/// changes nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # skidway::Log::open(dir.path(), Default::default())?.close()?;
/// let plan = skidway::plan_repair(dir.path())?;
/// plan.losses.iter().for_each(|loss| eprintln!("{loss}"));
/// if plan.is_needed() && plan.losses.is_empty() && plan.notes.is_empty() {
///     skidway::repair(dir.path())?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Damage is not one. It fails with [`NoLog`](crate::Error::NoLog), [`NewerFormat`](crate::Error::NewerFormat),
/// [`Locked`](crate::Error::Locked) if the log is open for writing, or if a file cannot be read. The exception is
/// [`Corrupt`](crate::Error::Corrupt) if a file's name or a checkpoint claims that over 2<sup>42</sup> offsets are lost.
pub fn plan_repair(directory: impl AsRef<Path>) -> Result<Repair> {
    plan_repair_on(&System::real(), &absolute(directory.as_ref())?)
}

/// Repairs a log that nobody has open, and says what was lost. It blocks until the repair is durable. An intact log is
/// left as it is.
///
/// It keeps what is intact on both sides of damage, and copies each damaged file into `damaged/` in the log's
/// directory before it replaces it. It never hands out an offset that it knows to have been used, and never shows a
/// record of a transaction that it does not know to have committed.
///
/// # Errors
/// As [`plan_repair`], or a failure of the disk, which needs room for two copies of each damaged file. After an error
/// or a crash the log is as it was, or repaired, or refuses to open until this is called again.
pub fn repair(directory: impl AsRef<Path>) -> Result<Repair> {
    repair_on(&System::real(), &absolute(directory.as_ref())?)
}

pub(crate) fn plan_repair_on(system: &System, directory: &Path) -> Result<Repair> {
    contain_panic(|| Ok(Plan::make(&Remains::read(system, directory)?)?.report))
}

pub(crate) fn repair_on(system: &System, directory: &Path) -> Result<Repair> {
    let _lock = Remains::lock(system, directory)?;
    contain_panic(|| {
        let remains = Remains::read(system, directory)?;
        let Plan { mut report, partitions, displaced } = Plan::make(&remains)?;
        if !report.is_needed() {
            // An earlier repair may have been killed before its last sync.
            return system.disk.sync_dir(remains.journal_path.parent().unwrap_or(directory)).map(|()| report);
        }
        report.set_aside = Some(aside::set_aside(&system.disk, directory, &displaced, &report)?);
        let mut checkpoint = remains.checkpoint.clone();
        let stored = checkpoint.topics.iter_mut().flat_map(|topic| topic.all_partitions_mut());
        for ((_, stored), plan) in stored.zip(&partitions) {
            rewrite::stage(&system.disk, &remains, plan, stored)?;
        }
        remains.replace_with(system, directory, checkpoint).map(|()| report)
    })
}
