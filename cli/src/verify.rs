//! `skidway verify`.

use crate::{
    directory::Directory,
    terminal::{Style, escape::printable, progress},
    units::{self, count},
};
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use skidway::{Damage, Verification};

#[derive(Args)]
#[command(after_help = "Example:
  skidway verify ./log

It changes nothing, works while a program has the log open, and exits with 1 if it finds damage.")]
pub struct Verify {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    style: Style,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let found = skidway::verify(&self.directory.path, progress::callback("Verifying"))?;
        self.style.print(|| json(&found), || text(&found))?;
        ensure!(found.is_intact(), "the log is damaged in {}", count(found.damage.len() as u64, "place"));
        Ok(())
    }
}

fn text(found: &Verification) -> String {
    let damage: String = found.damage.iter().map(|damage| printable(damage.to_string()) + "\n").collect();
    format!(
        "{damage}checked {}, {}, {} and {} ({}){}",
        count(found.topics, "topic"),
        count(found.segments, "segment"),
        count(found.batches, "batch"),
        count(found.records, "record"),
        units::size(found.bytes),
        if found.is_intact() { ": ok" } else { "" },
    )
}

fn json(found: &Verification) -> Value {
    let damage = |damage: &Damage| {
        json!({
            "path": damage.path.to_string_lossy(),
            "position": damage.position,
            "topic": damage.topic,
            "partition": damage.partition,
            "offsets": damage.offsets.as_ref().map(|offsets| json!({ "start": offsets.start, "end": offsets.end })),
            "detail": damage.detail,
        })
    };
    json!({
        "intact": found.is_intact(),
        "topics": found.topics,
        "segments": found.segments,
        "batches": found.batches,
        "records": found.records,
        "bytes": found.bytes,
        "damage": found.damage.iter().map(damage).collect::<Value>(),
    })
}
