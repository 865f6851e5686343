//! The gradients of a convolution that ends in a ReLU, which leaves half or more of them zero.
//!
//! With an image's channels last, a line of a patch is one run of memory. So the sparse product
//! reads the patches where they lie, and adds their gradients straight onto the image.

use super::super::memory::Memory;
use super::super::patches::{fill_grid, padded_sides};
use super::super::real::Real;
use super::super::sparse::{Layout, add_product, chunk_len};
use super::super::transpose::transpose;
use super::super::{elementwise, reduce};
use super::{Convolver, scratch};
use crate::backend::{Conv, Patches, Reduction, Span, Unary};
use crate::error::Result;

/// The layouts of one padded image's patches and of the filters, both with their channels last.
struct Layouts {
    tables: Memory,
    /// The patches, the filters, and the chunks of each of those.
    lens: [usize; 3],
    /// From one filter to the next. An odd number of chunks spreads them over the cache's sets.
    filter_stride: usize,
}

impl Layouts {
    fn new<F>(patches: Patches, filters: usize) -> Result<Self> {
        let (chunk, channels) = (chunk_len::<F>(), patches.images[1]);
        let lens @ [area, _, chunks] = [patches.areas().1, filters, patches.len() / chunk];
        let (line, filter_stride) = (padded_sides(patches)[1] * channels, (chunks | 1) * chunk);
        let (lines, stride) = (patches.window()[0], patches.stride);
        let mut tables = Memory::take((area + filters + 2 * chunks) * size_of::<usize>())?;
        let mut rest = tables.as_mut_slice();
        for (grid, steps) in [
            (patches.positions(), [0, stride * line, stride * channels]),
            ([lines, chunks / lines], [0, line, chunk]),
            ([1, filters], [0, 0, filter_stride]),
            ([1, chunks], [0, 0, chunk]),
        ] {
            let table;
            (table, rest) = rest.split_at_mut(grid[0] * grid[1]);
            fill_grid(table, grid, steps);
        }
        Ok(Self { tables, lens, filter_stride })
    }

    fn patches(&self) -> Layout<'_> {
        let (rows, rest) = self.tables.as_slice().split_at(self.lens[0]);
        Layout { rows, chunks: &rest[..self.lens[2]] }
    }

    fn filters(&self) -> Layout<'_> {
        let [area, filters, chunks] = self.lens;
        let (rows, rest) = self.tables.as_slice()[area + chunks..].split_at(filters);
        Layout { rows, chunks: &rest[..chunks] }
    }
}

impl Convolver {
    /// Whether the methods below apply: a line of a patch must be whole chunks.
    pub(super) fn skips_zeros<F>(self) -> bool {
        let Conv { patches, activation, .. } = self.conv;
        let line = patches.kernel * patches.images[1];
        let fits = line > 0 && line.is_multiple_of(chunk_len::<F>());
        fits && activation == Some(Unary::Relu) && !self.host.blas
    }

    pub(super) fn sparse_image_gradient<F: Real>(
        self,
        [weight, y, dy]: [&[F]; 3],
        out: &mut [F],
    ) -> Result<()> {
        let Self { simd, conv: Conv { patches, filters, .. }, .. } = self;
        let (channels, (pixels, area)) = (patches.images[1], patches.areas());
        let (layouts, taps) = (Layouts::new::<F>(patches, filters)?, patches.len() / channels);
        let mut reordered = scratch::<F>(filters * layouts.filter_stride)?;
        for tap in 0..taps {
            let (from, to) =
                (&weight[tap * filters..], &mut reordered.as_mut_slice()[tap * channels..]);
            transpose(simd, [channels, filters], from, taps * filters, to, layouts.filter_stride);
        }
        let weight = (reordered.as_slice(), layouts.filters());

        self.each_group(out, channels * pixels, |images, out| {
            let mut padded = scratch::<F>(self.padded_len())?;
            let padded = &mut padded.as_mut_slice()[..self.padded_len()];
            for (image, out) in images.zip(out.chunks_exact_mut(channels * pixels)) {
                let dz = self.preactivation_gradient([y, dy], image..image + 1)?;
                padded.fill(F::zero());
                let dz = &dz.as_slice()[..area * filters];
                add_product(simd, dz, weight, (padded, layouts.patches()));
                self.each_run(|len, at, padded_at| {
                    let (from, to) = (&padded[padded_at..], &mut out[at..]);
                    transpose(simd, [len, channels], from, channels, to, pixels);
                });
            }
            Ok(())
        })
    }

