//! A job queue: typed jobs on a pool of threads, with retries, dead letters, and a second chance after a fix.
//!
//! Run it with `cargo run --example job_queue`.

use serde::{Deserialize, Serialize};
use skidway::{Config, Failure, Job, Log, Order, Record, Retry, Start, TopicConfig, WorkerConfig, typed::TypedTopic};
use std::{error::Error, time::Duration};

const GROUP: &str = "mailer";
const JOBS: u64 = 500;

#[derive(Serialize, Deserialize)]
struct Email {
    id: u64,
    to: String,
}

#[derive(Serialize, Deserialize)]
struct Sent {
    id: u64,
    attempts: u32,
}

fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let log = Log::open(&directory, Config::default())?;
    // Jobs leave the disk once the group is done with them.
    let emails = log.create_topic("emails", TopicConfig::default().delete_when_committed_by([GROUP]))?.json::<Email>();
    let sent = log.create_topic("sent", TopicConfig::default())?.json::<Sent>();

    let address = |id: u64| format!("user{id}@{}", if id % 100 == 7 { "new.example" } else { "old.example" });
    emails.append_all(&Vec::from_iter((0..JOBS).map(|id| Email { id, to: address(id) })))?;
    emails.topic().append(Record::new("not JSON"))?;

    work(&log, &emails, &sent, &["old.example"])?;
    let dead_letters = log.dead_letters(GROUP)?.collect::<Result<Vec<_>, _>>()?;
    for letter in &dead_letters {
        println!("offset {} failed for good: {}", letter.position.offset, letter.error);
    }
    assert_eq!(dead_letters.len(), 6);

    println!("with the new domain known, {} go back", log.send_back_dead_letters(GROUP, u64::MAX)?);
    work(&log, &emails, &sent, &["old.example", "new.example"])?;
    assert_eq!(log.dead_letters(GROUP)?.count(), 1, "what is not JSON never will be");

    check(&sent)?;
    Ok(log.close()?)
}

/// Runs a worker until the queue is empty.
fn work(
    log: &Log,
    emails: &TypedTopic<Email>,
    sent: &TypedTopic<Sent>,
    domains: &'static [&str],
) -> skidway::Result<()> {
    // The jobs have no keys, so each may run on any thread.
    let config = WorkerConfig::default().threads(8).order(Order::Key).retry(Retry::Redeliver);
    let config = config.backoff(Duration::from_millis(5), Duration::from_secs(1));
    let (input, sent) = (emails.clone(), sent.clone());
    let worker = log.worker(GROUP, &[emails.topic()], config, move |job| {
        let email = job.decode(&input)?;
        deliver(job, &email, domains)?;
        Ok(job.append_value(&sent, &Sent { id: email.id, attempts: job.attempt() })?)
    })?;
    assert!(worker.wait_until_drained(Duration::from_secs(60))?);
    worker.shutdown()
}

/// Stands for a mail server, which is busy for the first two attempts at every tenth email.
fn deliver(job: &Job, email: &Email, domains: &[&str]) -> Result<(), Failure> {
    if !domains.iter().any(|domain| email.to.ends_with(domain)) {
        Err(Failure::permanent(format!("no route to {}", email.to)))
    } else if email.id.is_multiple_of(10) && job.attempt() < 3 {
        Err("the server is busy".into())
    } else {
        Ok(())
    }
}

fn check(sent: &TypedTopic<Sent>) -> skidway::Result<()> {
    let (mut reader, mut all) = (sent.reader(0, Start::Earliest)?, Vec::new());
    while reader.position() < sent.topic().offsets(0)?.stable {
        all.extend(reader.poll(Duration::ZERO)?.into_iter().map(|read| (read.value.id, read.value.attempts)));
    }
    all.sort();
    assert_eq!(all, Vec::from_iter((0..JOBS).map(|id| (id, if id.is_multiple_of(10) { 3 } else { 1 }))));
    println!("{JOBS} emails, each recorded as sent exactly once");
    Ok(())
}
