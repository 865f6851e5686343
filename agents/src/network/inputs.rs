//! Which features a network reads as grids: as images, with two sides, or as sequences, with one.

use std::ops::Range;

use thorndike_envs::{Leaf, Space};

use crate::experience::Features;

/// How a user says which axis of a box holds its channels.
pub(crate) const CHANNELS_SETTING: &str = "the env's `channels` (in Rust, `channels_last`)";

/// A network's input row, as some grids and then the other features.
#[derive(Clone, Debug)]
pub(super) struct Inputs {
    features: Features,
    extra_inputs: usize,
    grids: Vec<Grid>,
    /// How many layers, from the first on, are known to need the grids.
    grid_layers: usize,
}

/// The parts of an observation that have one size. They and their frames are its channels.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Grid {
    /// The channels, and then the sides.
    pub shape: Vec<usize>,
    /// Empty if the observation is not a dict.
    pub names: Vec<String>,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
struct Part {
    /// Its position among the layout's leaves.
    leaf: usize,
    channels: usize,
    channels_last: bool,
}

/// What a layer that could not be built asks of the inputs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Need {
    /// Grids with `axes` sides, kept for this many layers.
    Grids { axes: usize, layers: usize },
    /// To be spared a grid that it does not fit.
    Without { grid: usize },
}

impl Inputs {
    /// The plainest reading: images are a grid if they all have one size, and all else is flat.
    pub fn new(features: Features, extra_inputs: usize) -> Self {
        let mut grids = grids(&features, 2);
        if grids.len() > 1 || !has_images(&features) {
            grids.clear();
        }
        Self { features, extra_inputs, grids, grid_layers: 0 }
    }

    /// A reading that may meet the need. Each revision keeps grids for more layers or has fewer
    /// grids, so there is a last one.
    pub fn revised(&self, need: Need) -> Option<Self> {
        let (mut grids, mut grid_layers) = (self.grids.clone(), self.grid_layers);
        match need {
            Need::Grids { axes, layers } if layers > grid_layers => {
                if grid_layers == 0 {
                    grids = self::grids(&self.features, axes);
                }
                grids.first().filter(|grid| grid.shape.len() == 1 + axes)?;
                grid_layers = layers;
            }
            // A box may be a small table beside the real grid. An image never is.
            Need::Without { grid } if grids.len() > 1 && !self.is_image(&grids[grid]) => {
                grids.remove(grid);
            }
            _ => return None,
        }
        Some(Self { grids, grid_layers, ..self.clone() })
    }

    fn is_image(&self, grid: &Grid) -> bool {
        is_image(&self.features.layout.leaves()[grid.parts[0].leaf])
    }

    pub fn len(&self) -> usize {
        self.features.len.saturating_add(self.extra_inputs)
    }

    /// The columns to take from a row that has more features than the network reads, and the
    /// column at which that row's extra inputs begin.
    pub fn selection(&self) -> Option<(&[Range<usize>], usize)> {
        self.features.selection.as_ref().map(|it| (&it.columns[..], it.row_len))
    }

    pub fn grids(&self) -> &[Grid] {
        &self.grids
    }

    /// Whether this layer or a later one is known to need the grids.
    pub fn needs_grids_at(&self, layer: usize) -> bool {
        layer < self.grid_layers
    }

    /// The columns of each grid, once the row is in [`Self::order`].
    pub fn grid_columns(&self) -> impl Iterator<Item = Range<usize>> {
        self.grids.iter().scan(0, |end, grid| {
            let start = *end;
            *end += grid.shape.iter().product::<usize>();
            Some(start..*end)
        })
    }

    /// The columns after those.
    pub fn beside_grids(&self) -> Range<usize> {
        self.grid_columns().last().map_or(0, |last| last.end)..self.len()
    }

