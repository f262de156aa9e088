use crate::support::{Outcome, Sandbox, json_lines};
use skidway::Record;
use std::io::{self, BufRead, BufReader};

#[test]
fn from_takes_a_place_and_max_a_count() {
    let sandbox = Sandbox::with_topic("");
    let line = |hour| format!("{{\"value\":\"{hour}\",\"timestamp\":\"2020-01-02T{hour}:00Z\"}}\n");
    sandbox.feed("produce log t --format jsonl", [10, 11, 12].map(line).concat()).ok();
    for (options, expected) in [
        ("--from earliest --max 2", "10\n11\n"),
        ("--max 0", ""),
        ("--from latest", ""),
        ("--from 2", "12\n"),
        ("--from 2020-01-02T10:30Z", "11\n12\n"),
        ("--from 2020-01-02T13:00+01:00", "12\n"),
        ("--from 2020-01-02T06:00", "11\n12\n"),
        ("--from=-1h", ""),
    ] {
        let outcome = Outcome::of(sandbox.command(&format!("consume log t {options}")).env("TZ", "EST5"));
        assert_eq!(outcome.ok(), expected, "{options}");
    }
    sandbox.run("consume log t --from 4").fails(1, &["out of range"]);
    sandbox.run("consume log t --partition 1").fails(1, &["no partition 1"]);
}

#[test]
fn aborted_records_are_read_only_when_asked_for() {
    let sandbox = Sandbox::with_topic("");
    let log = sandbox.open();
    let (topic, mut transaction) = (log.topic("t").unwrap(), log.begin().unwrap());
    transaction.append(&topic, Record::new("aborted")).unwrap();
    topic.append(Record::new("plain")).unwrap();
    transaction.abort().and_then(|()| log.close()).unwrap();
    assert_eq!(sandbox.run("consume log t").ok(), "plain\n");
    assert_eq!(sandbox.run("consume log t --isolation read_uncommitted").ok(), "aborted\nplain\n");
    assert_eq!(sandbox.run("consume log t --group g").ok(), "plain\n");
    assert_eq!(sandbox.json("group describe log g")["partitions"][0]["committed"], 3);
}

#[test]
fn json_keeps_text_as_text_and_escapes_every_control_code() {
    let (sandbox, value) = (Sandbox::with_topic(""), "é 日本 £ \x1b[2J \u{9b}2J \x7f");
    sandbox.feed("produce log t", value).ok();
    let output = sandbox.run("consume log t --format jsonl").ok();
    assert!(output.contains(r"é 日本 £ \u001b[2J \u009b2J \u007f"), "{output}");
    assert_eq!(json_lines(&output)[0]["value"], value);
}

#[test]
fn json_refuses_to_change_a_record_that_is_not_text() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", b"text\n\xff\nmore\n").ok();
    let output = sandbox.run("consume log t --format jsonl --group g").fails(1, &["offset 1", "--base64"]);
    assert_eq!(json_lines(&output).len(), 1);
    assert_eq!(sandbox.run("consume log t --group g").stdout, b"\xff\nmore\n");
}

#[test]
fn lines_warn_of_a_value_that_they_cannot_show() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t --format jsonl", "{\"value\":\"a\"}\n{\"value\":\"b\\nc\"}").ok();
    assert_eq!(sandbox.run("consume log t --max 1").stderr, "");
    assert!(sandbox.run("consume log t").stderr.contains("--format jsonl"));
}

#[test]
fn a_group_gets_each_record_once_however_its_runs_are_cut() {
    let sandbox = Sandbox::with_topic("--partitions 3");
    sandbox.feed("produce log t", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n").ok();
    let runs = ["--partition 2 --max 1", "--max 5", "--from earliest", ""];
    let runs = runs.map(|options| sandbox.run(&format!("consume log t --group g {options}")).ok());
    assert_eq!(runs.each_ref().map(|run| run.lines().count()), [1, 5, 4, 0]);
    let mut values: Vec<_> = runs.iter().flat_map(|run| run.lines()).collect();
    values.sort_unstable();
    assert_eq!(values.concat(), "0123456789");
}

#[test]
fn a_new_group_keeps_the_place_that_it_started_from() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "old\n").ok();
    assert_eq!(sandbox.run("consume log t --group g --from latest").ok(), "");
    sandbox.feed("produce log t", "new\n").ok();
    assert_eq!(sandbox.run("consume log t --group g --from latest").ok(), "new\n");
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_commits_nothing_unwritten() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", format!("{}\n", "x".repeat(999)).repeat(3000)).ok();
    for words in ["consume log t --follow", "consume log t --follow --from 2999", "consume log t --group g"] {
        let (reader, writer) = io::pipe().unwrap();
        let head = std::thread::spawn(|| BufReader::new(reader).lines().take(1).count());
        let outcome = Outcome::of(sandbox.command(words).stdout(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str(), head.join().unwrap()), (Some(0), "", 1));
    }
    // The pipe itself may have taken 64 KiB more than was read from it.
    assert!(sandbox.run("consume log t --group g").ok().lines().count() >= 2900);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_fails_is_an_error_and_commits_nothing() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "kept\n").ok();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Outcome::of(sandbox.command("consume log t --group g").stdout(full)).fails(1, &["standard output"]);
    assert_eq!(sandbox.run("consume log t --group g").ok(), "kept\n");
}
