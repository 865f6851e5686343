//! Privileged observations, for an asymmetric actor-critic: parts that only critics see.

use std::ops::Range;
use std::sync::Arc;

use thorndike_envs::{Batch, Entry, Layout, Leaf, SettingError, Space};

use super::{Encoder, Features, Moments, Selection};

#[derive(Debug)]
pub(super) struct CriticOnly {
    names: Vec<String>,
    /// The observation without those parts.
    policy_layout: Arc<Layout>,
    /// For each leaf of that layout, its position in the whole one.
    policy_leaves: Vec<usize>,
}

/// Whether the dotted `path` is `name`, or a part of it.
fn is_within(name: &str, path: &str) -> bool {
    path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// `space`, which is at `path`, without the parts that have these names.
fn without(space: &Space, path: &str, names: &[String]) -> Option<Space> {
    let Space::Dict(parts) = space else {
        return (!names.iter().any(|name| is_within(name, path))).then(|| space.clone());
    };
    let dot = if path.is_empty() { "" } else { "." };
    let parts = parts.iter().filter_map(|(key, part)| {
        Some((key.clone(), without(part, &format!("{path}{dot}{key}"), names)?))
    });
    Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty()).map(Space::Dict)
}

fn check_name(name: &str, layout: &Layout) -> Result<(), String> {
    let (space, leaves) = (layout.space(), layout.leaves());
    if !matches!(space, Space::Dict(_)) {
        return Err(format!("the observation is {space}, which has no parts; it must be a `Dict`"));
    }
    let mut named = leaves.iter().filter(|leaf| is_within(name, &leaf.name)).peekable();
    if named.peek().is_none() {
        let parts: Vec<_> = leaves.iter().map(|leaf| &*leaf.name).collect();
        return Err(format!(
            "the observation has no part `{name}`; it has `{}`",
            parts.join("`, `")
        ));
    }
    match named.find(|leaf| matches!(leaf.space, Space::Mask(_))) {
        Some(mask) => Err(format!("`{}` is the action mask, which the policy needs", mask.name)),
        None => Ok(()),
    }
}

impl Encoder {
    /// Hides the parts with these dotted names from [`Self::policy_features`].
    pub fn with_critic_only(mut self, names: &[String]) -> Result<Self, SettingError> {
        const SETTING: &str = "critic_only";
        if names.is_empty() {
            return Ok(self);
        }
        for (index, name) in names.iter().enumerate() {
            check_name(name, &self.layout)
                .map_err(|problem| SettingError::new(index, problem).within(SETTING))?;
        }
        let has_features = |layout: &Arc<Layout>| Self::new(layout, 1, None).features().len > 0;
        let policy_layout = without(self.layout.space(), "", names)
            .and_then(|space| Layout::of(space).ok())
            .filter(has_features)
            .ok_or_else(|| SettingError::new(SETTING, "it leaves the policy nothing to observe"))?;
        let leaves = self.layout.leaves();
        let is_seen = |&at: &usize| !names.iter().any(|name| is_within(name, &leaves[at].name));
        let policy_leaves = (0..leaves.len()).filter(is_seen).collect();
        let names = names.to_vec();
        self.critic_only = Some(Arc::new(CriticOnly { names, policy_layout, policy_leaves }));
        Ok(self)
    }

    pub fn critic_only(&self) -> &[String] {
        self.critic_only.as_ref().map_or(&[], |it| &it.names)
    }

    pub fn policy_layout(&self) -> &Arc<Layout> {
        self.critic_only.as_ref().map_or(&self.layout, |it| &it.policy_layout)
    }

    /// The features that the policy's network reads, out of this encoder's rows.
    pub fn policy_features(&self) -> Features {
        let all = self.features();
        let Some(critic_only) = &self.critic_only else { return all };
        let mut columns = Vec::<Range<usize>>::new();
        for (_, segment) in all.segments().filter(|it| critic_only.policy_leaves.contains(&it.0)) {
            match columns.last_mut().filter(|last| last.end == segment.start) {
                Some(last) => last.end = segment.end,
                None => columns.push(segment),
            }
        }
        let selection = Some(Arc::new(Selection { columns, row_len: all.len }));
        Features { selection, ..Self::new(&critic_only.policy_layout, self.depth, None).features() }
    }

    /// The encoder whose whole row is [`Self::policy_features`].
    pub fn for_policy(&self) -> Self {
        let boxes = self.policy_leaves().filter(|(leaf, _)| matches!(leaf.space, Space::Box(_)));
        let entries: Vec<_> = boxes.flat_map(|(_, whole)| whole.range.clone()).collect();
        let moments = self.moments.as_ref().map(|moments| {
            let [(_, count), mean, variance] = moments.parts();
            let [mean, variance] =
                [mean, variance].map(|(_, all)| entries.iter().map(|&at| all[at]).collect());
            Moments::from_parts(count[0], mean, variance)
        });
        Self::new(self.policy_layout(), self.depth, moments)
    }

    /// Copies observations of [`Self::policy_layout`] to their places in whole ones.
    pub fn widen(&self, observations: &Batch, whole: &mut Batch) {
        fn copy<T: Entry>(from: &Batch, to: &mut Batch, (source, target): (&Leaf, &Leaf)) {
            for row in 0..from.rows() {
                let values = &from.row(row).all::<T>()[source.range.clone()];
                to.row_mut(row)[target.range.clone()].copy_from_slice(values);
            }
        }
        for leaves in self.policy_leaves() {
            match leaves.0.space {
                Space::Box(_) => copy::<f32>(observations, whole, leaves),
                Space::Image(_) | Space::Mask(_) => copy::<u8>(observations, whole, leaves),
                _ => copy::<u32>(observations, whole, leaves),
            }
        }
    }

    /// Each leaf of the policy's layout, with the same leaf of the whole one.
    fn policy_leaves(&self) -> impl Iterator<Item = (&Leaf, &Leaf)> {
        self.policy_layout().leaves().iter().enumerate().map(|(at, leaf)| {
            let at = self.critic_only.as_ref().map_or(at, |it| it.policy_leaves[at]);
            (leaf, &self.layout.leaves()[at])
        })
    }
}
