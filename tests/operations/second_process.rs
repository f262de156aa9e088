use crate::support::*;
use skidway::{Config, ConsumerConfig, Log, Record, Start, TopicConfig};
use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Command, Stdio},
    thread,
};

const DIRECTORY: &str = "SKIDWAY_TEST_WRITER_DIRECTORY";

/// The child's part. It waits for a line between its steps, and ends with its input.
fn write(directory: &str) {
    let log = Log::open(directory, Config::default()).unwrap();
    let topic = log.create_topic("t", TopicConfig::default()).unwrap();
    append(&topic, 0..5);
    println!("\nacknowledged");
    io::stdin().lines().next();

    let mut member =
        log.consumer("billing", &[&topic], ConsumerConfig::default().name("worker").max_records(2)).unwrap();
    member.poll(PATIENCE).unwrap();
    member.commit().unwrap();
    append(&topic, 5..6);
    let mut open = log.producer("importer").unwrap().begin().unwrap();
    open.append(&topic, Record::new("999")).unwrap();
    append(&topic, 6..7);
    io::stdin().lines().next();
}

#[test]
fn a_second_process_sees_records_members_transactions_and_metrics_and_then_the_writers_death() {
    if let Ok(directory) = env::var(DIRECTORY) {
        return write(&directory);
    }
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(DIRECTORY, directory.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(output.any(|line| line.unwrap() == "acknowledged"));

    let view = Log::open_read_only(&directory).unwrap();
    let topic = view.topic("t").unwrap();
    assert_eq!(numbers(&topic), [0, 1, 2, 3, 4]);
    assert!(view.writer().unwrap().unwrap().contains(&child.id().to_string()));
    let mut reader = topic.reader(0, Start::Latest).unwrap();
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    assert_eq!(reader.poll(PATIENCE).unwrap().iter().map(number).collect::<Vec<_>>(), [5]);

    eventually(|| view.metrics().unwrap().writer.filter(|writer| writer.records == 8));
    let (group, open) = (view.describe_group("billing").unwrap(), view.transactions().unwrap());
    let progress = &group.partitions[0];
    assert_eq!((progress.owner.as_deref(), progress.lag, progress.held_back), (Some("worker"), 4, 2));
    assert_eq!((progress.held_by, open[0].producer.as_deref()), (Some(open[0].id), Some("importer")));
    assert_eq!(open[0].partitions, [("t".to_owned(), 0)]);

    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(reader.poll(PATIENCE).unwrap().iter().map(number).collect::<Vec<_>>(), [6]);
    assert_eq!((view.writer().unwrap(), view.metrics().unwrap().writer), (None, None));
    assert!(view.transactions().unwrap().is_empty() && view.describe_group("billing").unwrap().members.is_empty());
}
