//! Kernels that pick, place or repeat elements.

use core::ops::Add;

use super::elementwise::SHORT_RUN;
use super::real::Real;
use crate::backend::{Section, Span, Swap};
use crate::error::{Error, Result};
use crate::pooled::List;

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

pub(super) fn nonzero_rows<F: Real>(x: &[F], width: usize) -> List<u32> {
    let mut rows: List<_> = (0..(x.len() / width) as u32).collect();
    let mut count = 0;
    // Without a branch, which would be mispredicted half of the time.
    let mut note = |index, is_nonzero| {
        rows[count] = index;
        count += usize::from(is_nonzero);
    };
    match width {
        1 => (0..).zip(x).for_each(|(index, &x)| note(index, x != F::zero())),
        _ => (0..)
            .zip(x.chunks_exact(width))
            .for_each(|(index, row)| note(index, row.iter().any(|&x| x != F::zero()))),
    }
    rows.truncate(count);
    rows
}

pub(super) fn check_indices(op: &'static str, index: &[u32], len: usize) -> Result<()> {
    match index.iter().find(|&&index| index as usize >= len) {
        Some(&index) => Err(Error::IndexOutOfRange { op, index: index as usize, len }),
        None => Ok(()),
    }
}

pub(super) fn gather<T: Copy>(
    x: &[T],
    index: &[u32],
    Span { outer, len, inner }: Span,
    out: &mut [T],
) {
    let count = index.len() / outer;
    if count == 1 && inner == 1 {
        for (row, (out, &index)) in out.iter_mut().zip(index).enumerate() {
            *out = x[row * len + index as usize];
        }
        return;
    }
    for (block, (index, out)) in
        index.chunks_exact(count).zip(out.chunks_exact_mut(count * inner)).enumerate()
    {
        for (j, &index) in index.iter().enumerate() {
            let from = (block * len + index as usize) * inner;
            copy_run(&x[from..], &mut out[j * inner..][..inner]);
        }
    }
}

pub(super) fn scatter<F: Real>(
    x: &[F],
    index: &[u32],
    Span { outer, len, inner }: Span,
    out: &mut [F],
) {
    out.fill(F::zero());
    let count = index.len() / outer;
    for block in 0..outer {
        for j in block * count..(block + 1) * count {
            let to = (block * len + index[j] as usize) * inner;
            match inner {
                1 => out[to] = out[to] + x[j],
                _ => add_run(&x[j * inner..][..inner], &mut out[to..]),
            }
        }
    }
}

/// Moves runs of `inner` elements. `x` and `out` hold the same whole blocks.
pub(super) fn swap_runs<T: Copy>(x: &[T], Swap { rows, columns, inner }: Swap, out: &mut [T]) {
    let block = rows * columns * inner;
    for (x, out) in x.chunks_exact(block).zip(out.chunks_exact_mut(block)) {
        for (column, out) in out.chunks_exact_mut(rows * inner).enumerate() {
            for (row, out) in out.chunks_exact_mut(inner).enumerate() {
                copy_run(&x[(row * columns + column) * inner..], out);
            }
        }
    }
}

/// A call to copy one element would cost many times the copy.
#[inline(always)]
fn copy_run<T: Copy>(from: &[T], to: &mut [T]) {
    match to {
        [only] => *only = from[0],
        _ => to.copy_from_slice(&from[..to.len()]),
    }
}

#[inline(always)]
fn add_run<T: Copy + Add<Output = T>>(terms: &[T], totals: &mut [T]) {
    totals.iter_mut().zip(terms).for_each(|(total, &term)| *total = *total + term);
}

pub(super) fn extract<T: Copy>(x: &[T], Section { start, len, stride }: Section, out: &mut [T]) {
    if len == 1 {
        return out.iter_mut().zip(x[start..].iter().step_by(stride)).for_each(|(to, &x)| *to = x);
    }
    for (run, out) in x.chunks_exact(stride).zip(out.chunks_exact_mut(len)) {
        copy_run(&run[start..], out);
    }
}

pub(super) fn accumulate_section<T: Copy + Add<Output = T>>(
    x: &[T],
    Section { start, len, stride }: Section,
    out: &mut [T],
) {
    if len < SHORT_RUN && !x.is_empty() {
        for column in 0..len {
            let totals = out[start + column..].iter_mut().step_by(stride);
            totals
                .zip(x[column..].iter().step_by(len))
                .for_each(|(total, &term)| *total = *total + term);
        }
        return;
    }
    for (part, run) in x.chunks_exact(len.max(1)).zip(out.chunks_exact_mut(stride)) {
        add_run(part, &mut run[start..]);
    }
}
