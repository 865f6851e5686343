//! Ops that reorder axes.

use super::{Dims, Op, Raw};
use crate::backend::{Kernel, Swap};
use crate::error::Result;
use crate::pooled::List;

impl Raw {
    /// Swaps the last two axes.
    pub fn transpose(self) -> Result<Self> {
        let rank = self.dims.len();
        self.swap([rank - 2, rank - 1, rank])
    }

    /// Axis `i` of the result is axis `axes[i]` of this tensor.
    pub fn permute(mut self, axes: &[usize]) -> Result<Self> {
        let mut order: List<_> = (0..axes.len()).collect();
        // Each step brings forward the longest run of axes that is already in the wanted order.
        while let Some(first) = (0..axes.len()).find(|&place| order[place] != axes[place]) {
            let seam =
                first + order[first..].iter().take_while(|&&axis| axis != axes[first]).count();
            let run = order[seam..].iter().zip(&axes[first..]).take_while(|(a, b)| a == b).count();
            self = self.swap([first, seam, seam + run])?;
            order[first..seam + run].rotate_right(run);
        }
        Ok(self)
    }

    /// Exchanges the axes `first..seam` with `seam..end`.
    fn swap(self, [first, seam, end]: [usize; 3]) -> Result<Self> {
        let runs = [0..first, seam..end, first..seam, end..self.dims.len()];
        let [_, columns, rows, inner] = runs.clone().map(|run| self.dims[run].iter().product());
        let dims: Dims = runs.into_iter().flatten().map(|axis| self.dims[axis]).collect();
        if rows == 1 || columns == 1 {
            return self.reshape(dims);
        }
        let swap = Swap { rows, columns, inner };
        let y = self.buffer().sibling(Kernel::Transpose { x: self.buffer(), swap })?;
        Ok(Self::derived(y, dims, Op::Transpose(swap), [self]))
    }

    /// As the matrix `[the other axes, the first axis]`.
    pub fn first_axis_last(self) -> Result<Self> {
        let span = self.dims.span(0);
        self.reshape([span.len, span.inner].into())?.transpose()
    }
}
