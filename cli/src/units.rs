//! Sizes, durations and times, as people type and read them.

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::DateTime, tz::TimeZone};
use std::time::Duration;

const UNLIMITED: &str = "unlimited";

pub fn parse_size(text: &str) -> Result<u64> {
    let size = text.parse::<ByteSize>().map_err(|_| anyhow!("expected a size, such as 4096, 500MB or 10GiB"))?;
    Ok(size.as_u64())
}

pub fn parse_size_limit(text: &str) -> Result<u64> {
    if text == UNLIMITED { Ok(u64::MAX) } else { parse_size(text) }
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = if text == "0" { Some(SignedDuration::ZERO) } else { signed_duration(text) };
    let duration = duration.and_then(|duration| duration.try_into().ok());
    duration.ok_or_else(|| anyhow!("expected a duration in units up to weeks, such as 500ms, 90s, 1h30m or 7d"))
}

pub fn parse_duration_limit(text: &str) -> Result<Duration> {
    if text == UNLIMITED { Ok(Duration::MAX) } else { parse_duration(text) }
}

pub fn parse_interval(text: &str) -> Result<Duration> {
    let interval = parse_duration(text)?;
    ensure!(!interval.is_zero(), "it must be more than zero");
    Ok(interval)
}

fn signed_duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// Milliseconds since 1970. A time without an offset is local, and one that a change of the clocks makes ambiguous is
/// refused.
fn parse_time(text: &str) -> Option<i64> {
    let local = || TimeZone::system().to_ambiguous_timestamp(text.parse::<DateTime>().ok()?).unambiguous().ok();
    let ago = || Timestamp::now().checked_add(signed_duration(text).filter(SignedDuration::is_negative)?).ok();
    text.parse::<Timestamp>().ok().or_else(local).or_else(ago).map(Timestamp::as_millisecond)
}

/// A place in a partition. A bare number is always an offset.
pub fn parse_place(text: &str) -> Result<skidway::Start> {
    use skidway::Start;
    match text {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => text.parse().ok().map(Start::Offset).or_else(|| parse_time(text).map(Start::Timestamp)).ok_or_else(|| {
            anyhow!("expected earliest, latest, an offset, or a time such as 2027-01-02T10:00Z, 2027-01-02 or '2h ago'")
        }),
    }
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// Exact to the millisecond, in a form that [`parse_duration`] reads.
pub fn duration(duration: Duration) -> String {
    let (mut rest, mut parts) = (duration.as_millis(), Vec::new());
    for (unit, length) in [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
        if rest >= length {
            parts.push(format!("{}{unit}", rest / length));
            rest %= length;
        }
    }
    if parts.is_empty() { "0s".to_owned() } else { parts.concat() }
}

pub fn limit(shown: Option<String>) -> String {
    shown.unwrap_or_else(|| UNLIMITED.to_owned())
}

pub fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// In UTC. A record's timestamp may be any number, so one beyond the calendar is shown as it is.
pub fn time(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds).map_or_else(|_| milliseconds.to_string(), |time| format!("{time:.3}"))
}

/// "1 record" or "2 records".
pub fn count(number: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

pub fn latency(micros: f64) -> String {
    if micros < 1000.0 { format!("{micros:.0} µs") } else { format!("{:.1} ms", micros / 1000.0) }
}
