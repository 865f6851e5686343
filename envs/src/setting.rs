//! Refusing a setting, in a way that can be traced back to its place in a file.

use std::fmt::{self, Display};
use std::ops::{Bound, RangeBounds};

use crate::EnvError;
use crate::cause::{Cause, Source};

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingError {
    path: String,
    problem: String,
    source: Option<Source>,
}

impl SettingError {
    /// `path` is the field's dotted name within its config, or empty for the config as a whole.
    pub fn new(path: impl Display, problem: impl Display) -> Self {
        Self { path: path.to_string(), problem: problem.to_string(), source: None }
    }

    /// Like [`Self::new`], for a problem that is an error. That is kept as its source.
    pub fn caused_by(path: impl Display, error: impl Into<EnvError>) -> Self {
        let Cause { text, source } = Cause::of(error);
        Self { path: path.to_string(), problem: text, source: Some(source) }
    }

    /// Refuses a value that is outside `allowed`, or NaN.
    pub fn check_range<T: PartialOrd + fmt::Debug>(
        path: &str,
        value: T,
        allowed: impl RangeBounds<T>,
    ) -> Result<(), Self> {
        if allowed.contains(&value) {
            return Ok(());
        }
        let limit = |bound, inclusive, exclusive| match bound {
            Bound::Included(limit) => Some(format!("{inclusive} {limit:?}")),
            Bound::Excluded(limit) => Some(format!("{exclusive} {limit:?}")),
            Bound::Unbounded => None,
        };
        let low = limit(allowed.start_bound(), "at least", "above");
        let high = limit(allowed.end_bound(), "at most", "below");
        let rule = low.into_iter().chain(high).collect::<Vec<_>>().join(" and ");
        Err(Self::new(path, format!("must be {rule}, but is {value:?}")))
    }

    /// Refuses a number that is not above zero, even once it is rounded to f32.
    pub fn check_positive(path: &str, value: f64) -> Result<(), Self> {
        Self::check_range(path, value, (Bound::Excluded(0.0), Bound::Unbounded))?;
        Self::check_range(path, value, 1e-37..=1e38)
    }

    /// The same error, seen from the config that holds this one in its field `parent`.
    #[must_use]
    pub fn within(self, parent: impl Display) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{parent}{dot}{}", self.path), ..self }
    }

    /// The dotted name of the setting. A position in a list is a number.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.path.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.path, self.problem)
    }
}

impl std::error::Error for SettingError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
