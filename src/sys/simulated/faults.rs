//! What can go wrong, and at which call.

use std::path::Path;

/// A kind of call to the simulated disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Call {
    /// Opening or making a file.
    Open,
    /// Making a directory.
    CreateDirectory,
    /// Listing a directory.
    List,
    /// Removing a file, or a directory with all that it holds.
    Remove,
    /// Renaming a file.
    Rename,
    /// Giving a file a second name.
    Link,
    /// Taking the lock on a log.
    Lock,
    /// Reading from a file.
    Read,
    /// Asking for a file's length.
    Measure,
    /// Writing to a file.
    Write,
    /// Copying into a mapped file. A crash can interrupt it, but it cannot fail.
    MappedWrite,
    /// Changing a file's length, or allocating space for it.
    Resize,
    /// Syncing a file, a directory or the whole disk.
    Sync,
}

/// What happens to a call instead of its success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails with an I/O error. A write may have stored a first part of its bytes. A sync drops some or all of the
    /// sectors that it should have written, which reads still show until the power is cut.
    Error,
    /// As `Error`, but it says that the disk is full. Only calls that can need space fail so.
    DiskFull,
    /// The process dies in the middle of it, as by [`Simulation::kill`](crate::sim::Simulation::kill).
    Kill,
    /// The power goes in the middle of it, as by [`Simulation::cut_power`](crate::sim::Simulation::cut_power).
    PowerCut,
    /// It does nothing, and panics as a bug would. The panic hook is not called.
    Panic,
}

impl Fault {
    pub(super) fn can_strike(self, call: Call) -> bool {
        match self {
            Self::Error => call != Call::MappedWrite,
            Self::DiskFull => matches!(call, Call::CreateDirectory | Call::Write | Call::Resize | Call::Sync),
            Self::Kill | Self::PowerCut | Self::Panic => true,
        }
    }
}

/// Picks out calls that are yet to be made.
///
/// ```
/// use skidway::sim::{Call, Calls};
///
/// let third_sync_of_a_segment = Calls::of(Call::Sync).on(".log").after(2);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Calls {
    kind: Option<Call>,
    path_part: String,
    to_skip: u64,
    to_take: Option<u64>,
}

impl Calls {
    /// Calls of every kind.
    pub fn any() -> Self {
        Self::default()
    }

    /// Calls of one kind.
    pub fn of(kind: Call) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    /// Only those whose path contains `part`.
    pub fn on(self, part: impl Into<String>) -> Self {
        Self { path_part: part.into(), ..self }
    }

    /// Leaves out the first `count` of them.
    pub fn after(self, count: u64) -> Self {
        Self { to_skip: count, ..self }
    }

    /// Leaves out all but the first `count` of those that are left.
    pub fn first(self, count: u64) -> Self {
        Self { to_take: Some(count), ..self }
    }

    /// Counts a call, and gives whether it is one of these.
    pub(super) fn see(&mut self, call: Call, path: &Path) -> bool {
        let is_of_kind = self.kind.is_none_or(|kind| kind == call);
        let matches = is_of_kind && (self.path_part.is_empty() || path.to_string_lossy().contains(&self.path_part));
        let count_down = |count: &mut u64| count.checked_sub(1).map(|left| *count = left).is_some();
        matches && !count_down(&mut self.to_skip) && self.to_take.as_mut().is_none_or(count_down)
    }
}
