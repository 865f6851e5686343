//! What a policy gives beside its action.

use std::fmt;
use std::str::FromStr;

use thorndike_engine::{Error as EngineError, prelude::*};

use super::stored::{KEPT, arrays_of};
use super::{Policy, check_finite, for_inference};
use crate::error::{Error, Result};
use crate::experience::actions::{choice_columns, continuous_columns, mean_of};
use crate::network::Network;
use crate::{Greedy, Matrix, Observations};

/// The action value of a masked choice: finite, and below any other.
pub(super) const ILLEGAL: f64 = -1e30f32 as f64;

/// Numbers that a [`Player`](super::Player) or an ONNX model can give beside each action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// The probability of each choice of each discrete action, in order. It is 0 if masked.
    Probabilities,
    /// The critic's state value `V(s)`, on the scale of the rewards that it was trained on.
    Value,
    /// `Q(s, a)` for each discrete action: with quantiles, their mean. It is -1e30 if masked.
    QValues,
}

impl Output {
    const ALL: [Self; 3] = [Self::Probabilities, Self::Value, Self::QValues];

    /// Its name in an ONNX model and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probabilities => "probabilities",
            Self::Value => "value",
            Self::QValues => "q_values",
        }
    }

    fn list(outputs: &[Self]) -> String {
        outputs.iter().map(|output| format!("`{output}`")).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Output {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|output| output.name() == name).ok_or_else(|| {
            Error::Other(format!("unknown output `{name}`; allowed: {}", Self::list(&Self::ALL)))
        })
    }
}

/// Where [`Output::Value`] comes from.
#[derive(Clone, Debug)]
pub(super) enum StateValue {
    LastOutput,
    /// Its arrays are stored as those of a part that is kept under `name`.
    Critic {
        name: String,
        network: Box<Network>,
    },
}

impl Policy {
    /// Gives the policy [`Output::Value`], from a critic that maps an observation to one number.
    /// The critic is also stored for fine-tuning, as by [`Self::keeping`].
    pub fn with_critic(mut self, name: &str, critic: &Network) -> Result<Self> {
        check_finite(&arrays_of(&format!("{KEPT}{name}"), critic, self.device.precision())?)?;
        let network = Box::new(for_inference(critic)?);
        self.value = Some(StateValue::Critic { name: name.into(), network });
        self.check_value().map(|()| self)
    }

    /// Gives the policy [`Output::Value`], as the last output of its own network.
    pub fn with_value_head(mut self) -> Result<Self> {
        self.value = Some(StateValue::LastOutput);
        self.check_value().map(|()| self)
    }

    pub(super) fn check_value(&self) -> Result<()> {
        let for_actions = continuous_columns(&self.action_layout).end;
        let problem = match &self.value {
            Some(StateValue::LastOutput) if self.network.spec().outputs() <= for_actions => {
                "its network has no output for a value after those for the actions"
            }
            Some(StateValue::Critic { network, .. }) if !network.spec().is_state_value() => {
                "its critic must map an observation alone to one number"
            }
            _ => return Ok(()),
        };
        Err(Error::Other(format!("the policy cannot give a value: {problem}")))
    }

    /// What it can give beside its action.
    pub fn outputs(&self) -> Vec<Output> {
        Output::ALL.into_iter().filter(|&output| self.lack_of(output).is_none()).collect()
    }

    /// Why it does not have `output`, if it does not.
    fn lack_of(&self, output: Output) -> Option<&'static str> {
        let has_choices = !self.action_layout.discrete_sizes().is_empty();
        match (output, self.greedy) {
            (Output::Value, _) if self.value.is_some() => None,
            (Output::Value, Greedy::Mode) => Some(
                "its agent gave it no critic, or it is a file of version 0.1.0 apart from its run",
            ),
            (Output::Value, _) => Some("its agent learns no state value"),
            (Output::Probabilities, Greedy::Values(_)) => Some("it acts on action values"),
            (Output::Probabilities, _) if has_choices => None,
            (Output::Probabilities, _) => Some("its actions are continuous"),
            (Output::QValues, Greedy::Values(_)) if has_choices => None,
            (Output::QValues, _) => Some("it does not act on action values"),
        }
    }

    pub(super) fn check_output(&self, output: Output) -> Result<()> {
        let Some(reason) = self.lack_of(output) else { return Ok(()) };
        let others = match &self.outputs()[..] {
            [] => "it gives only actions".into(),
            outputs => format!("it has {}", Output::list(outputs)),
        };
        Err(Error::Other(format!("the policy has no `{output}`: {reason}; {others}")))
    }

    /// Refuses a value that needs the parts that only critics see. `lack` says why they are missing.
    pub(super) fn check_value_without_critic_only(&self, lack: &str) -> Result<()> {
        let parts = self.encoder.critic_only();
        if parts.is_empty() || self.critic().is_none() {
            return Ok(());
        }
        let parts = parts.join("`, `");
        Err(Error::Other(format!("`value` needs the `critic_only` parts `{parts}`, {lack}")))
    }

    pub(super) fn critic(&self) -> Option<&Network> {
        match &self.value {
            Some(StateValue::Critic { network, .. }) => Some(network),
            _ => None,
        }
    }

    /// `output` from the outputs of the network that it comes from.
    pub(super) fn read_output(
        &self,
        output: Output,
        outputs: &Matrix,
        observations: &Observations,
    ) -> Result<Matrix, EngineError> {
        let scores = || {
            let quantiles = if let Greedy::Values(count) = self.greedy { count } else { 1 };
            let choices = continuous_columns(&self.action_layout).start;
            observations.masked(mean_of(outputs.clone(), quantiles)?.try_columns(0..choices)?)
        };
        match output {
            Output::Value => outputs.try_columns(outputs.shape().1 - 1..outputs.shape().1),
            Output::QValues => scores(),
            Output::Probabilities => {
                let logits = scores()?;
                let parts = choice_columns(&self.action_layout)
                    .map(|columns| logits.try_columns(columns)?.try_softmax::<Axis<1>>());
                Matrix::try_concat_all_columns(&parts.collect::<Result<Vec<_>, _>>()?)
            }
        }
    }
}
