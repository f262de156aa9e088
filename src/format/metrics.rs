//! The figures that only a log's writer knows, which its status file passes on to other processes.

use super::{
    Decoded, ensure,
    wire::{Cursor, Put},
};

/// Larger values count as this one.
const LARGEST: u64 = 1 << 62;

/// How values are spread, in buckets that are at most a quarter wider than the one before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: Vec<u64>,
    sum: u64,
}

impl Histogram {
    pub(crate) fn record(&mut self, value: u64) {
        let bucket = bucket_of(value);
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
        self.sum = self.sum.saturating_add(value);
    }

    /// How many values there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum, exactly.
    pub fn sum(&self) -> u64 {
        self.sum
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.sum as f64 / self.count() as f64)
    }

    /// A value that this share of them, from 0 to 1, does not exceed: the upper bound of a bucket.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let (rank, mut seen) = (((share.clamp(0.0, 1.0) * self.count() as f64).ceil() as u64).max(1), 0);
        self.buckets().find_map(|(bound, count)| {
            seen += count;
            (seen >= rank).then_some(bound)
        })
    }

    /// The values that have been added since an earlier snapshot of the same histogram.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let before = earlier.counts.iter().chain(std::iter::repeat(&0));
        let counts = self.counts.iter().zip(before).map(|(now, before)| now.saturating_sub(*before)).collect();
        Self { counts, sum: self.sum.saturating_sub(earlier.sum) }
    }

    /// Each bucket's upper bound, which it includes, and how many values it holds. Lowest first.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.counts.iter().enumerate().map(|(bucket, &count)| (upper_bound(bucket), count))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.sum);
        out.put_list(&self.counts, |out, &count| out.put_varint(count));
    }

    fn decode(body: &mut Cursor) -> Decoded<Self> {
        let (sum, counts) = (body.varint()?, body.list(Cursor::varint)?);
        let is_possible = counts.len() <= bucket_of(LARGEST) + 1 && counts.iter().all(|&count| count < 1 << 56);
        ensure(is_possible, "an impossible histogram").map(|()| Self { counts, sum })
    }
}

fn bucket_of(value: u64) -> usize {
    match value.clamp(1, LARGEST) - 1 {
        small @ ..4 => small as usize,
        below => (below.ilog2() as usize - 1) * 4 + (below >> (below.ilog2() - 2) & 3) as usize,
    }
}

fn upper_bound(bucket: usize) -> u64 {
    if bucket < 4 { bucket as u64 + 1 } else { (5 + bucket as u64 % 4) << (bucket / 4 - 1) }
}

/// What a log's writer has done since it was opened, and how it stands now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriterMetrics {
    /// Entries in the one order: appends, batches, offset commits, decisions and changes to topics.
    pub writes: u64,
    /// The records in them.
    pub records: u64,
    /// Their size in the journal.
    pub written_bytes: u64,
    /// Appends and commits that the log refused: for want of room, on a condition, or because it has stopped.
    pub write_errors: u64,
    /// How long each sync of the journal took, in microseconds.
    pub sync_micros: Histogram,
    /// How many writes shared each sync.
    pub writes_per_sync: Histogram,
    /// How long each transaction that wrote something was open, in microseconds.
    pub transaction_micros: Histogram,
    /// How many of those committed.
    pub transactions_committed: u64,
    /// How many were aborted, by their owner or otherwise.
    pub transactions_aborted: u64,
    /// The memory that holds records which are not in a segment yet.
    pub buffer_bytes: u64,
    /// Its budget, [`Config::buffer_bytes`](crate::Config::buffer_bytes).
    pub buffer_limit_bytes: u64,
    /// The callers who are waiting for room in that budget or in the journal.
    pub waiting_writers: u64,
    /// The part of the journal that is in use.
    pub journal_bytes: u64,
    /// Its cap, [`Config::journal_bytes`](crate::Config::journal_bytes).
    pub journal_limit_bytes: u64,
    /// The checkpoints that have been written.
    pub checkpoints: u64,
    /// The times that background work has failed.
    pub background_failures: u64,
    /// What has stopped the log, or else what keeps it from checkpointing now.
    pub failure: Option<String>,
}

impl WriterMetrics {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let numbers = [
            self.writes,
            self.records,
            self.written_bytes,
            self.write_errors,
            self.transactions_committed,
            self.transactions_aborted,
            self.buffer_bytes,
            self.buffer_limit_bytes,
            self.waiting_writers,
            self.journal_bytes,
            self.journal_limit_bytes,
            self.checkpoints,
            self.background_failures,
        ];
        numbers.into_iter().for_each(|number| out.put_varint(number));
        [&self.sync_micros, &self.writes_per_sync, &self.transaction_micros].iter().for_each(|each| each.encode(out));
        out.put_optional(self.failure.as_deref().map(str::as_bytes), Put::put_bytes);
    }

    pub(super) fn decode(body: &mut Cursor) -> Decoded<Self> {
        Ok(Self {
            writes: body.varint()?,
            records: body.varint()?,
            written_bytes: body.varint()?,
            write_errors: body.varint()?,
            transactions_committed: body.varint()?,
            transactions_aborted: body.varint()?,
            buffer_bytes: body.varint()?,
            buffer_limit_bytes: body.varint()?,
            waiting_writers: body.varint()?,
            journal_bytes: body.varint()?,
            journal_limit_bytes: body.varint()?,
            checkpoints: body.varint()?,
            background_failures: body.varint()?,
            sync_micros: Histogram::decode(body)?,
            writes_per_sync: Histogram::decode(body)?,
            transaction_micros: Histogram::decode(body)?,
            failure: body.optional(Cursor::text)?.map(String::from),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_falls_in_the_first_bucket_whose_bound_reaches_it() {
        for value in (1..5000).chain([1 << 40, (1 << 40) + 1, LARGEST]) {
            let bucket = bucket_of(value);
            assert!(value <= upper_bound(bucket) && (bucket == 0 || upper_bound(bucket - 1) < value), "{value}");
        }
    }
}
