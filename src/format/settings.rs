//! A topic's settings. One table says what each is called, how it is stored, its default and its range.

use super::{
    DecodeError, Decoded,
    wire::{Cursor, Put},
};
use crate::{Error, Result, config::check_range};
use std::{fmt, ops::RangeInclusive, time::Duration};

/// The discriminant is the setting's stored tag, and its place in [`TABLE`].
#[derive(Clone, Copy)]
enum Setting {
    Partitions,
    SegmentBytes,
    SegmentAge,
    DedupWindow,
    DedupAge,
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

const TABLE: [Rule; 5] = [
    Rule { name: "partitions", default: 1, range: 1..=i32::MAX as u64, show: number },
    // Kafka, which should be able to load any segment, keeps positions in 32 signed bits.
    Rule { name: "segment_bytes", default: 256 << 20, range: 64..=i32::MAX as u64, show: number },
    Rule { name: "segment_age", default: 7 * DAY_MS, range: 1..=UNLIMITED, show: age },
    Rule { name: "dedup_window", default: 0, range: 0..=100_000_000, show: number },
    Rule { name: "dedup_age", default: UNLIMITED, range: 1..=UNLIMITED, show: age },
];

fn number(value: u64) -> String {
    value.to_string()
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
pub struct TopicConfig([Option<u64>; TABLE.len()]);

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

    fn with(mut self, setting: Setting, value: u64) -> Self {
        self.0[setting as usize] = Some(value);
        self
    }

    fn with_age(self, setting: Setting, age: Duration) -> Self {
        self.with(setting, age.as_millis().try_into().unwrap_or(UNLIMITED))
    }

    fn given(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().enumerate().filter_map(|(tag, value)| Some((tag, (*value)?)))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.given().try_for_each(|(tag, value)| check_range(TABLE[tag].name, value, TABLE[tag].range.clone()))
    }

    pub(crate) fn encode(&self, out: &mut impl Put) {
        out.put_list(&self.given().collect::<Vec<_>>(), |out, &(tag, value)| {
            out.put_varint(tag as u64);
            out.put_varint(value);
        });
    }

    pub(crate) fn decode(cursor: &mut Cursor) -> Decoded<Self> {
        let mut config = Self::default();
        for _ in 0..cursor.varint()? {
            let slot = config.0.get_mut(cursor.narrow::<usize>()?);
            *slot.ok_or(DecodeError::Malformed("an unknown topic setting"))? = Some(cursor.varint()?);
        }
        config.validate().map_err(|_| DecodeError::Malformed("a topic setting that is out of range"))?;
        Ok(config)
    }
}

impl fmt::Debug for TopicConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shown = self.given().map(|(tag, value)| (TABLE[tag].name, (TABLE[tag].show)(value)));
        formatter.debug_map().entries(shown).finish()
    }
}

/// The settings that a topic has. [`TopicConfig`] explains each, and can be made from this to copy them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TopicSettings([u64; TABLE.len()]);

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

    fn get(&self, setting: Setting) -> u64 {
        self.0[setting as usize]
    }

    fn limit(&self, setting: Setting) -> Option<u64> {
        Some(self.get(setting)).filter(|&value| value != UNLIMITED)
    }

    /// The defaults, changed by `config`.
    pub(crate) fn new(config: &TopicConfig) -> Self {
        Self(TABLE.map(|rule| rule.default)).changed(config)
    }

    pub(crate) fn changed(mut self, config: &TopicConfig) -> Self {
        config.given().for_each(|(tag, value)| self.0[tag] = value);
        self
    }

    /// Fails on the first setting in `config` that differs from these.
    pub(crate) fn check_matches(&self, topic: &str, config: &TopicConfig) -> Result<()> {
        let Some((tag, given)) = config.given().find(|&(tag, given)| self.0[tag] != given) else { return Ok(()) };
        let Rule { name: setting, show, .. } = TABLE[tag];
        Err(Error::SettingMismatch { topic: topic.to_owned(), setting, stored: show(self.0[tag]), given: show(given) })
    }
}

impl From<TopicSettings> for TopicConfig {
    fn from(settings: TopicSettings) -> Self {
        Self(settings.0.map(Some))
    }
}

impl fmt::Debug for TopicSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        TopicConfig::from(*self).fmt(formatter)
    }
}
