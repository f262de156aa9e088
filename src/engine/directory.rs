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
/// An empty file that the writer locks once it has recovered. Readers test this lock, so they never keep a writer from
/// taking the other.
pub(super) const LIVE: &str = "live";
pub(super) const STATUS: &str = "status";
/// The start of a checkpoint, with its checksum.
const HEAD_BYTES: usize = 32;
pub(super) const COPIES: [&str; 2] = ["checkpoint.0", "checkpoint.1"];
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
        disk.create_dirs(path)?;
        let names = disk.list(path)?;
        if !names.iter().any(|name| COPIES.contains(&name.as_str())) {
            refuse_strangers(path, &names)?;
        }
        let mut directory =
            Self { disk: disk.clone(), path: path.to_owned(), copies: Vec::new(), _lock: lock(disk, path)? };
        let found = match read_checkpoint(disk, path) {
            Err(damage @ Error::Corrupt { .. }) => {
                let names = disk.list(path)?;
                if names.iter().any(|name| name == TOPICS) || JournalFile::was_used(disk, directory.journal())? {
                    return Err(damage);
                }
                refuse_strangers(path, &names)?;
                directory.create(system, config)?;
                Found { was_created: true, ..read_checkpoint(disk, path)? }
            }
            found => found?,
        };
        Ok((directory, found))
    }

    pub fn journal(&self) -> PathBuf {
        journal_in(&self.path)
    }

    pub fn topics(&self) -> PathBuf {
        topics_in(&self.path)
    }

    fn create(&mut self, system: &System, config: &Config) -> Result<()> {
        let journal = create_journal(system, &self.path, config)?;
        self.open_copies()?;
        self.store(&Checkpoint { closed: true, journal, ..Checkpoint::default() }.encode())
    }

    /// Makes a closed log of a directory whose segments are in place and durable. It opens only once all is there.
    pub fn complete(system: &System, path: &Path, checkpoint: Checkpoint) -> Result<()> {
        let journal = create_journal(system, path, &Config::default())?;
        let bytes = Checkpoint { number: 1, closed: true, journal, ..checkpoint }.encode();
        for name in COPIES {
            write_synced(&system.disk.open(path.join(name), Mode::Create)?, &bytes)?;
        }
        system.disk.sync_dir(path)
    }

    fn open_copies(&mut self) -> Result<()> {
        self.copies =
            COPIES.iter().map(|name| self.disk.open(self.path.join(name), Mode::Create)).collect::<Result<_>>()?;
        Ok(())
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
            self.disk.sync_dirs_above(&self.path)?;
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

pub(super) fn journal_in(directory: &Path) -> PathBuf {
    directory.join(JOURNAL).join(JOURNAL_FILE)
}

pub(super) fn topics_in(directory: &Path) -> PathBuf {
    directory.join(TOPICS)
}

pub(super) fn holds_log(disk: &Disk, directory: &Path) -> Result<bool> {
    let names = ignore_missing(disk.list(directory))?.unwrap_or_default();
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    Ok(has(TOPICS) && has(JOURNAL) || COPIES.into_iter().any(has))
}

/// The size of the journal and the checkpoints, as far as it can be told.
pub(super) fn fixed_bytes(disk: &Disk, directory: &Path) -> u64 {
    let paths = COPIES.map(|name| directory.join(name)).into_iter().chain([journal_in(directory)]);
    paths.filter_map(|path| disk.open(path, Mode::Read).ok()?.len().ok()).sum()
}

/// It is durable on return, so a checkpoint is never found without its journal.
fn create_journal(System { disk, host }: &System, directory: &Path, config: &Config) -> Result<JournalMark> {
    let (salt, journal_directory) = (host.random(), directory.join(JOURNAL));
    disk.create_dirs(&journal_directory)?;
    let slots = JournalFile::create(disk, journal_in(directory), salt, config.journal_bytes)?;
    // A later open may find the disk too full to make it.
    drop(disk.open(directory.join(LIVE), Mode::Create)?);
    disk.sync_dir(&journal_directory)?;
    disk.sync_dir(directory)?;
    Ok(JournalMark { salt, slots, ..JournalMark::default() })
}

/// The inner error says what is wrong with the copy.
fn read_copy(disk: &Disk, directory: &Path, copy: usize) -> Result<Result<Found, String>> {
    let path = directory.join(COPIES[copy]);
    let Some(file) = ignore_missing(disk.open(path.clone(), Mode::Read))? else {
        return Ok(Err(format!("{} is missing", COPIES[copy])));
    };
    let mut bytes = file.read_from(0, u64::MAX)?;
    match Checkpoint::decode(&bytes) {
        Ok((checkpoint, len)) => {
            bytes.truncate(len);
            Ok(Ok(Found { checkpoint, was_created: false, is_mirrored: false, bytes, copy }))
        }
        Err(newer @ DecodeError::NewerVersion(_)) => Err(newer.in_file(&path, 0)),
        Err(cause) => Ok(Err(format!("in {}, {cause}", COPIES[copy]))),
    }
}

pub(super) fn read_checkpoint(disk: &Disk, directory: &Path) -> Result<Found> {
    let (mut intact, mut damage) = (Vec::new(), Vec::new());
    for copy in 0..COPIES.len() {
        match read_copy(disk, directory, copy)? {
            Ok(found) => intact.push(found),
            Err(detail) => damage.push(detail),
        }
    }
    let is_mirrored = matches!(&intact[..], [first, second] if first.bytes == second.bytes);
    let newest = intact.into_iter().rev().max_by_key(|found| found.checkpoint.number);
    newest.map(|found| Found { is_mirrored, ..found }).ok_or_else(|| {
        let detail = format!("no copy of the checkpoint is intact ({}); see `skidway repair`", damage.join("; "));
        Error::corrupt(directory.join(COPIES[0]), 0, detail)
    })
}

pub(super) fn damaged_copies(disk: &Disk, directory: &Path) -> Result<Vec<Error>> {
    let mut damage = Vec::new();
    for (copy, name) in COPIES.into_iter().enumerate() {
        damage.extend(read_copy(disk, directory, copy)?.err().map(|why| Error::corrupt(directory.join(name), 0, why)));
    }
    Ok(damage)
}

/// Tells cheaply whether another process has begun to store a checkpoint since one was read.
pub(super) struct Heads {
    seen: Vec<Vec<u8>>,
    /// The start of the one that was read. The second copy may be about to get it.
    taken: Vec<u8>,
}

impl Heads {
    pub fn with_checkpoint(disk: &Disk, directory: &Path) -> Result<(Found, Self)> {
        let (seen, found) = (Self::read(disk, directory)?, read_checkpoint(disk, directory)?);
        let taken = found.bytes.iter().copied().take(HEAD_BYTES).collect();
        Ok((found, Self { seen, taken }))
    }

    pub fn have_changed(&self, disk: &Disk, directory: &Path) -> Result<bool> {
        Ok(Self::read(disk, directory)?.iter().zip(&self.seen).any(|(now, seen)| now != seen && *now != self.taken))
    }

    fn read(disk: &Disk, directory: &Path) -> Result<Vec<Vec<u8>>> {
        let head = |name| disk.open(directory.join(name), Mode::Read)?.read_from(0, HEAD_BYTES as u64);
        COPIES.into_iter().map(|name| Ok(ignore_missing(head(name))?.unwrap_or_default())).collect()
    }
}

/// Who last took the directory's lock.
pub(super) fn holder(disk: &Disk, directory: &Path) -> String {
    let written = disk.open(directory.join(LOCK), Mode::Read).and_then(|file| file.read_from(0, HOLDER_BYTES as u64));
    let holder = String::from_utf8_lossy(&written.unwrap_or_default()).trim().to_owned();
    if holder.is_empty() { "another process".to_owned() } else { holder }
}

fn write_synced(file: &File, bytes: &[u8]) -> Result<()> {
    file.write_at(bytes, 0)?;
    file.sync()
}

/// A new log goes only where nothing else lives. Hidden files and a volume's `lost+found` do not count.
fn refuse_strangers(path: &Path, names: &[String]) -> Result<()> {
    let is_ours = |name: &str| [LOCK, LIVE, STATUS, JOURNAL, TOPICS].contains(&name) || COPIES.contains(&name);
    let stranger = names.iter().find(|name| !is_ours(name) && !name.starts_with('.') && *name != "lost+found");
    stranger.map_or(Ok(()), |name| Err(Error::NotALog { path: path.to_owned(), found: name.clone() }))
}

pub(super) fn lock(disk: &Disk, directory: &Path) -> Result<DirectoryLock> {
    let file = disk.open(directory.join(LOCK), Mode::Create)?;
    let Some(lock) = disk.try_lock(file.path())? else {
        return Err(Error::Locked { path: directory.to_owned(), holder: holder(disk, directory) });
    };
    // It only improves another process's error message, so it may fail.
    let _ = file.write_at(format!("{:1$.1$}\n", sys::process_name(), HOLDER_BYTES - 1).as_bytes(), 0);
    Ok(lock)
}
