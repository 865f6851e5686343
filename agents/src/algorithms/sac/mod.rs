//! Soft actor-critic (Haarnoja et al., 2018), with twin critics and a tuned temperature.

mod alpha;
mod config;
mod exploration;
mod histogram;

pub use alpha::Alpha;
pub use config::{Sac, Support, Temperature};
pub use exploration::Exploration;

use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::{Rng, SettingError, State};

use self::histogram::Histogram;
use crate::losses::{soft_values, td_loss};
use crate::network::{Network, NetworkSpec, Runs};
use crate::{
    ActorPass, Agent, AgentConfig, AgentState, Cadence, Collector, Error, ExtraLosses,
    ExtraRewards, Greedy, Learner, Matrix, Metrics, Policy, ReplayBatch, ReplaySampler,
    ScalarTensor, Setup, SquashedGaussian, TransitionReader, Transitions, Upload, Vector,
    loss_gradients,
};

/// The networks are apart from the rest, since all threads read them as they work on a batch.
pub(crate) struct Networks {
    pub actor: Network,
    pub critics: (Network, Network),
    pub targets: (Network, Network),
    /// If the critics are categorical.
    histogram: Option<Histogram>,
}

pub(crate) struct SacAgent {
    batch_size: usize,
    policy_delay: u32,
    /// The critics' updates since the actor's last.
    delayed: u32,
    pub networks: Networks,
    pub alpha: Alpha,
    actor_learner: Learner,
    critic_learner: Learner,
    cadence: Cadence,
    pub replay: ReplaySampler,
    exploration: Exploration,
    extra_rewards: ExtraRewards,
    extra_losses: ExtraLosses,
    update_noise: Rng,
    noise: [Upload<f64, (usize, usize)>; 2],
}

/// One critic's loss and TD error in each row of a piece, and the sum of its values.
struct CriticLoss {
    losses: Vector<OwnedTape>,
    errors: Vector,
    q_sum: Total,
}

/// What a piece of a batch gives beside the critics' losses.
struct CriticReport {
    q_sums: [Total; 2],
    td_errors: Vec<f64>,
    clipped_targets: Total,
}

/// Sums over the rows of a piece, beside the actor's losses.
struct ActorReport {
    log_probability: ScalarTensor,
    extra_loss: Total,
}

impl AgentConfig for Sac {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        Ok(Box::new(SacAgent::new(self, setup)?))
    }
}

impl SacAgent {
    pub fn new(config: &Sac, setup: &mut Setup) -> Result<Self, Error> {
        let entries = setup.continuous_actions()?;
        setup.discount(config.gamma)?;
        SettingError::check_range("policy_delay", config.policy_delay, 1..=1000)?;
        let Sac { learning_starts, train_every, gradient_steps, max_grad_norm, .. } = *config;
        let cadence = Cadence::new(
            learning_starts,
            train_every,
            gradient_steps,
            Some(&config.target),
            setup,
        )?;

        let actor =
            setup.policy_network("network", NetworkSpec::new(&config.network, 2 * entries))?;
        let actor_learner = Learner::new("optimizer", &config.optimizer, max_grad_norm, &actor)?;
        let field = if config.critic_network.is_some() { "critic_network" } else { "network" };
        let histogram = config.categorical.map(|it| Histogram::new(it, setup)).transpose()?;
        let hidden = config.critic_network.as_ref().unwrap_or(&config.network);
        let outputs = config.categorical.map_or(1, |support| support.atoms);
        let spec = NetworkSpec::new(hidden, outputs).extra_inputs(entries);
        let mut critics = (setup.network(field, spec.clone())?, setup.network(field, spec)?);
        setup.restore("critics", &mut critics);
        for network in [&actor, &critics.0, &critics.1] {
            setup.reserve_batch("batch_size", config.batch_size, network)?;
        }
        let optimizer = config.critic_optimizer.as_ref().unwrap_or(&config.optimizer);
        let critic_learner = Learner::new("critic_optimizer", optimizer, max_grad_norm, &critics)?;
        Ok(Self {
            batch_size: config.batch_size,
            policy_delay: config.policy_delay,
            delayed: 0,
            networks: Networks { actor, targets: critics.clone(), critics, histogram },
            alpha: Alpha::new(config.alpha, config.optimizer.lr(), setup)?,
            actor_learner: actor_learner.logging_grad_norm("charts/grad_norm"),
            critic_learner: critic_learner.logging_grad_norm("charts/critic_grad_norm"),
            cadence,
            replay: ReplaySampler::new(&config.replay, config.n_step, setup)?,
            exploration: Exploration::new(learning_starts, config.noise_correlation, setup)?,
            extra_rewards: ExtraRewards::new("extra_rewards", &config.extra_rewards, setup)?,
            extra_losses: ExtraLosses::new("extra_losses", &config.extra_losses, setup)?,
            update_noise: setup.rng("noise"),
            noise: Default::default(),
        })
    }
}

