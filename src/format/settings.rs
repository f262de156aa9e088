//! A topic's settings. One table says what each is called, how it is stored, its default and its range.

use super::{
    DecodeError, Decoded,
    codec::Compression,
    wire::{Cursor, Put},
};
use crate::{Error, Result, config::check_range, names};
use std::{collections::BTreeSet, fmt, ops::RangeInclusive, time::Duration};

/// The discriminant is the setting's stored tag, and its place in [`TABLE`].
#[derive(Clone, Copy)]
enum Setting {
    Partitions,
    SegmentBytes,
    SegmentAge,
    DedupWindow,
    DedupAge,
    RetentionBytes,
    RetentionAge,
    Compact,
    TombstoneGrace,
    CompactionDeadline,
    Compression,
    KeyIndex,
}

struct Rule {
    name: &'static str,
    default: u64,
    range: RangeInclusive<u64>,
    show: fn(u64) -> String,
}

/// Stands for "no limit" in a setting that has one only if asked.
const UNLIMITED: u64 = u64::MAX;
const DAY_MS: u64 = 24 * 3600 * 1000;

const TABLE: [Rule; 12] = [
    Rule { name: "partitions", default: 1, range: 1..=i32::MAX as u64, show: number },
    // Kafka, which should be able to load any segment, keeps positions in 32 signed bits.
    Rule { name: "segment_bytes", default: 256 << 20, range: 64..=i32::MAX as u64, show: number },
    Rule { name: "segment_age", default: 7 * DAY_MS, range: 1..=UNLIMITED, show: age },
    Rule { name: "dedup_window", default: 0, range: 0..=100_000_000, show: number },
    Rule { name: "dedup_age", default: UNLIMITED, range: 1..=UNLIMITED, show: age },
    Rule { name: "retention_bytes", default: UNLIMITED, range: 1..=UNLIMITED, show: number },
    Rule { name: "retention_age", default: UNLIMITED, range: 1..=UNLIMITED, show: age },
    Rule { name: "compact", default: 0, range: 0..=1, show: flag },
    Rule { name: "tombstone_grace", default: DAY_MS, range: 0..=UNLIMITED, show: age },
    Rule { name: "compaction_deadline", default: UNLIMITED, range: 1..=UNLIMITED, show: age },
    Rule { name: "compression", default: 0, range: 0..=4, show: |id| codec(id).name().to_owned() },
    Rule { name: "key_index", default: 0, range: 0..=1, show: flag },
];

/// The one setting that is not a number.
const GROUPS: &str = "delete_when_committed_by";
const MAX_GROUPS: usize = 64;
/// Retention does not make segments smaller than this.
const MIN_ROLL_BYTES: u64 = 16 << 10;

fn flag(value: u64) -> String {
    (value != 0).to_string()
}

fn codec(id: u64) -> Compression {
    Compression::from_id(id).unwrap_or_default()
}

fn number(value: u64) -> String {
    if value == UNLIMITED { "unlimited".to_owned() } else { value.to_string() }
}

fn age(ms: u64) -> String {
    if ms == UNLIMITED { "unlimited".to_owned() } else { format!("{:?}", Duration::from_millis(ms)) }
}

/// The settings to give a topic. Those left out keep their default in a new topic, and their stored value in one that
/// exists. A value that cannot work is refused by the call that is given it.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let log = skidway::Log::open(dir.path(), Default::default())?;
/// use skidway::TopicConfig;
///
/// let orders = log.ensure_topic("orders", TopicConfig::default().partitions(3))?;
/// orders.alter(TopicConfig::default().segment_bytes(1 << 20))?;
///
/// let settings = orders.describe()?.settings;
/// assert_eq!((settings.partitions(), settings.segment_bytes()), (3, 1 << 20));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct TopicConfig {
    numbers: [Option<u64>; TABLE.len()],
    groups: Option<Vec<String>>,
}

