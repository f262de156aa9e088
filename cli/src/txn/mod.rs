//! `skidway txn`.

mod prepared;

use crate::{
    directory::Directory,
    terminal::{Style, Table, fields, or_dash},
    units::{duration, milliseconds},
};
use anyhow::{Result, anyhow};
use clap::Subcommand;
use serde_json::{Value, json};
use skidway::{Log, PartitionInfo, TransactionInfo};
use std::time::Duration;

#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  skidway txn list ./log
  skidway txn describe ./log 42
  skidway txn commit ./log payment-9")]
pub enum TxnCommand {
    /// List the open transactions and the prepared writes that are in doubt, oldest first
    List {
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        style: Style,
    },
    /// Show how far an open transaction holds readers back, or what a prepared write holds
    Describe {
        #[command(flatten)]
        directory: Directory,
        /// The transaction or prepared write, as `txn list` gives it
        id: String,
        /// Describe the prepared write, even if an open transaction has the same number
        #[arg(long)]
        prepared: bool,
        #[command(flatten)]
        style: Style,
    },
    /// Commit a prepared write, which appends its records
    Commit(prepared::Chosen),
    /// Abort a prepared write, which discards its records
    Abort(prepared::Chosen),
}

impl TxnCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List { directory, style } => {
                let log = directory.read()?;
                let (open, in_doubt) = (log.transactions()?, log.prepared()?);
                let json = || open.iter().map(summary_json).chain(in_doubt.iter().map(prepared::json)).collect();
                style.print(json, || match (open.is_empty(), in_doubt.is_empty()) {
                    (_, true) => list(&open),
                    (true, false) => prepared::list(&in_doubt),
                    (false, false) => format!("{}\n\n{}", list(&open), prepared::list(&in_doubt)),
                })
            }
            Self::Describe { directory, id, prepared, style } => {
                let log = directory.read()?;
                if let Some(info) = log.transactions()?.into_iter().find(|info| !prepared && info.id.to_string() == id)
                {
                    return describe(&log, info, style);
                }
                let info = log.prepared()?.into_iter().find(|info| info.id == id);
                let info = info.ok_or_else(|| match id.parse::<u64>() {
                    Ok(number) if !prepared => {
                        anyhow!("there is no open transaction {number}, nor such a prepared write")
                    }
                    _ => anyhow!("there is no prepared write {id:?} in doubt"),
                })?;
                prepared::describe(&info, style)
            }
            Self::Commit(chosen) => chosen.commit(),
            Self::Abort(chosen) => chosen.abort(),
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
        "kind": "transaction",
        "id": info.id,
        "producer": info.producer,
        "age_ms": milliseconds(info.age),
        "timeout_ms": timeout(info).map(milliseconds),
        "partitions": partitions.collect::<Value>(),
    })
}

fn describe(log: &Log, mut info: TransactionInfo, style: Style) -> Result<()> {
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
