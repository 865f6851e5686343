//! Between images and the matrix of their patches, which makes a convolution one product.

use super::real::Real;
use crate::backend::Patches;

/// Calls `visit(image offset, patch offset, length)` for each run of a kernel's row that lies
/// within its image. Padding is never visited.
#[inline(always)]
fn for_each_run(patches: Patches, mut visit: impl FnMut(usize, usize, usize)) {
    let Patches { images: [batch, channels, height, width], kernel, stride, padding } = patches;
    let [out_height, out_width] = patches.positions();
    // The offsets in the kernel that fall on an axis of `len`, when it starts at `start` - `padding`.
    let inside = |start: usize, len: usize| {
        padding.saturating_sub(start)..kernel.min((len + padding).saturating_sub(start))
    };
    let mut patch = 0;
    for image in 0..batch {
        for top in (0..out_height).map(|row| row * stride) {
            for left in (0..out_width).map(|column| column * stride) {
                let columns = inside(left, width);
                for channel in (0..channels).filter(|_| !columns.is_empty()) {
                    for row in inside(top, height) {
                        let line = (image * channels + channel) * height + top + row - padding;
                        let place = patch + (channel * kernel + row) * kernel + columns.start;
                        visit(line * width + left + columns.start - padding, place, columns.len());
                    }
                }
                patch += channels * kernel * kernel;
            }
        }
    }
}

pub(super) fn unfold<F: Real>(patches: Patches, images: &[F], out: &mut [F]) {
    if patches.padding > 0 {
        out.fill(F::zero());
    }
    for_each_run(patches, |from, to, len| out[to..][..len].copy_from_slice(&images[from..][..len]));
}

pub(super) fn fold<F: Real>(patches: Patches, unfolded: &[F], out: &mut [F]) {
    out.fill(F::zero());
    for_each_run(patches, |to, from, len| {
        for (total, &value) in out[to..][..len].iter_mut().zip(&unfolded[from..]) {
            *total = *total + value;
        }
    });
}
