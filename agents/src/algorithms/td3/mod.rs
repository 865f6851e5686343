//! Twin delayed deep deterministic policy gradients (Fujimoto et al., 2018).

mod config;

pub use config::Td3;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, State};

use crate::losses::td_loss;
use crate::network::{Network, NetworkSpec, Runs};
use crate::{
    Agent, AgentConfig, AgentState, Cadence, Collector, Error, Greedy, Learner, Matrix, Metrics,
    Policy, ReplayBatch, ReplaySampler, Setup, Transitions, Upload, Vector, loss_gradients,
};

pub(crate) struct Networks {
    pub actor: Network,
    pub critics: (Network, Network),
}

pub(crate) struct Td3Agent {
    config: Td3,
    pub online: Networks,
    pub target: Networks,
    actor_learner: Learner,
    critic_learner: Learner,
    cadence: Cadence,
    pub replay: ReplaySampler,
    /// Updates of the critics since the actor's last.
    actor_lag: u32,
    /// Until then it acts at random. A policy that is being fine-tuned acts for itself.
    warm_up: u64,
    exploration: Rng,
    smoothing: Rng,
    noise: Upload<f64, (usize, usize)>,
    chosen: Vec<f64>,
    actions: Batch,
}

/// What a piece of a batch gives beside the critics' losses.
struct Report {
    q_sums: [Total; 2],
    td_errors: Vec<f64>,
}

impl AgentConfig for Td3 {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        Ok(Box::new(Td3Agent::new(self, setup)?))
    }
}

impl Td3Agent {
    pub fn new(config: &Td3, setup: &mut Setup) -> Result<Self, Error> {
        let entries = setup.continuous_actions()?;
        setup.discount(config.gamma)?;
        config.check()?;
        let Td3 { learning_starts, train_every, gradient_steps, max_grad_norm, .. } = *config;
        let target = Some(&config.target);
        let cadence = Cadence::new(learning_starts, train_every, gradient_steps, target, setup)?;

        let actor = setup.policy_network("network", NetworkSpec::new(&config.network, entries))?;
        let field = if config.critic_network.is_some() { "critic_network" } else { "network" };
        let spec = NetworkSpec::new(config.critic_network.as_ref().unwrap_or(&config.network), 1)
            .extra_inputs(entries);
        let mut critics = (setup.network(field, spec.clone())?, setup.network(field, spec)?);
        setup.restore("critics", &mut critics);
        for network in [&actor, &critics.0, &critics.1] {
            setup.reserve_batch("batch_size", config.batch_size, network)?;
        }
        let optimizer = config.critic_optimizer.as_ref().unwrap_or(&config.optimizer);
        Ok(Self {
            config: config.clone(),
            actor_learner: Learner::new("optimizer", &config.optimizer, max_grad_norm, &actor)?
                .logging_grad_norm("charts/grad_norm"),
            critic_learner: Learner::new("critic_optimizer", optimizer, max_grad_norm, &critics)?
                .logging_grad_norm("charts/critic_grad_norm"),
            target: Networks { actor: actor.clone(), critics: critics.clone() },
            online: Networks { actor, critics },
            cadence,
            replay: ReplaySampler::new(&config.replay, config.n_step, setup)?,
            actor_lag: 0,
            warm_up: if setup.is_fine_tuning() { 0 } else { learning_starts },
            exploration: setup.rng("acting"),
            smoothing: setup.rng("noise"),
            noise: Upload::default(),
            chosen: vec![0.0; setup.num_envs() * entries],
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        })
    }
}

impl Agent for Td3Agent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let before = collector.progress();
        self.choose_actions(collector)?;
        collector.step(&self.actions)?;

        for due in self.cadence.due(before, collector) {
            if due.update {
                self.replay.draw(collector, self.config.batch_size)?;
                let shape = (self.config.batch_size, collector.action_layout().width::<f32>());
                let noise = self.noise.send_normal(collector.device(), shape, &mut self.smoothing);
                self.update_critics(&noise?, collector, metrics)?;
                metrics.count_update();
                self.actor_lag = self.actor_lag.saturating_add(1);
                if self.actor_lag < self.config.policy_delay {
                    continue;
                }
                self.actor_lag = 0;
                self.update_actor(collector, metrics)?;
            }
            due.tau.map_or(Ok(()), |tau| self.move_targets(tau))?;
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.online.actor, Greedy::Squashed)?
            .keeping("critics", &self.online.critics)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("actor", &mut self.online.actor)?;
        state.model("critics", &mut self.online.critics)?;
        state.model("target_actor", &mut self.target.actor)?;
        state.model("target_critics", &mut self.target.critics)?;
        state.learner("actor_learner", &mut self.actor_learner, &self.online.actor)?;
        state.learner("critic_learner", &mut self.critic_learner, &self.online.critics)?;
        state.value("actor_lag", &mut self.actor_lag)?;
        state.value("exploration", &mut self.exploration)?;
        state.value("smoothing", &mut self.smoothing)?;
        self.replay.state(state, collector)
    }
}

