//! Each kernel against a plain loop, bit for bit, at every vector width that this machine has.

mod layers;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;
use crate::backend::{
    AdamRule, Binary, Patches, Place, Pooling, Reduction, RmsPropRule, SgdRule, Side, Span, Step,
    Unary,
};

/// Three threads cut most sizes unevenly.
const HOST: Host = Host { threads: Threads(3), blas: false };
const PLACE: Place = Place::Host(HOST);

fn random<F: Real>(rng: &mut Xoshiro256PlusPlus, len: usize) -> Vec<F> {
    (0..len).map(|_| F::of(rng.random_range(-2.0..2.0))).collect()
}

fn bits<F: Real>(values: &[F]) -> Vec<u64> {
    values.iter().map(|x| if x.is_nan() { u64::MAX } else { x.as_().to_bits() }).collect()
}

fn naive_product<F: Real>(p: Product<&[F]>, as_dot_products: bool) -> Vec<F> {
    let mut out = Vec::new();
    for i in 0..p.m {
        for j in 0..p.n {
            let chain = |first, step| {
                (first..p.k).step_by(step).fold(F::zero(), |sum, k| {
                    let a = p.a.data[if p.a.transposed { k * p.m + i } else { i * p.k + k }];
                    let b = p.b.data[if p.b.transposed { j * p.k + k } else { k * p.n + j }];
                    a.mul_add(b, sum)
                })
            };
            let sum = if as_dot_products {
                let pair = |first| chain(first, 8) + chain(first + 1, 8);
                (pair(0) + pair(2)) + (pair(4) + pair(6))
            } else {
                chain(0, 1)
            };
            let sum = p.bias.map_or(sum, |bias| sum + bias[j]);
            out.push(match p.activation {
                Some(Unary::Relu) if sum < F::zero() => F::zero(),
                Some(Unary::Tanh) => math::tanh(sum),
                _ => sum,
            });
        }
    }
    if let Some((op, y)) = p.slope {
        elementwise::unary_gradient(Simd::best(), op, [y, y], &mut out);
    }
    out
}

fn products_match_a_scalar_loop<F: Real>() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut sizes = vec![
        [1, 1, 1],
        [3, 0, 5],
        [64, 120, 84],
        [260, 9, 3],
        [25, 520, 261],
        [1, 300, 70],
        [301, 290, 50],
        [29, 300, 490],
    ];
    sizes.extend((0..120).map(|_| [20, 20, 140].map(|most| rng.random_range(1..most))));
    sizes.extend((0..40).map(|_| [30, 100, 10].map(|most| rng.random_range(1..most))));
    sizes.extend((0..30).map(|_| [70, 20, 6].map(|most| rng.random_range(1..most))));
    for [m, k, n] in sizes {
        let [a, b, bias, y] = [m * k, k * n, n, m * n].map(|len| random::<F>(&mut rng, len));
        for layout in 0..4 {
            let activation = [None, Some(Unary::Relu), Some(Unary::Tanh)][rng.random_range(0..3)];
            let slope = [Unary::Relu, Unary::Tanh, Unary::Sigmoid].get(rng.random_range(0..4));
            let product = Product {
                bias: rng.random_bool(0.5).then_some(&bias[..]),
                activation,
                slope: slope.filter(|_| activation.is_none()).map(|&op| (op, &y[..])),
                ..Product::bare(
                    Matrix { data: &a[..], transposed: layout & 1 != 0 },
                    Matrix { data: &b[..], transposed: layout & 2 != 0 },
                    [m, k, n],
                )
            };
            let expected = bits(&naive_product(product, thin::fits(&product)));
            for simd in Simd::available() {
                // The extra elements catch a store past the end.
                let mut out = vec![F::of(7.0); m * n + 16];
                gemm::gemm(simd, HOST, product, None, &mut out[..m * n]).unwrap();
                assert!(bits(&out[..m * n]) == expected, "{m}x{k}x{n}, layout {layout}, {simd:?}");
                assert!(out[m * n..].iter().all(|&x| x == F::of(7.0)));
            }
        }
    }
}

#[test]
fn f32_products_match_a_scalar_loop() {
    products_match_a_scalar_loop::<f32>();
}

#[test]
fn f64_products_match_a_scalar_loop() {
    products_match_a_scalar_loop::<f64>();
}

