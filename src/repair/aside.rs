//! Keeps the bytes that a repair takes out of the log, in `damaged/<n>/` under the paths that they had.

use super::Repair;
use crate::{
    Result,
    sys::{Disk, Mode, ignore_missing},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

const DAMAGED: &str = "damaged";
const REPORT: &str = "report.txt";
const COPY_BYTES: u64 = 1 << 20;

/// Copies `files` and the report into a new directory, durably, and gives its path.
pub(super) fn set_aside(disk: &Disk, log: &Path, files: &BTreeSet<PathBuf>, report: &Repair) -> Result<PathBuf> {
    let earlier = ignore_missing(disk.list(&log.join(DAMAGED)))?.unwrap_or_default();
    let last = earlier.iter().filter_map(|name| name.parse::<u32>().ok()).max().unwrap_or(0);
    let aside = log.join(DAMAGED).join((u64::from(last) + 1).to_string());

    let mut directories = BTreeSet::new();
    let mut create = |path: PathBuf| {
        let parents = path.ancestors().skip(1).take_while(|above| above.starts_with(log));
        directories.extend(parents.map(Path::to_owned));
        disk.create_dirs(path.parent().unwrap_or(log))?;
        disk.open(path, Mode::Create)
    };
    for path in files {
        let (Some(source), Ok(name)) = (ignore_missing(disk.open(path.clone(), Mode::Read))?, path.strip_prefix(log))
        else {
            continue;
        };
        let copy = create(aside.join(name))?;
        for position in (0..source.len()?).step_by(COPY_BYTES as usize) {
            copy.write_at(&source.read_from(position, COPY_BYTES)?, position)?;
        }
        copy.sync()?;
    }
    let file = create(aside.join(REPORT))?;
    file.write_at(report.to_string().as_bytes(), 0)?;
    file.sync()?;
    directories.iter().try_for_each(|directory| disk.sync_dir(directory)).map(|()| aside)
}
