//! Soft actor-critic (Haarnoja et al., 2018), with twin critics and a tuned temperature.

mod config;
mod exploration;
pub(crate) mod squashed;

pub use config::{Sac, Temperature};

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Rng, SettingError, State};

use crate::error::Result;
use crate::network::{Network, NetworkSpec, Runs};
use crate::off_policy::{Cadence, Due, Sample, Sampler};
use crate::tensors::{Single, Upload};
use crate::{
    Agent, AgentConfig, AgentState, Collector, Greedy, Learner, Matrix, Metrics, OptimizerConfig,
    Policy, Setup, Vector,
};
use exploration::Exploration;
use squashed::Squashed;

type Twins = (Network, Network);

pub(crate) struct SacAgent {
    config: Sac,
    pub actor: Network,
    pub critics: Twins,
    pub targets: Twins,
    pub log_alpha: Parameter<Rank0, AnyFloat, AnyDevice>,
    actor_learner: Learner,
    critic_learner: Learner,
    /// With the target entropy, unless the temperature is fixed.
    alpha_learner: Option<(Learner, f64)>,
    cadence: Cadence,
    sampler: Sampler,
    exploration: Exploration,
    update_noise: Rng,
    /// For the critics' targets, and for the actor's loss.
    noise: [Upload<f64, (usize, usize)>; 2],
}

/// What a piece of a batch has to tell beside the critics' losses.
struct CriticReport {
    q_sums: [Total; 2],
    errors: Vec<f64>,
}

impl AgentConfig for Sac {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>> {
        Ok(Box::new(SacAgent::new(self, setup)?))
    }
}

impl Agent for SacAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()> {
        let before = collector.progress().steps;
        self.exploration.step(&self.actor, collector)?;

