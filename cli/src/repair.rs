//! `skidway repair`.

use crate::{
    directory::Directory,
    terminal::{Style, escape::printable},
    units::count,
};
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use skidway::{Damage, Loss, LossKind};
use std::ops::Range;

#[derive(Args)]
#[command(after_help = "Examples:
  skidway repair ./log
  skidway repair ./log --apply

Without --apply it shows what would be lost, changes nothing, and exits with 1 if there is damage. With it, damaged
files are first copied into DIR/damaged. If it is interrupted, run it again. No program may have the log open.")]
pub struct Repair {
    #[command(flatten)]
    directory: Directory,
    /// Repair the log, and accept the losses
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    style: Style,
}

impl Repair {
    pub fn run(self) -> Result<()> {
        let path = &self.directory.path;
        let report = if self.apply { skidway::repair(path) } else { skidway::plan_repair(path) }?;
        self.style.print(|| json(&report), || text(&report))?;
        ensure!(self.apply || !report.is_needed(), "the log is damaged; nothing was changed, and --apply repairs it");
        Ok(())
    }
}

fn text(report: &skidway::Repair) -> String {
    if !report.is_needed() {
        return "nothing to repair".to_owned();
    }
    let lines: String = report.to_string().lines().map(|line| printable(line) + "\n").collect();
    let places = count(report.damage.len() as u64, "damaged place");
    let cost = if report.losses.is_empty() && report.notes.is_empty() { "with no loss" } else { "with these losses" };
    match &report.set_aside {
        Some(aside) => format!("{lines}repaired {places} {cost}; the old files are in {}", aside.display()),
        None => format!("{lines}would repair {places} {cost}"),
    }
}

fn json(report: &skidway::Repair) -> Value {
    let span = |offsets: &Range<u64>| json!({ "start": offsets.start, "end": offsets.end });
    let damage = |damage: &Damage| json!({ "path": damage.path.to_string_lossy(), "position": damage.position, "detail": damage.detail });
    let loss = |loss: &Loss| {
        let (kind, moved_to) = match &loss.kind {
            LossKind::Undecided => ("undecided", None),
            LossKind::Skipped { moved_to } => ("skipped", Some(moved_to).filter(|offsets| !offsets.is_empty())),
            _ => ("damaged", None),
        };
        json!({
            "topic": loss.topic,
            "partition": loss.partition,
            "offsets": span(&loss.offsets),
            "kind": kind,
            "moved_to": moved_to.map(span),
        })
    };
    json!({
        "needed": report.is_needed(),
        "damage": report.damage.iter().map(damage).collect::<Value>(),
        "losses": report.losses.iter().map(loss).collect::<Value>(),
        "notes": report.notes,
        "set_aside": report.set_aside.as_ref().map(|path| path.to_string_lossy()),
    })
}
