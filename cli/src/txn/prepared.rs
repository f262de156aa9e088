//! The part of `skidway txn` that is about prepared writes.

use crate::{
    directory::Directory,
    terminal::{Style, Table, fields, note, or_dash},
    units::{count, duration, milliseconds, size, time},
};
use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use skidway::PreparedInfo;
use std::time::UNIX_EPOCH;

#[derive(Args)]
pub struct Chosen {
    #[command(flatten)]
    directory: Directory,
    /// The id that the write was prepared under
    id: String,
}

impl Chosen {
    pub fn commit(self) -> Result<()> {
        let (log, id) = (self.directory.write()?, self.id);
        let receipt = log.commit_prepared(&id)?;
        if receipt.already_written {
            note(format_args!("{id:?} was already committed"));
        } else {
            note(format_args!("committed {id:?}, which appended {}", count(receipt.positions.len() as u64, "record")));
        }
        Ok(log.close()?)
    }

    pub fn abort(self) -> Result<()> {
        let log = self.directory.write()?;
        log.abort_prepared(&self.id)?;
        note(format_args!("{:?} is aborted", self.id));
        Ok(log.close()?)
    }
}

pub fn list(in_doubt: &[PreparedInfo]) -> String {
    let mut table = Table::new(&["PREPARED", "PRODUCER", ">AGE", ">RECORDS", ">DELAYED", "TOPICS"]);
    for PreparedInfo { id, producer, age, records, delayed, topics, .. } in in_doubt {
        table.row(&[id, &or_dash(producer.as_ref()), &duration(*age), records, delayed, &topics.join(", ")]);
    }
    table.to_string()
}

fn prepared_ms(info: &PreparedInfo) -> u64 {
    milliseconds(info.prepared_at.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn json(info: &PreparedInfo) -> Value {
    json!({
        "kind": "prepared",
        "id": info.id,
        "producer": info.producer,
        "age_ms": milliseconds(info.age),
        "prepared_at": prepared_ms(info),
        "records": info.records,
        "delayed": info.delayed,
        "bytes": info.bytes,
        "topics": info.topics,
    })
}

pub fn describe(info: &PreparedInfo, style: Style) -> Result<()> {
    let text = || {
        fields(&[
            ("prepared", &time(prepared_ms(info) as i64)),
            ("age", &duration(info.age)),
            ("producer", &or_dash(info.producer.as_ref())),
            ("records", &info.records),
            ("delayed", &info.delayed),
            ("size", &size(info.bytes)),
            ("topics", &info.topics.join(", ")),
        ])
    };
    style.print(|| json(info), text)
}
