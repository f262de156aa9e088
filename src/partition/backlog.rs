//! Removes expired segments and deleted topics on a thread of its own. A file system takes most of a minute over
//! 100 GB, and appends would fail if tails and checkpoints had to wait for that.

use crate::{
    Result,
    sys::{self, Disk, Thread, sync::Mutex},
};
use std::{
    collections::{BTreeSet, VecDeque},
    io::ErrorKind::DirectoryNotEmpty,
    mem,
    path::PathBuf,
    sync::Arc,
};

/// Something whose name is never used again.
pub(super) enum Doomed {
    Segment(PathBuf),
    Topic(PathBuf),
}

#[derive(Default)]
pub(super) struct Backlog {
    shared: Arc<Mutex<Shared>>,
    /// Held while waiting for the thread, since only one can join it.
    finishing: Mutex<()>,
}

#[derive(Default)]
struct Shared {
    queue: VecDeque<Doomed>,
    thread: Option<Thread>,
    is_running: bool,
    done: Done,
}

/// What has been removed since the last look.
#[derive(Default)]
pub(super) struct Done {
    /// They are not synced.
    pub changed_directories: BTreeSet<PathBuf>,
    pub has_failed: bool,
}

impl Doomed {
    /// What stays is only wasted space, so a failure is noted and holds nothing up.
    pub fn remove(&self, disk: &Disk) -> Done {
        let (path, removed) = match self {
            Self::Segment(path) => (path, disk.remove_file(path)),
            Self::Topic(path) => {
                // A compaction that has not noticed the deletion yet may still make its last files.
                let remove = || disk.remove_tree(path);
                let is_raced =
                    |removed: &Result<()>| removed.as_ref().is_err_and(|error| error.is_io(DirectoryNotEmpty));
                (path, std::iter::repeat_with(remove).take(4).find(|removed| !is_raced(removed)).unwrap_or_else(remove))
            }
        };
        let removed = removed.inspect_err(|error| tracing::warn!(%error, "files stay until the log is next opened"));
        Done {
            changed_directories: path.parent().map(PathBuf::from).into_iter().collect(),
            has_failed: removed.is_err(),
        }
    }
}

impl Backlog {
    pub fn push(&self, disk: &Disk, doomed: Doomed) {
        let mut shared = self.shared.lock();
        shared.queue.push_back(doomed);
        if mem::replace(&mut shared.is_running, true) {
            return;
        }
        let (theirs, their_disk) = (self.shared.clone(), disk.clone());
        match sys::spawn("skidway-remove", move || work_off(&theirs, &their_disk)) {
            // The one before has found the queue empty, and does no more.
            Ok(thread) => shared.thread = Some(thread),
            Err(_) => {
                drop(shared);
                let _finishing = self.finishing.lock();
                work_off(&self.shared, disk);
            }
        }
    }

    pub fn is_running(&self) -> bool {
        self.shared.lock().is_running
    }

    /// Also gives whether more is still to be removed.
    pub fn take_done(&self) -> (Done, bool) {
        let mut shared = self.shared.lock();
        (mem::take(&mut shared.done), shared.is_running)
    }

    /// Blocks until all that was pushed so far is removed.
    pub fn finish(&self) {
        let _finishing = self.finishing.lock();
        let thread = self.shared.lock().thread.take();
        thread.into_iter().for_each(Thread::join);
    }
}

fn work_off(shared: &Mutex<Shared>, disk: &Disk) {
    let mut locked = shared.lock();
    while let Some(doomed) = locked.queue.pop_front() {
        drop(locked);
        let mut done = doomed.remove(disk);
        locked = shared.lock();
        locked.done.changed_directories.extend(done.changed_directories.pop_first());
        locked.done.has_failed |= done.has_failed;
    }
    locked.is_running = false;
}