    /// Whether the row comes in [`Self::order`] already.
    pub fn is_in_order(&self) -> bool {
        let mut runs = self.runs();
        let next = |end, (start, part, area): (usize, &Part, usize)| {
            (start == end && !part.channels_last).then(|| end + part.channels * area)
        };
        runs.try_fold(0, next).is_some()
    }

    /// The row's columns, with each grid as `[frames, parts, channels, sides..]` and then the
    /// other features as they come.
    pub fn order(&self) -> Vec<usize> {
        let (mut order, mut is_taken) = (Vec::with_capacity(self.len()), vec![false; self.len()]);
        for (start, &Part { channels, channels_last, .. }, area) in self.runs() {
            let [per_channel, per_cell] = if channels_last { [1, channels] } else { [area, 1] };
            for channel in 0..channels {
                order.extend((0..area).map(|cell| start + channel * per_channel + cell * per_cell));
            }
            is_taken[start..start + channels * area].fill(true);
        }
        order.extend((0..self.len()).filter(|&column| !is_taken[column]));
        order
    }

    /// Each frame of each part of each grid: its first column, and the cells in one channel.
    fn runs(&self) -> impl Iterator<Item = (usize, &Part, usize)> {
        self.grids.iter().flat_map(|grid| {
            let area = grid.shape[1..].iter().product();
            let mut runs: Vec<_> = (grid.parts.iter())
                .flat_map(|part| self.features.starts(part.leaf).map(move |at| (at, part, area)))
                .collect();
            // The row holds the oldest frame first.
            runs.sort_by_key(|run| run.0);
            runs
        })
    }

    /// The end of a sentence about a grid: where it comes from, and how its axes are read.
    pub fn explain_grid(&self, grid: usize) -> String {
        let Grid { shape, names, parts } = &self.grids[grid];
        let mut text = String::new();
        if !names.is_empty() {
            text += &format!(" for `{}`", names.join("` and `"));
        }
        if let Space::Box(bounds) = &self.features.layout.leaves()[parts[0].leaf].space
            && bounds.shape.len() == shape.len()
        {
            let axis = if bounds.channels_last { "last" } else { "first" };
            text += &format!(
                "; the {axis} axis of {:?} is read as the channels, which {CHANNELS_SETTING} changes",
                bounds.shape
            );
        }
        text
    }

    /// Why `layer`, which needs a grid with `axes` sides, cannot take an input of this shape.
    pub fn explain_lack(&self, layer: &str, axes: usize, shape: &[usize]) -> String {
        let (kind, spaces) = match axes {
            1 => ("a sequence", "a `Box` of one or two axes"),
            _ => ("an image", "an `Image`, or a `Box` of two or three axes"),
        };
        let mixed = "`Conv1d` does not mix with `Conv` or pooling";
        let problem = match shape {
            _ if grids(&self.features, axes).is_empty() => {
                let space = self.features.layout.space();
                let other = if axes == 2 && !grids(&self.features, 1).is_empty() {
                    "; `Conv1d` reads a `Box` of one axis"
                } else {
                    ""
                };
                format!("the observation is {space}, and it takes {spaces}{other}")
            }
            [len] => format!(
                "its input is a vector of {len}; put it before the layer that flattens, such as \
                 `Linear` or `Flatten`"
            ),
            _ => format!("its input has the shape {shape:?}; {mixed}"),
        };
        format!("{layer} needs {kind}, but {problem}")
    }
}

fn is_image(leaf: &Leaf) -> bool {
    matches!(leaf.space, Space::Image(_))
}

fn has_images(features: &Features) -> bool {
    features.layout.leaves().iter().any(is_image)
}

