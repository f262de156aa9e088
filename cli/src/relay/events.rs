//! What librdkafka reports from its own threads.

use super::{
    failure::{self, Refusal},
    settings::Settings,
    warnings::{Warnings, lock},
};
use crate::terminal::note;
use rdkafka::{
    ClientContext, Message,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{DeliveryResult, ProducerContext},
};
use skidway::Position;
use std::sync::{Arc, Mutex, MutexGuard};

/// What has gone wrong since the last commit.
#[derive(Default)]
pub struct Reported {
    /// Why a connection last failed.
    pub connection: Option<String>,
    /// Why a broker turned down our credentials, or we its certificate.
    pub distrust: Option<String>,
    /// Why the first record that was not delivered was not.
    pub undelivered: Option<Code>,
    pub refusal: Option<Refusal>,
    /// The bytes of all that was refused in the same partition.
    refused_bytes: usize,
}

pub struct Events {
    settings: Settings,
    warnings: Arc<Warnings>,
    reported: Mutex<Reported>,
}

impl Events {
    pub fn new(settings: &Settings, warnings: &Arc<Warnings>) -> Self {
        Self { settings: settings.clone(), warnings: warnings.clone(), reported: Mutex::default() }
    }

    pub fn reported(&self) -> MutexGuard<'_, Reported> {
        lock(&self.reported)
    }
}

impl ClientContext for Events {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if self.settings.is_debugging() {
            note(format_args!("librdkafka: {facility}: {}", self.settings.without_secrets(message)));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (reason, mut reported) = (self.settings.without_secrets(reason), self.reported());
        match failure::code_of(&error) {
            Some(Code::Authentication | Code::SSL) => reported.distrust = Some(reason.clone()),
            Some(Code::BrokerTransportFailure | Code::Resolve | Code::OperationTimedOut) => {
                self.warnings.warn(&reason);
            }
            // The others only sum these up, or also fail a call.
            _ => return,
        }
        reported.connection = Some(reason);
    }
}

impl ProducerContext for Events {
    /// The record's offset in the log.
    type DeliveryOpaque = Box<u64>;

    fn delivery(&self, result: &DeliveryResult, offset: Box<u64>) {
        let Err((error, record)) = result else { return };
        let (code, reported) = (failure::code_of(error).unwrap_or(Code::Unknown), &mut *self.reported());
        reported.undelivered.get_or_insert(code);
        let Some(reason) = failure::fault_of_record(code) else { return };
        let at = Position { partition: record.partition().unsigned_abs(), offset: *offset };
        let first = reported.refusal.get_or_insert(Refusal { at, reason: reason.to_owned(), divisible_bytes: None });
        if first.at.partition == at.partition {
            reported.refused_bytes += record.key_len() + record.payload_len() + 1;
            first.divisible_bytes = (first.at != at).then_some(reported.refused_bytes);
        }
    }
}
