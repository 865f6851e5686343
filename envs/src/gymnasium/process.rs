//! A Python process that hosts envs, and the messages that pass to it and back.
//!
//! A message is its length and then some calls, or their answers. `serve.py` is the other end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::{fs::FileExt, net::UnixStream, process::CommandExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::wire::{Failure, Reader};
use crate::vector::Watch;

macro_rules! modules {
    ($($name:literal),*) => {
        [$((concat!("thorndike_bridge.", $name), include_str!(concat!("thorndike_bridge/", $name, ".py")))),*]
    };
}

const MODULES: [(&str, &str); 7] =
    modules!("errors", "channel", "spaces", "making", "generators", "hosted", "serve");
/// Kills its process group once its input closes, as it does however the trainer ends.
const GUARD: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
/// Unless the user has set them: there is a process for each core, and sets iterate in one order.
const DEFAULTS: [(&str, &str); 5] = [
    ("OMP_NUM_THREADS", "1"),
    ("OPENCV_FOR_THREADS_NUM", "1"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYGAME_HIDE_SUPPORT_PROMPT", "1"),
];
/// How often a silent process is looked at. Its death need not close a socket that it passed on.
const POLL: Duration = Duration::from_millis(10);
/// How long an env may take to close, or the process to exit, before it is killed.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Step,
    Reset,
    Seed,
    FindMask,
    GetOrigin,
    ResetFrom,
    Render,
    Make,
    Close,
}

pub(super) struct Process {
    interpreter: OsString,
    python: Child,
    guard: Child,
    socket: UnixStream,
    /// The place in its message of the call that Python is busy with.
    progress: File,
    /// The message that is being put together.
    outgoing: Vec<u8>,
    /// For each call in it, the env's id here and its index in its vector env.
    callers: Vec<(u32, Option<usize>)>,
    /// Answers that their envs have yet to collect.
    answers: VecDeque<(u32, Result<Vec<u8>, Failure>)>,
    envs_made: u32,
    ended: Option<Failure>,
}

impl Process {
    /// Returns once Python has imported Gymnasium.
    pub fn start() -> Result<Self, Failure> {
        let named = std::env::var_os("THORNDIKE_PYTHON").filter(|name| !name.is_empty());
        let interpreter = named.unwrap_or_else(|| "python3".into());
        let name = interpreter.display().to_string();
        let unusable = |problem: String| {
            Failure::Ended(format!(
                "the Python interpreter `{name}` cannot be used: {problem}; name Python 3.10 or \
                 later in THORNDIKE_PYTHON, and run `pip install gymnasium` for it"
            ))
        };
        let mut process = Self::spawn(interpreter).map_err(|error| unusable(error.to_string()))?;
        let sources = format!("{}\n", serde_json::json!(MODULES));
        let greeting = process.exchange(sources.as_bytes(), None);
        Reader(&greeting.map_err(|failure| unusable(failure.to_string()))?).answer()?;
        Ok(process)
    }

