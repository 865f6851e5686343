//! Rewards and loss terms that a user adds to an agent without copying it.

mod loss;
mod reward;

pub use loss::{ActorPass, AddedLosses, ExtraLoss, ExtraLossConfig, ExtraLosses, ExtraUpdate};
pub use reward::{ExtraReward, ExtraRewardConfig, ExtraRewards};

use thorndike_envs::State;

use crate::error::{Error, Result};
use crate::{Collector, Metrics, Named, Position, Setup};

/// What an [`ExtraReward`] or an [`ExtraLoss`] may use beside its batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct ExtraContext<'a> {
    /// For the device, the run's progress and more about the steps. It must not be stepped.
    pub collector: &'a mut Collector,
    /// For the part's own tags.
    pub metrics: &'a mut Metrics,
    /// Where each row of the batch is kept.
    pub positions: &'a [Position],
}

/// A list of built parts, each with its setting's dotted name, such as `extra_rewards.0`.
struct Parts<T: ?Sized>(Vec<Part<T>>);

struct Part<T: ?Sized> {
    field: String,
    name: &'static str,
    built: Box<T>,
}

impl<T: ?Sized> Parts<T> {
    fn new<C: ?Sized>(
        field: &str,
        configs: &[Named<C>],
        setup: &mut Setup,
        build: impl Fn(&C, &mut Setup) -> Result<Box<T>>,
    ) -> Result<Self> {
        let names: Vec<_> = configs.iter().map(Named::name).collect();
        setup.cannot_change(field, format_args!("[{}]", names.join(", ")));
        let parts = configs.iter().enumerate().map(|(index, config)| {
            let field = format!("{field}.{index}");
            let built = setup.within(&field, |setup| build(config, setup))?;
            Ok(Part { field, name: config.name(), built })
        });
        parts.collect::<Result<_>>().map(Self)
    }

    fn state(
        &mut self,
        state: &mut State<'_>,
        describe: impl Fn(&mut T, &mut State<'_>) -> Result<()>,
    ) -> Result<()> {
        self.0.iter_mut().try_for_each(|Part { field, built, .. }| {
            state.within(field, |state| describe(built, state)).map_err(|error| error.within(field))
        })
    }
}

impl<T: ?Sized> Part<T> {
    fn check_rows(&self, given: usize, needed: usize) -> Result<()> {
        match given == needed {
            true => Ok(()),
            false => Err(self.blame(format!("gave {given} numbers for {needed} rows"))),
        }
    }

    fn blame(&self, problem: String) -> Error {
        Error::Other(format!("`{}` ({}) {problem}", self.name, self.field))
    }

    /// Runs `work`, which may use the collector but not step it.
    fn with_context<R>(
        &mut self,
        context: &mut ExtraContext<'_>,
        work: impl FnOnce(&mut T, &mut ExtraContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let before = context.collector.progress().steps;
        let result = work(&mut self.built, context)?;
        match context.collector.progress().steps == before {
            true => Ok(result),
            false => Err(self.blame("stepped the envs".into())),
        }
    }
}

impl<T: ?Sized> std::fmt::Debug for Parts<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|part| part.name)).finish()
    }
}
