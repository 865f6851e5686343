//! The 32 vector registers of 64-bit Arm.

use core::arch::aarch64::*;

use super::Lanes;

pub(crate) type F32 = float32x4_t;
pub(crate) type F64 = float64x2_t;

macro_rules! lanes {
    (
        $vector:ty = [$element:ty; $width:literal],
        $splat:ident, $load:ident, $store:ident, $add:ident, $mul:ident, $fma:ident, $fms:ident,
        $select:ident, $is_below_zero:ident, $is_at_most_zero:ident
    ) => {
        // Each body is intrinsics and element copies alone, whose needs are the trait's contract.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Lanes for $vector {
            type Element = $element;
            type Mask = usize;
            type Half = Self;
            const WIDTH: usize = $width;
            const REGISTERS: usize = 32;

            #[inline(never)]
            unsafe fn enter(body: impl FnOnce()) {
                body();
            }

            #[inline(always)]
            unsafe fn mask(count: usize) -> usize {
                count
            }

            #[inline(always)]
            unsafe fn splat(value: $element) -> Self {
                $splat(value)
            }

            #[inline(always)]
            unsafe fn load(from: *const $element, mask: Option<usize>) -> Self {
                match mask {
                    Some(_) => $load(<[$element; 4]>::load(from, mask).as_ptr()),
                    None => $load(from),
                }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $element, mask: Option<usize>) {
                let mut elements = [0.0; 4];
                $store(if mask.is_some() { elements.as_mut_ptr() } else { to }, self);
                if mask.is_some() {
                    elements.store(to, mask);
                }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                $fma(term, factor, self)
            }

            // `fmax` would turn a negative zero into a positive one.
            #[inline(always)]
            unsafe fn relu(self) -> Self {
                $select($is_below_zero(self), $splat(0.0), self)
            }

            #[inline(always)]
            unsafe fn through_relu(self, y: Self) -> Self {
                $select($is_at_most_zero(y), $splat(0.0), self)
            }

            #[inline(always)]
            unsafe fn through_tanh(self, y: Self) -> Self {
                $mul(self, $fms($splat(1.0), y, y))
            }
        }
    };
}

lanes!(
    F32 = [f32; 4],
    vdupq_n_f32,
    vld1q_f32,
    vst1q_f32,
    vaddq_f32,
    vmulq_f32,
    vfmaq_f32,
    vfmsq_f32,
    vbslq_f32,
    vcltzq_f32,
    vclezq_f32
);

lanes!(
    F64 = [f64; 2],
    vdupq_n_f64,
    vld1q_f64,
    vst1q_f64,
    vaddq_f64,
    vmulq_f64,
    vfmaq_f64,
    vfmsq_f64,
    vbslq_f64,
    vcltzq_f64,
    vclezq_f64
);
