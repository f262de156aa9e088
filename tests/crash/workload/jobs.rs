//! A worker's queue, apart from the other topics: what it should hold, and what a log shows of it.

use skidway::{Error, Log, Result, Start};
use std::{collections::BTreeSet, time::Duration};

/// The name of the group and of its topic, and the start of its other topics' names.
pub const JOBS: &str = "jobs";
pub const DONE: &str = "jobs.done";

/// A job is known by its offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs {
    pub submitted: u64,
    /// The group's offset.
    pub next: u64,
    pub redeliveries: BTreeSet<u64>,
    pub done: Vec<u64>,
    /// Those that have not been sent back.
    pub dead: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub struct JobsView {
    submitted: u64,
    next: u64,
    redeliveries: u64,
    done: Vec<u64>,
    dead: Vec<u64>,
}

impl JobsView {
    pub fn read(log: &Log) -> Result<Self> {
        let (next, redeliveries) = match log.describe_group(JOBS) {
            Err(Error::UnknownGroup { .. }) => (None, 0),
            group => group.map(|group| (group.partitions.first().and_then(|at| at.committed), group.redeliveries))?,
        };
        let dead = log.dead_letters(JOBS)?.map(|letter| Ok(letter?.position.offset)).collect::<Result<_>>()?;
        let (submitted, done) = (numbers_in(log, JOBS)?.len() as u64, numbers_in(log, DONE)?);
        Ok(Self { submitted, next: next.unwrap_or(0), redeliveries, done, dead })
    }

    pub fn agrees_with(&self, jobs: &Jobs) -> bool {
        let Jobs { submitted, next, redeliveries, done, dead } = jobs.clone();
        *self == Self { submitted, next, redeliveries: redeliveries.len() as u64, done, dead }
    }
}

pub fn number_in(value: Option<&[u8]>) -> u64 {
    u64::from_be_bytes(*value.and_then(<[u8]>::first_chunk).expect("a job's value starts with its number"))
}

fn numbers_in(log: &Log, topic: &str) -> Result<Vec<u64>> {
    let (mut reader, mut numbers) = match log.topic(topic) {
        Err(Error::UnknownTopic { .. }) => return Ok(Vec::new()),
        topic => (topic?.reader(0, Start::Earliest)?, Vec::new()),
    };
    loop {
        let records = reader.poll(Duration::ZERO)?;
        if records.is_empty() {
            return Ok(numbers);
        }
        numbers.extend(records.iter().map(|record| number_in(record.value())));
    }
}