        for due in self.cadence.due(before, collector.progress().steps) {
            match due {
                Due::Update if !collector.has_transitions() => {}
                Due::Update => {
                    let sample = self.sampler.draw(collector, self.config.batch_size)?;
                    let shape = (self.config.batch_size, collector.action_layout().width::<f32>());
                    let [next, now] = self.noise.each_mut().map(|noise| {
                        noise.values.resize(shape.0 * shape.1, 0.0);
                        self.update_noise.fill_normal(&mut noise.values);
                        noise.send(collector.device(), shape)
                    });
                    self.update(&sample, [&next?, &now?], collector, metrics)?;
                }
                Due::Sync(tau) => self.targets.soft_update(&self.critics, tau)?,
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy> {
        Policy::new(collector, &self.actor, Greedy::Squashed)?
            .keeping("critics", &self.critics)?
            .keeping("log_alpha", &self.log_alpha)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
        state.model("actor", &mut self.actor)?;
        state.model("critics", &mut self.critics)?;
        state.model("targets", &mut self.targets)?;
        state.model("log_alpha", &mut self.log_alpha)?;
        state.learner("actor_learner", &mut self.actor_learner, &self.actor)?;
        state.learner("critic_learner", &mut self.critic_learner, &self.critics)?;
        if let Some((learner, _)) = &mut self.alpha_learner {
            state.learner("alpha_learner", learner, &self.log_alpha)?;
        }
        self.exploration.state(state)?;
        state.value("update_noise", &mut self.update_noise)?;
        self.sampler.state(state, collector)
    }
}

impl SacAgent {
    pub fn new(config: &Sac, setup: &mut Setup) -> Result<Self> {
        let entries = setup.continuous_actions()?;
        setup.discount(config.gamma)?;
        let Sac { learning_starts, train_every, gradient_steps, max_grad_norm, .. } = *config;
        let cadence =
            Cadence { learning_starts, train_every, gradient_steps, target: config.target.clone() };
        cadence.check(setup)?;

        let actor =
            setup.policy_network("network", NetworkSpec::new(&config.network, 2 * entries))?;
        let actor_learner = Learner::new("optimizer", &config.optimizer, max_grad_norm, &actor)?;
        let field = if config.critic_network.is_some() { "critic_network" } else { "network" };
        let spec = NetworkSpec::new(config.critic_network.as_ref().unwrap_or(&config.network), 1)
            .extra_inputs(entries);
        let mut critics = (setup.network(field, spec.clone())?, setup.network(field, spec)?);
        setup.restore("critics", &mut critics);
        for network in [&actor, &critics.0, &critics.1] {
            setup.reserve_batch("batch_size", config.batch_size, network)?;
        }
        let critic_optimizer = config.critic_optimizer.as_ref().unwrap_or(&config.optimizer);

        let (field, alpha, target_entropy) = match config.alpha {
            Temperature::Auto { initial, target_entropy } => {
                ("alpha.initial", initial, target_entropy.or(Some(-(entries as f64))))
            }
            Temperature::Fixed(alpha) => ("alpha", alpha, None),
        };
        SettingError::check_positive(field, alpha)?;
        let mut log_alpha =
            Parameter::try_new(&setup.device().try_tensor_from_slice(&[libm::log(alpha)], ())?)?;
        if target_entropy.is_some() {
            setup.restore("log_alpha", &mut log_alpha);
        }
        let alpha_learner = Learner::new(
            "optimizer",
            &OptimizerConfig::adam(config.optimizer.lr()),
            None,
            &log_alpha,
        )?;
        Ok(Self {
            config: config.clone(),
            critic_learner: Learner::new(
                "critic_optimizer",
                critic_optimizer,
                max_grad_norm,
                &critics,
            )?,
            alpha_learner: Some(alpha_learner).zip(target_entropy),
            targets: critics.clone(),
            actor,
            critics,
            log_alpha,
            actor_learner,
            cadence,
            sampler: Sampler::new(&config.replay, config.n_step, setup)?,
            exploration: Exploration::new(config, setup)?,
            update_noise: setup.rng("noise"),
            noise: Default::default(),
        })
    }

    /// `noise` is for the next actions in the targets, and for the actions that the actor is judged on.
    pub fn update(
        &mut self,
        sample: &Sample,
        noise: [&Matrix; 2],
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<()> {
        let (device, progress, rows) =
            (collector.device(), collector.progress(), self.config.batch_size);
        let alpha = self.log_alpha.try_on_tape::<NoneTape>()?.exp();

        let critic = device.batch_gradients(rows, |piece| {
            self.critic_losses(&sample.rows(piece.clone())?, noise[0].try_rows(piece)?, &alpha)
        })?;
        let loss = self.critic_learner.update(&mut self.critics, &critic, progress, metrics)?;
        metrics.record("losses/qf_loss", loss);
        self.sampler.reprioritize(critic.reports.iter().flat_map(|report| &report.errors).copied());

        self.critics.set_frozen(true);
        let features = &sample.transitions.observations.features;
        let actor = device.batch_gradients(rows, |piece| {
            self.actor_losses(features.try_rows(piece.clone())?, noise[1].try_rows(piece)?, &alpha)
        });
        self.critics.set_frozen(false);
        let actor = actor?;
        let loss = self.actor_learner.update(&mut self.actor, &actor, progress, metrics)?;
        metrics.record("losses/actor_loss", loss);

        let entropy =
            actor.reports.iter().cloned().reduce(|a, b| a + b).expect("a batch has a piece")
                / -(rows as f64);
        if let Some((learner, target_entropy)) = &mut self.alpha_learner {
            let surplus = entropy.clone() - *target_entropy;
            let loss = |_| {
                Ok((
                    (self.log_alpha.try_on_tape::<OwnedTape>()? * surplus.clone())
                        .reshape_like(&(1,)),
                    (),
                ))
            };
            let gradients = device.batch_gradients(1, loss)?;
            let loss = learner.update(&mut self.log_alpha, &gradients, progress, metrics)?;
            metrics.record("losses/alpha_loss", loss);
        }

        metrics.count_update();
        for (twin, tag) in ["losses/qf1_values", "losses/qf2_values"].into_iter().enumerate() {
            metrics.record(
                tag,
                critic.reports.iter().map(|report| &report.q_sums[twin]).sum::<Total>()
                    / rows as f64,
            );
        }
        metrics.record("losses/alpha", alpha.total());
        metrics.record("losses/entropy", entropy.total());
        metrics.record("charts/learning_rate", self.actor_learner.learning_rate(progress));
        Ok(())
    }

    /// The mean of the two critics' squared errors.
    fn critic_losses(
        &self,
        sample: &Sample,
        noise: Matrix,
        alpha: &Single,
    ) -> Result<(Vector<OwnedTape>, CriticReport), EngineError> {
        let batch = &sample.transitions;
        let (next_values, _) = soft_values(
            &self.actor,
            &self.targets,
            batch.next_observations.features.clone(),
            noise,
            alpha,
        )?;
        let targets = batch.targets(next_values)?;

        let actions = batch.actions.continuous.clone().expect("SAC's actions are continuous");
        let q = twin_values(
            &self.critics,
            batch.observations.features.clone().taped(),
            actions.taped(),
        )?;
        let q_sums = q.each_ref().map(Tensor::total);
        let [first, second] = q.map(|q| q - targets.clone());
        let errors = sample.wanted_errors(|| {
            let pairs = first.as_vec().into_iter().zip(second.as_vec());
            pairs.map(|(a, b)| a.abs().midpoint(b.abs())).collect()
        });
        Ok((
            sample.weigh((first.square() + second.square()) * 0.5),
            CriticReport { q_sums, errors },
        ))
    }

    /// Minus each row's soft value, and the sum of the rows' log-probabilities.
    fn actor_losses(
        &self,
        features: Matrix,
        noise: Matrix,
        alpha: &Single,
    ) -> Result<(Vector<OwnedTape>, Single), EngineError> {
        let (values, log_probabilities) =
            soft_values(&self.actor, &self.critics, features.taped(), noise, alpha)?;
        Ok((-values, log_probabilities.detach().sum()))
    }
}

/// `min(Q1, Q2) - alpha * log p` for an action drawn from the actor, and that `log p`.
fn soft_values<T: Runs>(
    actor: &Network,
    critics: &Twins,
    features: Matrix<T>,
    noise: Matrix,
    alpha: &Single,
) -> Result<(Vector<T>, Vector<T>), EngineError> {
    let drawn = Squashed::draw(&actor.try_forward(features.clone())?, noise);
    let log_p = drawn.log_probability();
    let [first, second] = twin_values(critics, features, drawn.actions)?;
    Ok((first.minimum(second) - log_p.clone() * alpha.clone().broadcast_like(&log_p), log_p))
}

fn twin_values<T: Runs>(
    critics: &Twins,
    features: Matrix<T>,
    actions: Matrix<T>,
) -> Result<[Vector<T>; 2], EngineError> {
    let (rows, inputs) = ((features.shape().0,), features.try_concat_columns(actions)?);
    let value = |critic: &Network| critic.try_forward(inputs.clone())?.try_reshape_like(&rows);
    Ok([value(&critics.0)?, value(&critics.1)?])
}
