//! What a batch env is told as it is made.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use super::{BatchEnv, Rows, Watchdog, shared};
use crate::game::Lineup;
use crate::{Env, Rng, SettingError, Space, Supervisor};

thread_local! {
    /// `EnvConfig::build` takes no arguments, so this is how an env that is made by it, and is a
    /// batch of one underneath, learns which copy it is.
    static BEING_MADE: RefCell<Option<Copies>> = const { RefCell::new(None) };
}

/// What some copies of an env are for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// An agent learns from them.
    #[default]
    Training,
    /// A policy is scored in them.
    Evaluation,
    /// One copy that shows the spaces and the speed. It is dropped before the others are made.
    Spare,
}

/// The copies that one [`BatchEnv`] is to hold.
#[derive(Clone, Debug)]
pub struct Copies {
    /// Their places in the vector env.
    pub(crate) envs: Range<usize>,
    pub(crate) seed: u64,
    pub(crate) common: Arc<Common>,
    pub(crate) watchdog: Arc<Watchdog>,
}

/// What holds for all copies in a vector env.
#[derive(Clone, Debug, Default)]
pub(crate) struct Common {
    pub first_index: usize,
    pub purpose: Purpose,
    pub is_rendering: bool,
    pub grid_axes: Vec<usize>,
    pub has_spare_core: bool,
    pub recorded_space: Option<Space>,
    pub supervisor: Supervisor,
    pub lineup: Lineup,
}

impl Copies {
    /// The number of rows.
    pub fn count(&self) -> usize {
        self.envs.len()
    }

    /// The index of a row's copy. Evaluation's follow on from training's.
    pub fn index(&self, row: usize) -> usize {
        self.common.first_index + self.envs.start + row
    }

    /// For whatever a row's copy draws as it is made.
    pub fn seed(&self, row: usize) -> u64 {
        Rng::stream(self.seed, "construction", (self.envs.start + row) as u64).bits()
    }

    /// What they are for.
    pub fn purpose(&self) -> Purpose {
        self.common.purpose
    }

    /// Whether they will be asked to render.
    pub fn is_rendering(&self) -> bool {
        self.common.is_rendering
    }

    /// The numbers of axes of the grids that networks convolve: 2 for a sequence, and 3 for an
    /// image. For an observed array with that many, it matters which axis holds the channels.
    pub fn grid_axes(&self) -> &[usize] {
        &self.common.grid_axes
    }

    /// Whether a core is free while the batch steps, so that one that waits for another process may
    /// poll instead of sleeping.
    pub fn has_spare_core(&self) -> bool {
        self.common.has_spare_core
    }

    /// The observation space of the stored policy that will play them, if there is one.
    pub fn recorded_space(&self) -> Option<&Space> {
        self.common.recorded_space.as_ref()
    }

    /// Tells the user of something that may not be what they expect. Each text is shown once.
    pub fn warn(&self, warning: impl Display) {
        self.common.supervisor.warn(warning);
    }

    /// Says that time is now being spent on this row, so that a crash or a timeout names it.
    #[inline]
    pub fn set_active_row(&self, row: usize) {
        self.watchdog.time(self.envs.start + row);
    }

    /// Whether nobody waits for the present call any more, because it has timed out.
    pub fn is_abandoned(&self) -> bool {
        self.watchdog.is_abandoned()
    }

    /// A batch that loops over one [`Env`] for each row. `make` is given the copy's [`Self::index`].
    pub fn each(
        &self,
        make: impl Fn(usize) -> Result<Box<dyn Env>, SettingError> + 'static,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        let make = move |copy: &Self| {
            let outer = BEING_MADE.replace(Some(copy.clone()));
            let env = make(copy.index(0));
            BEING_MADE.set(outer);
            env
        };
        Ok(Box::new(Rows::new(self, Box::new(make), None)?))
    }

    /// A batch of one as an [`Env`]. It is the [`EnvConfig::build`](crate::EnvConfig::build) of an
    /// env that is written as a batch, which must then never [wait](super::BatchContext::wait).
    pub fn single(
        make: impl FnOnce(&Self) -> Result<Box<dyn BatchEnv>, SettingError>,
    ) -> Result<Box<dyn Env>, SettingError> {
        let copies = BEING_MADE.with_borrow(Clone::clone).unwrap_or_else(|| Self::alone(0));
        Ok(shared::SharedBatch::new(make(&copies)?, &copies)?.row(0))
    }

    /// One copy that is in no vector env.
    pub(crate) fn alone(seed: u64) -> Self {
        Self { envs: 0..1, seed, common: Arc::default(), watchdog: Arc::default() }
    }

    /// One row's copy alone.
    pub(crate) fn only(&self, row: usize) -> Self {
        let env = self.envs.start + row;
        Self { envs: env..env + 1, ..self.clone() }
    }
}
