//! Delayed records that cannot be delivered. They are kept until the user has dealt with them.

use super::{
    OVERFLOW, SET_ASIDE, TOPIC,
    transfer::{Transfer, transfer_bytes},
};
use crate::{
    Error, Log, Record, Result,
    engine::{Engine, Patience, SharedTopic},
    format::{
        Decoded,
        delayed::{DelayedId, Scheduled, SetAside},
        record::Located,
        wire::Cursor,
    },
    partition::Fetched,
    worker::deferred::{
        destinations::Destinations,
        shelf::{Shelf, until_undisturbed},
    },
};
use std::{borrow::Cow, ops::Range};

/// A delayed record that was set aside, from [`Log::undeliverable`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undeliverable {
    /// Its id, which also tells when it was due.
    pub id: DelayedId,
    /// The name of the topic that it was for.
    pub topic: String,
    /// Why it could not be delivered.
    pub reason: String,
    /// The record, with its partition only if the caller or a partitioner chose that.
    pub record: Record<'static>,
    offset: u64,
    overflow_end: u64,
}

impl Log {
    /// The oldest `max` of the delayed records that were set aside: those whose topic was deleted, has become compacted
    /// while they have no key, or that are too large for the log's present buffers. It blocks while it reads them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// for lost in log.undeliverable(100)? {
    ///     log.ensure_topic(&lost.topic, Default::default())?.append(lost.record.clone())?;
    ///     log.discard_undeliverable(&lost)?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn undeliverable(&self, max: usize) -> Result<Vec<Undeliverable>> {
        let engine = self.engine();
        let Some(topic) = engine.find_hidden_topic(TOPIC)? else { return Ok(Vec::new()) };
        let siding = Siding::of(&topic)?;
        until_undisturbed(|| {
            let published = siding.records.0.offsets(&engine.store)?;
            let (mut next, mut found, mut fetched) = (published.start, Vec::new(), Fetched::default());
            while found.len() < max && next < published.high_watermark {
                next = siding.records.read(engine, next..published.high_watermark, &mut fetched)?;
                for record in fetched.records.iter().take(max - found.len()) {
                    found.push(siding.read(engine, record, fetched.bytes())?);
                }
            }
            Ok(found)
        })
    }

    /// Discards `last`, which this log [listed](Self::undeliverable), and all that were set aside before it. It blocks
    /// until that is durable, and works on a full disk.
    pub fn discard_undeliverable(&self, last: &Undeliverable) -> Result<()> {
        let engine = self.engine();
        let topic = engine.find_hidden_topic(TOPIC)?.ok_or_else(|| Error::UnknownTopic { topic: TOPIC.to_owned() })?;
        let Siding { records, overflow, .. } = Siding::of(&topic)?;
        engine.delete_before(&records.0, last.offset + 1)?;
        if last.overflow_end > overflow.offsets().start {
            engine.delete_before(&overflow.0, last.overflow_end)
        } else {
            Ok(())
        }
    }
}

pub(super) struct Siding {
    records: Shelf,
    overflow: Shelf,
    /// The last record that was written in pieces, and where they start, so that a retry need not start again.
    pieces: Option<(DelayedId, u64)>,
}

impl Siding {
    pub fn of(topic: &SharedTopic) -> Result<Self> {
        Ok(Self { records: Shelf::of(topic, SET_ASIDE)?, overflow: Shelf::of(topic, OVERFLOW)?, pieces: None })
    }

    pub fn add(&self, transfer: &mut Transfer, id: DelayedId, refusal: &Error, value: &[u8]) {
        self.note(transfer, id, refusal, 0..0, value);
    }

    /// Sets aside a record that the log took under higher limits, and can now move only a piece at a time.
    pub fn add_in_pieces(
        &mut self,
        engine: &Engine,
        transfer: &mut Transfer,
        id: DelayedId,
        value: &[u8],
        patience: Patience,
    ) -> Result<()> {
        let end = self.overflow.end();
        let start = self.pieces.filter(|&(begun, _)| begun == id).map_or(end, |(_, start)| start);
        self.pieces = Some((id, start));
        for piece in value.chunks(transfer_bytes(engine)).skip((end - start) as usize) {
            let mut to = Destinations::new(engine);
            self.overflow.push(&mut to.entry, None, Some(piece));
            to.write(engine, true, patience, &mut |_| {})?;
        }
        let refusal = engine.config.too_large_for_an_entry(value.len());
        self.note(transfer, id, &refusal, start..self.overflow.end(), &[]);
        transfer.tally.retired += 1;
        Ok(())
    }

    fn note(&self, transfer: &mut Transfer, id: DelayedId, refusal: &Error, overflow: Range<u64>, whole: &[u8]) {
        tracing::warn!(%id, %refusal, "a delayed record cannot be delivered; Log::undeliverable has it");
        let note = SetAside { reason: &refusal.to_string(), overflow, whole }.encode();
        self.records.push(&mut transfer.to.entry, Some(&id.to_bytes()), Some(&note));
    }

    fn read(&self, engine: &Engine, stored: &Located, bytes: &[u8]) -> Result<Undeliverable> {
        let damaged = self.records.damaged(engine);
        let SetAside { reason, overflow, whole } = SetAside::decode(stored.value(bytes)).map_err(&damaged)?;
        let mut value = Cow::Borrowed(whole);
        if !overflow.is_empty() {
            self.overflow.scan(engine, overflow.clone(), |piece, bytes| {
                value.to_mut().extend_from_slice(piece.value(bytes).unwrap_or_default());
                Ok(())
            })?;
        }
        let scheduled = Scheduled::decode(&value).map_err(&damaged)?;
        Ok(Undeliverable {
            id: DelayedId::decode(stored.key(bytes)).map_err(&damaged)?,
            topic: scheduled.topic.to_owned(),
            reason: reason.to_owned(),
            record: record_of(&scheduled).map_err(&damaged)?,
            offset: stored.offset,
            overflow_end: overflow.end,
        })
    }
}

fn record_of(scheduled: &Scheduled) -> Decoded<Record<'static>> {
    let mut body = Cursor::new(scheduled.record.body);
    let owned = |bytes: Option<&[u8]>| bytes.map(|bytes| Cow::Owned(bytes.to_vec()));
    let (key, value, mut headers) = (owned(body.nullable()?), owned(body.nullable()?), Vec::new());
    for _ in 0..body.zigzag()? {
        let name = String::from_utf8_lossy(body.nullable()?.unwrap_or_default()).into_owned();
        headers.push((name.into(), owned(body.nullable()?)));
    }
    let partition = (!scheduled.follows_key).then_some(scheduled.partition.index);
    Ok(Record { key, value, headers, id: owned(scheduled.record.id), timestamp: scheduled.record.timestamp, partition })
}
