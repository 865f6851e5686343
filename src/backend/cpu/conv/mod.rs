//! A convolution and its gradients, a few images at a time.
//!
//! Tensors have their channels first, and the products want them last. Each group of images is
//! reordered, multiplied and activated while it is in the cache, so no reordered tensor is stored.

mod relu;

use core::ops::Range;

use super::gemm::gemm;
use super::memory::Memory;
use super::patches::{self, OffsetTables};
use super::real::Real;
use super::simd::Simd;
use super::transpose::{each_matrix, transpose};
use super::{Host, elementwise, reduce};
use crate::backend::{Conv, Matrix, Patches, Product, Reduction, Span};
use crate::error::Result;

/// A group has up to this many patches, or else is one image. A product's rows are cut likewise.
const BLOCK: usize = 256;
/// Fewer multiply-adds than this end before a second thread could help.
const PRODUCTS_WORTH_SHARING: usize = 1 << 22;

/// Runs one convolution's kernels. Its output has at least one element.
#[derive(Clone, Copy)]
pub(super) struct Convolver {
    pub simd: Simd,
    pub host: Host,
    pub conv: Conv,
}

fn scratch<F: Real>(len: usize) -> Result<Memory> {
    Memory::take(len.saturating_mul(size_of::<F>()))
}

impl Convolver {
    pub fn forward<F: Real>(
        self,
        [x, weight]: [&[F]; 2],
        bias: Option<&[F]>,
        out: &mut [F],
    ) -> Result<()> {
        let Self { simd, host, conv: Conv { patches, filters, activation } } = self;
        let (area, tables) = (patches.areas().1, OffsetTables::new(self.group(self.group_len()))?);
        self.each_group(out, filters * area, |images, out| {
            let (group, x) = (self.group(images.len()), self.images_of(x, images));
            let padded = patches::padded(group, x)?;
            let x = Matrix::plain(padded.as_ref().map_or(x, Memory::as_slice));
            let sizes = [out.len() / filters, patches.len(), filters];
            let product =
                Product { bias, activation, ..Product::bare(x, Matrix::plain(weight), sizes) };
            let mut memory = scratch::<F>(out.len())?;
            let y = &mut memory.as_mut_slice()[..out.len()];
            gemm(simd, host, product, Some(tables.get()), y)?;
            host.threads.split(out, area, &|at, out| {
                each_matrix(simd, [area, filters], y, at.start, out);
            });
            Ok(())
        })
    }

    /// Each pixel's terms are added by line of the kernel, and then by patch.
    pub fn image_gradient<F: Real>(self, [weight, y, dy]: [&[F]; 3], out: &mut [F]) -> Result<()> {
        if self.skips_zeros::<F>() {
            return self.sparse_image_gradient([weight, y, dy], out);
        }
        let Self { simd, host, conv: Conv { patches, filters, .. } } = self;
        let (channels, [down, across], (pixels, area)) =
            (patches.images[1], patches.window(), patches.areas());
        let line_len = across * channels;
        // From `[channels, down, across, filters]` to `[down, filters, across, channels]`.
        let mut reordered = scratch::<F>(weight.len())?;
        for tap in 0..down * across {
            let start = tap / across * filters * line_len + tap % across * channels;
            let (from, to) = (&weight[tap * filters..], &mut reordered.as_mut_slice()[start..]);
            transpose(simd, [channels, filters], from, down * across * filters, to, line_len);
        }
        let weights = reordered.as_slice::<F>()[..weight.len()].chunks_exact(filters * line_len);

        self.each_group(out, channels * pixels, |images, out| {
            let (group, rows) = (self.group(images.len()), images.len() * area);
            let dz = self.preactivation_gradient([y, dy], images)?;
            let (mut lines, mut dx) = (scratch::<F>(rows * line_len)?, scratch::<F>(out.len())?);
            let lines = &mut lines.as_mut_slice()[..rows * line_len];
            let dx = &mut dx.as_mut_slice()[..out.len()];
            dx.fill(F::zero());
            for (line, weight) in weights.clone().enumerate() {
                let [dz, weight] = [dz.as_slice(), weight].map(Matrix::plain);
                gemm(
                    simd,
                    host,
                    Product::bare(dz, weight, [rows, filters, line_len]),
                    None,
                    lines,
                )?;
                patches::fold_line(simd, group, line, lines, dx);
            }
            each_matrix(simd, [pixels, channels], dx, 0, out);
            Ok(())
        })
    }

    /// The groups' terms are added in order. Threads share the rows of the weight, so no sum is cut.
    pub fn parameter_gradients<F: Real>(
        self,
        [x, y, dy]: [&[F]; 3],
        weight: &mut [F],
        bias: &mut [F],
    ) -> Result<()> {
        if self.skips_zeros::<F>() {
            return self.sparse_parameter_gradients([x, y, dy], weight, bias);
        }
        let Conv { patches, filters, .. } = self.conv;
        let tables = OffsetTables::new(self.group(self.group_len()))?;
        // A library's bits depend on the sizes of each call, so its shares are whole blocks.
        let unit = if self.host.blas { BLOCK } else { 8 };
        let share = patches.len().div_ceil(self.threads()).next_multiple_of(unit);
        if share >= patches.len() {
            return self.parameter_rows([x, y, dy], &tables, 0, weight, Some(bias));
        }
        let mut bias = Some(bias);
        let parts = weight.chunks_mut(share * filters).enumerate().map(|part| (part, bias.take()));
        let results = self.host.threads.each(parts, |((index, weight), bias)| {
            self.parameter_rows([x, y, dy], &tables, index * share, weight, bias)
        });
        results.into_iter().collect()
    }