impl Td3Agent {
    /// The critics learn from the action that the env took, so it is clipped here.
    fn choose_actions(&mut self, collector: &mut Collector) -> Result<(), Error> {
        if collector.progress().steps < self.warm_up {
            for env in 0..collector.num_envs() {
                collector.randomize(&mut self.actions, env, &mut self.exploration);
            }
            return Ok(());
        }
        self.online.act(collector.observations()?.features)?.try_copy_to(&mut self.chosen)?;
        let std = self.config.exploration_noise.at(collector.progress());
        for (action, chosen) in self.actions.values_mut().iter_mut().zip(&self.chosen) {
            *action = (chosen + std * self.exploration.normal()).clamp(-1.0, 1.0) as f32;
        }
        Ok(())
    }

    /// Trains on the batch that was drawn last. `noise` is standard normal.
    pub fn update_critics(
        &mut self,
        noise: &Matrix,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let (rows, progress) = (self.config.batch_size, collector.progress());
        let cut = self.online.critics.0.cut(rows);
        let gradients = self.replay.gradients(collector, cut, |batch, rows| {
            self.critic_losses(batch, noise.try_rows(rows)?)
        })?;
        let loss =
            self.critic_learner.update(&mut self.online.critics, &gradients, progress, metrics)?;
        let reports = gradients.reports.iter();
        self.replay.update_priorities(reports.clone().flat_map(|report| &report.td_errors))?;

        metrics.record("losses/qf_loss", loss / 2.0);
        for (twin, tag) in ["losses/qf1_values", "losses/qf2_values"].into_iter().enumerate() {
            let q_sum: Total = reports.clone().map(|report| &report.q_sums[twin]).sum();
            metrics.record(tag, q_sum / rows as f64);
        }
        Ok(())
    }

    /// The sum of the critics' squared TD errors, against the lower target value of a smoothed action.
    fn critic_losses(
        &self,
        batch: &ReplayBatch,
        noise: Matrix,
    ) -> Result<(Vector<OwnedTape>, Report), Error> {
        let Transitions { observations, actions, next_observations: next, .. } = &batch.transitions;
        let Td3 { target_noise, target_noise_clip: clip, .. } = self.config;
        let noise = (noise * target_noise).clamp(-clip, clip);
        let next_actions = self.target.act(next.features.clone())?.try_add(noise)?.clamp(-1.0, 1.0);
        let [q1, q2] = self.target.values(next.features.clone(), next_actions)?;
        let targets = batch.transitions.targets(q1.try_minimum(q2)?)?;

        let actions = actions.continuous.clone().expect("TD3's actions are continuous");
        let [q1, q2] =
            self.online.values(observations.features.clone().taped(), actions.taped())?;
        let q_sums = [q1.total(), q2.total()];
        let (td1, td2) = (td_loss(q1, &targets, None)?, td_loss(q2, &targets, None)?);
        let td_errors = batch.priority_errors(&[&td1.errors, &td2.errors])?;
        Ok((batch.weigh(td1.losses + td2.losses)?, Report { q_sums, td_errors }))
    }

    /// The deterministic policy gradient, through the first critic.
    pub fn update_actor(
        &mut self,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let (online, reader, progress) =
            (&mut self.online, collector.reader(), collector.progress());
        online.critics.set_frozen(true);
        let cut = online.actor.cut(self.config.batch_size);
        let gradients = loss_gradients(collector.device(), cut, |rows| {
            let features = self.replay.observations(reader, rows)?.features.taped();
            let inputs = features.clone().try_concat_columns(online.act(features)?)?;
            Ok((-value(&online.critics.0, inputs)?, ()))
        });
        online.critics.set_frozen(false);
        let gradients = gradients?;
        let loss = self.actor_learner.update(&mut online.actor, &gradients, progress, metrics)?;
        metrics.record("losses/actor_loss", loss);
        metrics.record("charts/learning_rate", self.actor_learner.learning_rate(progress));
        Ok(())
    }

    pub fn move_targets(&mut self, tau: f64) -> Result<(), Error> {
        self.target.actor.soft_update(&self.online.actor, tau)?;
        Ok(self.target.critics.soft_update(&self.online.critics, tau)?)
    }
}

impl Networks {
    fn act<T: Runs>(&self, features: Matrix<T>) -> Result<Matrix<T>, Error> {
        Ok(self.actor.try_forward(features)?.tanh())
    }

    fn values<T: Runs>(
        &self,
        features: Matrix<T>,
        actions: Matrix<T>,
    ) -> Result<[Vector<T>; 2], Error> {
        let inputs = features.try_concat_columns(actions)?;
        Ok([value(&self.critics.0, inputs.clone())?, value(&self.critics.1, inputs)?])
    }
}

fn value<T: Runs>(critic: &Network, inputs: Matrix<T>) -> Result<Vector<T>, Error> {
    let rows = (inputs.shape().0,);
    Ok(critic.try_forward(inputs)?.try_reshape_like(&rows)?)
}
