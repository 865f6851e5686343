//! From raw observations to the row of numbers that a network reads.

use std::ops::Range;
use std::sync::Arc;

use thorndike_envs::{Layout, Row, Space};

use super::Moments;

/// A row is the pixels of each frame over 255, and then, for each frame, its floats and a one-hot
/// for each of its discrete entries. A mask is not a feature.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    layout: Arc<Layout>,
    depth: usize,
    /// Each image's place among a frame's bytes.
    images: Vec<Range<usize>>,
    one_hots: usize,
    pub moments: Option<Moments>,
}

/// The row that a network is given.
#[derive(Clone, Debug)]
pub(crate) struct Features {
    pub layout: Arc<Layout>,
    pub len: usize,
    depth: usize,
    /// In one frame.
    pixels: usize,
}

impl Features {
    /// The first column of an image or a box in each frame, oldest first. `leaf` is its position
    /// among the layout's leaves.
    pub fn starts(&self, leaf: usize) -> impl Iterator<Item = usize> + use<> {
        let (leaves, all_pixels) = (self.layout.leaves(), self.depth * self.pixels);
        let (first, stride) = match leaves[leaf].space {
            Space::Image(_) => {
                let images = leaves[..leaf].iter().filter(|it| matches!(it.space, Space::Image(_)));
                (images.map(|image| image.range.len()).sum(), self.pixels)
            }
            _ => (all_pixels + leaves[leaf].range.start, (self.len - all_pixels) / self.depth),
        };
        (0..self.depth).map(move |frame| first + frame * stride)
    }
}

impl Encoder {
    /// `depth` is the number of frames in an observation.
    pub fn new(layout: &Arc<Layout>, depth: usize, moments: Option<Moments>) -> Self {
        let one_hots = layout.discrete_sizes().iter().map(|&size| size as usize).sum();
        let images = layout.leaves().iter().filter_map(|leaf| match leaf.space {
            Space::Image(_) => Some(leaf.range.clone()),
            _ => None,
        });
        Self { layout: layout.clone(), depth, images: images.collect(), one_hots, moments }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// In all the images of one frame.
    pub fn pixels(&self) -> usize {
        self.images.iter().map(Range::len).sum()
    }

    pub fn images<'a>(&self, frame: Row<'a>) -> impl Iterator<Item = &'a [u8]> {
        self.images.iter().map(move |place| &frame.all()[place.clone()])
    }

    pub fn features(&self) -> Features {
        let (depth, pixels) = (self.depth, self.pixels());
        let len = depth * (pixels + self.layout.width::<f32>() + self.one_hots);
        Features { layout: self.layout.clone(), len, depth, pixels }
    }

    /// Whether an observation is a single frame of floats alone, as most are.
    pub fn is_one_vector(&self) -> bool {
        self.depth == 1 && self.layout.width::<u8>() == 0 && self.one_hots == 0
    }

    /// [`Self::encode`] for many observations that are each [one vector](Self::is_one_vector).
    pub fn encode_vectors<'a>(&self, frames: impl Iterator<Item = Row<'a>>, out: &mut Vec<f32>) {
        let (start, width) = (out.len(), self.layout.width::<f32>());
        frames.for_each(|frame| out.extend_from_slice(frame.all()));
        if let Some(moments) = &self.moments {
            out[start..].chunks_exact_mut(width).for_each(|row| moments.standardize(row));
        }
    }

    /// Appends the features of a stack of frames.
    #[inline]
    pub fn encode<'a>(&self, stack: impl Iterator<Item = Row<'a>> + Clone, out: &mut Vec<f32>) {
        if !self.images.is_empty() {
            for frame in stack.clone() {
                for image in self.images(frame) {
                    out.extend(image.iter().map(|&pixel| f32::from(pixel) / 255.0));
                }
            }
        }
        for frame in stack {
            let start = out.len();
            // For a handful of floats, a loop is faster than a call to copy memory.
            frame.all::<f32>().iter().for_each(|&value| out.push(value));
            if let Some(moments) = &self.moments {
                moments.standardize(&mut out[start..]);
            }
            if self.one_hots > 0 {
                let mut start = out.len();
                out.resize(start + self.one_hots, 0.0);
                for (&index, &size) in frame.all::<u32>().iter().zip(self.layout.discrete_sizes()) {
                    out[start + index as usize] = 1.0;
                    start += size as usize;
                }
            }
        }
    }
}
