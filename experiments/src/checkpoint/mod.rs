//! A run's checkpoints: when they are due, and the folder that keeps the newest few.

mod file;
mod settings;

pub(crate) use file::Intact;
pub use settings::{Checkpoint, CheckpointInterval};

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::folder;
use file::{Contents, Describe};

/// The checkpoints that this process is writing; a sweep has several runs.
static SAVES: AtomicUsize = AtomicUsize::new(0);

/// A signal handler may call this.
pub(crate) fn is_being_written() -> bool {
    SAVES.load(Relaxed) > 0
}

/// Counts as a checkpoint that is being written, until it is dropped.
pub(crate) struct Saving(());

impl Saving {
    pub fn begin() -> Self {
        SAVES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        SAVES.fetch_sub(1, Relaxed);
    }
}

pub(crate) struct Checkpoints {
    folder: PathBuf,
}

/// What a folder of checkpoints has to resume from.
#[derive(Default)]
pub(crate) struct Found {
    pub newest_intact: Option<(PathBuf, Intact)>,
    /// The newer ones, each with what is wrong with it.
    pub damaged: Vec<(PathBuf, String)>,
}

impl Checkpoints {
    pub fn of(run: &Path) -> Self {
        Self { folder: run.join(folder::CHECKPOINTS) }
    }

    pub fn create_folder(&self) -> Result<()> {
        fs::create_dir_all(&self.folder).map_err(Error::writing(&self.folder))
    }

    /// Older ones go only once the new one is on disk. Gives what the state could not keep.
    pub fn save(
        &self,
        steps: u64,
        keep: usize,
        experiment: &str,
        describe: Describe<'_>,
    ) -> Result<Vec<String>> {
        let _saving = Saving::begin();
        let contents = Contents::of(describe)?;
        let path = self.folder.join(format!("step-{steps:012}.safetensors"));
        folder::replace_with(&path, |file| {
            let written = contents.write_to(file, experiment, describe);
            written.map_err(|cause| io::Error::other(cause.to_string()))
        })?;
        folder::sync_names(&self.folder);
        let older = self.newest_first().map_err(Error::writing(&self.folder))?;
        older.iter().skip(keep).try_for_each(|path| folder::remove(path))?;
        Ok(contents.losses)
    }

    pub fn find(&self) -> Result<Found> {
        let paths = self.newest_first().map_err(|error| {
            Error::Input(format!("cannot read {}: {error}", self.folder.display()))
        })?;
        let mut found = Found::default();
        for path in paths {
            match Intact::open(&path) {
                Ok(intact) => return Ok(Found { newest_intact: Some((path, intact)), ..found }),
                // A file that cannot be read now may be sound, and must not be passed over.
                Err(cause) if cause.is::<io::Error>() => return Err(unusable(&path, cause)),
                Err(cause) => found.damaged.push((path, cause.to_string())),
            }
        }
        Ok(found)
    }

    /// Clears away unfinished files, and renames damaged ones so that they no longer count.
    pub fn tidy(&self, damaged: &[(PathBuf, String)]) -> Result<()> {
        for (path, _) in damaged {
            fs::rename(path, path.with_added_extension("damaged")).map_err(Error::writing(path))?;
        }
        let unfinished = self.numbered(".safetensors.partial");
        let unfinished = unfinished.map_err(Error::writing(&self.folder))?;
        unfinished.iter().try_for_each(|(_, path)| folder::remove(path))
    }

    fn newest_first(&self) -> io::Result<Vec<PathBuf>> {
        Ok(self.numbered(".safetensors")?.into_iter().rev().map(|(_, path)| path).collect())
    }

    fn numbered(&self, suffix: &str) -> io::Result<Vec<(u64, PathBuf)>> {
        match folder::numbered_files(&self.folder, "step-", suffix) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            files => files,
        }
    }
}

pub(crate) fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot resume from {}: {cause}", path.display()))
}
