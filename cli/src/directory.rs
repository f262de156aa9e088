//! The three ways in which a command opens a log.

use crate::{terminal::note, units::count};
use anyhow::Result;
use clap::{Args, ValueHint};
use skidway::{Config, Error, Log};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(Args)]
pub struct Directory {
    /// The log's directory
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub path: PathBuf,
}

impl Directory {
    /// Takes no lock and changes nothing, so it works beside a running program.
    pub fn read(&self) -> Result<Log> {
        Ok(Log::open_read_only(&self.path)?)
    }

    /// Locks a log that exists. A mistyped path must not become a new one.
    pub fn write(&self) -> Result<Log> {
        match Log::open_read_only(&self.path).err() {
            Some(missing @ Error::NoLog { .. }) => Err(missing.into()),
            _ => self.open(),
        }
    }

    /// Does `work` on the log, making one if there is none. A log made for work that fails is removed again.
    pub fn write_or_create<T>(&self, work: impl FnOnce(&Log) -> skidway::Result<T>) -> Result<T> {
        let (_made, before) = (Missing::directories(&self.path), entries(&self.path));
        let log = self.open()?;
        let outcome = work(&log);
        let is_unused = log.recovery().created && log.topics().is_ok_and(|topics| topics.is_empty());
        let closed = log.close();
        if outcome.is_err() && is_unused {
            for path in entries(&self.path).iter().filter(|path| !before.contains(path)) {
                // What cannot be removed is part of an empty log, and the first error matters more.
                let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            }
        }
        Ok(outcome.and_then(|done| closed.map(|()| done))?)
    }

    fn open(&self) -> Result<Log> {
        let log = Log::open(&self.path, Config::default())?;
        let recovery = log.recovery();
        if !recovery.clean {
            note(format_args!(
                "the log had not been closed: recovery replayed {}, aborted {} and cut {} of an unfinished write",
                count(recovery.entries_replayed, "write"),
                count(recovery.transactions_aborted, "transaction"),
                count(recovery.torn_bytes, "byte"),
            ));
        }
        Ok(log)
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The directories of a path that do not exist yet. Dropping this removes those that were made and are empty.
pub struct Missing<'a>(Vec<&'a Path>);

impl<'a> Missing<'a> {
    pub fn directories(path: &'a Path) -> Self {
        Self(path.ancestors().take_while(|directory| !directory.exists()).collect())
    }
}

impl Drop for Missing<'_> {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}
