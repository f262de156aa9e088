//! How soon a waiting reader has a record, counted from the start of its append.

use crate::{
    sampling::{Rounds, median},
    support::{Fixture, Result, record},
    table::Row,
};
use skidway::{Start, Topic};
use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

const APPENDS: usize = 500;
/// Long enough for the reader to go back to sleep.
const PAUSE: Duration = Duration::from_micros(500);

pub fn measure(rounds: Rounds) -> Result<Vec<Row>> {
    let latencies = rounds.medians([until_read, until_acknowledged], |sample| sample(&Fixture::durable(1)?.topic))?;
    let what = "`append` to a waiting reader's wake-up, against `append` with no reader";
    Ok(vec![Row::ratio(what, "median µs", latencies).at_most(1.5)])
}

fn until_acknowledged(topic: &Topic) -> Result<f64> {
    Ok(median_microseconds(append_with_pauses(topic)?.into_iter()))
}

fn until_read(topic: &Topic) -> Result<f64> {
    let mut reader = topic.reader(0, Start::Earliest)?;
    let reading = thread::spawn(move || -> Result<Vec<Instant>> {
        let mut arrivals = Vec::with_capacity(APPENDS);
        while arrivals.len() < APPENDS {
            match reader.poll(Duration::from_secs(10))?.len() {
                0 => return Err("the reader was not woken".into()),
                count => arrivals.resize(arrivals.len() + count, Instant::now()),
            }
        }
        Ok(arrivals)
    });
    let appends = append_with_pauses(topic)?;
    let arrivals = reading.join().expect("the reader panicked")?;
    Ok(median_microseconds(appends.iter().zip(arrivals).map(|(append, arrival)| append.start..arrival)))
}

fn append_with_pauses(topic: &Topic) -> Result<Vec<Range<Instant>>> {
    let append = |number| {
        thread::sleep(PAUSE);
        let start = Instant::now();
        topic.append(record(number))?;
        Ok(start..Instant::now())
    };
    (0..).take(APPENDS).map(append).collect()
}

fn median_microseconds(spans: impl Iterator<Item = Range<Instant>>) -> f64 {
    median(spans.map(|span| (span.end - span.start).as_secs_f64() * 1e6))
}