    fn spawn(interpreter: OsString) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(POLL))?;
        let progress = tempfile::tempfile()?;
        progress.set_len(4)?;
        let mut command = Command::new(&interpreter);
        command.args(["-c", include_str!("boot.py")]);
        command.envs(DEFAULTS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        command.stdin(OwnedFd::from(theirs)).stdout(progress.try_clone()?);
        // A group of their own also keeps the terminal's Ctrl-C from them.
        let mut guard = Command::new("/bin/sh")
            .args(["-c", GUARD])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let python = command.process_group(guard.id().cast_signed()).spawn();
        Ok(Self {
            python: python.inspect_err(|_| drop(guard.wait()))?,
            interpreter,
            guard,
            socket,
            progress,
            outgoing: Vec::new(),
            callers: Vec::new(),
            answers: VecDeque::new(),
            envs_made: 0,
            ended: None,
        })
    }

    pub fn is_running(&self) -> bool {
        self.ended.is_none()
    }

    pub fn new_id(&mut self) -> u32 {
        self.envs_made += 1;
        self.envs_made
    }

    /// Adds a call to the next message, which goes when some env wants its answer.
    pub fn queue(&mut self, env: u32, call: Call, request: &[u8]) {
        self.outgoing.resize(self.outgoing.len().max(4), 0);
        self.outgoing.push(call as u8);
        self.outgoing.extend([env, request.len() as u32].map(u32::to_ne_bytes).as_flattened());
        self.outgoing.extend(request);
        self.callers.push((env, Watch::current().map(|watch| watch.env())));
    }

    /// The answer to the call that `env` has queued.
    pub fn collect(&mut self, env: u32) -> Result<Vec<u8>, Failure> {
        self.send_queued(None)?;
        let place = self.answers.iter().position(|answer| answer.0 == env);
        let answer = place.and_then(|place| self.answers.remove(place));
        answer
            .map_or_else(|| Err(Failure::Ended("an env before it failed".into())), |found| found.1)
    }

    pub fn call(&mut self, env: u32, call: Call, request: &[u8]) -> Result<Vec<u8>, Failure> {
        self.queue(env, call, request);
        self.collect(env)
    }

    /// A failure here changes no result, and Python has printed what it could.
    pub fn close(&mut self, env: u32) {
        self.outgoing.clear();
        self.callers.clear();
        self.queue(env, Call::Close, &[]);
        let _ = self.send_queued(Some(Instant::now() + GRACE));
        self.answers.retain(|answer| answer.0 != env);
    }

    /// Tells Python to exit.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn send_queued(&mut self, deadline: Option<Instant>) -> Result<(), Failure> {
        if self.callers.is_empty() {
            return Ok(());
        }
        let mut message = std::mem::take(&mut self.outgoing);
        let length = message.len() as u32 - 4;
        message[..4].copy_from_slice(&length.to_ne_bytes());
        let reply = self.exchange(&message, deadline);
        let callers = std::mem::take(&mut self.callers);
        let reply = reply?;
        let mut reply = Reader(&reply);
        for (env, _) in callers {
            if !reply.0.is_empty() {
                self.answers.push_back((env, reply.answer().map(<[u8]>::to_vec)));
            }
        }
        Ok(())
    }

    /// While it waits, the watch follows whichever env Python is busy with.
    fn exchange(&mut self, message: &[u8], deadline: Option<Instant>) -> Result<Vec<u8>, Failure> {
        if let Some(failure) = &self.ended {
            return Err(failure.clone());
        }
        let watch = Watch::current();
        let waiting_env = watch.as_ref().map(|watch| watch.env());
        let mut patient = Patient { process: self, watch: watch.as_deref(), deadline };
        match patient.exchange(message) {
            Ok(reply) => {
                watch.iter().zip(waiting_env).for_each(|(watch, env)| watch.turn_to(env));
                Ok(reply)
            }
            Err(error) => {
                let exited = (error.kind() != ErrorKind::TimedOut).then(|| self.wait_a_while());
                self.follow(watch.as_deref());
                let _ = self.python.kill();
                let cause = match exited.flatten() {
                    Some(status) => format!("ended with {status}"),
                    None => format!("stopped answering: {error}"),
                };
                let cause = format!("the process of `{}` {cause}", self.interpreter.display());
                Err(self.ended.insert(Failure::Ended(cause)).clone())
            }
        }
    }

    fn follow(&self, watch: Option<&Watch>) {
        let mut place = [0; 4];
        if let (Some(watch), Ok(())) = (watch, self.progress.read_exact_at(&mut place, 0))
            && let Some(&(_, Some(env))) = self.callers.get(u32::from_ne_bytes(place) as usize)
        {
            watch.turn_to(env);
        }
    }

    fn wait_a_while(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + GRACE;
        loop {
            match self.python.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(POLL / 5),
                result => return result.ok().flatten(),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.hang_up();
        self.wait_a_while();
        let _ = self.python.kill();
        // Waiting closes the guard's input, so it kills whatever the envs have left running.
        let _ = (self.guard.wait(), self.python.wait());
    }
}

/// The socket, waited on for as long as there is a reason to.
struct Patient<'a> {
    process: &'a mut Process,
    watch: Option<&'a Watch>,
    deadline: Option<Instant>,
}

impl Patient<'_> {
    fn exchange(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        self.write_all(message)?;
        let mut length = [0; 4];
        self.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_ne_bytes(length) as usize];
        self.read_exact(&mut reply).map(|()| reply)
    }

    /// `Interrupted` makes `read_exact` and `write_all` try again.
    fn judge(&mut self, error: io::Error) -> io::Error {
        if error.kind() != ErrorKind::WouldBlock {
            return error;
        }
        self.process.follow(self.watch);
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        match self.process.python.try_wait() {
            Ok(None) if is_late || self.watch.is_some_and(Watch::is_abandoned) => {
                ErrorKind::TimedOut.into()
            }
            Ok(None) => ErrorKind::Interrupted.into(),
            _ => ErrorKind::UnexpectedEof.into(),
        }
    }
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.process.socket.read(buffer).map_err(|error| self.judge(error))
    }
}

impl Write for Patient<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.process.socket.write(buffer).map_err(|error| self.judge(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