impl Agent for SacAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let before = collector.progress();
        self.exploration.step(&self.networks.actor, collector)?;

        for due in self.cadence.due(before, collector) {
            if due.update {
                self.replay.draw(collector, self.batch_size)?;
                self.extra_rewards.add_to_batch(&mut self.replay, collector, metrics)?;
                let shape = (self.batch_size, collector.action_layout().width::<f32>());
                let next_noise =
                    self.noise[0].send_normal(collector.device(), shape, &mut self.update_noise)?;
                self.update_critics(&next_noise, collector, metrics)?;
                self.delayed = self.delayed.saturating_add(1);
                if self.delayed >= self.policy_delay {
                    let noise = self.noise[1].send_normal(
                        collector.device(),
                        shape,
                        &mut self.update_noise,
                    )?;
                    self.update_actor(&noise, collector, metrics)?;
                    self.delayed = 0;
                }
                metrics.count_update();
            }
            if let Some(tau) = due.tau {
                self.networks.targets.soft_update(&self.networks.critics, tau)?;
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.networks.actor, Greedy::Squashed)?
            .keeping("critics", &self.networks.critics)?
            .keeping("log_alpha", &self.alpha)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        let Networks { actor, critics, targets, .. } = &mut self.networks;
        state.model("actor", actor)?;
        state.model("critics", critics)?;
        state.model("targets", targets)?;
        state.learner("actor_learner", &mut self.actor_learner, actor)?;
        state.learner("critic_learner", &mut self.critic_learner, critics)?;
        state.value("update_noise", &mut self.update_noise)?;
        if state.has("delayed") {
            state.value("delayed", &mut self.delayed)?;
        }
        self.alpha.state(state)?;
        self.exploration.state(state)?;
        self.extra_rewards.state(state)?;
        self.extra_losses.state(state)?;
        self.replay.state(state, collector)
    }
}

impl SacAgent {
    /// `next_noise` draws the next actions in the targets.
    pub fn update_critics(
        &mut self,
        next_noise: &Matrix,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let (networks, alpha, rows) = (&mut self.networks, self.alpha.value()?, self.batch_size);
        let gradients =
            self.replay.gradients(collector, networks.critics.0.cut(rows), |batch, rows| {
                networks.critic_losses(batch, next_noise.try_rows(rows)?, &alpha)
            })?;
        let progress = collector.progress();
        let loss =
            self.critic_learner.update(&mut networks.critics, &gradients, progress, metrics)?;
        let reports = gradients.reports.iter();
        self.replay.update_priorities(reports.clone().flat_map(|report| &report.td_errors))?;

        metrics.record("losses/qf_loss", loss);
        for (twin, tag) in ["losses/qf1_values", "losses/qf2_values"].into_iter().enumerate() {
            let q_sum: Total = reports.clone().map(|report| &report.q_sums[twin]).sum();
            metrics.record(tag, q_sum / rows as f64);
        }
        if networks.histogram.is_some() {
            let clipped: Total = reports.map(|report| &report.clipped_targets).sum();
            metrics.record("charts/clipped_targets", clipped / rows as f64);
        }
        Ok(())
    }

    /// `noise` draws the actions that the actor is judged on. The temperature follows.
    pub fn update_actor(
        &mut self,
        noise: &Matrix,
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let (networks, alpha, rows) = (&mut self.networks, self.alpha.value()?, self.batch_size);
        let (extra_losses, progress) = (&mut self.extra_losses, collector.progress());
        extra_losses.prepare(self.replay.positions(), collector, metrics)?;
        let cut = networks.actor.cut(rows).whole_if(extra_losses.has_batch_statistics());
        let batch = (&self.replay, collector.reader());
        networks.critics.set_frozen(true);
        let gradients = loss_gradients(collector.device(), cut, |rows| {
            networks.actor_losses(batch, rows, noise, &alpha, extra_losses)
        });
        networks.critics.set_frozen(false);
        let gradients = gradients?;
        let loss = self.actor_learner.update(&mut networks.actor, &gradients, progress, metrics)?;
        let reports = gradients.reports.iter();
        let extra_loss = reports.clone().map(|it| &it.extra_loss).sum::<Total>() / rows as f64;

        metrics.record("losses/actor_loss", loss - extra_loss.clone());
        metrics.record("charts/learning_rate", self.actor_learner.learning_rate(progress));
        extra_losses.update(&gradients, extra_loss, progress, metrics)?;
        self.alpha.update(reports.map(|report| &report.log_probability), rows, collector, metrics)
    }
}

