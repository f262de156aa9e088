//! Open transactions, and the ways in which they end.
//!
//! Beginning one writes nothing. Its first append makes it known to the journal, and one entry ends it everywhere.

use super::{
    Engine, Job, Patience, ProducerName, SharedTopic, State, Verdict, Write, dedup::HeldIds, space::RETRY_AFTER,
};
use crate::{
    Error, Result,
    format::{
        PartitionId, ProducerId, TransactionId,
        batch::Outcome,
        checkpoint::StoredTopic,
        entry::{EntryBuilder, Op},
        status::LiveTransaction,
    },
    journal::Reserve,
    partition::Changing,
    sys::{Moment, sync::Mutex},
    ticket::Ticket,
};
use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    task::Waker,
    time::Duration,
};

/// Aborts share an entry up to this many, which takes less than the journal's reserve.
const ABORTS_PER_ENTRY: usize = 128;
const BYTES_PER_ABORT: usize = 12;

/// An open transaction, as [`Log::transactions`](crate::Log::transactions) lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionInfo {
    /// For [`Log::abort_transaction`](crate::Log::abort_transaction).
    pub id: u64,
    /// The name of the producer that began it, if one did.
    pub producer: Option<String>,
    /// How long it has been open.
    pub age: Duration,
    /// The age at which it will be aborted.
    pub timeout: Duration,
    /// The topics and partitions that it has appended to, and so holds back.
    pub partitions: Vec<(String, u32)>,
}

/// What the engine and a transaction's owner share.
pub(crate) struct TransactionHandle {
    pub id: TransactionId,
    producer: Option<ProducerName>,
    began: Moment,
    timeout: Duration,
    /// Why it can no longer commit, if that was not its owner's doing. Set under the order's lock.
    doom: OnceLock<Error>,
    /// Woken under the order's lock when it is doomed.
    on_doom: Mutex<Vec<Waker>>,
}

impl TransactionHandle {
    fn deadline(&self) -> Moment {
        self.began + self.timeout
    }

    /// Why it must be aborted, if it must.
    fn overdue(&self, now: Moment) -> Option<Error> {
        let timed_out = || Error::TransactionTimedOut { id: self.id.0, timeout: self.timeout };
        self.doom.get().cloned().or_else(|| (now >= self.deadline()).then(timed_out))
    }

    /// Fails if it can no longer append or commit.
    #[inline]
    pub fn check_alive(&self, state: &State, now: Moment) -> Result<()> {
        self.overdue(now).map_or(Ok(()), Err)?;
        self.producer.as_ref().map_or(Ok(()), |producer| state.producer(producer).map(drop))
    }

    pub fn doom(&self) -> Option<Error> {
        self.doom.get().cloned()
    }

    /// Wakes `waker` when the transaction is aborted, whoever does that.
    pub fn wake_when_doomed(&self, waker: Waker) {
        let mut wakers = self.on_doom.lock();
        if self.doom.get().is_some() { waker.wake() } else { wakers.push(waker) }
    }

    fn set_doom(&self, reason: &Error) {
        let _ = self.doom.set(reason.clone());
        self.on_doom.lock().drain(..).for_each(Waker::wake);
    }
}

#[derive(Default)]
pub(super) struct Transaction {
    /// `None` for one that recovery found.
    handle: Option<Arc<TransactionHandle>>,
    /// From its first append.
    kafka_id: Option<ProducerId>,
    pub partitions: Vec<PartitionId>,
    pub ids: HeldIds,
}

impl Transaction {
    pub fn began(&self) -> Option<Moment> {
        self.handle.as_ref().map(|handle| handle.began)
    }

    /// What is known of it only in the process that began it.
    pub fn live(&self) -> Option<LiveTransaction> {
        self.handle.as_ref().map(|handle| LiveTransaction {
            id: handle.id,
            producer: handle.producer.as_ref().map(|producer| producer.name.to_string()),
            began_nanos: handle.began.0,
            timeout: handle.timeout,
            has_appended: !self.partitions.is_empty(),
        })
    }
}

#[derive(Default)]
pub(super) struct Transactions {
    open: BTreeMap<TransactionId, Transaction>,
    next_id: TransactionId,
    /// Kafka's producer ids are reused, so that a broker given our segments has few to keep track of.
    free_kafka_ids: Vec<ProducerId>,
    kafka_ids_made: u64,
}

