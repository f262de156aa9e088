//! Prepared writes in `skidway txn`.

use crate::support::{Sandbox, rows};
use serde_json::json;
use skidway::{Log, Record};

/// Each write holds one record, which is its id.
fn prepare(log: &Log, ids: &[&str]) {
    for id in ids {
        let mut batch = log.write_batch();
        batch.append(&log.topic("t").unwrap(), Record::new(id)).unwrap();
        batch.prepare(id).unwrap();
    }
}

#[test]
fn writes_in_doubt_are_listed_and_described_beside_a_live_writer() {
    let sandbox = Sandbox::with_topic("");
    let log = sandbox.open();
    let mut transaction = log.begin().unwrap();
    transaction.append(&log.topic("t").unwrap(), Record::new("open")).unwrap();
    let number = log.transactions().unwrap()[0].id;
    prepare(&log, &["payment-9", &number.to_string()]);

    let listed = sandbox.json("txn list log");
    let names: Vec<_> = listed.as_array().unwrap().iter().map(|row| json!([row["kind"], row["id"]])).collect();
    assert_eq!(
        json!(names),
        json!([["transaction", number], ["prepared", "payment-9"], ["prepared", number.to_string()]])
    );
    assert!(
        rows(&sandbox.run("txn list log").ok())
            .iter()
            .any(|row| row.starts_with("payment-9 -") && row.ends_with("1 0 t"))
    );
    assert!(rows(&sandbox.run("txn describe log payment-9").ok()).contains(&"topics t".to_owned()));
    assert_eq!(sandbox.json(&format!("txn describe log {number}"))["kind"], "transaction");
    assert_eq!(sandbox.json(&format!("txn describe log {number} --prepared"))["records"], 1);
    sandbox.run("txn describe log typo").fails(1, &["no prepared write \"typo\""]);
    sandbox.run("txn commit log payment-9").fails(1, &["locked"]);
    assert_eq!(rows(&sandbox.run("topic list log").ok()).len(), 2, "a heading and `t`");
}

#[test]
fn a_write_in_doubt_can_be_decided_once() {
    let sandbox = Sandbox::with_topic("");
    prepare(&sandbox.open(), &["yes", "no"]);
    sandbox.run("topic delete log t --yes").fails(1, &["prepared write \"yes\""]);
    for _ in 0..2 {
        sandbox.run("txn commit log yes").ok();
        sandbox.run("txn abort log no").ok();
    }
    sandbox.run("txn abort log yes").fails(1, &["already committed"]);
    sandbox.run("txn commit log no").fails(1, &["already aborted"]);
    sandbox.run("txn commit log typo").fails(1, &["no prepared write \"typo\""]);
    assert_eq!(sandbox.run("consume log t").ok(), "yes\n");
    assert_eq!(sandbox.json("txn list log"), json!([]));
}
