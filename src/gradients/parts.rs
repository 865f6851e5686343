//! Gradients as the threads of a batch left them. The last sums are taken by whoever needs them.

use core::ops::Deref;

use crate::backend::cpu::Threads;
use crate::backend::{Binary, Buffer, Kernel};
use crate::error::Result;
use crate::nn::copies::Homes;
use crate::pooled::List;
use crate::raw::{BatchStatistic, LeafGradients, LeafId};

/// In the order of the branches. A branch is one part, or two for the halves of its rows.
#[derive(Default)]
pub(crate) struct Parts(pub(super) List<Part>);

pub(super) struct Part {
    pub branch: usize,
    /// The thread whose cache holds it.
    pub home: u16,
    pub leaves: LeafGradients,
    /// [`LeafGradients::squares`], if this is a whole branch and its thread has measured them.
    /// That spares the optimiser a round of tasks before it can clip.
    pub squares: List<(LeafId, f64)>,
}

impl Part {
    pub fn new(branch: usize, leaves: LeafGradients) -> Self {
        Self { branch, home: Threads::home(), leaves, squares: List::default() }
    }

    /// The squares are the shorter list to read from another core.
    fn has(&self, leaf: LeafId) -> bool {
        if self.squares.is_empty() {
            self.leaves.get(leaf).is_some()
        } else {
            self.squares_of(leaf).is_some()
        }
    }

    fn squares_of(&self, leaf: LeafId) -> Option<f64> {
        let found = self.squares.binary_search_by_key(&leaf, |entry| entry.0);
        found.ok().map(|at| self.squares[at].1)
    }
}

/// The whole gradient of one leaf.
pub(crate) enum Gradient<'a> {
    Stored(&'a Buffer),
    Summed(Buffer),
}

impl Deref for Gradient<'_> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        match self {
            Self::Stored(buffer) => buffer,
            Self::Summed(buffer) => buffer,
        }
    }
}

#[inline(always)]
fn add<'a>(a: Option<Gradient<'a>>, b: Option<Gradient<'a>>) -> Result<Option<Gradient<'a>>> {
    match (a, b) {
        (Some(a), Some(b)) => Ok(Some(Gradient::Summed(a.sibling(Kernel::Binary {
            op: Binary::Add,
            a: &a,
            b: &b,
        })?))),
        (a, b) => Ok(a.or(b)),
    }
}

impl From<LeafGradients> for Parts {
    fn from(leaves: LeafGradients) -> Self {
        Self([Part::new(0, leaves)].into_iter().collect())
    }
}

impl Parts {
    fn branches(&self) -> impl Iterator<Item = &[Part]> {
        self.0.chunk_by(|a, b| a.branch == b.branch)
    }

    /// Halves are added before branches, so the bits are the same wherever that was done.
    pub fn sum(&self, leaf: LeafId) -> Result<Option<Gradient<'_>>> {
        let mut total = None;
        for halves in self.branches() {
            let [first, second] = [0, 1].map(|half| {
                halves
                    .get(half)
                    .filter(|half| half.has(leaf))?
                    .leaves
                    .get(leaf)
                    .map(Gradient::Stored)
            });
            total = add(total, add(first, second)?)?;
        }
        Ok(total)
    }

    /// Where a leaf's gradient was computed, if it has one.
    pub fn homes(&self, leaf: LeafId) -> Option<Homes> {
        let has_leaf = |halves: &&[Part]| halves.iter().any(|half| half.has(leaf));
        let halves = self.branches().find(has_leaf)?;
        let first = halves[0].home;
        Some(Homes {
            first,
            replica: halves.get(1).map(|half| half.home).filter(|&home| home > first),
        })
    }

    /// A leaf's term of the squared norm, if that has been measured.
    pub fn squares(&self, leaf: LeafId) -> Option<f64> {
        let mut parts = self.0.iter().filter(|part| part.has(leaf));
        parts.next()?.squares_of(leaf).filter(|_| parts.next().is_none())
    }

    /// In the order in which they are to be blended in.
    pub fn statistics(&self) -> impl Iterator<Item = &BatchStatistic> {
        self.0.iter().flat_map(|part| part.leaves.statistics.iter())
    }

    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        let mut total = core::mem::take(self).merged()?;
        let added = other.merged().and_then(|other| total.accumulate(other));
        *self = total.into();
        added
    }

    fn merged(self) -> Result<LeafGradients> {
        let (mut total, mut parts) = (LeafGradients::default(), self.0.into_iter().peekable());
        while let Some(mut part) = parts.next() {
            if let Some(second_half) = parts.next_if(|next| next.branch == part.branch) {
                part.leaves.accumulate(second_half.leaves)?;
            }
            total.accumulate(part.leaves)?;
        }
        Ok(total)
    }
}
