//! What an agent is, and what it is given to be built from.

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, Rng, SettingError, Space};

use crate::budget::Budget;
use crate::collect::{Buffer, Encoder};
use crate::error::Result;
use crate::network::{Network, NetworkSpec};
use crate::{Collector, Metrics, Policy};

/// A learning algorithm. It owns one iteration; whoever runs it owns stopping, evaluation and logs.
pub trait Agent {
    /// Steps the envs at least once, and learns whatever is due.
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()>;

    /// A snapshot of the greedy policy.
    fn policy(&self, collector: &Collector) -> Result<Policy>;
}

/// The settings of an agent.
pub trait AgentConfig: Send + Sync + 'static {
    /// The agent, or the reason why these settings cannot serve these envs.
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>>;
}

/// What an agent is built for. A setting is named here as a field of the agent's own config.
#[derive(Debug)]
pub struct Setup {
    pub(crate) device: AnyDevice,
    pub(crate) seed: u64,
    pub(crate) total_steps: u64,
    pub(crate) num_envs: usize,
    pub(crate) encoder: Encoder,
    pub(crate) action_layout: Arc<Layout>,
    pub(crate) budget: Budget,
    /// In vector steps.
    pub(crate) kept_steps: usize,
    pub(crate) warnings: Vec<SettingError>,
}

impl Setup {
    /// Where the agent's tensors live.
    pub fn device(&self) -> &AnyDevice {
        &self.device
    }

    /// The number of envs that step together.
    pub fn num_envs(&self) -> usize {
        self.num_envs
    }

    /// The env steps that the run is to take.
    pub fn total_steps(&self) -> u64 {
        self.total_steps
    }

    /// One env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        &self.action_layout
    }

    /// The number of actions, for an agent that can only choose one of several.
    pub fn discrete_actions(&self) -> Result<usize> {
        match self.action_layout.space() {
            Space::Discrete(count) => Ok(*count as usize),
            other => {
                let problem =
                    format!("this agent needs Discrete actions, but the env's are {other}");
                Err(SettingError::new("", problem).into())
            }
        }
    }

    /// The run's random numbers for one purpose, such as `"acting"`.
    pub fn rng(&self, purpose: &str) -> Rng {
        Rng::stream(self.seed, purpose, 0)
    }

    /// Has the collector keep the last `steps` transitions of each env, as `setting` asks.
    /// Otherwise it keeps one.
    pub fn keep_steps(&mut self, setting: &str, steps: usize) -> Result<()> {
        let row_bytes = Buffer::row_bytes(self.encoder.layout(), &self.action_layout);
        self.budget.reserve(setting, &[steps, self.num_envs, row_bytes])?;
        self.kept_steps = self.kept_steps.max(steps);
        Ok(())
    }

    /// Builds a network that reads observations. `field` is the setting that lists its layers.
    pub fn network(&mut self, field: &str, spec: NetworkSpec) -> Result<Network> {
        let network = Network::build(spec, self.encoder.features(), &self.device, &mut self.budget);
        network.map_err(|error| error.within(field))
    }

    /// Checks that `rows` at a time, as `setting` asks, can be trained through `network`.
    pub fn reserve_batch(&mut self, setting: &str, rows: usize, network: &Network) -> Result<()> {
        SettingError::check_range(setting, rows, 1..)?;
        // Each activation has a gradient, and both may be f64.
        Ok(self.budget.reserve(setting, &[rows, network.activations_per_row(), 16])?)
    }

    /// Tells the user about a setting that is allowed but will not do what they may expect.
    pub fn warn(&mut self, setting: &str, problem: impl std::fmt::Display) {
        self.warnings.push(SettingError::new(setting, problem));
    }
}
