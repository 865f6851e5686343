//! Proximal policy optimisation (Schulman et al., 2017), with the clipped objective.

mod config;
mod model;
pub(crate) mod rollout;

pub use config::Ppo;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Batch, Rng, State};

use crate::error::Result;
use crate::tensors::Upload;
use crate::{
    Agent, AgentConfig, AgentState, Collector, Greedy, Learner, Metrics, Policy, Progress, Setup,
    Vector,
};
use model::ActorCritic;
use rollout::{Minibatch, Rollout};

/// The tag of each number that [`PpoAgent::losses`] reports.
const REPORTED: [&str; 5] = [
    "losses/policy_loss",
    "losses/value_loss",
    "losses/entropy",
    "losses/approx_kl",
    "losses/clipfrac",
];
const KL: usize = 3;

pub(crate) struct PpoAgent {
    config: Ppo,
    pub model: ActorCritic,
    learner: Learner,
    /// Without one, `learner` trains the critic too.
    critic_learner: Option<Learner>,
    rollout: Rollout,
    sequence_length: usize,
    exploration: Rng,
    shuffling: Rng,
    /// The scheduled numbers in the loss: the lowest and the highest ratio, and the entropy's weight.
    rates: Upload<f64, (usize,)>,
    actions: Batch,
}

impl AgentConfig for Ppo {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>> {
        Ok(Box::new(PpoAgent::new(self, setup)?))
    }
}

impl Agent for PpoAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()> {
        // Schedules are read at the rollout's start, so that the last one still has a rate above zero.
        let progress = collector.progress();
        self.collect(collector)?;
        self.rollout.finish(
            &self.model,
            collector,
            self.config.gae_lambda,
            self.config.batch_size,
        )?;
        metrics.record("charts/learning_rate", self.learner.learning_rate(progress));
        if let Some(explained) = self.rollout.explained_variance() {
            metrics.record("losses/explained_variance", explained);
        }

