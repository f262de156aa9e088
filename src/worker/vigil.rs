//! Finding the record that ends the process, with no sync for each record while none does.
//!
//! A record runs only once a durable [note](super::note) covers it, and a clean stop withdraws the note. One that is
//! still there when a partition is taken means that the process died:
//!
//! | The note said | Then |
//! |---|---|
//! | any record may be running | what was in flight runs under *watch*: a few records to each note |
//! | those before an offset may be | they are *suspects*, and each has a *trial*: it runs alone, with its death noted first |
//!
//! Only a death in a trial counts against a record.

use super::{
    inbox::{Inbox, Urgency},
    lane::{Lane, Work},
    note::{Note, Running},
    window::Place,
};
use crate::{
    format::{Map, PartitionId},
    sys::sync::Mutex,
};
use std::sync::Arc;

/// A watch lets more records run at once as they prove quick, up to this many, which could all become suspects.
const MAX_STRIDE: u64 = 128;

/// What a note lets a lane do, once it is durable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permit {
    /// No more than it may already.
    Same,
    Before(Place),
    /// One attempt at its first record.
    Trial,
}

pub(super) struct Vigil {
    /// As of the last commit.
    running: Running,
    suspects_until: u64,
    /// The watch ends at this offset or this place, whichever comes first.
    watch_until: (u64, Place),
    min_stride: u64,
    court: Arc<Court>,
    seat: Option<Seat>,
    /// No trial may begin, since nobody would run it.
    pub is_adjourned: bool,
}

impl Vigil {
    /// Takes over from a partition's last owner, who had no more than `window` records in flight, all before `end`.
    pub fn after(note: &Note, end: u64, window: usize, min_stride: usize, court: Arc<Court>) -> Self {
        let (watch_until, suspects_until) = match note.running {
            Running::None => (note.watch_until, note.suspects_until),
            Running::Before(until) => (end, until.max(note.suspects_until)),
            Running::Any => (end, note.suspects_until),
        };
        let (watch_until, min_stride) = ((watch_until, window as Place), min_stride as u64);
        Self { running: Running::None, suspects_until, watch_until, min_stride, court, seat: None, is_adjourned: false }
    }

    pub fn has_suspects(&self) -> bool {
        self.suspects_until > 0
    }

    /// The note and the permit for a commit at `offset`, after which the lane's first record is at `first`.
    pub fn plan(&mut self, lane: &Lane, work: &Work, first: Place, offset: u64) -> (Note, Permit) {
        let is_watched = offset < self.watch_until.0 && first < self.watch_until.1;
        let (running, permit) = if first == work.window.end || work.halt.is_some() || work.is_on_trial {
            (self.running, Permit::Same)
        } else if offset < self.suspects_until {
            let is_ready = !self.is_adjourned && work.schedule.next() == Some(first);
            if is_ready && self.seat.is_none() {
                self.seat = self.court.take_seat(lane);
            }
            (self.running, if is_ready && self.seat.is_some() { Permit::Trial } else { Permit::Same })
        } else if !is_watched {
            (Running::Any, Permit::Before(Place::MAX))
        } else if self.court.is_in_session(lane) {
            // These may end the process too, and the record on trial would get the blame.
            (self.running, Permit::Same)
        } else {
            let stride = self.min_stride + (2 * (first - work.window.start)).min(MAX_STRIDE);
            let until = (first + stride).clamp(work.permit, work.window.end);
            (work.window.offset(until).map_or(Running::Any, Running::Before), Permit::Before(until))
        };
        let mut note = Note::with_tallies(work.tallies.range(offset..));
        if permit == Permit::Trial || work.is_on_trial {
            note.tallies.entry(offset).or_default().count_death();
        }
        note.running = running;
        note.watch_until = if is_watched { self.watch_until.0 } else { 0 };
        note.suspects_until = if offset < self.suspects_until { self.suspects_until } else { 0 };
        (note, permit)
    }

    /// The note is durable.
    pub fn confirm(&mut self, note: &Note, has_trial: bool) {
        (self.running, self.suspects_until) = (note.running, note.suspects_until);
        self.seat.take_if(|_| !has_trial);
    }
}

/// A log has one, for the workers of all its groups, so that one record at a time is on trial.
#[derive(Default)]
pub(super) struct Court(Mutex<Session>);

#[derive(Default)]
struct Session {
    is_open: bool,
    /// Each lane, known by its inbox's address and its partition.
    waiting: Map<(usize, PartitionId), Arc<Inbox>>,
}

struct Seat(Arc<Court>);

impl Court {
    /// If it fails, the lane hears when to ask again.
    fn take_seat(self: &Arc<Self>, lane: &Lane) -> Option<Seat> {
        let mut session = self.0.lock();
        (!session.keeps_waiting(lane)).then(|| {
            session.is_open = true;
            Seat(self.clone())
        })
    }

    /// If it is, the lane hears when it is over.
    fn is_in_session(&self, lane: &Lane) -> bool {
        self.0.lock().keeps_waiting(lane)
    }
}

impl Session {
    fn keeps_waiting(&mut self, lane: &Lane) -> bool {
        if self.is_open {
            self.waiting.insert((Arc::as_ptr(&lane.inbox).addr(), lane.id), lane.inbox.clone());
        }
        self.is_open
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let ended = std::mem::take(&mut *self.0.0.lock());
        ended.waiting.into_iter().for_each(|((_, lane), inbox)| inbox.report(lane, Urgency::Now));
    }
}
