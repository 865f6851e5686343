//! PPO's networks, seen as one function from observations to action outputs and values.

use thorndike_engine::{Error as EngineError, prelude::*};

use super::Ppo;
use crate::error::Result;
use crate::network::{Memory, Network, NetworkSpec, Runs};
use crate::{Distribution, Matrix, Setup, Vector};

/// Small action outputs start the policy near uniform.
const ACTION_GAIN: f64 = 0.01;
const VALUE_GAIN: f64 = 1.0;
/// Acting is shared among threads from this many rows times parameters.
const WORK_WORTH_SHARING: usize = 1 << 21;

/// Its memory is the actor's, and then the critic's.
pub(crate) struct ActorCritic {
    pub actor: (Network, Distribution),
    /// Without one, the value is the actor's last output.
    pub critic: Option<Network>,
    parameters: usize,
}

/// Time-major sequences that are being run. For a model without memory, each row is one.
pub(super) struct Recall {
    /// `[sequences, memory]`.
    pub start: Matrix,
    pub continues: Option<Vector>,
}

impl ActorCritic {
    pub fn new(config: &Ppo, setup: &mut Setup) -> Result<Self> {
        let mut distribution =
            Distribution::new(setup.action_layout(), config.initial_std, setup.device())?;
        let spec = |layers, gains: Vec<f64>| {
            NetworkSpec::new(layers, gains.len()).may_remember().orthogonal(gains)
        };
        setup.budget.reserve("", &[distribution.inputs(), size_of::<f64>()])?;
        let mut gains = vec![ACTION_GAIN; distribution.inputs()];
        gains.extend(config.shared.then_some(VALUE_GAIN));
        let actor = setup.policy_network("network", spec(&config.network, gains))?;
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
        Ok(Self { actor: (actor, distribution), critic, parameters })
    }

    pub fn cut(&self, rows: usize) -> Cut {
        Cut::new(rows, self.parameters)
    }

    pub fn distribution(&self) -> &Distribution {
        &self.actor.1
    }

    pub fn memory_len(&self) -> usize {
        self.actor.0.memory_len() + self.critic.as_ref().map_or(0, Network::memory_len)
    }

    /// The action outputs for one step, and the whole memory after it.
    pub(super) fn step(
        &self,
        features: &Matrix,
        recall: Option<&Recall>,
        device: &AnyDevice,
    ) -> Result<(Matrix, Option<Matrix>), EngineError> {
        let rows = features.shape().0;
        if recall.is_none() && rows * self.parameters >= WORK_WORTH_SHARING {
            let act = |piece| self.actor.0.try_forward(features.try_rows(piece)?);
            let pieces = device.map_rows(self.cut(rows), act)?;
            return Ok((concat_rows(&pieces)?, None));
        }
        let (outputs, memory) = self.run(&self.actor.0, 0, features.clone(), recall)?;
        match (memory, &self.critic) {
            (Some(memory), Some(critic)) => {
                let (_, more) = self.run(critic, memory.shape().1, features.clone(), recall)?;
                Ok((outputs, more.map(|more| memory.try_concat_columns(more)).transpose()?))
            }
            (memory, _) => Ok((outputs, memory)),
        }
    }

    pub(super) fn outputs_and_values<T: Runs>(
        &self,
        features: Matrix<T>,
        recall: Option<&Recall>,
    ) -> Result<(Matrix<T>, Vector<T>), EngineError> {
        let (outputs, _) = self.run(&self.actor.0, 0, features.clone(), recall)?;
        let values = if self.critic.is_some() {
            self.values(features, recall)?
        } else {
            last_column(&outputs)?
        };
        Ok((outputs, values))
    }

    pub(super) fn values<T: Runs>(
        &self,
        features: Matrix<T>,
        recall: Option<&Recall>,
    ) -> Result<Vector<T>, EngineError> {
        let actor = &self.actor.0;
        let (network, offset) =
            self.critic.as_ref().map_or((actor, 0), |critic| (critic, actor.memory_len()));
        last_column(&self.run(network, offset, features, recall)?.0)
    }

    /// Runs one of the networks, whose memory starts at `offset`.
    fn run<T: Runs>(
        &self,
        network: &Network,
        offset: usize,
        features: Matrix<T>,
        recall: Option<&Recall>,
    ) -> Result<(Matrix<T>, Option<Matrix>), EngineError> {
        let Some(Recall { start, continues }) = recall else {
            return Ok((network.try_forward(features)?, None));
        };
        let memory = Memory::new(
            start.try_columns(offset..offset + network.memory_len())?,
            continues.clone(),
        );
        network.forward_sequences(features, &memory).map(|ran| (ran.outputs, Some(ran.memory)))
    }
}

/// Joining halves copies each row only log N times. There is at least one piece.
fn concat_rows(pieces: &[Matrix]) -> Result<Matrix, EngineError> {
    match pieces.split_at(pieces.len() / 2) {
        ([], [only]) => Ok(only.clone()),
        (first, second) => concat_rows(first)?.try_concat_rows(concat_rows(second)?),
    }
}

fn last_column<T: Tape>(outputs: &Matrix<T>) -> Result<Vector<T>, EngineError> {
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
