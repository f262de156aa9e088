//! Dumping, verifying, importing and exporting.

use crate::support::{Outcome, Sandbox, json_lines, rows};
use serde_json::{Value, json};
use std::{
    fs,
    path::{Path, PathBuf},
};

fn kafka(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/kafka").join(case)
}

fn run_on(sandbox: &Sandbox, words: &str, path: &Path) -> Outcome {
    Outcome::of(sandbox.command(words).arg(path))
}

#[test]
fn every_kafka_case_reads_after_import_as_it_did_from_the_broker() {
    let cases = fs::read_dir(kafka("")).unwrap().map(|entry| entry.unwrap().path());
    let (sandbox, cases) = (Sandbox::new(), cases.filter(|path| path.is_dir()).collect::<Vec<_>>());
    assert!(!cases.is_empty());
    for case in cases {
        run_on(&sandbox, "import log", &case).ok();
        let name = case.file_name().unwrap().to_str().unwrap();
        let read = |isolation| {
            let words = format!("consume log orchard_{name} --format jsonl --base64 --isolation {isolation}");
            json_lines(&sandbox.run(&words).ok())
        };
        let expected = |file| json_lines(&fs::read_to_string(case.join(file)).unwrap());
        assert!(read("read_uncommitted") == expected("expected.jsonl"), "{name}");
        let (committed, expected) = (read("read_committed"), expected("expected.committed.jsonl"));
        // Aborting the open transaction frees the records behind it.
        assert!(
            if name == "transactions-open" { committed.starts_with(&expected) } else { committed == expected },
            "{name}"
        );
    }
    assert_eq!(sandbox.json("verify log")["intact"], true);
}

#[test]
fn import_reports_a_transaction_that_was_left_open() {
    let outcome = run_on(&Sandbox::new(), "import log", &kafka("transactions-open"));
    assert!(outcome.ok().contains("orchard_transactions-open"));
    assert!(outcome.stderr.contains("imported as aborted"), "{}", outcome.stderr);
}

#[test]
fn a_failed_import_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let mut segment = fs::read(kafka("plain/orchard_plain-0/00000000000000000000.log")).unwrap();
    *segment.last_mut().unwrap() ^= 1;
    segment.extend_from_within(..);
    fs::create_dir(sandbox.path("broken-0")).unwrap();
    fs::write(sandbox.path("broken-0/00000000000000000000.log"), segment).unwrap();
    sandbox.run("import log broken-0").fails(1, &["00000000000000000000.log"]);
    assert!(!sandbox.path("log").exists());
}

#[test]
fn an_export_imports_as_the_same_records() {
    let sandbox = Sandbox::with_topic("--partitions 2 --compression gzip");
    sandbox.feed("produce log t", "a\nb\nc\n").ok();
    sandbox.run("export log t out").ok();
    assert!(sandbox.path("out/t-0").is_dir() && sandbox.path("out/t-1").is_dir());
    sandbox.run("export log t out").fails(1, &["t-0"]);
    sandbox.run("import again out").ok();
    assert_eq!(sandbox.run("consume again t --format jsonl").ok(), sandbox.run("consume log t --format jsonl").ok());
}

#[test]
fn dump_shows_the_producers_and_markers_of_a_kafka_segment() {
    let (sandbox, segment) = (Sandbox::new(), kafka("transactions/orchard_transactions-0/00000000000000000000.log"));
    let batches = json_lines(&run_on(&sandbox, "dump --json", &segment).ok());
    assert!(batches.iter().all(|batch| batch["checksum_ok"] == true));
    assert!(batches.iter().any(|batch| batch["producer_id"].is_u64() && batch["base_sequence"] == 0));
    let table = rows(&run_on(&sandbox, "dump", &segment).ok());
    assert_eq!(table.len(), batches.len() + 1);
    assert!(["ok commit", "ok abort"].iter().all(|end| table.iter().any(|row| row.ends_with(end))), "{table:#?}");
}

#[test]
fn dump_spells_out_control_codes_and_keeps_text() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", ["日本\x1b[2J\u{9b}\n".as_bytes(), b"\xff"].concat()).ok();
    let text = run_on(&sandbox, "dump --records", &sandbox.segment()).ok();
    assert!(text.contains(r#"value="日本\x1b[2J\u{9b}""#) && text.contains(r#"value="\xff""#), "{text}");
    let batches = json_lines(&run_on(&sandbox, "dump --records --json", &sandbox.segment()).ok());
    let records = batches.iter().flat_map(|batch| batch["records"].as_array().unwrap());
    assert_eq!(records.map(|record| record["value"].clone()).collect::<Value>(), json!(["日本\x1b[2J\u{9b}", [255]]));
}

#[test]
fn damage_is_named_by_verify_dump_and_consume() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a record of some length\n").ok();
    assert!(sandbox.run("verify log").ok().contains("1 record"));
    let path = sandbox.segment();
    let mut bytes = fs::read(&path).unwrap();
    bytes[75] ^= 1;
    fs::write(&path, bytes).unwrap();

    assert!(sandbox.run("verify log").fails(1, &["1 place"]).contains("00000000000000000000.log"));
    assert!(run_on(&sandbox, "dump", &path).fails(1, &["1 batch"]).contains("BAD"));
    assert_eq!(sandbox.run("consume log t").fails(1, &["damaged"]), "");
}
