//! A folder that one run or sweep has to itself.

use std::fs::{File, TryLockError};
use std::io::{Seek, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::Directory;
use super::handle::Access;
use crate::error::{Error, RunResult};

/// No other process can take the folder while this lives. The system lets go of the lock however
/// the process ends.
pub(crate) struct Locked {
    directory: Directory,
    name: &'static Path,
    file: File,
}

impl Locked {
    /// Locks the file `name` in the folder at `path`. That is the lock that network file systems
    /// and version 0.1.0 heed. The folder itself is locked too, since anyone can delete a file.
    pub fn take(path: &Path, name: &'static str) -> Result<Self, TryLockError> {
        let (directory, name) =
            (Directory::open(path).map_err(TryLockError::Error)?, name.as_ref());
        if let Some(Err(TryLockError::WouldBlock)) = directory.handle.as_file().map(File::try_lock)
        {
            return Err(TryLockError::WouldBlock);
        }
        Ok(Self { file: lock_file(&directory, name)?, directory, name })
    }

    /// Fails if the folder has been deleted, or another process has had it. If it has been moved,
    /// its path follows it, and the earlier path is given.
    pub fn confirm(&mut self) -> RunResult<Option<PathBuf>> {
        if !self.holds(self.name, &self.file)? {
            let lost = |how| Error::Failed(format!("its folder {} {how}", self.path.display()));
            if self.has(self.name)? {
                return Err(lost(format!("has another process's {}", self.name.display())).into());
            }
            self.file = lock_file(&self.directory, self.name)
                .map_err(|_| lost("was deleted, or moved to another file system".into()))?;
        }
        let found = self.handle.locate(&self.path).filter(|found| *found != self.path);
        Ok(found.map(|found| std::mem::replace(&mut self.directory.path, found)))
    }

    /// Sets room aside in the lock file, so that a run that fills the disk can still say so.
    pub fn reserve_room(&mut self) {
        // If there is none, the run's first real write reports it.
        let _ = self.file.rewind().and_then(|()| self.file.write_all(&[b'\n'; 16 * 1024]));
    }

    pub fn release_room(&self) {
        // Likewise for the summary's.
        let _ = self.file.set_len(0);
    }
}

fn lock_file(directory: &Directory, name: &Path) -> Result<File, TryLockError> {
    if let Some(inner) = name.parent().filter(|inner| !inner.as_os_str().is_empty()) {
        // If it cannot be made, neither can the file.
        let _ = directory.create_folder(inner);
    }
    let file = directory.handle.file(name, Access::Update).map_err(TryLockError::Error)?;
    file.try_lock().map(|()| file)
}

impl Deref for Locked {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.directory
    }
}

impl Drop for Locked {
    /// A process that another thread is starting shares the files for a moment, and so their locks.
    fn drop(&mut self) {
        for file in self.handle.as_file().into_iter().chain([&self.file]) {
            let _ = file.unlock();
        }
    }
}
