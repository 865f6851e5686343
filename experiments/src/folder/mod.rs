//! The folder that a run writes.

mod directory;
mod handle;
mod lock;

pub(crate) use directory::Directory;
pub(crate) use lock::Locked;

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, RunError, RunResult};
use crate::logs;

pub(crate) const EXPERIMENT: &str = "experiment.ron";
pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const METRICS: &str = "metrics.csv";
pub(crate) const POLICY: &str = "policy.safetensors";
pub(crate) const BEST_POLICY: &str = "best.safetensors";
pub(crate) const CHECKPOINTS: &str = "checkpoints";
const LOCK: &str = ".lock";
/// What only training leaves in a folder, beside TensorBoard's logs.
const RESULTS: [&str; 5] = [SUMMARY, METRICS, POLICY, BEST_POLICY, CHECKPOINTS];

/// Where runs go when no folder is named.
pub(crate) const DEFAULT_PARENT: &str = "runs";

/// Takes `out`, which is made if need be, or else the next free `runs/<name>-<number>`.
pub(crate) fn take(out: Option<&Path>, name: &str) -> RunResult<Locked> {
    let unusable = |path: &Path, error: io::Error| {
        let problem = format!("cannot use {} for the run: {error}", path.display());
        RunError::from(Error::Input(problem)).caused_by(error)
    };
    let path = match out {
        Some(out) => fs::create_dir_all(out).map(|()| out.to_owned()),
        None => create_numbered(name),
    };
    let path = path.map_err(|error| unusable(out.unwrap_or(DEFAULT_PARENT.as_ref()), error))?;
    Locked::take(&path, LOCK).map_err(|error| match error {
        TryLockError::WouldBlock => {
            Error::Input(format!("{} is in use by another run", path.display())).into()
        }
        TryLockError::Error(error) => unusable(&path, error),
    })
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

/// The name of some file that only training would have left here.
pub(crate) fn trace_of_training(folder: &Directory) -> Result<Option<&'static str>> {
    for name in RESULTS {
        if folder.has(name)? {
            return Ok(Some(name));
        }
    }
    Ok((!logs::event_files(folder)?.is_empty()).then_some("TensorBoard's logs"))
}

/// The name of some file here that a new run would replace.
pub(crate) fn trace_of_run(folder: &Directory) -> Result<Option<&'static str>> {
    if folder.has(EXPERIMENT)? { Ok(Some(EXPERIMENT)) } else { trace_of_training(folder) }
}

/// Whether a run has trained here, though any one of its files may be missing. A folder of the
/// user's own may have an `experiment.ron` or a `metrics.csv` too.
pub(crate) fn is_run(path: &Path) -> bool {
    let has = |file| path.join(file).is_file();
    let has_events = || {
        let events = Directory::open(path).ok().and_then(|folder| logs::event_files(&folder).ok());
        events.is_some_and(|events| !events.is_empty())
    };
    (has(METRICS) || has(SUMMARY)) && (has(EXPERIMENT) || has(POLICY) || has_events())
}

/// Refuses a path that a user gave for a result, if it cannot be a file, or is a file of any run.
/// `runs` are the ones that the result is of, whose files may be links that lead elsewhere.
pub(crate) fn check_output<'a>(
    path: &Path,
    runs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let refuse = |problem| Err(Error::Input(format!("cannot write {}: {problem}", path.display())));
    if path.is_dir() {
        return refuse("it is a folder");
    }
    if path.parent().is_some_and(|parent| !parent.as_os_str().is_empty() && !parent.is_dir()) {
        return refuse("its folder does not exist");
    }
    let Ok(real) = path.canonicalize() else { return Ok(()) };
    let owns = |run: &Path| {
        let events = Directory::open(run).ok().and_then(|folder| logs::event_files(&folder).ok());
        let events = events.into_iter().flatten().map(|(_, name)| name);
        let mut names = RESULTS.into_iter().chain([EXPERIMENT]).map(PathBuf::from).chain(events);
        names.any(|name| run.join(name).canonicalize().is_ok_and(|own| real.starts_with(own)))
    };
    if runs.into_iter().any(owns) {
        return refuse("it is one of the run's files");
    }
    match real.ancestors().skip(1).take(2).any(|folder| is_run(folder) && owns(folder)) {
        true => refuse("it is one of another run's files"),
        false => Ok(()),
    }
}

/// [`Directory::replace`], at an ordinary path.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(Directory::working().replace(path, bytes)?)
}
