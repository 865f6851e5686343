//! A folder by its absolute path. Windows does not move a folder while a file in it is open, as its
//! lock file is.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Access;

/// How long another program may keep a file open. Virus scanners and indexers open every new one.
const PATIENCE: Duration = Duration::from_secs(3);
/// `ERROR_ACCESS_DENIED`, `ERROR_SHARING_VIOLATION` and `ERROR_USER_MAPPED_FILE`.
const IN_USE: [i32; 3] = [5, 32, 1224];

/// The default is the working folder.
#[derive(Default)]
pub(in crate::folder) struct Handle(PathBuf);

impl Handle {
    /// It is not `canonicalize`, which fails on some RAM disks and network drives.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(Path::new(".").join(path))?;
        if path.metadata()?.is_dir() {
            Ok(Self(path))
        } else {
            Err(ErrorKind::NotADirectory.into())
        }
    }

    pub fn as_file(&self) -> Option<&File> {
        None
    }

    /// No file is opened to append only: Windows does not lock, resize or sync through such a handle.
    pub fn file(&self, name: &Path, access: Access) -> io::Result<File> {
        let (mut options, path) = (File::options(), self.0.join(name));
        match access {
            Access::Read => return File::open(path),
            Access::Append | Access::Update => options.read(true).create(true).truncate(false),
            Access::New => options.create_new(true),
        };
        let mut file = when_free(|| options.write(true).open(&path))?;
        if matches!(access, Access::Append) {
            file.seek(SeekFrom::End(0))?;
        }
        Ok(file)
    }

    pub fn create_folder(&self, name: &Path) -> io::Result<()> {
        fs::create_dir(self.0.join(name))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        when_free(|| fs::rename(self.0.join(from), self.0.join(to)))
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        when_free(|| fs::remove_file(self.0.join(name)))
    }

    pub fn names(&self, inner: &Path) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.0.join(inner))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    pub fn has(&self, name: &Path) -> io::Result<bool> {
        self.0.join(name).try_exists()
    }

    pub fn holds(&self, name: &Path, file: &File) -> io::Result<bool> {
        match when_free(|| same_file::Handle::from_path(self.0.join(name))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            named => Ok(named? == same_file::Handle::from_file(file.try_clone()?)?),
        }
    }

    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(path.to_owned())
    }
}

/// Most programs open a file so that no other can replace or remove it.
fn when_free<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.raw_os_error().is_some_and(|code| IN_USE.contains(&code)) => {
                if began.elapsed() > PATIENCE {
                    let problem = format!("{error}; another program may have it open");
                    return Err(io::Error::new(error.kind(), problem));
                }
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}
