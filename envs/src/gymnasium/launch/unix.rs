//! Python in a process group, with one of a pair of sockets as its stdin.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub use std::os::unix::net::UnixStream as Socket;

pub const INTERPRETER: &str = "python3";
pub const TEMPORARY_FOLDER: &str = "TMPDIR";
/// Kills its process group once its input closes, as it does however the trainer ends.
const GUARD: &str = "trap '' HUP INT TERM USR1; read _; kill -s KILL 0";

/// Python and whatever it starts.
pub struct Group {
    guard: Child,
}

impl Group {
    pub fn kill(&mut self) {
        // Waiting closes the guard's input.
        let _ = self.guard.wait();
    }
}

pub fn start(mut command: Command, _: impl Fn() -> bool) -> io::Result<(Child, Group, Socket)> {
    let (socket, theirs) = Socket::pair()?;
    // A group of their own also keeps the terminal's Ctrl-C from them.
    let guard = Command::new("/bin/sh")
        .args(["-c", GUARD])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    command.stdin(OwnedFd::from(theirs)).process_group(guard.id().cast_signed());
    let mut group = Group { guard };
    Ok((command.spawn().inspect_err(|_| group.kill())?, group, socket))
}
