//! What an opponent remembers of its game. A `Player` cannot keep it, since its rows step together.

use std::sync::Arc;

use thorndike_envs::{Batch, Layout, Row, State, StateError};

use crate::experience::Frames;

pub(super) struct History {
    /// Oldest first. There are none before the seat's first turn, or without frame stacking.
    frames: Batch,
    /// Empty before the seat's first turn, or without a recurrent layer.
    pub hidden_state: Vec<f64>,
}

impl History {
    pub fn new(observations: &Arc<Layout>) -> Self {
        Self { frames: Batch::zeros(observations, 0), hidden_state: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.frames.resize(0);
        self.hidden_state.clear();
    }

    /// Makes a row of `observations` the newest of `depth` frames. The first fills the whole stack.
    pub fn push(&mut self, observations: &Batch, row: usize, depth: usize) {
        let kept = if self.frames.rows() == depth { depth - 1 } else { 0 };
        let mut frames = Batch::zeros(self.frames.layout(), depth);
        if kept > 0 {
            frames.copy_rows(0, &self.frames, 1..depth);
        }
        (kept..depth).for_each(|frame| frames.copy_rows(frame, observations, row..row + 1));
        self.frames = frames;
    }

    pub fn frame(&self, index: usize) -> Row<'_> {
        self.frames.row(index)
    }

    pub fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        let mut depth = self.frames.rows();
        state.value("depth", &mut depth)?;
        if depth > *Frames::DEPTHS.end() {
            return Err(state.refuse("depth", format!("{depth} frames are too many")));
        }
        self.frames.resize(depth);
        state.within("frames", |state| self.frames.state(depth, state))?;
        let check = |frame| self.frames.layout().check("observation", self.frame(frame));
        (0..depth).try_for_each(check).map_err(|cause| state.refuse("frames", cause))?;
        state.list("hidden_state", &mut self.hidden_state)
    }
}
