//! Why an attempt failed.

use crate::Error;
use std::{any::Any, error, fmt, iter};

type Cause = Box<dyn error::Error + Send + Sync>;

/// An error whose sources never end must not hang the worker.
const MAX_CAUSES: usize = 32;

/// What a handler fails with. `?` makes one from any error or text, and the record is then tried again, unless the
/// error is or wraps an [`Error::Decode`].
///
/// ```
/// use skidway::{Failure, Job};
///
/// fn charge(job: &mut Job) -> Result<(), Failure> {
///     let text = str::from_utf8(job.value().unwrap_or_default()).map_err(Failure::permanent)?;
///     std::fs::write("/mnt/ledger/latest", text)?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Failure {
    pub(super) text: Box<str>,
    pub(super) is_permanent: bool,
}

impl Failure {
    /// A failure that trying again cannot help, so the record becomes a dead letter at once.
    pub fn permanent(error: impl Into<Self>) -> Self {
        Self { is_permanent: true, ..error.into() }
    }

    /// Whether the record becomes a dead letter at once.
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    pub(super) fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("the handler panicked: {}", message.unwrap_or("no message")).into()
    }
}

impl<E: Into<Cause>> From<E> for Failure {
    fn from(error: E) -> Self {
        let (error, mut text, mut is_permanent) = (error.into(), String::new(), false);
        let first: &(dyn error::Error + 'static) = &*error;
        for cause in iter::successors(Some(first), |cause| cause.source()).take(MAX_CAUSES) {
            is_permanent |= matches!(cause.downcast_ref(), Some(Error::Decode { .. }));
            // Many errors show their source themselves.
            let words = cause.to_string();
            if !text.ends_with(&words) {
                text += if text.is_empty() { "" } else { ": " };
                text += &words;
            }
        }
        Self { text: text.into(), is_permanent }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
