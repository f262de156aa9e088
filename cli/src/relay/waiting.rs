//! Waiting for librdkafka, but not for ever. After an outage, `send_offsets_to_transaction` can ignore its timeout, and
//! closing a client has none.

use std::{
    ops::Deref,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

/// For tidying up.
pub const BRIEF_WAIT: Duration = Duration::from_secs(2);
const NAP: Duration = Duration::from_millis(1);

/// Says whether `holds` came true in time.
pub fn wait_until(timeout: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > timeout {
            return false;
        }
        thread::sleep(NAP);
    }
    true
}

/// Makes a call on a thread of its own, which is left behind if it takes too long.
pub fn within<T: Send + 'static>(timeout: Duration, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    start(call).recv_timeout(timeout).ok()
}

fn start<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(call()).unwrap_or(()));
    receiver
}

/// A client that is closed on a thread of its own. Dropping this waits for that, briefly.
pub struct Disposable<T: Send + 'static> {
    client: Option<T>,
    closing: Option<Receiver<()>>,
}

impl<T: Send> Disposable<T> {
    pub fn new(client: T) -> Self {
        Self { client: Some(client), closing: None }
    }

    /// Begins to close the client, which must not be used afterwards.
    pub fn dispose(&mut self) {
        if let Some(client) = self.client.take() {
            self.closing = Some(start(move || drop(client)));
        }
    }
}

impl<T: Send> Deref for Disposable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.client.as_ref().expect("it has not been disposed of")
    }
}

impl<T: Send> Drop for Disposable<T> {
    fn drop(&mut self) {
        self.dispose();
        let _ = self.closing.take().map(|closing| closing.recv_timeout(BRIEF_WAIT));
    }
}
