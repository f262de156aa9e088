//! Telling a caller how far long work has come.

const REPORT_EVERY_BYTES: u64 = 1 << 20;

/// How far long work has come. It is reported on the calling thread: at the start, about once a MiB, and at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes of segments that are done. It never falls, and never passes the total.
    pub done_bytes: u64,
    /// The bytes that there were to do at the start.
    pub total_bytes: u64,
}

pub(super) struct Meter<'a> {
    report: &'a mut dyn FnMut(Progress),
    progress: Progress,
    reported_bytes: u64,
}

impl<'a> Meter<'a> {
    pub fn start(total_bytes: u64, report: &'a mut dyn FnMut(Progress)) -> Self {
        let progress = Progress { done_bytes: 0, total_bytes };
        report(progress);
        Self { report, progress, reported_bytes: 0 }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.progress.done_bytes = (self.progress.done_bytes + bytes).min(self.progress.total_bytes);
        if self.progress.done_bytes >= self.reported_bytes + REPORT_EVERY_BYTES {
            self.reported_bytes = self.progress.done_bytes;
            (self.report)(self.progress);
        }
    }

    pub fn finish(self) {
        (self.report)(Progress { done_bytes: self.progress.total_bytes, ..self.progress });
    }
}
