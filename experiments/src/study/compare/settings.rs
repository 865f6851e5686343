//! An experiment as a table of paths and values, for telling runs apart.

use thorndike_agents::Registry;

use crate::Experiment;
use crate::error::Result;
use crate::file::{Document, Flat};

/// Each dotted path with its value as one line of RON, in the order of the resolved file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Settings(pub Vec<(String, String)>);

impl Settings {
    /// Of a resolved experiment. One that `registry` can read gains the defaults that have been
    /// added since it was written; one with names that it lacks is taken as it stands.
    pub fn of(document: &Document, registry: &Registry) -> Result<Self> {
        let flat = match document.read::<Experiment>(registry) {
            Ok(experiment) => experiment.flatten()?,
            Err(_) => document.flatten(),
        };
        let text = |value| match value {
            Flat::Number(number) => number_text(number),
            Flat::Bool(flag) => flag.to_string(),
            Flat::Text(text) => text,
        };
        let named = flat.into_iter().filter(|(path, _)| !path.is_empty());
        Ok(Self(named.map(|(path, value)| (path, text(value))).collect()))
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.0.iter().find(|entry| entry.0 == path).map(|entry| entry.1.as_str())
    }

    /// Gives the settings inside `outer` the values that `other` has for them.
    pub fn take_from(&mut self, other: &Self, outer: &str) {
        for (path, value) in self.0.iter_mut().filter(|(path, _)| within(path, outer)) {
            if let Some(others) = other.get(path) {
                *value = others.to_owned();
            }
        }
    }

    /// Leaves out these settings and all that is inside them.
    pub fn without(&self, paths: &[&str]) -> Self {
        let kept = self.0.iter().filter(|(path, _)| !paths.iter().any(|outer| within(path, outer)));
        Self(kept.cloned().collect())
    }
}

/// Whether `path` is `outer`, or leads into it.
pub(super) fn within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// `64`, `0.001` or `1e-8`. A whole number keeps every digit, as a seed must.
fn number_text(number: f64) -> String {
    let is_whole = number.fract() == 0.0 && number.abs() <= u64::MAX as f64;
    if is_whole { (number as i128).to_string() } else { format!("{number:?}") }
}
