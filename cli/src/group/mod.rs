//! `skidway group`.

mod dead_letters;
pub mod lag;
mod reset;

use crate::{
    directory::Directory,
    terminal::{Consent, Style, Table, fields, note, or_dash},
    units::count,
};
use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use skidway::{Error, GroupInfo, GroupPartition, Log, MemberInfo};
use std::collections::BTreeSet;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  skidway group list ./log
  skidway group describe ./log billing
  skidway group reset ./log billing --topic orders --to 2027-01-02T10:00Z
  skidway group dead-letters ./log billing
  skidway group send-back ./log billing --yes")]
pub enum GroupCommand {
    /// List the groups, with their lag
    List {
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        style: Style,
    },
    /// Show a group's members, and each partition's lag with its cause
    Describe {
        #[command(flatten)]
        group: Named,
        #[command(flatten)]
        style: Style,
    },
    /// Move a group's offsets, after showing the old and the new
    Reset(reset::Reset),
    /// List the records that a group's workers have given up on, and that have not been sent back
    DeadLetters(dead_letters::List),
    /// Send a group's dead letters back to its workers, each exactly once
    SendBack(dead_letters::SendBack),
    /// Forget a group's offsets, and the records that wait to be redelivered to it
    Delete {
        #[command(flatten)]
        group: Named,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    directory: Directory,
    /// The group
    #[arg(value_name = "GROUP")]
    name: String,
}

impl GroupCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List { directory, style } => {
                let groups = describe_all(&directory.read()?)?;
                style.print(|| groups.iter().map(summary_json).collect(), || list(&groups))
            }
            Self::Describe { group, style } => {
                let info = group.directory.read()?.describe_group(&group.name)?;
                style.print(|| description_json(&info), || description(&info))
            }
            Self::Reset(reset) => reset.run(),
            Self::DeadLetters(list) => list.run(),
            Self::SendBack(send_back) => send_back.run(),
            Self::Delete { group, consent } => delete(&group, consent),
        }
    }
}

pub fn describe_all(log: &Log) -> Result<Vec<GroupInfo>> {
    let described = log.groups()?.into_iter().map(|name| log.describe_group(&name));
    // A running program may delete one meanwhile.
    Ok(described.filter(|info| !matches!(info, Err(Error::UnknownGroup { .. }))).collect::<Result<_, _>>()?)
}

fn delete(Named { directory, name }: &Named, consent: Consent) -> Result<()> {
    let log = directory.write()?;
    let info = log.describe_group(name)?;
    let offsets = count(info.partitions.iter().filter_map(|partition| partition.committed).count() as u64, "offset");
    match info.redeliveries {
        0 => consent.ask(format_args!("Delete group {name} and its {offsets}?"))?,
        waiting => {
            let waiting = count(waiting, "record");
            consent.ask(format_args!("Delete group {name}, its {offsets} and {waiting} waiting for redelivery?"))?;
        }
    }
    log.delete_group(name)?;
    note(format_args!("deleted group {name}"));
    Ok(log.close()?)
}

fn state(info: &GroupInfo) -> &'static str {
    match (info.members.is_empty(), info.is_rebalancing) {
        (true, _) => "empty",
        (false, true) => "rebalancing",
        (false, false) => "stable",
    }
}

fn topics(info: &GroupInfo) -> Vec<&str> {
    info.partitions.iter().map(|partition| partition.topic.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn list(groups: &[GroupInfo]) -> String {
    let mut table = Table::new(&["GROUP", "STATE", ">MEMBERS", ">LAG", ">HELD-BACK", "TOPICS"]);
    for info in groups {
        let (lag, held_back) = lag::totals(&info.partitions);
        table.row(&[&info.name, &state(info), &info.members.len(), &lag, &held_back, &topics(info).join(", ")]);
    }
    table.to_string()
}

fn summary_json(info: &GroupInfo) -> Value {
    let (lag, held_back) = lag::totals(&info.partitions);
    let member = |member: &MemberInfo| {
        let owned = member.partitions.iter().map(|owned| json!({ "topic": owned.topic, "partition": owned.partition }));
        json!({ "name": member.name, "partitions": owned.collect::<Value>() })
    };
    json!({
        "name": info.name,
        "state": state(info),
        "generation": info.generation,
        "members": info.members.iter().map(member).collect::<Value>(),
        "topics": topics(info),
        "lag": lag,
        "held_back": held_back,
        "redeliveries": info.redeliveries,
    })
}

fn description(info: &GroupInfo) -> String {
    let mut table =
        Table::new(&["TOPIC", ">PARTITION", ">COMMITTED", ">STABLE", ">LAG", ">HELD-BACK", "OWNER", "CAUSE"]);
    for row in &info.partitions {
        table.row(&[
            &row.topic,
            &row.partition,
            &or_dash(row.committed),
            &row.offsets.stable,
            &row.lag,
            &row.held_back,
            &or_dash(row.owner.as_ref()),
            &lag::explain(std::slice::from_ref(row)),
        ]);
    }
    let members: Vec<_> = info.members.iter().map(|member| member.name.as_str()).collect();
    let summary = fields(&[
        ("state", &state(info)),
        ("generation", &info.generation),
        ("members", &or_dash((!members.is_empty()).then(|| members.join(", ")))),
        ("redeliveries", &info.redeliveries),
    ]);
    format!("{summary}\n\n{table}")
}

fn description_json(info: &GroupInfo) -> Value {
    let partition = |row: &GroupPartition| {
        json!({
            "topic": row.topic,
            "partition": row.partition,
            "owner": row.owner,
            "committed": row.committed,
            "metadata": row.metadata,
            "start": row.offsets.start,
            "stable": row.offsets.stable,
            "high_watermark": row.offsets.high_watermark,
            "end": row.offsets.end,
            "lag": row.lag,
            "held_back": row.held_back,
            "held_by": row.held_by,
            "causes": lag::causes(row).map(lag::Cause::code).collect::<Value>(),
        })
    };
    let mut json = summary_json(info);
    json["partitions"] = info.partitions.iter().map(partition).collect();
    json
}
