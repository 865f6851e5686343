//! Element-by-element kernels. Each op's formula and derivative stand here and nowhere else.

use super::math::{self, at_least, at_most};
use super::real::Real;
use super::simd::Simd;
use crate::backend::{Binary, Side, Span, Unary};

/// A vectorised loop over fewer elements than this costs more to enter than it saves.
pub(super) const SHORT_RUN: usize = 8;

/// A loop of its own, vectorised for `$simd`, that sets each element of `$out` to `$body`.
/// In the body, `$old` is the element's previous value, and each operand is its own element.
macro_rules! map {
    ($simd:expr, $out:ident, |$old:pat_param $(, $operand:ident)*| $body:expr) => {
        $simd.vectorize(
            #[inline(always)]
            move || {
                $(let $operand = &$operand[..$out.len()];)*
                for i in 0..$out.len() {
                    let ($old, $($operand,)*) = ($out[i], $($operand[i],)*);
                    $out[i] = $body;
                }
            },
        )
    };
}

pub(super) fn unary<F: Real>(simd: Simd, op: Unary, x: &[F], out: &mut [F]) {
    // In runs that are still in the nearest cache for their second pass.
    const RUN: usize = 2048;
    for (x, out) in x.chunks(RUN).zip(out.chunks_mut(RUN)) {
        out.copy_from_slice(x);
        unary_in_place(simd, op, out);
    }
}

pub(super) fn unary_in_place<F: Real>(simd: Simd, op: Unary, out: &mut [F]) {
    match op {
        Unary::Neg => map!(simd, out, |x| -x),
        Unary::Abs => map!(simd, out, |x| x.abs()),
        Unary::Square => map!(simd, out, |x| x * x),
        Unary::Sqrt => map!(simd, out, |x| x.sqrt()),
        Unary::Exp => map!(simd, out, |x| math::exp(x)),
        Unary::Ln => map!(simd, out, |x| math::ln(x)),
        Unary::Tanh => map!(simd, out, |x| math::tanh(x)),
        Unary::Sigmoid => map!(simd, out, |x| math::sigmoid(x)),
        Unary::Softplus => map!(simd, out, |x| math::softplus(x)),
        Unary::Relu => map!(simd, out, |x| at_least(x, F::zero())),
        Unary::Recip => map!(simd, out, |x| x.recip()),
        Unary::Sin => by_libm(out, &libm::sin),
        Unary::Cos => by_libm(out, &libm::cos),
        Unary::Gelu => by_libm(out, &|x| x * normal_below(x)),
        Unary::Pow(power) => by_libm(out, &|x| libm::pow(x, power)),
        Unary::Add(term) => map!(simd, out, |x| x + F::of(term)),
        Unary::Mul(factor) => map!(simd, out, |x| x * F::of(factor)),
        Unary::Div(divisor) => map!(simd, out, |x| x / F::of(divisor)),
        Unary::Clamp(low, high) => {
            map!(simd, out, |x| at_most(at_least(x, F::of(low)), F::of(high)))
        }
        Unary::Huber(delta) => map!(simd, out, |x| {
            let slope = at_most(x.abs(), F::of(delta));
            slope * (x.abs() - F::of(0.5) * slope)
        }),
    }
}

/// For the rarer functions: libm gives the same bits everywhere, one element at a time.
fn by_libm<F: Real>(out: &mut [F], function: &dyn Fn(f64) -> f64) {
    out.iter_mut().for_each(|x| *x = F::of(function(x.as_())));
}

fn slope_by_libm<F: Real>(x: &[F], out: &mut [F], slope: &dyn Fn(f64) -> f64) {
    out.iter_mut().zip(x).for_each(|(dy, x)| *dy = *dy * F::of(slope(x.as_())));
}

fn normal_below(x: f64) -> f64 {
    0.5 * libm::erfc(-x * core::f64::consts::FRAC_1_SQRT_2)
}

