//! The settings that must stay as they were for saved state to be loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use thorndike_envs::{Layout, Space, State, VecEnv};

use super::NetworkSummary;
use crate::TrainerSettings;
use crate::error::Result;
use crate::state::changed;

/// The descriptions are stored, so their wording is part of the format of checkpoints.
#[derive(Clone, Debug, Default)]
pub(crate) struct FixedSettings {
    entries: Vec<Entry>,
    networks: usize,
}

#[derive(Clone, Debug)]
struct Entry {
    /// What it is saved under.
    key: String,
    /// What an error calls it.
    setting: String,
    value: String,
}

impl FixedSettings {
    pub fn new(envs: &VecEnv, num_envs: usize, settings: &TrainerSettings) -> Self {
        let mut fixed = Self::default();
        fixed.add("num_envs".into(), num_envs);
        fixed.add("frame_stack".into(), settings.frame_stack);
        fixed.add("normalize.observations".into(), settings.normalize.observations);
        fixed.add("normalize.rewards".into(), settings.normalize.rewards);
        let hidden: BTreeSet<_> = settings.critic_only.iter().map(String::as_str).collect();
        fixed.add("critic_only".into(), format_args!("[{}]", Vec::from_iter(hidden).join(", ")));
        let [observations, actions] = [envs.observation_layout(), envs.action_layout()];
        let spaces = format!("a map from {} to {}", form(observations), form(actions));
        fixed.add("env".into(), spaces);
        if envs.is_game() {
            let seats = envs.rows_per_copy();
            fixed
                .add("self_play".into(), format_args!("such that {seats} of a game's seats learn"));
        }
        fixed
    }

    pub fn add(&mut self, setting: String, value: impl Display) {
        self.entries.push(Entry { key: setting.clone(), setting, value: value.to_string() });
    }

    /// Networks go by their order, since one may take its layers from either of two settings.
    pub fn add_network(&mut self, NetworkSummary { field, layers }: &NetworkSummary) {
        let layers: Vec<_> = layers.iter().map(|it| format!("{}{:?}", it.name, it.shape)).collect();
        let (key, setting) = (format!("network {}", self.networks), format!("agent.{field}"));
        self.entries.push(Entry { key, setting, value: layers.join(" ") });
        self.networks += 1;
    }

    /// Saves them, or compares them with those that were saved. One that was not saved is passed over.
    pub fn state(&self, state: &mut State<'_>) -> Result<()> {
        let mut saved: BTreeMap<_, _> =
            self.entries.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect();
        let own = saved.clone();
        if state.has("fixed_settings") {
            state.value("fixed_settings", &mut saved)?;
        }
        for Entry { key, setting, .. } in &self.entries {
            if let Some(saved) = saved.get(key).filter(|&saved| *saved != own[key]) {
                return Err(changed(setting, &own[key], saved).into());
            }
        }
        Ok(())
    }
}

/// A space's parts and their sizes, without limits.
fn form(layout: &Layout) -> String {
    let parts = layout.leaves().iter().map(|leaf| {
        let colon = if leaf.name.is_empty() { "" } else { ": " };
        match &leaf.space {
            Space::Box(bounds) => format!("{}{colon}Box{:?}", leaf.name, bounds.shape),
            other => format!("{}{colon}{other}", leaf.name),
        }
    });
    format!("({})", parts.collect::<Vec<_>>().join(", "))
}
