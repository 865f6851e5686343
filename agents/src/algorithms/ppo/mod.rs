//! Proximal policy optimisation (Schulman et al., 2017), with the clipped surrogate objective.

mod config;
mod loss;
mod model;

pub use config::Ppo;
pub use model::{ActorCritic, Prediction, Step};

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, State};

use crate::{
    Agent, AgentConfig, AgentState, Collector, Error, ExtraLosses, ExtraRewards, Learner,
    LossGradients, Metrics, Policy, Progress, Rollout, Sampler, Selection, Setup, Upload,
};
use loss::{Coefficients, Objective, Report};

pub(crate) struct PpoAgent {
    config: Ppo,
    pub model: ActorCritic,
    learner: Learner,
    /// Without one, `learner` trains the critic too.
    critic_learner: Option<Learner>,
    rollout: Rollout,
    extra_rewards: ExtraRewards,
    extra_losses: ExtraLosses,
    exploration: Rng,
    shuffling: Rng,
    coefficients: [Upload<f64, Rank0>; 3],
    sampler: Sampler,
    actions: Batch,
}

impl AgentConfig for Ppo {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        Ok(Box::new(PpoAgent::new(self, setup)?))
    }
}

impl PpoAgent {
    pub fn new(config: &Ppo, setup: &mut Setup) -> Result<Self, Error> {
        config.check(setup)?;
        setup.discount(config.gamma)?;
        let rollout = Rollout::new(config.rollout_steps, config.batch_size, setup)?;
        let model = ActorCritic::new(config, setup)?;
        let learner = |field, optimizer, model, tag| {
            Learner::new(field, optimizer, config.max_grad_norm, model)
                .map(|learner| learner.logging_grad_norm(tag))
        };
        let (trained, critic_learner): (&dyn TensorCollection, _) = match &config.critic_optimizer {
            None => (&model, None),
            Some(optimizer) => {
                let tag = "charts/critic_grad_norm";
                (&model.actor, Some(learner("critic_optimizer", optimizer, &model.critic, tag)?))
            }
        };
        Ok(Self {
            config: config.clone(),
            learner: learner("optimizer", &config.optimizer, trained, "charts/grad_norm")?,
            critic_learner,
            rollout: rollout.recurrent(model.hidden_len(), config.sequence_length, setup)?,
            model,
            extra_rewards: ExtraRewards::new("extra_rewards", &config.extra_rewards, setup)?,
            extra_losses: ExtraLosses::new("extra_losses", &config.extra_losses, setup)?,
            exploration: setup.rng("acting"),
            shuffling: setup.rng("minibatches"),
            coefficients: Default::default(),
            sampler: Sampler::default(),
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        })
    }
}

impl Agent for PpoAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let coefficients = self.coefficients(collector)?;
        self.collect(collector)?;

        self.extra_rewards.add_to_rollout(&mut self.rollout, collector, metrics)?;
        self.rollout.finish(collector, self.config.gae_lambda, |observations, hidden| {
            self.model.values(observations, hidden)
        })?;
        metrics.record("charts/learning_rate", self.learner.learning_rate(coefficients.progress));
        if let Some(explained) = self.rollout.explained_variance() {
            metrics.record("losses/explained_variance", explained);
        }

        for _ in 0..self.config.epochs {
            for index in self.rollout.shuffle(&mut self.shuffling)? {
                let batch = self.rollout.select(index, self.config.normalize_advantage)?;
                // An epoch's last minibatch may be one row, which has no batch statistics.
                if batch.rows() == 1 && self.has_batch_statistics() {
                    continue;
                }
                if !self.update(&batch, &coefficients, collector, metrics)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        self.model.policy(collector)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("model", &mut self.model)?;
        match &mut self.critic_learner {
            None => state.learner("learner", &mut self.learner, &self.model)?,
            Some(critic_learner) => {
                state.learner("learner", &mut self.learner, &self.model.actor)?;
                state.learner("critic_learner", critic_learner, &self.model.critic)?;
            }
        }
        state.value("exploration", &mut self.exploration)?;
        state.value("shuffling", &mut self.shuffling)?;
        self.extra_rewards.state(state)?;
        self.extra_losses.state(state)?;
        self.rollout.state(state, collector)
    }
}

