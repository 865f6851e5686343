//! What a trainer holds, by name, so that two can be compared bit for bit.

use std::collections::BTreeSet;

use thorndike_engine::prelude::*;
use thorndike_envs::{
    NumberKind, SavedEntry, Snapshot, State, StateError, StateReader, StateWriter,
};

use crate::Trainer;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Record {
    /// Each as a message would call it, in the order in which they are compared.
    entries: Vec<(String, Vec<u8>)>,
    state: Snapshot,
    unread: BTreeSet<String>,
}

impl Record {
    /// Those of the policy's network alone.
    pub fn of_weights(trainer: &Trainer) -> Result<Self> {
        let mut record = Self::default();
        for named in trainer.policy()?.network().named_parameters() {
            record.add_numbers(named.name, &named.parameter.values()?);
        }
        Ok(record)
    }

    pub fn of_policy(trainer: &Trainer) -> Result<Self> {
        let mut record = Self::default();
        for array in trainer.policy()?.arrays()? {
            record.add_numbers(format!("the policy's `{}`", array.name), &array.values);
        }
        Ok(record)
    }

    pub fn of_state(trainer: &mut Trainer) -> Result<Self> {
        let mut record = Self::default();
        trainer.state(&mut State::saving(&mut record))?;
        Ok(record)
    }

    /// Its policy and its metrics. Its state is left out, since saving that may be what is wrong.
    pub fn of_results(trainer: &mut Trainer) -> Result<Self> {
        let mut record = Self::of_policy(trainer)?;
        for metric in trainer.take_metrics() {
            record.add_numbers(format!("the tag `{}`", metric.tag), &[metric.mean]);
        }
        Ok(record)
    }

    fn add_numbers(&mut self, name: String, numbers: &[f64]) {
        self.entries.push((name, numbers.iter().flat_map(|number| number.to_le_bytes()).collect()));
    }

    /// The first entry that the two do not share.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let unshared = |ours: &Self, theirs: &Self| {
            let found = ours.entries.iter().find(|entry| !theirs.entries.contains(entry));
            found.map(|(name, _)| name.clone())
        };
        unshared(self, other).or_else(|| unshared(other, self))
    }

    pub fn first_unread(&self) -> Option<&String> {
        self.unread.first()
    }
}

impl StateWriter for Record {
    fn write(&mut self, name: &str, kind: NumberKind, bytes: &[u8]) -> Result<(), StateError> {
        self.entries.push((format!("`{name}`"), bytes.to_vec()));
        self.unread.insert(name.into());
        self.state.write(name, kind, bytes)
    }
}

impl StateReader for Record {
    fn find(&self, name: &str) -> Option<SavedEntry> {
        self.state.find(name)
    }

    fn read(&mut self, name: &str, bytes: &mut [u8]) -> Result<(), StateError> {
        self.unread.remove(name);
        self.state.read(name, bytes)
    }
}
