//! Repairing.

use crate::support::{Sandbox, snapshot};
use serde_json::{Value, json};
use std::fs;

#[test]
fn repair_shows_its_losses_and_acts_only_when_told_to() {
    let sandbox = Sandbox::with_topic("");
    for line in ["before\n", "unlucky\n", "after\n"] {
        sandbox.feed("produce log t", line).ok();
    }
    assert_eq!(sandbox.run("repair log").ok().trim(), "nothing to repair");
    let (segment, mut bytes) = (sandbox.segment(), fs::read(sandbox.segment()).unwrap());
    let place = bytes.windows(7).position(|found| found == b"unlucky").unwrap();
    bytes[place] ^= 1;
    fs::write(&segment, &bytes).unwrap();

    let damaged = snapshot(&sandbox.path("log"));
    let plan = sandbox.run("repair log").fails(1, &["--apply"]);
    assert!(plan.contains("topic \"t\" partition 0: offsets 1 to 1 are lost"), "{plan}");
    let plan: Value = serde_json::from_str(&sandbox.run("repair log --json").fails(1, &["--apply"])).unwrap();
    assert_eq!(plan["losses"][0]["offsets"], json!({ "start": 1, "end": 2 }));
    assert!(snapshot(&sandbox.path("log")) == damaged);

    assert!(sandbox.run("repair log --apply").ok().contains("repaired 1 damaged place"));
    assert!(snapshot(&sandbox.path("log/damaged/1")).values().any(|kept| *kept == bytes));
    sandbox.run("verify log").ok();
    sandbox.feed("produce log t", "new\n").ok();
    assert_eq!(sandbox.run("consume log t").ok(), "before\nafter\nnew\n");
    assert_eq!(sandbox.run("consume log t --from 3").ok(), "new\n");
}

#[test]
fn repair_refuses_a_log_that_is_open_and_makes_none() {
    let sandbox = Sandbox::with_topic("");
    let _log = sandbox.open();
    for option in ["", " --apply"] {
        sandbox.run(&format!("repair log{option}")).fails(1, &["locked"]);
        sandbox.run(&format!("repair typo{option}")).fails(1, &["typo"]);
    }
    assert!(!sandbox.path("typo").exists());
}
