//! Picks the vector instructions at run time, so that one portable binary is fast everywhere.

/// An instruction set that this processor is known to have: only detection makes one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Level {
    /// Plain arrays and loops, which the others are tested against.
    #[cfg(test)]
    Portable,
    /// Whatever the compilation target guarantees, such as NEON on 64-bit Arm.
    Baseline,
    /// AVX2 and FMA.
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    Avx2,
    /// AVX-512F and VL, as well as AVX2 and FMA.
    #[cfg(all(target_arch = "x86_64", feature = "std"))]
    Avx512,
}

impl Simd {
    #[inline]
    pub fn best() -> Self {
        #[cfg(all(target_arch = "x86_64", feature = "std"))]
        {
            static BEST: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
                match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
                    true if is_x86_feature_detected!("avx512f")
                        && is_x86_feature_detected!("avx512vl") =>
                    {
                        Level::Avx512
                    }
                    true => Level::Avx2,
                    false => Level::Baseline,
                }
            });
            Self(*BEST)
        }
        #[cfg(not(all(target_arch = "x86_64", feature = "std")))]
        Self(Level::Baseline)
    }

    #[cfg(test)]
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            Level::Portable,
            Level::Baseline,
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx2,
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx512,
        ];
        levels.into_iter().filter(|&level| level <= Self::best().0).map(Self)
    }

    pub fn level(self) -> Level {
        self.0
    }

    /// Runs `body` compiled for this instruction set. Only what is inlined into it gets the wider
    /// vectors, so the closure and all that it calls must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        match self.0 {
            #[cfg(test)]
            Level::Portable => body(),
            Level::Baseline => body(),
            // SAFETY: a `Simd` holds only levels that were detected.
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx2 => unsafe { with_avx2(body) },
            // SAFETY: as above.
            #[cfg(all(target_arch = "x86_64", feature = "std"))]
            Level::Avx512 => unsafe { with_avx512(body) },
        }
    }
}

#[cfg(all(target_arch = "x86_64", feature = "std"))]
#[target_feature(enable = "avx2,fma")]
pub(super) fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[cfg(all(target_arch = "x86_64", feature = "std"))]
#[target_feature(enable = "avx2,fma,avx512f,avx512vl")]
pub(super) fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
    body()
}
