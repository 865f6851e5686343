//! The CPU backend. Every kernel gives the same bits at every vector width: sums have one fixed
//! order, multiply-adds are always fused, and the transcendental functions are our own.

#[cfg(feature = "cblas")]
mod blas;
mod categorical;
mod conv;
mod denormals;
mod elementwise;
mod formula;
mod gemm;
mod index;
mod lanes;
mod math;
mod memory;
mod normalize;
mod optim;
mod patches;
#[cfg(feature = "std")]
mod pool;
mod pooling;
mod real;
mod recurrent;
mod reduce;
mod simd;
mod sparse;
#[cfg(test)]
mod tests;
mod thin;
mod threads;
mod tile;
mod transpose;

#[allow(deprecated)]
pub use denormals::{flush_denormals_to_zero, keep_denormals};
pub(super) use memory::Memory;
#[cfg(feature = "std")]
pub use pool::time_in_parallel;
pub(crate) use threads::Threads;

use alloc::vec::Vec;

use bytemuck::Pod;
use num_traits::AsPrimitive;

use super::{Buffer, Kernel, Kind, Matrix, Product, Storage, Swap, for_kind};
use crate::error::Result;
use crate::pooled::List;
use crate::shapes::Scalar;
use conv::Convolver;
use optim::Run;
use real::Real;
use simd::Simd;

/// How kernels run on buffers in the host's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host {
    pub(crate) threads: Threads,
    /// Whether products go to the BLAS library.
    pub(crate) blas: bool,
}

impl Buffer {
    #[inline(always)]
    fn slice<T: Pod>(&self) -> &[T] {
        match &self.storage {
            Storage::Host(memory) => memory.as_slice(),
            #[cfg(feature = "cuda")]
            Storage::Cuda(_) => unreachable!("a kernel's operands are in one place"),
        }
    }

    #[inline(always)]
    fn slice_mut<T: Pod>(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Host(memory) => memory.as_mut_slice(),
            #[cfg(feature = "cuda")]
            Storage::Cuda(_) => unreachable!("a kernel's operands are in one place"),
        }
    }
}

pub(super) fn upload<H: Scalar>(values: &[H], first: usize, out: &mut Buffer) {
    for_kind!(out.kind, T => {
        for (out, value) in out.slice_mut::<T>()[first..][..values.len()].iter_mut().zip(values) {
            *out = value.widen().as_();
        }
    });
}

pub(super) fn total(buffer: &Buffer) -> f64 {
    for_kind!(buffer.kind, T => reduce::total(buffer.slice::<T>()))
}

pub(super) fn sum_of_squares(buffer: &Buffer) -> f64 {
    sum_of_squares_on(Simd::best(), buffer)
}

fn sum_of_squares_on(simd: Simd, buffer: &Buffer) -> f64 {
    match buffer.kind {
        Kind::F64 => reduce::sum_of_squares::<f64>(simd, buffer.slice()),
        _ => reduce::sum_of_squares::<f32>(simd, buffer.slice()),
    }
}

pub(super) fn nonzero_rows(buffer: &Buffer, width: usize) -> List<u32> {
    match buffer.kind {
        Kind::F64 => index::nonzero_rows::<f64>(buffer.slice(), width),
        _ => index::nonzero_rows::<f32>(buffer.slice(), width),
    }
}

pub(super) fn download_into<H: Scalar>(buffer: &Buffer, values: &mut [H]) {
    for_kind!(buffer.kind, T => {
        values.iter_mut().zip(buffer.slice::<T>()).for_each(|(value, x)| *value = H::narrow(x.as_()));
    });
}

pub(super) fn download<H: Scalar>(buffer: &Buffer) -> Vec<H> {
    for_kind!(buffer.kind, T => buffer.slice::<T>().iter().map(|x| H::narrow(x.as_())).collect())
}

/// Where it is inlined the kind of kernel is known, so the commonest skips the large `match`.
#[inline(always)]
pub(super) fn run(host: Host, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    match kernel {
        Kernel::Gemm(ref product) if out.kind == Kind::F32 => {
            multiply::<f32>(Simd::best(), host, product, out)
        }
        _ => run_any(host, kernel, out),
    }
}

#[inline(never)]
fn multiply<F: Real>(
    simd: Simd,
    host: Host,
    product: &Product<&Buffer>,
    out: &mut Buffer,
) -> Result<()> {
    gemm::each_pair::<F>(simd, host, &slices(product), out.slice_mut())
}

