//! `skidway dump`.

use crate::{
    terminal::{self, Pipe, Style, escape::printable, note, or_dash},
    units::{self, count},
};
use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, ValueHint};
use serde_json::{Value, json};
use skidway::{BatchInfo, Compression, Marker, RecordRef, Records, SegmentDump};
use std::{fmt::Display, path::PathBuf};

#[derive(Args)]
#[command(after_help = "Examples:
  skidway dump ./log/topics/1/0/00000000000000000000.log
  skidway dump /var/lib/kafka/data/orders-0/00000000000000000000.log --records

`skidway topic describe --json` gives each partition's directory. It exits with 1 if a batch is damaged.")]
pub struct Dump {
    /// A segment file, whose name ends in .log
    #[arg(value_hint = ValueHint::FilePath)]
    segment: PathBuf,
    /// Show each batch's records too
    #[arg(long)]
    records: bool,
    /// With --records: keys, values and header values are base64
    #[arg(long, requires = "records")]
    base64: bool,
    #[command(flatten)]
    style: Style,
}

impl Dump {
    pub fn run(self) -> Result<()> {
        let (mut segment, mut damaged) = (SegmentDump::open(&self.segment)?, 0);
        if !self.style.json {
            terminal::print(row(COLUMNS.each_ref().map(|(heading, _)| heading as &dyn Display), "KIND"))?;
        }
        while let Some(batch) = segment.next_batch()? {
            damaged += u64::from(!batch.checksum_ok);
            let records = match self.records && batch.checksum_ok {
                true => segment.records().inspect_err(|error| note(error)).inspect_err(|_| damaged += 1).ok(),
                false => None,
            };
            let shown =
                self.style.render(|| self.json(&batch, records.as_ref()), || self.text(&batch, records.as_ref()));
            if terminal::write((shown + "\n").as_bytes())? == Pipe::Closed {
                break;
            }
        }
        ensure!(damaged == 0, "{} is damaged in {}", self.segment.display(), count(damaged, "batch"));
        Ok(())
    }

    fn text(&self, batch: &BatchInfo, records: Option<&Records>) -> String {
        let kind = match (marker(batch), batch.is_control, batch.is_transactional) {
            (Some(marker), ..) => marker,
            (None, true, _) => "control",
            (None, false, true) => "transactional",
            (None, false, false) => "data",
        };
        let mut text = row(
            [
                &batch.position,
                &batch.bytes,
                &batch.base_offset,
                &batch.last_offset,
                &batch.record_count,
                &or_dash(batch.producer_id),
                &or_dash(batch.producer_epoch),
                &or_dash(batch.base_sequence),
                &batch.compression.map_or("?", Compression::name),
                &units::time(batch.max_timestamp),
                &format!("{:08x} {:3}", batch.checksum, if batch.checksum_ok { "ok" } else { "BAD" }),
            ],
            kind,
        );
        for record in records.into_iter().flatten() {
            text += &self.record_text(record);
        }
        text
    }

    fn record_text(&self, record: RecordRef) -> String {
        let quoted = |bytes: Option<&[u8]>| match bytes {
            None => "null".to_owned(),
            Some(bytes) if self.base64 => format!("\"{}\"", BASE64_STANDARD.encode(bytes)),
            Some(bytes) => format!("\"{}\"", printable(bytes)),
        };
        let headers: String =
            record.headers().map(|(name, value)| format!(" header {}={}", printable(name), quoted(value))).collect();
        let (offset, time) = (record.offset(), units::time(record.timestamp()));
        format!("\n  | {offset} {time} key={} value={}{headers}", quoted(record.key()), quoted(record.value()))
    }

    fn json(&self, batch: &BatchInfo, records: Option<&Records>) -> Value {
        let mut json = json!({
            "position": batch.position,
            "bytes": batch.bytes,
            "base_offset": batch.base_offset,
            "last_offset": batch.last_offset,
            "record_count": batch.record_count,
            "leader_epoch": batch.leader_epoch,
            "producer_id": batch.producer_id,
            "producer_epoch": batch.producer_epoch,
            "base_sequence": batch.base_sequence,
            "compression": batch.compression.map(Compression::name),
            "base_timestamp": batch.base_timestamp,
            "max_timestamp": batch.max_timestamp,
            "log_append_time": batch.has_log_append_time,
            "transactional": batch.is_transactional,
            "control": batch.is_control,
            "marker": marker(batch),
            "checksum": batch.checksum,
            "checksum_ok": batch.checksum_ok,
        });
        if let Some(records) = records {
            json["records"] = records.iter().map(|record| self.record_json(record)).collect();
        }
        json
    }

    /// One binary record must not end a dump, so bytes that are not text become an array of numbers.
    fn record_json(&self, record: RecordRef) -> Value {
        let content = |bytes: Option<&[u8]>| match bytes {
            None => Value::Null,
            Some(bytes) if self.base64 => BASE64_STANDARD.encode(bytes).into(),
            Some(bytes) => str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from),
        };
        json!({
            "offset": record.offset(),
            "timestamp": record.timestamp(),
            "key": content(record.key()),
            "value": content(record.value()),
            "headers": record.headers().map(|(name, value)| json!([name, content(value)])).collect::<Value>(),
        })
    }
}

fn marker(batch: &BatchInfo) -> Option<&'static str> {
    batch.marker.map(|marker| if marker == Marker::Commit { "commit" } else { "abort" })
}

/// The widths are fixed, so that rows can be printed as they are read.
const COLUMNS: [(&str, usize); 11] = [
    ("POSITION", 10),
    ("BYTES", 7),
    ("FIRST", 10),
    ("LAST", 10),
    ("COUNT", 5),
    ("PRODUCER", 8),
    ("EPOCH", 5),
    ("SEQUENCE", 8),
    ("CODEC", 6),
    ("MAX-TIMESTAMP", 24),
    ("CHECKSUM    ", 12),
];

fn row(cells: [&dyn Display; COLUMNS.len()], kind: &str) -> String {
    cells.iter().zip(COLUMNS).map(|(cell, (_, width))| format!("{cell:>width$} ")).collect::<String>() + kind
}
