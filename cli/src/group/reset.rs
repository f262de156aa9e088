//! `skidway group reset`.

use super::Named;
use crate::{
    terminal::{Consent, Style, Table, note, or_dash},
    units::{self, count},
};
use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;
use skidway::{Log, OffsetChange, ResetTo, Start, Topic};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["to", "shift"])))]
#[command(after_help = "Examples:
  skidway group reset ./log billing --to earliest
  skidway group reset ./log billing --topic orders --to '2h ago' --dry-run
  skidway group reset ./log billing --topic orders --partition 2 --shift 1 --yes")]
pub struct Reset {
    #[command(flatten)]
    group: Named,
    /// Only this topic, where the group may be new. Default: all in which it has offsets
    #[arg(long, short)]
    topic: Option<String>,
    /// Only this partition of the topic
    #[arg(long, short, value_name = "P", requires = "topic")]
    partition: Option<u32>,
    /// Move to earliest, latest, an offset, or a time such as 2027-01-02T10:00Z or '2h ago'
    #[arg(long, value_name = "PLACE", value_parser = units::parse_place)]
    to: Option<Start>,
    /// Move on by this many offsets, or back if negative
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shift: Option<i64>,
    /// Only show what would change, which works while another program has the log open
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    style: Style,
}

impl Reset {
    pub fn run(self) -> Result<()> {
        let Named { directory, name } = &self.group;
        // The lock is held from the plan to the change, so what is shown is what is done.
        let log = if self.dry_run { directory.read()? } else { directory.write()? };
        let (topics, mut plan) = (self.topics(&log)?, Vec::new());
        for topic in &topics {
            let changes = log.preview_reset(name, topic, self.partition, self.target())?;
            plan.extend(changes.into_iter().map(|change| (topic.name(), change)));
        }
        self.show(&plan)?;
        if self.dry_run {
            return Ok(());
        }
        let offsets = count(plan.len() as u64, "offset");
        self.consent.ask(format_args!("Reset {offsets} of group {name}?"))?;
        for topic in &topics {
            log.reset_group(name, topic, self.partition, self.target())?;
        }
        note(format_args!("reset {offsets} of group {name}"));
        Ok(log.close()?)
    }

    fn target(&self) -> ResetTo {
        match self.to {
            Some(Start::Earliest) => ResetTo::Earliest,
            Some(Start::Latest) => ResetTo::Latest,
            Some(Start::Offset(offset)) => ResetTo::Offset(offset),
            Some(Start::Timestamp(time)) => ResetTo::Timestamp(time),
            None => ResetTo::Shift(self.shift.expect("one of the two is required")),
        }
    }

    fn topics(&self, log: &Log) -> skidway::Result<Vec<Topic>> {
        match &self.topic {
            Some(only) => Ok(vec![log.topic(only)?]),
            None => super::topics(&log.describe_group(&self.group.name)?).iter().map(|name| log.topic(name)).collect(),
        }
    }

    fn show(&self, plan: &[(&str, OffsetChange)]) -> Result<()> {
        let json = |(topic, change): &(&str, OffsetChange)| {
            json!({
                "topic": topic,
                "partition": change.partition,
                "old": change.from,
                "new": change.to,
            })
        };
        let text = || {
            let mut table = Table::new(&["TOPIC", ">PARTITION", ">OLD", ">NEW", "EFFECT"]);
            for (topic, change) in plan {
                let effect = change.from.filter(|&from| from != change.to).map(|from| {
                    format!("{} {}", if from < change.to { "skips" } else { "repeats" }, from.abs_diff(change.to))
                });
                table.row(&[topic, &change.partition, &or_dash(change.from), &change.to, &or_dash(effect)]);
            }
            table.to_string()
        };
        self.style.print(|| plan.iter().map(json).collect(), text)
    }
}
