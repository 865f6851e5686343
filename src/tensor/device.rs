//! Devices: where tensors live, and the source of their random numbers and threads.

use alloc::{sync::Arc, vec::Vec};
use core::fmt::{self, Debug};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

#[cfg(feature = "std")]
use super::threads::ThreadPool;
use crate::backend::Kind;
use crate::sealed::Sealed;
use crate::shapes::{Element, Precision, Scalar};

/// A device that can hold tensors of `E`.
pub trait Device<E: Element>: Sealed + Clone + Debug + Send + Sync + 'static {
    #[doc(hidden)]
    fn kind(&self) -> Kind;

    #[doc(hidden)]
    fn host(&self) -> &Cpu;
}

/// The host's processor. Its results depend on neither the processor model nor the thread count.
///
/// Clones share one sequence of random numbers and one set of threads. The default has seed 0.
#[derive(Clone)]
pub struct Cpu {
    /// The seed of the next random tensor.
    next_seed: Arc<AtomicU64>,
    #[cfg(feature = "std")]
    threads: Arc<ThreadPool>,
}

impl Cpu {
    /// A device whose random tensors follow from `seed`.
    pub fn seed_from_u64(seed: u64) -> Self {
        // Scrambled, so that the sequences of neighbouring seeds do not overlap.
        let first = rand::Rng::next_u64(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        Self {
            next_seed: Arc::new(AtomicU64::new(first)),
            #[cfg(feature = "std")]
            threads: Arc::new(ThreadPool::new(None)),
        }
    }

    /// Uses at most `threads` threads, counting the caller's, instead of one for each core.
    #[cfg(feature = "std")]
    #[must_use]
    pub fn with_threads(self, threads: core::num::NonZeroUsize) -> Self {
        Self { threads: Arc::new(ThreadPool::new(Some(threads))), ..self }
    }

    /// The generator for one random tensor.
    pub(crate) fn next_generator(&self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.next_seed.fetch_add(1, Relaxed))
    }

    /// `task(0)`, `task(1)`, ... on whichever threads are free, with the results in that order.
    pub(crate) fn map<R: Send>(&self, count: usize, task: impl Fn(usize) -> R + Sync) -> Vec<R> {
        #[cfg(feature = "std")]
        return self.threads.map(count, task);
        #[cfg(not(feature = "std"))]
        (0..count).map(task).collect()
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::seed_from_u64(0)
    }
}

impl Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cpu")
    }
}

impl Sealed for Cpu {}

impl<E: Scalar> Device<E> for Cpu {
    fn kind(&self) -> Kind {
        E::KIND
    }

    fn host(&self) -> &Cpu {
        self
    }
}

/// A device and a precision that are chosen at run time, as by an experiment file.
/// It is the device of [`AnyFloat`](crate::shapes::AnyFloat) tensors.
#[derive(Clone, Debug)]
pub struct AnyDevice {
    cpu: Cpu,
    precision: Precision,
}

impl AnyDevice {
    /// The processor, with floats of the given precision.
    pub fn cpu(cpu: Cpu, precision: Precision) -> Self {
        Self { cpu, precision }
    }

    /// What `AnyFloat` means on this device.
    pub fn precision(&self) -> Precision {
        self.precision
    }
}

impl Sealed for AnyDevice {}

impl<E: Element> Device<E> for AnyDevice {
    fn kind(&self) -> Kind {
        E::kind(self.precision)
    }

    fn host(&self) -> &Cpu {
        &self.cpu
    }
}
