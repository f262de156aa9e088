//! The log's directory: its lock, its making, and the two copies of its checkpoint.

use crate::{
    Config, Error, Result,
    format::{
        DecodeError,
        checkpoint::{Checkpoint, JournalMark},
    },
    journal::JournalFile,
    sys::{self, BLOCK_BYTES, DirectoryLock, Disk, File, Mode, System, ignore_missing},
};
use std::path::{Path, PathBuf};

const LOCK: &str = "lock";
/// The lock file says who holds it. Its length is fixed, so that it can be rewritten on a full disk.
const HOLDER_BYTES: usize = 256;
const COPIES: [&str; 2] = ["checkpoint.0", "checkpoint.1"];
const JOURNAL: &str = "journal";
const JOURNAL_FILE: &str = "frames";
/// Made last, so a directory that has it was once a whole log.
const TOPICS: &str = "topics";

pub(super) struct Directory {
    pub disk: Disk,
    path: PathBuf,
    copies: Vec<File>,
    _lock: DirectoryLock,
}

/// The newest intact checkpoint.
pub(super) struct Found {
    pub checkpoint: Checkpoint,
    pub was_created: bool,
    /// Whether the other copy is the same.
    pub is_mirrored: bool,
    bytes: Vec<u8>,
    copy: usize,
}

impl Found {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }
}

impl Directory {
    /// Locks the directory, and makes a log in it if it has none. An existing log is not changed.
    pub fn open(system: &System, path: &Path, config: &Config) -> Result<(Self, Found)> {
        let disk = &system.disk;
        let parents = disk.create_dirs(path)?;
        let names = disk.list(path)?;
        if !names.iter().any(|name| COPIES.contains(&name.as_str())) {
            refuse_strangers(path, &names)?;
        }
        let mut directory =
            Self { disk: disk.clone(), path: path.to_owned(), copies: Vec::new(), _lock: lock(disk, path)? };
        let found = match directory.read_checkpoint() {
            Err(damage @ Error::Corrupt { .. }) => {
                let names = disk.list(path)?;
                if names.iter().any(|name| name == TOPICS) || JournalFile::was_used(disk, directory.journal())? {
                    return Err(damage);
                }
                refuse_strangers(path, &names)?;
                directory.create(system, config)?;
                Found { was_created: true, ..directory.read_checkpoint()? }
            }
            found => found?,
        };
        parents.into_iter().try_for_each(|parent| disk.sync_dir(parent))?;
        Ok((directory, found))
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join(JOURNAL).join(JOURNAL_FILE)
    }

    pub fn topics(&self) -> PathBuf {
        self.path.join(TOPICS)
    }

    /// Each step is durable before the next, so a checkpoint is never found without its journal.
    fn create(&mut self, system: &System, config: &Config) -> Result<()> {
        let (salt, journal_directory) = (system.host.random(), self.path.join(JOURNAL));
        self.disk.create_dirs(&journal_directory)?;
        let slots = JournalFile::create(&self.disk, self.journal(), salt, config.journal_bytes)?;
        self.disk.sync_dir(&journal_directory)?;
        self.disk.sync_dir(&self.path)?;
        let journal = JournalMark { salt, slots, ..JournalMark::default() };
        self.open_copies()?;
        self.store(&Checkpoint { closed: true, journal, ..Checkpoint::default() }.encode())
    }

    fn open_copies(&mut self) -> Result<()> {
        self.copies =
            COPIES.iter().map(|name| self.disk.open(self.path.join(name), Mode::Create)).collect::<Result<_>>()?;
        Ok(())
    }

