//! The processor's mode in which subnormal floats count as zero.

/// Makes this thread treat subnormal floats as zero, on x86-64 and 64-bit Arm. Arithmetic on them
/// can be a hundred times slower.
///
/// The threads that help this one with a kernel follow it. The mode affects all code on the thread,
/// and results in it may differ between processors.
#[deprecated(
    since = "0.2.0",
    note = "Rust assumes the default floating-point environment, and calls changing it undefined \
            behaviour; the optimisers zero their own tiny moments"
)]
pub fn flush_denormals_to_zero() {
    set_flushing(true);
}

/// Undoes [`flush_denormals_to_zero`].
pub fn keep_denormals() {
    set_flushing(false);
}

#[cfg(feature = "std")]
pub(super) fn is_flushing() -> bool {
    control::read() & control::FLUSH != 0
}

pub(super) fn set_flushing(flush: bool) {
    let old = control::read();
    let new = if flush { old | control::FLUSH } else { old & !control::FLUSH };
    if new != old {
        control::write(new);
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
mod control {
    use core::arch::asm;

    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: u32 = 0x8040;

    pub fn read() -> u32 {
        let mut word = 0;
        // SAFETY: the instruction stores four bytes, into `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    pub fn write(word: u32) {
        // SAFETY: only the flush bits differ from what was read, so no exception is unmasked. The
        // compiler still folds constants as if they were off, and no unsafe code here relies on
        // the value of a float.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack, readonly)) };
    }
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod control {
    use core::arch::asm;

    /// FPCR's flush-to-zero bit.
    pub const FLUSH: u64 = 1 << 24;

    pub fn read() -> u64 {
        let word;
        // SAFETY: reading this register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: u64) {
        // SAFETY: only the flush bit differs from what was read, so no exception is unmasked. The
        // compiler still folds constants as if it were off, and no unsafe code here relies on
        // the value of a float.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(
    all(target_arch = "x86_64", target_feature = "sse"),
    all(target_arch = "aarch64", target_feature = "neon")
)))]
mod control {
    pub const FLUSH: u32 = 1;

    pub fn read() -> u32 {
        0
    }

    pub fn write(_: u32) {}
}
