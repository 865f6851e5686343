//! `exp`, `ln` and their relatives, without branches so that loops over them vectorise.
//!
//! They use only operations that IEEE 754 rounds exactly, so every processor gives the same bits.
//! A NaN goes in and comes out.

use super::real::Real;

/// `1/2!, 1/3!, ...`
const EXP_SERIES: [f64; 12] = {
    let mut terms = [0.5; 12];
    let mut i = 1;
    while i < terms.len() {
        terms[i] = terms[i - 1] / (i + 2) as f64;
        i += 1;
    }
    terms
};

/// `2²/2!, 2³/3!, ...`
pub(super) const DOUBLED_EXP_SERIES: [f64; 12] = {
    let mut terms = EXP_SERIES;
    let mut i = 0;
    while i < terms.len() {
        terms[i] *= (4 << i) as f64;
        i += 1;
    }
    terms
};

/// `2/3, 2/5, ...`
const LN_SERIES: [f64; 10] = {
    let mut terms = [0.0; 10];
    let mut i = 0;
    while i < terms.len() {
        terms[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    terms
};

#[inline(always)]
fn polynomial<F: Real>(x: F, coefficients: &[f64]) -> F {
    let last = coefficients.len() - 1;
    let mut sum = F::of(coefficients[last]);
    for i in (0..last).rev() {
        sum = sum.mul_add(x, F::of(coefficients[i]));
    }
    sum
}

/// Unlike `Float::clamp` and `Float::max`, these keep a NaN in `x` and never panic.
#[inline(always)]
pub(super) fn at_least<F: Real>(x: F, low: F) -> F {
    if x < low { low } else { x }
}

#[inline(always)]
pub(super) fn at_most<F: Real>(x: F, high: F) -> F {
    if x > high { high } else { x }
}

/// The larger operand, or NaN if either is.
#[inline(always)]
pub(super) fn maximum<F: Real>(a: F, b: F) -> F {
    if b.is_nan() { b } else { at_least(a, b) }
}

#[inline(always)]
pub(super) fn minimum<F: Real>(a: F, b: F) -> F {
    if b.is_nan() { b } else { at_most(a, b) }
}

/// `x * factor`, rounded to a whole number by pushing its fraction out of the mantissa.
#[inline(always)]
fn round_product<F: Real>(x: F, factor: F) -> F {
    let shift = F::WHOLE * F::of(1.5);
    x.mul_add(factor, shift) - shift
}

/// `(k, p)` with `exp(x) = 2^k * (1 + p)`.
#[inline(always)]
fn exp_parts<F: Real>(x: F) -> (F, F) {
    let k = round_product(x, F::LOG2_E());
    let r = k.mul_add(-F::LN_2_REMAINDER, k.mul_add(-F::LN_2(), x));
    (k, (r * r).mul_add(polynomial(r, &EXP_SERIES[..F::EXP_TERMS]), r))
}

#[inline(always)]
pub(super) fn exp<F: Real>(x: F) -> F {
    let (k, p) = exp_parts(at_most(at_least(x, -F::EXP_LIMIT), F::EXP_LIMIT));
    // Two factors, because 2^k alone may be outside the normal range.
    let half = round_product(k, F::of(0.5));
    (F::one() + p) * half.power_of_two() * (k - half).power_of_two()
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which stays accurate near zero.
#[inline(always)]
pub(super) fn tanh<F: Real>(x: F) -> F {
    let magnitude = at_most(x.abs(), F::of(20.0));
    let k = round_product(magnitude, F::LOG2_E() * F::of(2.0));
    let mut r = k.mul_add(F::LN_2() * F::of(-0.5), magnitude);
    // In f32 the rest of `ln 2` would move the result by far less than its last place.
    if size_of::<F>() > size_of::<f32>() {
        r = k.mul_add(F::LN_2_REMAINDER * F::of(-0.5), r);
    }
    let p = (r * r).mul_add(polynomial(r, F::TANH_SERIES), r + r);
    let scale = k.power_of_two();
    let e = scale.mul_add(p, scale - F::one());
    (e / (e + F::of(2.0))).copysign(x)
}

#[inline(always)]
pub(super) fn sigmoid<F: Real>(x: F) -> F {
    (F::one() + exp(-x)).recip()
}

/// With `s = f / (2 + f)`, `ln(1 + f) = 2 atanh(s)`, a series in `s²`.
#[inline(always)]
pub(super) fn ln<F: Real>(x: F) -> F {
    let subnormal = x < F::min_positive_value();
    let (exponent, mantissa) =
        if subnormal { x * F::of(64.0).power_of_two() } else { x }.split_exponent();
    let exponent = if subnormal { exponent - F::of(64.0) } else { exponent };
    let f = mantissa - F::one();
    let s = f / (f + F::of(2.0));
    let tail = s * s * polynomial(s * s, &LN_SERIES[..F::LN_TERMS]);
    let small = exponent.mul_add(F::LN_2_REMAINDER, s.mul_add(tail - f, f));
    let result = exponent.mul_add(F::LN_2(), small);

    let special = if x == F::zero() { F::neg_infinity() } else { x };
    let special = if x < F::zero() { F::nan() } else { special };
    if x > F::zero() && x < F::infinity() { result } else { special }
}

/// `ln(1 + exp(x))`, which neither overflows for large `x` nor rounds to zero for small.
#[inline(always)]
pub(super) fn softplus<F: Real>(x: F) -> F {
    let small = exp(-x.abs());
    let rounded = F::one() + small;
    let lost = small - (rounded - F::one());
    at_least(x, F::zero()) + (ln(rounded) + lost / rounded)
}
