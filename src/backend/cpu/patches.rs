//! Images seen as the matrix of their patches, which makes a convolution one product.
//!
//! That matrix is never stored. Its element `(patch, k)` is at the sum of two offsets into the
//! padded images, one for the patch and one for `k`.

use super::gemm::Offsets;
use super::memory::Memory;
use super::real::Real;
use super::simd::Simd;
use crate::backend::Patches;
use crate::error::Result;

pub(super) fn padded_sides(patches: Patches) -> [usize; 2] {
    [0, 1].map(|axis| patches.images[2 + axis] + 2 * patches.paddings()[axis])
}

/// The offset of each patch's corner, and of each element from its patch's corner.
pub(super) struct OffsetTables {
    memory: Memory,
    lens: [usize; 2],
}

impl OffsetTables {
    pub fn new(patches: Patches) -> Result<Self> {
        let Patches { images: [batch, channels, ..], stride, .. } = patches;
        let ([height, width], [rows, columns]) = (padded_sides(patches), patches.positions());
        let [down, across] = patches.window();
        let lens = [batch * rows * columns, patches.len()];
        let mut memory = Memory::take((lens[0] + lens[1]).saturating_mul(size_of::<usize>()))?;
        let (corners, within) = memory.as_mut_slice()[..lens[0] + lens[1]].split_at_mut(lens[0]);
        fill_grid(corners, [rows, columns], [channels * height * width, stride * width, stride]);
        fill_grid(within, [down, across], [height * width, width, 1]);
        Ok(Self { memory, lens })
    }

    /// `[corners, within]`.
    pub fn get(&self) -> Offsets<'_> {
        let (corners, within) = self.memory.as_slice().split_at(self.lens[0]);
        [corners, &within[..self.lens[1]]]
    }
}

/// `offsets[plane, row, column]` is the dot product of its index with `steps`.
pub(super) fn fill_grid(offsets: &mut [usize], [rows, columns]: [usize; 2], steps: [usize; 3]) {
    for (plane, offsets) in offsets.chunks_exact_mut(rows * columns).enumerate() {
        for (row, offsets) in offsets.chunks_exact_mut(columns).enumerate() {
            for (column, offset) in offsets.iter_mut().enumerate() {
                *offset = plane * steps[0] + row * steps[1] + column * steps[2];
            }
        }
    }
}

/// A copy of the images with their padding, if they have any.
pub(super) fn padded<F: Real>(patches: Patches, images: &[F]) -> Result<Option<Memory>> {
    if patches.padding == 0 {
        return Ok(None);
    }
    let [batch, channels, height, width] = patches.images;
    let ([full_height, full_width], [top, left]) = (padded_sides(patches), patches.paddings());
    let len = [batch, channels, full_height, full_width].into_iter().fold(1, usize::saturating_mul);
    let mut memory = Memory::take(len.saturating_mul(size_of::<F>()))?;
    let padded = &mut memory.as_mut_slice()[..len];
    padded.fill(F::zero());
    for plane in 0..batch * channels {
        for row in 0..height {
            let line = &images[(plane * height + row) * width..][..width];
            let start = (plane * full_height + top + row) * full_width + left;
            padded[start..][..width].copy_from_slice(line);
        }
    }
    Ok(Some(memory))
}

/// Adds line `line` of each patch onto the images, in the order of the patches.
///
/// Both have their channels last, so a line of a patch is one run of an image: `lines` is
/// `[patches, kernel, channels]`, and `images` is `[batch, height, width, channels]`.
pub(super) fn fold_line<F: Real>(
    simd: Simd,
    patches: Patches,
    line: usize,
    lines: &[F],
    images: &mut [F],
) {
    let Patches { images: [_, channels, height, width], kernel, stride, .. } = patches;
    let ([rows, columns], [top, left]) = (patches.positions(), patches.paddings());
    simd.vectorize(
        #[inline(always)]
        || {
            for (index, lines) in lines.chunks_exact(columns * kernel * channels).enumerate() {
                let down = (index % rows * stride + line).checked_sub(top);
                let Some(down) = down.filter(|&down| down < height) else { continue };
                let pixels = &mut images[(index / rows * height + down) * width * channels..];
                for (column, taps) in lines.chunks_exact(kernel * channels).enumerate() {
                    // In padded pixels, without those that lie in the padding.
                    let start = column * stride;
                    let (first, end) = (start.max(left), (start + kernel).min(left + width));
                    if first < end {
                        let run = &mut pixels[(first - left) * channels..(end - left) * channels];
                        add(&taps[(first - start) * channels..], run);
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn add<F: Real>(terms: &[F], sums: &mut [F]) {
    const RUN: usize = 16;
    let (term_runs, last_terms) = terms[..sums.len()].as_chunks::<RUN>();
    let (sum_runs, last_sums) = sums.as_chunks_mut::<RUN>();
    for (sums, terms) in sum_runs.iter_mut().zip(term_runs) {
        *sums = core::array::from_fn(|i| sums[i] + terms[i]);
    }
    last_sums.iter_mut().zip(last_terms).for_each(|(sum, &term)| *sum = *sum + term);
}
