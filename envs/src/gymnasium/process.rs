//! A Python process that hosts batches of envs, and the messages that pass to it and back.
//!
//! A message is its length and then one call, or its answer. `serve.py` is the other end.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Host;
use super::launch::{Python, Socket, TEMPORARY_FOLDER, TIME_TO_EXIT};
use super::wire::{Call, Failure, Reader, put_call};
use crate::{Copies, Supervisor};

macro_rules! modules {
    ($($name:literal),*) => {
        [$((concat!("thorndike_bridge.", $name), include_str!(concat!("thorndike_bridge/", $name, ".py")))),*]
    };
}

/// The bridge's modules by name, each after those that it imports. A [`Host`] leaves out `channel`
/// and `serve`, which take over their process.
pub const MODULES: &[(&str, &str)] = &modules!(
    "errors",
    "channel",
    "kinds",
    "events",
    "spaces",
    "masks",
    "advice",
    "scores",
    "wrapping",
    "first_draw",
    "randomness",
    "given",
    "sending",
    "making",
    "attributes",
    "generators",
    "state_dicts",
    "hosted",
    "rows",
    "goals",
    "batch",
    "vector",
    "game_making",
    "turns",
    "games",
    "calls",
    "serve"
);
/// How often a silent process is looked at. Its death need not close a socket that it passed on.
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// Waking a core that has gone idle can take longer than a step of many envs, so where one is spare
/// an answer is waited for this long without sleeping.
const SPIN: Duration = Duration::from_millis(4);
/// How long one copy may take to close.
pub(super) const TIME_TO_CLOSE: Duration = Duration::from_secs(60);

pub(super) struct Process {
    python: Python,
    socket: Socket,
    /// The row that Python is busy with, or all ones. It can be read after a crash.
    progress: File,
    supervisor: Supervisor,
    /// The last message, in either direction.
    buffer: Vec<u8>,
    host: Option<Arc<dyn Host>>,
    ended: Option<Failure>,
}

impl Process {
    /// Returns once Python has imported Gymnasium.
    pub fn start(copies: &Copies, host: Option<Arc<dyn Host>>) -> Result<Self, Failure> {
        let interpreter = host.as_deref().map_or_else(Python::interpreter, Host::interpreter);
        let unusable = |problem: &dyn std::fmt::Display| {
            Failure::Ended(format!(
                "the Python interpreter `{}` cannot be used: {problem}; name Python 3.10 or later \
                 in THORNDIKE_PYTHON, and run `pip install gymnasium` for it",
                interpreter.display()
            ))
        };
        let progress = progress_file().map_err(|error| {
            Failure::Ended(format!(
                "cannot write a file in the temporary folder {}: {error}; set {TEMPORARY_FOLDER} to \
                 a folder that exists and has room",
                std::env::temp_dir().display()
            ))
        })?;
        let spawned = progress.try_clone().and_then(|progress| {
            Python::spawn(interpreter.clone(), progress, || is_abandoned(copies, host.as_deref()))
        });
        let (python, socket) = spawned.map_err(|error| unusable(&error))?;
        let supervisor = copies.common.supervisor.clone();
        let buffer = format!("{}\n", serde_json::json!(MODULES)).into_bytes();
        let mut process = Self { python, socket, progress, supervisor, buffer, host, ended: None };
        let greeting = process.exchange(copies, None).map_err(|failure| unusable(&failure))?;
        Reader(greeting).answer()?;
        Ok(process)
    }

    pub fn is_running(&self) -> bool {
        self.ended.is_none()
    }

    /// Calls the batch `id`, which holds `copies`. `request` appends what the call takes.
    pub fn call(
        &mut self,
        (id, copies): (usize, &Copies),
        call: Call,
        request: impl FnOnce(&mut Vec<u8>),
    ) -> Result<&[u8], Failure> {
        self.buffer.clear();
        self.buffer.extend([0; 4]);
        put_call(&mut self.buffer, call, id, request);
        let length = self.buffer.len() as u32 - 4;
        self.buffer[..4].copy_from_slice(&length.to_ne_bytes());
        let limit = (call == Call::Close).then_some(TIME_TO_CLOSE);
        Reader(self.exchange(copies, limit)?).answer()
    }

