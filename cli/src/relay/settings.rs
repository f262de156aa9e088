//! Where records go, and librdkafka's settings. Any value may be a secret, so no message shows one.

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint, error::ErrorKind};
use rdkafka::{ClientConfig, config::RDKafkaLogLevel, error::KafkaError};
use std::{fs, path::PathBuf};

/// What the user may change.
const DEFAULTS: [(&str, &str); 5] = [
    ("client.id", "skidway-relay"),
    // Starting over inside a client can leave a transaction waiting for a connection that is gone. New clients do it.
    ("metadata.recovery.strategy", "none"),
    // It bounds the relay's memory, and still holds the largest record.
    ("queue.buffering.max.kbytes", "102400"),
    ("reconnect.backoff.max.ms", "2000"),
    // An idle connection to a broker that has vanished would otherwise look healthy.
    ("socket.keepalive.enable", "true"),
];

/// What exactly-once delivery rests on, with the values that would change nothing.
const FIXED: [(&str, &[&str]); 10] = [
    ("acks", &["all", "-1"]),
    ("allow.auto.create.topics", &["false"]),
    ("auto.commit.enable", &["false"]),
    ("enable.auto.commit", &["false"]),
    ("enable.idempotence", &["true"]),
    ("group.instance.id", &[]),
    ("group.protocol", &["classic"]),
    ("isolation.level", &["read_committed"]),
    ("queuing.strategy", &["fifo"]),
    ("request.required.acks", &["all", "-1"]),
];

/// The value of a setting whose name has one of these is removed from whatever librdkafka says.
const SECRET_NAMES: [&str; 5] = ["password", "passphrase", "secret", ".pem", "oauthbearer.config"];

#[derive(Args)]
pub struct Destination {
    /// One or more of the cluster's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_brokers)]
    to: String,
    /// The topic in Kafka [default: the same name]
    #[arg(long, value_name = "TOPIC", value_parser = parse_topic)]
    kafka_topic: Option<String>,
    /// The transactional id, and the group that holds the position [default: skidway-relay.KAFKA_TOPIC]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// A file of librdkafka settings, such as those for TLS and SASL, with one KEY=VALUE on a line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    settings: Option<PathBuf>,
    /// A librdkafka setting, which overrides the file. Other users can see it, so keep secrets in the file
    #[arg(long, short = 'X', value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    pub topic: String,
    pub name: String,
    common: ClientConfig,
    secrets: Vec<String>,
}

impl Destination {
    pub fn settings(&self, source_topic: &str) -> Result<Settings> {
        let topic = self.kafka_topic.as_deref().unwrap_or(source_topic).to_owned();
        let name = self.name.clone().unwrap_or_else(|| format!("skidway-relay.{topic}"));
        let common = DEFAULTS.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let mut settings = Settings { brokers: self.to.clone(), topic, name, common, secrets: Vec::new() };

        let mut add = |place: String, setting: &str| {
            let usage = |error| clap::Error::raw(ErrorKind::InvalidValue, format!("{place}: {error}\n"));
            settings.add(setting).map_err(usage)
        };
        if let Some(path) = &self.settings {
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
                if !line.is_empty() && !line.starts_with('#') {
                    add(format!("{}, line {number}", path.display()), line)?;
                }
            }
        }
        for (setting, number) in self.set.iter().zip(1..) {
            add(format!("--set number {number}"), setting)?;
        }
        Ok(settings)
    }
}

impl Settings {
    fn add(&mut self, setting: &str) -> Result<()> {
        // What is not shaped like a name may be a piece of a secret, such as a line of a key.
        let is_name = |key: &str| key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_'));
        let pair = setting.split_once('=').map(|(key, value)| (key.trim(), value.trim_start()));
        let (key, value) = pair.filter(|(key, _)| is_name(key)).context("expected KEY=VALUE")?;

        // librdkafka takes a topic's settings with this prefix too.
        let plain = key.strip_prefix("topic.").unwrap_or(key);
        if let Some((_, allowed)) = FIXED.iter().find(|(name, _)| *name == plain) {
            let is_allowed = allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(value));
            ensure!(is_allowed, "{key} cannot be changed, because exactly-once delivery depends on it");
            return Ok(());
        }
        match key {
            "bootstrap.servers" | "metadata.broker.list" if value == self.brokers => return Ok(()),
            "bootstrap.servers" | "metadata.broker.list" => bail!("{key} differs from --to; leave it out"),
            "transactional.id" | "group.id" => bail!("{key} cannot be set: give --name instead"),
            _ => {}
        }
        match ClientConfig::new().set(key, value).create_native_config() {
            Ok(_) => {}
            // The error's own text ends with the value.
            Err(KafkaError::ClientConfig(_, why, ..)) => {
                bail!("{}", why.trim().replace(&format!(" \"{value}\""), ""))
            }
            Err(_) => bail!("the value of {key} has a zero byte"),
        }
        if !value.is_empty() && SECRET_NAMES.iter().any(|name| key.contains(name)) {
            // librdkafka may quote an OAuth setting from the middle.
            let words = value.split_whitespace().filter(|_| key.ends_with(".config"));
            self.secrets.extend([value].into_iter().chain(words).map(str::to_owned));
        }
        self.common.set(key, value);
        Ok(())
    }

    pub fn without_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    pub fn is_debugging(&self) -> bool {
        self.common.get("debug").is_some()
    }

    /// The most bytes that the producer puts in a batch of several records.
    pub fn batch_bytes(&self) -> usize {
        self.common.get("batch.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(1_000_000)
    }

    pub fn producer(&self, batch_bytes: usize) -> ClientConfig {
        let mut config = self.client();
        // The broker knows its own limit on records, which may be above the client's usual one.
        if config.get("message.max.bytes").is_none() {
            config.set("message.max.bytes", "100000000");
        }
        config.set("transactional.id", &self.name).set("batch.size", batch_bytes.to_string());
        config.set("delivery.report.only.error", "true");
        // This client asks where partitions end, and must count what open transactions hide.
        config.set("isolation.level", "read_uncommitted");
        config
    }

    /// With `read_committed`, a request for the position waits until no transaction that changes it is pending.
    pub fn position_reader(&self) -> ClientConfig {
        let mut config = self.client();
        config.set("group.id", &self.name).set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        config
    }

    fn client(&self) -> ClientConfig {
        let mut config = self.common.clone();
        config.set("bootstrap.servers", &self.brokers).set("allow.auto.create.topics", "false");
        config.set_log_level(if self.is_debugging() { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Error });
        config
    }
}

fn parse_brokers(text: &str) -> Result<String> {
    let is_address = |broker: &str| {
        broker.trim().rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    ensure!(text.split(',').all(is_address), "expected HOST:PORT, such as kafka1:9092, with commas between several");
    Ok(text.to_owned())
}

fn parse_topic(text: &str) -> Result<String> {
    let is_legal = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    ensure!(is_legal && (1..=249).contains(&text.len()), "expected 1 to 249 ASCII letters, digits, '.', '_' and '-'");
    Ok(text.to_owned())
}
