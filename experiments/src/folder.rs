//! The folder that a run writes.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub(crate) const EXPERIMENT: &str = "experiment.ron";
pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const METRICS: &str = "metrics.csv";
pub(crate) const POLICY: &str = "policy.safetensors";
pub(crate) const BEST_POLICY: &str = "best.safetensors";

/// Where runs go when no folder is named.
pub(crate) const DEFAULT_PARENT: &str = "runs";

/// Takes `out` for a new run, or else the next free `runs/<name>-<number>`, and writes the
/// resolved experiment into it.
pub(crate) fn claim(out: Option<&Path>, name: &str, experiment: &str) -> Result<PathBuf> {
    let unusable = |path: &Path, error| {
        Error::Input(format!("cannot use {} for the run: {error}", path.display()))
    };
    let folder = match out {
        Some(out) => fs::create_dir_all(out)
            .map(|()| out.to_owned())
            .map_err(|error| unusable(out, error))?,
        None => create_numbered(name).map_err(|error| unusable(DEFAULT_PARENT.as_ref(), error))?,
    };
    let taken = |file: &str| {
        Error::Input(format!(
            "{} already holds a run (it has {file}); choose another --out",
            folder.display()
        ))
    };
    if let Some(file) =
        [SUMMARY, METRICS, POLICY, BEST_POLICY].iter().find(|file| folder.join(file).exists())
    {
        return Err(taken(file));
    }
    // Of two processes that race for one folder, only one can create this file.
    let path = folder.join(EXPERIMENT);
    match File::create_new(&path) {
        Ok(mut file) => file.write_all(experiment.as_bytes()).map_err(Error::writing(&path))?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(taken(EXPERIMENT)),
        Err(error) => return Err(unusable(&folder, error)),
    }
    Ok(folder)
}

fn create_numbered(name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(DEFAULT_PARENT)?;
    let mut number = 1;
    loop {
        let folder = Path::new(DEFAULT_PARENT).join(format!("{name}-{number}"));
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| folder),
        }
    }
}

/// Writes a whole file or none of it: a reader, or a crash, never leaves half of one.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_all()
    });
    written.and_then(|()| fs::rename(&partial, path)).map_err(|error| {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&partial);
        Error::writing(path)(error)
    })
}
