//! The one order, as the model's state after each step, and how far back a crash may take it.

use super::{model::Model, view::View};

/// A number of steps from the start of the order.
pub type Place = usize;

pub struct History {
    states: Vec<Model>,
    /// What must survive a kill, because it was acknowledged or read.
    published: Place,
    /// What must survive a power cut.
    synced: Place,
}

impl History {
    pub fn new() -> Self {
        Self { states: vec![Model::default()], published: 0, synced: 0 }
    }

    pub fn end(&self) -> Place {
        self.states.len() - 1
    }

    pub fn latest(&self) -> &Model {
        &self.states[self.end()]
    }

    /// For what the log decides and the model only learns.
    pub fn latest_mut(&mut self) -> &mut Model {
        self.states.last_mut().expect("there is always a state")
    }

    pub fn push(&mut self, state: Model) {
        if state != *self.latest() {
            self.states.push(state);
        }
    }

    pub fn publish(&mut self, place: Place) {
        self.published = self.published.max(place);
    }

    pub fn sync_what_is_published(&mut self) {
        self.synced = self.published;
    }

    pub fn lose_power(&mut self) {
        self.published = self.synced;
    }

    /// The earliest state that a read can have seen, if it saw one at all.
    pub fn first_visible(&self, was_seen: impl Fn(&Model) -> bool) -> Option<Place> {
        (self.published..=self.end()).find(|&place| was_seen(&self.states[place]))
    }

    /// The states that a read can see.
    pub fn visible(&self) -> &[Model] {
        &self.states[self.published..]
    }

    /// Goes on from the prefix that a reopened log holds. Panics if it holds none, or one that is too short.
    pub fn resume_from(&mut self, view: &View) {
        let found = (0..=self.end()).rev().find(|&place| view.agrees_with(&self.states[place].recovered()));
        let (published, end) = (self.published, self.end());
        let Some(place) = found else {
            let allowed = &self.states[published..];
            panic!("the log is no prefix of the order.\nIt holds {view:?}\nThe states allowed are {allowed:?}");
        };
        assert!(place >= published, "of {end} steps, {published} were acknowledged or read, and {place} survived");
        self.states.truncate(place + 1);
        let mut recovered = self.latest().recovered();
        view.teach(&mut recovered);
        self.push(recovered);
        for (producer, (_, seen)) in self.latest_mut().producers.values_mut().zip(&view.producers) {
            producer.epoch = seen.epoch;
        }
        self.published = self.end();
    }
}
