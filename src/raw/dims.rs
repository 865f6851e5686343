//! A tensor's dims, held inline.

use core::{fmt, ops::Deref};

use crate::backend::Span;

const MAX_RANK: usize = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Dims {
    /// Zero beyond `rank`.
    sizes: [usize; MAX_RANK],
    rank: usize,
}

impl Dims {
    /// Saturates, so that an absurd shape is refused by the allocator.
    #[inline]
    pub(crate) fn elements(&self) -> usize {
        self.iter().fold(1, |product, &size| product.saturating_mul(size))
    }

    #[inline]
    pub(crate) fn with(mut self, axis: usize, size: usize) -> Self {
        self.sizes[..self.rank][axis] = size;
        self
    }

    #[inline]
    pub(crate) fn without(self, axis: usize) -> Self {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    /// The tensor as three axes, with `axis` in the middle.
    #[inline]
    pub(crate) fn span(&self, axis: usize) -> Span {
        let (outer, inner) = (&self[..axis], &self[axis + 1..]);
        Span { outer: outer.iter().product(), len: self[axis], inner: inner.iter().product() }
    }

    /// The tensor as a matrix whose columns are its last axis.
    #[inline]
    pub(crate) fn rows_and_columns(&self) -> (usize, usize) {
        let span = self.span(self.len() - 1);
        (span.outer, span.len)
    }
}

impl FromIterator<usize> for Dims {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        let mut dims = Self::default();
        for size in sizes {
            dims.sizes[dims.rank] = size;
            dims.rank += 1;
        }
        dims
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Dims {
    fn from(sizes: [usize; RANK]) -> Self {
        sizes.into_iter().collect()
    }
}

impl Deref for Dims {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