#[test]
fn the_relu_epilogue_keeps_nan() {
    for simd in Simd::available() {
        let bare = Product::bare(Matrix::plain(&[f32::NAN][..]), Matrix::plain(&[1.0][..]), [1; 3]);
        let mut out = [0.0];
        gemm::gemm(simd, HOST, Product { activation: Some(Unary::Relu), ..bare }, None, &mut out)
            .unwrap();
        assert!(out[0].is_nan(), "{simd:?}");
    }
}

/// The outputs of every other arithmetic kernel, on ordinary and special values.
fn all_kernels(simd: Simd, kind: Kind) -> Vec<Vec<u64>> {
    const LEN: usize = 3 * 5 * 87;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut buffer = |special: &[f64]| {
        let mut values = random::<f64>(&mut rng, LEN);
        values[..special.len()].copy_from_slice(special);
        Buffer::uploaded(PLACE, kind, &values).unwrap()
    };
    let x = &buffer(&[0.0, -0.0, 1e-42, 90.0, -100.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    let (y, dy) = (&buffer(&[-0.0, 0.0]), &buffer(&[1e-35]));
    let [mut mean, mut velocity] = [(); 2].map(|()| buffer(&[1e-35]));
    let mut moments = [(); 3].map(|()| buffer(&[1e-35]));
    let patches = Patches { images: [1, 3, 5, 87], kernel: 3, stride: 1, padding: 1, is_1d: false };
    let mut variance = y.sibling(Kernel::Unary { op: Unary::Square, x: y }).unwrap();
    let [mut scales, given_scales] =
        [(); 2].map(|()| Buffer::uploaded(PLACE, kind, &[0.7; 15]).unwrap());
    let rates = &Buffer::uploaded(PLACE, Kind::F64, &[1e-2, 0.1, 0.001]).unwrap();
    let step = Step {
        #[cfg(feature = "cuda")]
        guard: None,
        gradient: dy,
        rates,
        clip: Some((rates, 0.05)),
        l2_decay: 0.1,
        decoupled_decay: 0.2,
    };

    let mut kernels = vec![
        (LEN, Kernel::Accumulate { x }),
        (LEN, Kernel::Blend { x, weight: 0.3 }),
        (LEN, Kernel::Transpose { x, swap: Swap { rows: 15, columns: 87, inner: 1 } }),
        (
            LEN,
            Kernel::RmsProp {
                step,
                rule: RmsPropRule { alpha: 0.9, eps: 1e-8, momentum: 0.5, centered: true },
                moments: &mut moments,
            },
        ),
        (
            LEN,
            Kernel::Affine {
                x,
                scale: y,
                shift: Some(dy),
                span: Span { outer: 3, len: 5, inner: 87 },
            },
        ),
        (
            LEN,
            Kernel::Affine {
                x,
                scale: y,
                shift: Some(dy),
                span: Span { outer: 15, len: 87, inner: 1 },
            },
        ),
        (LEN, Kernel::Normalize { x, epsilon: 1e-5, scales: &mut scales }),
        (LEN, Kernel::NormalizeGradient { y, dy, scales: &given_scales }),
        (LEN, Kernel::Pool { op: Pooling::Max, x, patches }),
        (LEN, Kernel::Pool { op: Pooling::Mean, x, patches }),
        (
            LEN,
            Kernel::Sgd {
                step,
                rule: SgdRule { momentum: 0.9, nesterov: true },
                velocity: &mut velocity,
            },
        ),
        (
            LEN,
            Kernel::Adam {
                step,
                rule: AdamRule { betas: [0.9, 0.99], eps: 1e-8 },
                mean: &mut mean,
                variance: &mut variance,
            },
        ),
    ];
    for (transposed, [m, k, n]) in
        [(false, [15, 15, 87]), (true, [15, 30, 43]), (true, [15, 87, 3])]
    {
        let bare = Product::bare(Matrix::plain(x), Matrix { data: y, transposed }, [m, k, n]);
        kernels.push((m * n, Kernel::Gemm(Product { activation: Some(Relu), ..bare })));
    }
    use Unary::*;
    for op in [Neg, Abs, Square, Sqrt, Exp, Ln, Tanh, Sigmoid, Softplus, Relu, Recip]
        .into_iter()
        .chain([Add(0.1), Mul(0.1), Div(0.1), Clamp(-0.5, 1.0), Huber(1.0)])
    {
        kernels.extend([(LEN, Kernel::Unary { op, x }), (LEN, Kernel::UnaryGradient { op, x, y })]);
    }
    for op in [
        Binary::Add,
        Binary::Sub,
        Binary::Mul,
        Binary::Div,
        Binary::Minimum,
        Binary::Maximum,
        Binary::Keep,
        Binary::Less,
    ] {
        kernels.push((LEN, Kernel::Binary { op, a: x, b: y }));
        let sides = [Side::Left, Side::Right];
        kernels
            .extend(sides.map(|side| (LEN, Kernel::BinaryGradient { op, side, a: x, b: y, dy })));
    }
    for [outer, len, inner] in [[1, LEN, 1], [15, 87, 1], [3, 5, 87], [1, 87, 15]] {
        let span = Span { outer, len, inner };
        let ops = [Reduction::Sum, Reduction::Max];
        kernels.extend(ops.map(|op| (outer * inner, Kernel::Reduce { op, x: y, span })));
    }

    let launch = |(len, kernel)| {
        let mut out = Buffer::uploaded(PLACE, kind, &y.download::<f64>().unwrap()[..len]).unwrap();
        run_on(simd, HOST, kernel, &mut out).unwrap();
        bits(&out.download::<f64>().unwrap())
    };
    let mut outputs: Vec<_> = kernels.into_iter().map(launch).collect();
    let mut squares = Buffer::uploaded(PLACE, Kind::F64, &[0.0]).unwrap();
    run_on(simd, HOST, Kernel::SumSquares { of: &[y] }, &mut squares).unwrap();
    outputs.push(bits(&squares.download::<f64>().unwrap()));
    outputs
}

/// On Arm the compiler vectorises the portable loops too, so they are also held to x86-64's results.
#[test]
fn every_vector_width_gives_the_same_bits() {
    let hashes = [Kind::F32, Kind::F64].map(|kind| {
        let expected = all_kernels(Simd::available().next().unwrap(), kind);
        for simd in Simd::available() {
            for (index, output) in all_kernels(simd, kind).iter().enumerate() {
                assert!(*output == expected[index], "kernel {index}, {kind:?}, {simd:?}");
            }
        }
        let mix =
            |hash: u64, bits: &u64| (hash.rotate_left(29) ^ bits).wrapping_mul(0x100_0000_01b3);
        expected.iter().flatten().fold(0, mix)
    });
    assert_eq!(hashes, [12467423220634613659, 17905161512461250502]);
}

/// The worst error over `inputs`, in units of the last place of the exact result.
fn worst_ulps<F: Real>(op: Unary, exact: fn(f64) -> f64, inputs: &[f64]) -> f64 {
    let x: Vec<F> = inputs.iter().map(|&x| F::of(x)).collect();
    let mut y = x.clone();
    elementwise::unary(Simd::best(), op, &x, &mut y);
    let error = |(x, y): (&F, &F)| {
        let (exact, y) = (exact(x.as_()), y.as_());
        if F::of(exact).as_() == y || (exact.is_nan() && y.is_nan()) {
            return 0.0;
        }
        let magnitude = exact.abs().max(F::min_positive_value().as_());
        let ulps = (y - exact).abs() / (magnitude.log2().floor().exp2() * F::epsilon().as_());
        if ulps.is_nan() { f64::INFINITY } else { ulps }
    };
    x.iter().zip(&y).map(error).fold(0.0, f64::max)
}

#[test]
fn transcendental_functions_are_accurate_over_their_whole_range() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let mut inputs = vec![0.0, -0.0, 1.0, 1e-44, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
    for reach in [1.0, 3.0, 20.0, 110.0, 750.0] {
        inputs.extend((0..20_000).map(|_| rng.random_range(0.0..reach)));
        inputs.extend((0..20_000).map(|_| libm::exp(rng.random_range(-reach..reach))));
    }
    inputs.extend(inputs.clone().iter().map(|x| -x));
    let softplus = |x: f64| if x > 40.0 { x } else { libm::log1p(libm::exp(x)) };
    let functions = [
        (Unary::Exp, libm::exp as fn(f64) -> f64, 1.5),
        (Unary::Ln, libm::log, 2.0),
        (Unary::Tanh, libm::tanh, 3.0),
        (Unary::Softplus, softplus, 3.0),
    ];
    for (op, exact, allowed) in functions {
        let worst = [worst_ulps::<f32>(op, exact, &inputs), worst_ulps::<f64>(op, exact, &inputs)];
        assert!(worst.iter().all(|&ulps| ulps <= allowed), "{op:?}: {worst:?} ulps");
    }
}
