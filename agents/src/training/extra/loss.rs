//! A loss term from a user's code, beside the actor's own.

use std::ops::Range;
use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::State;

use super::{ExtraContext, Parts};
use crate::error::Result;
use crate::network::Network;
use crate::registry::Kind;
use crate::{
    Actions, Collector, Learner, Matrix, Metrics, Named, Observations, Position, Progress,
    Registry, ScalarTensor, Settings, Setup, Vector,
};

/// An auxiliary loss or a regulariser, which an agent adds to the loss that trains its actor. In
/// PPO that loss trains the critic too.
///
/// Each update calls [`Self::prepare`], then [`Self::losses`] for each piece of the batch, on any
/// thread, and then [`Self::update`].
#[doc(alias = "auxiliary loss", alias = "regularizer")]
pub trait ExtraLoss: Sync {
    /// Works out whatever needs the whole batch, the collector or a generator.
    fn prepare(&mut self, _context: &mut ExtraContext<'_>) -> Result<()> {
        Ok(())
    }

    /// A loss for each row of one piece.
    fn losses(&self, pass: &ActorPass<'_>) -> Result<Vector<OwnedTape>>;

    /// Trains its own networks, by the gradients of the agent's whole loss. It is not called for a
    /// batch that the agent skips.
    fn update(&mut self, _update: &mut ExtraUpdate<'_>) -> Result<()> {
        Ok(())
    }

    /// Names all that it changes during a run: models, learners, generators and statistics.
    fn state(&mut self, state: &mut State<'_>) -> Result<()>;
}

/// The settings of an [`ExtraLoss`].
pub trait ExtraLossConfig: Send + Sync + 'static {
    /// Like [`AgentConfig::build`](crate::AgentConfig::build). Settings are named as its own fields.
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn ExtraLoss>>;
}

impl<C: ExtraLossConfig> Kind<C> for dyn ExtraLossConfig {
    fn erase(config: Arc<C>) -> Arc<Self> {
        config
    }
}

impl Registry {
    /// Adds something that an agent's `extra_losses` may list.
    pub fn extra_loss<C: ExtraLossConfig + Settings>(self) -> Self {
        self.with::<dyn ExtraLossConfig, C>()
    }
}

/// The actor's forward pass over one piece of a batch. Gradients flow through what has a tape.
#[derive(Debug)]
#[non_exhaustive]
pub struct ActorPass<'a> {
    /// Which rows of the batch these are.
    pub rows: Range<usize>,
    /// The network that is being trained, for further passes.
    pub actor: &'a Network,
    /// What the steps were taken from.
    pub observations: &'a Observations,
    /// The actions that were taken.
    pub actions: &'a Actions,
    /// The actor's outputs. PPO's are the logits and then the means, and SAC's the means and then
    /// the log standard deviations.
    pub outputs: &'a Matrix<OwnedTape>,
    /// PPO's are of `actions`, and SAC's of newly drawn ones.
    pub log_probabilities: &'a Vector<OwnedTape>,
    /// PPO's are its critic's, and SAC's the soft values of the newly drawn actions.
    pub values: &'a Vector<OwnedTape>,
}

impl<'a> ActorPass<'a> {
    /// For an agent that takes [`ExtraLosses`]. The arguments are the fields.
    pub fn new(
        rows: Range<usize>,
        actor: &'a Network,
        observations: &'a Observations,
        actions: &'a Actions,
        outputs: &'a Matrix<OwnedTape>,
        log_probabilities: &'a Vector<OwnedTape>,
        values: &'a Vector<OwnedTape>,
    ) -> Self {
        Self { rows, actor, observations, actions, outputs, log_probabilities, values }
    }
}

/// What an [`ExtraLoss`] trains its own networks with.
#[derive(Debug)]
pub struct ExtraUpdate<'a> {
    /// Of the agent's whole loss, for every parameter that took part.
    pub gradients: &'a Gradients,
    /// For the part's own tags.
    pub metrics: &'a mut Metrics,
    loss: &'a ScalarTensor,
    progress: Progress,
}

impl ExtraUpdate<'_> {
    /// Takes one step of `learner` on `model`.
    pub fn step(&mut self, learner: &mut Learner, model: &mut dyn TensorCollection) -> Result<()> {
        learner.step(model, self.loss, self.gradients, self.progress, self.metrics).map(drop)
    }
}

/// What [`ExtraLosses::add_to`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct AddedLosses {
    /// Each row's whole loss.
    pub losses: Vector<OwnedTape>,
    /// The sum of what was added, for [`ExtraLosses::update`].
    pub sum: Total,
}

/// An agent's [`ExtraLoss`]es. The mean of their sum is logged as `losses/extra_loss`.
#[derive(Debug)]
pub struct ExtraLosses {
    parts: Parts<dyn ExtraLoss>,
    has_batch_statistics: bool,
}

impl ExtraLosses {
    /// Builds those that the setting `field` lists.
    pub fn new(
        field: &str,
        configs: &[Named<dyn ExtraLossConfig>],
        setup: &mut Setup,
    ) -> Result<Self> {
        let before = setup.batch_norms;
        let parts = Parts::new(field, configs, setup, |config, setup| config.build(setup))?;
        Ok(Self { parts, has_batch_statistics: setup.batch_norms > before })
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.parts.0.is_empty()
    }

    /// Whether one has a network with batch statistics, so that a batch must be one piece.
    pub fn has_batch_statistics(&self) -> bool {
        self.has_batch_statistics
    }

    /// Tells each about the batch that is kept at `positions`.
    pub fn prepare(
        &mut self,
        positions: &[Position],
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<()> {
        let mut context = ExtraContext { collector, metrics, positions };
        (self.parts.0.iter_mut())
            .try_for_each(|part| part.with_context(&mut context, |part, it| part.prepare(it)))
    }

    /// Adds each to `losses`.
    pub fn add_to(
        &self,
        mut losses: Vector<OwnedTape>,
        pass: &ActorPass<'_>,
    ) -> Result<AddedLosses> {
        let mut sum = Total::default();
        for part in &self.parts.0 {
            let more = part.built.losses(pass)?;
            part.check_rows(more.shape().0, losses.shape().0)?;
            sum = sum + more.try_total()?;
            losses = losses.try_add(more)?;
        }
        Ok(AddedLosses { losses, sum })
    }

    /// Has each train its own networks, and logs `mean`, the mean of what was added to a row.
    pub fn update<Report>(
        &mut self,
        batch: &BatchGradients<AnyFloat, AnyDevice, Report>,
        mean: Total,
        progress: Progress,
        metrics: &mut Metrics,
    ) -> Result<()> {
        if !self.is_empty() {
            metrics.record("losses/extra_loss", mean);
        }
        let BatchGradients { loss, gradients, .. } = batch;
        let mut update = ExtraUpdate { gradients, metrics, loss, progress };
        self.parts.0.iter_mut().try_for_each(|part| part.built.update(&mut update))
    }

    /// Saves or loads each, under its place in the setting.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        self.parts.state(state, |part, state| part.state(state))
    }
}
