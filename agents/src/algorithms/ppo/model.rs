//! PPO's networks, seen as one function from observations to action outputs and values.

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, SettingError};

use super::Ppo;
use crate::network::{Network, NetworkSpec, Runs};
use crate::{
    Collector, Distribution, Error, Greedy, HiddenState, Matrix, Observations, Policy, Sampler,
    Setup, Vector,
};

/// Small action outputs start the policy near uniform.
const ACTION_GAIN: f64 = 0.01;
const VALUE_GAIN: f64 = 1.0;
/// Acting is shared among threads from this many rows times parameters.
const WORK_WORTH_SHARING: usize = 1 << 21;
/// Larger networks do not fit a core's cache, and gain more from sharing each product among threads.
const MOST_PARAMETERS_APART: usize = 1 << 18;

/// PPO's actor and critic, either of which may be recurrent. The hidden state is the actor's, and
/// then the critic's.
#[derive(Debug)]
pub struct ActorCritic {
    /// The network, and the distribution that its outputs are the parameters of.
    pub(super) actor: (Network, Distribution),
    pub(super) critic: Option<Network>,
    parameters: usize,
    device: AnyDevice,
}

/// What [`ActorCritic::act`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// Of each env's action.
    pub log_probabilities: &'a [f64],
    /// The hidden state after the step, if the model is recurrent.
    pub hidden: Option<Matrix>,
}

/// What [`ActorCritic::predict`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prediction {
    /// For [`Distribution::likelihood`].
    pub outputs: Matrix<OwnedTape>,
    /// The value of each row.
    pub values: Vector<OwnedTape>,
}

impl ActorCritic {
    /// Of the settings, it reads `network`, `critic_network`, `shared`, `initial_std` and `batch_size`.
    pub fn new(config: &Ppo, setup: &mut Setup) -> Result<Self, Error> {
        SettingError::check_positive("initial_std", config.initial_std)?;
        if setup.action_layout().width::<f32>() > 0 {
            setup.cannot_change("initial_std", config.initial_std);
        } else if config.initial_std != Ppo::default().initial_std {
            setup.warn("initial_std", "has no effect, since no action is continuous");
        }
        setup.cannot_change("shared", config.shared);
        let mut distribution =
            Distribution::new(setup.action_layout(), config.initial_std, setup.device())?;
        let spec = |layers, gains: Vec<f64>| {
            NetworkSpec::new(layers, gains.len()).may_remember().orthogonal(gains)
        };
        setup.reserve("", &[distribution.inputs(), size_of::<f64>()])?;
        let mut gains = vec![ACTION_GAIN; distribution.inputs()];
        gains.extend(config.shared.then_some(VALUE_GAIN));
        let actor = setup.policy_network("network", spec(&config.network, gains))?;
        if actor.has_dropout() || actor.has_batch_statistics() {
            let problem = "with `Dropout` or `BatchNorm` the actor that is trained is not the one \
                           that acted, so the probability ratio does not start at 1";
            setup.warn("network", problem);
        }
        let field = if config.critic_network.is_some() { "critic_network" } else { "network" };
        let layers = config.critic_network.as_ref().unwrap_or(&config.network);
        let mut critic = (!config.shared)
            .then(|| setup.network(field, spec(layers, vec![VALUE_GAIN])))
            .transpose()?;
        setup.restore("distribution", &mut distribution);
        setup.restore("critic", &mut critic);
        for network in critic.iter().chain([&actor]) {
            setup.reserve_batch("batch_size", config.batch_size, network)?;
        }
        let parameters = actor.num_parameters() + critic.num_parameters();
        Ok(Self {
            actor: (actor, distribution),
            critic,
            parameters,
            device: setup.device().clone(),
        })
    }

    /// The actor's network.
    pub fn actor(&self) -> &Network {
        &self.actor.0
    }

    /// The critic's network. Without one, the value is the actor's last output.
    pub fn critic(&self) -> Option<&Network> {
        self.critic.as_ref()
    }

    /// The distribution over actions.
    pub fn distribution(&self) -> &Distribution {
        &self.actor.1
    }

    /// The numbers in one env's hidden state; 0 if neither network is recurrent.
    pub fn hidden_len(&self) -> usize {
        self.networks().map(Network::memory_len).sum()
    }

    /// Whether either network has a `BatchNorm`.
    pub fn has_batch_statistics(&self) -> bool {
        self.networks().any(Network::has_batch_statistics)
    }

    /// How to share a batch of `rows` among threads when training.
    pub fn cut(&self, rows: usize) -> Cut {
        Cut::new(rows, self.parameters).whole_if(self.has_batch_statistics())
    }