        let (envs, length) = (collector.num_envs(), self.sequence_length);
        let starts = (0..self.rollout.len()).step_by(length * envs);
        let mut firsts: Vec<_> = starts.flat_map(|start| start..start + envs).collect();
        firsts.retain(|&first| (0..length).any(|time| !self.rollout.is_idle[first + time * envs]));
        for _ in 0..self.config.epochs {
            self.shuffling.shuffle(&mut firsts);
            for firsts in firsts.chunks(self.config.batch_size / length) {
                let batch = self.rollout.minibatch(
                    firsts,
                    length,
                    self.config.normalize_advantage,
                    collector,
                )?;
                if !self.update(&batch, progress, collector.device(), metrics)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy> {
        let ActorCritic { actor: (actor, distribution), critic, .. } = &self.model;
        Policy::new(collector, actor, Greedy::Mode)?
            .keeping("distribution", distribution)?
            .keeping("critic", critic)
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()> {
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
        self.rollout.state(state, collector)
    }
}

impl PpoAgent {
    pub fn new(config: &Ppo, setup: &mut Setup) -> Result<Self> {
        config.check(setup.num_envs())?;
        setup.discount(config.gamma)?;
        setup.keep_steps("rollout_steps", config.rollout_steps)?;
        if config.initial_std != Ppo::default().initial_std
            && setup.action_layout().width::<f32>() == 0
        {
            setup.warn("initial_std", "has no effect, since no action is continuous");
        }
        let model = ActorCritic::new(config, setup)?;
        // Each step has its hidden state, and from 10 to 20 numbers of bookkeeping.
        let numbers = |each| [config.rollout_steps, setup.num_envs(), each, size_of::<f64>()];
        let hidden = model.memory_len();
        let [certain, possible] = [hidden + 10, 2 * hidden + 10].map(numbers);
        setup.budget.reserve("rollout_steps", &certain)?;
        setup.budget.allow(&possible);
        let learner =
            |field, optimizer, model| Learner::new(field, optimizer, config.max_grad_norm, model);
        let (learner, critic_learner) = match &config.critic_optimizer {
            None => (learner("optimizer", &config.optimizer, &model)?, None),
            Some(optimizer) => (
                learner("optimizer", &config.optimizer, &model.actor)?,
                Some(learner("critic_optimizer", optimizer, &model.critic)?),
            ),
        };
        let sequence_length = config.steps_together(model.memory_len() > 0)?;
        if config.sequence_length.is_none() && (2..8).contains(&sequence_length) {
            let reason = "no larger number divides both `rollout_steps` and `batch_size`";
            setup.warn(
                "sequence_length",
                format!("memory is trained through only {sequence_length} steps: {reason}"),
            );
        }
        Ok(Self {
            config: config.clone(),
            learner,
            critic_learner,
            rollout: Rollout::new(setup.num_envs(), model.memory_len()),
            sequence_length,
            model,
            exploration: setup.rng("acting"),
            shuffling: setup.rng("minibatches"),
            rates: Default::default(),
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        })
    }

    fn collect(&mut self, collector: &mut Collector) -> Result<()> {
        self.rollout.restart();
        for _ in 0..self.config.rollout_steps {
            let observations = collector.observations()?;
            let recall = self.rollout.recall_now(collector.device())?;
            let (outputs, memory) =
                self.model.step(&observations.features, recall.as_ref(), collector.device())?;
            let drawn = self.model.distribution().sample(
                &outputs,
                &observations,
                &mut self.exploration,
                &mut self.actions,
            )?;
            self.rollout.push(drawn, memory, collector.step(&self.actions)?);
        }
        Ok(())
    }

    /// Takes one step, unless the policy has already moved too far. Returns whether it did.
    pub fn update(
        &mut self,
        batch: &Minibatch,
        progress: Progress,
        device: &AnyDevice,
        metrics: &mut Metrics,
    ) -> Result<bool> {
        let rates = self.rates(progress, device)?;
        let rows = batch.returns.shape().0;
        let gradients = match batch.recall {
            None => device.batch_gradients(self.model.cut(rows), |piece| {
                self.losses(&batch.rows(piece)?, &rates)
            })?,
            // Sequences are interleaved, so they cannot be cut by rows: the batch is one piece.
            Some(_) => device.batch_gradients(1, |_| {
                let (losses, sums) = self.losses(batch, &rates)?;
                let losses = batch.weights.iter().fold(losses, |it, weights| it * weights.clone());
                Ok((losses.mean::<Rank0, _>().reshape_like(&(1,)), sums))
            })?,
        };
        let means: [Total; 5] = std::array::from_fn(|i| {
            gradients.reports.iter().map(|sums| &sums[i]).sum::<Total>() / rows as f64
        });
        let has_moved_too_far = match self.config.target_kl {
            Some(target) => means[KL].read()? > 1.5 * target,
            None => false,
        };
        if !has_moved_too_far {
            match &mut self.critic_learner {
                None => self.learner.update(&mut self.model, &gradients, progress, metrics)?,
                Some(critic_learner) => {
                    critic_learner.update(&mut self.model.critic, &gradients, progress, metrics)?;
                    self.learner.update(&mut self.model.actor, &gradients, progress, metrics)?
                }
            };
            metrics.count_update();
        }
        REPORTED.into_iter().zip(means).for_each(|(tag, mean)| metrics.record(tag, mean));
        Ok(!has_moved_too_far)
    }

    fn rates(&mut self, progress: Progress, device: &AnyDevice) -> Result<Vector> {
        let clip = self.config.clip.at(progress);
        self.rates.values.extend([1.0 - clip, 1.0 + clip, self.config.entropy_coef.at(progress)]);
        self.rates.send(device, (3,))
    }

    /// Each row's loss, and the sum over the rows of each number in [`REPORTED`].
    fn losses(
        &self,
        batch: &Minibatch,
        rates: &Vector,
    ) -> Result<(Vector<OwnedTape>, [Total; 5]), EngineError> {
        let features = batch.observations.features.clone().taped();
        let (outputs, values) = self.model.outputs_and_values(features, batch.recall.as_ref())?;
        let likelihood =
            self.model.distribution().likelihood(&outputs, &batch.observations, &batch.actions)?;
        let [lowest_ratio, highest_ratio, entropy_coef] = [0, 1, 2]
            .map(|at| rates.rows(at..at + 1).reshape_like(&()).broadcast_like(&batch.returns));

        let log_ratio = likelihood.log_probability - batch.log_probabilities.clone();
        let ratio = log_ratio.clone().exp();
        let clipped = ratio.clone().maximum(lowest_ratio).minimum(highest_ratio);
        // Where nothing is clipped the two terms tie, and each passes on half of the gradient.
        let gain = (ratio.clone() * batch.advantages.clone())
            .minimum(clipped.clone() * batch.advantages.clone());

        let values = match self.config.value_clip {
            Some(limit) => {
                (values - batch.values.clone()).clamp(-limit, limit) + batch.values.clone()
            }
            None => values,
        };
        let value_losses = (values - batch.returns.clone()).square();

        let divergence = ratio.total() - ratio.shape().0 as f64 - log_ratio.total();
        let clips = ratio.ne(&clipped).total();
        let sums =
            [-gain.total(), value_losses.total(), likelihood.entropy.total(), divergence, clips];
        Ok((value_losses * self.config.value_coef - gain - likelihood.entropy * entropy_coef, sums))
    }
}
