//! Checks on what is saved and loaded.

use thorndike_envs::{SettingError, State};

use crate::error::{Error, Result};

/// Far more than any run counts, and small enough that counting on cannot overflow.
const LARGEST_COUNT: u64 = 1 << 60;

/// Refuses a setting that differs from the one that the state was saved with.
pub(crate) fn changed(setting: &str, now: &str, saved: &str) -> SettingError {
    let problem = format!("is {now}, but was {saved} in the saved state, and cannot change");
    SettingError::new(setting, problem)
}

/// A parameter's name, within a part whose own name may be empty.
pub(crate) fn join(part: &str, parameter: &str) -> String {
    let dot = if part.is_empty() || parameter.is_empty() { "" } else { "." };
    format!("{part}{dot}{parameter}")
}

pub(crate) fn count(state: &mut State<'_>, name: &str, count: &mut u64) -> Result<()> {
    state.array(name, std::slice::from_mut(count))?;
    check_count(state, name, *count)
}

pub(crate) fn check_count(state: &State<'_>, name: &str, count: u64) -> Result<()> {
    match count {
        ..=LARGEST_COUNT => Ok(()),
        _ => Err(state.refuse(name, format!("{count} is too large a count")).into()),
    }
}

pub(crate) fn finite_array(state: &mut State<'_>, name: &str, values: &mut [f64]) -> Result<()> {
    state.array(name, values)?;
    check_finite(state, name, values)
}

pub(crate) fn check_finite(state: &State<'_>, name: &str, values: &[f64]) -> Result<()> {
    match values.iter().find(|value| !value.is_finite()) {
        None => Ok(()),
        Some(value) if state.is_loading() => {
            Err(state.refuse(name, format!("it holds {value}")).into())
        }
        Some(&value) => Err(Error::Diverged { what: format!("an entry of `{name}`"), value }),
    }
}
