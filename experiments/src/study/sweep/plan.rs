//! A sweep's own files, which lie hidden among its runs so that `DIR/*` is runs alone.

use std::fs::{self, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names;
use crate::error::{Error, Result};
use crate::folder::{self, Locked};

const FORMAT: u32 = 1;
const PLAN: &str = "plan.json";

/// Every run of a sweep. Slurm jobs train from it, and `compare` learns from it the order of the
/// groups and the runs that never started.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::study) struct Plan {
    format: u32,
    pub seeds: Vec<u64>,
    pub configurations: Vec<Planned>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::study) struct Planned {
    pub stem: String,
    /// Resolved, but for its seed.
    pub experiment: String,
}

pub(in crate::study) struct PlannedRun {
    pub configuration: usize,
    pub seed: u64,
    pub name: String,
}

impl Plan {
    pub fn new(seeds: Vec<u64>, configurations: Vec<Planned>) -> Self {
        Self { format: FORMAT, seeds, configurations }
    }

    /// Seed after seed, so that a sweep that is partly done has something on every configuration.
    pub fn runs(&self) -> impl Iterator<Item = PlannedRun> {
        self.seeds.iter().flat_map(|&seed| {
            self.configurations.iter().enumerate().map(move |(configuration, planned)| PlannedRun {
                configuration,
                seed,
                name: names::folder(&planned.stem, seed),
            })
        })
    }

    /// The plan of the sweep in `out`, if it holds one.
    pub fn load(out: &Path) -> Result<Option<Self>> {
        let path = own_folder(out).join(PLAN);
        let unreadable = |cause| Error::Input(format!("cannot read {}: {cause}", path.display()));
        let plan: Self = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !own_folder(out).exists() => {
                return Ok(None);
            }
            bytes => bytes
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .map_err(|error| unreadable(error.to_string()))?,
        };
        if plan.format != FORMAT {
            let format = plan.format;
            return Err(unreadable(format!(
                "it has format {format}, and this version reads {FORMAT}"
            )));
        }
        Ok(Some(plan))
    }

    pub fn save(&self, out: &Path) -> Result<()> {
        let json =
            serde_json::to_vec_pretty(self).map_err(|error| Error::Failed(error.to_string()))?;
        folder::replace(&own_folder(out).join(PLAN), &json)
    }
}

pub(super) fn own_folder(out: &Path) -> PathBuf {
    out.join(".sweep")
}

/// Makes the sweep's folder, and keeps other sweeps out of it.
pub(super) fn lock(out: &Path) -> Result<Locked> {
    let made = fs::create_dir_all(out).map_err(TryLockError::Error);
    let locked = made.and_then(|()| Locked::take(out, ".sweep/lock"));
    locked.map_err(|error| {
        Error::Input(match error {
            TryLockError::WouldBlock => format!("another sweep is using {}", out.display()),
            TryLockError::Error(error) => {
                format!("cannot use {} for the sweep: {error}", out.display())
            }
        })
    })
}
