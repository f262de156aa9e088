use crate::support::{Sandbox, rows};
use serde_json::json;
use skidway::{Failure, WorkerConfig};

/// A group `grüppe` that has read two of five records.
fn with_group() -> Sandbox {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", "a\nb\nc\nd\ne\n").ok();
    sandbox.run("consume log t --group grüppe --max 2").ok();
    sandbox
}

#[test]
fn lag_is_shown_with_its_cause() {
    let sandbox = with_group();
    assert_eq!(rows(&sandbox.run("group list log").ok())[1], "grüppe empty 0 3 0 t");
    assert_eq!(rows(&sandbox.run("group describe log grüppe").ok()).last().unwrap(), "t 0 2 5 3 0 - no consumer");

    sandbox.open().topic("t").unwrap().delete_before(0, 4).unwrap();
    assert_eq!(sandbox.json("group describe log grüppe")["partitions"][0]["causes"], json!(["offset_deleted"]));
    sandbox.run("consume log t --group grüppe").fails(1, &["group reset"]);
}

#[test]
fn a_reset_shows_old_and_new_and_acts_only_with_consent() {
    let sandbox = with_group();
    let committed = || sandbox.json("group describe log grüppe")["partitions"][0]["committed"].clone();
    assert_eq!(rows(&sandbox.run("group reset log grüppe --to latest").fails(2, &["--yes"]))[1], "t 0 2 5 skips 3");
    let plan = sandbox.json("group reset log grüppe --to earliest --dry-run");
    assert_eq!(plan, json!([{ "topic": "t", "partition": 0, "old": 2, "new": 0 }]));
    assert_eq!(committed(), 2);

    for (options, expected) in [("--to 4", 4), ("--shift -3", 1), ("--to 99", 5), ("--topic t -p 0 --to 2001-01-01", 0)]
    {
        sandbox.run(&format!("group reset log grüppe --yes {options}")).ok();
        assert_eq!(committed(), expected, "{options}");
    }
}

#[test]
fn a_deleted_group_starts_again() {
    let sandbox = with_group();
    sandbox.run("group delete log grüppe").fails(2, &["--yes"]);
    sandbox.run("group delete log grüppe --yes").ok();
    sandbox.run("group describe log grüppe").fails(1, &["no group \"grüppe\""]);
    assert_eq!(sandbox.run("consume log t --group grüppe --max 1").ok(), "a\n");
}

/// Runs a worker of `grüppe` over `t` until it has nothing to do. Gives the offsets that it was given.
fn work(sandbox: &Sandbox, outcome: Result<(), Failure>) -> Vec<u64> {
    let (log, mut offsets) = (sandbox.open(), Vec::new());
    let handler = |job: &mut skidway::Job| {
        offsets.push(job.offset());
        outcome.clone()
    };
    log.stepped_worker("grüppe", &[&log.topic("t").unwrap()], WorkerConfig::default(), handler)
        .unwrap()
        .drain()
        .unwrap();
    offsets
}

#[test]
fn dead_letters_are_listed_and_sent_back_once_to_their_group_alone() {
    let sandbox = with_group();
    assert_eq!(work(&sandbox, Err(Failure::permanent("no \x1b[2Jcustomer"))), [2, 3, 4]);
    let listing = sandbox.run("group dead-letters log grüppe --max 2");
    let shown = rows(&listing.ok());
    assert!(shown.len() == 3 && shown[1].starts_with("t 0 2 1 ") && shown[1].ends_with("customer"), "{shown:?}");
    assert!(!listing.text().contains('\x1b') && listing.stderr.contains("--max"));
    assert_eq!(sandbox.json("group dead-letters log grüppe")[2]["error"], "no \x1b[2Jcustomer");

    sandbox.run("group send-back log grüppe").fails(2, &["--yes"]);
    for (options, sent) in [("--max 1 --yes", "1 dead letter "), ("--yes", "2 dead letters"), ("", "0 dead letters")] {
        sandbox.run(&format!("group send-back log grüppe {options}")).fails(0, &[sent]);
    }
    assert_eq!(sandbox.json("group dead-letters log grüppe"), json!([]));
    assert_eq!(sandbox.json("group describe log grüppe")["redeliveries"], 3);
    assert_eq!(sandbox.run("consume log t").ok(), "a\nb\nc\nd\ne\n");
    assert_eq!((work(&sandbox, Ok(())), work(&sandbox, Ok(()))), (vec![2, 3, 4], vec![]));

    sandbox.run("group reset log grüppe --to earliest --yes").ok();
    assert_eq!(work(&sandbox, Ok(())), [0, 1, 2, 3, 4]);
    for command in ["dead-letters", "send-back"] {
        sandbox.run(&format!("group {command} log typo")).fails(1, &["no group \"typo\""]);
    }
}
