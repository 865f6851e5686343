//! What it takes to play an episode again, since a Python env cannot be trusted to pickle.
//!
//! Python keeps an origin: the env's generators and state just before some reset. This is all that
//! has been done to the env since.

use crate::{State, StateError};

/// Past this, an episode is taken to be endless, and its actions are no longer kept.
const MOST_BYTES: usize = 16 << 20;
/// Taking an origin costs as much as many steps of a fast env, so short episodes share one.
const STEPS_PER_ORIGIN: usize = 400;
/// An env's first episodes each have their own, so a short run resumes just as a long one does.
const FIRST_EPISODES: u64 = 8;

#[derive(Default)]
pub(super) struct History {
    /// What the env's constructor was seeded with.
    pub construction_seed: u64,
    /// What the env's first reset was given. It is `None` until then.
    pub seed: Option<u32>,
    /// As they were sent.
    pub actions: Vec<u8>,
    /// How many of `actions`' bytes came before each later reset.
    pub resets: Vec<u64>,
    pub is_too_long: bool,
    /// A hash of the observations and outcomes.
    pub digest: u64,
    pub episodes: u64,
}

impl History {
    pub fn new(construction_seed: u64) -> Self {
        Self { construction_seed, ..Self::default() }
    }

    pub fn is_origin_due(&self, action_bytes: usize) -> bool {
        self.episodes < FIRST_EPISODES
            || self.is_too_long
            || self.actions.len() >= STEPS_PER_ORIGIN * action_bytes
    }

    pub fn begin_episode(&mut self, is_origin: bool) {
        self.episodes = self.episodes.saturating_add(1);
        if is_origin {
            self.actions.clear();
            self.resets.clear();
            (self.is_too_long, self.digest) = (false, 0);
        } else {
            self.resets.push(self.actions.len() as u64);
        }
    }

    pub fn add_action(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        append(&mut self.actions);
        self.is_too_long |= self.actions.len() > MOST_BYTES;
        if self.is_too_long {
            self.actions = Vec::new();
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
        state.value("digest", &mut self.digest)?;
        if state.has("resets") {
            state.list("resets", &mut self.resets)?;
            state.value("episodes", &mut self.episodes)?;
            state.value("construction_seed", &mut self.construction_seed)?;
        }
        Ok(())
    }
}
