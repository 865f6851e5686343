//! A run's checkpoints: when they are due, and the folder that keeps the newest few.

mod file;
mod settings;

pub use settings::{Checkpoint, CheckpointInterval};

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_agents::{Policy, Registry};

use crate::error::{Error, RunError, RunResult};
use crate::file::Document;
use crate::folder::{self, CHECKPOINTS, Directory};
use crate::{Experiment, policy_file};
use file::{Contents, Describe, Header, Intact};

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

/// It is there from just before a run first writes its policy until its first checkpoint is whole.
/// Without it, a policy or a folder of checkpoints shows that the run has had one.
const FIRST_IS_UNDER_WAY: &str = ".first-checkpoint";

/// The checkpoints in a run's folder.
pub(crate) struct Checkpoints<'a>(pub &'a Directory);

/// What a folder of checkpoints has to resume from.
#[derive(Default)]
pub(crate) struct Found {
    pub newest_intact: Option<Sound>,
    /// The names of the newer ones, each with a sentence that says what is wrong with it.
    pub damaged: Vec<(PathBuf, String)>,
}

/// An intact checkpoint of a format that this version reads.
pub(crate) struct Sound {
    /// For messages.
    pub path: PathBuf,
    pub steps: u64,
    pub header: Header,
    pub arrays: Intact,
}

impl Sound {
    /// The settings that it was trained with.
    pub fn experiment(&self, registry: &Registry) -> Result<Experiment, Error> {
        Document::parse(&self.path.display().to_string(), &self.header.experiment)?.read(registry)
    }
}

impl Checkpoints<'_> {
    /// Writes the run's policy, and then its checkpoint: a disk that is too full for the second may
    /// still take the first. Older checkpoints go only once the new one is on disk. Gives what the
    /// state could not keep.
    pub fn save(
        &self,
        steps: u64,
        keep: usize,
        experiment: &str,
        policy: &Policy,
        describe: Describe<'_>,
    ) -> RunResult<Vec<String>> {
        let run = self.0;
        if !self.were_written()? {
            run.replace(FIRST_IS_UNDER_WAY, &[])?;
        }
        run.create_folder(CHECKPOINTS)?;
        run.replace(folder::POLICY, &policy_file::encode(policy)?)?;
        let contents = Contents::of(describe)?;
        run.replace_with(name(steps), |file| {
            let written = contents.write_to(file, experiment, describe);
            written.map_err(|cause| {
                cause.downcast().map_or_else(|cause| io::Error::other(cause.to_string()), |io| *io)
            })
        })?;
        run.sync_names(CHECKPOINTS);
        run.remove(FIRST_IS_UNDER_WAY)?;
        // One of a later step was put here by someone else.
        let own = self.numbered("")?.into_iter().rev().filter(|(number, _)| *number <= steps);
        own.skip(keep).try_for_each(|(_, name)| run.remove(name))?;
        Ok(contents.losses)
    }

    /// Whether the run has ever had one, be it there still or not.
    pub fn were_written(&self) -> RunResult<bool> {
        let has = |name| self.0.has(name);
        Ok((has(CHECKPOINTS)? || has(folder::POLICY)?) && !has(FIRST_IS_UNDER_WAY)?)
    }

    pub fn has(&self, steps: u64) -> bool {
        self.0.has(name(steps)).unwrap_or(false)
    }

    pub fn find(&self) -> RunResult<Found> {
        let mut found = Found::default();
        for (steps, name) in self.numbered("")?.into_iter().rev() {
            let path = self.0.path.join(&name);
            let file = self.0.read(&name)?.ok_or_else(|| unusable(&path, "it leads to no file"))?;
            match Intact::open(file) {
                Ok(arrays) => {
                    let header = arrays.header().map_err(|cause| unusable(&path, cause))?;
                    found.newest_intact = Some(Sound { path, steps, header, arrays });
                    break;
                }
                // A file that cannot be read now may be sound, and must not be passed over.
                Err(cause) if cause.is::<io::Error>() => return Err(unusable(&path, cause)),
                Err(cause) => found.damaged.push((name, format!("{}: {cause}", path.display()))),
            }
        }
        Ok(found)
    }

    /// Clears away unfinished files, and renames damaged ones so that they no longer count.
    pub fn tidy(&self, damaged: &[(PathBuf, String)]) -> RunResult<()> {
        damaged.iter().try_for_each(|(name, _)| self.0.set_aside(name, "damaged").map(drop))?;
        if !self.numbered("")?.is_empty() {
            self.0.remove(FIRST_IS_UNDER_WAY)?;
        }
        self.numbered(".partial")?.iter().try_for_each(|(_, name)| self.0.remove(name))
    }

    fn numbered(&self, extension: &str) -> RunResult<Vec<(u64, PathBuf)>> {
        self.0.numbered(CHECKPOINTS.as_ref(), "step-", &format!(".safetensors{extension}"))
    }
}

fn name(steps: u64) -> PathBuf {
    Path::new(CHECKPOINTS).join(format!("step-{steps:012}.safetensors"))
}

pub(crate) fn unusable(path: &Path, cause: impl std::fmt::Display) -> RunError {
    Error::Input(format!("cannot resume from {}: {cause}", path.display())).into()
}
