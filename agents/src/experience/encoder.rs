//! From raw observations to the row of numbers that a network reads.

mod critic_only;

use std::ops::Range;
use std::sync::Arc;

use thorndike_envs::{Layout, Leaf, Row, Space};

use super::Moments;
use critic_only::CriticOnly;

/// A row is the pixels of each frame over 255, and then, for each frame, its floats and a one-hot
/// for each of its discrete entries. A mask is not a feature. [`Features::blocks`] gives that order.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    layout: Arc<Layout>,
    depth: usize,
    /// Each image's place among a frame's bytes.
    images: Vec<Range<usize>>,
    one_hots: usize,
    pub moments: Option<Moments>,
    critic_only: Option<Arc<CriticOnly>>,
}

/// The features that a network reads.
#[derive(Clone, Debug)]
pub(crate) struct Features {
    pub layout: Arc<Layout>,
    pub len: usize,
    depth: usize,
    /// Where they are in the row that the network is given, if that has others too.
    pub selection: Option<Arc<Selection>>,
}

/// Some of the columns of a row of `row_len` features.
#[derive(Debug)]
pub(crate) struct Selection {
    pub columns: Vec<Range<usize>>,
    pub row_len: usize,
}

impl Features {
    /// The leaves in the two blocks of a row, by their positions in the layout: the images, and then
    /// the boxes followed by the discrete parts. A block has all of its frames, oldest first.
    pub fn blocks(&self) -> [Vec<usize>; 2] {
        let leaves = self.layout.leaves();
        let those =
            |is: fn(&Space) -> bool| (0..leaves.len()).filter(move |&at| is(&leaves[at].space));
        let boxes = those(|space| matches!(space, Space::Box(_)));
        let discrete = those(|space| matches!(space, Space::Discrete(_) | Space::MultiDiscrete(_)));
        [those(|space| matches!(space, Space::Image(_))).collect(), boxes.chain(discrete).collect()]
    }

    /// The number of a leaf's features in one frame.
    pub fn width(&self, leaf: usize) -> usize {
        let Leaf { space, range, .. } = &self.layout.leaves()[leaf];
        match space {
            Space::Box(_) | Space::Image(_) => range.len(),
            Space::Mask(_) => 0,
            _ => {
                self.layout.discrete_sizes()[range.clone()].iter().map(|&size| size as usize).sum()
            }
        }
    }

    /// Each frame of each leaf with its columns, in the order of the row.
    fn segments(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let leaves = self.blocks().into_iter().flat_map(|block| block.repeat(self.depth));
        leaves.scan(0, |end, leaf| {
            let start = std::mem::replace(end, *end + self.width(leaf));
            Some((leaf, start..*end))
        })
    }

    /// The first column of a leaf in each frame, oldest first.
    pub fn starts(&self, leaf: usize) -> impl Iterator<Item = usize> {
        self.segments().filter(move |segment| segment.0 == leaf).map(|segment| segment.1.start)
    }
}

/// Copies rows of `width` into `out`. A call to copy a few numbers would cost many times the copy.
#[inline]
pub(super) fn copy_rows<'a>(rows: impl Iterator<Item = &'a [f32]>, width: usize, out: &mut [f32]) {
    #[inline]
    fn fixed<'a, const WIDTH: usize>(rows: impl Iterator<Item = &'a [f32]>, out: &mut [f32]) {
        let places = out.as_chunks_mut::<WIDTH>().0.iter_mut();
        places.zip(rows).for_each(|(to, row)| to.copy_from_slice(&row[..WIDTH]));
    }
    match width {
        0 => {}
        1 => fixed::<1>(rows, out),
        2 => fixed::<2>(rows, out),
        3 => fixed::<3>(rows, out),
        4 => fixed::<4>(rows, out),
        _ => out.chunks_exact_mut(width).zip(rows).for_each(|(to, row)| to.copy_from_slice(row)),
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
        let images = images.collect();
        Self { layout: layout.clone(), depth, images, one_hots, moments, critic_only: None }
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
        let len = self.depth * (self.pixels() + self.layout.width::<f32>() + self.one_hots);
        Features { layout: self.layout.clone(), len, depth: self.depth, selection: None }
    }

    /// Whether an observation is a single frame of floats alone, as most are.
    pub fn is_one_vector(&self) -> bool {
        self.depth == 1 && self.layout.width::<u8>() == 0 && self.one_hots == 0
    }

    /// [`Self::encode`] for many observations that are each [one vector](Self::is_one_vector).
    #[inline]
    pub fn encode_vectors<'a>(&self, vectors: impl Iterator<Item = &'a [f32]>, out: &mut [f32]) {
        let width = self.layout.width::<f32>();
        copy_rows(vectors, width, out);
        if let Some(moments) = &self.moments {
            out.chunks_exact_mut(width.max(1)).for_each(|row| moments.standardize(row));
        }
    }

    #[inline]
    fn encode_floats(&self, frame: Row<'_>, out: &mut Vec<f32>) {
        let start = out.len();
        out.extend(frame.all::<f32>().iter().copied());
        if let Some(moments) = &self.moments {
            moments.standardize(&mut out[start..]);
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
            self.encode_floats(frame, out);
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
