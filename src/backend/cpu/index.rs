//! Kernels that pick, place or repeat elements.

use super::real::Real;
use crate::backend::{Section, Span};
use crate::error::{Error, Result};

pub(super) fn broadcast<T: Copy>(x: &[T], Span { len, inner, .. }: Span, out: &mut [T]) {
    for (row, block) in x.chunks_exact(inner).zip(out.chunks_exact_mut(len * inner)) {
        match row {
            [value] => block.fill(*value),
            _ => block.chunks_exact_mut(inner).for_each(|copy| copy.copy_from_slice(row)),
        }
    }
}

/// A NaN counts as the largest value, as in NumPy and PyTorch.
pub(super) fn arg_max<F: Real>(x: &[F], len: usize, out: &mut [u32]) {
    for (row, out) in x.chunks_exact(len).zip(out) {
        let mut best = 0;
        for (i, &value) in row.iter().enumerate().skip(1) {
            if value > row[best] || (value.is_nan() && !row[best].is_nan()) {
                best = i;
            }
        }
        *out = best as u32;
    }
}

pub(super) fn select<F: Real>(x: &[F], index: &[u32], len: usize, out: &mut [F]) -> Result<()> {
    for (row, (&index, out)) in index.iter().zip(out).enumerate() {
        let index = index as usize;
        if index >= len {
            return Err(Error::IndexOutOfRange { op: "select", index, len });
        }
        *out = x[row * len + index];
    }
    Ok(())
}

pub(super) fn scatter<F: Real>(x: &[F], index: &[u32], len: usize, out: &mut [F]) {
    out.fill(F::zero());
    for ((row, &index), &value) in out.chunks_exact_mut(len).zip(index).zip(x) {
        row[index as usize] = value;
    }
}

pub(super) fn extract<T: Copy>(x: &[T], Section { start, len, stride }: Section, out: &mut [T]) {
    for (run, out) in x.chunks_exact(stride).zip(out.chunks_exact_mut(len)) {
        // A call to copy one element would cost many times the copy.
        match out {
            [only] => *only = run[start],
            _ => out.copy_from_slice(&run[start..][..len]),
        }
    }
}

pub(super) fn accumulate_section<F: Real>(
    x: &[F],
    Section { start, len, stride }: Section,
    out: &mut [F],
) {
    for (part, run) in x.chunks_exact(len.max(1)).zip(out.chunks_exact_mut(stride)) {
        for (total, &value) in run[start..].iter_mut().zip(part) {
            *total = *total + value;
        }
    }
}
