//! Devices: where tensors live, and the source of their random numbers and threads.

use core::fmt::{self, Debug};

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::seeds::Seeds;
use crate::backend::cpu::{Host, Threads};
use crate::backend::{Kind, Place};
use crate::error::{Error, Result, or_panic};
use crate::sealed::Sealed;
use crate::shapes::{Element, Precision, Scalar};

/// A device that can hold tensors of `E`.
pub trait Device<E: Element>: Sealed + Clone + Debug + Send + Sync + 'static {
    #[doc(hidden)]
    fn kind(&self) -> Kind;

    #[doc(hidden)]
    fn place(&self) -> Place;

    #[doc(hidden)]
    fn host(&self) -> &Cpu;

    /// What `AnyFloat` means here, if anything.
    #[doc(hidden)]
    fn any_float(&self) -> Option<Precision> {
        None
    }
}

/// Waits for a device, as a timing must. Nothing else needs to: reading a tensor waits by itself.
pub trait Synchronize: Device<f32> {
    /// Returns when all ops so far have run.
    #[track_caller]
    fn synchronize(&self) {
        or_panic(self.try_synchronize());
    }

    /// Fallible [`Self::synchronize`].
    fn try_synchronize(&self) -> Result<()> {
        self.place().synchronize()
    }
}

impl<D: Device<f32>> Synchronize for D {}

/// The host's processor. Its results depend on neither the processor model nor the thread count.
///
/// Clones share one sequence of random numbers. The default has seed 0.
#[derive(Clone)]
pub struct Cpu {
    pub(crate) seeds: Seeds,
    pub(crate) threads: Threads,
}

impl Cpu {
    /// A device whose random tensors follow from `seed`.
    pub fn seed_from_u64(seed: u64) -> Self {
        Self { seeds: Seeds::new(seed), threads: Threads::default() }
    }

    /// Gives each op at most `threads` threads, counting the caller's, instead of one for each core.
    #[cfg(feature = "std")]
    #[must_use]
    pub fn with_threads(self, threads: core::num::NonZeroUsize) -> Self {
        Self { threads: Threads(threads.get().try_into().unwrap_or(u16::MAX)), ..self }
    }

    /// The generator for one random tensor.
    pub(crate) fn next_generator(&self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seeds.next())
    }

    /// The seed for one random tensor that a kernel draws.
    pub(crate) fn next_kernel_seed(&self) -> u64 {
        self.next_generator().next_u64()
    }

    fn place(&self, blas: bool) -> Place {
        Place::Host(Host { threads: self.threads, blas })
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

    fn place(&self) -> Place {
        self.place(false)
    }

    fn host(&self) -> &Cpu {
        self
    }
}

/// The host's processor, with matrix products and convolutions by OpenBLAS or Intel's MKL.
///
/// Its results repeat on one machine, for any number of threads, and differ from [`Cpu`]'s by
/// rounding. Its first product makes the library single-threaded for the whole process, since the
/// device's own threads share the work.
#[cfg(feature = "cblas")]
#[derive(Clone, Debug, Default)]
pub struct Blas(Cpu);

#[cfg(feature = "cblas")]
impl Blas {
    /// A device with the random numbers and the thread limit of `cpu`.
    pub fn new(cpu: Cpu) -> Self {
        Self(cpu)
    }

    /// A device whose random tensors follow from `seed`.
    pub fn seed_from_u64(seed: u64) -> Self {
        Self(Cpu::seed_from_u64(seed))
    }
}

#[cfg(feature = "cblas")]
impl Sealed for Blas {}

#[cfg(feature = "cblas")]
impl<E: Scalar> Device<E> for Blas {
    fn kind(&self) -> Kind {
        E::KIND
    }

    fn place(&self) -> Place {
        self.0.place(true)
    }

    fn host(&self) -> &Cpu {
        &self.0
    }
}

/// A device and a precision that are chosen at run time, as by an experiment file.
/// It is the device of [`AnyFloat`](crate::shapes::AnyFloat) tensors.
#[derive(Clone, Debug)]
pub struct AnyDevice {
    cpu: Cpu,
    place: Place,
    precision: Precision,
}

impl AnyDevice {
    /// The processor, with floats of the given precision.
    pub fn cpu(cpu: Cpu, precision: Precision) -> Self {
        Self { place: cpu.place(false), cpu, precision }
    }

    /// The `Blas` device, with the random numbers and the thread limit of `cpu`. In a build without
    /// it, the error says how to rebuild.
    pub fn blas(cpu: Cpu, precision: Precision) -> Result<Self> {
        if cfg!(feature = "cblas") {
            return Ok(Self { place: cpu.place(true), cpu, precision });
        }
        let remedy = "rebuild with `--features cblas`, which needs OpenBLAS (libopenblas-dev on \
                      Debian), or with `--features intel-mkl`";
        Err(Error::DeviceUnavailable { device: "Blas", remedy: remedy.into() })
    }

    /// The GPU with this index, with the random numbers of `cpu`. If this build or this machine
    /// cannot use it, the error says what to do.
    pub fn cuda(index: usize, cpu: Cpu, precision: Precision) -> Result<Self> {
        #[cfg(feature = "cuda")]
        let place = crate::backend::cuda::Gpu::open(index).map(Place::Cuda);
        #[cfg(not(feature = "cuda"))]
        let place = Err(Error::DeviceUnavailable {
            device: "Cuda",
            remedy: alloc::format!(
                "to use GPU {index}, rebuild with `--features cuda`, which needs nvcc"
            ),
        });
        Ok(Self { place: place?, cpu, precision })
    }

    /// Runs `work`, in which this thread opens each GPU with a queue of its own. Threads that train
    /// side by side then each replay their own CUDA graphs.
    ///
    /// A tensor mixes only with those of the same queue; `to_device` copies it to another.
    pub fn with_own_gpu_queue<R>(work: impl FnOnce() -> R) -> R {
        #[cfg(feature = "cuda")]
        return crate::backend::cuda::with_own_queue(work);
        #[cfg(not(feature = "cuda"))]
        work()
    }

    /// The processor, with this device's precision, thread limit and sequence of random numbers.
    #[must_use]
    pub fn on_cpu(&self) -> Self {
        Self::cpu(self.cpu.clone(), self.precision)
    }

    /// Whether its memory is a GPU's, which is slow for the host to reach.
    pub fn is_gpu(&self) -> bool {
        self.place.is_gpu()
    }

    /// Runs `work`. If a GPU runs out of memory or fails, `work` is left at once and that error is
    /// returned, even from an op that would panic. What `work` was changing may be half changed.
    pub fn catching_gpu_errors<R>(&self, work: impl FnOnce() -> R) -> Result<R> {
        #[cfg(feature = "cuda")]
        if self.is_gpu() {
            return crate::backend::cuda::catching(work);
        }
        Ok(work())
    }

    /// What `AnyFloat` means on this device.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// How far the device and its clones are in their sequence of random tensors.
    pub fn random_state(&self) -> u64 {
        self.cpu.seeds.position()
    }

    /// Takes the device and its clones to a [`Self::random_state`].
    pub fn set_random_state(&self, state: u64) {
        self.cpu.seeds.set_position(state);
    }
}

impl Sealed for AnyDevice {}

impl<E: Element> Device<E> for AnyDevice {
    fn kind(&self) -> Kind {
        E::kind(self.precision)
    }

    fn place(&self) -> Place {
        self.place
    }

    fn host(&self) -> &Cpu {
        &self.cpu
    }

    fn any_float(&self) -> Option<Precision> {
        Some(self.precision)
    }
}
