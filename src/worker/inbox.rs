//! How the rest of the program gets a dispatcher's attention.

use crate::{format::PartitionId, sys::sync::Mutex};
use std::{
    mem,
    sync::Arc,
    task::{Poll, Wake, Waker},
};

/// How soon a lane wants its dispatcher to commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    #[default]
    None,
    /// It has work to go on with, so the commit can wait for company.
    Soon,
    Now,
}

/// As a waker, it asks for another turn. That is kept here, because a wait for a sync uses up a thread's wake-ups.
#[derive(Default)]
pub(super) struct Inbox(Mutex<Mail>);

#[derive(Default)]
pub(super) struct Mail {
    pub changed: Vec<PartitionId>,
    pub urgency: Urgency,
    is_rung: bool,
    sleeper: Option<Waker>,
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.ring(|_| {});
    }
}

impl Inbox {
    pub fn report(&self, lane: PartitionId, urgency: Urgency) {
        self.ring(|mail| {
            mail.changed.push(lane);
            mail.urgency = mail.urgency.max(urgency);
        });
    }

    fn ring(&self, post: impl FnOnce(&mut Mail)) {
        let mut mail = self.0.lock();
        post(&mut mail);
        mail.is_rung = true;
        let sleeper = mail.sleeper.take();
        drop(mail);
        sleeper.into_iter().for_each(Waker::wake);
    }

    pub fn take(&self) -> Mail {
        mem::take(&mut self.0.lock())
    }

    /// Ready if anything has come since the mail was last taken.
    pub fn poll(&self, sleeper: &Waker) -> Poll<()> {
        let mut mail = self.0.lock();
        if mail.is_rung {
            return Poll::Ready(());
        }
        mail.sleeper = Some(sleeper.clone());
        Poll::Pending
    }
}