    /// `weight` is the rows of the weight's gradient from `first_row`.
    fn parameter_rows<F: Real>(
        self,
        [x, y, dy]: [&[F]; 3],
        tables: &OffsetTables,
        first_row: usize,
        weight: &mut [F],
        mut bias: Option<&mut [F]>,
    ) -> Result<()> {
        let Self { simd, host, conv: Conv { patches, filters, .. } } = self;
        let (batch, [corners, within]) = (patches.images[0], tables.get());
        let mut terms = scratch::<F>(weight.len().min(BLOCK * filters).max(filters))?;
        weight.fill(F::zero());
        bias.iter_mut().for_each(|bias| bias.fill(F::zero()));
        for first in (0..batch).step_by(self.group_len()) {
            let images = first..batch.min(first + self.group_len());
            let depth = images.len() * patches.areas().1;
            let dz = self.preactivation_gradient([y, dy], images.clone())?;
            let dz = &dz.as_slice()[..depth * filters];
            let (group, x) = (self.group(images.len()), self.images_of(x, images));
            let padded = patches::padded(group, x)?;
            let x = Matrix::plain(padded.as_ref().map_or(x, Memory::as_slice));
            for (block, sums) in weight.chunks_mut(BLOCK * filters).enumerate() {
                let sizes = [sums.len() / filters, depth, filters];
                let offsets = Some([&within[first_row + block * BLOCK..], corners]);
                let terms = &mut terms.as_mut_slice()[..sums.len()];
                gemm(simd, host, Product::bare(x, Matrix::plain(dz), sizes), offsets, terms)?;
                elementwise::accumulate(simd, terms, sums);
            }
            if let Some(bias) = &mut bias {
                let (span, terms) =
                    (Span { outer: 1, len: depth, inner: filters }, terms.as_mut_slice());
                reduce::reduce(simd, Reduction::Sum, dz, span, &mut terms[..filters]);
                elementwise::accumulate(simd, terms, bias);
            }
        }
        Ok(())
    }

    /// The gradient of these images' outputs before the activation, as `[patches, filters]`.
    fn preactivation_gradient<F: Real>(
        self,
        [y, dy]: [&[F]; 2],
        images: Range<usize>,
    ) -> Result<Memory> {
        let Conv { patches, filters, activation } = self.conv;
        let area = patches.areas().1;
        let [y, dy] =
            [y, dy].map(|all| &all[images.start * filters * area..images.end * filters * area]);
        let (mut memory, mut chained) = (scratch::<F>(dy.len())?, None);
        if let Some(op) = activation {
            let dz = &mut chained.insert(scratch::<F>(dy.len())?).as_mut_slice()[..dy.len()];
            dz.copy_from_slice(dy);
            elementwise::unary_gradient(self.simd, op, [y, y], dz);
        }
        let dz = chained.as_ref().map_or(dy, Memory::as_slice);
        each_matrix(self.simd, [filters, area], dz, 0, &mut memory.as_mut_slice()[..dy.len()]);
        Ok(memory)
    }

    /// The images in each group but the last. It depends on the sizes alone.
    fn group_len(self) -> usize {
        let (batch, most) = (self.conv.patches.images[0], BLOCK / self.conv.patches.areas().1);
        batch.div_ceil(batch.div_ceil(most.max(1)))
    }

    /// The patches of a group of `len` images.
    fn group(self, len: usize) -> Patches {
        let [_, channels, height, width] = self.conv.patches.images;
        Patches { images: [len, channels, height, width], ..self.conv.patches }
    }

    fn images_of<F>(self, x: &[F], images: Range<usize>) -> &[F] {
        let len: usize = self.conv.patches.images[1..].iter().product();
        &x[images.start * len..images.end * len]
    }

    /// How many threads are worth using.
    fn threads(self) -> usize {
        let Conv { patches, filters, .. } = self.conv;
        let sizes = [patches.images[0], patches.areas().1, patches.len(), filters];
        let products = sizes.into_iter().fold(1, usize::saturating_mul);
        if products < PRODUCTS_WORTH_SHARING { 1 } else { self.host.threads.available() }
    }

    /// `work` on each group's range of images, and its part of `out`. Threads share the groups if
    /// there is one for each, and otherwise each product.
    fn each_group<F: Real>(
        self,
        out: &mut [F],
        image_len: usize,
        work: impl Fn(Range<usize>, &mut [F]) -> Result<()> + Sync,
    ) -> Result<()> {
        let len = self.group_len();
        let mut groups = out.chunks_mut(len * image_len).enumerate();
        let run = |(index, out): (usize, &mut [F])| {
            work(index * len..index * len + out.len() / image_len, out)
        };
        if (2..=groups.len()).contains(&self.threads()) {
            self.host.threads.each(groups, run).into_iter().collect()
        } else {
            groups.try_for_each(run)
        }
    }
}
