//! Convolution, as a matrix product over patches, and pooling.
//!
//! Images are `[channels, height, width]` and sequences `[channels, length]`, perhaps in a batch.
//! A window is `[kernel, stride, padding]`.

use alloc::format;

use super::{Dims, Op, Operand, Origin, Raw};
use crate::backend::{Buffer, Conv, Kernel, Patches, Pooling, Unary};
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
    /// Convolves the last `axes` axes, 1 or 2. `weight` is `[channels * kernel^axes, filters]`.
    /// The activation must be one whose gradient needs only its output.
    pub fn conv(
        self,
        axes: usize,
        (weight, bias): (Self, Option<Self>),
        window: [usize; 3],
        activation: Option<Unary>,
    ) -> Result<Self> {
        let name = if axes == 1 { "conv1d" } else { "conv2d" };
        let (patches, fits) = self.patches(name, axes, window)?;
        let (k, filters) = weight.dims.rows_and_columns();
        if !fits || patches.len() != k {
            let [down, across] = patches.window();
            let filters = [filters, k / down / across, across, down];
            return Err(Error::shapes(name, &self.dims, &filters[..2 + axes]));
        }
        self.check_kind(name, &weight)?;
        if let Some(bias) = &bias {
            if *bias.dims != [filters] {
                return Err(Error::shapes(name, &[filters], &bias.dims));
            }
            self.check_kind(name, bias)?;
        }
        let (conv, dims) =
            (Conv { patches, filters, activation }, self.dims_after(patches, filters));
        let x = self.buffer();
        let kernel = Kernel::Conv {
            conv,
            x,
            weight: weight.buffer(),
            bias: bias.as_ref().map(Self::buffer),
        };
        let y = x.resized(dims.elements(), kernel)?;
        Ok(match bias {
            Some(bias) => Self::derived(y, dims, Op::Conv(conv), [self, weight, bias]),
            None => Self::derived(y, dims, Op::Conv(conv), [self, weight]),
        })
    }

    pub fn pool2d(self, op: Pooling, window: [usize; 3]) -> Result<Self> {
        let name = if op == Pooling::Max { "max_pool2d" } else { "avg_pool2d" };
        let (patches, fits) = self.patches(name, 2, window)?;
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

    /// Also says whether the kernel fits the padded images. A sequence is an image of one line.
    fn patches(
        &self,
        op: &'static str,
        axes: usize,
        window: [usize; 3],
    ) -> Result<(Patches, bool)> {
        check_window(op, window)?;
        let ([kernel, stride, padding], mut images) = (window, [1; 4]);
        let (items, sides) = self.dims.split_at(self.dims.len() - axes);
        images[2 - items.len()..2].copy_from_slice(items);
        images[4 - axes..].copy_from_slice(sides);
        let fits = sides.iter().all(|side| side + 2 * padding >= kernel);
        Ok((Patches { images, kernel, stride, padding, is_1d: axes == 1 }, fits))
    }

    fn dims_after(&self, patches: Patches, channels: usize) -> Dims {
        let (last, [rows, columns]) = (self.dims.len() - 1, patches.positions());
        let dims = self.dims.with(last, columns);
        if patches.is_1d {
            dims.with(last - 1, channels)
        } else {
            dims.with(last - 1, rows).with(last - 2, channels)
        }
    }
}

/// Gives `deliver` the gradient of each of the images, the weight and the bias that is tracked.
pub(super) fn backward<'graph>(
    (conv, origin): (Conv, &'graph Origin),
    y: &Buffer,
    dy: &Buffer,
    mut deliver: impl FnMut(&'graph Operand, Buffer) -> Result<()>,
) -> Result<()> {
    let (x, weight) = (origin.operand(0), origin.operand(1));
    let tracked = origin.operands.each_ref().map(|it| it.as_ref().filter(|it| it.tracked));
    if dy.len() == 0 {
        let zeros = |to: &Operand| to.value.buffer.sibling(Kernel::Fill { value: 0.0 });
        return tracked.into_iter().flatten().try_for_each(|to| deliver(to, zeros(to)?));
    }
    let [images, parameters @ ..] = tracked;
    if parameters.iter().any(Option::is_some) {
        let mut dweight = weight.unwritten(weight.len())?;
        let kernel = Kernel::ConvParameterGradients { conv, x, y, dy, dweight: &mut dweight };
        let dbias = dy.resized(conv.filters, kernel)?;
        for (to, gradient) in parameters.into_iter().zip([dweight, dbias]) {
            to.map_or(Ok(()), |to| deliver(to, gradient))?;
        }
    }
    let Some(images) = images else { return Ok(()) };
    deliver(images, x.sibling(Kernel::ConvImageGradient { conv, weight, y, dy })?)
}
