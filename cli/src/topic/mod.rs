//! `skidway topic`.

mod settings;

use crate::{
    directory::Directory,
    terminal::{Consent, Style, Table, note, or_dash},
    units::{self, count},
};
use anyhow::Result;
use clap::{Args, Subcommand, error::ErrorKind};
use serde_json::{Value, json};
use settings::Settings;
use skidway::{PartitionInfo, Topic, TopicConfig, TopicInfo};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  skidway topic create ./log orders --partitions 3 --retention-age 7d
  skidway topic describe ./log orders
  skidway topic alter ./log orders --retention-bytes 10GiB --compression lz4
  skidway topic list ./log --json")]
pub enum TopicCommand {
    /// Make a topic, and the log if there is none
    #[command(after_help = "Example:\n  skidway topic create ./log orders --partitions 3 --retention-age 7d")]
    Create {
        #[command(flatten)]
        topic: Named,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the topics, with their sizes
    List {
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        style: Style,
    },
    /// Show a topic's settings, and each partition's offsets, size and skew
    Describe {
        #[command(flatten)]
        topic: Named,
        #[command(flatten)]
        style: Style,
    },
    /// Change the settings that are given, and keep the others
    #[command(after_help = "Example:\n  skidway topic alter ./log orders --retention-age unlimited --compact false")]
    Alter {
        #[command(flatten)]
        topic: Named,
        #[command(flatten)]
        settings: Settings,
    },
    /// Delete a topic and all its records
    Delete {
        #[command(flatten)]
        topic: Named,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    directory: Directory,
    /// The topic
    name: String,
}

impl TopicCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create { topic, settings } => create(&topic, &settings),
            Self::List { directory, style } => list(&directory, style),
            Self::Describe { topic, style } => {
                let info = topic.directory.read()?.topic(&topic.name)?.describe()?;
                style.print(|| description_json(&info), || description(&info))
            }
            Self::Alter { topic, settings } => alter(&topic, &settings),
            Self::Delete { topic, consent } => delete(&topic, consent),
        }
    }
}

fn create(Named { directory, name }: &Named, settings: &Settings) -> Result<()> {
    let partitions = directory.write_or_create(|log| Ok(log.create_topic(name, settings.config())?.partitions()))?;
    note(format_args!("created topic {name} with {}", count(partitions.into(), "partition")));
    Ok(())
}

fn alter(Named { directory, name }: &Named, settings: &Settings) -> Result<()> {
    if settings.config() == TopicConfig::default() {
        let message = "give a setting to change; `skidway topic alter --help` lists them\n";
        return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message).into());
    }
    let log = directory.write()?;
    let topic = log.topic(name)?;
    let before = topic.partitions();
    topic.alter(settings.config())?;
    note(format_args!("altered topic {name}"));
    if topic.partitions() > before {
        note("warning: a key's new records may now go to another partition than its old ones");
    }
    Ok(log.close()?)
}

fn delete(Named { directory, name }: &Named, consent: Consent) -> Result<()> {
    let log = directory.write()?;
    let info = log.topic(name)?.describe()?;
    let (size, partitions) = (units::size(bytes(&info)), count(info.partitions.len() as u64, "partition"));
    consent.ask(format_args!("Delete topic {name}, with {size} in {partitions}?"))?;
    log.delete_topic(name)?;
    note(format_args!("deleted topic {name}"));
    Ok(log.close()?)
}

fn list(directory: &Directory, style: Style) -> Result<()> {
    let topics = directory.read()?.topics()?.iter().map(Topic::describe).collect::<Result<Vec<_>, _>>()?;
    let json = |info: &TopicInfo| {
        json!({
            "name": info.name,
            "partitions": info.partitions.len(),
            "offsets": offsets(info),
            "bytes": bytes(info),
        })
    };
    style.print(
        || topics.iter().map(json).collect(),
        || {
            let mut table = Table::new(&["TOPIC", ">PARTITIONS", ">OFFSETS", ">SIZE"]);
            for info in &topics {
                table.row(&[&info.name, &info.partitions.len(), &offsets(info), &units::size(bytes(info))]);
            }
            table.to_string()
        },
    )
}

fn bytes(info: &TopicInfo) -> u64 {
    info.partitions.iter().map(|partition| partition.bytes).sum()
}

/// More than its records, if it has markers or has been compacted.
fn offsets(info: &TopicInfo) -> u64 {
    info.partitions.iter().map(|partition| partition.offsets.high_watermark - partition.offsets.start).sum()
}

/// Each partition with its size as a multiple of the mean, which an empty topic lacks.
fn with_skew(info: &TopicInfo) -> impl Iterator<Item = (&PartitionInfo, Option<f64>)> {
    let mean = bytes(info) as f64 / info.partitions.len() as f64;
    info.partitions.iter().map(move |partition| (partition, (mean > 0.0).then(|| partition.bytes as f64 / mean)))
}

fn description(info: &TopicInfo) -> String {
    let mut table = Table::new(&[
        ">PARTITION",
        ">START",
        ">STABLE",
        ">HIGH-WATERMARK",
        ">END",
        ">SEGMENTS",
        ">SIZE",
        ">SKEW",
        "HELD-BY",
    ]);
    for (PartitionInfo { partition, offsets, segments, bytes, held_by, .. }, skew) in with_skew(info) {
        table.row(&[
            partition,
            &offsets.start,
            &offsets.stable,
            &offsets.high_watermark,
            &offsets.end,
            segments,
            &units::size(*bytes),
            &or_dash(skew.map(|skew| format!("{skew:.2}x"))),
            &or_dash(held_by.map(|id| format!("transaction {id}"))),
        ]);
    }
    format!("{}\n\n{table}", settings::text(&info.settings))
}

fn description_json(info: &TopicInfo) -> Value {
    let partition = |(partition, skew): (&PartitionInfo, _)| {
        json!({
            "partition": partition.partition,
            "start": partition.offsets.start,
            "stable": partition.offsets.stable,
            "high_watermark": partition.offsets.high_watermark,
            "end": partition.offsets.end,
            "held_back": partition.held_back,
            "held_by": partition.held_by,
            "segments": partition.segments,
            "bytes": partition.bytes,
            "skew": skew,
            "directory": partition.directory.to_string_lossy(),
        })
    };
    let partitions: Value = with_skew(info).map(partition).collect();
    json!({ "name": info.name, "settings": settings::json(&info.settings), "partitions": partitions })
}