#[inline(never)]
fn run_any(host: Host, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    run_on(Simd::best(), host, kernel, out)
}

#[inline(always)]
fn run_on(simd: Simd, host: Host, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    if let Kernel::Gather { op, index, span, .. } = kernel {
        index::check_indices(op, index.slice(), span.len)?;
    }
    // With an output to write, no kernel meets a zero row length except along a summed axis.
    if out.len == 0 {
        return Ok(());
    }
    let float = match kernel {
        Kernel::ArgMax { x, .. } => x.kind,
        _ => out.kind,
    };
    match float {
        Kind::F64 => run_as::<f64>(simd, host, kernel, out),
        _ => run_as::<f32>(simd, host, kernel, out),
    }
}

#[inline(always)]
fn slices<'a, F: Real>(product: &Product<&'a Buffer>) -> Product<&'a [F]> {
    let &Product { a, b, m, k, n, bias, activation, slope } = product;
    let matrix = |x: Matrix<&'a Buffer>| Matrix { data: x.data.slice(), transposed: x.transposed };
    let slope = slope.map(|(op, y)| (op, y.slice()));
    Product {
        a: matrix(a),
        b: matrix(b),
        m,
        k,
        n,
        bias: bias.map(Buffer::slice),
        activation,
        slope,
    }
}