    /// The images' terms are added in order. Threads share the filters, so no sum is cut.
    pub(super) fn sparse_parameter_gradients<F: Real>(
        self,
        operands: [&[F]; 3],
        weight: &mut [F],
        bias: &mut [F],
    ) -> Result<()> {
        let Conv { patches, filters, .. } = self.conv;
        let share = filters.div_ceil(self.threads());
        let layouts = Layouts::new::<F>(patches, share)?;
        let stride = layouts.filter_stride;
        let mut sums = scratch::<F>(filters * stride)?;
        let sums = &mut sums.as_mut_slice()[..filters * stride];
        let parts = sums.chunks_mut(share * stride).zip(bias.chunks_mut(share)).enumerate();
        let results = self.host.threads.each(parts, |(index, (sums, bias))| {
            self.filter_gradients(operands, &layouts, index * share, sums, bias)
        });
        results.into_iter().collect::<Result<()>>()?;
        let channels = patches.images[1];
        let taps = patches.len() / channels;
        for tap in 0..taps {
            let (from, to) = (&sums[tap * channels..], &mut weight[tap * filters..]);
            transpose(self.simd, [filters, channels], from, stride, to, taps * filters);
        }
        Ok(())
    }

    /// The gradients of the `bias.len()` filters from `first`, with their channels last.
    fn filter_gradients<F: Real>(
        self,
        [x, y, dy]: [&[F]; 3],
        layouts: &Layouts,
        first: usize,
        weight: &mut [F],
        bias: &mut [F],
    ) -> Result<()> {
        let Self { simd, conv: Conv { patches, filters, .. }, .. } = self;
        let ([batch, channels, ..], (pixels, area)) = (patches.images, patches.areas());
        let layout = Layout { rows: &layouts.filters().rows[..bias.len()], ..layouts.filters() };
        let (len, padded_len) = (bias.len() * area, self.padded_len());
        let mut memory = [scratch::<F>(padded_len)?, scratch::<F>(len)?, scratch::<F>(len)?];
        let [padded, dz, totals] = memory.each_mut().map(Memory::as_mut_slice::<F>);
        let (padded, dz, totals) = (&mut padded[..padded_len], &mut dz[..len], &mut totals[..len]);
        [&mut *padded, totals, weight].into_iter().for_each(|sums| sums.fill(F::zero()));
        for image in 0..batch {
            let x = self.images_of(x, image..image + 1);
            self.each_run(|len, at, padded_at| {
                let (from, to) = (&x[at..], &mut padded[padded_at..]);
                transpose(simd, [channels, len], from, pixels, to, channels);
            });
            let [y, dy] = [y, dy].map(|all| &all[(image * filters + first) * area..][..len]);
            dz.copy_from_slice(dy);
            elementwise::unary_gradient(simd, Unary::Relu, [y, y], dz);
            elementwise::accumulate(simd, dz, totals);
            add_product(simd, dz, (padded, layouts.patches()), (weight, layout));
        }
        let span = Span { outer: bias.len(), len: area, inner: 1 };
        reduce::reduce(simd, Reduction::Sum, totals, span, bias);
        Ok(())
    }

    /// The elements of one image with its padding.
    fn padded_len(self) -> usize {
        let [height, width] = padded_sides(self.conv.patches);
        self.conv.patches.images[1].saturating_mul(height).saturating_mul(width)
    }

    /// Calls `visit(pixels, start in a channel, start in the padded image with its channels last)`
    /// for each run of pixels that no padding interrupts.
    fn each_run(self, mut visit: impl FnMut(usize, usize, usize)) {
        let patches @ Patches { images: [_, channels, height, width], .. } = self.conv.patches;
        let ([top, left], [_, full_width]) = (patches.paddings(), padded_sides(patches));
        if patches.padding == 0 {
            return visit(height * width, 0, 0);
        }
        for row in (0..height).filter(|_| width > 0) {
            visit(width, row * width, ((top + row) * full_width + left) * channels);
        }
    }
}
