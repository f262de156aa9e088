//! Taking samples on a machine whose speed drifts.

use crate::support::Result;
use std::time::{Duration, Instant};

/// How many samples to take of each case.
#[derive(Clone, Copy)]
pub struct Rounds(pub usize);

impl Rounds {
    /// Samples each case once per round. They take turns to go first, so that drift favours none.
    pub fn samples<Case: Copy, Sample, const N: usize>(
        self,
        cases: [Case; N],
        mut sample: impl FnMut(Case) -> Result<Sample>,
    ) -> Result<[Vec<Sample>; N]> {
        let mut samples = cases.map(|_| Vec::new());
        for index in (0..self.0).flat_map(|round| round..round + N).map(|turn| turn % N) {
            samples[index].push(sample(cases[index])?);
        }
        Ok(samples)
    }

    pub fn medians<Case: Copy, const N: usize>(
        self,
        cases: [Case; N],
        sample: impl FnMut(Case) -> Result<f64>,
    ) -> Result<[f64; N]> {
        Ok(self.samples(cases, sample)?.map(median))
    }
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// Repeats `step` for `time`, after a warm-up of a fifth of that, and gives records per second. A step is told how
/// many records came before it, and gives how many it handled.
pub fn rate(time: Duration, mut step: impl FnMut(u64) -> Result<u64>) -> Result<f64> {
    let mut done = 0;
    let mut run_for = |time| -> Result<f64> {
        let (start, before) = (Instant::now(), done);
        while start.elapsed() < time {
            done += step(done)?;
        }
        Ok((done - before) as f64 / start.elapsed().as_secs_f64())
    };
    run_for(time / 5)?;
    run_for(time)
}
