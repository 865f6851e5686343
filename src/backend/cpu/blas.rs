//! Matrix products by the BLAS library that build.rs linked.

use core::ffi::c_int;

use cblas_sys::{CblasNoTrans, CblasRowMajor, CblasTrans, cblas_dgemm, cblas_sgemm};

use super::elementwise::unary_in_place;
use super::gemm::Offsets;
use super::memory::Memory;
use super::real::Real;
use super::simd::Simd;
use super::threads::Threads;
use crate::backend::Product;
use crate::error::{Error, Result};

/// A library's bits depend on the sizes of each call, so rows are cut by the shape alone.
const BLOCK_ROWS: usize = 256;

/// The device's own threads share the work. The library's would compete with them, and would make
/// results depend on their number.
fn switch_off_library_threads() {
    #[cfg(feature = "intel-mkl")]
    unsafe extern "C" {
        /// Layer 1 is the sequential one.
        #[link_name = "MKL_Set_Threading_Layer"]
        safe fn set_threading(layer: c_int) -> c_int;
    }
    #[cfg(not(feature = "intel-mkl"))]
    unsafe extern "C" {
        #[link_name = "openblas_set_num_threads"]
        safe fn set_threading(threads: c_int);
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        set_threading(1);
    });
}

/// `k` is not zero, and `out` is not empty.
pub(super) fn gemm<F: Real>(
    simd: Simd,
    threads: Threads,
    Product { a, b, m, k, n, bias, activation, .. }: Product<&[F]>,
    offsets: Option<Offsets<'_>>,
    out: &mut [F],
) -> Result<()> {
    if c_int::try_from(m.max(k).max(n)).is_err() {
        return Err(Error::argument("matmul", "BLAS takes no side of 2^31 or more"));
    }
    switch_off_library_threads();
    let block = |(index, out): (usize, &mut [F])| {
        let (first, rows) = (index * BLOCK_ROWS, out.len() / n);
        let mut gathered;
        let left = match offsets {
            None if a.transposed => (&a.data[first..], m, true),
            None => (&a.data[first * k..], k, false),
            Some([of_rows, of_columns]) => {
                gathered = Memory::take(rows * k * size_of::<F>())?;
                let lines = gathered.as_mut_slice().chunks_exact_mut(k);
                for (line, row) in lines.zip(&of_rows[first..][..rows]) {
                    line.iter_mut()
                        .zip(of_columns)
                        .for_each(|(x, column)| *x = a.data[row + column]);
                }
                (gathered.as_slice(), k, false)
            }
        };
        multiply([rows, k, n], left, (b.data, if b.transposed { k } else { n }, b.transposed), out);
        for row in out.chunks_exact_mut(n) {
            row.iter_mut()
                .zip(bias.unwrap_or_default())
                .for_each(|(sum, &bias)| *sum = *sum + bias);
        }
        activation.into_iter().for_each(|op| unary_in_place(simd, op, out));
        Ok(())
    };
    threads.each(out.chunks_mut(BLOCK_ROWS * n).enumerate(), block).into_iter().collect()
}

/// The elements, the distance between stored rows, and whether it is used transposed.
type Operand<'a, F> = (&'a [F], usize, bool);

fn multiply<F: Real>([m, k, n]: [usize; 3], a: Operand<'_, F>, b: Operand<'_, F>, out: &mut [F]) {
    let covers = |(data, stride, transposed): Operand<'_, F>, rows: usize, columns: usize| {
        let (rows, columns) = if transposed { (columns, rows) } else { (rows, columns) };
        columns <= stride && (rows - 1) * stride + columns <= data.len()
    };
    assert!(covers(a, m, k) && covers(b, k, n) && out.len() == m * n);
    let [a_form, b_form] = [a.2, b.2].map(|flag| if flag { CblasTrans } else { CblasNoTrans });
    let [m, k, n, a_stride, b_stride] = [m, k, n, a.1, b.1].map(|size| size as c_int);
    let (a, b, out) = (a.0.as_ptr(), b.0.as_ptr(), out.as_mut_ptr());
    macro_rules! call {
        ($gemm:ident) => {
            $gemm(
                CblasRowMajor,
                a_form,
                b_form,
                m,
                n,
                k,
                1.0,
                a.cast(),
                a_stride,
                b.cast(),
                b_stride,
                0.0,
                out.cast(),
                n,
            )
        };
    }
    // SAFETY: the sizes fit a `c_int`, all three matrices were just checked to lie within their
    // slices, and `F` is the float of the chosen routine's size.
    unsafe {
        if size_of::<F>() == size_of::<f32>() { call!(cblas_sgemm) } else { call!(cblas_dgemm) }
    }
}
