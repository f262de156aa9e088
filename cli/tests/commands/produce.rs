use crate::support::{Sandbox, eventually, json_lines};
use serde_json::json;
use std::io::Write;

#[test]
fn lines_keep_their_bytes_and_lose_their_endings() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t", b"\xef\xbb\xbfone\r\n\n \xff\0\r \nlast").ok();
    assert_eq!(sandbox.run("consume log t").stdout, b"one\n\n \xff\0\r \nlast\n");
}

#[test]
fn lines_that_span_reads_arrive_whole_and_in_order() {
    let sandbox = Sandbox::with_topic("--compression lz4");
    let length = |number: usize| if number == 7000 { 1 << 20 } else { number % 90 };
    let input: String = (0..30_000).map(|number| format!("{number} {}\n", "x".repeat(length(number)))).collect();
    sandbox.feed("produce log t", &input).ok();
    assert!(sandbox.run("consume log t").ok() == input);
}

#[test]
fn json_lines_as_people_save_them_read_like_a_clean_file() {
    let sandbox = Sandbox::with_topic("");
    let input = "\u{feff}{\"value\":\"é\\n\"}\r\n\r\n  \n{\"value\": {\"b\": 1.50, \"a\": \"日本\"} ,\
                 \"key\":7}\r\n\
                 {\"value\":null,\"key\":\"\",\"headers\":{\"z\":\"1\",\"a\":null},\
                 \"timestamp\":\"2027-01-02T10:00Z\"}";
    sandbox.feed("produce log t --format jsonl", input).ok();
    let lines = json_lines(&sandbox.run("consume log t --format jsonl").ok());
    let contents: Vec<_> = lines.iter().map(|line| json!([line["key"], line["value"], line["headers"]])).collect();
    let object = r#"{"b": 1.50, "a": "日本"}"#;
    assert_eq!(json!(contents), json!([[null, "é\n", []], ["7", object, []], ["", null, [["z", "1"], ["a", null]]]]));
    assert_eq!(lines[2]["timestamp"], 1_798_884_000_000_i64);
}

#[test]
fn whole_numbers_may_have_a_point_or_quotes() {
    let sandbox = Sandbox::with_topic("--partitions 2");
    let input = r#"{"value":"a","partition":1.0,"timestamp":"5"}
{"value":"b","partition":"1","timestamp":6.0}"#;
    sandbox.feed("produce log t --format jsonl", input).ok();
    let lines = json_lines(&sandbox.run("consume log t --format jsonl --partition 1").ok());
    assert_eq!(lines.iter().map(|line| &line["timestamp"]).collect::<Vec<_>>(), [5, 6]);
}

#[test]
fn a_timestamp_that_looks_like_seconds_is_kept_with_a_warning() {
    let sandbox = Sandbox::with_topic("");
    let outcome = sandbox.feed("produce log t --format jsonl", r#"{"value":"a","timestamp":1700000000}"#);
    assert!(outcome.stderr.contains("looks like seconds"), "{}", outcome.stderr);
    assert_eq!(json_lines(&sandbox.run("consume log t --format jsonl").ok())[0]["timestamp"], 1_700_000_000);
}

#[test]
fn binary_records_survive_a_round_trip() {
    let sandbox = Sandbox::with_topic("--partitions 2");
    let input = r#"{"partition":0,"offset":0,"timestamp":5,"key":"","value":null,"headers":[]}
{"partition":1,"offset":0,"timestamp":17,"key":"/wA=","value":"Cg3/AA==","headers":[["é","gA=="],["é",null]]}
"#;
    sandbox.feed("produce log t --format jsonl --base64", input).ok();
    assert_eq!(sandbox.run("consume log t --format jsonl --base64").ok(), input);
    assert_eq!(sandbox.run("consume log t --partition 1").stdout, b"\n\r\xff\0\n");

    sandbox.run("topic create log plain").ok();
    sandbox.feed("produce log plain --base64", "Cg3/AA==\n").ok();
    assert_eq!(sandbox.run("consume log plain --base64").ok(), "Cg3/AA==\n");
}

#[test]
fn a_bad_line_is_named_and_only_those_before_it_are_stored() {
    let sandbox = Sandbox::with_topic("--compact");
    let cases: [(&[u8], _); 11] = [
        (b"{\"value\":NaN}", "not valid JSON"),
        (b"{\"value\":1}\r{\"value\":2}", "CR alone"),
        (b"{\"key\":\"k\",\"value\":", "does not end"),
        (b"[\"k\",\"v\"]", "JSON object"),
        (b"{\"key\":\"k\"}", "missing field `value`"),
        (b"{\"kye\":\"k\",\"value\":\"v\"}", "unknown field `kye`"),
        (b"{\"key\":\"k\",\"value\":\"\xe9\"}", "UTF-8"),
        (b"{\"key\":\"k\",\"value\":\"\\ud800\"}", "its value"),
        (b"{\"key\":\"k\",\"value\":\"v\",\"timestamp\":1.5}", "timestamp"),
        (b"{\"key\":\"k\",\"value\":\"v\",\"partition\":1}", "--repartition"),
        (b"{\"value\":\"v\"}", "needs a key"),
    ];
    let line = |key: usize| format!("{{\"key\":{key},\"value\":\"good\"}}\n").into_bytes();
    for (index, (bad, reason)) in cases.iter().enumerate() {
        let input = [&line(2 * index)[..], b"\n", &line(2 * index + 1), bad, b"\n", &line(99)].concat();
        sandbox.feed("produce log t --format jsonl", input).fails(1, &["line 4:", reason, "2 lines before it"]);
    }
    assert_eq!(sandbox.run("consume log t").ok(), "good\n".repeat(2 * cases.len()));
}

#[test]
fn an_oversized_line_is_named() {
    let sandbox = Sandbox::with_topic("");
    for length in [(16 << 20) + 1, 17 << 20] {
        let input = format!("small\n{}\nlater\n", "x".repeat(length));
        sandbox.feed("produce log t", input).fails(1, &["line 2:", "too large", "1 line before it"]);
    }
    assert_eq!(sandbox.run("consume log t").ok(), "small\nsmall\n");
}

#[test]
fn repartition_ignores_the_partition_of_a_line() {
    let sandbox = Sandbox::with_topic("");
    sandbox.feed("produce log t --format jsonl --repartition", r#"{"partition":5,"value":"moved"}"#).ok();
    assert_eq!(sandbox.run("consume log t").ok(), "moved\n");
}

#[test]
fn a_slow_pipes_lines_are_not_held_back() {
    let sandbox = Sandbox::with_topic("");
    let mut producer = sandbox.start("produce log t");
    let mut pipe = producer.child.stdin.take().unwrap();
    pipe.write_all(b"first\nsec").unwrap();
    eventually(|| sandbox.run("consume log t").ok() == "first\n");
    pipe.write_all(b"ond\n").unwrap();
    drop(pipe);
    assert!(producer.child.wait().unwrap().success());
    assert_eq!(sandbox.run("consume log t").ok(), "first\nsecond\n");
}
