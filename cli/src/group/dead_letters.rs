//! `skidway group dead-letters` and `skidway group send-back`.

use super::Named;
use crate::{
    terminal::{Consent, Style, Table, note},
    units::{self, count},
};
use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use skidway::{DeadLetter, Log, Position};

#[derive(Args)]
#[command(after_help = "Examples:
  skidway group dead-letters ./log billing
  skidway consume ./log billing.dead-letters --format jsonl")]
pub struct List {
    #[command(flatten)]
    group: Named,
    /// Show only this many, the oldest
    #[arg(long, value_name = "N", default_value_t = 100)]
    max: usize,
    #[command(flatten)]
    style: Style,
}

#[derive(Args)]
#[command(after_help = "Examples:
  skidway group send-back ./log billing
  skidway group send-back ./log billing --max 1 --yes")]
pub struct SendBack {
    #[command(flatten)]
    group: Named,
    /// Send only this many, the oldest
    #[arg(long, value_name = "N")]
    max: Option<usize>,
    #[command(flatten)]
    consent: Consent,
}

/// A dead letter without its record, which may be large.
struct Summary {
    topic: String,
    position: Position,
    attempts: u32,
    failed_at: i64,
    error: String,
}

impl List {
    pub fn run(self) -> Result<()> {
        let Named { directory, name } = &self.group;
        let log = directory.read()?;
        let mut letters = log.dead_letters(name)?;
        let summarise = |DeadLetter { topic, position, attempts, failed_at, error, .. }| Summary {
            topic,
            position,
            attempts,
            failed_at,
            error,
        };
        let shown =
            letters.by_ref().take(self.max).map(|letter| letter.map(summarise)).collect::<Result<Vec<_>, _>>()?;
        let has_more = letters.next().transpose()?.is_some();
        if shown.is_empty() && !has_more {
            check_exists(&log, name)?;
        }
        self.style.print(|| shown.iter().map(to_json).collect(), || table(&shown))?;
        if has_more {
            note(format_args!("there are more than {}; raise --max to see them", self.max));
        }
        Ok(())
    }
}

impl SendBack {
    pub fn run(self) -> Result<()> {
        let Named { directory, name } = &self.group;
        let log = directory.write()?;
        let mut letters = log.dead_letters(name)?.take(self.max.unwrap_or(usize::MAX));
        let waiting = letters.try_fold(0, |counted, letter| letter.map(|_| counted + 1))?;
        if waiting == 0 {
            check_exists(&log, name)?;
        } else {
            self.consent.ask(format_args!("Send {} back to group {name}?", count(waiting, "dead letter")))?;
        }
        let sent = log.send_back_dead_letters(name, waiting)?;
        note(format_args!("sent {} back to group {name}", count(sent, "dead letter")));
        Ok(log.close()?)
    }
}

/// A mistyped name must not pass for a group without dead letters.
fn check_exists(log: &Log, group: &str) -> Result<()> {
    Ok(log.describe_group(group).map(drop)?)
}

fn table(letters: &[Summary]) -> String {
    let mut table = Table::new(&["TOPIC", ">PARTITION", ">OFFSET", ">ATTEMPTS", "FAILED", "ERROR"]);
    for Summary { topic, position, attempts, failed_at, error } in letters {
        table.row(&[topic, &position.partition, &position.offset, attempts, &units::time(*failed_at), error]);
    }
    table.to_string()
}

fn to_json(letter: &Summary) -> Value {
    json!({
        "topic": letter.topic,
        "partition": letter.position.partition,
        "offset": letter.position.offset,
        "attempts": letter.attempts,
        "failed_at": letter.failed_at,
        "error": letter.error,
    })
}
