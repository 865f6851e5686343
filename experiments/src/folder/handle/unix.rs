//! A folder by its file descriptor. `cap-std` does the same, but refuses a link that leads out of
//! the folder, as one from `checkpoints` to a larger disk does.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::Access;

/// The default is the working folder.
#[derive(Default)]
pub(in crate::folder) struct Handle(Option<File>);

impl Handle {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Some(File::open(Path::new(".").join(path).join("."))?)))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(CWD, File::as_fd)
    }

    /// The folder as a file, which can be locked.
    pub fn as_file(&self) -> Option<&File> {
        self.0.as_ref()
    }

    pub fn file(&self, name: &Path, access: Access) -> io::Result<File> {
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Append => OFlags::RDWR | OFlags::CREATE | OFlags::APPEND,
            Access::Update => OFlags::RDWR | OFlags::CREATE,
            Access::New => OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
        };
        Ok(fs::openat(self.fd(), name, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn create_folder(&self, name: &Path) -> io::Result<()> {
        Ok(fs::mkdirat(self.fd(), name, Mode::from_raw_mode(0o777))?)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Ok(fs::renameat(self.fd(), from, self.fd(), to)?)
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        Ok(fs::unlinkat(self.fd(), name, AtFlags::empty())?)
    }

    pub fn names(&self, inner: &Path) -> io::Result<Vec<String>> {
        let entries = fs::Dir::new(self.file(inner, Access::Read)?)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    pub fn has(&self, name: &Path) -> io::Result<bool> {
        Ok(stat(self.fd(), name)?.is_some())
    }

    pub fn holds(&self, name: &Path, file: impl AsFd) -> io::Result<bool> {
        let open = fs::fstat(file)?;
        let is_same = |named: Stat| (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino);
        Ok(stat(self.fd(), name)?.is_some_and(is_same))
    }

    /// `path` if it leads here, or else the path that does, on a system that can tell.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let leads_here = |path: &PathBuf| {
            Self::default().holds(&Path::new(".").join(path), self.fd()).unwrap_or(false)
        };
        Some(path.to_owned()).filter(leads_here).or_else(|| path_of(self.fd()).filter(leads_here))
    }
}

fn stat(folder: BorrowedFd<'_>, name: &Path) -> io::Result<Option<Stat>> {
    match fs::statat(folder, name, AtFlags::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        found => Ok(Some(found?)),
    }
}

#[cfg(target_vendor = "apple")]
fn path_of(folder: BorrowedFd<'_>) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    Some(std::ffi::OsString::from_vec(fs::getpath(folder).ok()?.into_bytes()).into())
}

#[cfg(not(target_vendor = "apple"))]
fn path_of(folder: BorrowedFd<'_>) -> Option<PathBuf> {
    use std::os::fd::AsRawFd;
    std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()
}
