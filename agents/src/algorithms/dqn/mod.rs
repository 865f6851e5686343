//! Deep Q-learning (Mnih et al., 2015). Rainbow's extensions are settings, and they combine.

mod config;

pub use config::{Dqn, Loss};

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, State};

use crate::losses::{greedy_actions, quantile_huber_loss, select_atoms, target_atoms, td_loss};
use crate::network::{Network, NetworkSpec};
use crate::{
    Agent, AgentConfig, AgentState, Cadence, Collector, Error, Greedy, Learner, Metrics, Policy,
    ReplayBatch, ReplaySampler, Setup, Vector,
};

pub(crate) struct DqnAgent {
    config: Dqn,
    pub online: Network,
    pub target: Network,
    learner: Learner,
    cadence: Cadence,
    pub replay: ReplaySampler,
    exploration: Rng,
    /// For noisy layers.
    noise: Rng,
    /// The quantiles of each action's return or, without `quantiles`, 1 for its mean.
    atoms: usize,
    /// The probability of each quantile.
    levels: Vector,
    actions: Batch,
    greedy_actions: Vec<u32>,
}

/// What a piece of a batch gives beside its losses.
struct Report {
    q_sum: Total,
    td_errors: Vec<f64>,
}

impl AgentConfig for Dqn {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        Ok(Box::new(DqnAgent::new(self, setup)?))
    }
}

impl DqnAgent {
    pub fn new(config: &Dqn, setup: &mut Setup) -> Result<Self, Error> {
        let actions = setup.discrete_actions()?;
        setup.discount(config.gamma)?;
        config.check(setup)?;
        let Dqn { learning_starts, train_every, gradient_steps, batch_size, .. } = *config;
        let cadence = Cadence::new(
            learning_starts,
            train_every,
            gradient_steps,
            Some(&config.target),
            setup,
        )?;

        let atoms = config.quantiles.unwrap_or(1);
        let spec = NetworkSpec::new(&config.network, atoms * actions).noisy(config.noisy);
        let online =
            setup.policy_network("network", spec.dueling(config.dueling.then_some(actions)))?;
        setup.reserve_batch("batch_size", batch_size, &online)?;
        // Each pair of quantiles has an error, and a dozen numbers that follow from it.
        setup.reserve("quantiles", &[batch_size / 64, atoms, atoms, 16])?;
        setup.reserve_worst_case(&[batch_size, atoms, atoms, 100]);
        let levels: Vec<_> = (0..atoms).map(|atom| (atom as f64 + 0.5) / atoms as f64).collect();
        Ok(Self {
            config: config.clone(),
            target: online.clone(),
            learner: Learner::new("optimizer", &config.optimizer, config.max_grad_norm, &online)?
                .logging_grad_norm("charts/grad_norm"),
            online,
            cadence,
            replay: ReplaySampler::new(&config.replay, config.n_step, setup)?,
            exploration: setup.rng("acting"),
            noise: setup.rng("noise"),
            atoms,
            levels: setup.device().try_tensor_from_slice(&levels, (atoms,))?,
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
            greedy_actions: vec![0; setup.num_envs()],
        })
    }
}

impl Agent for DqnAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let before = collector.progress();
        let epsilon = self.config.epsilon.at(before);
        self.choose_actions(collector, epsilon)?;
        collector.step(&self.actions)?;
        metrics.record("charts/epsilon", epsilon);

        for due in self.cadence.due(before, collector) {
            if due.update {
                self.replay.draw(collector, self.config.batch_size)?;
                self.update(collector, metrics)?;
            }
            if let Some(tau) = due.tau {
                self.target.soft_update(&self.online, tau)?;
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.online, Greedy::Values(self.atoms))
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("online", &mut self.online)?;
        state.model("target", &mut self.target)?;
        state.learner("learner", &mut self.learner, &self.online)?;
        state.value("exploration", &mut self.exploration)?;
        state.value("noise", &mut self.noise)?;
        self.replay.state(state, collector)
    }
}

impl DqnAgent {
    /// Epsilon-greedy. The network runs only if some env is not exploring.
    fn choose_actions(&mut self, collector: &mut Collector, epsilon: f64) -> Result<(), Error> {
        let mut has_run = false;
        for env in 0..collector.num_envs() {
            if self.exploration.chance(epsilon) {
                collector.randomize(&mut self.actions, env, &mut self.exploration);
                continue;
            }
            if !std::mem::replace(&mut has_run, true) {
                self.online.set_noise(Some(&mut self.noise))?;
                let observations = collector.observations()?;
                let q = self.online.try_forward(observations.features.clone())?;
                greedy_actions(q, self.atoms, &observations)?
                    .try_copy_to(&mut self.greedy_actions)?;
            }
            self.actions.values_mut()[env] = self.greedy_actions[env];
        }
        Ok(())
    }

    /// Trains on the batch that was drawn last.
    pub fn update(&mut self, collector: &Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let (progress, rows) = (collector.progress(), self.config.batch_size);
        self.online.set_noise(Some(&mut self.noise))?;
        self.target.set_noise(Some(&mut self.noise))?;
        let gradients = self
            .replay
            .gradients(collector, self.online.cut(rows), |batch, _| self.losses(batch))?;
        let loss = self.learner.update(&mut self.online, &gradients, progress, metrics)?;
        let reports = gradients.reports.iter();
        self.replay.update_priorities(reports.clone().flat_map(|report| &report.td_errors))?;

        metrics.count_update();
        metrics.record("losses/td_loss", loss);
        metrics.record("losses/q_values", reports.map(|it| &it.q_sum).sum::<Total>() / rows as f64);
        metrics.record("charts/learning_rate", self.learner.learning_rate(progress));
        Ok(())
    }

    fn losses(&self, batch: &ReplayBatch) -> Result<(Vector<OwnedTape>, Report), Error> {
        let (steps, atoms) = (&batch.transitions, self.atoms);
        let next = &steps.next_observations;
        let q_next_target = self.target.try_forward(next.features.clone())?;
        let next_actions = if self.config.double {
            let q_next_online = self.online.try_forward(next.features.clone())?;
            greedy_actions(q_next_online, atoms, next)?
        } else {
            greedy_actions(q_next_target.clone(), atoms, next)?
        };
        let targets = target_atoms(steps, select_atoms(q_next_target, atoms, next_actions)?)?;

        let q = self.online.try_forward(steps.observations.features.clone().taped())?;
        let q = select_atoms(q, atoms, steps.actions.discrete[0].clone())?;
        let q_sum = q.total() / atoms as f64;
        let (losses, errors) = if self.config.quantiles.is_some() {
            let losses = quantile_huber_loss(q, targets, &self.levels)?;
            (losses.clone(), losses.detach())
        } else {
            let (rows, huber_delta) =
                (&steps.rewards, (self.config.loss == Loss::Huber).then_some(1.0));
            let td = td_loss(q.reshape_like(rows), &targets.reshape_like(rows), huber_delta)?;
            (td.losses, td.errors)
        };
        Ok((batch.weigh(losses)?, Report { q_sum, td_errors: batch.priority_errors(&[&errors])? }))
    }
}