impl TopicConfig {
    /// The number of partitions. Default: 1. It can be raised later, but that moves keys to other partitions, so a
    /// key's new records are then not ordered with its old ones.
    pub fn partitions(self, partitions: u32) -> Self {
        self.with(Setting::Partitions, partitions.into())
    }

    /// The size at which a partition starts a new segment file. Only a single larger record exceeds it.
    /// Default: 256 MiB; 64 bytes to just under 2 GiB.
    pub fn segment_bytes(self, bytes: u64) -> Self {
        self.with(Setting::SegmentBytes, bytes)
    }

    /// A record appended this long after a segment's first goes into a new segment. Default: 7 days.
    pub fn segment_age(self, age: Duration) -> Self {
        self.with_age(Setting::SegmentAge, age)
    }

    /// How many [record ids](crate::Record::id) the topic remembers, the latest ones. Each takes its length and about
    /// 100 bytes of memory once the topic is written to. Default: 0, which refuses records with an id.
    pub fn dedup_window(self, ids: u64) -> Self {
        self.with(Setting::DedupWindow, ids)
    }

    /// Forgets a record id this long after it was stored, even within the window. Default: never.
    pub fn dedup_age(self, age: Duration) -> Self {
        self.with_age(Setting::DedupAge, age)
    }

    /// Deletes a partition's oldest records while at least this many bytes would remain. Files go whole, so a quarter
    /// more may be on disk. Default: no limit, which `u64::MAX` restores.
    pub fn retention_bytes(self, bytes: u64) -> Self {
        self.with(Setting::RetentionBytes, bytes)
    }

    /// Deletes records this long after they were appended, whatever their timestamps. Files go whole, so a record may
    /// stay a quarter longer. Default: no limit, which `Duration::MAX` restores.
    pub fn retention_age(self, age: Duration) -> Self {
        self.with_age(Setting::RetentionAge, age)
    }

    /// Deletes only records that each of these groups has committed. With a retention age or size, a record must be
    /// past that too; without one, it goes as soon as they all have, as in a queue. Default: none; at most 64.
    pub fn delete_when_committed_by(self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let groups: BTreeSet<_> = groups.into_iter().map(Into::into).collect();
        Self { groups: Some(groups.into_iter().collect()), ..self }
    }

    /// In time, keeps only each key's last committed record, at its offset. A record without a key is then refused.
    /// Default: off.
    pub fn compact(self, compact: bool) -> Self {
        self.with(Setting::Compact, compact.into())
    }

    /// How long compaction keeps a tombstone after it has removed the key's earlier records. A reader that takes
    /// longer to get from the start to the end may miss a deletion. Default: 1 day.
    pub fn tombstone_grace(self, grace: Duration) -> Self {
        self.with_age(Setting::TombstoneGrace, grace)
    }

    /// Compacts once any record has waited this long, and also overwrites the journal's old copies, so that a value that
    /// was replaced or erased leaves the log's files. It must be given together with
    /// [`compact(true)`](Self::compact). Default: none, and compaction waits until it is worth its cost.
    pub fn compaction_deadline(self, deadline: Duration) -> Self {
        self.with_age(Setting::CompactionDeadline, deadline)
    }

    /// Compresses batches as they go into segments, off the append path. Default: [`Compression::None`].
    pub fn compression(self, compression: Compression) -> Self {
        self.with(Setting::Compression, compression as u64)
    }

    /// Lets records be [found by key](crate::Topic::latest). A record with a key must then go to
    /// [that key's partition](crate::Topic::partition_for), so it can be turned on later only for a topic that has one
    /// partition or no records. Default: off.
    pub fn key_index(self, key_index: bool) -> Self {
        self.with(Setting::KeyIndex, key_index.into())
    }

    fn with(mut self, setting: Setting, value: u64) -> Self {
        self.numbers[setting as usize] = Some(value);
        self
    }

    fn with_age(self, setting: Setting, age: Duration) -> Self {
        self.with(setting, age.as_millis().try_into().unwrap_or(UNLIMITED))
    }

