//! `skidway txn`.

use crate::{
    directory::Directory,
    terminal::{Style, Table, fields, or_dash},
    units::{duration, milliseconds},
};
use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use skidway::{Error, Log, PartitionInfo, TransactionInfo};
use std::time::Duration;

#[derive(Subcommand)]
#[command(after_help = "Examples:\n  skidway txn list ./log\n  skidway txn describe ./log 42")]
pub enum TxnCommand {
    /// List the open transactions, oldest first
    List {
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        style: Style,
    },
    /// Show the partitions of an open transaction, and how far it holds their readers back
    Describe {
        #[command(flatten)]
        directory: Directory,
        /// The transaction, as `txn list` gives it
        id: u64,
        #[command(flatten)]
        style: Style,
    },
}

impl TxnCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List { directory, style } => {
                let open = directory.read()?.transactions()?;
                style.print(|| open.iter().map(summary_json).collect(), || list(&open))
            }
            Self::Describe { directory, id, style } => describe(&directory.read()?, id, style),
        }
    }
}

/// Another process sees a new transaction a moment before its writer has reported the details.
fn timeout(info: &TransactionInfo) -> Option<Duration> {
    Some(info.timeout).filter(|timeout| !timeout.is_zero())
}

fn list(open: &[TransactionInfo]) -> String {
    let mut table = Table::new(&[">ID", "PRODUCER", ">AGE", ">TIMEOUT", ">PARTITIONS", "TOPICS"]);
    for info in open {
        let mut topics: Vec<_> = info.partitions.iter().map(|(topic, _)| topic.as_str()).collect();
        topics.sort_unstable();
        topics.dedup();
        table.row(&[
            &info.id,
            &or_dash(info.producer.as_ref()),
            &duration(info.age),
            &or_dash(timeout(info).map(duration)),
            &info.partitions.len(),
            &topics.join(", "),
        ]);
    }
    table.to_string()
}

fn summary_json(info: &TransactionInfo) -> Value {
    let partitions = info.partitions.iter().map(|(topic, partition)| json!({ "topic": topic, "partition": partition }));
    json!({
        "id": info.id,
        "producer": info.producer,
        "age_ms": milliseconds(info.age),
        "timeout_ms": timeout(info).map(milliseconds),
        "partitions": partitions.collect::<Value>(),
    })
}

fn describe(log: &Log, id: u64, style: Style) -> Result<()> {
    let mut info =
        log.transactions()?.into_iter().find(|info| info.id == id).ok_or(Error::UnknownTransaction { id })?;
    info.partitions.sort_unstable();
    let mut rows = Vec::new();
    for of_topic in info.partitions.chunk_by(|a, b| a.0 == b.0) {
        let partitions = log.topic(&of_topic[0].0)?.describe()?.partitions;
        rows.extend(of_topic.iter().map(|(topic, index)| (topic, partitions[*index as usize].clone())));
    }
    let row_json = |(topic, row): &(&String, PartitionInfo)| {
        json!({
            "topic": topic,
            "partition": row.partition,
            "stable": row.offsets.stable,
            "high_watermark": row.offsets.high_watermark,
            "held_back": row.held_back,
            "held_by": row.held_by,
        })
    };
    let json = || {
        let mut json = summary_json(&info);
        json["partitions"] = rows.iter().map(row_json).collect();
        json
    };
    style.print(json, || {
        let mut table = Table::new(&["TOPIC", ">PARTITION", ">STABLE", ">HIGH-WATERMARK", ">HELD-BACK", "HELD-BY"]);
        for (topic, PartitionInfo { partition, offsets, held_back, held_by, .. }) in &rows {
            let holder = or_dash(held_by.map(|id| format!("transaction {id}")));
            table.row(&[topic, partition, &offsets.stable, &offsets.high_watermark, held_back, &holder]);
        }
        let summary = fields(&[
            ("producer", &or_dash(info.producer.as_ref())),
            ("age", &duration(info.age)),
            ("timeout", &or_dash(timeout(&info).map(duration))),
        ]);
        format!("{summary}\n\n{table}")
    })
}
