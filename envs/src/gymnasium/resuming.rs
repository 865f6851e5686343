//! Saving a Python env, and bringing a new copy to where it was.

use serde_json::json;

use super::batch::{PythonBatch, Receiver};
use super::history::History;
use super::wire::{Call, Exception, Failure, Reader};
use crate::{State, StateError};

/// Watches for signs that a replay has gone differently, so that it can stop early.
struct Replay {
    seed: u32,
    /// A game that is over refuses a step by itself.
    is_game: bool,
    has_ended: bool,
    has_failed: bool,
}

impl Receiver for Replay {
    fn seed(&mut self, _: usize) -> u32 {
        self.seed
    }

    fn result(&mut self, _: usize, _: Call, mut result: Reader<'_>) -> Result<(), Failure> {
        self.has_ended = !self.is_game && result.outcome()?.ended();
        Ok(())
    }

    fn fail(&mut self, _: usize, _: Exception) {
        self.has_failed = true;
    }
}

/// What Python keeps of a copy. All of it is JSON.
#[derive(Default)]
struct Saved {
    /// Empty if the history goes back to the first reset.
    origin: Vec<u8>,
    /// A hash of each attribute as it stands, by which to tell whether a resume is exact.
    attributes: Vec<u8>,
}

impl PythonBatch {
    pub fn row_state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        let saved = self.python_state(row, state)?;
        let name = self.name.clone();
        let lose = |state: &mut State<'_>, what| {
            state.lose(format!(
                "an episode of `{name}` {what}, so the resumed run starts a new one"
            ));
        };
        let too_long = "was too long to be kept";
        if !state.is_loading() {
            self.histories[row].state(state)?;
            self.histories[row].is_too_long.then(|| lose(state, too_long));
            return Ok(());
        }
        let mut history = History::new(self.histories[row].construction_seed);
        history.state(state)?;
        let replayed = match history.is_too_long {
            true => Ok(false),
            false => self.replay(row, &history, &saved.origin),
        };
        let is_same = match replayed {
            Err(failure @ Failure::Ended(_)) => return Err(StateError::new(failure)),
            replayed => replayed.unwrap_or(false),
        };
        if !history.is_too_long {
            self.compare(row, &saved, state)?;
        }
        if is_same {
            self.histories[row] = history;
            return Ok(());
        }
        // The first seed would repeat the run's first episodes.
        self.histories[row].seed = None;
        let differs = "went differently when it was replayed, as happens if the env remembers \
                       earlier episodes or has a generator that is not among its attributes";
        lose(state, if history.is_too_long { too_long } else { differs });
        Ok(())
    }

    /// A vector env's episodes have no start in common to replay from, so its `state_dict` must
    /// hold all of it. That is kept with the first row.
    pub fn vector_state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        if row == 0 {
            let saved = self.python_state(row, state)?;
            self.vector_loss = saved.origin.is_empty().then(|| "has no `state_dict`".into());
            if state.is_loading() && self.vector_loss.is_none() {
                self.vector_loss = match self.restore(row, &saved.origin) {
                    Err(Failure::Raised { problem, .. }) => {
                        Some(format!("could not load its state ({problem})"))
                    }
                    restored => restored.map(|()| None).map_err(StateError::new)?,
                };
                self.compare(row, &saved, state)?;
            }
        }
        if let Some(loss) = &self.vector_loss {
            let name = &self.name;
            state.lose(format!(
                "the vector env `{name}` {loss}, so a resumed run starts new episodes"
            ));
            if state.is_loading() {
                self.histories[row].seed = None;
            }
        }
        Ok(())
    }

    fn python_state(&self, row: usize, state: &mut State<'_>) -> Result<Saved, StateError> {
        let mut saved = Saved::default();
        if !state.is_loading() {
            let answer = self.remote.call(Call::Save, &json!([row])).map_err(StateError::new)?;
            let mut answer = Reader(&answer);
            let mut part = || answer.counted().map(<[u8]>::to_vec).map_err(StateError::new);
            saved = Saved { origin: part()?, attributes: part()? };
            if !answer.0.is_empty() {
                state.mark_inexact(format_args!("`{}`: {}", self.name, answer.text()));
            }
        }
        state.list("origin", &mut saved.origin)?;
        if state.has("attributes") {
            state.list("attributes", &mut saved.attributes)?;
        }
        Ok(saved)
    }

    fn restore(&self, row: usize, origin: &[u8]) -> Result<(), Failure> {
        self.remote.call(Call::Restore, &json!([row, Reader(origin).text()])).map(drop)
    }

    /// Reports the attributes that are not as they were saved, if any.
    fn compare(&self, row: usize, saved: &Saved, state: &mut State<'_>) -> Result<(), StateError> {
        if saved.attributes.is_empty() {
            return Ok(());
        }
        let request = json!([row, Reader(&saved.attributes).text()]);
        let answer = self.remote.call(Call::Compare, &request).map_err(StateError::new)?;
        if !answer.is_empty() {
            state.mark_inexact(format_args!("`{}`: {}", self.name, Reader(&answer).text()));
        }
        Ok(())
    }

    /// Plays a history again, and says whether it went as before.
    fn replay(&mut self, row: usize, saved: &History, origin: &[u8]) -> Result<bool, Failure> {
        let Some(seed) = saved.seed else { return Ok(true) };
        let (is_game, action_bytes) = (self.is_game(), self.action_bytes());
        let replay = &mut Replay { seed, is_game, has_ended: false, has_failed: false };

        // A copy that has had just the first reset that the saved one had is left as it is.
        let own = &self.histories[row];
        let is_unused = own.episodes == 1 && own.actions.is_empty();
        if own.construction_seed != saved.construction_seed {
            self.remake_row(row, saved.construction_seed)?;
        }
        if self.histories[row].seed != Some(seed) || !is_unused {
            self.histories[row].seed = None;
            self.reset_rows(&[row], replay, |_| true)?;
        }
        if !origin.is_empty() {
            self.restore(row, origin)?;
            self.reset_rows(&[row], replay, |_| true)?;
        }
        let mut resets = saved.resets.iter().peekable();
        for at in (0..=saved.actions.len()).step_by(action_bytes) {
            while resets.next_if(|&&before| before == at as u64).is_some() {
                self.reset_rows(&[row], replay, |_| false)?;
            }
            if replay.has_ended || replay.has_failed {
                return Ok(false);
            }
            if let Some(action) = saved.actions.get(at..at + action_bytes) {
                self.step_rows(&[row], replay, |_, bytes| bytes.extend(action))?;
            }
        }
        Ok(self.histories[row].digest == saved.digest)
    }
}
