//! The CPU backend. Every kernel gives the same bits at every vector width: sums have one fixed
//! order, multiply-adds are always fused, and the transcendental functions are our own.

mod elementwise;
mod gemm;
mod index;
mod lanes;
mod math;
mod memory;
mod optim;
mod patches;
mod real;
mod reduce;
mod simd;
#[cfg(test)]
mod tests;
mod tile;
mod transpose;

pub(super) use memory::Memory;

use alloc::vec::Vec;

use bytemuck::Pod;
use num_traits::AsPrimitive;

use super::{Buffer, Kernel, Kind, Matrix, Product};
use crate::error::Result;
use crate::shapes::Scalar;
use real::Real;
use simd::Simd;

/// Evaluates `$body` with `$T` standing for the Rust type of a [`Kind`].
macro_rules! for_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        for_kind!($kind, $T => $body; F32 f32, F64 f64, U8 u8, U32 u32)
    };
    ($kind:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $kind {
            $(Kind::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl Buffer {
    fn slice<T: Pod>(&self) -> &[T] {
        &self.memory.as_slice()[..self.len]
    }

    fn slice_mut<T: Pod>(&mut self) -> &mut [T] {
        &mut self.memory.as_mut_slice()[..self.len]
    }
}

pub(super) fn upload<H: Scalar>(values: &[H], out: &mut Buffer) {
    assert_eq!(values.len(), out.len);
    for_kind!(out.kind, T => {
        for (out, value) in out.slice_mut::<T>().iter_mut().zip(values) {
            *out = value.widen().as_();
        }
    });
}

pub(super) fn download<H: Scalar>(buffer: &Buffer) -> Vec<H> {
    for_kind!(buffer.kind, T => buffer.slice::<T>().iter().map(|x| H::narrow(x.as_())).collect())
}

pub(super) fn run(kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    run_on(Simd::best(), kernel, out)
}

fn run_on(simd: Simd, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    // With an output to write, no kernel meets a zero row length except along a summed axis.
    if out.len == 0 {
        return Ok(());
    }
    let float = match kernel {
        Kernel::ArgMax { x, .. } | Kernel::AccumulateSquares { x } => x.kind,
        _ => out.kind,
    };
    match float {
        Kind::F64 => run_as::<f64>(simd, kernel, out),
        _ => run_as::<f32>(simd, kernel, out),
    }
}

/// `F` is the type of the kernel's float operands, if it has any.
fn run_as<F: Real>(simd: Simd, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    match kernel {
        Kernel::Fill { value } => for_kind!(out.kind, T => out.slice_mut::<T>().fill(value.as_())),
        Kernel::Copy { x } => {
            for_kind!(out.kind, T => out.slice_mut::<T>().copy_from_slice(x.slice()))
        }
        Kernel::Extract { x, section } => {
            for_kind!(out.kind, T => index::extract::<T>(x.slice(), section, out.slice_mut()));
        }
        Kernel::AccumulateSection { x, section } => {
            index::accumulate_section::<F>(x.slice(), section, out.slice_mut());
        }
        Kernel::Cast { x } => for_kind!(x.kind, T => upload(x.slice::<T>(), out)),
        Kernel::Unary { op, x } => elementwise::unary::<F>(simd, op, x.slice(), out.slice_mut()),
        Kernel::UnaryGradient { op, x, y } => {
            elementwise::unary_gradient::<F>(simd, op, [x.slice(), y.slice()], out.slice_mut());
        }
        Kernel::Binary { op, a, b } => {
            elementwise::binary::<F>(simd, op, [a.slice(), b.slice()], out.slice_mut());
        }
        Kernel::BinaryGradient { op, side, a, b, dy } => {
            let operands = [a, b, dy].map(Buffer::slice::<F>);
            elementwise::binary_gradient(simd, op, side, operands, out.slice_mut());
        }
        Kernel::Accumulate { x } => elementwise::accumulate::<F>(simd, x.slice(), out.slice_mut()),
        Kernel::Blend { x, weight } => {
            elementwise::blend(simd, x.slice(), F::of(weight), out.slice_mut());
        }
        Kernel::Gemm(Product { a, b, m, k, n, bias, activation }) => {
            let [a, b] =
                [a, b].map(|x| Matrix { data: x.data.slice::<F>(), transposed: x.transposed });
            let product = Product { a, b, m, k, n, bias: bias.map(Buffer::slice), activation };
            gemm::gemm(simd, product, out.slice_mut())?;
        }
        Kernel::Transpose { x, rows, columns } => {
            let matrices = x.slice::<F>().chunks_exact(rows * columns);
            for (from, to) in matrices.zip(out.slice_mut().chunks_exact_mut(rows * columns)) {
                transpose::transpose(simd, [rows, columns], from, columns, to, rows);
            }
        }
        Kernel::Reduce { op, x, span } => {
            reduce::reduce::<F>(simd, op, x.slice(), span, out.slice_mut());
        }
        Kernel::Broadcast { x, span } => {
            for_kind!(out.kind, T => index::broadcast::<T>(x.slice(), span, out.slice_mut()));
        }
        Kernel::AccumulateSquares { x } => {
            out.slice_mut::<f64>()[0] += reduce::sum_of_squares::<F>(simd, x.slice());
        }
        Kernel::ArgMax { x, len } => index::arg_max::<F>(x.slice(), len, out.slice_mut()),
        Kernel::Select { x, index, len } => {
            index::select::<F>(x.slice(), index.slice(), len, out.slice_mut())?;
        }
        Kernel::Scatter { x, index, len } => {
            index::scatter::<F>(x.slice(), index.slice(), len, out.slice_mut());
        }
        Kernel::Unfold { x, patches } => patches::unfold::<F>(patches, x.slice(), out.slice_mut()),
        Kernel::Fold { x, patches } => patches::fold::<F>(patches, x.slice(), out.slice_mut()),
        Kernel::Adam { step, rule, mean, variance } => {
            let moments = [mean.slice_mut::<F>(), variance.slice_mut()];
            optim::adam(simd, step, rule, moments, out.slice_mut());
        }
        Kernel::Sgd { step, rule, velocity } => {
            optim::sgd::<F>(simd, step, rule, velocity.slice_mut(), out.slice_mut());
        }
    }
    Ok(())
}