    pub(crate) fn turns_key_index_off(&self) -> bool {
        self.numbers[Setting::KeyIndex as usize] == Some(0)
    }

    fn given(&self) -> impl Iterator<Item = (usize, u64)> {
        self.numbers.iter().enumerate().filter_map(|(tag, value)| Some((tag, (*value)?)))
    }

    /// Fails on a value that cannot work in this build.
    pub(crate) fn validate(&self) -> Result<()> {
        self.check_ranges()?;
        let has_deadline = self.numbers[Setting::CompactionDeadline as usize].is_some_and(|ms| ms != UNLIMITED);
        if has_deadline && self.numbers[Setting::Compact as usize] != Some(1) {
            let reason = "it must be given together with compact(true), or nothing would be erased".to_owned();
            return Err(Error::InvalidSetting { setting: "compaction_deadline", reason });
        }
        self.numbers[Setting::Compression as usize].map_or(Ok(()), |id| codec(id).check_compiled())
    }

    fn check_ranges(&self) -> Result<()> {
        let groups = self.groups.as_deref().unwrap_or_default();
        check_range("number of groups in delete_when_committed_by", groups.len(), 0..=MAX_GROUPS)?;
        groups.iter().try_for_each(|group| names::check_text("group name", group))?;
        self.given().try_for_each(|(tag, value)| check_range(TABLE[tag].name, value, TABLE[tag].range.clone()))
    }

    pub(crate) fn encode(&self, out: &mut impl Put) {
        out.put_list(&self.given().collect::<Vec<_>>(), |out, &(tag, value)| {
            out.put_varint(tag as u64);
            out.put_varint(value);
        });
        out.put_optional(self.groups.as_ref(), |out, groups| {
            out.put_list(groups, |out, group| out.put_bytes(group.as_bytes()))
        });
    }

    pub(crate) fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        let mut config = Self::default();
        for _ in 0..cursor.varint()? {
            let slot = config.numbers.get_mut(cursor.narrow::<usize>()?);
            *slot.ok_or(DecodeError::Malformed("an unknown topic setting"))? = Some(cursor.varint()?);
        }
        config.groups = cursor.optional(|groups| groups.list(|group| group.text().map(String::from)))?;
        config.check_ranges().map_err(|_| DecodeError::Malformed("a topic setting that is out of range"))?;
        Ok(config)
    }
}

impl fmt::Debug for TopicConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shown = self.given().map(|(tag, value)| (TABLE[tag].name, (TABLE[tag].show)(value)));
        formatter.debug_map().entries(shown).entries(self.groups.iter().map(|groups| (GROUPS, groups))).finish()
    }
}

/// The settings that a topic has. [`TopicConfig`] explains each, and can be made from this to copy them.
#[derive(Clone, PartialEq, Eq)]
pub struct TopicSettings {
    numbers: [u64; TABLE.len()],
    groups: Vec<String>,
}

impl TopicSettings {
    /// See [`TopicConfig::partitions`].
    pub fn partitions(&self) -> u32 {
        self.get(Setting::Partitions) as u32
    }

    /// See [`TopicConfig::segment_bytes`].
    pub fn segment_bytes(&self) -> u64 {
        self.get(Setting::SegmentBytes)
    }

    /// See [`TopicConfig::segment_age`].
    pub fn segment_age(&self) -> Duration {
        Duration::from_millis(self.get(Setting::SegmentAge))
    }

    /// See [`TopicConfig::dedup_window`].
    pub fn dedup_window(&self) -> u64 {
        self.get(Setting::DedupWindow)
    }

    /// See [`TopicConfig::dedup_age`].
    pub fn dedup_age(&self) -> Option<Duration> {
        self.limit(Setting::DedupAge).map(Duration::from_millis)
    }

    /// See [`TopicConfig::retention_bytes`].
    pub fn retention_bytes(&self) -> Option<u64> {
        self.limit(Setting::RetentionBytes)
    }