/// At a kink the derivative is PyTorch's: 0 for `abs`, `relu` and `clamp`.
/// The activations that a product can absorb read only `y`, since their `x` is never stored.
pub(super) fn unary_gradient<F: Real>(simd: Simd, op: Unary, [x, y]: [&[F]; 2], out: &mut [F]) {
    let (zero, one) = (F::zero(), F::one());
    // Seeing that `dy` stays as it is, the compiler would mask its stores, which is slow on AMD.
    let passes = core::hint::black_box(one);
    match op {
        Unary::Neg => map!(simd, out, |dy| -dy),
        Unary::Abs => map!(simd, out, |dy, x| if x == zero { zero } else { dy * x.signum() }),
        Unary::Square => map!(simd, out, |dy, x| dy * (x + x)),
        Unary::Sqrt => map!(simd, out, |dy, y| dy / (y + y)),
        Unary::Exp => map!(simd, out, |dy, y| dy * y),
        Unary::Ln => map!(simd, out, |dy, x| dy / x),
        Unary::Tanh => map!(simd, out, |dy, y| dy * y.mul_add(-y, one)),
        Unary::Sigmoid => map!(simd, out, |dy, y| dy * y * (one - y)),
        Unary::Softplus => map!(simd, out, |dy, x| dy * math::sigmoid(x)),
        Unary::Relu => map!(simd, out, |dy, y| if y <= zero { zero } else { dy * passes }),
        Unary::Recip => map!(simd, out, |dy, y| -dy * y * y),
        Unary::Sin => slope_by_libm(x, out, &libm::cos),
        Unary::Cos => slope_by_libm(x, out, &|x| -libm::sin(x)),
        Unary::Gelu => slope_by_libm(x, out, &|x| {
            normal_below(x) + x * libm::exp(-0.5 * x * x) / libm::sqrt(core::f64::consts::TAU)
        }),
        Unary::Pow(0.0) => out.fill(zero),
        Unary::Pow(power) => slope_by_libm(x, out, &|x| power * libm::pow(x, power - 1.0)),
        Unary::Add(_) => {}
        Unary::Mul(_) | Unary::Div(_) => unary_in_place(simd, op, out),
        Unary::Clamp(low, high) => {
            let (low, high) = (F::of(low), F::of(high));
            map!(simd, out, |dy, x| if x > low && x < high { dy * passes } else { zero });
        }
        Unary::Huber(delta) => {
            map!(simd, out, |dy, x| dy * at_most(at_least(x, F::of(-delta)), F::of(delta)));
        }
    }
}

pub(super) fn binary<F: Real>(simd: Simd, op: Binary, [a, b]: [&[F]; 2], out: &mut [F]) {
    match op {
        Binary::Add => map!(simd, out, |_, a, b| a + b),
        Binary::Sub => map!(simd, out, |_, a, b| a - b),
        Binary::Mul => map!(simd, out, |_, a, b| a * b),
        Binary::Div => map!(simd, out, |_, a, b| a / b),
        Binary::Minimum => map!(simd, out, |_, a, b| math::minimum(a, b)),
        Binary::Maximum => map!(simd, out, |_, a, b| math::maximum(a, b)),
        Binary::Keep => map!(simd, out, |_, a, b| if b == F::zero() { F::zero() } else { a }),
        Binary::Equal => map!(simd, out, |_, a, b| indicator(a == b)),
        Binary::NotEqual => map!(simd, out, |_, a, b| indicator(a != b)),
        Binary::Less => map!(simd, out, |_, a, b| indicator(a < b)),
        Binary::LessOrEqual => map!(simd, out, |_, a, b| indicator(a <= b)),
    }
}

#[inline(always)]
fn indicator<F: Real>(holds: bool) -> F {
    if holds { F::one() } else { F::zero() }
}

