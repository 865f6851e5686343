//! The system's calls on the files of an open folder.

#[cfg(not(unix))]
mod by_path;
#[cfg(unix)]
mod unix;

#[cfg(not(unix))]
pub(super) use by_path::Handle;
#[cfg(unix)]
pub(super) use unix::Handle;

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    /// To read and to append. The file is made if it is not there.
    Append,
    /// To read and to write anywhere. Likewise.
    Update,
    /// To write a file that must not be there yet.
    New,
}
