//! A log's counters at one moment.

use crate::group;
use anyhow::Result;
use skidway::{GroupInfo, Log, Metrics};
use std::time::Instant;

pub struct Sample {
    pub at: Instant,
    /// The process that has the log open for writing.
    pub writer: Option<String>,
    pub metrics: Metrics,
    pub groups: Vec<GroupInfo>,
}

impl Sample {
    pub fn take(log: &Log) -> Result<Self> {
        Ok(Self {
            metrics: log.metrics()?,
            at: Instant::now(),
            writer: log.writer()?,
            groups: group::describe_all(log)?,
        })
    }
}