pub(super) fn binary_gradient<F: Real>(
    simd: Simd,
    op: Binary,
    side: Side,
    [a, b, dy]: [&[F]; 3],
    out: &mut [F],
) {
    match (op, side) {
        (Binary::Add, _) | (Binary::Sub, Side::Left) => out.copy_from_slice(dy),
        (Binary::Sub, Side::Right) => map!(simd, out, |_, dy| -dy),
        (Binary::Mul, Side::Left) => map!(simd, out, |_, b, dy| dy * b),
        (Binary::Mul, Side::Right) => map!(simd, out, |_, a, dy| dy * a),
        (Binary::Div, Side::Left) => map!(simd, out, |_, b, dy| dy / b),
        (Binary::Div, Side::Right) => map!(simd, out, |_, a, b, dy| -dy * (a / b / b)),
        (Binary::Maximum, Side::Left) | (Binary::Minimum, Side::Right) => {
            map!(simd, out, |_, a, b, dy| share_if_larger(a, b, dy));
        }
        (Binary::Maximum, Side::Right) | (Binary::Minimum, Side::Left) => {
            map!(simd, out, |_, a, b, dy| share_if_larger(b, a, dy));
        }
        (Binary::Keep, Side::Left) => binary(simd, op, [dy, b], out),
        (
            Binary::Keep | Binary::Equal | Binary::NotEqual | Binary::Less | Binary::LessOrEqual,
            _,
        ) => out.fill(F::zero()),
    }
}

/// A tie splits the gradient, so that `maximum(x, x)` has the derivative of `x`.
#[inline(always)]
fn share_if_larger<F: Real>(this: F, other: F, dy: F) -> F {
    let share = if this == other { dy * F::of(0.5) } else { dy };
    if this < other { F::zero() } else { share }
}

pub(super) fn accumulate<F: Real>(simd: Simd, x: &[F], out: &mut [F]) {
    map!(simd, out, |sum, x| sum + x);
}

pub(super) fn blend<F: Real>(simd: Simd, x: &[F], weight: F, out: &mut [F]) {
    map!(simd, out, |old, x| weight.mul_add(x - old, old));
}

/// `x` and `out` start at element `first` of the span: at a run of `inner` or, if that is 1, of `len`.
pub(super) fn affine<F: Real>(
    simd: Simd,
    (first, Span { len, inner, .. }): (usize, Span),
    [x, scale]: [&[F]; 2],
    shift: Option<&[F]>,
    out: &mut [F],
) {
    let run = if inner == 1 { len } else { inner };
    if (2..SHORT_RUN).contains(&inner) && shift.is_none() && x.len() == len * inner {
        for column in 0..inner {
            let places = out[column..].iter_mut().step_by(inner);
            for ((out, &x), &scale) in places.zip(x[column..].iter().step_by(inner)).zip(scale) {
                *out = x * scale;
            }
        }
        return;
    }
    for (index, (x, out)) in x.chunks_exact(run).zip(out.chunks_exact_mut(run)).enumerate() {
        match (inner, shift) {
            (1, Some(shift)) => map!(simd, out, |_, x, scale, shift| x.mul_add(scale, shift)),
            (1, None) => binary(simd, Binary::Mul, [x, scale], out),
            _ => {
                let at = (first / inner + index) % len;
                let (scale, shift) = (scale[at], shift.map_or(F::neg_zero(), |shift| shift[at]));
                map!(simd, out, |_, x| x.mul_add(scale, shift));
            }
        }
    }
}

pub(super) fn dropout_mask<F: Real>(seed: &[u32], keep: f64, out: &mut [F]) {
    let mut state = u64::from(seed[0]) | u64::from(seed[1]) << 32;
    let (threshold, kept) = ((keep * (1u64 << 53) as f64) as u64, F::of(1.0 / keep));
    for out in out {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        *out = if (mixed ^ mixed >> 31) >> 11 < threshold { kept } else { F::zero() };
    }
}
