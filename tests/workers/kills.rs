//! Real processes that abort or are killed. Each is this test program, running [`child`].

use crate::support::*;
use skidway::{Config, Log, Order, TopicConfig};
use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{self, Child, Command, Stdio},
    thread,
    time::Duration,
};

const RECORDS: u64 = 400;
const GROUPS: [&str; 2] = [GROUP, "shipping"];
const READY: &str = "at work";

/// Runs two groups' workers to the end. The first aborts at the poisoned record, if there is one.
#[test]
#[ignore = "the other tests run it"]
fn child() {
    let Ok(directory) = env::var("SKIDWAY_LOG") else { return };
    let poison: Option<u64> = env::var("SKIDWAY_POISON").ok().map(|number| number.parse().unwrap());
    let log = Log::open(directory, Config::default()).unwrap();
    let workers = GROUPS.map(|group| {
        let (done, config) = (log.topic(group).unwrap(), config().threads(4).order(Order::Key));
        let config = if poison.is_some() { config.max_attempts(3) } else { config };
        let handler = move |job: &mut skidway::Job| {
            if (group, Some(number(job))) == (GROUP, poison) {
                process::abort();
            }
            thread::sleep(Duration::from_millis(1));
            bill(job, &done)
        };
        log.worker(group, &[&log.topic("orders").unwrap()], config, handler).unwrap()
    });
    println!("{READY}");
    workers.iter().for_each(drain);
}

fn stock(directory: &Path) {
    let log = Log::open(directory, Config::default()).unwrap();
    GROUPS.iter().for_each(|group| _ = log.create_topic(group, TopicConfig::default()).unwrap());
    let orders = log.create_topic("orders", TopicConfig::default().partitions(2)).unwrap();
    orders.append_all((0..RECORDS).map(|number| numbered(number).key((number % 16).to_string()))).unwrap();
}

fn start(directory: &Path, poison: Option<u64>) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "kills::child", "--ignored", "--nocapture"]).env("SKIDWAY_LOG", directory);
    // Any core file goes with the directory.
    command.current_dir(directory.parent().unwrap()).envs(poison.map(|number| ("SKIDWAY_POISON", number.to_string())));
    command.stdout(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn assert_outcome(directory: &Path, poison: Option<u64>) {
    let log = Log::open(directory, Config::default()).unwrap();
    for (group, poison) in GROUPS.into_iter().zip([poison, None]) {
        let dead = log.dead_letters(group).unwrap().map(|letter| parse(letter.unwrap().record.value()));
        assert_eq!(Vec::from_iter(dead), Vec::from_iter(poison), "{group}");
        let done = numbers_in(&log.topic(group).unwrap());
        assert_ordered(&done, 16);
        assert_eq!(sorted(done), sorted((0..RECORDS).filter(|&number| Some(number) != poison)), "{group}");
    }
}

#[test]
fn a_record_that_aborts_the_process_is_set_aside_and_its_company_is_not() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().join("log");
    stock(&directory);
    let deaths = (0..20).take_while(|_| !start(&directory, Some(150)).wait_with_output().unwrap().status.success());
    assert_eq!(deaths.count(), 2 + 3);
    assert_outcome(&directory, Some(150));
}

#[test]
fn a_process_that_is_often_killed_sets_nothing_aside() {
    let (scratch, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let directory = scratch.path().join("log");
    stock(&directory);
    for _ in 0..25 {
        let mut child = start(&directory, None);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(READY)));
        thread::sleep(Duration::from_millis(rng.u64(..40)));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert!(start(&directory, None).wait_with_output().unwrap().status.success());
    assert_outcome(&directory, None);
}
