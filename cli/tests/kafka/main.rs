//! Tests against a real Kafka broker. `.ci/relay` starts one, and runs those that are ignored for want of it.

mod broker;
mod forwarding;
mod outage;
mod positions;
mod readback;
mod refusals;
mod rig;
mod settings;
#[allow(dead_code, reason = "it is shared with the tests of the other commands")]
#[path = "../commands/support.rs"]
mod support;