    /// Tells Python to exit.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Sends the buffer, and gives the answer. Each row may take up to `limit`.
    fn exchange(&mut self, copies: &Copies, limit: Option<Duration>) -> Result<&[u8], Failure> {
        if let Some(failure) = &self.ended {
            return Err(failure.clone());
        }
        let Self { python, socket, progress, buffer, host, .. } = self;
        let host = host.as_deref();
        let mut socket =
            PolledSocket { socket, python, progress, copies, host, limit, row_began: None };
        let error = match socket.exchange(buffer) {
            Ok(()) => return Ok(&self.buffer[4..]),
            Err(error) => error,
        };
        let exited = (error.kind() != ErrorKind::TimedOut).then(|| socket.python.wait_a_while());
        socket.follow();
        python.kill();
        let cause = match exited.flatten() {
            Some(status) => format!("ended with {status}"),
            None => format!("stopped answering: {error}"),
        };
        let cause = format!("the process of `{}` {cause}", python.interpreter.display());
        Err(self.ended.insert(Failure::Ended(cause)).clone())
    }
}

fn is_abandoned(copies: &Copies, host: Option<&dyn Host>) -> bool {
    copies.is_abandoned() || host.is_some_and(Host::is_abandoned)
}

/// Its bytes are written, and not only reserved, since mapping a hole on a full disk is fatal.
fn progress_file() -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&[0xff; 4]).map(|()| file)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.hang_up();
        if self.python.wait_a_while().is_none() && self.is_running() {
            self.supervisor.warn(format_args!(
                "Python had not exited {} s after its envs were closed, and was killed; an env's \
                 threads should end, and its saving be done, in `close`",
                TIME_TO_EXIT.as_secs()
            ));
        }
    }
}

/// The socket, waited on for as long as there is a reason to. It is polled and has no timeout of its
/// own, after which Windows may lose data.
struct PolledSocket<'a> {
    socket: &'a mut Socket,
    python: &'a mut Python,
    progress: &'a File,
    copies: &'a Copies,
    host: Option<&'a dyn Host>,
    limit: Option<Duration>,
    /// The row that Python was last seen at, and since when.
    row_began: Option<(u32, Instant)>,
}

impl PolledSocket<'_> {
    /// Most answers come in one read, since the buffer keeps the size of the largest so far.
    fn exchange(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.write_all(buffer)?;
        buffer.resize(buffer.capacity().clamp(4, 1 << 16), 0);
        let mut filled = if self.copies.has_spare_core() { self.spin(buffer) } else { 0 };
        while filled < 4 {
            match self.read(&mut buffer[filled..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let length = u32::from_ne_bytes([buffer[0], buffer[1], buffer[2], buffer[3]]) as usize;
        buffer.resize(filled.max(4 + length), 0);
        self.read_exact(&mut buffer[filled..])
    }

    /// Gives the bytes that came in time.
    fn spin(&mut self, buffer: &mut [u8]) -> usize {
        let began = Instant::now();
        loop {
            match self.socket.read(buffer) {
                Ok(count) => return count,
                Err(_) if began.elapsed() > SPIN => return 0,
                Err(_) => std::thread::yield_now(),
            }
        }
    }

    /// Has the watchdog follow whichever env Python is busy with. Gives the time spent on that env.
    fn follow(&mut self) -> Duration {
        let mut row = [0xff; 4];
        let _ = self.progress.rewind().and_then(|()| self.progress.read_exact(&mut row));
        let row = u32::from_ne_bytes(row);
        if (row as usize) < self.copies.count() {
            self.copies.watchdog.follow(self.copies.envs.start + row as usize);
        }
        self.row_began.take_if(|began| began.0 != row);
        self.row_began.get_or_insert_with(|| (row, Instant::now())).1.elapsed()
    }

    /// Waits a little for the socket. `Interrupted` makes `read_exact` and `write_all` try again.
    fn judge(&mut self, error: io::Error, ready: PollFlags) -> io::Error {
        if error.kind() != ErrorKind::WouldBlock {
            return error;
        }
        if poll(&mut [PollFd::new(&*self.socket, ready)], Some(&POLL)).is_ok_and(|count| count > 0)
        {
            return ErrorKind::Interrupted.into();
        }
        let spent = self.follow();
        let is_late = self.limit.is_some_and(|limit| spent > limit);
        match self.python.child.try_wait() {
            Ok(None) if is_late || is_abandoned(self.copies, self.host) => {
                ErrorKind::TimedOut.into()
            }
            Ok(None) => ErrorKind::Interrupted.into(),
            _ => ErrorKind::UnexpectedEof.into(),
        }
    }
}

impl Read for PolledSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer).map_err(|error| self.judge(error, PollFlags::IN))
    }
}

impl Write for PolledSocket<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.socket.write(buffer).map_err(|error| self.judge(error, PollFlags::OUT))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
