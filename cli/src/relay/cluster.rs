//! One connection to Kafka, which is dropped at its first failure. An open transaction is then aborted by the next.

use super::{
    events::Events,
    failure::{self, Attempt, Failure, Refusal},
    position::Position,
    settings::Settings,
    waiting::{BRIEF_WAIT, Disposable, wait_until, within},
    warnings::Warnings,
};
use anyhow::anyhow;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, Producer, PurgeConfig, ThreadedProducer},
};
use skidway::RecordRef;
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

/// Short waits for a first answer notice an interrupt soon, and the longer ones that follow let a slow answer through.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub struct Cluster<'a> {
    settings: &'a Settings,
    warnings: &'a Warnings,
    producer: Disposable<ThreadedProducer<Events>>,
    group: Arc<ConsumerGroupMetadata>,
    /// For each call.
    timeout: Duration,
}

/// Reads the stored position. It never joins the group.
pub type PositionReader = Disposable<BaseConsumer>;

impl<'a> Cluster<'a> {
    /// It returns before a broker has answered.
    pub fn new(
        settings: &'a Settings,
        warnings: &'a Arc<Warnings>,
        batch_bytes: usize,
        timeout: Duration,
    ) -> Attempt<(Self, PositionReader)> {
        let unusable =
            |error| anyhow!("the settings cannot be used: {}", settings.without_secrets(&format!("{error}")));
        let events = Events::new(settings, warnings);
        let producer = settings.producer(batch_bytes).create_with_context(events).map_err(unusable)?;
        let reader: BaseConsumer = settings.position_reader().create().map_err(unusable)?;
        let group = reader.group_metadata().ok_or_else(|| anyhow!("{:?} cannot name a group", settings.name))?;
        let (producer, group) = (Disposable::new(producer), Arc::new(group));
        Ok((Self { settings, warnings, producer, group, timeout }, Disposable::new(reader)))
    }

    /// Fails unless the topic is there with as many partitions. Gives up early once `is_pointless` says so.
    pub fn check_topic(&self, partitions: u32, is_pointless: impl Fn() -> bool) -> Attempt<()> {
        let (Settings { topic, brokers, .. }, began, mut wait) = (self.settings, Instant::now(), FIRST_WAIT);
        let metadata = self.call("find the topic", || {
            loop {
                match self.producer.client().fetch_metadata(Some(topic), wait) {
                    Err(_) if began.elapsed() < self.timeout && !is_pointless() => thread::sleep(wait / 10),
                    fetched => break fetched,
                }
                wait = (wait * 2).min(LONGEST_WAIT);
            }
        })?;
        let found = metadata.topics().first().map(|found| (found.error().map(Code::from), found.partitions().len()));
        match found {
            None | Some((Some(Code::UnknownTopicOrPartition), _)) => {
                let partitions = crate::units::count(partitions.into(), "partition");
                Err(anyhow!("Kafka at {brokers} has no topic {topic:?}; create it there, with {partitions}").into())
            }
            Some((Some(code), _)) => self.check("find the topic", Err(KafkaError::MetadataFetch(code))),
            Some((None, count)) if count == partitions as usize => Ok(()),
            Some((None, count)) => Err(Failure::Final(anyhow!(
                "the partition counts differ: the log's topic has {partitions} and Kafka's {topic:?} has {count}; \
                 add partitions to the smaller"
            ))),
        }
    }

    /// Why TLS or SASL has failed, if one has.
    pub fn distrust(&self) -> Option<String> {
        self.producer.context().reported().distrust.clone()
    }

    /// Fences every other relay of this name, and blocks until its transaction has been committed or aborted.
    pub fn take_over(&self) -> Attempt<()> {
        self.call("begin as the topic's relay", || self.producer.init_transactions(self.timeout))
    }

    /// By partition. Another relay may move them, unless this one has [taken over](Self::take_over).
    pub fn positions(&self, reader: &PositionReader, partitions: u32) -> Attempt<Vec<Option<Position>>> {
        let (mut asked, mut positions) = (TopicPartitionList::new(), vec![None; partitions as usize]);
        asked.add_partition_range(&self.settings.topic, 0, partitions as i32 - 1);
        for stored in self.call("read the position", || reader.committed_offsets(asked, self.timeout))?.elements() {
            // A pending offset, or one that cannot be read, must not pass for a missing one.
            self.check("read the position", stored.error())?;
            let is_intact = |position: &Position| stored.offset() == Offset::Offset(position.next as i64);
            positions[stored.partition() as usize] = Position::from_metadata(stored.metadata()).filter(is_intact);
        }
        Ok(positions)
    }

    /// Records that Kafka's retention has removed count too.
    pub fn has_had_records(&self, partition: u32) -> Attempt<bool> {
        let offsets = || self.producer.client().fetch_watermarks(&self.settings.topic, partition as i32, self.timeout);
        self.call("find the end of the topic", offsets).map(|(_, end)| end > 0)
    }

    /// `committed` are the positions so far. If the topic has been made again they must not be stored anew, or it would
    /// never get the records before them.
    pub fn begin(&self, committed: impl IntoIterator<Item = (u32, Position)>) -> Attempt<()> {
        if let Some((partition, _)) = committed.into_iter().find(|(_, position)| position.records > 0)
            && !self.has_had_records(partition)?
        {
            let advice = "if Kafka does not drop the position, run once with --reset-to earliest";
            return Err(Failure::Passing(format!("Kafka's topic was made again, and is owed every record; {advice}")));
        }
        self.check("begin a transaction", self.producer.begin_transaction())
    }

