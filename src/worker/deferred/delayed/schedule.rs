//! Scheduling, which is an append to the intake and takes no lock of the queue's.

use super::{Delays, FIRST_RUN, INTAKE, MARKS, TOPIC, start, tally_before, upkeep::RUNS_AT_A_TIME};
use crate::{
    Error, Pending, Record, Result, Topic, TopicConfig, WriteBatch,
    api::{Condition, Draft},
    engine::{Engine, Job, Patience, State, Verdict, Write},
    format::{
        PartitionId,
        delayed::{DelayedId, Scheduled},
        entry::{EntryBuilder, RecordOp},
        wire::{Measure, Put},
    },
    sys::sync::Ordering::Relaxed,
    worker::deferred::shelf::{SEGMENT_BYTES, Shelf, until_undisturbed},
};
use std::{
    any::Any,
    ops::RangeInclusive,
    slice,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// Serials leave this many bits for each millisecond of the clock.
const SERIAL_BITS: u32 = 20;

impl WriteBatch {
    /// Adds a record that is appended to `topic` once the wall clock has reached `due`: never sooner, and exactly once
    /// across crashes. The commit makes it durable, and from then on the id can [cancel](crate::Log::cancel_delayed) it.
    /// A time in the past means at once, and records with equal times keep the order of these calls.
    ///
    /// It fails as [`append`](Self::append) does. Only the first such call after an open blocks, to make or read the
    /// queue. The record has no place in the [`Receipt`](crate::Receipt).
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// use skidway::Record;
    /// use std::time::{Duration, SystemTime};
    ///
    /// let mut batch = log.write_batch();
    /// batch.append(&orders, Record::new("created"))?;
    /// batch.append_at(&orders, Record::new("remind"), SystemTime::now() + Duration::from_secs(3600))?;
    /// batch.commit()?;
    /// assert_eq!((orders.offsets(0)?.end, log.delayed()?.pending), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn append_at(&mut self, topic: &Topic, record: Record, due: SystemTime) -> Result<DelayedId> {
        let id = self.draft.step(topic, |draft| {
            let scheduling = match Scheduling::place_in(draft) {
                Some(place) => place,
                None => {
                    draft.conditions.push(Box::new(Scheduling::new(topic.engine())?));
                    draft.conditions.len() - 1
                }
            };
            let scheduling: &mut dyn Any = &mut *draft.conditions[scheduling];
            scheduling.downcast_mut::<Scheduling>().expect("it was found by its type").add(
                topic,
                &record,
                due,
                &draft.entry,
            )
        })?;
        self.delayed += 1;
        Ok(id)
    }

    /// As [`append_at`](Self::append_at), for the time that is `delay` from now by the wall clock.
    pub fn append_after(&mut self, topic: &Topic, record: Record, delay: Duration) -> Result<DelayedId> {
        self.append_at(topic, record, after(topic.engine(), delay))
    }
}

impl Topic {
    /// Schedules a record as [`WriteBatch::append_at`] does, and blocks until that has the configured durability.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let log = skidway::Log::open(dir.path(), Default::default())?;
    /// # let orders = log.ensure_topic("orders", Default::default())?;
    /// use skidway::{Record, Start};
    /// use std::time::{Duration, SystemTime};
    ///
    /// let due = SystemTime::now() + Duration::from_millis(20);
    /// orders.append_at(Record::new("remind"), due)?;
    /// let records = orders.reader(0, Start::Earliest)?.poll(Duration::from_secs(60))?;
    /// assert!(records.len() == 1 && SystemTime::now() >= due);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn append_at(&self, record: Record, due: SystemTime) -> Result<DelayedId> {
        self.send_at(record, due)?.wait()
    }

    /// As [`append_at`](Self::append_at), for the time that is `delay` from now by the wall clock.
    pub fn append_after(&self, record: Record, delay: Duration) -> Result<DelayedId> {
        self.append_at(record, after(self.engine(), delay))
    }

    /// As [`append_at`](Self::append_at), but returns before the record is durable, as [`send`](Self::send) does.
    pub fn send_at(&self, record: Record, due: SystemTime) -> Result<Pending<DelayedId>> {
        let engine = self.engine();
        let capacity = record.size_hint().min(engine.config.max_record_bytes) + self.name().len();
        let mut entry = EntryBuilder::with_capacity(capacity);
        let id = engine.layer::<Delays>().encode(self, &record, due, &mut entry, 0)?;
        // Its partition is chosen again when it is due, so no change to the topic comes too late.
        let (topics, patience, made_at) = (slice::from_ref(&self.shared), Patience::Wait, u64::MAX);
        let write =
            Write { entry: &mut entry, topics, has_records: true, has_ids: false, within: None, patience, made_at };
        let ticket = engine.write(write, |_| Ok(Verdict::Store), &mut |_| {})?;
        engine.alarm(Job::Deliver).ring();
        Ok(Pending::new(engine.clone(), ticket, id))
    }
}

pub(in crate::worker) fn after(engine: &Engine, delay: Duration) -> SystemTime {
    // The clock's reading is rounded down, and the record must not be early.
    let now = Duration::from_millis(engine.host.wall_ms().max(0) as u64 + 1);
    SystemTime::UNIX_EPOCH.checked_add(now.saturating_add(delay)).unwrap_or(DelayedId::LAST.due())
}

