//! `skidway backup`, `import` and `export`, which copy whole files.

use crate::{
    directory::Directory,
    terminal::{Style, Table, note, progress},
    units::{count, size},
};
use anyhow::Result;
use clap::{Args, ValueHint};
use serde_json::{Value, json};
use skidway::{AbortedImport, BackupReport, PartitionCopy};
use std::path::PathBuf;

#[derive(Args)]
#[command(after_help = "Example:
  skidway backup ./log /mnt/backups/monday

The copy has the group offsets too, and opens as a log. On the same file system it shares sealed segments with the \
original, so only a copy on another disk protects against a failing one.")]
pub struct Backup {
    #[command(flatten)]
    directory: Directory,
    /// Where the copy goes: a directory that is empty or missing
    #[arg(value_name = "DEST", value_hint = ValueHint::DirPath)]
    destination: PathBuf,
    #[command(flatten)]
    style: Style,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let BackupReport { topics, segments, linked_bytes, copied_bytes, .. } =
            self.directory.read()?.backup_with_progress(&self.destination, progress::callback("Copying"))?;
        self.style.print(
            || {
                json!({
                    "topics": topics,
                    "segments": segments,
                    "linked_bytes": linked_bytes,
                    "copied_bytes": copied_bytes,
                })
            },
            || {
                let (topics, segments) = (count(topics, "topic"), count(segments, "segment"));
                let (copied, linked) = (size(copied_bytes), size(linked_bytes));
                format!("backed up {topics} in {segments}: {copied} copied, {linked} linked")
            },
        )
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  skidway import ./log /var/lib/kafka/data
  skidway import ./log /var/lib/kafka/data/orders-0

Stop the broker first; its files are only read. The log is made if there is none. All topics are imported, or none.")]
pub struct Import {
    #[command(flatten)]
    directory: Directory,
    /// A broker's log directory, or one partition's
    #[arg(value_name = "KAFKA_LOG_DIR", value_hint = ValueHint::DirPath)]
    source: PathBuf,
    #[command(flatten)]
    style: Style,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let report = self
            .directory
            .write_or_create(|log| log.import_with_progress(&self.source, progress::callback("Importing")))?;
        let aborted = |AbortedImport { topic, partition, producer_id, first_offset, .. }: &AbortedImport| {
            json!({
                "topic": topic,
                "partition": partition,
                "producer_id": producer_id,
                "first_offset": first_offset,
            })
        };
        let json = || {
            let aborted: Value = report.aborted.iter().map(aborted).collect();
            json!({ "partitions": partitions_json(&report.partitions), "skipped": report.skipped, "aborted": aborted })
        };
        self.style.print(json, || partitions(&report.partitions))?;
        match &report.skipped[..] {
            [] => {}
            few @ ([_] | [_, _] | [_, _, _]) => note(format_args!("skipped {}", few.join(", "))),
            [first, rest @ ..] => note(format_args!("skipped {first} and {} more, which --json lists", rest.len())),
        }
        for AbortedImport { topic, partition, producer_id, first_offset, .. } in &report.aborted {
            note(format_args!(
                "warning: {topic}-{partition}: producer {producer_id} had a transaction open from offset \
                 {first_offset}; it was imported as aborted"
            ));
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  skidway export ./log orders ./out

It writes ./out/orders-0, ./out/orders-1 and so on, and works while a program has the log open.")]
pub struct Export {
    #[command(flatten)]
    directory: Directory,
    /// The topic
    topic: String,
    /// The directory that gets one directory for each partition
    #[arg(value_name = "DEST", value_hint = ValueHint::DirPath)]
    destination: PathBuf,
    #[command(flatten)]
    style: Style,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let topic = self.directory.read()?.topic(&self.topic)?;
        let copies = topic.export_with_progress(&self.destination, progress::callback("Exporting"))?.partitions;
        self.style.print(|| json!({ "partitions": partitions_json(&copies) }), || partitions(&copies))
    }
}

fn partitions(copies: &[PartitionCopy]) -> String {
    let mut table = Table::new(&["TOPIC", ">PARTITION", ">START", ">END", ">SEGMENTS", ">SIZE"]);
    for copy in copies {
        table.row(&[&copy.topic, &copy.partition, &copy.start, &copy.end, &copy.segments, &size(copy.bytes)]);
    }
    table.to_string()
}

fn partitions_json(copies: &[PartitionCopy]) -> Value {
    let json = |copy: &PartitionCopy| {
        json!({
            "topic": copy.topic,
            "partition": copy.partition,
            "start": copy.start,
            "end": copy.end,
            "segments": copy.segments,
            "bytes": copy.bytes,
        })
    };
    copies.iter().map(json).collect()
}
