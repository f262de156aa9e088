use crate::{
    broker,
    rig::{Rig, append},
    support::{Outcome, Sandbox},
};
use std::{fs, net::TcpListener};

/// Runs a relay with a file of settings, to the broker's listener for TLS and SASL.
fn relay_securely(rig: &Rig, settings: &[&str], options: &str) -> Outcome {
    let common = "# The tests' broker.\nsecurity.protocol = sasl_ssl\nsasl.username=relay\n\n";
    fs::write(rig.sandbox.path("settings"), format!("{common}{}", settings.join("\r\n"))).unwrap();
    let words = format!("relay log t --to localhost:19094 --kafka-topic {} --settings settings {options}", rig.name);
    rig.sandbox.run(&format!("{words} -X broker.address.family=v4"))
}

fn trust() -> String {
    format!("ssl.ca.location={}", broker::directory().join("broker.crt").display())
}

#[test]
#[ignore = "needs a broker"]
fn tls_sasl_and_every_codec_work() {
    let rig = Rig::new(1);
    for (round, (mechanism, codec)) in
        (0..).zip([("PLAIN", "gzip"), ("SCRAM-SHA-256", "zstd"), ("PLAIN", "lz4"), ("SCRAM-SHA-256", "snappy")])
    {
        append(&rig.topic, round * 50..(round + 1) * 50);
        let options = format!("-X sasl.mechanism={mechanism} --set compression.type={codec} -X debug=security,conf");
        let outcome = relay_securely(&rig, &[&trust(), "sasl.password=open-sesame"], &options);
        assert!(!(outcome.fails(0, &["librdkafka"]) + &outcome.stderr).contains("sesame"));
    }
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn a_wrong_password_or_an_unknown_certificate_ends_even_a_follower() {
    let (rig, options) = (Rig::new(1), "--follow -X sasl.mechanism=PLAIN");
    let outcome = relay_securely(&rig, &[&trust(), "sasl.password=open-barley"], options);
    outcome.fails(1, &["Authentication failed"]);
    assert!(!outcome.stderr.contains("barley"));
    relay_securely(&rig, &["sasl.password=open-sesame"], options).fails(1, &["certificate verify failed"]);
}

#[test]
fn bad_settings_are_refused_without_showing_their_values() {
    let (sandbox, listener) = (Sandbox::with_topic(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let relay = format!("relay log t --to {}", listener.local_addr().unwrap());
    for (setting, expected) in [
        ("acks=1", "exactly-once"),
        ("topic.request.required.acks=0", "exactly-once"),
        ("enable.idempotence=false", "exactly-once"),
        ("isolation.level=read_uncommitted", "exactly-once"),
        ("allow.auto.create.topics=true", "exactly-once"),
        ("transactional.id=Hunter2", "--name"),
        ("bootstrap.servers=Hunter2:1", "--to"),
        ("sasl.pasword=Hunter2", "sasl.pasword"),
        ("security.protocol=Hunter2", "security.protocol"),
        ("sasl.password:Hunter2", "KEY=VALUE"),
        ("Hunter2==", "KEY=VALUE"),
    ] {
        fs::write(sandbox.path("settings"), format!("acks=all\n{setting}\n")).unwrap();
        for (option, place) in [(format!("-X {setting}"), "--set"), ("--settings settings".to_owned(), "line 2")] {
            let outcome = sandbox.run(&format!("{relay} {option}"));
            outcome.fails(2, &[place, expected]);
            assert!(!outcome.stderr.contains("Hunter2"), "{}", outcome.stderr);
        }
    }
    sandbox.run(&format!("{relay} --settings missing")).fails(1, &["cannot read missing"]);
    sandbox.run("relay log t --to kafka1").fails(2, &["HOST:PORT"]);
}

#[test]
fn a_broker_that_never_answers_is_reported() {
    let (sandbox, silent) = (Sandbox::with_topic(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = silent.local_addr().unwrap().to_string();
    sandbox.run(&format!("relay log t --to {address} --give-up-after 6s")).fails(1, &["warning", "gave up", &address]);
}