impl Networks {
    /// The mean of the two critics' TD losses, against the target critics' soft value.
    fn critic_losses(
        &self,
        batch: &ReplayBatch,
        next_noise: Matrix,
        alpha: &ScalarTensor,
    ) -> Result<(Vector<OwnedTape>, CriticReport), Error> {
        let Transitions { observations, actions, next_observations, .. } = &batch.transitions;
        let next_features = next_observations.features.clone();
        let next =
            SquashedGaussian::new(&self.actor.try_forward(next_features.clone())?, next_noise)?;
        let next_log_probability = next.log_probability()?;
        let q_next_target = self.values(&self.targets, next_features, next.actions)?;
        let targets =
            batch.transitions.targets(soft_values(q_next_target, &next_log_probability, alpha)?)?;

        let actions = actions.continuous.clone().expect("SAC's actions are continuous");
        let inputs = observations.features.clone().taped().try_concat_columns(actions.taped())?;
        let labels = self.histogram.as_ref().map(|it| it.labels(&targets)).transpose()?;
        let loss = |critic: &Network| match self.histogram.as_ref().zip(labels.as_ref()) {
            Some((histogram, labels)) => {
                histogram.loss(critic.try_forward(inputs.clone())?, labels)
            }
            None => {
                let q = self.value(critic, inputs.clone())?;
                let (q_sum, td) = (q.total(), td_loss(q, &targets, None)?);
                Ok(CriticLoss { losses: td.losses, errors: td.errors, q_sum })
            }
        };
        let (td1, td2) = (loss(&self.critics.0)?, loss(&self.critics.1)?);
        let report = CriticReport {
            q_sums: [td1.q_sum, td2.q_sum],
            td_errors: batch.priority_errors(&[&td1.errors, &td2.errors])?,
            clipped_targets: labels.map(|labels| labels.clipped).unwrap_or_default(),
        };
        Ok((batch.weigh((td1.losses + td2.losses) * 0.5)?, report))
    }

    /// Minus the soft value of an action that is drawn anew, for some rows of the batch.
    fn actor_losses(
        &self,
        (replay, reader): (&ReplaySampler, TransitionReader<'_>),
        rows: Range<usize>,
        noise: &Matrix,
        alpha: &ScalarTensor,
        extra_losses: &ExtraLosses,
    ) -> Result<(Vector<OwnedTape>, ActorReport), Error> {
        let observations = replay.observations(reader, rows.clone())?;
        let features = observations.features.clone().taped();
        let outputs = self.actor.try_forward(features.clone())?;
        let drawn = SquashedGaussian::new(&outputs, noise.try_rows(rows.clone())?)?;
        let log_p = drawn.log_probability()?;
        let values =
            soft_values(self.values(&self.critics, features, drawn.actions)?, &log_p, alpha)?;

        let (mut losses, mut extra_loss) = (-values.clone(), Total::default());
        if !extra_losses.is_empty() {
            let (actor, actions) =
                (&self.actor, replay.rows(reader, rows.clone())?.transitions.actions);
            let pass =
                ActorPass::new(rows, actor, &observations, &actions, &outputs, &log_p, &values);
            let added = extra_losses.add_to(losses, &pass)?;
            (losses, extra_loss) = (added.losses, added.sum);
        }
        Ok((losses, ActorReport { log_probability: log_p.detach().sum(), extra_loss }))
    }

    fn values<T: Runs>(
        &self,
        critics: &(Network, Network),
        features: Matrix<T>,
        actions: Matrix<T>,
    ) -> Result<[Vector<T>; 2], Error> {
        let inputs = features.try_concat_columns(actions)?;
        Ok([self.value(&critics.0, inputs.clone())?, self.value(&critics.1, inputs)?])
    }

    fn value<T: Runs>(&self, critic: &Network, inputs: Matrix<T>) -> Result<Vector<T>, Error> {
        let (rows, outputs) = ((inputs.shape().0,), critic.try_forward(inputs)?);
        match &self.histogram {
            Some(histogram) => histogram.values(outputs),
            None => Ok(outputs.try_reshape_like(&rows)?),
        }
    }
}