impl Transactions {
    pub fn restore(next_id: TransactionId, topics: &[StoredTopic]) -> Self {
        let mut all = Self { next_id, ..Self::default() };
        for topic in topics {
            for (partition, index) in topic.partitions.iter().zip(0..) {
                for run in &partition.open {
                    let transaction = all.open.entry(run.transaction).or_default();
                    transaction.kafka_id = Some(run.producer);
                    transaction.partitions.push(PartitionId { topic: topic.id, index });
                    all.kafka_ids_made = all.kafka_ids_made.max(run.producer.0.saturating_sub(ProducerId::FIRST.0) + 1);
                }
            }
        }
        all
    }

    pub fn next_id(&self) -> TransactionId {
        self.next_id
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (TransactionId, &Transaction)> {
        self.open.iter().map(|(&id, transaction)| (id, transaction))
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn get_mut(&mut self, id: TransactionId) -> Option<&mut Transaction> {
        self.open.get_mut(&id)
    }

    pub fn get(&self, id: TransactionId) -> Option<&Transaction> {
        self.open.get(&id)
    }

    /// Notes that a transaction appends to a partition. Gives the id that its batches carry.
    pub fn join(&mut self, id: TransactionId, partition_id: PartitionId, partition: &mut Changing) -> ProducerId {
        self.next_id = self.next_id.max(TransactionId(id.0 + 1));
        let transaction = self.open.entry(id).or_default();
        let kafka_id = *transaction.kafka_id.get_or_insert_with(|| {
            self.free_kafka_ids.pop().unwrap_or_else(|| {
                self.kafka_ids_made += 1;
                ProducerId(ProducerId::FIRST.0 + self.kafka_ids_made - 1)
            })
        });
        if partition.join(id, kafka_id) {
            transaction.partitions.push(partition_id);
        }
        kafka_id
    }

    pub fn remove(&mut self, id: TransactionId) -> Option<Transaction> {
        self.open.remove(&id).inspect(|transaction| self.free_kafka_ids.extend(transaction.kafka_id))
    }
}

impl Engine {
    pub fn begin(&self, producer: Option<ProducerName>, timeout: Duration) -> Result<Arc<TransactionHandle>> {
        self.config.check_transaction_timeout(timeout)?;
        let (began, mut order) = (self.host.now(), self.journal.lock());
        order.check_running()?;
        if let Some(Err(fenced)) = producer.as_ref().map(|producer| order.state.producer(producer).map(drop)) {
            drop(order);
            return self.inspect(|_| Err(fenced));
        }
        let transactions = &mut order.state.transactions;
        let handle = Arc::new(TransactionHandle {
            id: transactions.next_id,
            producer,
            began,
            timeout,
            doom: OnceLock::new(),
            on_doom: Mutex::default(),
        });
        transactions.next_id.0 += 1;
        transactions.open.insert(handle.id, Transaction { handle: Some(handle.clone()), ..Transaction::default() });
        self.alarm(Job::Expire).set(handle.deadline());
        self.note_status_change();
        Ok(handle)
    }

    /// Orders the entry that commits a transaction, together with what `entry` holds already. If `check` skips or
    /// refuses it, the transaction is still open.
    pub fn commit_transaction(
        &self,
        handle: &TransactionHandle,
        entry: &mut EntryBuilder,
        topics: &[Arc<SharedTopic>],
        check: impl FnOnce(&State) -> Result<Verdict>,
    ) -> Result<Ticket> {
        let mut order = self.journal.lock();
        order.check_running()?;
        if let Some(transaction) = order.state.transactions.get(handle.id) {
            transaction.ids.record_in(entry);
            if transaction.partitions.is_empty() && entry.is_empty() && topics.is_empty() {
                // Nothing depends on it, so nothing needs to be written.
                if handle.check_alive(&order.state, self.host.now()).is_ok() {
                    order.state.transactions.remove(handle.id);
                    return Ok(Ticket::default());
                }
            }
        }
        drop(order);
        entry.push(&Op::EndTransaction(handle.id, Outcome::Commit));
        let write = Write {
            entry,
            topics,
            has_records: false,
            has_ids: false,
            within: None,
            patience: Patience::Wait,
            made_at: u64::MAX,
        };
        self.write(write, |state| handle.check_alive(state, self.host.now()).and_then(|()| check(state)), &mut |_| {})
    }

    /// Aborts a transaction for its owner. It may have ended already.
    pub fn abort_own(&self, handle: &TransactionHandle) -> Result<Ticket> {
        let aborted =
            self.abort(&[(handle.id, Error::TransactionAborted { id: handle.id.0 })], Reserve::Rescue, Patience::Wait);
        aborted.map(|(ticket, _)| ticket)
    }

    pub fn abort_transaction(&self, id: u64) -> Result<()> {
        let (ticket, count) =
            self.abort(&[(TransactionId(id), Error::TransactionAborted { id })], Reserve::Rescue, Patience::Wait)?;
        if count == 0 {
            self.settle(ticket).and(Err(Error::UnknownTransaction { id }))
        } else {
            self.journal.wait_published(ticket)
        }
    }

    /// Aborts the transactions that holders of `name` began before `epoch`. They can no longer commit, so if there is
    /// no room for this now, the background does it later.
    pub(super) fn abort_fenced(&self, name: &str, epoch: u64) -> Ticket {
        let fenced = |handle: Option<&TransactionHandle>| {
            handle?
                .producer
                .as_ref()
                .filter(|holder| &*holder.name == name && holder.epoch < epoch)
                .map(ProducerName::fenced)
        };
        self.abort_all(&self.choose(fenced), Reserve::Rescue, Patience::Wait).unwrap_or_default()
    }

    /// Aborts every open transaction, as the log opens or closes.
    pub(super) fn abort_remaining(&self) -> Result<Ticket> {
        self.abort_all(&self.choose(|_| Some(Error::Closed)), Reserve::Exhaust, Patience::Wait)
    }

    /// The open transactions for which `reason` has one.
    fn choose(&self, reason: impl Fn(Option<&TransactionHandle>) -> Option<Error>) -> Vec<(TransactionId, Error)> {
        let order = self.journal.lock();
        let open = order.state.transactions.open.iter();
        open.filter_map(|(&id, transaction)| Some((id, reason(transaction.handle.as_deref())?))).collect()
    }

    fn abort_all(&self, doomed: &[(TransactionId, Error)], reserve: Reserve, patience: Patience) -> Result<Ticket> {
        doomed
            .chunks(ABORTS_PER_ENTRY)
            .try_fold(Ticket::default(), |_, some| Ok(self.abort(some, reserve, patience)?.0))
    }

    /// Aborts those of `doomed` that are still open, and gives how many were.
    fn abort(
        &self,
        doomed: &[(TransactionId, Error)],
        reserve: Reserve,
        patience: Patience,
    ) -> Result<(Ticket, usize)> {
        let doom = |transactions: &Transactions, id, reason: &Error| {
            let transaction = transactions.get(id)?;
            transaction.handle.iter().for_each(|handle| handle.set_doom(reason));
            Some(transaction.partitions.is_empty())
        };
        let mut entry = EntryBuilder::with_capacity(doomed.len() * BYTES_PER_ABORT);
        let mut turn =
            self.turn(entry.len() + doomed.len() * BYTES_PER_ABORT, reserve, patience).inspect_err(|_| {
                let order = self.journal.lock();
                doomed.iter().for_each(|(id, reason)| _ = doom(&order.state.transactions, *id, reason));
                self.alarm(Job::Expire).set(self.host.now() + RETRY_AFTER);
            })?;
        let (transactions, mut count) = (&mut turn.state_mut().transactions, 0);
        for (id, reason) in doomed {
            match doom(transactions, *id, reason) {
                None => continue,
                Some(true) => _ = transactions.remove(*id),
                Some(false) => entry.push(&Op::EndTransaction(*id, Outcome::Abort)),
            }
            count += 1;
        }
        Ok((if entry.is_empty() { turn.pass() } else { turn.commit(&mut entry, &mut |_| {})? }, count))
    }

    pub(super) fn expire_step(&self) -> Result<()> {
        let now = self.host.now();
        self.journal.lock().check_running()?;
        let overdue = self.choose(|handle| {
            let handle = handle?;
            let reason = handle.overdue(now);
            if reason.is_none() {
                self.alarm(Job::Expire).set(handle.deadline());
            }
            reason
        });
        overdue.iter().for_each(|(_, reason)| tracing::warn!(%reason, "aborting a transaction"));
        self.abort_all(&overdue, Reserve::Rescue, Patience::Refuse).map(drop)
    }
}