/// `F` is the type of the kernel's float operands, if it has any.
#[inline(never)]
fn run_as<F: Real>(simd: Simd, host: Host, kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    /// Threads' shares of an element-wise pass start on cache lines.
    const LINE: usize = 16;
    let threads = host.threads;
    match kernel {
        Kernel::Fill { value } => for_kind!(out.kind, T => out.slice_mut::<T>().fill(value.as_())),
        Kernel::Copy { x } => {
            for_kind!(out.kind, T => out.slice_mut::<T>().copy_from_slice(x.slice()))
        }
        Kernel::Extract { x, section } => {
            for_kind!(out.kind, T => index::extract::<T>(x.slice(), section, out.slice_mut()));
        }
        Kernel::AccumulateSection { x, section } => {
            for_kind!(out.kind, T => index::accumulate_section::<T>(x.slice(), section, out.slice_mut()));
        }
        Kernel::Cast { x } => for_kind!(x.kind, T => upload(x.slice::<T>(), 0, out)),
        Kernel::Unary { op, x } => threads.split(out.slice_mut(), LINE, &|at, out| {
            elementwise::unary::<F>(simd, op, &x.slice()[at], out);
        }),
        Kernel::UnaryGradient { op, x, y } => threads.split(out.slice_mut(), LINE, &|at, out| {
            elementwise::unary_gradient::<F>(simd, op, [x, y].map(|x| &x.slice()[at.clone()]), out);
        }),
        Kernel::Binary { op, a, b } => threads.split(out.slice_mut(), LINE, &|at, out| {
            elementwise::binary::<F>(simd, op, [a, b].map(|x| &x.slice()[at.clone()]), out);
        }),
        Kernel::BinaryGradient { op, side, a, b, dy } => {
            threads.split(out.slice_mut(), LINE, &|at, out| {
                let operands = [a, b, dy].map(|x| &x.slice::<F>()[at.clone()]);
                elementwise::binary_gradient(simd, op, side, operands, out);
            })
        }
        Kernel::Accumulate { x } => threads.split(out.slice_mut(), LINE, &|at, out| {
            elementwise::accumulate::<F>(simd, &x.slice()[at], out);
        }),
        Kernel::Blend { x, weight } => {
            elementwise::blend(simd, x.slice(), F::of(weight), out.slice_mut());
        }
        Kernel::Affine { x, scale, shift, span } => {
            let run = if span.inner == 1 { span.len } else { span.inner };
            threads.split(out.slice_mut(), run, &|at, out| {
                let (first, shift) = (at.start, shift.map(Buffer::slice::<F>));
                elementwise::affine(
                    simd,
                    (first, span),
                    [&x.slice()[at], scale.slice()],
                    shift,
                    out,
                );
            });
        }
        Kernel::Normalize { x, epsilon, scales } => {
            normalize::forward(
                simd,
                x.slice(),
                F::of(epsilon),
                scales.slice_mut(),
                out.slice_mut(),
            );
        }
        Kernel::NormalizeGradient { y, dy, scales } => {
            normalize::gradient::<F>(simd, [y, dy, scales].map(Buffer::slice), out.slice_mut());
        }
        Kernel::DropoutMask { seed, keep } => {
            elementwise::dropout_mask::<F>(seed.slice(), keep, out.slice_mut())
        }
        Kernel::Gemm(ref product) => multiply::<F>(simd, host, product, out)?,
        Kernel::Conv { conv, x, weight, bias } => {
            let (operands, bias) = ([x, weight].map(Buffer::slice::<F>), bias.map(Buffer::slice));
            Convolver { simd, host, conv }.forward(operands, bias, out.slice_mut())?;
        }
        Kernel::ConvImageGradient { conv, weight, y, dy } => {
            let operands = [weight, y, dy].map(Buffer::slice::<F>);
            Convolver { simd, host, conv }.image_gradient(operands, out.slice_mut())?;
        }
        Kernel::ConvParameterGradients { conv, x, y, dy, dweight } => {
            let (operands, dweight) = ([x, y, dy].map(Buffer::slice::<F>), dweight.slice_mut());
            Convolver { simd, host, conv }.parameter_gradients(
                operands,
                dweight,
                out.slice_mut(),
            )?;
        }
        Kernel::Transpose { x, swap: Swap { rows, columns, inner: 1 } } if x.kind.is_float() => {
            threads.split(out.slice_mut(), rows, &|at, out| {
                transpose::each_matrix::<F>(simd, [rows, columns], x.slice(), at.start, out);
            });
        }
        Kernel::Transpose { x, swap } => {
            for_kind!(out.kind, T => index::swap_runs::<T>(x.slice(), swap, out.slice_mut()));
        }
        Kernel::Reduce { op, x, span } => {
            reduce::reduce::<F>(simd, op, x.slice(), span, out.slice_mut());
        }
        Kernel::Broadcast { x, span } => {
            for_kind!(out.kind, T => index::broadcast::<T>(x.slice(), span, out.slice_mut()));
        }
        Kernel::SumSquares { of } => {
            out.slice_mut::<f64>()[0] =
                of.iter().fold(0.0, |sum, x| sum + sum_of_squares_on(simd, x));
        }
        Kernel::ArgMax { x, len } => index::arg_max::<F>(x.slice(), len, out.slice_mut()),
        Kernel::Gather { x, index, span, .. } => {
            for_kind!(out.kind, T => index::gather::<T>(x.slice(), index.slice(), span, out.slice_mut()));
        }
        Kernel::Scatter { x, index, span } => {
            index::scatter::<F>(x.slice(), index.slice(), span, out.slice_mut())
        }
        Kernel::Pool { op, x, patches } => {
            let (before, after) = patches.areas();
            threads.split(out.slice_mut(), after, &|at, out| {
                pooling::pool::<F>(simd, op, patches, &x.slice()[at.start / after * before..], out);
            });
        }
        Kernel::PoolGradient { op, x, dy, patches } => {
            let (before, after) = patches.areas();
            threads.split(out.slice_mut(), before, &|at, out| {
                let dy = &dy.slice()[at.start / before * after..at.end / before * after];
                pooling::pool_gradient::<F>(op, patches, [&x.slice()[at], dy], out);
            });
        }
        Kernel::Unroll(op) => recurrent::unroll::<F>(simd, host, op, out.slice_mut())?,
        Kernel::UnrollGradient(op) => {
            recurrent::unroll_gradient::<F>(simd, host, op, out.slice_mut())?;
        }
        Kernel::Formula { formula, inputs, more } => {
            formula::run::<F>(simd, formula, inputs, out, more)
        }
        Kernel::Categorical { logits, chosen, more } => {
            index::check_indices("categorical", chosen.slice(), logits.len / out.len)?;
            let more = more.each_mut().map(Buffer::slice_mut);
            categorical::likelihood::<F>(
                simd,
                logits.slice(),
                chosen.slice(),
                out.slice_mut(),
                more,
            )?;
        }
        Kernel::Adam { step, rule, mean, variance } => {
            Run::<F, _>::of(step, [mean, variance], out)
                .split(threads, &|run| optim::adam(simd, step, rule, run));
        }
        Kernel::Sgd { step, rule, velocity } => {
            Run::<F, _>::of(step, [velocity], out)
                .split(threads, &|run| optim::sgd(simd, step, rule, run));
        }
        Kernel::RmsProp { step, rule, moments } => {
            Run::<F, _>::of(step, moments.each_mut(), out)
                .split(threads, &|run| optim::rms_prop(simd, step, rule, run));
        }
    }
    Ok(())
}
