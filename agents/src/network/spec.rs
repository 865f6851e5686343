//! The description that a network is built from.

use serde::{Deserialize, Serialize};

use super::LayerSpec;

/// Hidden layers, followed by a linear head.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct NetworkSpec {
    pub(super) layers: Vec<LayerSpec>,
    pub(super) outputs: usize,
    pub(super) extra_inputs: usize,
    pub(super) dueling_actions: Option<usize>,
    pub(super) noisy: bool,
    pub(super) may_remember: bool,
    /// A gain for each output. It only affects initialisation, so a stored policy has no need of it.
    #[serde(skip)]
    pub(super) orthogonal: Option<Vec<f64>>,
}

impl NetworkSpec {
    /// These hidden layers, and a head of `outputs` numbers.
    pub fn new(layers: &[LayerSpec], outputs: usize) -> Self {
        let layers = layers.to_vec();
        Self {
            layers,
            outputs,
            extra_inputs: 0,
            dueling_actions: None,
            noisy: false,
            may_remember: false,
            orthogonal: None,
        }
    }

    /// Why weights that were trained in this network would mean something else in `new`.
    pub(crate) fn difference(&self, new: &Self) -> Option<String> {
        let [old_layers, new_layers] = [self, new].map(|spec| format!("{:?}", spec.layers));
        let differences = [
            (
                old_layers != new_layers,
                format!("its layers are {old_layers}, and the agent's are {new_layers}"),
            ),
            (self.noisy != new.noisy, format!("it needs `noisy: {}`", self.noisy)),
            (
                self.dueling_actions != new.dueling_actions,
                format!("it needs `dueling: {}`", self.dueling_actions.is_some()),
            ),
            (
                self.outputs != new.outputs,
                format!(
                    "it has {} outputs, and the agent has {}; `shared` adds one",
                    self.outputs, new.outputs
                ),
            ),
        ];
        differences.into_iter().find_map(|(differs, problem)| differs.then_some(problem))
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs
    }

    /// Whether it maps an observation alone to one number.
    pub(crate) fn is_state_value(&self) -> bool {
        self.outputs == 1 && self.extra_inputs == 0
    }

    /// Reads this many more numbers after the observation's features, as a critic reads an action.
    pub fn extra_inputs(self, extra_inputs: usize) -> Self {
        Self { extra_inputs, ..self }
    }

    /// Makes each run of `actions` outputs a shared value plus advantages whose mean is zero.
    pub fn dueling(self, actions: Option<usize>) -> Self {
        Self { dueling_actions: actions, ..self }
    }

    /// Gives every fully connected layer learned noise, which [`Network::set_noise`](super::Network::set_noise) draws.
    pub fn noisy(self, noisy: bool) -> Self {
        Self { noisy, ..self }
    }

    /// Allows recurrent layers. The agent must then carry the hidden state from step to step.
    #[doc(alias = "recurrent")]
    pub fn may_remember(self) -> Self {
        Self { may_remember: true, ..self }
    }

    /// Starts with zero biases and orthogonal weights: of gain √2 in the hidden layers, and of
    /// `head_gains[i]` for output `i`.
    pub fn orthogonal(self, head_gains: Vec<f64>) -> Self {
        Self { orthogonal: Some(head_gains), ..self }
    }
}
