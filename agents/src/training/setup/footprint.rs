//! The memory of each part of a run. `benchmarks/memory.py` holds the sums against measured peaks.

use std::num::NonZeroUsize;

use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, SettingError};

use crate::TrainerSettings;
use crate::budget::Budget;
use crate::experience::{Buffer, Encoder};
use crate::network::Network;

/// The program's code, and the buffers of its logs and checkpoints.
const PROGRAM_BYTES: usize = 24 << 20;
/// A compute thread's stack, packed operands and pool of small tensors.
const THREAD_BYTES: usize = 2 << 20;
/// The least that an env takes with its generator, its tally and its snapshot in a checkpoint.
/// A native env takes under twice this.
const ENV_BYTES: usize = 1100;
/// As in the engine's optimisers.
const MOST_REPLICATED_PARAMETERS: usize = 1 << 18;
/// The most envs in an evaluation, unless it asks for more.
const EVALUATION_ENVS: usize = 16;

/// The sizes that every part's memory follows from.
#[derive(Debug)]
pub(crate) struct Footprint {
    num_envs: usize,
    threads: usize,
    /// The length of a network's input.
    features: usize,
    /// Of one number in a tensor.
    number_bytes: usize,
    /// Of one raw frame.
    frame_bytes: usize,
    transition_bytes: usize,
}

impl Footprint {
    /// Counts the program, the envs, and one step's observations on their way to a network.
    pub fn new(
        encoder: &Encoder,
        actions: &Layout,
        num_envs: usize,
        settings: &TrainerSettings,
        budget: &mut Budget,
    ) -> Result<Self, SettingError> {
        let threads = settings.threads.or_else(|| std::thread::available_parallelism().ok());
        let footprint = Self {
            num_envs,
            threads: threads.map_or(1, NonZeroUsize::get),
            features: encoder.features().len,
            number_bytes: if settings.precision == Precision::F32 { 4 } else { 8 },
            frame_bytes: encoder.layout().row_bytes(),
            transition_bytes: Buffer::row_bytes(encoder.layout(), actions),
        };
        let Self { threads, frame_bytes, .. } = footprint;
        budget.allow(&[PROGRAM_BYTES + threads * THREAD_BYTES]);
        // The ring's frames beyond its transitions, and the envs' newest.
        budget.reserve("num_envs", &[num_envs, encoder.depth() + 1, frame_bytes])?;
        budget.reserve("num_envs", &[num_envs, ENV_BYTES])?;
        footprint.upload("num_envs", num_envs, budget)?;
        // Final observations, and the workers' copies of both.
        budget.allow(&[num_envs, 3 * frame_bytes + 4 * actions.row_bytes() + ENV_BYTES]);
        budget.allow(&[EVALUATION_ENVS, encoder.depth() + 4, frame_bytes]);
        budget.allow(&[EVALUATION_ENVS, footprint.features, 4 + footprint.tensor_bytes()]);
        Ok(footprint)
    }

    /// Counts a buffer of `steps` vector steps. Gives the bytes of its transitions, and those of
    /// their final observations if every one is truncated.
    pub fn buffer(
        &self,
        setting: &str,
        steps: usize,
        budget: &mut Budget,
    ) -> Result<[u64; 2], SettingError> {
        budget.reserve(setting, &[steps, self.num_envs, self.transition_bytes])?;
        budget.allow(&[steps, self.num_envs, self.frame_bytes]);
        Ok([self.transition_bytes, self.frame_bytes]
            .map(|row| (steps * self.num_envs * row) as u64))
    }

    /// Of one vector step in the buffer.
    pub fn step_bytes(&self) -> u64 {
        (self.num_envs * self.transition_bytes) as u64
    }

    /// Counts one pass without gradients for each env that trains or evaluates.
    pub fn acting(&self, network: &Network, budget: &mut Budget) {
        let rows = self.num_envs + EVALUATION_ENVS;
        budget.allow(&[rows, network.activations_per_row(), self.tensor_bytes()]);
        budget.allow(&[rows, 2, widest(network), self.tensor_bytes()]);
    }

    /// Counts a batch's observations, before and after its steps.
    pub fn batch(
        &self,
        setting: &str,
        rows: usize,
        budget: &mut Budget,
    ) -> Result<(), SettingError> {
        self.upload(setting, rows, budget)?;
        budget.allow(&[rows, self.features, 4 + self.tensor_bytes()]);
        Ok(())
    }

    /// Counts the activations and gradients of `rows` at a time through `network`.
    pub fn training(
        &self,
        setting: &str,
        rows: usize,
        network: &Network,
        budget: &mut Budget,
    ) -> Result<(), SettingError> {
        let parameters = network.summary().iter().map(|layer| layer.parameters).sum();
        // An agent cuts its batch by its rows alone, or into fewer pieces if its model is small.
        // Sequences may be too few to cut.
        let [most, fewest] =
            [Cut::from(rows), Cut::new(rows, parameters).whole_if(network.memory_len() > 0)]
                .map(|cut| cut.whole_if(network.has_batch_statistics()).pieces());
        budget.reserve(setting, &[rows / most, widest(network), self.number_bytes])?;
        // Each piece keeps its gradients. Activations live only while a thread works on their
        // piece: what layers declare, every layer's output, and the gradients on their way back.
        budget.allow(&[most, parameters, self.tensor_bytes()]);
        if most > 1 {
            // The sum of the halves and, for a small network, replicas of its weights, of three
            // moments and of a target.
            let copies = if parameters <= MOST_REPLICATED_PARAMETERS { 7 } else { 1 };
            budget.allow(&[copies, parameters, self.tensor_bytes()]);
        }
        let at_once = rows.div_ceil(fewest) * self.threads.min(fewest);
        let copies = if network.memory_len() > 0 { 2 } else { 1 };
        budget.allow(&[at_once, copies, network.activations_per_row(), self.number_bytes]);
        for width in output_widths(network).chain([widest(network); 2]) {
            budget.allow(&[at_once, width, self.tensor_bytes()]);
        }
        Ok(())
    }

    /// Features are gathered as f32, and then copied into a tensor.
    fn upload(&self, setting: &str, rows: usize, budget: &mut Budget) -> Result<(), SettingError> {
        budget.allow(&[rows, self.features, self.tensor_bytes() - self.number_bytes]);
        budget.reserve(setting, &[rows, self.features, 4 + self.number_bytes])
    }

    /// Of one number, in a tensor whose size the engine rounds up by as much as a quarter.
    fn tensor_bytes(&self) -> usize {
        self.number_bytes * 5 / 4
    }
}

/// The numbers in one row of each layer's output.
fn output_widths(network: &Network) -> impl Iterator<Item = usize> {
    network.summary().iter().map(|layer| layer.shape.iter().copied().fold(1, usize::saturating_mul))
}

fn widest(network: &Network) -> usize {
    output_widths(network).max().unwrap_or(0)
}