/// A draft's delayed records. They go last in its entry.
pub(in crate::worker::deferred) struct Scheduling {
    engine: Arc<Engine>,
    delays: Arc<Delays>,
    records: EntryBuilder,
    pub serials: Option<RangeInclusive<u64>>,
}

impl Scheduling {
    fn new(engine: &Arc<Engine>) -> Result<Self> {
        let records = EntryBuilder::with_capacity(0);
        engine.check_writable().map(|()| Self {
            engine: engine.clone(),
            delays: engine.layer(),
            records,
            serials: None,
        })
    }

    fn place_in(draft: &Draft) -> Option<usize> {
        draft.conditions.iter().position(|condition| (&**condition as &dyn Any).is::<Self>())
    }

    pub fn of(draft: &Draft) -> Option<&Self> {
        (&*draft.conditions[Self::place_in(draft)?] as &dyn Any).downcast_ref()
    }

    fn add(&mut self, topic: &Topic, record: &Record, due: SystemTime, others: &EntryBuilder) -> Result<DelayedId> {
        self.records.overhead = others.overhead;
        let id = self.delays.encode(topic, record, due, &mut self.records, others.len())?;
        self.serials = Some(self.serials.as_ref().map_or(id.serial, |known| *known.start())..=id.serial);
        Ok(id)
    }
}

impl Condition for Scheduling {
    fn record_in(&self, entry: &mut EntryBuilder) {
        entry.extend(&self.records);
    }

    fn check(&self, _: &State) -> Result<()> {
        Ok(())
    }

    fn stored(&mut self) {
        self.engine.alarm(Job::Deliver).ring();
    }
}

impl Delays {
    /// Checks a record as an append would, and adds it to an entry that will have `other_bytes` more.
    fn encode(
        &self,
        topic: &Topic,
        record: &Record,
        due: SystemTime,
        entry: &mut EntryBuilder,
        other_bytes: usize,
    ) -> Result<DelayedId> {
        let (engine, partition) = (topic.engine(), topic.place(record)?);
        let body_len = record.check(engine.config.max_record_bytes)?;
        if record.id.is_some() {
            engine.check_remembers_ids(&topic.shared)?;
        }
        let scheduled = Scheduled {
            topic: topic.name(),
            partition,
            follows_key: record.partition.is_none() && !topic.has_partitioner(),
            record: RecordOp { timestamp: record.timestamp, id: record.id.as_deref(), body: &[] },
        };
        let mut value = Measure(body_len);
        scheduled.encode_head(&mut value);
        // The stored record's body is laid out by hand, so that the user's is copied only once.
        let mut whole = Measure(value.0 + 1);
        put_key_and_length(&mut whole, DelayedId::LAST, value.0);
        engine.config.check_write_bytes(entry.counted_len(other_bytes + whole.0))?;

        let intake = self.intake.get().copied().map_or_else(|| self.open_intake(engine), Ok)?;
        let nanos = due.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let due_micros = nanos.div_ceil(1000).try_into().unwrap_or(u64::MAX);
        let id = DelayedId { due_micros, serial: self.next_serial.fetch_add(1, Relaxed) };
        entry.reserve(whole.0);
        let out = entry.begin_record(intake, None, None, whole.0);
        put_key_and_length(out, id, value.0);
        scheduled.encode_head(out);
        record.put_body(out);
        out.put_zigzag(0); // Headers.
        Ok(id)
    }

    /// Makes the hidden topic if there is none, and finds where serials go on.
    #[cold]
    fn open_intake(&self, engine: &Arc<Engine>) -> Result<PartitionId> {
        engine.check_writable()?;
        let config = TopicConfig::default().partitions(FIRST_RUN + RUNS_AT_A_TIME).segment_bytes(SEGMENT_BYTES);
        let topic = engine.ensure_hidden_topic(TOPIC, &config).map_err(Error::for_bystander)?;
        let (intake, marks) = (Shelf::of(&topic, INTAKE)?, Shelf::of(&topic, MARKS)?);
        let last_stored = until_undisturbed(|| {
            let mut last = 0;
            intake.scan(engine, intake.offsets(), |record, bytes| {
                DelayedId::decode(record.key(bytes)).map(|id| last = id.serial.max(last))
            })?;
            Ok(last.max(tally_before(engine, &topic, marks.offsets())?.last_serial))
        })?;
        // Ids were also given to batches that are not stored. The clock and chance keep those from being given again.
        let by_clock = (engine.host.wall_ms().clamp(0, i64::MAX >> SERIAL_BITS) as u64) << SERIAL_BITS;
        let first = by_clock.max(last_stored + 1) + u64::from(engine.host.random());
        self.next_serial.fetch_max(first, Relaxed);
        start(engine).map(|()| *self.intake.get_or_init(|| intake.0.id))
    }
}

#[inline]
fn put_key_and_length(out: &mut impl Put, id: DelayedId, value_len: usize) {
    out.put_nullable(Some(&id.to_bytes()));
    out.put_zigzag(value_len as i64);
}