    /// Whether the actor and the critic are best trained as two [branches](Cut::in_branches), by
    /// [`Self::outputs`] and [`Self::values`].
    pub fn trains_apart(&self) -> bool {
        self.critic.is_some() && self.parameters <= MOST_PARAMETERS_APART && !self.device.is_gpu()
    }

    /// Draws an action for each env.
    pub fn act<'a>(
        &self,
        observations @ Observations { features, .. }: &Observations,
        hidden: Option<&HiddenState>,
        sampler: &'a mut Sampler,
        rng: &mut Rng,
        actions: &mut Batch,
    ) -> Result<Step<'a>, Error> {
        let ((actor, distribution), rows) = (&self.actor, features.shape().0);
        if hidden.is_none() && rows * self.parameters >= WORK_WORTH_SHARING && !self.device.is_gpu()
        {
            let actor = |features: Matrix| Ok(actor.try_forward(features)?);
            let log_probabilities = sampler.sample_in_pieces(
                distribution,
                actor,
                observations,
                &self.device,
                rng,
                actions,
            )?;
            return Ok(Step { log_probabilities, hidden: None });
        }
        let (outputs, mut next) = forward(actor, 0, features.clone(), hidden)?;
        if let Some((first, critic)) = next.as_ref().zip(self.critic.as_ref()) {
            let (_, second) = forward(critic, actor.memory_len(), features.clone(), hidden)?;
            next = second.map(|second| first.clone().try_concat_columns(second)).transpose()?;
        }
        let log_probabilities =
            sampler.sample(distribution, &outputs, observations, rng, actions)?;
        Ok(Step { log_probabilities, hidden: next })
    }

    /// The actor's outputs, for [`Distribution::likelihood`].
    pub fn outputs<T: Runs>(
        &self,
        Observations { features, .. }: &Observations,
        hidden: Option<&HiddenState>,
    ) -> Result<Matrix<T>, Error> {
        Ok(forward(&self.actor.0, 0, features.clone().with_tape(), hidden)?.0)
    }

    /// The value of each row.
    pub fn values<T: Runs>(
        &self,
        Observations { features, .. }: &Observations,
        hidden: Option<&HiddenState>,
    ) -> Result<Vector<T>, Error> {
        let (network, offset) = self.value_network();
        Ok(last_column(&forward(network, offset, features.clone().with_tape(), hidden)?.0)?)
    }

    /// Both, with one pass of a network that they share.
    pub fn predict(
        &self,
        observations: &Observations,
        hidden: Option<&HiddenState>,
    ) -> Result<Prediction, Error> {
        let outputs = self.outputs(observations, hidden)?;
        let values = match self.critic {
            Some(_) => self.values(observations, hidden)?,
            None => last_column(&outputs)?,
        };
        Ok(Prediction { outputs, values })
    }

    /// A snapshot of the greedy policy, with the distribution and the critic.
    pub fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        let Self { actor: (actor, distribution), critic, .. } = self;
        let policy =
            Policy::new(collector, actor, Greedy::Mode)?.keeping("distribution", distribution)?;
        match critic {
            Some(critic) => policy.with_critic("critic", critic),
            None => policy.with_value_head(),
        }
    }

    fn networks(&self) -> impl Iterator<Item = &Network> {
        [&self.actor.0].into_iter().chain(&self.critic)
    }

    /// The network whose last output is the value, and where its hidden state starts.
    fn value_network(&self) -> (&Network, usize) {
        let actor = &self.actor.0;
        self.critic.as_ref().map_or((actor, 0), |critic| (critic, actor.memory_len()))
    }
}

/// The outputs and the last hidden state of a network, whose columns of `hidden` start at `offset`.
fn forward<T: Runs>(
    network: &Network,
    offset: usize,
    features: Matrix<T>,
    hidden: Option<&HiddenState>,
) -> Result<(Matrix<T>, Option<Matrix>), Error> {
    let Some(hidden) = hidden else { return Ok((network.try_forward(features)?, None)) };
    let own = hidden.columns(offset..offset + network.memory_len())?;
    let unrolled = network.forward_sequences(features, &own)?;
    Ok((unrolled.outputs, Some(unrolled.memory)))
}

fn last_column<T: Tape>(outputs: &Matrix<T>) -> Result<Vector<T>, thorndike_engine::Error> {
    let (rows, columns) = outputs.shape();
    outputs.try_columns(columns - 1..columns)?.try_reshape_like(&(rows,))
}

impl TensorCollection for ActorCritic {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("actor", &self.actor).field("critic", &self.critic);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("actor", &mut self.actor).field("critic", &mut self.critic);
    }
}
