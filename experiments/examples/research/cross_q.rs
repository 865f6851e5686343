//! An agent: CrossQ (Bhatt et al., 2024). It is SAC with no target networks, whose critics have
//! batch norm and see the current and the next steps as one batch.

use serde::{Deserialize, Serialize};
use thorndike::agents::losses::{soft_values, td_loss};
use thorndike::agents::network::{BatchNorm, LayerSpec, Linear, Network, NetworkSpec, Relu, mlp};
use thorndike::agents::sac::{Alpha, Exploration, Temperature};
use thorndike::agents::*;
use thorndike::engine::prelude::*;
use thorndike::envs::{Rng, SettingError, State};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct CrossQ {
    pub network: Vec<LayerSpec>,
    pub critic_network: Vec<LayerSpec>,
    pub optimizer: OptimizerConfig,
    pub gamma: f64,
    pub batch_size: usize,
    pub replay: Replay,
    pub learning_starts: u64,
    /// The critics' updates for each of the actor's.
    pub policy_delay: u64,
    pub alpha: Temperature,
}

impl Default for CrossQ {
    fn default() -> Self {
        let norm = LayerSpec::new(BatchNorm::with_momentum(0.01));
        let block = [norm.clone(), LayerSpec::new(Linear(256)), LayerSpec::new(Relu)];
        Self {
            network: mlp(&[256, 256], LayerSpec::new(Relu)),
            critic_network: [&block[..], &block, &[norm]].concat(),
            optimizer: OptimizerConfig::adam(1e-3),
            gamma: 0.99,
            batch_size: 256,
            replay: Replay::Uniform { capacity: 1_000_000 },
            learning_starts: 100,
            policy_delay: 3,
            alpha: Temperature::Auto { initial: 1.0, target_entropy: None },
        }
    }
}

struct CrossQAgent {
    config: CrossQ,
    actor: Network,
    critics: (Network, Network),
    alpha: Alpha,
    actor_learner: Learner,
    critic_learner: Learner,
    cadence: Cadence,
    replay: ReplaySampler,
    exploration: Exploration,
    rng: Rng,
    noise: Upload<f64, (usize, usize)>,
    updates: u64,
}

impl AgentConfig for CrossQ {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        SettingError::check_range("policy_delay", self.policy_delay, 1..)?;
        setup.discount(self.gamma)?;
        let entries = setup.continuous_actions()?;
        let spec = NetworkSpec::new(&self.network, 2 * entries);
        let actor = setup.policy_network("network", spec)?;
        let spec = NetworkSpec::new(&self.critic_network, 1).extra_inputs(entries);
        let mut critic = || setup.network("critic_network", spec.clone());
        let critics = (critic()?, critic()?);
        for (network, copies) in [(&actor, 1), (&critics.0, 2), (&critics.1, 2)] {
            setup.reserve_batch("batch_size", self.batch_size.saturating_mul(copies), network)?;
        }
        Ok(Box::new(CrossQAgent {
            config: self.clone(),
            alpha: Alpha::new(self.alpha, self.optimizer.lr(), setup)?,
            actor_learner: Learner::new("optimizer", &self.optimizer, None, &actor)?,
            critic_learner: Learner::new("optimizer", &self.optimizer, None, &critics)?,
            actor,
            critics,
            cadence: Cadence::new(self.learning_starts, 1, 1, None, setup)?,
            replay: ReplaySampler::new(&self.replay, 1, setup)?,
            exploration: Exploration::new(self.learning_starts, 0.0, setup)?,
            rng: setup.rng("noise"),
            noise: Upload::default(),
            updates: 0,
        }))
    }
}

impl Agent for CrossQAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let before = collector.progress();
        self.exploration.step(&self.actor, collector)?;
        for _ in self.cadence.due(before, collector).filter(|due| due.update) {
            let batch = self.replay.sample(collector, self.config.batch_size)?;
            self.update(&batch, collector, metrics)?;
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.actor, Greedy::Squashed)?.keeping("log_alpha", &self.alpha)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("actor", &mut self.actor)?;
        state.model("critics", &mut self.critics)?;
        state.learner("actor_learner", &mut self.actor_learner, &self.actor)?;
        state.learner("critic_learner", &mut self.critic_learner, &self.critics)?;
        state.value("rng", &mut self.rng)?;
        state.value("updates", &mut self.updates)?;
        self.alpha.state(state)?;
        self.exploration.state(state)?;
        self.replay.state(state, collector)
    }
}

impl CrossQAgent {
    fn update(
        &mut self,
        batch: &ReplayBatch,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let (device, progress) = (collector.device(), collector.progress());
        let (steps, alpha) = (&batch.transitions, self.alpha.value()?);
        let (now, next) = (&steps.observations.features, &steps.next_observations.features);
        let actions = steps.actions.continuous.clone().expect("the actions are continuous");
        let shape @ (rows, _) = actions.shape();

        // The critics. One pass values both halves, so that they share their batch statistics.
        let noise = self.noise.send_normal(device, shape, &mut self.rng)?;
        let drawn = SquashedGaussian::new(&self.actor.try_forward(next.clone())?, noise)?;
        let next_log_p = drawn.log_probability()?;
        let both = now.clone().concat_columns(actions);
        let both = both.concat_rows(next.clone().concat_columns(drawn.actions));
        let gradients = loss_gradients(device, Cut::from(rows).whole_if(true), |_| {
            let q = twin_values(&self.critics, both.clone().taped())?;
            let q_next = q.each_ref().map(|q| q.detach().rows(rows..2 * rows));
            let targets = steps.targets(soft_values(q_next, &next_log_p, &alpha)?)?;
            let [td1, td2] = q.map(|q| td_loss(q.rows(0..rows), &targets, None));
            let (td1, td2) = (td1?, td2?);
            let errors = batch.priority_errors(&[&td1.errors, &td2.errors])?;
            Ok((batch.weigh((td1.losses + td2.losses) * 0.5)?, errors))
        })?;
        let loss = self.critic_learner.update(&mut self.critics, &gradients, progress, metrics)?;
        self.replay.update_priorities(gradients.reports.iter().flatten())?;
        metrics.record("losses/qf_loss", loss);
        metrics.count_update();
        self.updates += 1;
        if !self.updates.is_multiple_of(self.config.policy_delay) {
            return Ok(());
        }

        // The actor. Frozen critics get no gradients, and use their running statistics.
        let noise = self.noise.send_normal(device, shape, &mut self.rng)?;
        self.critics.set_frozen(true);
        let gradients = loss_gradients(device, self.actor.cut(rows), |piece| {
            let features = now.rows(piece.clone()).taped();
            let outputs = self.actor.try_forward(features.clone())?;
            let drawn = SquashedGaussian::new(&outputs, noise.rows(piece))?;
            let log_p = drawn.log_probability()?;
            let q = twin_values(&self.critics, features.concat_columns(drawn.actions))?;
            Ok((-soft_values(q, &log_p, &alpha)?, log_p.detach().sum()))
        })?;
        self.critics.set_frozen(false);
        let loss = self.actor_learner.update(&mut self.actor, &gradients, progress, metrics)?;
        metrics.record("losses/actor_loss", loss);
        self.alpha.update(&gradients.reports, rows, collector, metrics)
    }
}

fn twin_values(
    (first, second): &(Network, Network),
    inputs: Matrix<OwnedTape>,
) -> Result<[Vector<OwnedTape>; 2], Error> {
    let rows = (inputs.shape().0,);
    let q = [first.try_forward(inputs.clone())?, second.try_forward(inputs)?];
    Ok(q.map(|q| q.reshape_like(&rows)))
}
