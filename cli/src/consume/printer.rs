//! Writing records to standard output, a poll at a time.

use crate::{
    encoding::{Encoding, Format},
    terminal::{self, Pipe, escape, note},
};
use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use skidway::RecordRef;
use std::io::{self, IsTerminal};

pub struct Printer {
    encoding: Encoding,
    is_terminal: bool,
    buffer: Vec<u8>,
    /// How many more records may be printed.
    allowed: u64,
    /// Whether `produce` would read back some value as another.
    is_blurred: bool,
    pipe: Pipe,
}

/// What became of the records of one poll.
pub struct Printed {
    /// This many, from the first, are with the operating system.
    pub records: usize,
    /// Why the next could not be printed.
    pub outcome: Result<()>,
}

impl Printer {
    pub fn new(encoding: Encoding, max: Option<u64>) -> Self {
        let (is_terminal, allowed) = (io::stdout().is_terminal(), max.unwrap_or(u64::MAX));
        Self { encoding, is_terminal, buffer: Vec::new(), allowed, is_blurred: false, pipe: Pipe::Open }
    }

    pub fn wants_more(&self) -> bool {
        self.allowed > 0 && self.pipe == Pipe::Open
    }

    pub fn print<'a>(&mut self, records: impl Iterator<Item = RecordRef<'a>>) -> Printed {
        self.buffer.clear();
        let records = records.take(self.allowed.try_into().unwrap_or(usize::MAX));
        let printed = match self.encoding.format {
            Format::Lines => Printed { records: self.put_values(records), outcome: Ok(()) },
            Format::Jsonl => self.put_objects(records),
        };
        self.allowed -= printed.records as u64;
        match terminal::write(&self.buffer) {
            Ok(Pipe::Open) => printed,
            failed => {
                self.pipe = Pipe::Closed;
                Printed { records: 0, outcome: failed.map(drop) }
            }
        }
    }

    /// For a follower with nothing to print.
    pub fn check_pipe(&mut self) {
        self.pipe = terminal::pipe();
    }

    /// Says so if the output was not a faithful copy.
    pub fn finish(self) {
        if self.is_blurred && self.pipe == Pipe::Open {
            note("warning: some values are null or hold a line break, which only --format jsonl shows faithfully");
        }
    }

    fn put_values<'a>(&mut self, records: impl Iterator<Item = RecordRef<'a>>) -> usize {
        let mut lines = 0;
        for record in records {
            let value = record.value().unwrap_or_default();
            self.is_blurred |= record.value().is_none();
            if self.encoding.base64 {
                put_base64(&mut self.buffer, value);
            } else if self.is_terminal {
                self.buffer.extend_from_slice(escape::printable(value).as_bytes());
            } else {
                self.buffer.extend_from_slice(value);
                self.is_blurred |= value.last() == Some(&b'\r');
            }
            self.buffer.push(b'\n');
            lines += 1;
        }
        // One pass over the whole is much faster than a search of each value.
        self.is_blurred |= memchr::memchr_iter(b'\n', &self.buffer).count() > lines;
        lines
    }

    fn put_objects<'a>(&mut self, records: impl Iterator<Item = RecordRef<'a>>) -> Printed {
        let mut printed = Printed { records: 0, outcome: Ok(()) };
        for record in records {
            let start = self.buffer.len();
            if let Err(part) = self.put_object(record) {
                self.buffer.truncate(start);
                let (partition, offset) = (record.partition(), record.offset());
                printed.outcome =
                    Err(anyhow!("the {part} at offset {offset} of partition {partition} is not UTF-8; use --base64"));
                break;
            }
            printed.records += 1;
        }
        if escape::json_may_hold_controls(&self.buffer) {
            self.buffer = escape::json(str::from_utf8(&self.buffer).expect("JSON is text")).into_bytes();
        }
        printed
    }

    /// Fails with the name of the part that is not text.
    fn put_object(&mut self, record: RecordRef) -> Result<(), &'static str> {
        self.put_number(r#"{"partition":"#, record.partition());
        self.put_number(r#","offset":"#, record.offset());
        self.put_number(r#","timestamp":"#, record.timestamp());
        self.put_bytes(r#","key":"#, record.key()).ok_or("key")?;
        self.put_bytes(r#","value":"#, record.value()).ok_or("value")?;
        self.buffer.extend_from_slice(br#","headers":["#);
        for (index, (name, value)) in record.headers().enumerate() {
            self.buffer.extend_from_slice(if index == 0 { b"[" } else { b",[" });
            self.put_text(name);
            self.put_bytes(",", value).ok_or("header")?;
            self.buffer.push(b']');
        }
        self.buffer.extend_from_slice(b"]}\n");
        Ok(())
    }

    #[inline]
    fn put_number(&mut self, prefix: &str, number: impl itoa::Integer) {
        self.buffer.extend_from_slice(prefix.as_bytes());
        self.buffer.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, prefix: &str, bytes: Option<&[u8]>) -> Option<()> {
        self.buffer.extend_from_slice(prefix.as_bytes());
        match bytes {
            None => self.buffer.extend_from_slice(b"null"),
            Some(bytes) if self.encoding.base64 => {
                self.buffer.push(b'"');
                put_base64(&mut self.buffer, bytes);
                self.buffer.push(b'"');
            }
            Some(bytes) => self.put_text(str::from_utf8(bytes).ok()?),
        }
        Some(())
    }

    fn put_text(&mut self, text: &str) {
        serde_json::to_writer(&mut self.buffer, text).expect("a vector takes any write");
    }
}

fn put_base64(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let start = buffer.len();
    buffer.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64_STANDARD.encode_slice(bytes, &mut buffer[start..]).expect("there is room for it");
}