    fn read_checkpoint(&self) -> Result<Found> {
        let (mut intact, mut damage) = (Vec::new(), Vec::new());
        for (copy, name) in COPIES.into_iter().enumerate() {
            let path = self.path.join(name);
            let Some(file) = ignore_missing(self.disk.open(path.clone(), Mode::Read))? else {
                damage.push(format!("{name} is missing"));
                continue;
            };
            let mut bytes = file.read_from(0, u64::MAX)?;
            match Checkpoint::decode(&bytes) {
                Ok((checkpoint, len)) => {
                    bytes.truncate(len);
                    intact.push(Found { checkpoint, was_created: false, is_mirrored: false, bytes, copy });
                }
                Err(newer @ DecodeError::NewerVersion(_)) => return Err(newer.in_file(&path, 0)),
                Err(cause) => damage.push(format!("in {name}, {cause}")),
            }
        }
        let is_mirrored = matches!(&intact[..], [first, second] if first.bytes == second.bytes);
        let newest = intact.into_iter().rev().max_by_key(|found| found.checkpoint.number);
        newest.map(|found| Found { is_mirrored, ..found }).ok_or_else(|| {
            let detail = format!("no copy of the checkpoint is intact ({}); see `skidway repair`", damage.join("; "));
            Error::corrupt(self.path.join(COPIES[0]), 0, detail)
        })
    }

    /// Makes `found` durable in both copies, as the next checkpoint assumes. A crash or a failed sync may have left
    /// either only in the page cache. The copy that has it goes first, since writing the same bytes cannot tear it.
    pub fn settle(&mut self, found: &Found) -> Result<()> {
        self.open_copies()?;
        for copy in [found.copy, 1 - found.copy].into_iter().skip(found.is_mirrored.into()) {
            write_synced(&self.copies[copy], &found.bytes)?;
        }
        // Until a checkpoint has followed it, the making of the log may have stopped anywhere.
        if found.checkpoint.number == 0 || !found.is_mirrored {
            self.disk.sync_dir(&self.path)?;
            self.disk.create_dirs(&self.topics())?;
            self.disk.sync_dir(&self.path)?;
        }
        if found.checkpoint.number == 0 {
            // An earlier attempt may have made any of them.
            self.path.ancestors().skip(1).try_for_each(|above| sync_if_allowed(&self.disk, above))?;
        }
        Ok(())
    }

    /// Makes both copies long enough for `len` bytes, so that a full disk is met before either is changed.
    pub fn reserve(&self, len: usize) -> Result<()> {
        for copy in &self.copies {
            let had = copy.len()?;
            if had < len as u64 {
                copy.write_at(&vec![0; (len + len / 4).next_multiple_of(BLOCK_BYTES) - had as usize], had)?;
            }
        }
        Ok(())
    }

    /// One copy is whole at every moment, and the journal still has all that follows the older.
    pub fn store(&self, checkpoint: &[u8]) -> Result<()> {
        self.copies.iter().try_for_each(|copy| write_synced(copy, checkpoint))
    }
}

fn write_synced(file: &File, bytes: &[u8]) -> Result<()> {
    file.write_at(bytes, 0)?;
    file.sync()
}

/// A service may own its directory and have no right to read the one above. Then it did not make the directory.
fn sync_if_allowed(disk: &Disk, directory: &Path) -> Result<()> {
    disk.sync_dir(directory)
        .or_else(|error| if error.is_io(std::io::ErrorKind::PermissionDenied) { Ok(()) } else { Err(error) })
}

/// A new log goes only where nothing else lives. Hidden files and a volume's `lost+found` do not count.
fn refuse_strangers(path: &Path, names: &[String]) -> Result<()> {
    let is_ours = |name: &str| [LOCK, JOURNAL, TOPICS].contains(&name) || COPIES.contains(&name);
    let stranger = names.iter().find(|name| !is_ours(name) && !name.starts_with('.') && *name != "lost+found");
    stranger.map_or(Ok(()), |name| Err(Error::NotALog { path: path.to_owned(), found: name.clone() }))
}

fn lock(disk: &Disk, directory: &Path) -> Result<DirectoryLock> {
    let file = disk.open(directory.join(LOCK), Mode::Create)?;
    let Some(lock) = disk.try_lock(file.path())? else {
        let written = file.read_from(0, HOLDER_BYTES as u64).unwrap_or_default();
        let holder = String::from_utf8_lossy(&written).trim().to_owned();
        let holder = if holder.is_empty() { "another process".to_owned() } else { holder };
        return Err(Error::Locked { path: directory.to_owned(), holder });
    };
    // It only improves another process's error message, so it may fail.
    let _ = file.write_at(format!("{:1$.1$}\n", sys::process_name(), HOLDER_BYTES - 1).as_bytes(), 0);
    Ok(lock)
}
