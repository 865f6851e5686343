//! A space, flattened once into the places that its values have in a row of a batch.

use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Column, Entry, Row};
use crate::{Batch, EnvError, Mask, OuterForm, SettingError, Space};

/// Which leaves of an observation were written is tracked in the bits of one word.
const MOST_LEAVES: usize = 64;
const MOST_ENTRIES: usize = 1 << 26;

/// The leaves of a [`Space`]. A value is stored as three runs: its `f32`, `u8` and `u32` entries,
/// each in the order of the leaves.
#[derive(Debug, PartialEq)]
pub struct Layout {
    space: Space,
    leaves: Vec<Leaf>,
    widths: [usize; 3],
    sizes: Vec<u32>,
    limits: Vec<[f32; 2]>,
    /// The place of the mask among the `u8` entries.
    pub(crate) mask: Option<Range<usize>>,
}

/// Limits are never NaN. With this, two `Arc`s of one layout are equal without a look inside.
impl Eq for Layout {}

/// A part of a space that is not a dict.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Leaf {
    /// The dotted path through dicts; empty if the space is not one.
    pub name: String,
    /// What the leaf holds. It is never a [`Space::Converted`].
    pub space: Space,
    /// The form that it has in its env, if that is another.
    pub outer_form: Option<OuterForm>,
    /// Its place among a row's entries of its own type.
    pub range: Range<usize>,
    pub(crate) column: usize,
}

impl Leaf {
    /// Its place among the bytes of a row's entries of its own type.
    pub(crate) fn byte_range(&self) -> Range<usize> {
        let size = if self.column == u8::COLUMN { 1 } else { 4 };
        self.range.start * size..self.range.end * size
    }
}

impl Layout {
    /// Fails if the space is malformed, or has over 64 leaves or 2²⁶ entries of one type.
    pub fn of(space: Space) -> Result<Arc<Self>, EnvError> {
        let mut layout = Self {
            space: space.clone(),
            leaves: Vec::new(),
            widths: [0; 3],
            sizes: Vec::new(),
            limits: Vec::new(),
            mask: None,
        };
        layout.add(String::new(), space)?;
        if !(1..=MOST_LEAVES).contains(&layout.leaves.len()) {
            return Err(format!("a space needs 1 to {MOST_LEAVES} parts: {}", layout.space).into());
        }
        Ok(Arc::new(layout))
    }

    /// The layouts of an env's observations and actions, which must fit each other.
    pub(crate) fn of_env(
        observations: Space,
        actions: Space,
    ) -> Result<[Arc<Self>; 2], SettingError> {
        let both = || {
            let layouts = [Self::of(observations)?, Self::of(actions)?];
            Mask::check_fit(&layouts[0], &layouts[1]).map(|()| layouts)
        };
        both().map_err(|cause| SettingError::new("", format!("its spaces cannot be used: {cause}")))
    }

    /// Refuses a copy that one policy cannot play beside the first. The limits of observations may
    /// differ, as they do between data sets, since nothing is scaled by them.
    pub(crate) fn check_alike(
        [observations, actions]: &[Arc<Self>; 2],
        copy: &[Arc<Self>; 2],
    ) -> Result<(), SettingError> {
        if observations.has_the_form_of(&copy[0]) && *actions == copy[1] {
            return Ok(());
        }
        Err(SettingError::new("", "its spaces differ from those of the envs before it"))
    }

    fn add(&mut self, name: String, space: Space) -> Result<(), EnvError> {
        let product =
            |dims: &[usize]| dims.iter().fold(1usize, |len, &dim| len.saturating_mul(dim));
        let (space, outer_form) = match space {
            Space::Converted(inner, form) => (*inner, Some(form)),
            plain => (plain, None),
        };
        let (column, len) = match &space {
            Space::Dict(parts) if outer_form.is_none() => {
                let dot = if name.is_empty() { "" } else { "." };
                return parts.iter().try_for_each(|(key, part)| {
                    self.add(format!("{name}{dot}{key}"), part.clone())
                });
            }
            Space::Discrete(size) => {
                self.sizes.push(*size);
                (u32::COLUMN, 1)
            }
            Space::MultiDiscrete(sizes) => {
                self.sizes.extend(sizes);
                (u32::COLUMN, sizes.len())
            }
            Space::Box(bounds) => {
                let len = product(&bounds.shape);
                let ordered = bounds.low.iter().zip(&bounds.high).all(|(low, high)| low <= high);
                if bounds.low.len() != len || bounds.high.len() != len || !ordered {
                    return Err(format!(
                        "{space} needs a low and a high for each entry, in that order"
                    )
                    .into());
                }
                self.limits
                    .extend(bounds.low.iter().zip(&bounds.high).map(|(&low, &high)| [low, high]));
                (f32::COLUMN, len)
            }
            Space::Image(shape) => (u8::COLUMN, product(shape)),
            Space::Mask(len) => (u8::COLUMN, *len),
            Space::Dict(_) | Space::Converted(..) => {
                return Err(format!("{space} cannot be converted as a whole").into());
            }
        };
        let starts = if column == u32::COLUMN { len } else { 0 };
        if let Some(form) = &outer_form
            && (product(&form.shape) != len
                || form.starts.len() != starts
                || (form.channels_last && form.shape.len() < 3))
        {
            return Err(
                format!("{space} cannot be converted from an array of {:?}", form.shape).into()
            );
        }
        let range = self.widths[column]..self.widths[column].saturating_add(len);
        if len == 0 || self.sizes.contains(&0) {
            return Err(format!("{space} is empty").into());
        }
        if range.end > MOST_ENTRIES {
            return Err(format!("{space} takes a space past {MOST_ENTRIES} entries").into());
        }
        if self.leaves.iter().any(|leaf| leaf.name == name) {
            return Err(format!("two parts of a space are called `{name}`").into());
        }
        if matches!(space, Space::Mask(_)) && self.mask.replace(range.clone()).is_some() {
            return Err("a space may have only one mask, which covers all discrete actions".into());
        }
        self.widths[column] = range.end;
        self.leaves.push(Leaf { name, space, outer_form, range, column });
        Ok(())
    }

