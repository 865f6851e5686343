//! Python in a job object. A socket cannot be its stdin, so it connects to a loopback port, and
//! proves itself by a token that it reads from stdin. `boot.py` is the other end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::{io::AsRawHandle, process::CommandExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use win32job::{ExtendedLimitInfo, Job};

pub use std::net::TcpStream as Socket;

/// `python3` is often only a link to the Microsoft Store, and virtual environments lack it.
pub const INTERPRETER: &str = "python";
pub const TEMPORARY_FOLDER: &str = "TMP";
/// A hidden console of its own keeps Ctrl-C, and the closing of the trainer's window, from Python.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;
const TIME_FOR_TOKEN: Duration = Duration::from_secs(10);

/// Python and whatever it starts. They are killed when the job closes, however the trainer ends.
pub struct Group(Option<Job>);

impl Group {
    pub fn kill(&mut self) {
        self.0 = None;
    }
}

pub fn start(
    mut command: Command,
    is_abandoned: impl Fn() -> bool,
) -> io::Result<(Child, Group, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let mut token = [0; 16];
    getrandom::fill(&mut token).map_err(io::Error::other)?;
    let token = format!("{:032x}", u128::from_ne_bytes(token));
    let (input, mut address) = io::pipe()?;
    writeln!(address, "{} {token}", listener.local_addr()?.port())?;

    let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
    // What it prints is passed on to a console that takes only UTF-8.
    command.env("PYTHONIOENCODING", "utf-8").stdin(Stdio::from(input));
    let mut child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
    job.assign_process(child.as_raw_handle() as isize).inspect_err(|_| drop(child.kill()))?;
    loop {
        match listener.accept() {
            Ok((socket, _)) if has_token(&socket, &token).unwrap_or(false) => {
                socket.set_nodelay(true)?;
                return Ok((child, Group(Some(job)), socket));
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ if is_abandoned() => return Err(ErrorKind::TimedOut.into()),
            _ => match child.try_wait()? {
                Some(status) => return Err(io::Error::other(format!("it ended with {status}"))),
                None => std::thread::sleep(Duration::from_millis(2)),
            },
        }
    }
}

fn has_token(mut socket: &Socket, token: &str) -> io::Result<bool> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(TIME_FOR_TOKEN))?;
    let mut given = vec![0; token.len()];
    socket.read_exact(&mut given).map(|()| given == token.as_bytes())
}
