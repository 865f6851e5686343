//! What an agent is built from.

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, Rng, SettingError, Space, VecEnv};

use crate::TrainerSettings;
use crate::budget::Budget;
use crate::collect::{Encoder, Frames, Moments};
use crate::error::Result;
use crate::footprint::Footprint;
use crate::network::{LayerSummary, Network, NetworkSpec};
use crate::policy::Start;

/// What an agent is built for. A setting is named here as a field of the agent's own config.
#[derive(Debug)]
pub struct Setup {
    pub(crate) device: AnyDevice,
    pub(crate) seed: u64,
    pub(crate) total_steps: u64,
    pub(crate) num_envs: usize,
    pub(crate) encoder: Encoder,
    pub(crate) return_moments: Option<Moments>,
    pub(crate) gamma: f64,
    pub(crate) start_from: Option<Start>,
    pub(crate) action_layout: Arc<Layout>,
    pub(crate) budget: Budget,
    /// In vector steps.
    pub(crate) kept_steps: usize,
    pub(crate) warnings: Vec<SettingError>,
    networks: Vec<NetworkSummary>,
    footprint: Footprint,
    /// Of the transitions, and of their final observations in the worst case.
    buffer_bytes: [u64; 2],
    /// The most rows in a batch so far. Networks that train on one batch share its observations.
    batch_rows: usize,
    resumes_fine_tuning: bool,
}

/// What an agent was built of, and the memory that it will come to need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// One env's observations.
    pub observations: Space,
    /// One env's actions.
    pub actions: Space,
    /// Each network that is trained.
    pub networks: Vec<NetworkSummary>,
    /// The bytes of the replay or the rollout, once it is full.
    pub buffer_bytes: u64,
    /// The most bytes that the process may need, leaving out what an env holds beyond a few numbers.
    pub total_bytes: u64,
    /// The part of `total_bytes` that is needed only if every step is truncated, and so has its
    /// final observation kept.
    pub final_observation_bytes: u64,
    /// The part of `total_bytes` that is certain to be needed.
    pub certain_bytes: u64,
}

/// One network of a [`Plan`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkSummary {
    /// The agent's setting that lists its layers.
    pub field: String,
    /// Those layers, and then its head.
    pub layers: Vec<LayerSummary>,
}

impl Setup {
    /// `envs` is a sample of the `num_envs` that will run.
    pub(crate) fn new(
        envs: &VecEnv,
        num_envs: usize,
        settings: &TrainerSettings,
        mut budget: Budget,
    ) -> Result<Self> {
        SettingError::check_range("steps", settings.steps, 1..=1_000_000_000_000_000)?;
        SettingError::check_range("frame_stack", settings.frame_stack, Frames::DEPTHS)?;
        let (layout, normalize) = (envs.observation_layout(), settings.normalize);
        let start_from = settings
            .start_from
            .as_ref()
            .map(|policy| Start::new(policy, envs, settings.frame_stack, normalize))
            .transpose()?;
        let (moments, return_moments) = match &settings.start_from {
            Some(policy) => (policy.encoder.moments.clone(), policy.return_moments.clone()),
            None => (
                normalize.observations.then(|| Moments::new(layout.width::<f32>())),
                normalize.rewards.then(|| Moments::new(1)),
            ),
        };
        let encoder = Encoder::new(layout, settings.frame_stack, moments);
        budget.source.clone_from(&settings.memory_source);
        let footprint =
            Footprint::new(&encoder, envs.action_layout(), num_envs, settings, &mut budget)?;
        Ok(Self {
            device: settings.open_device()?,
            seed: settings.seed,
            total_steps: settings.steps,
            num_envs,
            encoder,
            return_moments,
            gamma: 0.99,
            start_from,
            action_layout: envs.action_layout().clone(),
            budget,
            kept_steps: 1,
            warnings: Vec::new(),
            networks: Vec::new(),
            footprint,
            buffer_bytes: [0; 2],
            batch_rows: 0,
            resumes_fine_tuning: settings.resumes_fine_tuning,
        })
    }

    pub(crate) fn plan(&self) -> Plan {
        Plan {
            observations: self.encoder.layout().space().clone(),
            actions: self.action_layout.space().clone(),
            networks: self.networks.clone(),
            buffer_bytes: self.buffer_bytes[0],
            total_bytes: self.budget.at_most(),
            final_observation_bytes: self.buffer_bytes[1],
            certain_bytes: self.budget.reserved(),
        }
    }

