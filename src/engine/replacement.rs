//! Gives a log that nobody has open a new checkpoint and an empty journal, in one step as far as any crash can tell.
//!
//! The step is either copy of the checkpoint taking its name. From then until the journal takes its own, the salts
//! differ, so the log refuses to open and the next repair finds the new journal.

use super::{Remains, directory};
use crate::{
    Config, Result,
    format::{
        checkpoint::{Checkpoint, JournalMark},
        frame::Geometry,
    },
    journal::JournalFile,
    partition::Store,
    sys::{BLOCK_BYTES, Disk, Mode, System, ignore_missing},
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

const STAGED_EXTENSION: &str = "new";
/// A journal that is made for a cap gets slots of this share of it.
const SLOTS_PER_CAP: usize = 16;

fn staged_journal(directory: &Path) -> PathBuf {
    directory::journal_in(directory).with_extension(STAGED_EXTENSION)
}

/// The journal that belongs to `mark`, if it has not yet taken its name.
pub(super) fn adopted_journal(disk: &Disk, directory: &Path, mark: JournalMark) -> Result<Option<PathBuf>> {
    let path = staged_journal(directory);
    let Some(file) = ignore_missing(disk.open(path.clone(), Mode::Read))? else { return Ok(None) };
    let geometry = Geometry::decode(&file.read_from(0, BLOCK_BYTES as u64)?);
    Ok(geometry.is_ok_and(|geometry| geometry.salt == mark.salt).then_some(path))
}

impl Remains {
    /// The segments that `checkpoint` lists must be durable, under their staged names or their last. Files that it
    /// does not list are removed. The caller holds the lock.
    pub fn replace_with(&self, system: &System, directory: &Path, checkpoint: Checkpoint) -> Result<()> {
        let (disk, config) = (&system.disk, Config::default().resolve()?);
        let (staged, topics) = (staged_journal(directory), directory::topics_in(directory));
        let journal_directory = staged.parent().unwrap_or(directory);
        let name_journal = || {
            // The checkpoint's name must be durable first.
            disk.sync_dir(directory)?;
            disk.rename(&staged, &directory::journal_in(directory))?;
            disk.sync_dir(journal_directory)
        };
        if self.journal_path == staged {
            name_journal()?;
        }

        let old = self.journal.geometry;
        let cap = old.map_or(config.journal_bytes, |old| old.slot_bytes as usize * SLOTS_PER_CAP);
        let mut salt = system.host.random();
        while salt == self.checkpoint.journal.salt || old.is_some_and(|old| old.salt == salt) {
            salt = salt.wrapping_add(1);
        }
        disk.create_dirs(journal_directory)?;
        disk.create_dirs(&topics)?;
        // An earlier repair's rename may not be durable, and this one's file must not take the place of its journal.
        disk.sync_dir(journal_directory)?;
        let slots = JournalFile::create(disk, staged.clone(), salt, cap)?;
        disk.sync_dir(journal_directory)?;
        disk.sync_dir(directory)?;

        // It is not marked closed, so the next open finishes the sweep if a crash cuts it short.
        let journal = JournalMark { salt, slots, ..JournalMark::default() };
        let checkpoint = Checkpoint { number: self.checkpoint.number + 1, closed: false, journal, ..checkpoint };
        let bytes = checkpoint.encode();
        for name in directory::COPIES {
            let copy = directory.join(name);
            let file = disk.open(copy.with_extension(STAGED_EXTENSION), Mode::Create)?;
            file.set_len(0)?;
            file.write_at(&bytes, 0)?;
            file.sync()?;
            disk.rename(file.path(), &copy)?;
        }
        name_journal()?;

        let store = Store::new(system.clone(), topics, Arc::default(), &config);
        store.writer().sweep(&store, &checkpoint.topics).map(drop)
    }
}
