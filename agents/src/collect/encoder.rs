//! From raw observations to the row of numbers that a network reads.

use std::sync::Arc;

use thorndike_envs::{Layout, Row};

/// The features of an observation are its pixels over 255, then its floats, then a one-hot for
/// each discrete entry.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    layout: Arc<Layout>,
    one_hots: usize,
}

impl Encoder {
    pub fn new(layout: &Arc<Layout>) -> Self {
        let one_hots = layout.discrete_sizes().iter().map(|&size| size as usize).sum();
        Self { layout: layout.clone(), one_hots }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// The frames in an observation.
    pub fn depth(&self) -> usize {
        1
    }

    pub fn features(&self) -> usize {
        self.depth() * (self.layout.width::<u8>() + self.layout.width::<f32>() + self.one_hots)
    }

    /// Appends the features of a stack of frames.
    pub fn encode<'a>(&self, stack: impl Iterator<Item = Row<'a>> + Clone, out: &mut Vec<f32>) {
        for frame in stack {
            out.extend(frame.all::<u8>().iter().map(|&pixel| f32::from(pixel) / 255.0));
            out.extend_from_slice(frame.all());
            for (&index, &size) in frame.all::<u32>().iter().zip(self.layout.discrete_sizes()) {
                out.extend((0..size).map(|choice| f32::from(choice == index)));
            }
        }
    }
}
