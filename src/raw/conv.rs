//! Convolution, as a matrix product over patches, and pooling.
//!
//! Images are `[channels, height, width]`, perhaps in a batch. A window is `[kernel, stride, padding]`.

use alloc::format;

use super::{Dims, Op, Origin, Raw};
use crate::backend::{Buffer, Kernel, Matrix, Patches, Pooling, Product, Reduction, Span};
use crate::error::{Error, Result};

/// The limit keeps sums and products of these sizes from overflowing.
pub(crate) fn check_window(op: &'static str, [kernel, stride, padding]: [usize; 3]) -> Result<()> {
    const MOST: usize = 1 << 16;
    for (name, size, least) in
        [("kernel", kernel, 1), ("stride", stride, 1), ("padding", padding, 0)]
    {
        if !(least..=MOST).contains(&size) {
            return Err(Error::argument(
                op,
                format!("the {name} is {size}, but must be from {least} to {MOST}"),
            ));
        }
    }
    Ok(())
}

impl Raw {
    /// `weight` is `[channels * kernel², filters]`.
    pub fn conv2d(self, weight: Self, bias: Option<Self>, window: [usize; 3]) -> Result<Self> {
        let (patches, fits) = self.patches("conv2d", window)?;
        let Patches { images: [batch, channels, ..], kernel, .. } = patches;
        let (k, filters) = weight.dims.rows_and_columns();
        if !fits || channels * kernel * kernel != k {
            return Err(Error::shapes(
                "conv2d",
                &self.dims,
                &[filters, k / kernel / kernel, kernel, kernel],
            ));
        }
        self.check_kind("conv2d", &weight)?;
        if let Some(bias) = &bias {
            if *bias.dims != [filters] {
                return Err(Error::shapes("conv2d", &[filters], &bias.dims));
            }
            self.check_kind("conv2d", bias)?;
        }
        let (result, area) = (self.dims_after(patches, filters), patches.areas().1);
        let dims = Dims::from([batch, area, filters]);
        let [x, w] = [&self, &weight].map(|operand| Matrix::plain(operand.buffer()));
        let bare = Product::bare(x, w, [batch.saturating_mul(area), k, filters]);
        let product = Product { bias: bias.as_ref().map(Self::buffer), ..bare };
        let y = self.buffer().resized(dims.elements(), Kernel::PatchGemm(product, patches))?;
        let filters_last = match bias {
            Some(bias) => Self::derived(y, dims, Op::Conv(patches), [self, weight, bias]),
            None => Self::derived(y, dims, Op::Conv(patches), [self, weight]),
        };
        filters_last.transpose()?.reshape(result)
    }

    pub fn pool2d(self, op: Pooling, window: [usize; 3]) -> Result<Self> {
        let name = if op == Pooling::Max { "max_pool2d" } else { "avg_pool2d" };
        let (patches, fits) = self.patches(name, window)?;
        let Patches { images, kernel, padding, .. } = patches;
        if padding > kernel / 2 {
            return Err(Error::argument(
                name,
                format!("the padding is {padding}, more than half of the kernel {kernel}"),
            ));
        }
        if !fits || images[2..].contains(&0) {
            return Err(Error::shapes(name, &self.dims, &[kernel, kernel]));
        }
        let (x, dims) = (self.buffer(), self.dims_after(patches, images[1]));
        let y = x.resized(dims.elements(), Kernel::Pool { op, x, patches })?;
        Ok(Self::derived(y, dims, Op::Pool(op, patches), [self]))
    }

    /// Also says whether the kernel fits the padded images.
    fn patches(&self, op: &'static str, window: [usize; 3]) -> Result<(Patches, bool)> {
        check_window(op, window)?;
        let ([kernel, stride, padding], mut images) = (window, [1; 4]);
        images[4 - self.dims.len()..].copy_from_slice(&self.dims);
        Ok((
            Patches { images, kernel, stride, padding },
            images[2].min(images[3]) + 2 * padding >= kernel,
        ))
    }

    fn dims_after(&self, patches: Patches, channels: usize) -> Dims {
        let (axis, [rows, columns]) = (self.dims.len() - 3, patches.positions());
        self.dims.with(axis, channels).with(axis + 1, rows).with(axis + 2, columns)
    }
}

/// `dy` has a row for each patch, and a column for each filter.
pub(super) fn gradient(
    patches: Patches,
    origin: &Origin,
    operand: usize,
    dy: &Buffer,
) -> Result<Buffer> {
    let (images, weight) = (origin.operand(0), origin.operand(1));
    let [batch, channels, ..] = patches.images;
    let (m, k) = (batch * patches.areas().1, channels * patches.kernel * patches.kernel);
    let Some(n) = dy.len().checked_div(m) else {
        return origin.operand(operand).sibling(Kernel::Fill { value: 0.0 });
    };
    match operand {
        0 => {
            let product = Product::bare(Matrix::plain(dy), Matrix::transposed(weight), [m, n, k]);
            let rows = dy.resized(m.saturating_mul(k), Kernel::Gemm(product))?;
            images.sibling(Kernel::Fold { x: &rows, patches })
        }
        1 => {
            let product = Product::bare(Matrix::transposed(images), Matrix::plain(dy), [k, m, n]);
            weight.sibling(Kernel::PatchGemm(product, patches))
        }
        _ => {
            let span = Span { outer: 1, len: m, inner: n };
            dy.resized(n, Kernel::Reduce { op: Reduction::Sum, x: dy, span })
        }
    }
}
