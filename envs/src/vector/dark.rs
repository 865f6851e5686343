//! Notices an image of 0 and 1, which is next to nothing once it is divided by 255.

use crate::{Batch, Layout, Space};

/// An image is judged once it has been seen this often, and is not looked at after the last.
const FIRST_AND_LAST_STEP: [u64; 2] = [32, 1000];

/// The image leaves in which no value above 1 has been seen.
pub(super) struct DarkImages {
    /// Each one's position among the leaves, and whether it has held a 1.
    leaves: Vec<(usize, bool)>,
    looks: u64,
}

impl DarkImages {
    pub fn of(layout: &Layout) -> Self {
        let leaves = layout.leaves().iter().enumerate();
        let images = leaves.filter(|(_, leaf)| matches!(leaf.space, Space::Image(_)));
        Self { leaves: images.map(|(at, _)| (at, false)).collect(), looks: 0 }
    }

    /// Gives a warning when one is due.
    #[inline]
    pub fn look(&mut self, observations: &Batch) -> Option<String> {
        if self.leaves.is_empty() {
            return None;
        }
        let (leaves, [first, last]) = (observations.layout().leaves(), FIRST_AND_LAST_STEP);
        self.looks += 1;
        self.leaves.retain_mut(|(at, is_lit)| {
            let pixels = |row| &observations.row(row).all::<u8>()[leaves[*at].range.clone()];
            let brightest = (0..observations.rows()).flat_map(pixels).max();
            *is_lit |= brightest == Some(&1);
            brightest <= Some(&1) && self.looks < last
        });
        let dark = self.leaves.iter().position(|leaf| leaf.1 && self.looks >= first)?;
        let name = &leaves[self.leaves.remove(dark).0].name;
        let name = if name.is_empty() { String::new() } else { format!(" `{name}`") };
        Some(format!(
            "the observed image{name} has held only 0 and 1, and images are divided by 255, so \
             little may be learned; use 0 and 255, or a `Box` of floats, which `Conv` takes unscaled"
        ))
    }
}