    /// The envs' threads take address space that no estimate knows of, and a system may refuse to
    /// overcommit. Either would abort the process when the collector is made.
    pub(crate) fn check_buffer_can_be_allocated(&self) -> Result<(), SettingError> {
        let bytes = usize::try_from(self.buffer_bytes[0]).unwrap_or(usize::MAX);
        let mut probe = Vec::<u8>::new();
        let allocated = probe.try_reserve_exact(bytes);
        // The compiler may remove an allocation that nothing uses.
        std::hint::black_box(&probe);
        allocated.map_err(|_| self.budget.refusal_by_the_system(bytes))
    }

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
        match (self.action_layout.discrete_sizes(), self.action_layout.width::<f32>()) {
            (&[count], 0) => Ok(count as usize),
            _ => Err(self.refuse_actions("Discrete actions").into()),
        }
    }

    /// The number of entries in an action, for an agent that needs them continuous and bounded.
    pub fn continuous_actions(&self) -> Result<usize> {
        let layout = &self.action_layout;
        if layout.width::<u32>() > 0 {
            return Err(self.refuse_actions("continuous actions").into());
        }
        if !layout.limits().flatten().all(f32::is_finite) {
            return Err(self.refuse_actions("actions with finite limits").into());
        }
        Ok(layout.width::<f32>())
    }

    fn refuse_actions(&self, needed: &str) -> SettingError {
        let space = self.action_layout.space();
        SettingError::new(
            "",
            format!("this agent needs {needed}, but the env's are {space}; `Ppo` takes any"),
        )
    }

    /// Sets the discount of the collector's returns, from the setting `gamma`. Otherwise it is 0.99.
    pub fn discount(&mut self, gamma: f64) -> Result<()> {
        self.gamma = gamma;
        Ok(SettingError::check_range("gamma", gamma, 0.0..=1.0)?)
    }

    /// The run's random numbers for one purpose, such as `"acting"`.
    pub fn rng(&self, purpose: &str) -> Rng {
        Rng::stream(self.seed, purpose, 0)
    }

    /// Has the collector keep the last `steps` transitions of each env, as `setting` asks.
    /// Otherwise it keeps one.
    pub fn keep_steps(&mut self, setting: &str, steps: usize) -> Result<()> {
        self.kept_steps = self.kept_steps.max(steps);
        let bytes = self.footprint.buffer(setting, steps, &mut self.budget)?;
        self.buffer_bytes = self.buffer_bytes.max(bytes);
        Ok(())
    }

    /// Builds the network that the policy will act with. When fine-tuning, it has the old weights.
    pub fn policy_network(&mut self, field: &str, spec: NetworkSpec) -> Result<Network> {
        let mut network = self.network(field, spec)?;
        self.footprint.acting(&network, &mut self.budget);
        if let Some(start) = &mut self.start_from {
            start.give_weights(&mut network);
        }
        Ok(network)
    }

    /// When fine-tuning, gives `part` the values that [`Policy::keeping`](crate::Policy::keeping)
    /// stored under `name`. If they are missing or do not fit, it warns and leaves `part` as it is.
    pub fn restore(&mut self, name: &str, part: &mut dyn TensorCollection) {
        if self.start_from.as_ref().is_some_and(|start| !start.give_kept(name, part)) {
            self.warn(
                "",
                format!("`start_from` has no {name} of this form, so training begins without"),
            );
        }
    }

    /// Whether the run starts from an earlier policy. A resumed run does not read that policy
    /// again, so [`Agent::state`](crate::Agent::state) must name all that came from it, frozen or not.
    pub fn is_fine_tuning(&self) -> bool {
        self.start_from.is_some() || self.resumes_fine_tuning
    }

    /// Builds any other network that reads observations. `field` is the setting that lists its layers.
    pub fn network(&mut self, field: &str, spec: NetworkSpec) -> Result<Network> {
        let network = Network::build(spec, self.encoder.features(), &self.device, &mut self.budget);
        let network = network.map_err(|error| error.within(field))?;
        self.networks
            .push(NetworkSummary { field: field.into(), layers: network.summary().into() });
        Ok(network)
    }

    /// Checks that `rows` at a time, as `setting` asks, can be trained through `network`.
    pub fn reserve_batch(&mut self, setting: &str, rows: usize, network: &Network) -> Result<()> {
        SettingError::check_range(setting, rows, 1..)?;
        let more_rows = rows.saturating_sub(self.batch_rows);
        self.batch_rows += more_rows;
        self.footprint.batch(setting, more_rows, &mut self.budget)?;
        Ok(self.footprint.training(setting, rows, network, &mut self.budget)?)
    }

    /// Tells the user about a setting that is allowed but will not do what they may expect.
    pub fn warn(&mut self, setting: &str, problem: impl std::fmt::Display) {
        self.warnings.push(SettingError::new(setting, problem));
    }
}