    /// See [`TopicConfig::retention_age`].
    pub fn retention_age(&self) -> Option<Duration> {
        self.limit(Setting::RetentionAge).map(Duration::from_millis)
    }

    /// See [`TopicConfig::delete_when_committed_by`].
    pub fn delete_when_committed_by(&self) -> &[String] {
        &self.groups
    }

    /// See [`TopicConfig::compact`].
    pub fn compact(&self) -> bool {
        self.get(Setting::Compact) != 0
    }

    /// See [`TopicConfig::tombstone_grace`].
    pub fn tombstone_grace(&self) -> Duration {
        Duration::from_millis(self.get(Setting::TombstoneGrace))
    }

    /// See [`TopicConfig::compaction_deadline`].
    pub fn compaction_deadline(&self) -> Option<Duration> {
        self.limit(Setting::CompactionDeadline).map(Duration::from_millis)
    }

    /// See [`TopicConfig::compression`].
    pub fn compression(&self) -> Compression {
        codec(self.get(Setting::Compression))
    }

    /// See [`TopicConfig::key_index`].
    pub fn key_index(&self) -> bool {
        self.get(Setting::KeyIndex) != 0
    }

    pub(crate) fn has_retention(&self) -> bool {
        self.retention_age().is_some() || self.retention_bytes().is_some() || !self.groups.is_empty()
    }

    /// The size at which segments roll. Retention removes whole ones, so each must be a small part of what it keeps.
    pub(crate) fn roll_bytes(&self) -> u64 {
        self.segment_bytes().min((self.get(Setting::RetentionBytes) / 4).max(MIN_ROLL_BYTES))
    }

    /// The age at which segments roll, for the same reason.
    pub(crate) fn roll_age(&self) -> Duration {
        self.segment_age().min(Duration::from_millis((self.get(Setting::RetentionAge) / 4).max(1)))
    }

    fn get(&self, setting: Setting) -> u64 {
        self.numbers[setting as usize]
    }

    fn limit(&self, setting: Setting) -> Option<u64> {
        Some(self.get(setting)).filter(|&value| value != UNLIMITED)
    }

    /// The defaults, changed by `config`.
    pub(crate) fn new(config: &TopicConfig) -> Self {
        Self { numbers: TABLE.map(|rule| rule.default), groups: Vec::new() }.changed(config)
    }

    pub(crate) fn changed(&self, config: &TopicConfig) -> Self {
        let mut changed =
            Self { numbers: self.numbers, groups: config.groups.as_ref().unwrap_or(&self.groups).clone() };
        config.given().for_each(|(tag, value)| changed.numbers[tag] = value);
        if !changed.compact() {
            changed.numbers[Setting::CompactionDeadline as usize] = UNLIMITED;
        }
        changed
    }

    /// Fails on the first setting in `config` that differs from these.
    pub(crate) fn check_matches(&self, topic: &str, config: &TopicConfig) -> Result<()> {
        if let Some(given) = config.groups.as_ref().filter(|&given| *given != self.groups) {
            let (stored, given) = (format!("{:?}", self.groups), format!("{given:?}"));
            return Err(Error::SettingMismatch { topic: topic.to_owned(), setting: GROUPS, stored, given });
        }
        let Some((tag, given)) = config.given().find(|&(tag, given)| self.numbers[tag] != given) else { return Ok(()) };
        let Rule { name: setting, show, .. } = TABLE[tag];
        Err(Error::SettingMismatch {
            topic: topic.to_owned(),
            setting,
            stored: show(self.numbers[tag]),
            given: show(given),
        })
    }
}

impl From<&TopicSettings> for TopicConfig {
    fn from(settings: &TopicSettings) -> Self {
        Self { numbers: settings.numbers.map(Some), groups: Some(settings.groups.clone()) }
    }
}

impl fmt::Debug for TopicSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        TopicConfig::from(self).fmt(formatter)
    }
}