    /// Queues a record, and blocks while the queue is full.
    pub fn send(&self, record: RecordRef, timestamp: i64) -> Attempt<()> {
        let refuse = |reason: &str| {
            Failure::Refused(Refusal { at: record.position(), reason: reason.to_owned(), divisible_bytes: None })
        };
        if timestamp == 0 {
            return Err(refuse("librdkafka would replace its timestamp of 0 by the time now; give --min-timestamp 1"));
        }
        let headers = record.headers().fold(None, |headers: Option<OwnedHeaders>, (key, value)| {
            Some(headers.unwrap_or_default().insert(Header { key, value }))
        });
        let mut message = BaseRecord {
            topic: &self.settings.topic,
            partition: Some(record.partition() as i32),
            payload: record.value(),
            key: record.key(),
            timestamp: Some(timestamp),
            headers,
            delivery_opaque: Box::new(record.offset()),
        };
        let mut was_empty = false;
        loop {
            let Err((error, unsent)) = self.producer.send(message) else { return Ok(()) };
            match failure::code_of(&error) {
                Some(Code::QueueFull) if was_empty => {
                    return Err(refuse("it is too large for queue.buffering.max.kbytes"));
                }
                Some(Code::QueueFull) => {
                    let queued = self.producer.in_flight_count();
                    self.call("deliver records", || self.wait_until_fewer_than(queued.max(1)))?;
                    was_empty = queued == 0;
                    message = unsent;
                }
                Some(Code::MessageSizeTooLarge) => return Err(refuse("it is too large for message.max.bytes")),
                _ => return self.check("send a record", Err(error)),
            }
        }
    }

    /// Blocks until Kafka has all that was sent.
    pub fn deliver(&self) -> Attempt<()> {
        self.call("deliver records", || self.wait_until_fewer_than(1))
    }

    /// Commits what was sent, together with these positions.
    pub fn commit(&self, positions: impl IntoIterator<Item = (u32, Position)>) -> Attempt<()> {
        let mut offsets = TopicPartitionList::new();
        for (partition, position) in positions {
            let mut entry = offsets.add_partition(&self.settings.topic, partition as i32);
            self.check("store the position", entry.set_offset(Offset::Offset(position.next as i64)))?;
            entry.set_metadata(position.to_metadata());
        }
        let (producer, group, timeout) = (self.producer.clone(), self.group.clone(), self.timeout);
        let store = move || producer.send_offsets_to_transaction(&offsets, &group, timeout);
        let timed_out = Err(KafkaError::Global(Code::OperationTimedOut));
        self.call("store the position", || within(timeout, store).unwrap_or(timed_out))?;
        // The commit would wait for these too, but in steps of 100 ms.
        self.deliver()?;
        self.call("commit", || self.producer.commit_transaction(self.timeout))?;
        *self.producer.context().reported() = Default::default();
        self.warnings.all_clear();
        Ok(())
    }

    /// Lets Kafka's readers move on at once. If it fails, the next relay or the transaction's timeout does that.
    pub fn abort(&self) {
        let _ = self.producer.abort_transaction(BRIEF_WAIT);
    }

    fn wait_until_fewer_than(&self, queued: i32) -> KafkaResult<()> {
        // After one failure librdkafka sends no more, and the rest would wait until they time out.
        let undelivered = || self.producer.context().reported().undelivered;
        let has_ended =
            wait_until(self.timeout, || self.producer.in_flight_count() < queued || undelivered().is_some());
        undelivered().or((!has_ended).then_some(Code::OperationTimedOut)).map(KafkaError::Flush).map_or(Ok(()), Err)
    }

    fn call<T>(&self, doing: &str, call: impl FnOnce() -> KafkaResult<T>) -> Attempt<T> {
        self.check(doing, self.warnings.watch(call))
    }

    fn check<T>(&self, doing: &str, result: KafkaResult<T>) -> Attempt<T> {
        result.map_err(|error| {
            // A call can fail before the reports on the records that spoiled the transaction have all been heard.
            let producer = self.producer.clone();
            within(BRIEF_WAIT, move || producer.purge(PurgeConfig::default().queue().inflight()));
            let has_heard_all = wait_until(BRIEF_WAIT, || self.producer.in_flight_count() == 0);
            let reported = self.producer.context().reported();
            if let Some(refusal) = reported.refusal.as_ref().filter(|_| has_heard_all) {
                return Failure::Refused(refusal.clone());
            }
            let cause = match (&reported.connection, &error, error.rdkafka_error_code()) {
                (Some(connection), ..) => connection.clone(),
                (None, KafkaError::Transaction(error), _) => error.to_string(),
                (None, _, Some(code)) => code.to_string(),
                (None, other, None) => other.to_string(),
            };
            let message = format!("cannot {doing}: {}", self.settings.without_secrets(&cause));
            if [failure::code_of(&error), reported.undelivered].into_iter().flatten().any(failure::is_final) {
                Failure::Final(anyhow!("Kafka at {}: {message}", self.settings.brokers))
            } else {
                Failure::Passing(message)
            }
        })
    }
}
