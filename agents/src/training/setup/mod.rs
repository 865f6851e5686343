//! What an agent is built from.

mod fixed;
mod footprint;
mod goals;
mod memory;
mod networks;
mod plan;

pub(crate) use fixed::FixedSettings;
pub use plan::{NetworkSummary, Plan};

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{GoalParts, Layout, Rng, SettingError, VecEnv};

use crate::budget::Budget;
use crate::error::Result;
use crate::experience::{Capacity, CollectorParts, Encoder, Frames, Moments};
use crate::policy::Start;
use crate::{Collector, TrainerSettings};
use footprint::Footprint;

/// What an agent is built for. A setting is named here as a field of the agent's own config.
#[derive(Debug)]
pub struct Setup {
    device: AnyDevice,
    seed: u64,
    total_steps: u64,
    num_envs: usize,
    pub(crate) encoder: Encoder,
    return_moments: Option<Moments>,
    gamma: f64,
    pub(crate) start_from: Option<Start>,
    action_layout: Arc<Layout>,
    pub(crate) budget: Budget,
    capacity: Capacity,
    pub(crate) fixed: FixedSettings,
    /// The dotted name of the part that is being built, within the agent's settings.
    scope: String,
    pub(crate) warnings: Vec<SettingError>,
    networks: Vec<NetworkSummary>,
    /// How many of those normalise by the statistics of a batch.
    pub(crate) batch_norms: usize,
    footprint: Footprint,
    /// Of the transitions, and of their final observations in the worst case.
    buffer_bytes: [u64; 2],
    /// The most rows in a batch so far. Networks that train on one batch share its observations.
    batch_rows: usize,
    resumes_fine_tuning: bool,
    /// Whether the agent itself has a network beside its policy's.
    has_critic: bool,
    /// If goals are relabelled: the setting that asks for it, and where they are.
    goals: Option<(String, GoalParts)>,
}

impl Setup {
    /// `envs` is one of the `copies` that will run.
    pub(crate) fn new(
        envs: &VecEnv,
        copies: usize,
        settings: &TrainerSettings,
        mut budget: Budget,
    ) -> Result<Self> {
        SettingError::check_range("steps", settings.steps, 1..=1_000_000_000_000_000)?;
        SettingError::check_range("frame_stack", settings.frame_stack, Frames::DEPTHS)?;
        let num_envs = copies.saturating_mul(envs.rows_per_copy());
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
        let encoder = Encoder::new(layout, settings.frame_stack, moments)
            .with_critic_only(&settings.critic_only)?;
        budget.source.clone_from(&settings.memory_source);
        let footprint =
            Footprint::new(&encoder, envs.action_layout(), num_envs, settings, &mut budget)?;
        Ok(Self {
            device: settings.open_device()?,
            seed: settings.seed,
            total_steps: settings.steps,
            num_envs,
            fixed: FixedSettings::new(envs, copies, settings),
            encoder,
            return_moments,
            gamma: 0.99,
            start_from,
            action_layout: envs.action_layout().clone(),
            budget,
            capacity: Capacity { initial: 1, most: 1, affordable: 1 },
            scope: String::new(),
            batch_norms: 0,
            has_critic: false,
            goals: None,
            warnings: Vec::new(),
            networks: Vec::new(),
            footprint,
            buffer_bytes: [0; 2],
            batch_rows: 0,
            resumes_fine_tuning: settings.resumes_fine_tuning,
        })
    }

    pub(crate) fn into_collector(self, envs: VecEnv) -> Result<Collector> {
        let parts = CollectorParts {
            capacity: self.checked_capacity()?,
            device: self.device,
            encoder: self.encoder,
            return_moments: self.return_moments,
            has_moments: self.start_from.is_some(),
            gamma: self.gamma,
            total_steps: self.total_steps,
            goals: self.goals.map(|goals| goals.1),
        };
        Collector::new(envs, parts)
    }

    /// Builds a part whose settings are in the field `parent`. Its errors, warnings and networks are
    /// named within that field, and its random streams are its own.
    pub fn within<T>(
        &mut self,
        parent: &str,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let inner = self.scoped(parent);
        let outer = std::mem::replace(&mut self.scope, inner);
        let built = build(self);
        self.scope = outer;
        built.map_err(|error| error.within(parent))
    }

    fn scoped(&self, name: &str) -> String {
        crate::state::join(&self.scope, name)
    }

    /// Where the agent's tensors live.
    pub fn device(&self) -> &AnyDevice {
        &self.device
    }

    /// The number of envs that step together. In games, each seat that learns counts as one.
    pub fn num_envs(&self) -> usize {
        self.num_envs
    }

    /// The env steps that the run is to take.
    pub fn total_steps(&self) -> u64 {
        self.total_steps
    }

    /// One frame of one env's observations.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.encoder.layout()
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
    #[doc(alias = "gamma")]
    pub fn discount(&mut self, gamma: f64) -> Result<()> {
        self.gamma = gamma;
        Ok(SettingError::check_range("gamma", gamma, 0.0..=1.0)?)
    }

    /// The run's random numbers for one purpose, such as `"acting"`.
    #[doc(alias = "seed", alias = "generator")]
    pub fn rng(&self, purpose: &str) -> Rng {
        Rng::stream(self.seed, &self.scoped(purpose), 0)
    }

    /// Tells the user about a setting that is allowed but will not do what they may expect.
    pub fn warn(&mut self, setting: &str, problem: impl std::fmt::Display) {
        self.warnings.push(SettingError::new(self.scoped(setting), problem));
    }

    /// Declares that state which was saved with another `value` of this setting cannot be loaded.
    /// Such a load is then refused by the setting's name.
    pub fn cannot_change(&mut self, setting: &str, value: impl std::fmt::Display) {
        self.fixed.add(format!("agent.{}", self.scoped(setting)), value);
    }
}
