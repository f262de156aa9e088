use crate::support::{Sandbox, snapshot};
use std::fs;

#[test]
fn wrong_usage_exits_with_2_and_names_what_was_expected() {
    let sandbox = Sandbox::new();
    for (words, expected) in [
        ("", "Usage"),
        ("consume log", "<TOPIC>"),
        ("consume log t --from yesterday", "2027-01-02T10:00Z"),
        ("topic create log t --retention-age 7", "7d"),
        ("topic create log t --retention-bytes lots", "10GiB"),
        ("topic alter log t", "give a setting"),
        ("group reset log g", "--to"),
        ("top log --interval 0", "more than zero"),
    ] {
        assert_eq!(sandbox.run(words).fails(2, &[expected]), "", "{words}");
    }
}

#[test]
fn a_mistyped_directory_does_not_become_a_log() {
    let sandbox = Sandbox::new();
    for words in ["topic list typo", "produce typo t", "consume typo t --group g", "verify typo", "top typo"] {
        sandbox.run(words).fails(1, &["typo"]);
        assert!(!sandbox.path("typo").exists(), "{words}");
    }
}

#[test]
fn every_command_has_help_with_an_example() {
    let sandbox = Sandbox::new();
    for command in
        "topic produce consume group txn top dump verify repair backup import export relay bench completions".split(' ')
    {
        assert!(sandbox.run(&format!("{command} --help")).ok().contains("Example"), "{command}");
    }
}

#[test]
#[cfg(not(feature = "relay"))]
fn a_build_without_the_relay_says_how_to_get_it() {
    Sandbox::new().run("relay log t --to 127.0.0.1:19092 --follow").fails(1, &["--features relay"]);
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Sandbox::new().run(&format!("completions {shell}")).ok().contains("retention-age"), "{shell}");
    }
}

#[test]
fn bench_measures_and_leaves_the_directory_as_it_was() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("mine"), "untouched").unwrap();
    let before = snapshot(&sandbox.path(""));
    let results = sandbox.json("bench scratch/disk --duration 5ms");
    assert_eq!(results.as_array().unwrap().iter().filter(|row| row["records_per_second"].is_u64()).count(), 6);
    assert_eq!(snapshot(&sandbox.path("")), before);
    assert!(!sandbox.path("scratch").exists());
}
