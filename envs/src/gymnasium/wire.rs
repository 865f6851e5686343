//! The calls that Python answers, and reading its answers. Numbers are in this machine's byte order.

use crate::{EnvError, Frame, Outcome, SettingError};

/// The bytes of an [`Outcome`], with which each row of a step's or a reset's answer begins.
pub(super) const OUTCOME_BYTES: usize = 18;

/// In the order of `METHODS`, in `calls.py`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Step,
    Reset,
    FindMask,
    UseMask,
    CheckParameter,
    Save,
    Restore,
    Compare,
    Render,
    Remake,
    Close,
    Make,
    ComputeReward,
}

/// What follows the rows of a step's or a reset's answer. The order is that of `events.py`.
pub(super) enum Event<'a> {
    Infos(Reader<'a>),
    Failure(Exception),
    Warning(String),
    Wait,
}

/// Where a seat of a game stands. The order is that of `turns.py`.
#[derive(Clone, Copy)]
pub(super) enum Status {
    Waiting,
    ToMove,
    Terminated,
    Truncated,
}

/// Why a call has no answer.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The env raised an exception or gave something invalid. Python can take further calls.
    #[error("{problem}")]
    Raised {
        setting: String,
        #[source]
        problem: Exception,
    },
    #[error("{0}")]
    Ended(String),
}

/// What an env raised, or did wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Exception {
    text: String,
    handle: String,
}

impl Exception {
    fn parse(report: &str) -> Self {
        let (handle, text) = report.split_once('\0').unwrap_or_default();
        Self { text: text.into(), handle: handle.into() }
    }

    /// By this a [`Host`](super::Host) recovers the exception itself. It is empty if there is none.
    pub fn handle(&self) -> &str {
        &self.handle
    }
}

impl From<Failure> for SettingError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Raised { setting, problem } => Self::caused_by(setting, problem),
            Failure::Ended(problem) => Self::new("", problem),
        }
    }
}

/// What is left of a message.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// A whole message, as the result of a call.
    pub fn answer(mut self) -> Result<&'a [u8], Failure> {
        if self.array()? == [0] {
            return Ok(self.0);
        }
        let text = self.text();
        let (setting, problem) = text.split_once('\0').unwrap_or_default();
        Err(Failure::Raised { setting: setting.into(), problem: Exception::parse(problem) })
    }

    pub fn outcome(&mut self) -> Result<Outcome, Failure> {
        let (reward, raw_reward, flags) = (self.float()?, self.float()?, self.array()?);
        let [terminated, truncated] = flags.map(|flag| flag != 0);
        Ok(Outcome { reward, raw_reward, terminated, truncated, idle: false })
    }

    /// A seat, its reward and its status, as `games.py` has them, unless there are no more.
    pub fn seat(&mut self) -> Result<Option<(usize, f64, Status)>, Failure> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (seat, reward, [status]) = (self.count()?, self.float()?, self.array()?);
        let status = match status {
            0 => Status::Waiting,
            1 => Status::ToMove,
            2 => Status::Terminated,
            _ => Status::Truncated,
        };
        Ok(Some((seat, reward, status)))
    }

    /// The next event and its row, unless there are no more.
    pub fn event(&mut self) -> Result<Option<(usize, Event<'a>)>, Failure> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let ([kind], row, content) = (self.array()?, self.count()?, Self(self.counted()?));
        let event = match kind {
            0 => Event::Infos(content),
            1 => Event::Failure(Exception::parse(&content.text())),
            2 => Event::Warning(content.text()),
            _ => Event::Wait,
        };
        Ok(Some((row, event)))
    }

    /// Gives each number of an [`Event::Infos`], which has all the names and then the values.
    pub fn infos(mut self, mut take: impl FnMut(String, f64)) -> Result<(), Failure> {
        let mut names = Self(self.counted()?);
        while !names.0.is_empty() {
            let (name, value) = (Self(names.counted()?), self.float()?);
            take(name.text(), value);
        }
        Ok(())
    }

    pub fn frame(mut self) -> Result<Frame, EnvError> {
        let (width, height, rate) = (self.count()?, self.count()?, self.float()?);
        Frame::new(width, height, self.0.to_vec(), rate)
    }

    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Failure> {
        self.0
            .split_off(..count)
            .ok_or_else(|| Failure::Ended("Python's answer is cut short".into()))
    }

    pub fn counted(&mut self) -> Result<&'a [u8], Failure> {
        self.count().and_then(|count| self.bytes(count))
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(self.0).into_owned()
    }

    fn count(&mut self) -> Result<usize, Failure> {
        Ok(u32::from_ne_bytes(self.array()?) as usize)
    }

    fn float(&mut self) -> Result<f64, Failure> {
        self.array().map(f64::from_ne_bytes)
    }

    fn array<const LEN: usize>(&mut self) -> Result<[u8; LEN], Failure> {
        self.bytes(LEN).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }
}

/// Appends a call to the batch `id`. `request` appends what the call takes.
pub(super) fn put_call(
    message: &mut Vec<u8>,
    call: Call,
    id: usize,
    request: impl FnOnce(&mut Vec<u8>),
) {
    put(message, call as usize);
    put(message, id);
    request(message);
}

/// Appends a count or a row's number to a request.
pub(super) fn put(request: &mut Vec<u8>, number: usize) {
    request.extend((number as u32).to_ne_bytes());
}
