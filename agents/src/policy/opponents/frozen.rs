//! A policy that acts for any subset of a batch's seats, each with its own random numbers.

use std::num::NonZeroUsize;
use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::game::Turns;
use thorndike_envs::{Batch, Layout, SettingError, State};

use super::history::History;
use crate::error::Result;
use crate::experience::ObservationUpload;
use crate::experience::actions::{continuous_columns, to_env_scale};
use crate::network::{Memory, Unrolled};
use crate::policy::sampling::Spread;
use crate::policy::stored::KEPT;
use crate::policy::{Policy, SquashedGaussian, StoredArray};
use crate::{Greedy, Matrix, Observations, state};

#[derive(Clone)]
pub(crate) struct Frozen {
    policy: Policy,
    /// `None` if it plays greedily.
    spread: Option<Spread>,
}

impl Frozen {
    /// It drops what acting does not need.
    pub fn new(mut policy: Policy, samples: bool) -> Result<Self> {
        let distribution = format!("{KEPT}distribution");
        policy.kept.retain(|array| array.name.starts_with(&distribution));
        (policy.value, policy.return_moments) = (None, None);
        Ok(Self { spread: samples.then(|| policy.spread().ok()).flatten(), policy })
    }

    /// A copy on the engine's own kernels, where a row's result does not depend on the rest of its
    /// batch, and so not on the number of workers.
    pub fn on_cpu(&self) -> Result<Self> {
        self.with_arrays(self.policy.arrays()?)
    }

    fn with_arrays(&self, arrays: Vec<StoredArray>) -> Result<Self> {
        let cpu = Cpu::default().with_threads(NonZeroUsize::MIN);
        let device = AnyDevice::cpu(cpu, self.policy.device.precision());
        Self::new(Policy::restore(self.policy.spec(), arrays, &device)?, self.spread.is_some())
    }

    /// Saves its numbers, or takes those of a policy of the same form.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        let mut arrays = self.policy.arrays()?;
        for StoredArray { name, precision, values, .. } in &mut arrays {
            if *precision == Precision::F32 {
                let mut singles: Vec<_> = values.iter().map(|&value| value as f32).collect();
                state.array(name, &mut singles)?;
                *values = singles.into_iter().map(f64::from).collect();
            } else {
                state.array(name, values)?;
            }
            state::check_finite(state, name, values)?;
        }
        if state.is_loading() {
            *self = self.with_arrays(arrays)?;
        }
        Ok(())
    }

    pub(super) fn check_fit(
        &self,
        observations: &Arc<Layout>,
        actions: &Arc<Layout>,
    ) -> Result<(), SettingError> {
        let own = [self.policy.training_observation_layout(), self.policy.action_layout()];
        let (what, own, found) = match (own[0].has_the_form_of(observations), own[1] == actions) {
            (true, true) => return Ok(()),
            (false, _) => ("observations", own[0], observations),
            (true, false) => ("actions", own[1], actions),
        };
        let [own, found] = [own, found].map(|layout| layout.space().to_string());
        let limits = if own == found { " with other limits or types" } else { "" };
        let problem = format!(
            "it does not fit the game: its {what} are {own}, and the game's are {found}{limits}"
        );
        Err(SettingError::new("", problem))
    }

    /// Writes the actions of `rows`.
    pub(super) fn act(
        &self,
        rows: &[usize],
        turns: &mut Turns<'_>,
        histories: &mut [History],
        upload: &mut ObservationUpload,
    ) -> Result<()> {
        let Policy { device, encoder, .. } = &self.policy;
        let (seen, depth) = (turns.observations(), encoder.depth());
        if depth > 1 {
            rows.iter().for_each(|&row| histories[row].push(seen, row, depth));
        }
        let stacks = rows.iter().map(|&row| {
            let history = &histories[row];
            (0..depth).map(move |at| if depth > 1 { history.frame(at) } else { seen.row(row) })
        });
        let observations = upload.send(stacks, encoder, device)?;
        let outputs = self.forward(&observations, rows, histories)?;

        let mut actions = Batch::zeros(self.policy.action_layout(), rows.len());
        let mut scaled = Batch::zeros(actions.layout(), 0);
        let (outputs, greedy) = self.perturbed(outputs, rows, turns)?;
        greedy.choose(outputs, &observations, &mut actions)?;
        let actions = to_env_scale(&actions, &mut scaled);
        for (index, &row) in rows.iter().enumerate() {
            turns.actions_mut().copy_rows(row, actions, index..index + 1);
        }
        Ok(())
    }

    fn forward(
        &self,
        observations: &Observations,
        rows: &[usize],
        histories: &mut [History],
    ) -> Result<Matrix> {
        let Policy { device, network, .. } = &self.policy;
        let (features, len) = (observations.features.clone(), network.memory_len());
        if len == 0 {
            return Ok(network.try_forward(features)?);
        }
        let mut start = Vec::with_capacity(rows.len() * len);
        for &row in rows {
            histories[row].hidden_state.resize(len, 0.0);
            start.extend_from_slice(&histories[row].hidden_state);
        }
        let start = Memory::new(device.try_tensor_from_slice(&start, (rows.len(), len))?, None);
        let Unrolled { outputs, memory } = network.forward_sequences(features, &start)?;
        for (&row, hidden_state) in rows.iter().zip(memory.try_as_vec()?.chunks_exact(len)) {
            histories[row].hidden_state.copy_from_slice(hidden_state);
        }
        Ok(outputs)
    }

    /// Outputs with noise, and the rule that turns them into a sample: the best of logits with
    /// Gumbel noise is a draw from their softmax.
    fn perturbed(
        &self,
        outputs: Matrix,
        rows: &[usize],
        turns: &mut Turns<'_>,
    ) -> Result<(Matrix, Greedy)> {
        let Some(spread) = &self.spread else { return Ok((outputs, self.policy.greedy)) };
        let continuous = continuous_columns(self.policy.action_layout());
        let mut noise = Vec::with_capacity(rows.len() * continuous.end);
        for &row in rows {
            let rng = turns.rng(row);
            for _ in 0..continuous.start {
                noise.push(-libm::log(-libm::log(rng.uniform(f64::EPSILON, 1.0 - f64::EPSILON))));
            }
            noise.extend((0..continuous.len()).map(|entry| match spread {
                Spread::Fixed(log_std) => libm::exp(log_std[entry]) * rng.normal(),
                Spread::Squashed => rng.normal(),
            }));
        }
        let noise =
            self.policy.device.try_tensor_from_slice(&noise, (rows.len(), continuous.end))?;
        let perturbed = match spread {
            Spread::Fixed(_) => outputs.try_columns(0..continuous.end)?.try_add(noise)?,
            Spread::Squashed => SquashedGaussian::new(&outputs, noise)?.actions,
        };
        Ok((perturbed, Greedy::Mode))
    }
}
