//! Images seen as the matrix of their patches, which makes a convolution one product.
//!
//! That matrix is never stored. Its element `(patch, k)` is at the sum of two offsets into the
//! padded images, one for the patch and one for `k`.

use alloc::vec::Vec;

use super::memory::Memory;
use super::real::Real;
use super::threads::Threads;
use crate::backend::Patches;
use crate::error::Result;

fn padded_sides(patches: Patches) -> [usize; 2] {
    [2, 3].map(|axis| patches.images[axis] + 2 * patches.padding)
}

/// Of each patch's corner, and of each element from its patch's corner.
pub(super) fn offsets(patches: Patches) -> [Vec<usize>; 2] {
    let Patches { images: [batch, channels, ..], kernel, stride, .. } = patches;
    let ([height, width], [rows, columns]) = (padded_sides(patches), patches.positions());
    let grid = |counts: [usize; 3], steps: [usize; 3]| {
        let mut offsets = Vec::with_capacity(counts.iter().product());
        for plane in 0..counts[0] {
            for line in (0..counts[1]).map(|row| plane * steps[0] + row * steps[1]) {
                offsets.extend((0..counts[2]).map(|column| line + column * steps[2]));
            }
        }
        offsets
    };
    [
        grid([batch, rows, columns], [channels * height * width, stride * width, stride]),
        grid([channels, kernel, kernel], [height * width, width, 1]),
    ]
}

/// Zeros for the images with their padding.
fn padded_zeros<F: Real>(patches: Patches) -> Result<Memory> {
    let ([batch, channels, ..], [height, width]) = (patches.images, padded_sides(patches));
    let len = [batch, channels, height, width].into_iter().fold(1, usize::saturating_mul);
    let mut memory = Memory::take(len.saturating_mul(size_of::<F>()))?;
    memory.as_mut_slice()[..len].fill(F::zero());
    Ok(memory)
}

/// Calls `visit(offset without padding, offset with it)` for the start of each line of pixels.
fn for_each_line(patches: Patches, mut visit: impl FnMut(usize, usize)) {
    let Patches { images: [batch, channels, height, width], padding, .. } = patches;
    let [full_height, full_width] = padded_sides(patches);
    for plane in 0..batch * channels {
        for row in 0..height {
            let padded = (plane * full_height + row + padding) * full_width + padding;
            visit((plane * height + row) * width, padded);
        }
    }
}

pub(super) fn pad<F: Real>(patches: Patches, images: &[F]) -> Result<Memory> {
    let (mut memory, width) = (padded_zeros::<F>(patches)?, patches.images[3]);
    let padded = memory.as_mut_slice();
    for_each_line(patches, |from, to| {
        padded[to..][..width].copy_from_slice(&images[from..][..width])
    });
    Ok(memory)
}

/// Each pixel's terms are added in the order of the patches.
pub(super) fn fold<F: Real>(
    threads: Threads,
    patches: Patches,
    rows: &[F],
    out: &mut [F],
) -> Result<()> {
    let [batch, channels, height, width] = patches.images;
    let one = Patches { images: [1, channels, height, width], ..patches };
    let [corners, within] = offsets(one);
    let fold_image = |(rows, image): (&[F], &mut [F])| {
        let mut memory = padded_zeros::<F>(one)?;
        let padded = memory.as_mut_slice::<F>();
        for (&corner, row) in corners.iter().zip(rows.chunks_exact(within.len())) {
            let patch = &mut padded[corner..];
            for (&offset, &value) in within.iter().zip(row) {
                patch[offset] = patch[offset] + value;
            }
        }
        for_each_line(one, |to, from| {
            image[to..][..width].copy_from_slice(&padded[from..][..width])
        });
        Ok(())
    };
    let threads = if threads.share(rows.len(), 1).is_some() { threads } else { Threads::ONE };
    let images = rows.chunks_exact(rows.len() / batch).zip(out.chunks_exact_mut(out.len() / batch));
    threads.each(images, fold_image).into_iter().collect()
}
