//! Reading one JSON line as a record.

use super::blocks::BYTE_ORDER_MARK;
use crate::terminal::note;
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{error::Category, value::RawValue};
use skidway::Record;
use std::{borrow::Cow, fmt, str::FromStr, sync::Once};

/// An unknown field is refused, because it is a misspelled one or data that would be lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow)]
    value: &'a RawValue,
    #[serde(borrow)]
    headers: Option<Headers<'a>>,
    #[serde(borrow)]
    timestamp: Option<&'a RawValue>,
    #[serde(borrow)]
    partition: Option<&'a RawValue>,
    /// The log gives offsets.
    #[serde(rename = "offset")]
    _offset: Option<IgnoredAny>,
}

/// A blank line gives no record.
pub fn decode(line: &[u8], base64: bool, repartition: bool) -> Result<Option<Record<'_>>> {
    // Files that were joined keep their marks.
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let line = str::from_utf8(line).map_err(|_| anyhow!("it is not UTF-8, which JSON Lines must be"))?;
    if line.trim().is_empty() {
        return Ok(None);
    }
    ensure!(line.trim_start().starts_with('{'), r#"expected one JSON object to a line, such as {{"value":"text"}}"#);
    let line: Line = serde_json::from_str(line).map_err(|error| explain(&error, line))?;

    let mut record = Record::default();
    if let Some(value) = bytes(line.value, base64).context("its value")? {
        record = record.value(value);
    }
    if let Some(key) = line.key.map_or(Ok(None), |key| bytes(key, base64)).context("its key")? {
        record = record.key(key);
    }
    for (name, value) in line.headers.into_iter().flat_map(|headers| headers.0) {
        record = match bytes(value, base64).with_context(|| format!("its header {name:?}"))? {
            Some(value) => record.header(name, value),
            None => record.null_header(name),
        };
    }
    if let Some(time) = line.timestamp {
        record = record.timestamp(milliseconds(time).inspect(|&time| warn_of_seconds(time))?);
    }
    if let Some(partition) = line.partition.filter(|_| !repartition) {
        record = record.partition(whole_number(partition).context("its partition is not a whole number from 0 up")?);
    }
    Ok(Some(record))
}

fn explain(error: &serde_json::Error, line: &str) -> anyhow::Error {
    let (reason, column) = (without_place(error), error.column());
    match error.classify() {
        Category::Eof => anyhow!("the JSON object does not end on this line"),
        Category::Syntax if line.contains("}\r{") => anyhow!("its objects end with CR alone; lines need LF or CRLF"),
        Category::Syntax => anyhow!("it is not valid JSON at column {column}: {reason}"),
        Category::Data | Category::Io => anyhow!(r#"{reason} (a record is written as {{"key":…,"value":…}})"#),
    }
}

/// The parser sees one line at a time, so its own line number would mislead.
fn without_place(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column {}", error.line(), error.column()), "")
}

/// A string gives what it holds. Any other JSON is kept exactly as it was written.
fn bytes(json: &RawValue, base64: bool) -> Result<Option<Cow<'_, [u8]>>> {
    let content: Cow<[u8]> = match json.get().as_bytes() {
        b"null" => return Ok(None),
        [b'"', content @ .., b'"'] if memchr::memchr(b'\\', content).is_none() => content.into(),
        [b'"', ..] => {
            let text = serde_json::from_str::<String>(json.get()).map_err(|error| anyhow!(without_place(&error)))?;
            text.into_bytes().into()
        }
        other => return Ok(Some(other.into())),
    };
    Ok(Some(if base64 { BASE64_STANDARD.decode(content).context("not base64")?.into() } else { content }))
}

/// Data frames write 7 as `7.0`, and some exports as `"7"`.
fn whole_number<T: FromStr>(json: &RawValue) -> Option<T> {
    let text = json.get().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

fn milliseconds(json: &RawValue) -> Result<i64> {
    let time = || json.get().trim_matches('"').parse().map(Timestamp::as_millisecond).ok();
    whole_number(json)
        .or_else(time)
        .context(r#"its timestamp is neither whole milliseconds since 1970 nor a time such as "2027-01-02T10:00Z""#)
}

/// Any number is a valid timestamp, but these are early 1970 in milliseconds and this century in seconds.
fn warn_of_seconds(time: i64) {
    static WARNING: Once = Once::new();
    if (1_000_000_000..4_000_000_000).contains(&time) {
        WARNING.call_once(|| {
            note(format_args!("warning: timestamp {time} looks like seconds; it is read as milliseconds"))
        });
    }
}

/// Pairs or an object, in their order and with any repeats.
struct Headers<'a>(Vec<(String, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Headers<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Headers(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Headers<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(r#"headers such as [["name","value"]] or {"name":"value"}"#)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some(header) = pairs.next_element()? {
            self.0.push(header);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(header) = entries.next_entry()? {
            self.0.push(header);
        }
        Ok(self)
    }
}
