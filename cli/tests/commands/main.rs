//! The `skidway` binary, run as users run it.

mod consume;
mod files;
mod groups;
mod live;
mod prepared;
mod produce;
mod repair;
mod support;
mod topics;
mod usage;
