//! The system's calls on the files of an open folder.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(super) use system::Handle;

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