    /// The space that was flattened.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The leaves, in the order in which the space lists them.
    #[inline]
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    /// How many entries of type `T` a value has.
    #[inline]
    pub fn width<T: Entry>(&self) -> usize {
        self.widths[T::COLUMN]
    }

    /// The number of choices for each `u32` entry.
    #[inline]
    pub fn discrete_sizes(&self) -> &[u32] {
        &self.sizes
    }

    /// The limits of each `f32` entry.
    #[inline]
    pub fn limits(&self) -> impl Iterator<Item = [f32; 2]> {
        self.limits.iter().copied()
    }

    /// The length of its [`Space::Mask`], if it has one.
    #[inline]
    pub fn mask_len(&self) -> Option<usize> {
        self.mask.as_ref().map(Range::len)
    }

    /// Whether the two spaces have the same parts and sizes, whatever their limits.
    #[doc(hidden)]
    pub fn has_the_form_of(&self, other: &Self) -> bool {
        let alike = |(a, b): (&Leaf, &Leaf)| {
            (&a.name, &a.outer_form) == (&b.name, &b.outer_form)
                && match (&a.space, &b.space) {
                    (Space::Box(a), Space::Box(b)) => a.shape == b.shape,
                    (a, b) => a == b,
                }
        };
        self.leaves.len() == other.leaves.len() && self.leaves.iter().zip(&other.leaves).all(alike)
    }

    pub(crate) fn has_the_widths_of(&self, other: &Self) -> bool {
        self.widths == other.widths
    }

    /// The bytes that one value takes.
    #[doc(hidden)]
    pub fn row_bytes(&self) -> usize {
        4 * (self.width::<f32>() + self.width::<u32>()) + self.width::<u8>()
    }

    /// The position of the leaf of type `T` that is called `name` or, with no name, of the only one.
    #[inline(always)]
    pub(crate) fn find<T: Entry>(&self, name: Option<&str>) -> Result<usize, EnvError> {
        let fits =
            |leaf: &Leaf| leaf.column == T::COLUMN && name.is_none_or(|name| name == leaf.name);
        match self.leaves.iter().position(fits) {
            Some(found) if name.is_some() || self.leaves[found].range.end == self.width::<T>() => {
                Ok(found)
            }
            _ => Err(self.no_such_leaf(std::any::type_name::<T>(), name)),
        }
    }

    #[cold]
    fn no_such_leaf(&self, entry: &str, name: Option<&str>) -> EnvError {
        match name {
            Some(name) => format!("{} has no {entry} part called `{name}`", self.space).into(),
            None => format!("{} does not have exactly one {entry} part", self.space).into(),
        }
    }

    /// Refuses a value with a non-finite float or an index out of range. `what` names it.
    #[doc(hidden)]
    #[inline(always)]
    pub fn check(&self, what: &str, row: Row<'_>) -> Result<(), EnvError> {
        let (floats, indices) = (row.all::<f32>(), row.all::<u32>());
        let is_valid = floats.iter().all(|value| value.is_finite())
            && indices.iter().zip(&self.sizes).all(|(index, size)| index < size);
        if is_valid { Ok(()) } else { Err(self.first_invalid(what, row)) }
    }

    /// Whether every row would pass [`Self::check`], which one pass over the columns tells sooner.
    #[inline]
    pub(crate) fn holds_all(&self, batch: &Batch) -> bool {
        let (floats, indices) = (batch.values::<f32>(), batch.values::<u32>());
        floats.iter().fold(true, |all, value| all & value.is_finite())
            && match self.sizes[..] {
                [] => true,
                [size] => indices.iter().fold(true, |all, &index| all & (index < size)),
                _ => {
                    indices.iter().zip(self.sizes.iter().cycle()).all(|(index, size)| index < size)
                }
            }
    }

    #[cold]
    fn first_invalid(&self, what: &str, row: Row<'_>) -> EnvError {
        let floats = row.all::<f32>().iter().enumerate().filter(|(_, value)| !value.is_finite());
        let floats = floats.map(|(at, value)| format!("entry {at} of the {what} is {value}"));
        let indices =
            row.all::<u32>().iter().zip(&self.sizes).filter(|(index, size)| index >= size);
        let indices =
            indices.map(|(index, size)| format!("the {what} {index} is outside 0..{size}"));
        floats.chain(indices).next().unwrap_or_default().into()
    }
}
