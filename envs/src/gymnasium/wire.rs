//! Reading what Python sends. Numbers are in this machine's byte order.

use crate::{Context, EnvError, Frame, Outcome, SettingError};

/// Why a call has no answer.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The env raised an exception or gave something invalid. Python can take further calls.
    #[error("{problem}")]
    Raised { setting: String, problem: String },
    #[error("{0}")]
    Ended(String),
}

impl From<Failure> for SettingError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Raised { setting, problem } => Self::new(setting, problem),
            Failure::Ended(problem) => Self::new("", problem),
        }
    }
}

/// What is left of a message.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn answer(&mut self) -> Result<&'a [u8], Failure> {
        let ([failed], content) = (self.array()?, self.counted()?);
        if failed == 0 {
            return Ok(content);
        }
        let text = String::from_utf8_lossy(content);
        let (setting, problem) = text.split_once('\0').unwrap_or_default();
        Err(Failure::Raised { setting: setting.into(), problem: problem.into() })
    }

    pub fn outcome(&mut self) -> Result<Outcome, Failure> {
        let (reward, raw_reward, flags) = (self.float()?, self.float()?, self.array()?);
        let [terminated, truncated] = flags.map(|flag| flag != 0);
        Ok(Outcome { reward, raw_reward, terminated, truncated })
    }

    /// Reports the numbers that end a step's answer.
    pub fn infos(mut self, context: &mut Context<'_>) -> Result<(), Failure> {
        while !self.0.is_empty() {
            let (name, value) = (self.counted()?, self.float()?);
            if value.is_finite() {
                context.info(String::from_utf8_lossy(name).into_owned(), value);
            }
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

    fn counted(&mut self) -> Result<&'a [u8], Failure> {
        self.count().and_then(|count| self.bytes(count))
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
