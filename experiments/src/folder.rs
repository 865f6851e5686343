//! The folder that a run writes.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub(crate) const EXPERIMENT: &str = "experiment.ron";
pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const METRICS: &str = "metrics.csv";
pub(crate) const POLICY: &str = "policy.safetensors";
pub(crate) const BEST_POLICY: &str = "best.safetensors";
pub(crate) const CHECKPOINTS: &str = "checkpoints";
const LOCK: &str = ".lock";

/// Where runs go when no folder is named.
pub(crate) const DEFAULT_PARENT: &str = "runs";

/// A run's folder, which no other process can take while this lives. The system lets go of the
/// lock however the process ends.
pub(crate) struct RunFolder {
    pub path: PathBuf,
    lock: File,
}

impl RunFolder {
    /// Takes `out` for a new run, or else the next free `runs/<name>-<number>`.
    pub fn create(out: Option<&Path>, name: &str) -> Result<Self> {
        let folder = match out {
            Some(out) => {
                fs::create_dir_all(out).map_err(unusable(out))?;
                Self::open(out)?
            }
            None => Self::open(&create_numbered(name).map_err(unusable(DEFAULT_PARENT.as_ref()))?)?,
        };
        let experiment = folder.path.join(EXPERIMENT).exists().then_some(EXPERIMENT);
        match experiment.or(folder.trace_of_training()) {
            Some(file) => Err(Error::Input(format!(
                "{} already holds a run (it has {file}); pass --resume to continue it, or choose \
                 another --out",
                folder.path.display()
            ))),
            None => Ok(folder),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let lock = File::options().append(true).create(true).open(path.join(LOCK));
        let lock = lock.map_err(unusable(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), lock }),
            Err(TryLockError::WouldBlock) => {
                Err(Error::Input(format!("{} is in use by another run", path.display())))
            }
            Err(TryLockError::Error(error)) => Err(unusable(path)(error)),
        }
    }

    /// The name of some file that only training would have left here.
    pub fn trace_of_training(&self) -> Option<&'static str> {
        let files = [SUMMARY, METRICS, POLICY, BEST_POLICY, CHECKPOINTS];
        let named = files.into_iter().find(|file| self.path.join(file).exists());
        let events = crate::logs::event_files(&self.path).is_ok_and(|files| !files.is_empty());
        named.or(events.then_some("TensorBoard's logs"))
    }

    /// Sets room aside in the lock file, so that a run that fills the disk can still say so.
    pub fn reserve_room(&mut self) {
        // If there is none, the run's first real write reports it.
        let _ = self.lock.set_len(0).and_then(|()| self.lock.write_all(&[b'\n'; 16 * 1024]));
    }

    pub fn release_room(&self) {
        // Likewise for the summary's.
        let _ = self.lock.set_len(0);
    }
}

impl Drop for RunFolder {
    /// A process that another thread is starting shares the file for a moment, and so its lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Input(format!("cannot use {} for the run: {error}", path.display()))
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

/// The files whose name is a number between `prefix` and `suffix`, in the order of the numbers.
pub(crate) fn numbered_files(
    folder: &Path,
    prefix: &str,
    suffix: &str,
) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str());
        let number = name.and_then(|name| name.strip_prefix(prefix)?.strip_suffix(suffix));
        files.extend(number.and_then(|number| number.parse().ok()).zip(Some(path.clone())));
    }
    files.sort();
    Ok(files)
}

/// Refuses a path that a user gave for a result, if it cannot be a file or is one of `run`'s own.
pub(crate) fn check_output(path: &Path, run: &Path) -> Result<()> {
    let refuse = |problem| Err(Error::Input(format!("cannot write {}: {problem}", path.display())));
    if path.is_dir() {
        return refuse("it is a folder");
    }
    if path.parent().is_some_and(|parent| !parent.as_os_str().is_empty() && !parent.is_dir()) {
        return refuse("its folder does not exist");
    }
    let own = [EXPERIMENT, SUMMARY, METRICS, POLICY, BEST_POLICY, CHECKPOINTS];
    let mut own = own.iter().filter_map(|name| run.join(name).canonicalize().ok());
    match path.canonicalize() {
        Ok(path) if own.any(|file| path.starts_with(file)) => {
            refuse("it is one of the run's files")
        }
        _ => Ok(()),
    }
}

/// Removes a file, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::Failed(format!("cannot remove {}: {error}", path.display())))
        }
        _ => Ok(()),
    }
}

/// Writes a whole file or none of it: a reader, or a crash, never leaves half of one.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Like [`replace`], for contents that are written bit by bit.
pub(crate) fn replace_with(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| {
        write(&mut file)?;
        file.sync_all()
    });
    written.and_then(|()| fs::rename(&partial, path)).map_err(|error| {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&partial);
        Error::writing(path)(error)
    })
}

/// Makes the names in a folder survive a power cut, on the systems that allow it.
pub(crate) fn sync_names(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
