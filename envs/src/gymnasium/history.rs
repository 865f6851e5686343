//! What it takes to play an episode again, since a Python env cannot be trusted to pickle.

use crate::{State, StateError};

/// Past this, an episode is taken to be endless, and its actions are no longer kept.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct History {
    /// What the env's first reset was given. It is `None` until then.
    pub seed: Option<u32>,
    /// This episode's, as they were sent.
    pub actions: Vec<u8>,
    pub is_too_long: bool,
    /// A hash of this episode's observations and outcomes.
    pub digest: u64,
}

impl History {
    pub fn begin_episode(&mut self) {
        self.actions.clear();
        (self.is_too_long, self.digest) = (false, 0);
    }

    pub fn add_action(&mut self, action: &[u8]) {
        self.is_too_long |= self.actions.len() + action.len() > MOST_BYTES;
        if self.is_too_long {
            self.actions = Vec::new();
        } else {
            self.actions.extend(action);
        }
    }

    /// Each round is a bijection of the digest, so one changed word always shows.
    pub fn add_result(&mut self, result: &[u8]) {
        let (words, rest) = result.as_chunks();
        let words = words.iter().map(|word| u64::from_le_bytes(*word));
        for word in words.chain(rest.iter().map(|&byte| byte.into())) {
            self.digest = (self.digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        }
    }

    pub fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("seed", &mut self.seed)?;
        state.list("actions", &mut self.actions)?;
        state.value("is_too_long", &mut self.is_too_long)?;
        state.value("digest", &mut self.digest)
    }
}