impl PpoAgent {
    pub fn coefficients(&mut self, collector: &Collector) -> Result<Coefficients, Error> {
        let (device, progress) = (collector.device(), collector.progress());
        let (clip, [low, high, entropy]) = (self.config.clip.at(progress), &mut self.coefficients);
        Ok(Coefficients {
            progress,
            ratio_limits: [
                low.send_number(device, 1.0 - clip)?,
                high.send_number(device, 1.0 + clip)?,
            ],
            entropy_coef: entropy.send_number(device, self.config.entropy_coef.at(progress))?,
        })
    }

    fn collect(&mut self, collector: &mut Collector) -> Result<(), Error> {
        self.rollout.clear();
        for _ in 0..self.config.rollout_steps {
            let observations = collector.observations()?;
            let hidden = self.rollout.hidden_state(collector.device())?;
            let (rng, actions) = (&mut self.exploration, &mut self.actions);
            let Step { log_probabilities, hidden } =
                self.model.act(&observations, hidden.as_ref(), &mut self.sampler, rng, actions)?;
            self.rollout.push(log_probabilities, hidden.as_ref(), collector.step(actions)?)?;
        }
        Ok(())
    }

    pub fn objective<'a>(&'a self, coefficients: &'a Coefficients) -> Objective<'a> {
        let Self { config, model, extra_losses, .. } = self;
        Objective { config, coefficients, model, extra_losses }
    }

    /// Trains on one minibatch, unless the policy has already moved too far. Returns whether it did.
    fn update(
        &mut self,
        batch: &Selection,
        coefficients: &Coefficients,
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<bool, Error> {
        let cut = self.objective(coefficients).cut(batch.rows());
        if !self.extra_losses.is_empty() {
            let positions = self.rollout.positions(batch, collector, cut)?;
            self.extra_losses.prepare(&positions, collector, metrics)?;
        }
        let objective = self.objective(coefficients);
        let gradients = self.rollout.gradients(batch, collector, cut, |branch, piece, rows| {
            objective.losses(branch, piece, rows)
        })?;
        self.step(&gradients, batch.rows(), coefficients.progress, metrics)
    }

    pub fn step(
        &mut self,
        gradients: &LossGradients<Report>,
        rows: usize,
        progress: Progress,
        metrics: &mut Metrics,
    ) -> Result<bool, Error> {
        let mean = |sum: fn(&Report) -> &Total| {
            gradients.reports.iter().map(sum).sum::<Total>() / rows as f64
        };
        let approx_kl = mean(|report| &report.approx_kl);
        let stops_early = match self.config.target_kl {
            Some(target_kl) => approx_kl.read()? > 1.5 * target_kl,
            None => false,
        };
        if !stops_early {
            match &mut self.critic_learner {
                None => self.learner.update(&mut self.model, gradients, progress, metrics)?,
                Some(critic_learner) => {
                    critic_learner.update(&mut self.model.critic, gradients, progress, metrics)?;
                    self.learner.update(&mut self.model.actor, gradients, progress, metrics)?
                }
            };
            self.extra_losses.update(gradients, mean(|it| &it.extra_loss), progress, metrics)?;
            metrics.count_update();
        }
        metrics.record("losses/policy_loss", mean(|report| &report.policy_loss));
        metrics.record("losses/value_loss", mean(|report| &report.value_loss));
        metrics.record("losses/entropy", mean(|report| &report.entropy));
        metrics.record("losses/approx_kl", approx_kl);
        metrics.record("losses/clipfrac", mean(|report| &report.clip_count));
        Ok(!stops_early)
    }

    fn has_batch_statistics(&self) -> bool {
        self.model.has_batch_statistics() || self.extra_losses.has_batch_statistics()
    }
}
