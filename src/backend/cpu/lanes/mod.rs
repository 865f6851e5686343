//! The few vector instructions that the matrix product is written in, for each instruction set.

#[cfg(all(target_arch = "x86_64", feature = "std"))]
mod x86;

// The vectors of `f32` and `f64` that every processor of the compilation target has.
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
#[path = "neon.rs"]
pub(super) mod baseline;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[path = "wasm.rs"]
pub(super) mod baseline;
#[cfg(not(any(
    all(target_arch = "aarch64", target_feature = "neon"),
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
pub(super) mod baseline {
    pub(crate) type F32 = [f32; 4];
    pub(crate) type F64 = [f64; 4];
}

use super::math::at_least;
use super::real::Real;

/// One vector register.
///
/// # Safety
///
/// Every method needs the processor to have the type's instruction set. A pointer must be valid
/// for `WIDTH` elements or, with a mask, for the lanes that the mask selects.
pub(super) trait Lanes: Copy {
    type Element: Real;
    type Mask: Copy;
    /// A register of half the width, or this one where that would take as long.
    type Half: Lanes<Element = Self::Element>;
    const WIDTH: usize;
    /// How many of these the processor can hold at once.
    const REGISTERS: usize;

    /// Runs `body` as a function of its own, compiled for this instruction set.
    unsafe fn enter(body: impl FnOnce());
    /// Selects the first `count` lanes, where `1 <= count <= WIDTH`.
    unsafe fn mask(count: usize) -> Self::Mask;
    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn load(from: *const Self::Element, mask: Option<Self::Mask>) -> Self;
    unsafe fn store(self, to: *mut Self::Element, mask: Option<Self::Mask>);
    unsafe fn add(self, other: Self) -> Self;
    /// `self * factor + term`, rounded once.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// Keeps NaN and negative zero, as the element-wise kernel does.
    unsafe fn relu(self) -> Self;
    /// This gradient, taken back through a ReLU whose output was `y`.
    unsafe fn through_relu(self, y: Self) -> Self;
    /// `self * (1 - y²)`, with the difference rounded once.
    unsafe fn through_tanh(self, y: Self) -> Self;
}

/// Plain arrays, which the compiler maps onto the target's own vectors.
impl<F: Real> Lanes for [F; 4] {
    type Element = F;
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
    unsafe fn splat(value: F) -> Self {
        [value; 4]
    }

    #[inline(always)]
    unsafe fn load(from: *const F, mask: Option<usize>) -> Self {
        let count = mask.unwrap_or(4);
        // SAFETY: the caller vouches for the first `count` elements.
        core::array::from_fn(|i| if i < count { unsafe { *from.add(i) } } else { F::zero() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut F, mask: Option<usize>) {
        for (i, value) in self.into_iter().enumerate().take(mask.unwrap_or(4)) {
            // SAFETY: the caller vouches for the selected elements.
            unsafe { *to.add(i) = value };
        }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        core::array::from_fn(|i| self[i] + other[i])
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        core::array::from_fn(|i| self[i].mul_add(factor[i], term[i]))
    }

    #[inline(always)]
    unsafe fn relu(self) -> Self {
        self.map(|x| at_least(x, F::zero()))
    }

    #[inline(always)]
    unsafe fn through_relu(self, y: Self) -> Self {
        core::array::from_fn(|i| if y[i] <= F::zero() { F::zero() } else { self[i] })
    }

    #[inline(always)]
    unsafe fn through_tanh(self, y: Self) -> Self {
        core::array::from_fn(|i| self[i] * y[i].mul_add(-y[i], F::one()))
    }
}