/// All the grids with `axes` sides, in the order of their first parts. Beside an image, no box is
/// read as one.
fn grids(features: &Features, axes: usize) -> Vec<Grid> {
    let takes_boxes = axes != 2 || !has_images(features);
    let mut grids = Vec::<Grid>::new();
    for (index, leaf) in features.layout.leaves().iter().enumerate() {
        let (shape, channels_last) = match &leaf.space {
            Space::Image(shape) if axes == 2 => (&shape[..], false),
            Space::Box(bounds) if takes_boxes => (&bounds.shape[..], bounds.channels_last),
            _ => continue,
        };
        let (channels, sides) = match (shape, channels_last) {
            (sides, _) if sides.len() == axes => (1, sides),
            ([channels, sides @ ..], false) | ([sides @ .., channels], true)
                if sides.len() == axes =>
            {
                (*channels, sides)
            }
            _ => continue,
        };
        let found = grids.iter().position(|grid| grid.shape[1..] == *sides).unwrap_or_else(|| {
            grids.push(Grid { shape: [&[0], sides].concat(), names: vec![], parts: vec![] });
            grids.len() - 1
        });
        let grid = &mut grids[found];
        grid.shape[0] += channels * features.starts(index).count();
        grid.names.extend((!leaf.name.is_empty()).then(|| leaf.name.clone()));
        grid.parts.push(Part {
            leaf: index,
            channels,
            channels_last: channels_last && channels > 1,
        });
    }
    grids
}

#[cfg(test)]
mod tests {
    use thorndike_envs::{Batch, Layout};

    use super::*;
    use crate::experience::Encoder;

    /// The shapes of the images that `Conv` reads, and two encoded frames in their order. Entries
    /// count up from 1 in the first frame, and from 101 in the second.
    fn reordered(space: Space) -> (Vec<Vec<usize>>, Vec<f32>) {
        let layout = Layout::of(space).unwrap();
        let (encoder, mut row) = (Encoder::new(&layout, 2, None), Vec::new());
        let frames = [1, 101].map(|first| {
            let mut frame = Batch::zeros(&layout, 1);
            (first..).zip(frame.values_mut::<u8>()).for_each(|(n, entry)| *entry = n);
            (first..).zip(frame.values_mut::<f32>()).for_each(|(n, entry)| *entry = n.into());
            frame
        });
        encoder.encode(frames.iter().map(|frame| frame.row(0)), &mut row);
        row[..2 * encoder.pixels()].iter_mut().for_each(|it| *it = (*it * 255.0).round());
        let inputs = Inputs::new(encoder.features(), 0);
        let inputs = inputs.revised(Need::Grids { axes: 2, layers: 1 }).unwrap();
        assert!(!inputs.is_in_order());
        let shapes = inputs.grids().iter().map(|grid| grid.shape.clone()).collect();
        (shapes, inputs.order().into_iter().map(|column| row[column]).collect())
    }

    #[test]
    fn boxes_of_one_size_and_their_frames_are_channels() {
        let (shapes, row) = reordered(Space::dict([
            ("speed", Space::array(&[1], 0.0, 200.0)),
            ("colours", Space::array_channels_last(&[1, 3, 2], 0.0, 200.0)),
            ("gear", Space::Discrete(2)),
            ("plane", Space::array_channels_last(&[1, 3], 0.0, 200.0)),
        ]));
        assert_eq!(shapes, [[6, 1, 3]]);
        let first = [2, 4, 6, 3, 5, 7, 8, 9, 10];
        let expected = [&first[..], &first.map(|n| n + 100), &[1, 1, 0, 101, 1, 0]].concat();
        assert_eq!(row, expected.into_iter().map(|n| n as f32).collect::<Vec<_>>());
    }

    #[test]
    fn each_size_of_image_is_a_grid_and_a_mask_is_no_part_of_one() {
        let (shapes, row) = reordered(Space::dict([
            ("left", Space::Image([1, 1, 2])),
            ("legal", Space::Mask(2)),
            ("wrist", Space::Image([1, 1, 1])),
            ("right", Space::Image([1, 1, 2])),
        ]));
        assert_eq!(shapes, [[4, 1, 2], [2, 1, 1]]);
        assert_eq!(row, [1u8, 2, 6, 7, 101, 102, 106, 107, 5, 105].map(f32::from));
    }
}
