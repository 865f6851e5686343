//! Starting Python, in a group of processes that ends with the trainer.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(super) use system::{Socket, TEMPORARY_FOLDER};

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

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
    group: system::Group,
    /// Disconnected once all that Python printed has been passed on.
    output: Receiver<()>,
}

impl Python {
    pub fn interpreter() -> OsString {
        let named = std::env::var_os("THORNDIKE_PYTHON").filter(|name| !name.is_empty());
        named.unwrap_or_else(|| system::INTERPRETER.into())
    }

    /// Its stdout is the file in which it says which env it is busy with. The socket does not block.
    pub fn spawn(
        interpreter: OsString,
        progress: File,
        is_abandoned: impl Fn() -> bool,
    ) -> io::Result<(Self, Socket)> {
        let (printed, stderr) = io::pipe()?;
        let mut command = Command::new(&interpreter);
        command.args(["-c", include_str!("../boot.py")]);
        command.envs(DEFAULTS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        command.stdout(progress).stderr(stderr);
        let output = pass_on(printed)?;
        let (child, group, socket) = system::start(command, is_abandoned)?;
        let python = Self { interpreter, child, group, output };
        socket.set_nonblocking(true).map(|()| (python, socket))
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
        self.group.kill();
        let _ = self.child.wait();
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
