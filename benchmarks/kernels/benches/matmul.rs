//! Times matrix products at the shapes of RL's networks, on one thread: the engine's public
//! `matmul`, with its output's allocation, beside the `gemm` crate and OpenBLAS.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use cblas_sys::{CblasNoTrans, CblasRowMajor, cblas_sgemm};
use thorndike_engine::prelude::*;

#[link(name = "openblas")]
unsafe extern "C" {
    safe fn openblas_set_num_threads(threads: i32);
}

/// `[m, k, n]`: acting, first layers, hidden layers and heads.
const SHAPES: [[usize; 3]; 10] = [
    [1, 120, 84],
    [4, 64, 64],
    [64, 4, 64],
    [64, 64, 64],
    [64, 120, 84],
    [64, 64, 2],
    [256, 64, 64],
    [256, 256, 256],
    [32, 3136, 512],
    [1024, 1024, 1024],
];

fn by_gemm([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) {
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
    let (a_row, row, alone) = (k as isize, n as isize, gemm::Parallelism::None);
    // SAFETY: the three matrices are row-major, and their lengths were just checked.
    unsafe {
        gemm::gemm(
            m, n, k, c, 1, row, false, a, 1, a_row, b, 1, row, 0.0, 1.0, false, false, false, alone,
        );
    }
}

fn by_openblas([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) {
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
    let ([m, k, n], plain) = ([m, k, n].map(|size| size as i32), CblasNoTrans);
    // SAFETY: the three matrices are row-major, and their lengths were just checked.
    unsafe { cblas_sgemm(CblasRowMajor, plain, plain, m, n, k, 1.0, a, k, b, n, 0.0, c, n) };
}

/// The median GFLOP/s of several bursts.
fn rate([m, k, n]: [usize; 3], mut multiply: impl FnMut()) -> f64 {
    let calls = (200_000_000 / (m * k * n)).clamp(1, 20_000);
    let mut rates = [0.0; 9].map(|_| {
        let began = Instant::now();
        (0..calls).for_each(|_| multiply());
        (2 * m * k * n * calls) as f64 / began.elapsed().as_secs_f64() / 1e9
    });
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

fn main() {
    openblas_set_num_threads(1);
    let dev = Cpu::default().with_threads(NonZeroUsize::MIN);
    println!("| m x k x n | Thorndike | `gemm` | OpenBLAS |\n|---|---:|---:|---:|");
    for sizes @ [m, k, n] in SHAPES {
        let [a, b]: [Tensor<(usize, usize)>; 2] =
            [(m, k), (k, n)].map(|shape| dev.sample_normal_like(&shape));
        let ours = rate(sizes, || drop(black_box(a.clone().matmul(b.clone()))));
        let [expected, a, b] = [a.clone().matmul(b.clone()), a, b].map(|x| x.as_vec());
        let [gemm, openblas] = [by_gemm, by_openblas].map(|multiply| {
            let mut c = vec![0.0; m * n];
            let rate = rate(sizes, || multiply(sizes, &a, &b, black_box(&mut c)));
            assert!(c.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-2), "{sizes:?}");
            rate
        });
        println!("| {m} x {k} x {n} | {ours:.0} | {gemm:.0} | {openblas:.0} |");
    }
}
