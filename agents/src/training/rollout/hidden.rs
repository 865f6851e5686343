//! A recurrent model's hidden states along a rollout.

use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::{Outcome, State};

use super::misuse;
use crate::error::Result;
use crate::network::Memory;
use crate::{Collector, Matrix, Upload, Vector};

/// The hidden state that some time-major sequences start from, and where their episodes begin.
#[derive(Clone, Debug)]
pub struct HiddenState {
    /// `[sequences, hidden]`.
    start: Matrix,
    continues: Option<Vector>,
}

impl HiddenState {
    /// For the network whose state is these columns, to give to
    /// [`Network::forward_sequences`](crate::network::Network::forward_sequences).
    pub fn columns(&self, columns: Range<usize>) -> Result<Memory> {
        Ok(Memory::new(self.start.try_columns(columns)?, self.continues.clone()))
    }
}

/// The state after each step, and whether its episode went on. Both begin one vector step before
/// the rollout, so that entry `i` is what step `i` starts from.
pub(super) struct HiddenStates {
    envs: usize,
    width: usize,
    states: Vec<f64>,
    continues: Vec<f64>,
}

#[derive(Default)]
pub(super) struct HiddenUpload {
    start: Upload<f64, (usize, usize)>,
    continues: Upload<f64, (usize,)>,
}

impl HiddenStates {
    pub fn new(envs: usize, width: usize) -> Self {
        Self { envs, width, states: vec![0.0; envs * width], continues: vec![0.0; envs] }
    }

    /// Whether the model has no hidden state.
    pub fn is_empty(&self) -> bool {
        self.width == 0
    }

    pub fn keep_last(&mut self) {
        let steps = self.continues.len() - self.envs;
        self.states.drain(..steps * self.width);
        self.continues.drain(..steps);
    }

    pub fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state.array("memory", &mut self.states)?;
        state.array("continues", &mut self.continues)?;
        if state.is_loading() {
            collector.restarted().iter().for_each(|&env| self.continues[env] = 0.0);
        }
        Ok(())
    }

    pub fn push(&mut self, hidden: Option<&Matrix>, outcomes: &[Outcome]) -> Result<()> {
        let needed = (self.envs, self.width);
        let given = hidden.map_or((self.envs, 0), Matrix::shape);
        if given != needed {
            return Err(misuse(format!("keeps hidden states of {needed:?}, not {given:?}")));
        }
        if let Some(hidden) = hidden {
            let first = self.states.len();
            self.states.resize(first + self.envs * self.width, 0.0);
            hidden.try_copy_to(&mut self.states[first..])?;
        }
        self.continues.extend(outcomes.iter().map(|outcome| f64::from(!outcome.ended())));
        Ok(())
    }

    /// The state that the steps `starts` start from, to be cleared wherever one of `steps` begins an
    /// episode.
    pub fn send(
        &self,
        starts: impl ExactSizeIterator<Item = usize>,
        steps: Option<impl ExactSizeIterator<Item = usize>>,
        upload: &mut HiddenUpload,
        device: &AnyDevice,
    ) -> Result<Option<HiddenState>> {
        if self.is_empty() {
            return Ok(None);
        }
        let shape = (starts.len(), self.width);
        for step in starts {
            upload.start.values.extend_from_slice(&self.states[step * self.width..][..self.width]);
        }
        let continues = steps.map(|steps| {
            let rows = steps.len();
            upload.continues.values.extend(steps.map(|step| self.continues[step]));
            upload.continues.send(device, (rows,))
        });
        let start = upload.start.send(device, shape)?;
        Ok(Some(HiddenState { start, continues: continues.transpose()? }))
    }
}
