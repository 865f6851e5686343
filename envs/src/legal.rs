//! Which actions are legal, and drawing one of them at random.

use crate::{Batch, EnvError, Layout, Rng, Row};

/// An observation's [`Space::Mask`](crate::Space::Mask).
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a>(&'a [u8]);

impl<'a> Mask<'a> {
    /// The mask of an observation, if its space has one.
    #[inline]
    pub fn of(observation: Row<'a>) -> Option<Self> {
        let place = observation.layout().mask.clone()?;
        Some(Self(&observation.all()[place]))
    }

    /// Whether each choice of each discrete action is legal.
    pub fn legal(self) -> impl Iterator<Item = bool> + Clone + use<'a> {
        self.0.iter().map(|&flag| flag != 0)
    }

    /// Whether every discrete entry of `action` is legal.
    pub fn allows(self, action: Row<'_>) -> bool {
        self.split(action.layout())
            .zip(action.all::<u32>())
            .all(|(part, &choice)| part.0[choice as usize] != 0)
    }

    /// The mask of each discrete action.
    fn split(self, actions: &Layout) -> impl Iterator<Item = Self> {
        actions
            .discrete_sizes()
            .iter()
            .scan(self.0, |rest, &size| rest.split_off(..size as usize).map(Self))
    }

    /// Refuses spaces whose mask does not fit the actions, or whose actions cannot be taken.
    #[doc(hidden)]
    pub fn check_fit(observations: &Layout, actions: &Layout) -> Result<(), EnvError> {
        if actions.width::<u8>() > 0 {
            return Err(format!(
                "an action cannot be an image or a mask, as in {}",
                actions.space()
            )
            .into());
        }
        let choices: usize = actions.discrete_sizes().iter().map(|&size| size as usize).sum();
        match &observations.mask {
            Some(mask) if mask.len() != choices => Err(format!(
                "Mask({}) does not fit {}, which has {choices} choices",
                mask.len(),
                actions.space()
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// Refuses an observation in which some discrete action has no legal choice.
    #[doc(hidden)]
    #[inline]
    pub fn check_choice(observation: Row<'_>, actions: &Layout) -> Result<(), EnvError> {
        match Mask::of(observation) {
            Some(mask) if !mask.split(actions).all(|part| part.legal().any(|legal| legal)) => {
                Err("the mask leaves no legal action".into())
            }
            _ => Ok(()),
        }
    }
}

impl Batch {
    /// Makes one row a uniformly random action, among those that `observation` allows.
    /// A float without two finite limits is a standard normal, kept within the one it has.
    pub fn randomize(&mut self, row: usize, observation: Row<'_>, rng: &mut Rng) {
        let layout = self.layout().clone();
        let mut masks = Mask::of(observation).map(|mask| mask.split(&layout));
        for (choice, &size) in self.row_mut::<u32>(row).iter_mut().zip(layout.discrete_sizes()) {
            *choice = match masks.as_mut().and_then(Iterator::next) {
                None => rng.below(size as usize) as u32,
                Some(mask) => {
                    let mut legal = (0..size).zip(mask.legal()).filter(|choice| choice.1);
                    let pick = rng.below(legal.clone().count());
                    legal.nth(pick).map_or(0, |choice| choice.0)
                }
            };
        }
        for (value, [low, high]) in self.row_mut::<f32>(row).iter_mut().zip(layout.limits()) {
            let bounded = low.is_finite() && high.is_finite();
            let drawn = if bounded { rng.uniform(low.into(), high.into()) } else { rng.normal() };
            *value = (drawn as f32).clamp(low, high);
        }
    }
}
