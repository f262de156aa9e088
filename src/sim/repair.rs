//! Repair on the simulated disk.

use super::Simulation;
use crate::{Repair, Result, repair};
use std::path::Path;

impl Simulation {
    /// As [`plan_repair`](crate::plan_repair), on the simulated disk.
    pub fn plan_repair(&self, directory: impl AsRef<Path>) -> Result<Repair> {
        repair::plan_repair_on(&self.system(), directory.as_ref())
    }

    /// As [`repair`](fn@crate::repair), on the simulated disk.
    pub fn repair(&self, directory: impl AsRef<Path>) -> Result<Repair> {
        repair::repair_on(&self.system(), directory.as_ref())
    }
}
