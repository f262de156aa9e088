//! What a worker stores with a partition's offset, as its metadata, for whoever has the partition next.
//!
//! It is text: `worker`, then any of `running`, `running=OFFSET`, `watch=OFFSET`, `suspects=OFFSET` and `tried=LIST`.
//! The list has `GAP:ATTEMPTS` or `GAP:ATTEMPTS:DEATHS` for each record, a gap being counted from the record before,
//! or from the offset.

use crate::format::checkpoint::StoredOffset;
use std::{collections::BTreeMap, fmt::Write};

const PREFIX: &str = "worker";
/// Every checkpoint holds every note. The records that do not fit are those furthest from being committed.
const MAX_BYTES: usize = 3 << 10;
const MAX_TALLIES: usize = MAX_BYTES / ",1:1".len();

/// A record's attempts in its place, which leaves out those before it was set aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub attempts: u32,
    /// Those during which the process ended, while no other suspect was being handled.
    pub deaths: u32,
}

impl Tally {
    /// Counts an attempt that is never seen to end.
    pub fn count_death(&mut self) {
        *self = Self { attempts: self.attempts.saturating_add(1), deaths: self.deaths.saturating_add(1) };
    }
}

/// Which records handlers may be at work on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Running {
    #[default]
    None,
    Before(u64),
    Any,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Note {
    pub running: Running,
    /// The records before this may have been in flight when the process ended.
    pub watch_until: u64,
    /// The records before this may have ended the process.
    pub suspects_until: u64,
    /// By offset.
    pub tallies: BTreeMap<u64, Tally>,
}

impl Note {
    pub fn with_tallies<'a>(tallies: impl Iterator<Item = (&'a u64, &'a Tally)>) -> Self {
        Self { tallies: tallies.take(MAX_TALLIES).map(|(&at, &tally)| (at, tally)).collect(), ..Self::default() }
    }

    /// The metadata for `offset`, if there is anything to say. No tally is for a record before it.
    pub fn write(&self, offset: u64) -> Option<Box<str>> {
        let mut text = match self.running {
            Running::None => PREFIX.to_owned(),
            Running::Before(until) => format!("{PREFIX} running={until}"),
            Running::Any => format!("{PREFIX} running"),
        };
        for (name, until) in [("watch", self.watch_until), ("suspects", self.suspects_until)] {
            if until > offset {
                let _ = write!(text, " {name}={until}");
            }
        }
        let (mut separator, mut previous) = (" tried=", offset);
        for (&at, Tally { attempts, deaths }) in &self.tallies {
            let _ = write!(text, "{separator}{}:{attempts}", at - previous);
            if *deaths > 0 {
                let _ = write!(text, ":{deaths}");
            }
            (separator, previous) = (",", at);
            if text.len() > MAX_BYTES {
                break;
            }
        }
        (text != PREFIX).then(|| text.into())
    }

    /// Metadata that a consumer stored for its own ends is no note.
    pub fn read(stored: &StoredOffset) -> Option<Self> {
        let (mut words, mut note) = (stored.metadata.as_ref()?.split(' '), Self::default());
        words.next().filter(|&first| first == PREFIX)?;
        for word in words {
            match word.split_once('=') {
                None if word == "running" => note.running = Running::Any,
                Some(("running", until)) => note.running = Running::Before(until.parse().ok()?),
                Some(("watch", until)) => note.watch_until = until.parse().ok()?,
                Some(("suspects", until)) => note.suspects_until = until.parse().ok()?,
                Some(("tried", list)) => note.tallies = read_tallies(stored.offset, list)?,
                _ => return None,
            }
        }
        Some(note)
    }
}

fn read_tallies(mut offset: u64, list: &str) -> Option<BTreeMap<u64, Tally>> {
    let read_one = |item: &str| {
        let mut numbers = item.split(':');
        offset = offset.checked_add(numbers.next()?.parse().ok()?)?;
        let (attempts, deaths) = (numbers.next()?.parse().ok()?, numbers.next().unwrap_or("0").parse().ok()?);
        Some((offset, Tally { attempts, deaths }))
    };
    list.split(',').map(read_one).collect()
}
