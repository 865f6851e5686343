//! Starting Python, in a process group that ends with the trainer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

/// Kills its process group once its input closes, as it does however the trainer ends.
const GUARD: &str = "trap '' HUP INT TERM USR1; read _; kill -s KILL 0";
/// Unless the user has set them: there is a process for each core, and sets iterate in one order.
const DEFAULTS: [(&str, &str); 5] = [
    ("OMP_NUM_THREADS", "1"),
    ("OPENCV_FOR_THREADS_NUM", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYGAME_HIDE_SUPPORT_PROMPT", "1"),
];
/// How long the process may take to exit, once its envs are closed.
pub(super) const TIME_TO_EXIT: Duration = Duration::from_secs(3);

/// It is killed, with whatever it has started, when this is dropped.
pub(super) struct Python {
    pub interpreter: OsString,
    pub child: Child,
    guard: Child,
    /// Disconnected once all that Python printed has been passed on.
    output: Receiver<()>,
}

impl Python {
    pub fn interpreter() -> OsString {
        let named = std::env::var_os("THORNDIKE_PYTHON").filter(|name| !name.is_empty());
        named.unwrap_or_else(|| "python3".into())
    }

    /// Its stdin is the socket, and its stdout the file in which it says which env it is busy with.
    pub fn spawn(interpreter: OsString, socket: UnixStream, progress: File) -> io::Result<Self> {
        let (printed, stderr) = io::pipe()?;
        let mut command = Command::new(&interpreter);
        command.args(["-c", include_str!("boot.py")]);
        command.envs(DEFAULTS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        command.stdin(OwnedFd::from(socket)).stdout(progress).stderr(stderr);
        let output = pass_on(printed)?;
        // A group of their own also keeps the terminal's Ctrl-C from them.
        let mut guard = Command::new("/bin/sh")
            .args(["-c", GUARD])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let child = command.process_group(guard.id().cast_signed()).spawn();
        Ok(Self { child: child.inspect_err(|_| drop(guard.wait()))?, interpreter, guard, output })
    }

    /// `None` if it has not exited in [`TIME_TO_EXIT`].
    pub fn wait_a_while(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + TIME_TO_EXIT;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                result => return result.ok().flatten(),
            }
        }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        // Waiting closes the guard's input, so it kills whatever the envs have left running.
        let _ = (self.guard.wait(), self.child.wait());
        // A process that has left the group may keep the pipe open.
        let _ = self.output.recv_timeout(Duration::from_millis(100));
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Copies what Python prints to our stderr. If it wrote there itself, a closed pipe or terminal
/// would raise in an env's `print`, and a terminal could stop it for writing from the background.
fn pass_on(mut printed: PipeReader) -> io::Result<Receiver<()>> {
    let (is_open, ended) = crossbeam_channel::bounded(0);
    std::thread::Builder::new().name("python output".into()).spawn(move || {
        let (_is_open, mut buffer) = (is_open, vec![0; 1 << 16]);
        loop {
            match printed.read(&mut buffer) {
                Ok(count @ 1..) => drop(io::stderr().write_all(&buffer[..count])),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    })?;
    Ok(ended)
}
