//! A folder by its absolute path. Windows does not move a folder while a file in it is open, as its
//! lock file is.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Access;

/// The default is the working folder.
#[derive(Default)]
pub(in crate::folder) struct Handle(PathBuf);

impl Handle {
    pub fn open(path: &Path) -> io::Result<Self> {
        Path::new(".").join(path).canonicalize().map(Self)
    }

    pub fn as_file(&self) -> Option<&File> {
        None
    }

    pub fn file(&self, name: &Path, access: Access) -> io::Result<File> {
        let mut options = File::options();
        match access {
            Access::Read => options.read(true),
            Access::Append => options.read(true).append(true).create(true),
            Access::Update => options.read(true).write(true).create(true).truncate(false),
            Access::New => options.write(true).create_new(true),
        };
        options.open(self.0.join(name))
    }

    pub fn create_folder(&self, name: &Path) -> io::Result<()> {
        fs::create_dir(self.0.join(name))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    pub fn names(&self, inner: &Path) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.0.join(inner))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    pub fn has(&self, name: &Path) -> io::Result<bool> {
        self.0.join(name).try_exists()
    }

    /// The standard library cannot tell here whether two files are one.
    pub fn holds(&self, name: &Path, _: &File) -> io::Result<bool> {
        self.has(name)
    }

    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(path.to_owned())
    }
}
