//! AVX2 and AVX-512.

use core::arch::x86_64::*;

use super::super::simd::{with_avx2, with_avx512};
use super::Lanes;

macro_rules! lanes {
    (
        $vector:ty = [$element:ty; $width:literal] * $registers:literal, $half:ty, $enter:ident,
        $splat:ident, $load:ident, $store:ident, $add:ident, $fma:ident, $max:ident,
        |$count:ident| -> $mask_type:ty $make_mask:block,
        |$from:ident, $load_mask:ident| $masked_load:expr,
        $masked_store:ident, $mul:ident, $negated_fma:ident,
        |$dy:ident, $y:ident, $zero:ident| $unless_at_most_zero:expr
    ) => {
        // Each body is intrinsics alone, whose needs are the trait's safety contract.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Lanes for $vector {
            type Element = $element;
            type Mask = $mask_type;
            type Half = $half;
            const WIDTH: usize = $width;
            const REGISTERS: usize = $registers;

            #[inline(always)]
            unsafe fn enter(body: impl FnOnce()) {
                $enter(body)
            }

            #[inline(always)]
            unsafe fn mask($count: usize) -> $mask_type $make_mask

            #[inline(always)]
            unsafe fn splat(value: $element) -> Self {
                $splat(value)
            }

            #[inline(always)]
            unsafe fn load($from: *const $element, mask: Option<$mask_type>) -> Self {
                match mask {
                    Some($load_mask) => $masked_load,
                    None => $load($from),
                }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $element, mask: Option<$mask_type>) {
                match mask {
                    Some(mask) => $masked_store(to, mask, self),
                    None => $store(to, self),
                }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                $fma(self, factor, term)
            }

            // On a NaN or a tie, the instruction returns its second operand.
            #[inline(always)]
            unsafe fn relu(self) -> Self {
                $max($splat(0.0), self)
            }

            #[inline(always)]
            unsafe fn through_relu(self, $y: Self) -> Self {
                let ($dy, $zero) = (self, $splat(0.0));
                $unless_at_most_zero
            }

            #[inline(always)]
            unsafe fn through_tanh(self, y: Self) -> Self {
                $mul(self, $negated_fma(y, y, $splat(1.0)))
            }
        }
    };
}

lanes!(
    __m256 = [f32; 8] * 16,
    Self,
    with_avx2,
    _mm256_set1_ps,
    _mm256_loadu_ps,
    _mm256_storeu_ps,
    _mm256_add_ps,
    _mm256_fmadd_ps,
    _mm256_max_ps,
    |count| -> __m256i {
        _mm256_cmpgt_epi32(
            _mm256_set1_epi32(count as i32),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        )
    },
    |from, mask| _mm256_maskload_ps(from, mask),
    _mm256_maskstore_ps,
    _mm256_mul_ps,
    _mm256_fnmadd_ps,
    |dy, y, zero| _mm256_and_ps(_mm256_cmp_ps::<_CMP_NLE_UQ>(y, zero), dy)
);

lanes!(
    __m256d = [f64; 4] * 16,
    Self,
    with_avx2,
    _mm256_set1_pd,
    _mm256_loadu_pd,
    _mm256_storeu_pd,
    _mm256_add_pd,
    _mm256_fmadd_pd,
    _mm256_max_pd,
    |count| -> __m256i {
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(count as i64), _mm256_setr_epi64x(0, 1, 2, 3))
    },
    |from, mask| _mm256_maskload_pd(from, mask),
    _mm256_maskstore_pd,
    _mm256_mul_pd,
    _mm256_fnmadd_pd,
    |dy, y, zero| _mm256_and_pd(_mm256_cmp_pd::<_CMP_NLE_UQ>(y, zero), dy)
);

lanes!(
    __m512 = [f32; 16] * 32,
    __m256,
    with_avx512,
    _mm512_set1_ps,
    _mm512_loadu_ps,
    _mm512_storeu_ps,
    _mm512_add_ps,
    _mm512_fmadd_ps,
    _mm512_max_ps,
    |count| -> __mmask16 { u16::MAX >> (16 - count) },
    |from, mask| _mm512_maskz_loadu_ps(mask, from),
    _mm512_mask_storeu_ps,
    _mm512_mul_ps,
    _mm512_fnmadd_ps,
    |dy, y, zero| _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLE_UQ>(y, zero), dy)
);

lanes!(
    __m512d = [f64; 8] * 32,
    Self,
    with_avx512,
    _mm512_set1_pd,
    _mm512_loadu_pd,
    _mm512_storeu_pd,
    _mm512_add_pd,
    _mm512_fmadd_pd,
    _mm512_max_pd,
    |count| -> __mmask8 { u8::MAX >> (8 - count) },
    |from, mask| _mm512_maskz_loadu_pd(mask, from),
    _mm512_mask_storeu_pd,
    _mm512_mul_pd,
    _mm512_fnmadd_pd,
    |dy, y, zero| _mm512_maskz_mov_pd(_mm512_cmp_pd_mask::<_CMP_NLE_UQ>(y, zero), dy)
);
