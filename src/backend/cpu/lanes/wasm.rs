//! WebAssembly's 128-bit vectors. They have no fused multiply-add that every browser rounds alike,
//! so that of `f32` is computed exactly in `f64`.

use core::arch::wasm32::*;

use super::Lanes;

pub(crate) type F32 = v128;
pub(crate) type F64 = [f64; 4];

/// `a * b + c` of the two low lanes, rounded to odd in `f64`. Rounding that to `f32` gives the
/// nearest to the exact result (Boldo and Melquiond, 2008).
#[inline(always)]
fn low_mul_add(operands: [v128; 3]) -> v128 {
    let [a, b, c] = operands.map(|operand| f64x2_promote_low_f32x4(operand));
    // The product is exact, and Knuth's two-sum gives the error of the sum.
    let product = f64x2_mul(a, b);
    let sum = f64x2_add(product, c);
    let added = f64x2_sub(sum, product);
    let error = f64x2_add(f64x2_sub(product, f64x2_sub(sum, added)), f64x2_sub(c, added));
    // It is false for the NaN that an infinite sum leaves.
    let is_inexact = f64x2_gt(f64x2_abs(error), f64x2_splat(0.0));
    let one_if_inexact = v128_and(is_inexact, u64x2_splat(1));
    let one_if_too_large = v128_and(u64x2_shr(v128_xor(sum, error), 63), one_if_inexact);
    f32x4_demote_f64x2_zero(v128_or(u64x2_sub(sum, one_if_too_large), one_if_inexact))
}

// Each body is intrinsics and element copies alone, whose needs are the trait's contract.
#[allow(unsafe_op_in_unsafe_fn)]
impl Lanes for v128 {
    type Element = f32;
    type Mask = usize;
    type Half = Self;
    const WIDTH: usize = 4;
    const REGISTERS: usize = 16;

    #[inline(never)]
    unsafe fn enter(body: impl FnOnce()) {
        body();
    }

    #[inline(always)]
    unsafe fn mask(count: usize) -> usize {
        count
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        f32x4_splat(value)
    }

    #[inline(always)]
    unsafe fn load(from: *const f32, mask: Option<usize>) -> Self {
        match mask {
            Some(_) => v128_load(<[f32; 4]>::load(from, mask).as_ptr().cast()),
            None => v128_load(from.cast()),
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, mask: Option<usize>) {
        match mask {
            Some(_) => core::mem::transmute::<Self, [f32; 4]>(self).store(to, mask),
            None => v128_store(to.cast(), self),
        }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        f32x4_add(self, other)
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        let operands = [self, factor, term];
        let high = operands.map(|operand| u64x2_shuffle::<1, 1>(operand, operand));
        u64x2_shuffle::<0, 2>(low_mul_add(operands), low_mul_add(high))
    }

    #[inline(always)]
    unsafe fn relu(self) -> Self {
        v128_andnot(self, f32x4_lt(self, f32x4_splat(0.0)))
    }

    #[inline(always)]
    unsafe fn through_relu(self, y: Self) -> Self {
        v128_andnot(self, f32x4_le(y, f32x4_splat(0.0)))
    }

    #[inline(always)]
    unsafe fn through_tanh(self, y: Self) -> Self {
        f32x4_mul(self, y.mul_add(f32x4_neg(y), f32x4_splat(1.0)))
    }
}
