//! What the kernels need to know about `f32` and `f64`.

#[cfg(all(target_arch = "x86_64", feature = "std"))]
use core::arch::x86_64 as x86;

use bytemuck::Pod;
use num_traits::{AsPrimitive, Float, FloatConst};

use super::lanes::{Lanes, baseline};

pub(super) trait Real: Float + FloatConst + AsPrimitive<f64> + Pod + Send + Sync {
    type Baseline: Lanes<Element = Self>;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx2: Lanes<Element = Self>;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx512: Lanes<Element = Self>;

    /// `2^fraction bits`: from here up, every value is a whole number.
    const WHOLE: Self;
    /// `ln 2` less its nearest value of this type.
    const LN_2_REMAINDER: Self;
    /// Beyond this magnitude `exp` is zero or infinite.
    const EXP_LIMIT: Self;
    /// The series lengths that reach this type's precision.
    const EXP_TERMS: usize;
    const LN_TERMS: usize;
    /// `(exp(2r) - 1 - 2r) / r²` for `|r| ≤ ln 2 / 4`, from the constant term up.
    const TANH_SERIES: &'static [f64];

    fn of(value: f64) -> Self;

    /// `2^self`, for a whole `self` in the range of normal exponents.
    fn power_of_two(self) -> Self;

    /// `(e, m)` with `self = 2^e * m` and `m` in `[√½, √2)`, for a positive, normal `self`.
    fn split_exponent(self) -> (Self, Self);
}

// Both bit tricks avoid float-integer conversions, which AVX2 lacks for 64-bit lanes.
macro_rules! real {
    ($float:ident { $($item:item)* }) => {
        impl Real for $float {
            $($item)*

            const WHOLE: Self = 1.0 / $float::EPSILON;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn power_of_two(self) -> Self {
                let biased = self + (Self::WHOLE + ($float::MAX_EXP - 1) as $float);
                $float::from_bits(biased.to_bits() << ($float::MANTISSA_DIGITS - 1))
            }

            #[inline(always)]
            fn split_exponent(self) -> (Self, Self) {
                let fraction_bits = $float::MANTISSA_DIGITS - 1;
                let root_half = core::$float::consts::FRAC_1_SQRT_2.to_bits();
                let shifted = self.to_bits().wrapping_add($float::to_bits(1.0) - root_half);
                let biased = $float::from_bits((shifted >> fraction_bits) | Self::WHOLE.to_bits());
                let exponent = biased - (Self::WHOLE + ($float::MAX_EXP - 1) as $float);
                (exponent, $float::from_bits((shifted & ((1 << fraction_bits) - 1)) + root_half))
            }
        }
    };
}

real!(f32 {
    type Baseline = baseline::F32;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx2 = x86::__m256;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx512 = x86::__m512;
    const LN_2_REMAINDER: Self = -1.904_654_2e-9;
    const EXP_LIMIT: Self = 105.0;
    const EXP_TERMS: usize = 6;
    const LN_TERMS: usize = 4;
    /// A minimax fit, which needs one term fewer than Taylor's series.
    const TANH_SERIES: &'static [f64] = &[1.999_999_88, 1.333_323_48, 0.666_675_21, 0.267_730_564, 0.088_848_084];
});

real!(f64 {
    type Baseline = baseline::F64;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx2 = x86::__m256d;
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    type Avx512 = x86::__m512d;
    const LN_2_REMAINDER: Self = 2.319_046_813_846_299_6e-17;
    const EXP_LIMIT: Self = 746.0;
    const EXP_TERMS: usize = 12;
    const LN_TERMS: usize = 10;
    const TANH_SERIES: &'static [f64] = &super::math::DOUBLED_EXP_SERIES;
});
