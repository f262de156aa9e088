//! Which failures are worth another try.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use skidway::Position;

pub type Attempt<T> = Result<T, Failure>;

pub enum Failure {
    /// Connecting again may help.
    Passing(String),
    /// A record cannot be sent, or a batch that begins with it.
    Refused(Refusal),
    /// Only the user can help.
    Final(anyhow::Error),
}

#[derive(Clone)]
pub struct Refusal {
    pub at: Position,
    pub reason: String,
    /// The bytes of what was refused, if that was several records. Some may pass in smaller batches.
    pub divisible_bytes: Option<usize>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Final(error)
    }
}

impl From<skidway::Error> for Failure {
    fn from(error: skidway::Error) -> Self {
        Self::Final(error.into())
    }
}

impl Refusal {
    pub fn into_error(self) -> anyhow::Error {
        let Position { partition, offset } = self.at;
        anyhow::anyhow!(
            "the record at offset {offset} of partition {partition} cannot be forwarded: {}. Those before it in the partition were. \
             To skip it, run once with --reset-to {} --partition {partition}",
            self.reason,
            offset + 1,
        )
    }
}

pub fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        other => other.rdkafka_error_code(),
    }
}

/// Whether the cluster will say the same until its settings or ours are changed.
pub fn is_final(code: Code) -> bool {
    matches!(
        code,
        Code::ClusterAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::InvalidGroupId
            | Code::InvalidTopic
            | Code::InvalidTransactionTimeout
            | Code::OffsetMetadataTooLarge
            | Code::TopicAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::UnsupportedCompressionType
            | Code::UnsupportedFeature
            | Code::UnsupportedForMessageFormat
    )
}

/// Why a record was refused, if the code blames the record.
pub fn fault_of_record(code: Code) -> Option<&'static str> {
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            Some("it is too large; raise the Kafka topic's max.message.bytes")
        }
        Code::InvalidTimestamp => Some(
            "Kafka refuses its timestamp; see the topic's message.timestamp.before.max.ms and after.max.ms, \
             or give --min-timestamp",
        ),
        Code::InvalidRecord => Some("Kafka finds it invalid, as a compacted topic does one without a key"),
        _ => None,
    }
}
