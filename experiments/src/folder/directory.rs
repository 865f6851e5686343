//! An open folder. Its files are reached through its handle, so they stay its own when it is moved,
//! or when another folder takes its path.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::handle::{Access, Handle};
use crate::error::{Error, RunError, RunResult};

/// Names are relative to it, and may lead into its subfolders.
pub(crate) struct Directory {
    /// Where it was opened. Only messages use it.
    pub path: PathBuf,
    pub(super) handle: Handle,
}

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), handle: Handle::open(path)? })
    }

    /// The working folder, in which names are ordinary paths.
    pub fn working() -> Self {
        Self { path: PathBuf::new(), handle: Handle::default() }
    }

    /// The file for reading, if it is there.
    pub fn read(&self, name: impl AsRef<Path>) -> RunResult<Option<File>> {
        match self.handle.file(name.as_ref(), Access::Read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.map(Some).map_err(self.reading(name)),
        }
    }

    /// The file for reading and appending. It is made if it is not there.
    pub fn append(&self, name: impl AsRef<Path>) -> RunResult<File> {
        self.handle.file(name.as_ref(), Access::Append).map_err(self.writing(name))
    }

    /// A failure to find out is an error, so that a file is never taken for missing by mistake.
    pub fn has(&self, name: impl AsRef<Path>) -> RunResult<bool> {
        self.handle.has(name.as_ref()).map_err(self.reading(name))
    }

    /// The files of a subfolder whose name is a number between `prefix` and `suffix`, in the order
    /// of the numbers.
    pub fn numbered(
        &self,
        inner: &Path,
        prefix: &str,
        suffix: &str,
    ) -> RunResult<Vec<(u64, PathBuf)>> {
        let names = match self.handle.names(&Path::new(".").join(inner)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.map_err(self.reading(inner))?,
        };
        let numbered = |name: &String| {
            let number = name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
            Some((number, inner.join(name)))
        };
        let mut files: Vec<_> = names.iter().filter_map(numbered).collect();
        files.sort();
        Ok(files)
    }

    /// Makes a subfolder, if it is not there.
    pub fn create_folder(&self, name: impl AsRef<Path>) -> RunResult<()> {
        match self.handle.create_folder(name.as_ref()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.map_err(self.writing(name)),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: impl AsRef<Path>) -> RunResult<()> {
        match self.handle.remove(name.as_ref()) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let problem = format!("cannot remove {}: {error}", self.path.join(name).display());
                Err(RunError::from(Error::Failed(problem)).caused_by(error))
            }
            _ => Ok(()),
        }
    }

    /// Adds an extension to a file's name, and a number if that name is taken. Gives the new name.
    pub fn set_aside(&self, name: &Path, extension: &str) -> RunResult<PathBuf> {
        let (mut aside, mut number) = (name.with_added_extension(extension), 1);
        while self.has(&aside)? {
            number += 1;
            aside = name.with_added_extension(format!("{extension}-{number}"));
        }
        self.handle.rename(name, &aside).map_err(self.writing(name))?;
        Ok(aside)
    }

    /// Writes a whole file or none of it: a reader, or a crash, never leaves half of one. A link of
    /// that name is replaced and not written through, so a copy made of links leaves its original alone.
    pub fn replace(&self, name: impl AsRef<Path>, bytes: &[u8]) -> RunResult<()> {
        self.replace_with(name, |file| file.write_all(bytes))
    }

    /// Like [`Self::replace`], for contents that are written bit by bit.
    pub fn replace_with(
        &self,
        name: impl AsRef<Path>,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> RunResult<()> {
        let name = name.as_ref();
        self.replace_through(&name.with_added_extension("partial"), name, write)
    }

    /// Like [`Self::replace_with`], with the name that the file has until it is whole.
    pub fn replace_through(
        &self,
        partial: &Path,
        name: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> RunResult<()> {
        // If one is there and stays, making it anew reports that.
        let _ = self.handle.remove(partial);
        let written = self.handle.file(partial, Access::New).and_then(|mut file| {
            write(&mut file)?;
            file.sync_all()
        });
        written.and_then(|()| self.handle.rename(partial, name)).map_err(|error| {
            // The first error is the one worth reporting.
            let _ = self.handle.remove(partial);
            self.writing(name)(error)
        })
    }

    /// Makes the names in a subfolder survive a power cut, on the systems that allow it.
    pub fn sync_names(&self, inner: impl AsRef<Path>) {
        let _ = self.handle.file(inner.as_ref(), Access::Read).and_then(|inner| inner.sync_all());
    }

    /// Whether `name` still leads to this open file.
    pub fn holds(&self, name: impl AsRef<Path>, file: &File) -> RunResult<bool> {
        self.handle.holds(name.as_ref(), file).map_err(self.writing(name))
    }

    pub fn reading(&self, name: impl AsRef<Path>) -> impl FnOnce(io::Error) -> RunError {
        move |error| {
            let problem = format!("cannot read {}: {error}", self.path.join(name).display());
            RunError::from(Error::Input(problem)).caused_by(error)
        }
    }

    pub fn writing(&self, name: impl AsRef<Path>) -> impl FnOnce(io::Error) -> RunError {
        move |error| RunError::writing(&self.path.join(name))(error)
    }
}
