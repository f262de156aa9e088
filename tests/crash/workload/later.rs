//! The model of delayed records and prepared writes, and what can be seen of them in a log.
//!
//! The log chooses when to deliver, so delayed records go to a topic that the rest of the model leaves out. The batch
//! that schedules one also appends a receipt there, which shows how far a reopened log has come.

use super::model::{Append, Outcome};
use skidway::{DelayedId, Error, Log, Record, Result, Start, Topic};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, UNIX_EPOCH},
};

pub const REMINDERS: &str = "reminders";
pub const DELIVERED: u32 = 0;
pub const RECEIPTS: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Later {
    /// All that were ever scheduled, by serial number.
    pub reminders: BTreeMap<u32, (DelayedId, Fate)>,
    pub in_doubt: BTreeMap<String, Prepared>,
    pub decided: BTreeMap<String, Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It may have been delivered by now.
    Scheduled,
    /// The log has said so.
    Delivered,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    pub appends: Vec<Append>,
    pub reminders: Vec<(u32, DelayedId)>,
}

impl Later {
    pub fn schedule(&mut self, reminders: &[(u32, DelayedId)]) {
        self.reminders.extend(reminders.iter().map(|&(serial, id)| (serial, (id, Fate::Scheduled))));
    }

    pub fn holds(&self, topic: &str) -> bool {
        self.in_doubt.values().flat_map(|write| &write.appends).any(|append| append.topic.name == topic)
    }
}

#[derive(Debug, Default)]
pub struct LaterView {
    pub pending: u64,
    /// In order, with the time of each delivery.
    pub delivered: Vec<(u32, i64)>,
    receipts: BTreeSet<u32>,
    in_doubt: BTreeSet<String>,
}

impl LaterView {
    pub fn read(log: &Log) -> Result<Self> {
        let in_doubt = log.prepared()?.into_iter().map(|write| write.id).collect();
        let delayed = log.delayed()?;
        assert_eq!(delayed.undeliverable, 0);
        let topic = match log.topic(REMINDERS) {
            Err(Error::UnknownTopic { .. }) => return Ok(Self { in_doubt, ..Self::default() }),
            topic => topic?,
        };
        let receipts = serials_in(&topic, RECEIPTS)?.into_iter().map(|(serial, _)| serial).collect();
        Ok(Self { pending: delayed.pending, delivered: serials_in(&topic, DELIVERED)?, receipts, in_doubt })
    }

    pub fn agrees_with(&self, model: &Later) -> bool {
        let delivered: BTreeMap<_, _> = self.delivered.iter().copied().collect();
        let is_allowed = |(serial, &(id, fate)): (&u32, &(DelayedId, Fate))| match delivered.get(serial) {
            Some(&at_ms) => fate != Fate::Cancelled && UNIX_EPOCH + Duration::from_millis(at_ms as u64) >= id.due(),
            None => fate != Fate::Delivered,
        };
        let kept = model.reminders.values().filter(|(_, fate)| *fate != Fate::Cancelled).count();
        delivered.len() == self.delivered.len()
            && delivered.keys().all(|serial| self.receipts.contains(serial))
            && self.receipts.iter().eq(model.reminders.keys())
            && model.reminders.iter().all(is_allowed)
            && self.pending as usize + delivered.len() == kept
            && self.in_doubt.iter().eq(model.in_doubt.keys())
    }
}

pub fn reminder(serial: u32, partition: u32, filler_bytes: usize) -> Record<'static> {
    Record::new(vec![serial as u8; filler_bytes]).key(serial.to_be_bytes()).partition(partition)
}

fn serials_in(topic: &Topic, partition: u32) -> Result<Vec<(u32, i64)>> {
    let (mut reader, mut found) = (topic.reader(partition, Start::Earliest)?, Vec::new());
    loop {
        let records = reader.poll(Duration::ZERO)?;
        if records.is_empty() {
            return Ok(found);
        }
        for record in &records {
            let serial = u32::from_be_bytes(record.key().and_then(|key| key.try_into().ok()).expect("it has a serial"));
            assert!(record.value().is_some_and(|value| value.iter().all(|&byte| byte == serial as u8)));
            found.push((serial, record.timestamp()));
        }
    }
}
