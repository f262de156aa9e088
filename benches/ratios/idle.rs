//! What a log's threads do while nobody uses it.

use crate::{
    child::{self, Task},
    procfs,
    sampling::Rounds,
    support::{self, Result, record},
    table::Row,
};
use skidway::{Config, ConsumerConfig, Log, TopicConfig};
use std::{fs, path::Path, process, thread, time::Duration};

/// Long enough for the log to vouch for its last write.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const WATCHING_TIME: Duration = Duration::from_secs(5);

pub const WATCH: Task = Task { name: "idle", body: watch };

/// These are counts, which a busy machine does not change, so one sample is enough.
pub fn measure(_: Rounds) -> Result<Vec<Row>> {
    let [io_calls, switches] = WATCH.run(support::directory()?.path(), &[])?;
    let what = format!("a log with one group member, left alone for {WATCHING_TIME:?}");
    Ok(vec![
        Row::figure(&what, "reads and writes", io_calls).at_most(0.0),
        Row::figure(&what, "context switches", switches).at_most(0.0),
    ])
}

fn watch(directory: &Path, _: &[u64]) -> Result<()> {
    let log = Log::open(directory, Config::default())?;
    let topic = log.create_topic("bench", TopicConfig::default())?;
    topic.append(record(0))?;
    let mut consumer = log.consumer("bench", &[&topic], ConsumerConfig::default())?;
    consumer.poll(Duration::ZERO)?;
    consumer.commit()?;
    thread::sleep(SETTLING_TIME);
    let before = activity()?;
    thread::sleep(WATCHING_TIME);
    let after = activity()?;
    child::answer(&[after[0] - before[0], after[1] - before[1]])
}

fn activity() -> Result<[f64; 2]> {
    Ok([
        sum_over_log_threads("io", ["syscr", "syscw"])?,
        sum_over_log_threads("status", ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"])?,
    ])
}

/// Every thread is the log's but the main one, which does the watching.
fn sum_over_log_threads(file: &str, fields: [&str; 2]) -> Result<f64> {
    let mut sum = 0.0;
    for thread in fs::read_dir("/proc/self/task")? {
        let thread = thread?.path();
        if !thread.ends_with(process::id().to_string()) {
            sum += fields.iter().map(|field| procfs::field(thread.join(file), field)).sum::<Result<f64>>()?;
        }
    }
    Ok(sum)
}
