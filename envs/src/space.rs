//! What an env observes, and how it can act.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize};

/// A set of observations or actions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Space {
    /// One `u32` in `0..n`.
    Discrete(u32),
    /// One `u32` for each size, below that size.
    MultiDiscrete(Vec<u32>),
    /// An array of `f32`.
    Box(Bounds),
    /// `u8` pixels, as `[channels, height, width]`.
    Image([usize; 3]),
    /// Part of an observation that says which actions are legal: a `u8` for each choice of each
    /// discrete action, in order, which is 0 if the choice is illegal.
    Mask(usize),
    /// Named parts.
    Dict(Vec<(String, Space)>),
    /// A space that is not a dict, and whose values are converted on their way from or to an
    /// env in another language. It holds the same values as the space within it.
    Converted(Box<Space>, OuterForm),
}

/// A value of a [`Space::Converted`] as its env has it. An exported policy takes or gives this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OuterForm {
    /// The array's dims; none for a scalar. Entries keep their row-major order, but for
    /// `channels_last`.
    pub shape: Vec<usize>,
    /// NumPy's name for its type, such as `int8`. A [`Space::Box`] of integers is rounded.
    pub dtype: String,
    /// For each discrete entry, the value that our 0 stands for.
    pub starts: Vec<i64>,
    /// Whether an image's last axis is moved to before its height and width.
    pub channels_last: bool,
    /// What an image's values are multiplied by.
    pub scale: u8,
}

/// The shape of a [`Space::Box`], and each entry's limits in row-major order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// The array's dims.
    pub shape: Vec<usize>,
    /// May be infinite.
    #[serde(deserialize_with = "lows")]
    pub low: Vec<f32>,
    /// May be infinite.
    #[serde(deserialize_with = "highs")]
    pub high: Vec<f32>,
    /// Whether the last axis holds the channels. Otherwise the first does, as in PyTorch.
    ///
    /// It matters where `Conv` or a pooling layer reads a box of three axes, or `Conv1d` one of
    /// two. The values keep their row-major order in a batch either way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub channels_last: bool,
}

fn lows<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f32>, D::Error> {
    limits(from, f32::NEG_INFINITY)
}

fn highs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f32>, D::Error> {
    limits(from, f32::INFINITY)
}

/// JSON has no infinity, and writes `null` for one.
fn limits<'de, D: Deserializer<'de>>(from: D, infinity: f32) -> Result<Vec<f32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number")]
    enum Limit {
        Number(f32),
        Null,
    }

    if !from.is_human_readable() {
        return Vec::deserialize(from);
    }
    let limits = Vec::<Limit>::deserialize(from)?.into_iter();
    Ok(limits.map(|limit| if let Limit::Number(it) = limit { it } else { infinity }).collect())
}

impl Bounds {
    fn uniform(shape: &[usize], low: f32, high: f32) -> Self {
        let [low, high] = [low, high].map(|limit| vec![limit; shape.iter().product()]);
        Self { shape: shape.to_vec(), low, high, channels_last: false }
    }
}

impl Space {
    /// A [`Space::Box`] of one axis, with limits for each entry.
    pub fn vector(low: &[f32], high: &[f32]) -> Self {
        let (shape, low, high) = (vec![low.len()], low.to_vec(), high.to_vec());
        Self::Box(Bounds { shape, low, high, channels_last: false })
    }

    /// A [`Space::Box`] of any shape, whose entries all have the same limits.
    pub fn array(shape: &[usize], low: f32, high: f32) -> Self {
        Self::Box(Bounds::uniform(shape, low, high))
    }

    /// [`Self::array`] for `[height, width, channels]` or `[length, channels]`.
    /// See [`Bounds::channels_last`].
    pub fn array_channels_last(shape: &[usize], low: f32, high: f32) -> Self {
        Self::Box(Bounds { channels_last: true, ..Bounds::uniform(shape, low, high) })
    }

    /// A [`Space::Dict`].
    pub fn dict<'a>(parts: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Dict(parts.into_iter().map(|(name, space)| (name.to_owned(), space)).collect())
    }
}

impl Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Box(bounds) => write!(f, "Box({:?})", bounds.shape),
            Self::Dict(parts) => {
                let parts: Vec<_> =
                    parts.iter().map(|(name, part)| format!("{name}: {part}")).collect();
                write!(f, "Dict({})", parts.join(", "))
            }
            Self::Converted(space, _) => space.fmt(f),
            other => write!(f, "{other:?}"),
        }
    }
}
