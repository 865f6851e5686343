//! A convolution and its gradients, as cuBLAS products over unfolded patches.

use super::launch::{launch, multiply, reduce};
use super::program::blocks;
use super::words::words;
use crate::backend::{Buffer, Conv, Matrix, Patches, Product, Reduction, Span};
use crate::error::Result;

/// The patches, the elements of each, and the filters.
fn sizes(Conv { patches, filters, .. }: Conv) -> [usize; 3] {
    [patches.images[0] * patches.areas().1, patches.len(), filters]
}

/// A row for each patch of the images `x`.
fn unfold(patches: Patches, x: &Buffer) -> Result<Buffer> {
    let rows =
        x.unwritten((patches.images[0] * patches.areas().1).saturating_mul(patches.len()))?;
    if rows.len > 0 {
        let arguments = words![&rows, rows.len, x, patches];
        launch(x, ("unfold", x.kind), [blocks(rows.len), 1], &arguments)?;
    }
    Ok(rows)
}

/// The gradient of the output before the activation, as `[patches, filters]`.
fn preactivation_gradient(conv: Conv, y: &Buffer, dy: &Buffer) -> Result<Buffer> {
    let dz = dy.unwritten(dy.len)?;
    let arguments =
        words![&dz, dz.len, y, dy, conv.filters, conv.patches.areas().1, conv.activation];
    launch(dy, ("conv_epilogue_gradient", dy.kind), [blocks(dz.len), 1], &arguments)?;
    Ok(dz)
}

pub(super) fn forward(
    conv: Conv,
    [x, weight]: [&Buffer; 2],
    bias: Option<&Buffer>,
    out: &Buffer,
) -> Result<()> {
    let (rows, sums) = (unfold(conv.patches, x)?, out.unwritten(out.len)?);
    multiply(Product::bare(Matrix::plain(&rows), Matrix::plain(weight), sizes(conv)), &sums)?;
    let arguments =
        words![out, out.len, &sums, bias, conv.filters, conv.patches.areas().1, conv.activation];
    launch(out, ("conv_epilogue", out.kind), [blocks(out.len), 1], &arguments)
}

pub(super) fn image_gradient(
    conv: Conv,
    [weight, y, dy]: [&Buffer; 3],
    out: &Buffer,
) -> Result<()> {
    let ([m, k, n], dz) = (sizes(conv), preactivation_gradient(conv, y, dy)?);
    let rows = out.unwritten(m.saturating_mul(k))?;
    multiply(Product::bare(Matrix::plain(&dz), Matrix::transposed(weight), [m, n, k]), &rows)?;
    launch(
        out,
        ("fold", out.kind),
        [blocks(out.len), 1],
        &words![out, out.len, &rows, conv.patches],
    )
}

pub(super) fn parameter_gradients(
    conv: Conv,
    [x, y, dy]: [&Buffer; 3],
    weight: &Buffer,
    bias: &Buffer,
) -> Result<()> {
    let ([m, k, n], dz) = (sizes(conv), preactivation_gradient(conv, y, dy)?);
    if k > 0 {
        let rows = unfold(conv.patches, x)?;
        multiply(Product::bare(Matrix::transposed(&rows), Matrix::plain(&dz), [k, m, n]), weight)?;
    }
    reduce(Reduction::Sum, &dz, Span { outer: 1, len: m, inner: n }, bias)
}
