//! Deep Q-learning (Mnih et al., 2015). Rainbow's extensions are settings, and they combine.

mod config;
mod targets;

pub use config::{Dqn, Loss};

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Batch, Rng, SettingError, State};

use crate::error::Result;
use crate::network::{Network, NetworkSpec};
use crate::off_policy::{Cadence, Due, Sample, Sampler};
use crate::{
    Agent, AgentConfig, AgentState, Collector, Greedy, Learner, Metrics, Policy, Setup, Vector,
};
use targets::{atoms_of, best_actions, quantile_losses, target_atoms};

pub(crate) struct DqnAgent {
    config: Dqn,
    pub online: Network,
    pub target: Network,
    learner: Learner,
    cadence: Cadence,
    sampler: Sampler,
    exploration: Rng,
    noise: Rng,
    /// The probability of each quantile. Without quantiles there is one atom, and this is unused.
    levels: Vector,
    actions: Batch,
}

/// What a piece of a batch has to tell beside its losses.
struct Report {
    q_sum: Total,
    errors: Vec<f64>,
}

impl AgentConfig for Dqn {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>> {
        Ok(Box::new(DqnAgent::new(self, setup)?))
    }
}

impl Agent for DqnAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()> {
        let before = collector.progress();
        let epsilon = self.config.epsilon.at(before);
        self.choose_actions(collector, epsilon)?;
        collector.step(&self.actions)?;
        metrics.record("charts/epsilon", epsilon);

        for due in self.cadence.due(before.steps, collector.progress().steps) {
            match due {
                Due::Update if !collector.has_transitions() => {}
                Due::Update => {
                    let sample = self.sampler.draw(collector, self.config.batch_size)?;
                    self.update(&sample, collector, metrics)?;
                }
                Due::Sync(tau) => self.target.soft_update(&self.online, tau)?,
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy> {
        Policy::new(collector, &self.online, Greedy::Values(self.atoms()))
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state.model("online", &mut self.online)?;
        state.model("target", &mut self.target)?;
        state.learner("learner", &mut self.learner, &self.online)?;
        state.value("exploration", &mut self.exploration)?;
        state.value("noise", &mut self.noise)?;
        self.sampler.state(state, collector)
    }
}

impl DqnAgent {
    pub fn new(config: &Dqn, setup: &mut Setup) -> Result<Self> {
        let actions = setup.discrete_actions()?;
        setup.discount(config.gamma)?;
        config.epsilon.check("epsilon", 0.0..=1.0)?;
        let atoms = config.quantiles.unwrap_or(1);
        SettingError::check_range("quantiles", atoms, 1..=1000)?;
        if config.quantiles.is_some() && config.loss == Loss::Mse {
            return Err(SettingError::new(
                "loss",
                "`quantiles` needs `Huber`: a squared error does not learn quantiles",
            )
            .into());
        }
        let Dqn { learning_starts, train_every, gradient_steps, .. } = *config;
        let cadence =
            Cadence { learning_starts, train_every, gradient_steps, target: config.target.clone() };
        cadence.check(setup)?;

        let spec = NetworkSpec::new(&config.network, atoms * actions).noisy(config.noisy);
        let online =
            setup.policy_network("network", spec.dueling(config.dueling.then_some(actions)))?;
        setup.reserve_batch("batch_size", config.batch_size, &online)?;
        // Each pair of quantiles has an error, and a dozen numbers that follow from it.
        setup.budget.reserve("quantiles", &[config.batch_size / 64, atoms, atoms, 16])?;
        setup.budget.allow(&[config.batch_size, atoms, atoms, 100]);
        let levels: Vec<_> = (0..atoms).map(|atom| (atom as f64 + 0.5) / atoms as f64).collect();
        Ok(Self {
            config: config.clone(),
            target: online.clone(),
            learner: Learner::new("optimizer", &config.optimizer, config.max_grad_norm, &online)?,
            online,
            cadence,
            sampler: Sampler::new(&config.replay, config.n_step, setup)?,
            exploration: setup.rng("acting"),
            noise: setup.rng("noise"),
            levels: setup.device().try_tensor_from_slice(&levels, (atoms,))?,
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        })
    }

    fn atoms(&self) -> usize {
        self.config.quantiles.unwrap_or(1)
    }

    /// Epsilon-greedy. The network runs only if some env is not exploring.
    fn choose_actions(&mut self, collector: &mut Collector, epsilon: f64) -> Result<()> {
        let mut greedy = Vec::new();
        for env in 0..collector.num_envs() {
            if self.exploration.chance(epsilon) {
                collector.randomize(&mut self.actions, env, &mut self.exploration);
                continue;
            }
            if greedy.is_empty() {
                self.online.set_noise(Some(&mut self.noise))?;
                let observations = collector.observations()?;
                let outputs = self.online.try_forward(observations.features.clone())?;
                greedy = best_actions(outputs, self.atoms(), &observations)?.as_vec();
            }
            self.actions.values_mut()[env] = greedy[env];
        }
        Ok(())
    }

    pub fn update(
        &mut self,
        sample: &Sample,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<()> {
        self.online.set_noise(Some(&mut self.noise))?;
        self.target.set_noise(Some(&mut self.noise))?;
        let rows = self.config.batch_size;
        let gradients =
            collector.device().batch_gradients(rows, |piece| self.losses(&sample.rows(piece)?))?;
        let loss =
            self.learner.update(&mut self.online, &gradients, collector.progress(), metrics)?;
        self.sampler
            .reprioritize(gradients.reports.iter().flat_map(|report| &report.errors).copied());

        metrics.count_update();
        metrics.record("losses/td_loss", loss);
        metrics.record(
            "losses/q_values",
            gradients.reports.iter().map(|report| &report.q_sum).sum::<Total>() / rows as f64,
        );
        metrics.record("charts/learning_rate", self.learner.learning_rate(collector.progress()));
        Ok(())
    }

    fn losses(&self, sample: &Sample) -> Result<(Vector<OwnedTape>, Report), EngineError> {
        let (batch, atoms) = (&sample.transitions, self.atoms());
        let next = &batch.next_observations;
        let valued = self.target.try_forward(next.features.clone())?;
        let chooser = if self.config.double {
            self.online.try_forward(next.features.clone())?
        } else {
            valued.clone()
        };
        let targets =
            target_atoms(batch, atoms_of(valued, atoms, best_actions(chooser, atoms, next)?));

        let outputs = self.online.try_forward(batch.observations.features.clone().taped())?;
        let predicted = atoms_of(outputs, atoms, batch.actions.discrete[0].clone());
        let q_sum = predicted.total() / atoms as f64;
        let (losses, errors) = if self.config.quantiles.is_some() {
            let losses = quantile_losses(predicted, targets, &self.levels);
            (losses.clone(), losses)
        } else {
            let errors = (predicted - targets).reshape_like(&batch.rewards);
            let losses = if self.config.loss == Loss::Huber {
                errors.clone().huber(1.0)
            } else {
                errors.clone().square()
            };
            (losses, errors)
        };
        Ok((
            sample.weigh(losses),
            Report { q_sum, errors: sample.wanted_errors(|| errors.as_vec()) },
        ))
    }
}
