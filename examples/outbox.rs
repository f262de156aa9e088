//! Keeps a SQLite table and a topic in agreement, in a program that is killed between any two of its steps.
//!
//! Run it with `cargo run --example outbox`.

use rusqlite::Connection;
use skidway::{Config, Decision, Log, Record, Start, TopicConfig};
use std::{
    env,
    io::{self, BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The steps of a payment, and whether one that is killed after that step has been made.
const STEPS: [(&str, bool); 4] = [("prepared", false), ("inserted", false), ("committed", true), ("published", true)];

fn main() -> Result<()> {
    if let [_, directory, id] = &env::args().collect::<Vec<_>>()[..] {
        return pay(Path::new(directory), id);
    }
    let (directory, mut made) = (tempfile::tempdir()?, Vec::new());
    for (number, (step, is_made)) in STEPS.into_iter().enumerate() {
        let id = format!("payment-{number}");
        kill_after(step, directory.path(), &id)?;
        made.extend(is_made.then_some(id));
        let (rows, events) = recover(directory.path())?;
        println!("killed once {step}: the table has {rows:?}, and the topic {events:?}");
        assert!(rows == made && events == made, "they should both have {made:?}");
    }
    Ok(())
}

/// The program's own work: a row and an event, both or neither.
fn pay(directory: &Path, id: &str) -> Result<()> {
    let (log, mut database) = (open_log(directory)?, open_database(directory)?);
    let mut batch = log.write_batch();
    batch.append(&log.topic("payments")?, Record::new(id))?;
    batch.prepare(id)?;
    report("prepared")?;

    let transaction = database.transaction()?;
    // It fails if the check-back has given up on this id.
    transaction.execute("INSERT INTO outcomes VALUES (?1, TRUE)", [id])?;
    transaction.execute("INSERT INTO payments VALUES (?1, 42)", [id])?;
    report("inserted")?;
    transaction.commit()?;
    report("committed")?;

    log.commit_prepared(id)?;
    report("published")
}

/// Says whether the database has committed `id`. If it has not, this makes sure that it never will.
fn check_back(directory: &Path, id: &str) -> rusqlite::Result<Decision> {
    let database = open_database(directory)?;
    database.execute("INSERT OR IGNORE INTO outcomes VALUES (?1, FALSE)", [id])?;
    let is_committed = database.query_row("SELECT committed FROM outcomes WHERE id = ?1", [id], |row| row.get(0))?;
    Ok(if is_committed { Decision::Commit } else { Decision::Abort })
}

fn open_log(directory: &Path) -> Result<Log> {
    let home = directory.to_owned();
    let config = Config::default().check_back(move |id| check_back(&home, id).unwrap_or(Decision::Unknown));
    let log = Log::open(directory.join("log"), config)?;
    log.ensure_topic("payments", TopicConfig::default())?;
    Ok(log)
}

fn open_database(directory: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open(directory.join("shop.sqlite"))?;
    database.execute_batch(
        "CREATE TABLE IF NOT EXISTS payments (id TEXT PRIMARY KEY, amount INTEGER);
         CREATE TABLE IF NOT EXISTS outcomes (id TEXT PRIMARY KEY, committed BOOLEAN);",
    )?;
    Ok(database)
}

/// Tells the parent how far the payment has come, and waits for leave to go on.
fn report(step: &str) -> Result<()> {
    println!("{step}");
    if io::stdin().read_line(&mut String::new())? == 0 { Err("the parent has gone".into()) } else { Ok(()) }
}

/// Makes a payment in another process, and kills that as `kill -9` does.
fn kill_after(step: &str, directory: &Path, id: &str) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    let mut child = command.arg(directory).arg(id).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        if line? == step {
            child.kill()?;
            return Ok(child.wait().map(drop)?);
        }
        io::Write::write_all(child.stdin.as_mut().expect("it is piped"), b"\n")?;
    }
    Err(format!("{id} ended with {} before it was {step}", child.wait()?).into())
}

/// Opening the log is all that recovery takes. Gives the payments in the table and in the topic.
fn recover(directory: &Path) -> Result<(Vec<String>, Vec<String>)> {
    let (log, began) = (open_log(directory)?, Instant::now());
    while !log.prepared()?.is_empty() {
        assert!(began.elapsed() < Duration::from_secs(120), "a payment is still in doubt");
        thread::sleep(Duration::from_millis(5));
    }
    let records = log.topic("payments")?.reader(0, Start::Earliest)?.poll(Duration::ZERO)?;
    let events = records.iter().map(|record| String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned());
    let database = open_database(directory)?;
    let mut query = database.prepare("SELECT id FROM payments ORDER BY id")?;
    let rows = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    Ok((rows, events.collect()))
}
